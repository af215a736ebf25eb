"""The duplicates list as last scanned, for pages that cannot wait for a scan, and keeping it current.

A scan stores a checksum of each record. Whatever changes a record, ``catch_up`` then finds it by that.
"""

import json
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import Any

from django.db import transaction
from django.db.models import (
    BigIntegerField,
    Case,
    Exists,
    F,
    Func,
    Min,
    Model,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    Sum,
    TextField,
    Value,
    When,
)
from django.db.models.functions import Cast, Coalesce
from django.db.models.lookups import Exact
from django.utils import timezone

from linking import db
from linking.entities import Entity, entity_for
from linking.models import Pair, Scan, StoredSuggestion
from linking.reasons import Reason
from linking.suggestions.decisions import dismissed
from linking.suggestions.nearby import search_around
from linking.suggestions.scan import (
    MIN_SCORE,
    Result,
    Scanner,
    Suggestion,
    best_first,
    compared_fields,
    listable,
)
from linking.values import stored_as

MOST_FOLLOWED = 2000  # changed records. More are left to a scan, which also fits the weights to them.
_COLUMNS = ("left", "right", "score", "is_dismissed", "group", "group_score")


@dataclass(slots=True)
class _Row:
    """A ``StoredSuggestion``, in a form that hundreds of thousands can be held in."""

    left: str
    right: str
    score: float
    is_dismissed: bool
    group: int | None
    group_score: float | None
    id: int | None
    reasons: Sequence[Reason] = ()


def refresh(model: type[Model], *, min_score: float = MIN_SCORE) -> Scan:
    """Scan every scope and replace the stored list. Readers see the old list until the new one is whole."""
    entity, started = entity_for(model), timezone.now()
    state, scanner = _state(entity), Scanner(entity, min_score)  # first, so that a later change shows
    checksums = array("q", _checksums(scanner).values()).tobytes()
    rows = _rows(scanner, scanner.scan(listable(entity)))
    with transaction.atomic(db.alias()):
        times = {"started_at": started, "finished_at": started}
        last: Scan = db.rows_of(Scan).select_for_update().get_or_create(times, entity=entity.label)[0]
        if last.started_at > started:
            return last  # a later scan has overtaken this one
        db.rows_of(StoredSuggestion).filter(scan=last).delete()
        _insert(entity, rows)
        last.started_at, last.finished_at, last.followed_at = started, timezone.now(), None
        last.min_score, last.state, last.checksums = min_score, state, checksums
        last.save()
    return last


def is_current(model: type[Model]) -> bool:
    """Whether the stored list knows of every change to the records, and of every dismissal."""
    last = last_scan(model)
    return last is not None and last.state == _state(entity_for(model))


def catch_up(model: type[Model]) -> bool:
    """Work the changes since the last scan into the stored list. False if it takes a ``refresh``.

    Only the changed records are compared, each with those that have a word or a value in common with it.
    """
    entity = entity_for(model)
    if is_current(model):
        return True
    with transaction.atomic(db.alias()):
        last = db.rows_of(Scan).select_for_update().filter(entity=entity.label).first()
        if last is None or not last.state:
            return False
        state, scanner = _state(entity), Scanner(entity, last.min_score)
        checksums, known = _checksums(scanner), set(array("q", bytes(last.checksums)))
        changed = [pk for pk, checksum in checksums.items() if checksum not in known]
        if len(changed) > MOST_FOLLOWED:
            return False
        unchanged = {str(pk) for pk, checksum in checksums.items() if checksum in known}
        _replace(scanner, unchanged, _rows(scanner, search_around(scanner, changed) if changed else ()))
        last.state, last.checksums = state, array("q", checksums.values()).tobytes()
        last.followed_at = timezone.now()
        last.save()
    return True


def _checksum(*fields: str) -> Func:
    template = "hashtextextended(ROW(%(expressions)s)::text, 0)"
    return Func("pk", *fields, template=template, output_field=BigIntegerField())


def _state(entity: Entity) -> str:
    pairs = db.rows_of(Pair).filter(entity=entity.label)
    sums = [
        rows.aggregate(total=Cast(Sum(_checksum(*fields)), TextField()))["total"]
        for rows, fields in ((listable(entity), compared_fields(entity)), (pairs, ["key", "dismissed_at"]))
    ]
    return json.dumps(sums)


def _checksums(scanner: Scanner) -> dict[Any, int]:
    """A record also counts as changed when an import has noticed it together with another."""
    entity = scanner.entity
    found = dict(listable(entity).values_list("pk", _checksum(*compared_fields(entity))).iterator(20_000))
    return found | {pk: found[pk] ^ len(others) for pk, others in scanner.noticed.items() if pk in found}


def _rows(scanner: Scanner, results: Iterable[Result]) -> list[_Row]:
    pairs: list[Suggestion] = []
    groups: dict[Any, tuple[int, float]] = {}
    numbers = count()
    for result in results:
        pairs += result.pairs()
        for group in best_first(result.groups()):
            groups |= dict.fromkeys(group.records, (next(numbers), group.score))
    rows = []
    for pair in best_first(pairs):
        a, b = pair.records
        group_number, score = groups[a] if a in groups and groups[a] == groups.get(b) else (None, None)
        is_dismissed = frozenset(pair.records) in scanner.dismissed
        rows.append(_Row(str(a), str(b), pair.score, is_dismissed, group_number, score, None, pair.reasons))
    return rows


def _insert(entity: Entity, rows: Iterable[_Row]) -> None:
    read = attrgetter(*_COLUMNS)
    values = ((entity.label, json.dumps([one.parts for one in row.reasons]), *read(row)) for row in rows)
    db.copy(StoredSuggestion._meta.db_table, ("scan_id", "reasons", *_COLUMNS), values)


def _replace(scanner: Scanner, unchanged: Collection[str], new: list[_Row]) -> None:
    """Keeps the pairs of ``unchanged`` records, adds ``new``, and remakes the groups that this touches."""
    stored = db.rows_of(StoredSuggestion).filter(scan=scanner.entity.label)
    apart = {frozenset(map(str, pair)) for pair in scanner.dismissed}
    found: Iterable[Any] = stored.order_by("pk").values_list(*_COLUMNS, "id")
    old = [_Row(*row) for row in found]
    kept = [row for row in old if row.left in unchanged and row.right in unchanged]
    gone = [row for row in old if row.left not in unchanged or row.right not in unchanged]
    new = [row for row in new if row.left not in unchanged or row.right not in unchanged]
    decided = [row for row in kept if row.is_dismissed != (frozenset((row.left, row.right)) in apart)]

    touched = {side for row in (*gone, *new, *decided) for side in (row.left, row.right)}
    group_of = {side: row.group for row in old if row.group is not None for side in (row.left, row.right)}
    touched.update(side for a, b in apart if group_of.get(a, -1) == group_of.get(b) for side in (a, b))
    for row in decided:
        row.is_dismissed = not row.is_dismissed
    loose = [row for row in kept if row.left in touched or row.right in touched]
    groups = {group_of.get(side) for row in (*loose, *new, *gone) for side in (row.left, row.right)} - {None}
    ids = {row.id for row in loose}
    redone = [row for row in kept if row.id in ids or row.group in groups]
    _regroup([*redone, *new], apart, first_number=max(group_of.values(), default=0) + 1)

    db.having(stored, "pk", [row.id for row in gone]).delete()
    alike = defaultdict(list)
    for row in redone:
        alike[row.is_dismissed, row.group, row.group_score].append(row.id)
    for (is_dismissed, group, score), pks in alike.items():
        db.having(stored, "pk", pks).update(is_dismissed=is_dismissed, group=group, group_score=score)
    _insert(scanner.entity, new)


def _regroup(rows: list[_Row], apart: Collection[frozenset[str]], first_number: int) -> None:
    """A pair that a search put into a group may join two groups. Any other may only add a single record."""
    groups = {side: frozenset([side]) for row in rows for side in (row.left, row.right)}
    scores: dict[frozenset[str], float] = {}
    apart = [pair for pair in apart if all(side in groups for side in pair)]
    for row in sorted(rows, key=lambda row: (row.group is None, -row.score)):
        a, b = groups[row.left], groups[row.right]
        may_join = a is not b and (row.group is not None or min(len(a), len(b)) == 1)
        if may_join and not any(pair & a and pair & b for pair in apart):
            joined = a | b
            scores[joined] = min(row.score, scores.pop(a, 1), scores.pop(b, 1))
            groups |= dict.fromkeys(joined, joined)
    numbers = dict(zip(scores, count(first_number)))
    for row in rows:
        group = groups[row.left]
        row.group, row.group_score = (numbers[group], scores[group]) if row.right in group else (None, None)


def last_scan(model: type[Model]) -> Scan | None:
    """When the stored list was made, if it ever was."""
    return db.rows_of(Scan).filter(entity=entity_for(model).label).defer("checksums").first()


def stored_duplicates(
    model: type[Model], *, min_score: float = 0, scope: Any = None, queryset: QuerySet[Any] | None = None
) -> QuerySet[StoredSuggestion]:
    """The stored list, best first, ready for a ``Paginator``.

    It leaves out pairs that are dismissed, and those of which a record is merged away, deleted,
    hidden, or outside ``scope`` or ``queryset``.
    """
    entity = entity_for(model)
    records = listable(entity, scope, queryset)
    left, right = (records.filter(pk=_as_pk(entity, side)) for side in ("left", "right"))
    stored = db.rows_of(StoredSuggestion).filter(scan=entity.label, score__gte=min_score)
    current = stored.filter(Exists(left), Exists(right)).exclude(pk__in=_dismissed_ids(entity, stored))
    if entity.scope and scope is None:  # a record may have changed scope since the scan
        scopes = {"left_scope": _scope(entity.scope, left), "right_scope": _scope(entity.scope, right)}
        current = current.alias(**scopes).filter(left_scope=F("right_scope"))
    return current.order_by("-score", "pk")


def group_numbers(pairs: QuerySet[StoredSuggestion]) -> QuerySet[Any, Any]:
    """The numbers of the groups that these stored pairs are in, best first, ready for a ``Paginator``."""
    groups = pairs.filter(group__isnull=False).values("group").annotate(best=Min("group_score"))
    return groups.order_by("-best", "group").values_list("group", flat=True)


def read_groups(pairs: QuerySet[StoredSuggestion], numbers: Iterable[int]) -> dict[int, Suggestion]:
    """The groups of these numbers, as far as ``pairs`` show them, with the reasons of the weakest link."""
    rows: dict[int, list[StoredSuggestion]] = {number: [] for number in numbers}
    for row in db.having(pairs, "group", rows).iterator():
        rows[row.group].append(row)
    return {number: _group(own) for number, own in rows.items() if own}


def groups_with(pairs: QuerySet[StoredSuggestion], pks: Iterable[Any]) -> list[Suggestion]:
    """The groups that hold any of these records."""
    return list(read_groups(pairs, group_numbers(touching(pairs, pks))).values())


def touching(pairs: QuerySet[StoredSuggestion], pks: Iterable[Any]) -> QuerySet[StoredSuggestion]:
    """The pairs that any of these records is in."""
    ids = db.array(pks)
    return pairs.filter(Q(db.AnyOf(F("left"), ids)) | Q(db.AnyOf(F("right"), ids)))


def _group(rows: list[StoredSuggestion]) -> Suggestion:
    score = rows[0].group_score or 0
    weakest = min(rows, key=lambda row: abs(row.score - score))
    return Suggestion(
        tuple(sorted({pk for row in rows for pk in row.records})), score, tuple(weakest.reasons)
    )


def _as_pk(entity: Entity, side: str) -> Case:
    # The CASE keeps PostgreSQL from casting another entity's ids, which may be of another type.
    cast = Cast(OuterRef(side), stored_as(entity.model._meta.pk))
    return Case(When(Exact(OuterRef("scan"), Value(entity.label)), then=cast))


def _scope(field: str, record: QuerySet[Any]) -> Coalesce:
    return Coalesce(Cast(Subquery(record.values(field)), TextField()), Value(""), output_field=TextField())


def _dismissed_ids(entity: Entity, stored: QuerySet[StoredSuggestion]) -> list[int]:
    pairs = {frozenset(map(str, pair)) for pair in dismissed(entity)}
    ids = frozenset[str]().union(*pairs)
    near = db.having(db.having(stored, "left", ids), "right", ids).values_list("pk", "left", "right")
    return [pk for pk, *sides in near if frozenset(sides) in pairs] if pairs else []

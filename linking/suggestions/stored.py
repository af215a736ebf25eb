"""The duplicates list as last scanned, for pages that cannot wait for a scan, and keeping it current.

A scan stores a checksum of each record. Whatever changes a record, ``catch_up`` then finds it by that.
"""

import json
from array import array
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from django.db import models, transaction
from django.db.models import Exists, F, Model, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast, Coalesce
from django.db.models.lookups import Exact
from django.utils import timezone

from linking import db
from linking.entities import Entity, entity_for
from linking.models import Scan, StoredSuggestion
from linking.suggestions.decisions import dismissed, pairs_about
from linking.suggestions.nearby import search_around
from linking.suggestions.scan import MIN_SCORE, Scanner, Suggestion, best_first, compared_fields, listable
from linking.values import stored_as

if TYPE_CHECKING:
    from linking.suggestions.scoring.search import Search

MOST_FOLLOWED = 2000  # changed records. More are left to a scan, which also fits the weights to them.
MOST_COMPARED_AFRESH = 2000  # records. All of so few take no longer than the most changes do.


@dataclass(slots=True)
class _Row:
    """A ``StoredSuggestion``, in a form that hundreds of thousands can be held in."""

    left: str
    right: str
    score: float
    is_dismissed: bool
    group: int | None
    group_score: float | None
    reasons: str  # as JSON

    @property
    def sides(self) -> frozenset[str]:
        return frozenset((self.left, self.right))


_COLUMNS = [field.name for field in fields(_Row)]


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


def is_as_scanned(last: Scan) -> bool:
    """False where changes were worked into a large table's list, which may then lack some of their pairs."""
    return last.followed_at is None or len(last.checksums) <= MOST_COMPARED_AFRESH * array("q").itemsize


def catch_up(model: type[Model]) -> bool:
    """Work the changes since the last scan into the stored list. False if it takes a ``refresh``.

    A small table is compared afresh. In a larger one only the changed records are, each with those that
    have a word or a value in common with it.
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
        if len(checksums) <= MOST_COMPARED_AFRESH:
            db.rows_of(StoredSuggestion).filter(scan=last).delete()
            _insert(entity, _rows(scanner, scanner.scan(listable(entity))))
        else:
            unchanged = {str(pk) for pk, checksum in checksums.items() if checksum in known}
            _replace(scanner, unchanged, _rows(scanner, search_around(scanner, changed) if changed else ()))
        last.state, last.checksums = state, array("q", checksums.values()).tobytes()
        last.followed_at = timezone.now()
        last.save()
    return True


def _checksum(*names: str) -> models.Func:
    template = "hashtextextended(ROW(%(expressions)s)::text, 0)"
    return models.Func("pk", *names, template=template, output_field=models.BigIntegerField())


def _state(entity: Entity) -> str:
    pairs = pairs_about(entity)
    sums = [
        rows.aggregate(total=Cast(models.Sum(_checksum(*names)), TextField()))["total"]
        for rows, names in ((listable(entity), compared_fields(entity)), (pairs, ["key", "dismissed_at"]))
    ]
    return json.dumps(sums)


def _checksums(scanner: Scanner) -> dict[Any, int]:
    """A record also counts as changed when an import has noticed it together with another."""
    entity = scanner.entity
    found = dict(listable(entity).values_list("pk", _checksum(*compared_fields(entity))).iterator(20_000))
    return found | {pk: found[pk] ^ len(others) for pk, others in scanner.noticed.items() if pk in found}


def _rows(scanner: Scanner, searches: Iterable["Search"]) -> list[_Row]:
    rows, numbers = [], count()
    for search in searches:
        groups: dict[Any, tuple[int, float]] = {}
        for group in best_first(search.groups()):
            groups |= dict.fromkeys(group.records, (next(numbers), group.score))
        for pair in best_first(search.pairs()):
            a, b = pair.records
            number, score = groups[a] if a in groups and groups[a] == groups.get(b) else (None, None)
            is_dismissed = frozenset(pair.records) in scanner.dismissed
            reasons = json.dumps([one.parts for one in pair.reasons])
            rows.append(_Row(str(a), str(b), pair.score, is_dismissed, number, score, reasons))
    return rows


def _insert(entity: Entity, rows: Iterable[_Row]) -> None:
    read = attrgetter(*_COLUMNS)
    db.copy(StoredSuggestion._meta.db_table, ("scan_id", *_COLUMNS), ((entity.label, *read(r)) for r in rows))


def _replace(scanner: Scanner, unchanged: set[str], found: list[_Row]) -> None:
    """Keeps the pairs of ``unchanged`` records, adds those ``found``, and remakes the touched groups."""
    stored = db.rows_of(StoredSuggestion).filter(scan=scanner.entity.label)
    values = stored.order_by("pk").values_list("pk", *_COLUMNS[:-1], Cast("reasons", TextField()))
    old = {pk: _Row(*row) for pk, *row in values}
    new = [row for row in found if not row.sides <= unchanged]
    every, apart = [*old.values(), *new], {frozenset(map(str, pair)) for pair in scanner.dismissed}
    group_of = {side: row.group for row in old.values() if row.group is not None for side in row.sides}

    outdated = (
        row for row in every if not row.sides <= unchanged or row.is_dismissed != (row.sides in apart)
    )
    touched = {side for row in outdated for side in row.sides}
    touched.update(side for a, b in apart if group_of.get(a, -1) == group_of.get(b) for side in (a, b))
    groups = {group_of.get(side) for row in every if row.sides & touched for side in row.sides} - {None}
    redone = {pk: row for pk, row in old.items() if row.sides & touched or row.group in groups}
    rows = [*(row for row in redone.values() if row.sides <= unchanged), *new]
    _regroup(rows, apart, first_number=max(group_of.values(), default=0) + 1)
    db.filter_in(stored, "pk", redone).delete()
    _insert(scanner.entity, rows)


def _regroup(rows: list[_Row], apart: Collection[frozenset[str]], first_number: int) -> None:
    """A pair that a search put into a group may join two groups. Any other may only add a single record."""
    groups = {side: frozenset([side]) for row in rows for side in row.sides}
    scores: dict[frozenset[str], float] = {}
    for row in sorted(rows, key=lambda row: (row.group is None, -row.score)):
        a, b = groups[row.left], groups[row.right]
        may_join = a is not b and (row.group is not None or min(len(a), len(b)) == 1)
        if may_join and not any(frozenset((x, y)) in apart for x in a for y in b):
            joined = a | b
            scores[joined] = min(row.score, scores.pop(a, 1), scores.pop(b, 1))
            groups |= dict.fromkeys(joined, joined)
    numbers = dict(zip(scores, count(first_number)))
    for row in rows:
        group, row.is_dismissed = groups[row.left], row.sides in apart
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
    groups = pairs.filter(group__isnull=False).values("group").annotate(best=models.Min("group_score"))
    return groups.order_by("-best", "group").values_list("group", flat=True)


def read_groups(pairs: QuerySet[StoredSuggestion], numbers: Iterable[int]) -> dict[int, Suggestion]:
    """The groups of these numbers, as far as ``pairs`` show them, with the reasons of the weakest link."""
    rows: dict[int, list[StoredSuggestion]] = {number: [] for number in numbers}
    for row in db.filter_in(pairs, "group", rows).iterator():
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


def _as_pk(entity: Entity, side: str) -> models.Case:
    # The CASE keeps PostgreSQL from casting another entity's ids, which may be of another type.
    cast = Cast(OuterRef(side), stored_as(entity.model._meta.pk))
    return models.Case(models.When(Exact(OuterRef("scan"), Value(entity.label)), then=cast))


def _scope(field: str, record: QuerySet[Any]) -> Coalesce:
    return Coalesce(
        Cast(models.Subquery(record.values(field)), TextField()), Value(""), output_field=TextField()
    )


def _dismissed_ids(entity: Entity, stored: QuerySet[StoredSuggestion]) -> list[int]:
    pairs = {frozenset(map(str, pair)) for pair in dismissed(entity)}
    ids = frozenset[str]().union(*pairs)
    near = db.filter_in(db.filter_in(stored, "left", ids), "right", ids).values_list("pk", "left", "right")
    return [pk for pk, *sides in near if frozenset(sides) in pairs] if pairs else []

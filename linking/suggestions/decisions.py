"""What people have decided about pairs: dismissals, and the merges that the weights learn from.

A dismissed pair keeps the ids that it was made with. Readers follow them through merges, so an unmerge has
nothing to restore. The pairs that were dismissed at once have the same time, and are one ``Dismissal``.
It is stored under the model that it was said of, and holds for that model's multi-table relatives too.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import Exists, Model, OuterRef, Q, QuerySet
from django.utils import timezone

from linking import db, index, lock
from linking.aliases import family, survivors
from linking.causes import number_of
from linking.entities import Entity, entity_for, find_entity
from linking.errors import Refused
from linking.history import journal
from linking.history.journal import Kind
from linking.merging.plans import record_name
from linking.messages import Message, define, msg
from linking.models import Answer, BatchGroup, Binding, JournalPage, Merge, Pair
from linking.relations import kindred
from linking.values import Values, concrete

MOST_EXAMPLES = 2000  # merges

WAS_DISMISSED = define(
    "merge.dismissed", "Records %(one)s and %(other)s were marked as not duplicates on %(day)s."
)
KEPT_APART = define(
    "merge.kept_apart", "The answer to question %(question)s says that %(one)s and %(other)s are different."
)


DISMISS = """
INSERT INTO linking_pair (entity, key, dismissed_at, dismissed_by, "left", "right")
SELECT %s, '', %s, %s, * FROM unnest(%s::text[], %s::text[])
ON CONFLICT (entity, "left", "right") DO UPDATE
SET dismissed_at = excluded.dismissed_at, dismissed_by = excluded.dismissed_by
WHERE linking_pair.dismissed_at IS NULL
"""


@dataclass
class Dismissal:
    """What one person said at one time. ``number`` is the id of one of its pairs."""

    number: int
    at: datetime
    by: str
    pairs: list[tuple[Any, Any]] = field(default_factory=list)

    @property
    def records(self) -> set[Any]:
        return {pk for pair in self.pairs for pk in pair}

    @property
    def sides(self) -> list[list[Any]]:
        """The two sets of records that it keeps apart, or one set if it keeps all from each other."""
        one, other = ({b if a == pk else a for a, b in self.pairs if pk in (a, b)} for pk in self.pairs[0])
        if one & other or one | other != self.records:
            return [sorted(self.records)]
        return sorted([sorted(other), sorted(one)], key=len)


def not_duplicates(model: type[Model], a: Any, b: Any, *, by: str = "") -> None:
    """Keep two records, or their ids, off the duplicates list. Saying it again changes nothing."""
    entity = entity_for(model)
    lock.write(
        f"dismissing a pair of {entity.label}", lambda: dismiss(entity, [_two_records(entity, a, b)], by=by)
    )


def dismiss(entity: Entity, pairs: Iterable[tuple[Any, Any]], *, by: str) -> None:
    """Keep any number of pairs of ids off the list, as one dismissal. The caller holds the write lock."""
    index.sync(entity)  # or a queued deletion of a reused id would take these pairs with it
    sides = zip(*(sorted(map(str, pair)) for pair in pairs), strict=True)
    db.execute(DISMISS, [entity.label, timezone.now(), by, *map(db.array, sides)])


def check_one_scope(entity: Entity, pks: Iterable[Any]) -> None:
    """Refuses records of which any two could never be a pair."""
    rows = db.filter_in(db.rows_of(entity.model), "pk", pks).values("pk", *filter(None, [entity.scope]))
    if len(samples := list({entity.scope_of(row): row["pk"] for row in rows}.values())) > 1:
        _two_records(entity, *samples[:2])


def dismissals(entity: Entity, **only: Any) -> list[Dismissal]:
    """Those that stand, the latest first. ``only`` filters their pairs."""
    found: dict[tuple[datetime, str], Dismissal] = {}
    for now, pair in _dismissed_pairs(entity, **only):
        if (said := (pair.dismissed_at, pair.dismissed_by)) not in found:
            found[said] = Dismissal(pair.pk, *said)
        found[said].pairs.append(now)
    return sorted(found.values(), key=lambda one: (one.at, -one.number), reverse=True)


def withdraw(entity: Entity, dismissal: Dismissal) -> None:
    """Take back all of its pairs. The caller holds the write lock."""
    _restore(pairs_about(entity).filter(dismissed_at=dismissal.at, dismissed_by=dismissal.by))


def withdraw_dismissal(model: type[Model], a: Any, b: Any) -> None:
    """Take back ``not_duplicates``, also where it was said of records since merged into these."""
    entity = entity_for(model)

    def restore() -> None:
        first, second = _two_records(entity, a, b)
        ids = [pair.pk for now, pair in _dismissed_pairs(entity) if set(now) == {first, second}]
        if not ids:
            raise Refused(
                msg("%(first)s and %(second)s are not marked as not duplicates.", first=first, second=second)
            )
        _restore(db.rows_of(Pair).filter(pk__in=ids))

    lock.write(f"restoring a pair of {entity.label}", restore)


def dismissed(entity: Entity, among: Collection[Any] | None = None) -> set[frozenset[Any]]:
    """The primary keys of the pairs that must stay off the list, or only of those ``among`` some records."""
    return {frozenset(now) for now, _ in _dismissed_pairs(entity, among)}


def overruled(entity: Entity, pks: Iterable[Any]) -> list[Message]:
    """A warning for each dismissal and each answer that merging these records would go against."""
    among = set(pks)
    warnings = kept_apart(entity, among)
    for dismissal in dismissals(entity):
        if pair := next(filter(among.issuperset, dismissal.pairs), None):
            one, other = (record_name(entity.model, pk) for pk in pair)
            warnings.append(WAS_DISMISSED(one=one, other=other, day=f"{dismissal.at:%Y-%m-%d}"))
    return warnings


def kept_apart(entity: Entity, pks: Iterable[Any]) -> list[Message]:
    """A warning for each standing answer that has said that two of these records are different."""
    ids, placed = set(map(str, pks)), defaultdict(set)
    bindings = db.rows_of(Binding).filter(entity=entity.label, record__in=ids, cause__startswith="answer:")
    for cause, record in bindings.values_list("cause", "record"):
        placed[number_of(cause, "answer")].add(record)
    made = Q(action=Answer.Action.CREATE, record__in=ids) | Q(action=Answer.Action.SEPARATE, pk__in=placed)
    warnings = []
    for answer in db.rows_of(Answer).filter(made, entity=entity.label, withdrawn_at=None).order_by("pk"):
        named = (answer.record, *sorted(placed[answer.pk]), *answer.candidates)
        apart = [pk for pk in dict.fromkeys(named) if pk in ids]
        if len(apart) > 1:
            one, other = (record_name(entity.model, pk) for pk in apart[:2])
            warnings.append(KEPT_APART(one=one, other=other, question=answer.question_id))
    return warnings


def merged_values(entity: Entity, scope: str) -> Iterator[tuple[Values, Values]]:
    """For the latest merges that stand, the survivor's values and each loser's, as they were before.

    A batch's merges are left out: they only repeat what the scores said.
    """
    in_batch = Exists(BatchGroup.objects.filter(merge=OuterRef("pk")))
    merges = db.rows_of(Merge).filter(~in_batch, entity=entity.label, scope=scope, undone_at=None)
    latest = merges.filter(is_pruned=False).order_by("-pk")[:MOST_EXAMPLES]
    survivor_of = {merge.cause: entity.to_pk(merge.survivor) for merge in latest}
    names = [field.name for field in entity.model._meta.concrete_fields]
    now = {
        row["pk"]: row
        for row in db.filter_in(db.rows_of(entity.model), "pk", survivor_of.values()).values("pk", *names)
    }
    pages = db.rows_of(JournalPage).filter(cause__in=survivor_of, entity=entity.label, reverts=None)
    entries = journal.read(entity.model, pages.filter(kind__in=[Kind.CHANGED, Kind.DELETED]), None)
    old = {entry.cause: entry.change.before or {} for entry in entries if entry.kind == Kind.CHANGED}
    for entry in entries:
        if entry.kind == Kind.DELETED and survivor_of[entry.cause] in now:
            yield now[survivor_of[entry.cause]] | old.get(entry.cause, {}), entry.change.before or {}


def followed(entity: Entity, pairs: QuerySet[Pair]) -> Iterator[tuple[tuple[Any, Any], Any]]:
    """Each pair's row with the two records that it means now, unless one is deleted or both are one."""
    # Not as instances: a dismissed group of hundreds is tens of thousands of pairs.
    rows = pairs.values_list("pk", "left", "right", "key", "dismissed_at", "dismissed_by", named=True)
    now = survivors(entity, {side for pair in rows for side in (pair.left, pair.right)})
    for pair in rows:
        if pair.left in now and pair.right in now and now[pair.left] != now[pair.right]:
            yield (now[pair.left], now[pair.right]), pair


def _restore(pairs: QuerySet[Pair]) -> None:
    pairs.filter(key="").delete()
    pairs.update(dismissed_at=None, dismissed_by="")


def pairs_about(entity: Entity) -> QuerySet[Pair]:
    """Those that are stored for it, or for a relative."""
    return db.rows_of(Pair).filter(entity__in=[one.label for one in _relatives(entity)])


def _relatives(entity: Entity) -> list[Entity]:
    """The entities in which an id means the same record: itself, and its multi-table family."""
    models = dict.fromkeys(model for near in kindred(entity.model) for model in kindred(near))
    return list(filter(None, map(find_entity, models)))


def _dismissed_pairs(
    entity: Entity, among: Collection[Any] | None = None, **only: Any
) -> Iterator[tuple[tuple[Any, Any], Any]]:
    """As ``followed``. Each pair goes through the merges of the model that it was said of."""
    for said_of in _relatives(entity):
        pairs = db.rows_of(Pair).filter(entity=said_of.label, dismissed_at__isnull=False, **only)
        if among is not None:
            ids = family(said_of, among)
            pairs = db.filter_in(db.filter_in(pairs, "left", ids), "right", ids)
        yield from followed(said_of, pairs.order_by("pk"))


def _two_records(entity: Entity, a: Any, b: Any) -> tuple[Any, Any]:
    first, second = _read(entity, a), _read(entity, b)
    if first["pk"] == second["pk"]:
        raise Refused(msg("Give two different records, not %(first)s twice.", first=first["pk"]))
    if entity.scope_of(first) != entity.scope_of(second):
        raise Refused(
            msg(
                "%(first)s and %(second)s are in different scopes, so they are never a pair.",
                first=first["pk"],
                second=second["pk"],
            )
        )
    return first["pk"], second["pk"]


def _read(entity: Entity, record: Any) -> dict[str, Any]:
    """A record's primary key and scope."""
    name = entity.model._meta.verbose_name
    if isinstance(record, Model) and not issubclass(concrete(type(record)), entity.model):
        raise Refused(msg("'%(record)s' is no %(noun)s.", record=record, noun=name))
    pk = entity.parse_pk(record.pk if isinstance(record, Model) else record)
    rows = db.rows_of(entity.model).filter(pk=pk)
    row: dict[str, Any] | None = rows.values("pk", *filter(None, [entity.scope])).first()
    if row is None:
        raise Refused(
            msg("There is no %(noun)s %(id)s. It may have been merged or deleted.", noun=name, id=pk)
        )
    return row

"""What people have decided about pairs: dismissals, and the merges that the weights learn from.

A dismissed pair keeps the ids that it was made with. Readers follow them through merges, so an unmerge has
nothing to restore.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import Exists, Model, OuterRef, Q, QuerySet
from django.utils import timezone

from linking import db, index, lock
from linking.aliases import survivors
from linking.causes import number_of
from linking.entities import Entity, entity_for
from linking.errors import Refused
from linking.history import journal
from linking.history.journal import Kind
from linking.merging.plans import record_name
from linking.messages import Message, define, msg
from linking.models import Answer, BatchGroup, Binding, JournalPage, Merge, Pair
from linking.values import Values, concrete

MOST_EXAMPLES = 2000  # merges

WAS_DISMISSED = define(
    "merge.dismissed", "Records %(one)s and %(other)s were marked as not duplicates on %(day)s."
)
KEPT_APART = define(
    "merge.kept_apart", "The answer to question %(question)s says that %(one)s and %(other)s are different."
)


def not_duplicates(model: type[Model], a: Any, b: Any, *, by: str = "") -> None:
    """Keep two records, or their ids, off the duplicates list. Saying it again changes nothing."""
    entity = entity_for(model)

    def dismiss() -> None:
        index.sync(entity)  # or a queued deletion of a reused id would take this pair with it
        left, right = sorted(map(str, _two_records(entity, a, b)))
        pair, _ = db.rows_of(Pair).get_or_create(entity=entity.label, left=left, right=right)
        if pair.dismissed_at is None:
            pair.dismissed_at, pair.dismissed_by = timezone.now(), by
            pair.save()

    lock.write(f"dismissing a pair of {entity.label}", dismiss)


def withdraw_dismissal(model: type[Model], a: Any, b: Any) -> None:
    """Take back ``not_duplicates``, also where it was said of records since merged into these."""
    entity = entity_for(model)

    def withdraw() -> None:
        first, second = _two_records(entity, a, b)
        ids = [pair.pk for now, pair in followed(entity, _dismissals(entity)) if set(now) == {first, second}]
        if not ids:
            raise Refused(
                msg("%(first)s and %(second)s are not marked as not duplicates.", first=first, second=second)
            )
        pairs = db.rows_of(Pair).filter(pk__in=ids)
        pairs.filter(key="").delete()
        pairs.update(dismissed_at=None, dismissed_by="")

    lock.write(f"restoring a pair of {entity.label}", withdraw)


def dismissed(entity: Entity) -> set[frozenset[Any]]:
    """The primary keys of the pairs that must stay off the list."""
    return {frozenset(now) for now, _ in followed(entity, _dismissals(entity))}


def overruled(entity: Entity, pks: Iterable[Any]) -> list[Message]:
    """A warning for each dismissal and each answer that merging these records would go against."""
    among = set(pks)
    return kept_apart(entity, among) + [
        WAS_DISMISSED(
            one=record_name(entity.model, a),
            other=record_name(entity.model, b),
            day=f"{pair.dismissed_at:%Y-%m-%d}",
        )
        for (a, b), pair in followed(entity, _dismissals(entity))
        if a in among and b in among
    ]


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


def followed(entity: Entity, pairs: QuerySet[Pair]) -> Iterator[tuple[tuple[Any, Any], Pair]]:
    """Each pair with the two records that it means now, unless one is deleted or both are one."""
    now = survivors(entity, {side for pair in pairs for side in (pair.left, pair.right)})
    for pair in pairs:
        if pair.left in now and pair.right in now and now[pair.left] != now[pair.right]:
            yield (now[pair.left], now[pair.right]), pair


def _dismissals(entity: Entity) -> QuerySet[Pair]:
    return db.rows_of(Pair).filter(entity=entity.label, dismissed_at__isnull=False)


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

"""Aliases, and following a record's id through merges."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from copy import copy
from typing import Any, TypeVar

from django.db.models import AutoField, UUIDField

from linking import db
from linking.causes import number_of
from linking.entities import Entity, entity_or_plain, registry
from linking.errors import Refused
from linking.keyset import KeySet
from linking.messages import msg, noop
from linking.models import Alias, Answer, Binding, JournalPage, MergedId, Pair, PassedOver
from linking.models.questions import Topic
from linking.sealing import SecretDict, has_secrets
from linking.values import Values, dump, dump_values, load_or, stored_as

T = TypeVar("T", bound="Alias | Topic")

FAMILY = """
WITH RECURSIVE family (member, survivor) AS (
    SELECT old, new FROM linking_mergedid WHERE new = ANY(%s::text[]) AND entity = %s
    UNION SELECT old, survivor FROM linking_mergedid JOIN family ON new = member WHERE entity = %s
) SELECT * FROM family
"""


def survivors(entity: Entity, ids: Iterable[Any]) -> dict[Any, Any]:
    """Map each id or its text to the record that it is after any merges. Deleted ones are left out."""
    now = {given: entity.to_pk(given) if isinstance(given, str) else given for given in ids}
    result: dict[Any, Any] = {}
    followed: set[tuple[Any, Any]] = set()  # ids that were used again could make a loop
    while now:
        rows = db.filter_in(db.rows_of(entity.model).order_by(), "pk", now.values())
        stored = set(rows.values_list("pk", flat=True))
        result.update({given: pk for given, pk in now.items() if pk in stored})
        merged = merged_ids(entity, set(now.values()) - stored)
        moved = {entity.to_pk(one.old): entity.to_pk(one.new) for one in merged}
        steps = {(given, pk) for given, pk in now.items() if pk in moved} - followed
        followed |= steps
        now = {given: moved[pk] for given, pk in steps}
    return result


def family(entity: Entity, pks: Iterable[Any]) -> dict[str, Any]:
    """Map the ids (as text) of these records, and of all merged into them, to their present record."""
    members = {str(pk): pk for pk in pks}
    merged = db.execute(FAMILY, [db.array(members), entity.label, entity.label]) if members else ()
    return {old: members[survivor] for old, survivor in merged} | members


def merged_ids(entity: Entity, ids: Collection[Any]) -> list[MergedId]:
    """For those of the ids that were merged away: into which record, and by which merge."""
    merged = db.rows_of(MergedId).filter(entity=entity.label)
    return list(db.filter_in(merged, "old", map(str, ids))) if ids else []


def lost_values(
    entity: Entity, record: Any, old: Values, new: Values, *, kind: str, cause: str
) -> Iterator[Alias]:
    """Unsaved aliases of ``record`` for the key values that ``old`` gives and ``new`` does not."""
    keys = KeySet(entity, entity.scope_of(old))
    for n, key in enumerate(keys.keys):
        for value in set(key.values(old)).difference(key.values(new)):
            names = key.fields
            if key.further:
                ways = ({name: old.get(name) for name in parts} for parts in key.alternatives)
                names = next(list(way) for way in ways if key.value(way) == value)
            values = dump_values(entity.model, {name: old.get(name) for name in names})
            yield Alias(
                entity=entity.label,
                record=str(record),
                kind=kind,
                key=key.name,
                digest=keys.digest(n, value),
                scope=keys.scope,
                values=SecretDict(values) if has_secrets(entity.model) else values,
                cause=cause,
            )


def last_renaming_run(digests: Collection[str]) -> int:
    """The number of the last run that has taken one of these key values off a record, or 0."""
    renames = db.filter_in(db.rows_of(Alias).filter(kind=Alias.Kind.RENAME), "digest", digests)
    return max((number_of(cause, "run") or 0 for cause in renames.values_list("cause", flat=True)), default=0)


def children(parent: Entity) -> dict[Entity, list[str]]:
    """The entities whose keys have a link to this one for a part, with the names of those links."""
    found, pk = defaultdict(list), stored_as(parent.model._meta.pk)
    for entity in registry.values():
        for field in map(entity.get_field, entity.key_fields):
            if field.is_relation and stored_as(field) is pk:
                found[entity].append(field.name)
    return found


def with_survivors(entity: Entity, stored: Iterable[T]) -> list[T]:
    """Aliases, questions or answers as they read today: copies, if a link in their key was merged away."""
    found = list(stored)
    for field in (f for f in map(entity.get_field, entity.key_fields) if f.is_relation):
        given = [load_or(field, one.values.get(field.name), None) for one in found]
        now = targets_now(field, given)
        for at, old in enumerate(given):
            if now.get(old, old) != old:
                found[at] = copy(found[at])
                found[at].values = found[at].values | {field.name: dump(field, now[old])}
    return found


def forget(entity: Entity, ids: Collection[str]) -> None:
    """Delete the aliases, answers and the like of deleted records, since their ids may be used again.

    Those of merged-away records stay.
    """
    if not (gone := set(ids).difference(one.old for one in merged_ids(entity, ids))):
        return
    # The ids of a record that its feed has deleted stay, for an undo to bring back.
    bound = db.filter_in(db.rows_of(Binding).filter(entity=entity.label), "record", gone)
    bound.exclude(record__in=bound.exclude(retired="").values("record")).delete()
    if isinstance(entity.model._meta.pk, AutoField | UUIDField):
        # No other record gets its id, so all of it can wait for the undo of the run that has deleted it.
        pages = db.rows_of(JournalPage).filter(entity=entity.label, kind=JournalPage.Kind.DELETED)
        standing = pages.filter(reverts=None).exclude(pk__in=pages.exclude(reverts=None).values("reverts"))
        for records in standing.values_list("records", flat=True).iterator(20):
            gone.difference_update(records)
    named = [(Alias, "record"), (Answer, "record"), (PassedOver, "record"), (Pair, "left"), (Pair, "right")]
    for model, field in named:
        db.filter_in(db.rows_of(model).filter(entity=entity.label), field, gone).delete()


def absence(entity: Entity, pk: Any) -> Refused:
    """The error for a record that is not there, which says where a merge has put it."""
    noun, now = entity.model._meta.verbose_name, survivors(entity, [pk]).get(pk, pk)
    if now == pk:
        return Refused(msg("There is no %(noun)s %(id)s.", noun=noun, id=pk))
    text = noop("The %(noun)s %(id)s has been merged into %(survivor)s.")
    return Refused(msg(text, noun=noun, id=pk, survivor=now))


def targets_now(key: Any, values: Iterable[Any]) -> dict[Any, Any]:
    """Where these values of a foreign key lead today, through merges. Deleted targets are left out."""
    target, wanted = key.target_field, {value for value in values if value is not None}
    if target.primary_key or not wanted:
        return survivors(entity_or_plain(target.model), wanted)
    stored = db.filter_in(db.rows_of(target.model).order_by(), target.name, wanted)
    return {value: value for value in stored.values_list(target.attname, flat=True)}

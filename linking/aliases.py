"""Aliases, and following a record's id through merges."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from linking import db
from linking.entities import Entity
from linking.keyset import KeySet
from linking.models import Alias, Answer, MergedId, Pair
from linking.values import Values, dump_values


def survivors(entity: Entity, ids: Iterable[Any]) -> dict[Any, Any]:
    """For each id (or its text), the primary key of the record that it is now. Deleted ones are left out."""
    now = {given: entity.to_pk(given) if isinstance(given, str) else given for given in ids}
    result: dict[Any, Any] = {}
    followed: set[tuple[Any, Any]] = set()  # ids that were used again could make a loop
    while now:
        stored = set(
            db.having(db.rows_of(entity.model).order_by(), "pk", now.values()).values_list("pk", flat=True)
        )
        result.update({given: pk for given, pk in now.items() if pk in stored})
        moved = _moved(entity, set(now.values()) - stored)
        steps = {(given, pk) for given, pk in now.items() if pk in moved} - followed
        followed |= steps
        now = {given: moved[pk] for given, pk in steps}
    return result


def _moved(entity: Entity, pks: Collection[Any]) -> dict[Any, Any]:
    if not pks:
        return {}
    merged = db.having(db.rows_of(MergedId).filter(entity=entity.label), "old", map(str, pks))
    return {entity.to_pk(old): entity.to_pk(new) for old, new in merged.values_list("old", "new")}


def merged_ids(entity: Entity, ids: Iterable[str]) -> list[MergedId]:
    """For those of the ids that were merged away: into which record, and by which merge."""
    return list(db.having(db.rows_of(MergedId).filter(entity=entity.label), "old", ids))


def lost_values(
    entity: Entity, record: Any, old: Values, new: Values, *, kind: str, cause: str
) -> Iterator[Alias]:
    """Unsaved aliases of ``record`` for the key values that ``old`` gives and ``new`` does not."""
    keys = KeySet(entity, entity.scope_of(old))
    for n, key in enumerate(keys.keys):
        value = key.value(old)
        if value is not None and value != key.value(new):
            yield Alias(
                entity=entity.label,
                record=str(record),
                kind=kind,
                key=key.name,
                digest=keys.digest(n, value),
                scope=keys.scope,
                values=dump_values(entity.model, {name: old.get(name) for name in key.fields}),
                cause=cause,
            )


def add_fingerprints(keys: KeySet, records: Mapping[str, Any], cause: str) -> None:
    """Let each fingerprint lead to its record."""
    if records:
        shared = (keys.entity.label, Alias.Kind.FINGERPRINT.value, "", keys.scope, "{}", cause)
        columns = ("digest", "record", "entity", "kind", "key", "scope", "values", "cause")
        db.copy(Alias._meta.db_table, columns, ((value, str(pk), *shared) for value, pk in records.items()))


def forget(entity: Entity, ids: Collection[str]) -> None:
    """Drop what leads to deleted records, since their ids may be used again. Merged ones keep it."""
    gone = set(ids).difference(map(str, _moved(entity, ids)))
    if gone:
        for model, field in ((Alias, "record"), (Answer, "record"), (Pair, "left"), (Pair, "right")):
            db.having(db.rows_of(model).filter(entity=entity.label), field, gone).delete()

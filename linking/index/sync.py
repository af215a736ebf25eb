"""Keeping the index true to the tables and to the key definitions."""

import json
from dataclasses import dataclass, field
from typing import Any

from django.db import ProgrammingError

from linking import aliases, db, lock
from linking.entities import Entity
from linking.errors import Refused
from linking.index import entries, triggers
from linking.index.refile import refile
from linking.keyset import digest
from linking.models import Change, IndexState, KeyEntry
from linking.values import Values

# An array, not IN: with stale statistics the planner runs that subquery again for every row.
DRAIN = """
DELETE FROM linking_change WHERE id = ANY(ARRAY(
    SELECT id FROM linking_change WHERE entity = %s AND id > %s ORDER BY id LIMIT %s
)) RETURNING id, record
"""

# A column that is retyped, or dropped and added again, changes its values with no trigger fired.
STATE = """
SELECT (SELECT signature FROM linking_indexstate WHERE entity = %s),
       (SELECT string_agg(attnum || ' ' || format_type(atttypid, atttypmod), ',' ORDER BY attname)
        FROM pg_attribute WHERE attrelid = ANY(%s::regclass[]) AND attname = ANY(%s))
"""


@dataclass
class Pending:
    """The queued records' keys, worked out in memory by a reader that does not hold the lock."""

    records: set[str] = field(default_factory=set)
    holders: dict[str, list[str]] = field(default_factory=dict)  # digest to record ids


def sync(entity: Entity) -> dict[Any, Values | None] | None:
    """Bring the index up to date. The caller holds the lock.

    Returns the key fields of the records that changed (None for a deleted one), or None if too
    many did to say.
    """
    if not entity.keys:
        return {}
    if is_current(entity):
        return _drain(entity)
    rebuild(entity)
    return None


def pending(entity: Entity, limit: int) -> Pending:
    """What a reader must add to the index. Past ``limit`` queued rows, it takes the lock and syncs."""
    if not entity.keys:
        return Pending()
    queue = db.rows_of(Change).filter(entity=entity.label).values_list("record", flat=True)
    queued = list(queue[: limit + 1])
    if len(queued) > limit or not is_current(entity):
        lock.write(f"indexing {entity.label}", lambda: sync(entity))
        return Pending()
    result = Pending(set(queued))
    if queued:
        for record, _, value in entries.entries_for(entity, entries.read_records(entity, result.records)):
            result.holders.setdefault(value, []).append(record)
    return result


def is_current(entity: Entity) -> bool:
    stored, wanted = _signatures(entity)
    return stored == wanted and triggers.installed(entity)


def rebuild(entity: Entity) -> int:
    """Index the whole table afresh, and return how many records it has. The caller holds the lock."""
    _ensure_triggers(entity)
    _drain(entity, rekey=False)
    db.rows_of(KeyEntry).filter(entity=entity.label).delete()
    count = 0
    for batch in entries.read_all(entity):
        entries.add_entries(entity, batch)
        count += len(batch)
    refile(entity)
    db.rows_of(IndexState).update_or_create(
        entity=entity.label, defaults={"signature": _signatures(entity)[1]}
    )
    return count


def drift(entity: Entity) -> int:
    """How many entries are missing or wrong, once the queue is worked off. The caller holds the lock."""
    sync(entity)
    stored = db.rows_of(KeyEntry).filter(entity=entity.label)
    right = missing = 0
    for batch in entries.read_all(entity):
        wanted = set(entries.entries_for(entity, batch))
        rows = db.having(stored, "record", map(str, batch)).values_list("record", "key", "digest")
        found = wanted.intersection((record, key, value.hex) for record, key, value in rows)
        right += len(found)
        missing += len(wanted) - len(found)
    return missing + stored.count() - right


def _drain(entity: Entity, *, rekey: bool = True) -> dict[Any, Values | None] | None:
    changed: dict[Any, Values | None] | None = {}
    last = 0
    # The queue is read before the table, so a later write always leaves a queue row of its own.
    while queued := db.execute(DRAIN, [entity.label, last, entries.BATCH]):
        ids = {record for _, record in queued}
        records = entries.read_records(entity, ids) if rekey else {}
        if rekey:
            entries.replace_entries(entity, ids, records)
            aliases.forget(entity, ids.difference(map(str, records)))
            changed = None if last else {pk: records.get(pk) for pk in map(entity.to_pk, ids)}
        if len(queued) < entries.BATCH:
            break
        last = max(number for number, _ in queued)
    return changed


def _signatures(entity: Entity) -> tuple[str | None, str]:
    columns = [entity.get_field(name).column for name in ("pk", *entity.key_fields)]
    [(stored, shape)] = db.execute(STATE, [entity.label, db.array(triggers.tables(entity)), columns])
    definition = [entity.scope, shape, {key.name: key.signature() for key in entity.keys}]
    return stored, digest(json.dumps(definition, sort_keys=True))


def _ensure_triggers(entity: Entity) -> None:
    if triggers.installed(entity):
        return
    try:
        triggers.install_function()
        triggers.install(entity)
    except ProgrammingError as error:
        raise Refused(
            f"The triggers of {entity.label} are missing: run migrate as the table's owner."
        ) from error

"""Keeping the index true to the tables and to the key definitions, and checking that it is."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from django.db import ProgrammingError

from linking import aliases, db, lock
from linking.entities import Entity
from linking.errors import Refused
from linking.index import catalogue, entries, triggers
from linking.index.refile import refile
from linking.keyset import digest
from linking.messages import msg
from linking.models import Change, IndexState, KeyEntry
from linking.values import Values

# By address, from an array: no statistics, however stale, can make the planner repeat a scan.
TAKE = """
DELETE FROM linking_change WHERE ctid = ANY(ARRAY(
    SELECT ctid FROM linking_change WHERE entity = %s LIMIT %s
)) RETURNING record
"""

TAKEN = 100_000  # queue rows at a time: each look has to pass those that were taken before

NO_RIGHT = "42501"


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


def update(entity: Entity, work: Callable[[Entity], Any] = sync) -> Any:
    """Take the lock for ``work``, which is ``sync``, ``rebuild`` or ``drift``, and return its result.

    Creating a trigger stops the table's writers until it is committed, so that is done apart.
    """
    if entity.keys:
        lock.write(f"indexing {entity.label}", lambda: watch(entity))
    return lock.write(f"indexing {entity.label}", lambda: work(entity))


def pending(entity: Entity, limit: int) -> Pending:
    """What a reader must add to the index. Past ``limit`` queued rows, it takes the lock and syncs."""
    if not entity.keys:
        return Pending()
    queued = queue(entity, limit + 1)
    if len(queued) > limit or not is_current(entity):
        update(entity)
        return Pending()
    result = Pending(entries.canonical(entity, queued))
    if queued:
        for record, _, value in entries.entries_for(entity, entries.read_records(entity, result.records)):
            result.holders.setdefault(value, []).append(record)
    return result


def queue(entity: Entity, limit: int | None = None) -> list[str]:
    """The ids of the queued records, which stay queued."""
    return list(db.rows_of(Change).filter(entity=entity.label).values_list("record", flat=True)[:limit])


def is_current(entity: Entity) -> bool:
    return db.rows_of(IndexState).filter(entity=entity.label, signature=_signature(entity)).exists()


def rebuild(entity: Entity) -> int:
    """Index the whole table afresh, and return how many records it has. The caller holds the lock."""
    watch(entity)
    signature = _signature(entity)  # before the rows are read, so that a later change shows
    for ids in _take(entity):
        aliases.forget(entity, entries.missing(entity, ids))
    db.rows_of(KeyEntry).filter(entity=entity.label).delete()
    count = 0
    for batch in entries.read_all(entity):
        entries.add_entries(entity, batch)
        count += len(batch)
    refile(entity)
    db.rows_of(IndexState).update_or_create(entity=entity.label, defaults={"signature": signature})
    return count


def watch(entity: Entity) -> None:
    """See to it that the entity's changes are queued from now on."""
    _tables(entity)
    try:
        triggers.install(entity)
    except ProgrammingError as error:
        if lock.sqlstate(error) != NO_RIGHT:
            raise
        raise Refused(
            msg(
                "The triggers of %(model)s are missing, disabled or out of date: run migrate as the table's "
                "owner.",
                model=entity.model._meta.label,
            )
        ) from error


def _drain(entity: Entity) -> dict[Any, Values | None] | None:
    changed: dict[Any, Values | None] | None = {}
    # The queue is read before the table, so a later write always leaves a queue row of its own.
    for n, ids in enumerate(_take(entity)):
        records = entries.read_records(entity, ids)
        entries.replace_entries(entity, ids, records)
        aliases.forget(entity, ids.difference(map(str, records)))
        changed = None if n else {pk: records.get(pk) for pk in map(entity.to_pk, ids)}
    return changed


def _take(entity: Entity) -> Iterator[set[str]]:
    """Empty the queue, in batches of ids."""
    while taken := db.execute(TAKE, [entity.label, TAKEN]):
        ids = list(dict.fromkeys(record for (record,) in taken))
        for start in range(0, len(ids), entries.BATCH):
            yield entries.canonical(entity, ids[start : start + entries.BATCH])
        if len(taken) < TAKEN:
            return


def _signature(entity: Entity) -> str:
    versions = [table.version for table in _tables(entity)]
    definition = [entity.own_scope, versions, {key.name: key.signature() for key in entity.keys}]
    return digest(json.dumps(definition, sort_keys=True))


def _tables(entity: Entity) -> list[catalogue.Table]:
    tables = catalogue.tables(entity)
    if obstacle := catalogue.obstacle(entity, tables):
        raise Refused(obstacle)
    return tables


def drift(entity: Entity) -> int:
    """How many entries are missing or wrong, once the queue is worked off. The caller holds the lock."""
    sync(entity)
    stored = db.rows_of(KeyEntry).filter(entity=entity.label)
    wrong: Counter[str] = Counter()
    seen = 0
    for batch in entries.read_all(entity):
        rows = db.having(stored, "record", map(str, batch)).values_list("record", "key", "digest")
        found = {(record, key, value.hex) for record, key, value in rows}
        differing = found.symmetric_difference(entries.entries_for(entity, batch))
        wrong.update(record for record, _ in {entry[:2] for entry in differing})
        seen += len(found)
    if seen != stored.count():
        wrong.update(_orphans(entity))
    # The site goes on writing meanwhile, and what it has queued is not wrong.
    queued = entries.canonical(entity, queue(entity))
    return sum(count for record, count in wrong.items() if record not in queued)


def _orphans(entity: Entity) -> Iterator[str]:
    """The id in each entry whose record is gone."""
    stored = db.rows_of(KeyEntry).filter(entity=entity.label)
    rest = ids = stored.order_by("record").values_list("record", flat=True)
    while batch := list(rest[: entries.BATCH]):
        yield from db.having(ids, "record", entries.missing(entity, batch))
        rest = ids.filter(record__gt=batch[-1])

"""Keeping the index true to the tables and to the key definitions, and checking that it is."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from django.db import ProgrammingError

from linking import aliases, db, lock
from linking.entities import Entity
from linking.errors import Refused
from linking.index import catalogue, entries, triggers
from linking.index.catalogue import Table
from linking.index.refile import refile
from linking.keyset import digester
from linking.messages import msg
from linking.models import Change, IndexState, KeyEntry

# A record's rows are never split between two batches.
QUEUED = """
SELECT ctid::text, record FROM linking_change WHERE entity = %s AND record {after} %s
ORDER BY record FETCH FIRST {limit} ROWS WITH TIES
"""
# By address, from an array: no statistics, however stale, can make the planner repeat a scan.
LOCK = """
SELECT ctid::text, record FROM linking_change WHERE ctid = ANY(%s::tid[]) AND entity || '' = %s
FOR UPDATE SKIP LOCKED
"""

TAKEN = 100_000  # queue rows at a time

NO_RIGHT = "42501"


@dataclass
class Pending:
    """What a look-up must add to an entity's index: the keys of the records that are still queued."""

    records: set[str] = field(default_factory=set)
    holders: dict[str, list[str]] = field(default_factory=dict)  # digest to record ids
    has_site_triggers: bool = False  # which may change what is written, keys included


def sync(*entities: Entity) -> dict[str, Pending]:
    """Bring these indexes up to date, in one query if they are. The caller holds the lock.

    A record stays queued if another transaction is writing or indexing it, so nobody is waited for.
    """
    result = {}
    for entity, tables in _states(entities):
        if not _is_current(entity, tables):
            lock.take(f"indexing {entity.label}", None)
            rebuild(entity)
        left = set[str]()
        for ids in _take(entity, left) if entity.keys and tables[0].has_queue else ():
            records = entries.read_records(entity, ids)
            entries.replace_entries(entity, ids, records)
            aliases.forget(entity, ids.difference(map(str, records)))
        result[entity.label] = _pending(entity, tables, left)
    return result


def pending(entities: Iterable[Entity], limit: int, tenant: str = "") -> dict[str, Pending]:
    """For a reader that does not hold the lock. Past ``limit`` queued rows, it takes the lock and syncs."""
    result = {}
    for entity, tables in _states(entities):
        is_current = _is_current(entity, tables)
        queued = queue(entity, limit + 1) if entity.keys and is_current and tables[0].has_queue else []
        if is_current and len(queued) <= limit:
            result[entity.label] = _pending(entity, tables, queued)
        else:
            result |= lock.write(
                f"indexing {entity.label}", partial(sync, entity), tenant if is_current else None
            )
    return result


def update(entity: Entity, work: Callable[[Entity], Any] = sync) -> Any:
    """Put the triggers right and take the lock for ``work``: ``sync``, ``rebuild`` or ``drift``."""

    def watched() -> Any:
        watch(entity)
        return work(entity)

    return lock.write(f"indexing {entity.label}", watched)


def queue(entity: Entity, limit: int | None = None) -> list[str]:
    """The ids of the queued records, which stay queued."""
    return list(db.rows_of(Change).filter(entity=entity.label).values_list("record", flat=True)[:limit])


def rebuild(entity: Entity) -> int:
    """Index the whole table afresh, and return how many records it has. The caller holds the lock, alone."""
    watch(entity)
    signature = _signature(entity, catalogue.tables(entity))  # before the rows, so that a later change shows
    for ids in _take(entity, set()):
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
    """See to it that the entity's changes are queued from now on, if it has keys."""
    if not entity.keys:
        return
    _signature(entity, catalogue.tables(entity))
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


def _states(entities: Iterable[Entity]) -> list[tuple[Entity, list[Table]]]:
    tables = catalogue.tables(*(entities := list(entities)), with_state=True)
    return [(entity, [table for table in tables if table.entity == entity.label]) for entity in entities]


def _is_current(entity: Entity, tables: list[Table]) -> bool:
    return not entity.keys or _signature(entity, tables) in (table.signature for table in tables)


def _signature(entity: Entity, tables: list[Table]) -> str:
    """Changes whenever the index may be out of date. Raises ``Refused`` if it cannot be kept."""
    if obstacle := catalogue.obstacle(entity, tables):
        raise Refused(obstacle)
    keys = {key.name: key.signature() for key in entity.keys}
    return digester(entity)(
        json.dumps([entity.own_scope, [table.version for table in tables], keys], sort_keys=True)
    )


def _pending(entity: Entity, tables: list[Table], queued: Collection[str]) -> Pending:
    result = Pending(entries.canonical(entity, queued), {}, any(table.has_site_triggers for table in tables))
    if queued:
        for record, _, value in entries.entries_for(entity, entries.read_records(entity, result.records)):
            result.holders.setdefault(value, []).append(record)
    return result


def _take(entity: Entity, left: set[str]) -> Iterator[set[str]]:
    """Empty the queue, in batches of ids, and add to ``left`` those that have a row locked by someone else.

    So one transaction at a time writes a record's entries. It reads the record after taking it from the
    queue, so a later write always queues it again.
    """
    after, last = ">=", ""
    while queued := db.execute(QUEUED.format(after=after, limit=TAKEN), [entity.label, last]):
        ours = db.execute(LOCK, [db.array(address for address, _ in queued), entity.label])
        left.update(record for _, record in set(queued).difference(ours))
        taken = {address: record for address, record in set(queued).intersection(ours) if record not in left}
        db.execute("DELETE FROM linking_change WHERE ctid = ANY(%s::tid[])", [db.array(taken)])
        ids = sorted(set(taken.values()))
        for start in range(0, len(ids), entries.BATCH):
            yield entries.canonical(entity, ids[start : start + entries.BATCH])
        if len(queued) < TAKEN:
            return
        after, last = ">", queued[-1][1]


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

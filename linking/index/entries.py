"""The index's entries: keeping them true to the tables and to the key definitions, and checking them."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from django.core.exceptions import ValidationError
from django.db import ProgrammingError
from django.db.models import QuerySet

from linking import aliases, db, lock
from linking.entities import Entity
from linking.errors import Refused
from linking.index import catalogue, triggers
from linking.index.catalogue import DatabaseTable
from linking.keyset import KeySet, digest, digester
from linking.messages import msg, noop
from linking.models import Alias, Answer, Change, IndexState, KeyEntry, Question
from linking.values import Values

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

BATCH = 10_000  # records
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
        if entity.keys and tables[0].has_queue:
            for ids in _take(entity, left):
                records = read_records(entity, ids)
                db.filter_in(_stored(entity), "record", ids).delete()
                save_entries(entry_rows(entity, records))
                aliases.forget(entity, ids.difference(map(str, records)))
        result[entity.label] = _pending(entity, tables, left)
    return result


def pending(
    entities: Iterable[Entity], limit: int, tenant: str = "", *, wait: bool = True
) -> dict[str, Pending]:
    """For a reader that does not hold the lock. Past ``limit`` queued rows, it takes the lock and syncs.

    Unless it may ``wait``, it leaves such an entity out while someone else holds the lock.
    """
    result = {}
    for entity, tables in _states(entities):
        is_current = _is_current(entity, tables)
        has_queue = entity.keys and is_current and tables[0].has_queue
        queued = list(_queued(entity)[: limit + 1]) if has_queue else []
        if is_current and len(queued) <= limit:
            result[entity.label] = _pending(entity, tables, queued)
        elif wait:
            purpose = f"indexing {entity.label}"
            result |= lock.write(purpose, partial(sync, entity), tenant if is_current else None)
        else:
            with lock.if_free() as is_ours:
                if is_ours:
                    result |= lock.write(f"indexing {entity.label}", partial(sync, entity))
    return result


def update(entity: Entity, work: Callable[[Entity], Any] = sync) -> Any:
    """Put the triggers right and take the lock for ``work``: ``sync``, ``rebuild`` or ``drift``."""

    def with_triggers() -> Any:
        ensure_triggers(entity)
        return work(entity)

    return lock.write(f"indexing {entity.label}", with_triggers)


def rebuild(entity: Entity) -> int:
    """Index the whole table afresh, and return how many records it has. The caller holds the lock, alone."""
    ensure_triggers(entity)
    signature = _signature(entity, catalogue.tables(entity))  # before the rows, so that a later change shows
    for ids in _take(entity, set()):
        aliases.forget(entity, missing(entity, ids))
    _stored(entity).delete()
    count = 0
    for batch in read_all(entity):
        save_entries(entry_rows(entity, batch))
        count += len(batch)
    refile(entity)
    db.rows_of(IndexState).update_or_create(entity=entity.label, defaults={"signature": signature})
    return count


def ensure_triggers(entity: Entity) -> None:
    """See to it that the entity's changes are queued from now on, if it has keys."""
    if not entity.keys:
        return
    _signature(entity, catalogue.tables(entity))
    try:
        triggers.install(entity)
    except ProgrammingError as error:
        if lock.sqlstate(error) != NO_RIGHT:
            raise
        text = noop(
            "The triggers of %(model)s are missing, disabled or out of date: "
            "run migrate as the table's owner."
        )
        raise Refused(msg(text, model=entity.model._meta.label)) from error


def _stored(entity: Entity) -> QuerySet[KeyEntry]:
    return db.rows_of(KeyEntry).filter(entity=entity.label)


def _queued(entity: Entity) -> QuerySet[Change, str]:
    return db.rows_of(Change).filter(entity=entity.label).values_list("record", flat=True)


def _states(entities: Iterable[Entity]) -> list[tuple[Entity, list[DatabaseTable]]]:
    tables = catalogue.tables(*(entities := list(entities)), with_state=True)
    return [(entity, [table for table in tables if table.entity == entity.label]) for entity in entities]


def _is_current(entity: Entity, tables: list[DatabaseTable]) -> bool:
    return not entity.keys or _signature(entity, tables) in (table.signature for table in tables)


def _signature(entity: Entity, tables: list[DatabaseTable]) -> str:
    """Changes whenever the index may be out of date. Raises ``Refused`` if it cannot be kept."""
    if obstacle := catalogue.obstacle(entity, tables):
        raise Refused(obstacle)
    keys = {key.name: key.signature() for key in entity.keys}
    versions = [table.version for table in tables]
    return digester(entity)(json.dumps([entity.own_scope, versions, keys], sort_keys=True))


def _pending(entity: Entity, tables: list[DatabaseTable], queued: Collection[str]) -> Pending:
    result = Pending(canonical(entity, queued), {}, any(table.has_site_triggers for table in tables))
    if queued:
        for record, _, value in entries_for(entity, read_records(entity, result.records)):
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
        for start in range(0, len(ids), BATCH):
            yield canonical(entity, ids[start : start + BATCH])
        if len(queued) < TAKEN:
            return
        after, last = ">", queued[-1][1]


def drift(entity: Entity) -> int:
    """How many entries are missing or wrong, once the queue is worked off. The caller holds the lock."""
    sync(entity)
    stored = _stored(entity)
    wrong: Counter[str] = Counter()
    seen = 0
    for batch in read_all(entity):
        rows = db.filter_in(stored, "record", map(str, batch)).values_list("record", "key", "digest")
        found = {(record, key, value.hex) for record, key, value in rows}
        differing = found.symmetric_difference(entries_for(entity, batch))
        wrong.update(record for record, _ in {entry[:2] for entry in differing})
        seen += len(found)
    if seen != stored.count():
        wrong.update(_orphans(entity))
    # The site goes on writing meanwhile, and what it has queued is not wrong.
    queued = canonical(entity, _queued(entity))
    return sum(count for record, count in wrong.items() if record not in queued)


def _orphans(entity: Entity) -> Iterator[str]:
    """The id in each entry whose record is gone."""
    rest = ids = _stored(entity).order_by("record").values_list("record", flat=True)
    while batch := list(rest[:BATCH]):
        yield from db.filter_in(ids, "record", missing(entity, batch))
        rest = ids.filter(record__gt=batch[-1])


def entries_for(entity: Entity, records: Mapping[Any, Values]) -> Iterator[tuple[str, str, str]]:
    """Each entry's record id, key name and digest."""
    keys_in = cache(partial(KeySet, entity))
    scopes = [keys_in(entity.scope_of(values)) for values in records.values()]
    columns = {name: [values.get(name) for values in records.values()] for name in entity.key_fields}
    for n, key in enumerate(entity.keys):
        for pk, keys, value in zip(records, scopes, key.column(columns, len(records)), strict=True):
            if value is not None:
                yield str(pk), key.name, keys.digest(n, value)
        if key.further:
            for (pk, values), keys in zip(records.items(), scopes, strict=True):
                for place, value in enumerate(key.values(values)[1:], 2):
                    yield str(pk), f"{key.name} {place}", keys.digest(n, value)


def read_keys(entity: Entity, queryset: QuerySet[Any]) -> dict[Any, Values]:
    fields = entity.key_fields
    return {pk: dict(zip(fields, row, strict=True)) for pk, *row in queryset.values_list("pk", *fields)}


def read_records(entity: Entity, ids: Iterable[str]) -> dict[Any, Values]:
    return read_keys(entity, db.filter_in(db.rows_of(entity.model).order_by(), "pk", map(entity.to_pk, ids)))


def canonical(entity: Entity, ids: Iterable[str]) -> set[str]:
    """Queued ids as Python spells them. One from before the primary key was retyped may be no id at all."""
    result = set()
    for text in ids:
        with suppress(ValueError, ValidationError):
            result.add(str(entity.to_pk(text)))
    return result


def missing(entity: Entity, ids: Collection[str]) -> set[str]:
    """Those of the ids that no record has."""
    rows = db.filter_in(db.rows_of(entity.model).order_by(), "pk", map(entity.to_pk, canonical(entity, ids)))
    return set(ids).difference(map(str, rows.values_list("pk", flat=True)))


def read_all(entity: Entity) -> Iterator[dict[Any, Values]]:
    """The whole table's key fields, in batches."""
    rest = records = db.rows_of(entity.model).order_by(*by_pk(entity))
    while batch := read_keys(entity, rest[:BATCH]):
        yield batch
        rest = records.filter(pk__gt=next(reversed(batch)))


def by_pk(entity: Entity) -> list[str]:
    """Orders by the column itself: ``pk`` would follow a parent model's own ordering."""
    return [entity.model._meta.pk.attname]


def entry_rows(entity: Entity, records: Mapping[Any, Values]) -> list[tuple[str, ...]]:
    return [(entity.label, *entry) for entry in entries_for(entity, records)]


def save_entries(rows: Collection[tuple[str, ...]]) -> None:
    if rows:
        db.copy(KeyEntry._meta.db_table, ("entity", "record", "key", "digest"), rows)


def refile(entity: Entity, only: Callable[[Values], bool] = lambda values: True) -> None:
    """Make the digests of aliases, questions and answers again: a key or the model's name has changed."""

    def stored(model: Any) -> list[Any]:
        rows = db.rows_of(model).filter(entity=entity.label).iterator()
        return aliases.with_survivors(entity, (one for one in rows if only(one.values)))

    moved = []
    for alias in stored(Alias):
        if (place := _place(entity, alias)) != (alias.key, alias.digest.hex):
            moved.append(Alias(pk=alias.pk, key=place[0], digest=place[1]))
    db.rows_of(Alias).bulk_update(moved, ["key", "digest"], batch_size=1000)
    for model in (Question, Answer):
        topics = []
        for topic in stored(model):
            keys = KeySet.of(entity, topic)
            reference = keys.recall(topic)
            if any(reference) and (anchor := keys.anchor(reference)) != topic.anchor.hex:
                topics.append(model(pk=topic.pk, anchor=anchor))
        db.rows_of(model).bulk_update(topics, ["anchor"], batch_size=1000)


def refile_children(parent: Entity, ids: Collection[str]) -> None:
    """``refile`` what has one of these records in its key. They have been merged or unmerged."""
    for entity, names in aliases.children(parent).items():
        refile(entity, partial(_names_any, names, aliases.family(parent, ids)))


def _names_any(fields: list[str], ids: Collection[str], values: Values) -> bool:
    return any(str(values.get(name)) in ids for name in fields)


def _place(entity: Entity, alias: Alias) -> tuple[str, str]:
    """The alias's key and digest today."""
    keys = KeySet(entity, alias.scope if entity.scope else "")
    values = enumerate(keys.remembered(alias.values))
    given = {keys.keys[n].name: keys.digest(n, value) for n, value in values if value}
    if alias.key in given:
        return alias.key, given[alias.key]
    # The key may have been renamed, and then the alias's fields say which one it is now. If they
    # fit none, the alias leads nowhere until they do again.
    return next(iter(given.items()), (alias.key, digest(f"unused alias {alias.pk}")))

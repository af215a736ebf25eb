"""Reading records' keys, and writing their index entries."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any, TypeAlias

from django.core.exceptions import ValidationError
from django.db.models import QuerySet

from linking import db
from linking.entities import Entity
from linking.keyset import KeySet
from linking.models import KeyEntry
from linking.values import Values

Entry: TypeAlias = tuple[str, str, str]
"""Record id, key name and digest."""

BATCH = 10_000


def entries_for(entity: Entity, records: Mapping[Any, Values]) -> Iterator[Entry]:
    keys_in = cache(partial(KeySet, entity))
    scopes = [keys_in(entity.scope_of(values)) for values in records.values()]
    columns = {name: [values.get(name) for values in records.values()] for name in entity.key_fields}
    for n, key in enumerate(entity.keys):
        for pk, keys, value in zip(records, scopes, key.column(columns, len(records)), strict=True):
            if value is not None:
                yield str(pk), key.name, keys.digest(n, value)
        for (pk, values), keys in zip(records.items(), scopes, strict=True) if key.further else ():
            for place, value in enumerate(key.values(values)[1:], 2):
                yield str(pk), f"{key.name} {place}", keys.digest(n, value)


def read_keys(entity: Entity, queryset: QuerySet[Any]) -> dict[Any, Values]:
    fields = entity.key_fields
    return {pk: dict(zip(fields, row, strict=True)) for pk, *row in queryset.values_list("pk", *fields)}


def read_records(entity: Entity, ids: Iterable[str]) -> dict[Any, Values]:
    return read_keys(entity, db.having(db.rows_of(entity.model).order_by(), "pk", map(entity.to_pk, ids)))


def canonical(entity: Entity, ids: Iterable[str]) -> set[str]:
    """Queued ids as Python spells them. One from before the primary key was retyped may be no id at all."""
    result = set()
    for text in ids:
        try:
            result.add(str(entity.to_pk(text)))
        except (ValueError, ValidationError):
            continue
    return result


def missing(entity: Entity, ids: Collection[str]) -> set[str]:
    """Those of the ids that no record has."""
    rows = db.having(db.rows_of(entity.model).order_by(), "pk", map(entity.to_pk, canonical(entity, ids)))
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


def add_entries(entity: Entity, records: Mapping[Any, Values]) -> None:
    """Index records that have no entries. Their values must include all of ``entity.key_fields``."""
    save_entries(entry_rows(entity, records))


def entry_rows(entity: Entity, records: Mapping[Any, Values]) -> list[tuple[str, ...]]:
    return [(entity.label, *entry) for entry in entries_for(entity, records)]


def save_entries(rows: Collection[tuple[str, ...]]) -> None:
    if rows:
        db.copy(KeyEntry._meta.db_table, ("entity", "record", "key", "digest"), rows)


def replace_entries(entity: Entity, ids: Collection[Any], records: Mapping[Any, Values]) -> None:
    db.having(db.rows_of(KeyEntry).filter(entity=entity.label), "record", map(str, ids)).delete()
    add_entries(entity, records)

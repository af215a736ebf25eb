"""Deleting records in SQL, so that no ``on_delete`` cascades and no ``delete()`` only hides the record."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from django.db.models import Model, signals

from linking import db
from linking.entities import Entity
from linking.errors import Refused
from linking.history import journal
from linking.history.journal import NO_ROW, Change, Kind
from linking.relations import lineage, pointing_at
from linking.tables.text import RowId, Table


def delete(cause: str, entity: Entity, pks: Collection[Any]) -> set[Any]:
    """Delete those of the records that nothing points at, with their own many-to-many rows.

    Returns their primary keys. Reverting the cause brings them back. The caller holds the lock.
    """
    model = entity.model
    own = [end for f in model._meta.many_to_many for end in journal.ends(f)[: 1 + f.remote_field.symmetrical]]
    stored = db.having(db.rows_of(model), "pk", pks).order_by("pk").select_for_update()
    doomed = set(stored.values_list("pk", flat=True))
    pointers = list(pointing_at(model, doomed))
    doomed -= {pointer.record for pointer in pointers if pointer.relation.field not in own}
    for through in {end.model for end in own}:
        owners = [(row, record) for relation, row, record in pointers if relation.model is through]
        used = {pointer.record for pointer in pointing_at(through, [row for row, _ in owners])}
        doomed -= {record for row, record in owners if row in used}
    with announcing_deletion({model: doomed}):
        for through in {end.model for end in own}:
            rows = {
                row for relation, row, record in pointers if relation.model is through and record in doomed
            }
            journal.save(delete_rows(cause, Table(through), dict.fromkeys(map(row_id, rows))))
        for part in lineage(model):
            journal.save(delete_rows(cause, Table(part), dict.fromkeys(map(row_id, doomed))))
    return doomed


def delete_rows(
    cause: str, table: Table, heirs: Mapping[RowId, RowId | None], kind: str = Kind.DELETED
) -> list[journal.Page]:
    """Delete rows, each given with the row that stands for it from now on. Returns their pages."""
    if not heirs:
        return []
    refuse_cascades(table, heirs)
    rows = table.delete(heirs)
    if len(rows) < len(heirs):
        raise Refused(f"The database did not let a row of {table.label} be deleted: see its triggers.")
    names = [table.field_name(column) for column in table.types]
    changes = (
        Change(
            record_of(key),
            NO_ROW,
            {},
            dict(zip(names, row.values(), strict=True)),
            heir=record_of(heirs[key]),
        )
        for key, row in rows.items()
    )
    return list(journal.to_pages(cause, Entity(table.model), changes, kind))


def refuse_cascades(table: Table, ids: Collection[RowId]) -> None:
    if other := table.cascades_into(ids):
        raise Refused(
            f"Deleting from {table.label} would cascade into the table {other}: move its rows first."
        )


@contextmanager
def announcing_deletion(doomed: Mapping[type[Model], Collection[Any]]) -> Iterator[None]:
    """Send ``pre_delete`` before the block and ``post_delete`` after it."""
    instances = [
        instance
        for model, pks in doomed.items()
        if signals.pre_delete.has_listeners(model) or signals.post_delete.has_listeners(model)
        if not model._meta.auto_created
        for instance in db.rows_of(model).filter(pk__in=pks)
    ]
    for instance in instances:
        signals.pre_delete.send(type(instance), instance=instance, using=db.alias(), origin=instance)
    yield
    for instance in instances:
        signals.post_delete.send(type(instance), instance=instance, using=db.alias(), origin=instance)


def row_id(pk: Any) -> RowId:
    return tuple(map(str, pk)) if isinstance(pk, tuple) else (str(pk),)


def record_of(key: Sequence[str] | None) -> str:
    """How the journal names a row. ``Entity.to_pk`` reads it, also if the key is composite."""
    return "" if key is None else key[0] if len(key) == 1 else json.dumps(list(key))

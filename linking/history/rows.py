"""Deleting and moving the site's rows for a cause, which the journal notes.

It is done in SQL, so that no ``on_delete`` cascades and no ``delete()`` only hides the record.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

from django.db import DatabaseError, DataError, IntegrityError, OperationalError, transaction
from django.db.models import Model, signals

from linking import db, lock, trees
from linking.entities import Entity
from linking.errors import Refused
from linking.history import journal
from linking.history.journal import NO_ROW, Change, Entry, Kind, record_of, row_id
from linking.messages import Message, msg, noop
from linking.objections import objection
from linking.relations import Pointer, Relation, lineage, pointing_at
from linking.tables.text import Row, RowId, Table
from linking.values import load

T = TypeVar("T")
Cell = tuple[str, str | None]  # a column and its text


def delete(cause: str, entity: Entity, pks: Collection[Any]) -> set[Any]:
    """Delete those of the records that nothing points at, with their own many-to-many rows.

    Returns their primary keys. Reverting the cause brings them back. The caller holds the lock.
    """
    model = entity.model
    if trees.place_fields(model):  # all tenants share a tree's numbering
        lock.take_shared_records()
    free, links = removable(model, pks)
    with announcing_deletion({model: free}):
        for through, found in links.items():
            delete_rows(cause, Table(through), {row_id(p.row): None for p in found if p.record in free})
        for part in lineage(model):
            delete_rows(cause, Table(part), dict.fromkeys(map(row_id, free)))
    trees.mend([model] if free else [])
    return free


def removable(model: type[Model], pks: Collection[Any]) -> tuple[set[Any], dict[Any, list[Pointer]]]:
    """Lock the records. Returns those that nothing points at, and their own many-to-many rows by model."""
    stored = db.filter_in(db.rows_of(model), "pk", pks).order_by("pk").select_for_update()
    free = set() if trees.is_positional(model) else set(stored.values_list("pk", flat=True))
    uses, links = _uses(model, free)
    return free - {use.record for use in uses}, links


def deletable(
    model: type[Model], pks: Collection[Any], revise: Callable[[list[Pointer]], Iterable[Pointer]] = list
) -> list[set[Any]]:
    """The records that can be deleted, in turns: children make way for their parent. It locks nothing.

    ``revise`` is given what points at the records, and returns what is to count.
    """
    if not pks or trees.is_positional(model):
        return []
    left, uses, turns = set(pks), list(revise(_uses(model, pks)[0])), []
    while free := left - {use.record for use in uses}:
        turns.append(free)
        left -= free
        uses = [use for use in uses if not (use.row in free and issubclass(model, use.relation.model))]
    return turns


def _uses(model: type[Model], pks: Collection[Any]) -> tuple[list[Pointer], dict[Any, list[Pointer]]]:
    """What keeps the records, and their own many-to-many rows by model. Those keep one only if in use."""
    own = [end for f in model._meta.many_to_many for end in journal.ends(f)[: 1 + f.remote_field.symmetrical]]
    pointers = list(pointing_at(model, pks))
    uses = [pointer for pointer in pointers if pointer.relation.field not in own]
    links = {end.model: [p for p in pointers if p.relation.model is end.model] for end in own}
    for through, found in links.items():
        used = {pointer.record for pointer in pointing_at(through, [link.row for link in found])}
        uses += [link for link in found if link.row in used]
    return uses, links


def delete_rows(
    cause: str, table: Table, heirs: Mapping[RowId, RowId | None], kind: str = Kind.DELETED
) -> None:
    """Delete rows, each given with the row that stands for it from now on. A blank cause notes nothing."""
    if not heirs:
        return
    refuse_cascades(table, heirs)
    rows = table.delete(heirs)
    if len(rows) < len(heirs):
        text = noop("The database did not let a row of %(model)s be deleted: see its triggers.")
        raise Refused(msg(text, model=table.model._meta.verbose_name_plural))
    names = [table.field_name(column) for column in table.types]
    before = {key: dict(zip(names, row.values(), strict=True)) for key, row in rows.items()}
    changes = (Change(record_of(key), NO_ROW, {}, before[key], heir=record_of(heirs[key])) for key in rows)
    journal.add(cause, table.model, changes if cause else (), kind)


def note_moves(cause: str, table: Table, ids: Collection[RowId], after: Row, before: Row) -> None:
    """Note that these rows' links have moved. The ids are those that they have afterwards."""
    fields = {field.column: field for field in table.model._meta.local_concrete_fields}
    new, old = ({fields[c].name: load(fields[c], text) for c, text in row.items()} for row in (after, before))
    journal.add(cause, table.model, (Change(record_of(key), NO_ROW, new, old) for key in ids), Kind.MOVED)


def dangling(table: Table, relation: Relation, ids: Collection[RowId]) -> dict[str, dict[RowId, Row]]:
    """Those of the rows whose link leads to no record, by the link's value."""
    column, target = str(relation.field.column), relation.target
    where, cast = f"{table.having_ids(ids)} AND {db.quote(column)} IS NOT NULL", ""
    if relation.type_field:
        where, cast = f"{where} AND {table.among(str(relation.type_field.column), relation.types)}", "::text"
    exists = (
        f"SELECT FROM {db.quote(target.model._meta.db_table)} AS linking_target"
        f" WHERE linking_target.{db.quote(str(target.column))}{cast} = {table.name}.{db.quote(column)}{cast}"
    )
    found: dict[str, dict[RowId, Row]] = defaultdict(dict)
    for key, row in table.read(f"{where} AND NOT EXISTS ({exists})").items():
        found[str(row[column])][key] = row
    return found


def last_written(relation: Relation, pks: Collection[Any]) -> dict[Any, Entry | None]:
    """For each row, the latest standing entry that has set this link, if there is one."""
    model, records = relation.model, {record_of(row_id(pk)): pk for pk in pks}
    pages = journal.mentioning(model, records).exclude(kind=Kind.NEEDED)
    entries = journal.standing(model, pages, records) if records else ()
    latest = {entry.change.record: entry for entry in entries if relation.field.name in entry.change.after}
    return {pk: latest.get(record) for record, pk in records.items()}


def repoint(relation: Relation, pks: Collection[Any], value: Any) -> list[Any]:
    """Give rows their target's id or unique value after an unmerge. Returns those that cannot move.

    A move is noted under the cause that wrote the link, whose revert would otherwise take it for an edit.
    """
    if relation.database != db.alias():
        return list(pks)
    table, column, new = Table(relation.model), str(relation.field.column), str(value)
    rows = table.read(f"{table.having_ids(list(map(row_id, pks)))} AND NOT {table.among(column, [new])}")
    alike = defaultdict(list)
    for pk, entry in last_written(relation, [pk for pk in pks if row_id(pk) in rows]).items():
        alike[entry.cause if entry else "", rows[row_id(pk)][column]].append(pk)

    def move(cause: str, old: str | None, some: list[Any]) -> None:
        ids = table.update(table.having_ids(list(map(row_id, some))), {column: new})
        note_moves(cause, table, ids if cause else [], {column: new}, {column: old})

    return [pk for how, some in alike.items() for pk, _ in try_all(some, partial(move, *how))]


def refuse_cascades(table: Table, ids: Collection[RowId]) -> None:
    if other := table.cascades_into(ids):
        text = noop("Deleting from %(model)s would cascade into the table %(other)s: move its rows first.")
        raise Refused(msg(text, model=table.model._meta.verbose_name_plural, other=other))


@contextmanager
def announcing_deletion(records: Mapping[type[Model], Collection[Any]]) -> Iterator[None]:
    """Send ``pre_delete`` before the block and ``post_delete`` after it."""
    instances = [
        instance
        for model, pks in records.items()
        if signals.pre_delete.has_listeners(model) or signals.post_delete.has_listeners(model)
        if not model._meta.auto_created
        for instance in db.rows_of(model).filter(pk__in=list(pks))
    ]
    for instance in instances:
        signals.pre_delete.send(type(instance), instance=instance, using=db.alias(), origin=instance)
    yield
    for instance in instances:
        signals.post_delete.send(type(instance), instance=instance, using=db.alias(), origin=instance)


def try_all(items: list[T], write: Callable[[list[T]], object]) -> list[tuple[T, Message]]:
    """Write in bulk what can be written. Returns the rest, each with the database's objection."""
    try:
        if items:
            with transaction.atomic(db.alias()):
                write(items)
    except (IntegrityError, DataError) as error:
        if len(items) == 1:
            return [(items[0], objection(error))]
        half = len(items) // 2
        return try_all(items[:half], write) + try_all(items[half:], write)
    return []


def misfits(table: Table, rows: list[Row]) -> set[Cell]:
    """The cells of deleted rows that their column cannot read, since it has another type by now."""

    def cast(cells: list[Cell]) -> None:
        texts = {column: [text for _, text in some] for column, some in groupby(cells, itemgetter(0))}
        counts = (f"(SELECT count(t::{table.types[c]}) FROM unnest(%s::text[]) AS t)" for c in texts)
        db.execute(f"SELECT {', '.join(counts)}", [db.array(some) for some in texts.values()])

    cells: set[Cell] = {cell for row in rows for cell in row.items() if cell[1] is not None}
    cells = {cell for cell in cells if cell[0] in table.types}
    return {cell for cell, _ in try_all(sorted(cells), cast)}


@contextmanager
def checked() -> Iterator[None]:
    """Check the deferred constraints at the end, and turn the database's objection into a refusal."""
    try:
        with transaction.atomic(db.alias()):  # putting an objection into words takes a query
            yield
            db.connection().check_constraints()
    except OperationalError:
        raise
    except DatabaseError as error:
        text = noop("The database refused it, and nothing was changed: %(cause)s")
        raise Refused(msg(text, cause=objection(error))) from error

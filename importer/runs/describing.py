"""Before the rows are cleaned: which column is which, and how its values are written."""

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any

from django.db import models

from importer.declarations import IdFieldError
from importer.fields import Path
from importer.ranking import date_doubts
from importer.reading import Table, describe_conventions, map_columns, recogniser, settle
from importer.reading.cells import storable
from importer.reading.conventions import candidates
from importer.reading.headers import Columns
from importer.reading.layout import no_names
from importer.reading.options import in_file
from importer.runs.cleaning import Cleaner, kind_of
from importer.runs.job import Input, Job
from importer.runs.links import LinkReader, Rows
from linking import db, messages
from linking.errors import Refused
from linking.messages import joined, msg, noop
from linking.values import AnyField


def describe(job: Job, given: Input) -> None:
    """Note it on the source, by which its rows are read now and when they are released."""
    source, table = given.source, given.table
    columns = _columns(job, table)
    for needed in map(job.schema.column_of, job.schema.id_fields):
        if table.header and not job.hooks.edits_rows and needed not in columns.positions:
            raise IdFieldError(
                msg(
                    "%(name)s lacks the column '%(needed)s' of import_id_fields.",
                    name=table.name,
                    needed=needed,
                )
            )
    fields = [(columns.positions[name], field) for name, field in _fields(job) if name in columns.positions]
    table.long_text.update(at for at, field in fields if isinstance(field, models.TextField))
    cleaned = [(columns.positions[name], f) for name, f in _fields(job, False) if name in columns.positions]
    kinds = {at: kind for at, field in cleaned if (kind := kind_of(field))}
    settled = settle(
        table,
        kinds,
        job.options.reading,
        _row_check(job, columns.positions, dict(cleaned)),
        job.options.empty,
    )
    source.header = [storable(cell) for cell in table.header]
    source.columns = columns.positions
    whole = tuple(f"{table.header[at]}." for at, field in fields if isinstance(field, models.JSONField))
    source.ignored = [storable(cell) for cell in columns.ignored if not cell.startswith(whole)]
    source.conventions = {column: settled[at] for column, at in columns.positions.items() if at in settled}
    how = table.how | describe_conventions(table, settled)
    if doubts := date_doubts(table, job.options.policies, job.options.reading):
        how[noop("newest")] = joined("; ", doubts)
    source.how = {name: messages.dump(text) for name, text in how.items()}


def _columns(job: Job, table: Table) -> Columns:
    targets, explicit = job.schema.targets, job.options.map
    if job.hooks.edits_rows and not any(map(recogniser(targets, explicit), table.header)):
        return Columns({}, [])  # the hook is to make the resource's columns from these
    try:
        columns = map_columns(table.header, targets, explicit)
        is_guessed = "header row" in table.how and job.options.reading.header_row is None
        if is_guessed and not any(map(recogniser(targets, explicit), table.header)):  # all are by position
            first = table.header[min(columns.positions.values(), default=0)]
            raise no_names(table.how["header row"], first)
    except Refused as error:
        raise in_file(table.name, error) from error
    return columns


def _fields(job: Job, with_custom: bool = True) -> Iterator[tuple[str, AnyField]]:
    """The columns that hold one value, each with its field. A custom widget cleans a cell in its own way."""
    for column in job.schema.columns.values():
        if with_custom or not column.custom:
            yield column.declared.column_name, column.field
    for relation in job.schema.links.values():
        if not (relation.level.many or relation.custom):
            yield from (
                (column, relation.entity.get_field(name)) for name, column in relation.level.columns.items()
            )


def _row_check(
    job: Job, positions: Mapping[str, int], fields: Mapping[int, AnyField]
) -> Callable[[list[str]], bool]:
    """A function that says whether a row could be stored under some convention.

    It has its required keys, each cell fits its field, and the model's check constraints hold.
    """
    if job.hooks.edits_rows:  # a hook may yet mend the row
        return bool
    schema, options = job.schema, job.options
    keys = {name for key in schema.entity.keys for name in key.fields}
    required = [schema.columns[name].field for name in schema.lacking({}) if name in keys & {*schema.columns}]
    cleaners = {
        at: [Cleaner(field, one, options.empty) for one in candidates(kind_of(field), options.reading)]
        for at, field in fields.items()
    }
    own = {positions.get(column.declared.column_name): column.field for column in schema.columns.values()}
    readers = (
        LinkReader(job, relation, {}, list(positions))
        for relation in schema.links.values()
        if (relation.level.many or isinstance(relation.link, Path)) and not relation.custom
    )
    lists = [reader for reader in readers if reader.columns]

    def readings(at: int, cell: str) -> list[Any]:
        results = (cleaner.column([cell]) for cleaner in cleaners[at])
        return [one for [one], bad in results if not bad and (one is not None or fields[at] not in required)]

    def is_sound(cells: list[str]) -> bool:
        found, row = {at: readings(at, cells[at]) for at in fields}, Rows([(0, 0)], ())
        for reader in lists:
            reader.parse({name: [cells[at]] for name, at in positions.items()}, row)
        if row.problems or not all(found.values()):
            return False
        return _may_pass_checks(schema.model, {own[at]: found[at] for at in found if at in own})

    return is_sound


def _may_pass_checks(model: type[models.Model], readings: Mapping[AnyField, list[Any]]) -> bool:
    """Whether each check constraint holds for some of the values. One that needs a blank field may."""
    given = {
        field.name: [models.Value(value, field) for value in values]
        for field, values in readings.items()
        if None not in values
    }
    constraints = (one for kind in (model, *model._meta.all_parents) for one in kind._meta.constraints)
    for condition in (
        models.Q(one.condition) for one in constraints if isinstance(one, models.CheckConstraint)
    ):
        if (names := condition.referenced_base_fields) <= given.keys():
            choices = (dict(zip(names, one, strict=True)) for one in product(*map(given.__getitem__, names)))
            if not any(condition.check(choice, db.alias()) for choice in choices):
                return False
    return True

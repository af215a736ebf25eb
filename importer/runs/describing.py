"""Before the survey: which column is which, and how its values are written."""

from collections.abc import Iterator, Sequence

from importer.reading import Kind, Table, describe_conventions, map_columns, recogniser, settle
from importer.reading.cells import storable
from importer.reading.headers import Columns
from importer.runs.cleaning import kind_of
from importer.runs.job import Input, Job
from linking.errors import Refused


def describe(job: Job, given: Input) -> None:
    """Note it on the source, which the survey and released rows are read by."""
    source, table = given.source, given.table
    columns = _columns(job, table)
    for needed in map(job.schema.column_of, job.schema.id_fields):
        if table.header and not job.hooks.edits_rows and needed not in columns.positions:
            raise Refused(f"{table.name} lacks the column '{needed}' of import_id_fields.")
    kinds = {columns.positions[column]: kind for column, kind in _kinds(job) if column in columns.positions}
    settled = settle(_without_empty(table, job.options.empty), kinds, job.options.reading)
    source.header = [storable(cell) for cell in table.header]
    source.columns = columns.positions
    source.ignored = [storable(cell) for cell in columns.ignored]
    source.conventions = {column: settled[at] for column, at in columns.positions.items() if at in settled}
    how = table.how | describe_conventions(table, settled)
    source.how = {name: storable(text) for name, text in how.items()}


def _columns(job: Job, table: Table) -> Columns:
    targets, explicit = job.schema.targets, job.options.map
    if job.hooks.edits_rows and not any(map(recogniser(targets, explicit), table.header)):
        return Columns({}, [])  # the hook is to make the resource's columns from these
    try:
        return map_columns(table.header, targets, explicit)
    except Refused as error:
        raise Refused(f"{table.name}: {error}") from error


def _kinds(job: Job) -> Iterator[tuple[str, Kind]]:
    fields = [(c.declared.column_name, c.field) for c in job.schema.columns.values() if not c.custom]
    for relation in job.schema.links.values():
        if not (relation.level.many or relation.custom):
            fields += [
                (column, relation.entity.get_field(name)) for name, column in relation.level.columns.items()
            ]
    return ((column, kind) for column, field in fields if (kind := kind_of(field)))


def _without_empty(table: Table, empty: Sequence[str]) -> Table:
    """A stand-in for no value, such as 0/0/0 or 9.999, has no say in how its column is read."""
    words = {word.strip().casefold() for word in empty}
    if not words:
        return table

    def read() -> Iterator[tuple[int, list[str], str | None]]:
        for number, cells, problem in table.rows():
            yield number, ["" if cell.strip().casefold() in words else cell for cell in cells], problem

    return Table(table.name, table.header, read, table.progress)

"""A run's files as the pipeline's inputs."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

from tablib import Dataset

from importer import references
from importer.compat.base import BaseResource
from importer.declarations import schema_of
from importer.models import Source
from importer.options import Options
from importer.ranking import find_column, unknown_column
from importer.reading import Table, dump_cells, load_cells, map_columns, open_table, recogniser, to_cell
from importer.reading.cells import ABSENT, storable
from importer.runs import rejects
from importer.runs.describing import describe
from importer.runs.feeding import ID_COLUMN
from importer.runs.job import Input, Job
from linking.errors import Refused
from linking.messages import message_of, msg
from linking.spool import Spool

ROWS_NAME = "rows"  # in place of a file's name


@contextmanager
def open_file(
    resource: BaseResource, options: Options, file: Any, name: str | None = None
) -> Iterator[Table]:
    knows = recogniser(schema_of(resource).targets, options.map)
    with open_table(file, options.reading, name=name, knows=knows) as table:
        yield rejects.read_back(table)


@contextmanager
def open_uploads(
    resource: BaseResource, options: Options, sources: Sequence[Source]
) -> Iterator[list[Table]]:
    with ExitStack() as stack:
        tables = []
        for source in sources:
            try:
                file = stack.enter_context(source.upload.open("rb"))
            except (OSError, ValueError) as error:
                raise Refused(
                    msg("%(name)s is not in storage. Import the file again.", name=source.name)
                ) from error
            tables.append(stack.enter_context(open_file(resource, options, file, source.name)))
        yield tables


def add_input(job: Job, source: Source, table: Table, natives: Any = None) -> None:
    given = job.inputs[source.position] = Input(source, table, natives)
    replaced = [name for item in job.options.set.items() if (name := _set_column(job, given, *item))]
    if (at := references.position(table.header)) is not None:
        given.table = references.without_copies(given.table, at)
    describe(job, given)
    source.ignored = [n for n in dict.fromkeys([*source.ignored, *replaced]) if n != references.COLUMN]
    if job.feed and job.feed.id and given.table.header:
        at = source.columns.get(job.feed.id, find_column(job.feed.id, given.table.header))
        if at is None:
            raise Refused(
                msg(
                    "%(name)s lacks the feed's ids. %(cause)s",
                    name=table.name,
                    cause=message_of(unknown_column(job.feed.id, given.table.header)),
                )
            )
        source.columns = {**source.columns, ID_COLUMN: at}
        source.ignored = [name for name in source.ignored if name.strip() != source.header[at].strip()]


def _set_column(job: Job, given: Input, column: str, text: str) -> str | None:
    """Give every row this cell. If that is in place of a column of the file, returns its name."""
    table, natives, targets, explicit = given.table, given.natives, job.schema.targets, job.options.map
    knows, width = recogniser(targets, {}), len(given.table.header)
    at = find_column(column, table.header)
    if at is None and knows(column):
        [target] = map_columns([column], targets, {}).positions
        is_read = any(map(recogniser(targets, explicit), table.header))
        at = map_columns(table.header, targets, explicit).positions.get(target) if is_read else None
    elif at is None and not (job.hooks.see_rows or column in (*explicit, *job.options.policies.columns)):
        raise unknown_column(column, targets)

    def put(cells: Sequence[Any], cell: str) -> list[Any]:
        return [*cells[:width], cell, *cells[width:]] if at is None else [*cells[:at], cell, *cells[at + 1 :]]

    header = put(table.header, column) if at is None else table.header
    given.table = replace(
        table, header=header, read=lambda: ((n, put(c, text), p) for n, c, p in table.read())
    )
    given.natives = (lambda number: put(natives(number), text)) if natives else None
    return None if at is None else storable(table.header[at].strip())


def add_files(job: Job, sources: Sequence[Source], tables: Sequence[Table]) -> list[Dataset]:
    """Where a hook wants a whole file, it is loaded into memory. Returns those datasets."""
    if job.hooks.has_loader and len(tables) > 1:
        raise Refused(msg("A resource with its own instance_loader_class imports one file at a time."))
    datasets = []
    for source, table in zip(sources, tables, strict=True):
        if job.hooks.has("before_import", "after_import") or job.hooks.has_loader:
            table, dataset = _through_hook(job, table)
            datasets.append(dataset)
        add_input(job, source, table)
    return datasets


def _through_hook(job: Job, table: Table) -> tuple[Table, Dataset]:
    rows = list(table.rows())
    numbers = [number for number, _, problem in rows if not problem]
    dataset = Dataset(*(cells for _, cells, problem in rows if not problem), headers=table.header)
    job.schema.resource.before_import(dataset, **job.hooks.arguments)
    job.hooks.dataset = dataset
    misshapen = [row for row in rows if row[2]]
    if len(dataset) != len(numbers):  # the file's own numbers no longer apply
        taken = {number for number, _, _ in misshapen}
        numbers = [n for n in range(2, len(dataset) + len(taken) + 2) if n not in taken][: len(dataset)]
    edited = Table.of(dataset.headers or [], zip(numbers, dataset, strict=True), table.name)
    width = len(edited.header)
    misshapen = [
        (number, cells + [""] * (width - len(cells)), problem) for number, cells, problem in misshapen
    ]
    merged = Table(table.name, edited.header, lambda: heapq.merge(edited.rows(), misshapen), edited.progress)
    merged.how, merged.footer = table.how, table.footer
    return merged, dataset


def table_of_dicts(rows: Iterable[Mapping[str, Any]], spool: Spool) -> Table:
    """The columns are known only after the last dict, so the cells wait on disk."""
    places: dict[str, int] = {}
    count, done, remaining = 0, 0, iter(rows)
    while page := list(islice(remaining, 1000)):
        for n, row in enumerate(page, count + 1):
            if not isinstance(row, Mapping):
                raise Refused(
                    msg(
                        "Row %(number)s is a %(type)s, and each row has to be a dict.",
                        number=n,
                        type=type(row).__name__,
                    )
                )
        spool.add("rows", [dump_cells(_in_columns(row, places)) for row in page])
        count += len(page)

    def read() -> Iterator[tuple[int, list[str], None]]:
        nonlocal done
        for done, text in enumerate(spool.items("rows"), 1):
            if "".join(cells := load_cells(text)).strip():
                yield done, cells + [ABSENT] * (len(places) - len(cells)), None

    return Table(ROWS_NAME, list(places), read, lambda: done / count if count else 1.0)


def _in_columns(row: Mapping[str, Any], places: dict[str, int]) -> list[str]:
    cells = {places.setdefault(name, len(places)): to_cell(value) for name, value in _flat(row, "")}
    return [cells.get(at, ABSENT) for at in range(max(cells, default=-1) + 1)]


def _flat(row: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        yield f"{prefix}{name}", value
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")

"""A run's files as the pipeline's inputs."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from tablib import Dataset

from importer.models import Run, Source
from importer.options import Options
from importer.pipeline.declarations.faults import schema_of
from importer.pipeline.job import Input, Job
from importer.pipeline.surveying.describing import describe
from importer.reading import Table, open_table, recogniser
from importer.registry import resource_named
from importer.resources import LinkedResource
from importer.runs import arguments, rejects
from linking.errors import Refused


def resource_of(run: Run) -> LinkedResource:
    try:
        return resource_named(run.resource)(**arguments.load(run.arguments))
    except TypeError as error:
        raise Refused(
            f"The resource {run.resource} cannot be made again from what the run stored: {error}"
        ) from error


@contextmanager
def open_file(
    resource: LinkedResource, options: Options, file: Any, name: str | None = None
) -> Iterator[Table]:
    knows = recogniser(schema_of(resource).targets, options.map)
    with open_table(file, options.reading, name=name, knows=knows) as table:
        yield rejects.read_back(table)


@contextmanager
def open_uploads(
    resource: LinkedResource, options: Options, sources: Sequence[Source]
) -> Iterator[list[Table]]:
    with ExitStack() as stack:
        tables = []
        for source in sources:
            try:
                file = stack.enter_context(source.upload.open("rb"))
            except (OSError, ValueError) as error:
                raise Refused(f"{source.name} is not in storage. Import the file again.") from error
            tables.append(stack.enter_context(open_file(resource, options, file, source.name)))
        yield tables


def add_input(job: Job, source: Source, table: Table, natives: Any = None) -> None:
    given = job.inputs[source.position] = Input(source, table, natives)
    describe(job, given)


def add_files(job: Job, sources: Sequence[Source], tables: Sequence[Table]) -> list[Dataset]:
    """Where a hook wants a whole file, it is loaded into memory. Returns those datasets."""
    if job.hooks.has_loader and len(tables) > 1:
        raise Refused("A resource with its own instance_loader_class imports one file at a time.")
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

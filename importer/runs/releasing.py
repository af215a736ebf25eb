"""Takes held rows through the pipeline again, as part of their own run and with its options."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from importer.models import OUTCOMES, HeldRow, Note, Run, Source
from importer.options import Options
from importer.pipeline import engine
from importer.pipeline.books import Books
from importer.pipeline.job import Input, Job
from importer.pipeline.notes import Line, causes_of
from importer.reading import Table, load_cells
from importer.results import Results
from importer.runs.inputs import resource_of


def import_again(
    run: Run, sources: Sequence[Source], rows: Sequence[HeldRow]
) -> tuple[Counter[str], list[str]]:
    """Returns their outcomes, and what they left unwritten. The caller holds the lock."""
    options = replace(Options.load(run.options, run.scope), atomic=False)
    job = Job(run, resource_of(run), options)
    for source in sources:
        if held := {row.number: row for row in rows if row.file == source.position}:
            cells = [(number, load_cells(row.cells)) for number, row in held.items()]
            table = Table.of(source.header, cells, source.name)
            job.inputs[source.position] = Input(source, table, held=held)
    books = Books(job)
    engine.prepare(job)
    engine.process(job, books, Results(job) if job.reports else engine.Watcher())
    kept = [f"{job.inputs[line.file].source.name}, row {line.number}: {_why(line)}." for line in books.kept]
    return +Counter({outcome: books.counts[outcome] for outcome in OUTCOMES}), kept


def _why(line: Line) -> str:
    if line.kind != Note.Kind.REJECTED:
        return str(line.data["message"])
    return f"rejected. {causes_of(line.data)}".removesuffix(".")

"""Find, explain and consolidate the duplicates within files. No database is involved."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from importer.dedupe import reports as reporting
from importer.dedupe.comparison import explain as explanation_of
from importer.dedupe.job import Job
from importer.dedupe.results import Count, Explanation, Group, Input, Origin, Result, RuleEffect
from importer.dedupe.rows import open_tables, paths_of
from importer.dedupe.settings import Settings
from importer.reading.source import Source
from importer.writing import PathLike, check_writable, write_table
from linking.errors import Refused
from linking.messages import msg

__all__ = ["Count", "Explanation", "Group", "Origin", "Result", "RuleEffect", "Settings", "dedupe_file"]


def dedupe_file(
    *sources: Source,
    output: PathLike | None = None,
    reports: PathLike | None = None,
    decisions: PathLike | None = None,
    repeat: PathLike | None = None,
    explain: bool = False,
    **options: Any,
) -> Result:
    """Find the duplicate rows in paths or binary files, and write ``output`` if no conflict is open.

    ``options`` are the fields of ``Settings``; they outrank the settings file ``repeat``.

        result = dedupe_file("a.csv", "b.json", key="email", on_duplicate="newest:seen", output="out.csv")
        result.groups, result.open_conflicts
    """
    if not sources:
        raise Refused(msg("Give at least one file."))
    settings = (Settings.load(repeat) if repeat else Settings()).with_options(options)
    _check_targets(paths_of(sources), output, reports, decisions, repeat)
    with ExitStack() as stack:
        tables = open_tables(sources, settings, stack)
        job = Job(tables, settings, stack)
        job.settle(reporting.read_decisions(decisions, job) if decisions else {})
        if reports:
            is_json = output and Path(output).suffix.lower().startswith(".json")
            reporting.write_reports(job, Path(reports), first_number=1 if is_json else 2)
        if any(group.open for group in job.groups):
            output = None
        if output:
            write_table(output, job.output_header(), job.output_rows(), raw=settings.raw)
        return Result(
            rows=len(job.rows),
            output_rows=len(job.rows) - sum(len(g.rows) - 1 for g in job.groups if job.is_folded(g)),
            details=job.groups,
            files=[Input(table.name, table.how, table.titles + table.footer) for table in tables],
            hints=job.hints(),
            rejected=job.rows.rejected,
            explanation=explanation_of(job.rows, job.comparison, job.members) if explain else None,
            output=str(output) if output else None,
            reports=str(reports) if reports else None,
        )


def _check_targets(
    inputs: Sequence[PathLike],
    output: PathLike | None,
    reports: PathLike | None,
    decisions: PathLike | None,
    repeat: PathLike | None,
) -> None:
    """Before any work. A report may replace the decisions or settings, since it carries them on."""
    if reports:
        reporting.prepare(Path(reports), inputs)
        if not decisions:
            reporting.protect_marks(Path(reports))
    if output:
        check_writable(output, [*inputs, *filter(None, (decisions, repeat))])
        if reports and Path(output).resolve() in [Path(reports, n).resolve() for n in reporting.FILES]:
            raise Refused(msg("Cannot write %(output)s: one of the reports has that name.", output=output))

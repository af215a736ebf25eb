"""Find, explain and consolidate the duplicates within files. No database is involved."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from importer.dedupe.comparison import explanation
from importer.dedupe.inputs import Settings
from importer.dedupe.job import Job
from importer.dedupe.reports import FILES, prepare, read_decisions, write_reports
from importer.dedupe.results import Count, Explanation, Group, Input, Origin, Result, RuleEffect
from importer.reading.source import Source, path_of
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
    inputs = list(filter(None, map(path_of, sources)))
    if reports:  # they may replace the decisions or settings, since they carry them on
        prepare(Path(reports), inputs, bool(decisions))
    if output:
        check_writable(output, [*inputs, *filter(None, (decisions, repeat))])
        if reports and Path(output).resolve() in [Path(reports, name).resolve() for name in FILES]:
            raise Refused(msg("Cannot write %(output)s: one of the reports has that name.", output=output))
    with ExitStack() as stack:
        job = Job(sources, settings, stack)
        if decisions:
            read_decisions(decisions, job)
        job.settle()
        if reports:
            is_json = output and Path(output).suffix.lower().startswith(".json")
            write_reports(job, Path(reports), first_number=1 if is_json else 2)
        if any(group.open for group in job.groups):
            output = None
        if output:
            rows = job.output_rows(as_text=Path(output).suffix.lower() in (".csv", ".tsv"))
            write_table(output, job.output_header(), rows, raw=settings.raw)
        return Result(
            rows=len(job.rows),
            output_rows=len(job.rows) - sum(len(g.rows) - 1 for g in job.groups if job.is_folded(g)),
            details=job.groups,
            files=[Input(table.name, table.how, table.titles + table.footer) for table in job.rows.tables],
            hints=list(job.hints.values()),
            year_first=[job.rows.names[place] for place in job.rows.dates.columns],
            decimal_points=[job.rows.names[place] for place in sorted(job.rows.marks.respelt)],
            rejected=job.rows.rejected,
            explanation=explanation(job.rows, job.comparison, job.members) if explain else None,
            output=str(output) if output else None,
            reports=str(reports) if reports else None,
        )

"""A result in words, for the terminal."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from importer.dedupe.results import Count, Explanation, Group, Origin, Result
from linking.words import one_line, plural

_KEY_WIDTH = 60


def summary(result: Result) -> str:
    """The totals come last, where a long list leaves them in sight."""
    with_files = len(result.files) > 1
    blocks = [
        "\n".join(line for group in result.details for line in _group(group, with_files)),
        "\n".join(_explanation(result.explanation, with_files)) if result.explanation else "",
        "\n".join(_totals(result)),
    ]
    return "\n\n".join(filter(None, blocks))


def _group(group: Group, with_files: bool) -> Iterator[str]:
    key = one_line(group.key, _KEY_WIDTH)
    yield f"Group {group.number} ({key}): {len(group.rows)} rows: {_rows(group.rows, with_files)}"
    if group.differ:
        yield f"  differ in: {one_line(', '.join(group.differ))}"
    if group.open:
        yield f"  to decide: {one_line(', '.join(group.open))}"
    if group.separate:
        yield "  kept separate"


def _explanation(explanation: Explanation, with_files: bool) -> Iterator[str]:
    yield f"{'Compared by':<26}{'groups':>10}{'duplicates':>12}"
    yield _counts("whole row", explanation.whole_row)
    yield _counts("raw key", explanation.raw_key)
    yield _counts("normalised key", explanation.normalised_key)
    yield "Each rule on its own"
    for effect in explanation.rules:
        yield _counts(effect.rule + ("" if effect.in_use else " (not in use)"), effect)
        yield from (f"    joins rows {_rows(rows, with_files)}" for rows in effect.joins)


def _counts(label: str, count: Count) -> str:
    return f"  {label:<24}{count.groups:>10,}{count.duplicate_rows:>12,}"


def _totals(result: Result) -> Iterator[str]:
    for file in result.files:
        yield from (f"{file.name}: left out as no record: {line}" for line in file.left_out)
    yield (
        f"{plural(result.rows, 'row')}, {plural(result.groups, 'group')}, "
        f"{plural(result.duplicate_rows, 'duplicate row')}, {plural(result.output_rows, 'output row')}."
    )
    yield f"{plural(result.open_groups, 'group')} for a person to decide."
    if result.output:
        yield f"Wrote {result.output}."
    if result.reports:
        yield f"Wrote the reports to {result.reports}."
    if result.open_conflicts:
        report = "conflicts.csv" if result.reports else "the conflicts.csv of --reports DIR"
        yield f"No output is written while a conflict is open ({plural(result.open_conflicts, 'field')})."
        yield from result.hints
        yield f"Give an --on-duplicate that decides, or mark {report} and pass it with --decisions."


def _rows(rows: Sequence[Origin], with_files: bool) -> str:
    return "; ".join(
        (f"{file} " if with_files else "") + ", ".join(str(origin.row) for origin in origins)
        for file, origins in groupby(rows, lambda origin: origin.file)
    )

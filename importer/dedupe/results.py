"""What a job found, as JSON and in words."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any, NamedTuple

from linking.messages import msg, nmsg, noop
from linking.words import one_line

_WIDTH = 60  # of a key or a line in the summary


class Origin(NamedTuple):
    """A row, by the number that a spreadsheet shows."""

    file: str
    row: int


class Rejected(NamedTuple):
    """A total or a repeated header. It is compared with no row, and is not in the output."""

    file: str
    row: int
    line: str
    message: str


@dataclass(frozen=True, slots=True)
class Group:
    """Rows that share a key. ``differ`` has the fields not spelled alike in all of them."""

    number: int
    key: str
    rows: tuple[Origin, ...]
    differ: tuple[str, ...]
    open: tuple[str, ...]
    separate: bool

    def as_json(self) -> dict[str, Any]:
        same = {name: getattr(self, name) for name in ("rows", "differ", "open", "separate")}
        return {"group": self.number, "key": self.key, "count": len(self.rows)} | same


@dataclass(frozen=True)
class Count:
    groups: int
    duplicate_rows: int


@dataclass(frozen=True)
class RuleEffect(Count):
    """What one rule finds by itself. ``joins`` has the groups that the raw key does not make."""

    rule: str
    in_use: bool
    joins: list[tuple[Origin, ...]]


@dataclass(frozen=True)
class Explanation:
    whole_row: Count
    raw_key: Count
    normalised_key: Count
    rules: list[RuleEffect]


@dataclass(frozen=True)
class Input:
    """How a file was read. ``left_out`` has its title and footer lines, which are not rows."""

    name: str
    how: dict[str, str]
    left_out: list[str]


@dataclass(frozen=True)
class Result:
    """``output`` and ``reports`` are the paths written. A group kept separate is in ``details`` alone."""

    rows: int
    output_rows: int
    details: list[Group]
    files: list[Input]
    hints: list[str]
    rejected: list[Rejected]
    explanation: Explanation | None = None
    output: str | None = None
    reports: str | None = None
    year_first: Sequence[str] = ()  # the columns whose dates are respelt
    decimal_points: Sequence[str] = ()  # and those whose numbers are

    @property
    def groups(self) -> int:
        return sum(not group.separate for group in self.details)

    @property
    def duplicate_rows(self) -> int:
        return sum(len(group.rows) - 1 for group in self.details if not group.separate)

    @property
    def open_conflicts(self) -> int:
        """The number of fields that a person has to decide."""
        return sum(len(group.open) for group in self.details)

    @property
    def open_groups(self) -> int:
        return sum(bool(group.open) for group in self.details)

    def as_json(self) -> dict[str, Any]:
        counts = ("rows", "groups", "duplicate_rows", "output_rows", "open_conflicts", "open_groups")
        others = ("output", "reports", "hints", "year_first", "decimal_points")
        return {name: getattr(self, name) for name in (*counts, *others)} | {
            "files": [asdict(file) for file in self.files],
            "rejected": len(self.rejected),
            "errors": [row._asdict() for row in self.rejected],
            "details": [group.as_json() for group in self.details],
            "explain": self.explanation and asdict(self.explanation),
        }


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
    yield nmsg(
        "Group %(number)s (%(key)s): %(count)s row: %(rows)s",
        "Group %(number)s (%(key)s): %(count)s rows: %(rows)s",
        len(group.rows),
        number=group.number,
        key=one_line(group.key, _WIDTH),
        rows=_rows(group.rows, with_files),
    )
    if group.differ:
        yield "  " + msg("differ in: %(differ)s", differ=one_line(", ".join(group.differ)))
    if group.open:
        yield "  " + msg("to decide: %(open)s", open=one_line(", ".join(group.open)))
    if group.separate:
        yield "  " + msg("kept separate")


def _explanation(explanation: Explanation, with_files: bool) -> Iterator[str]:
    compared, groups, duplicates = msg("Compared by"), msg("groups"), msg("duplicates")
    yield f"{compared:<26}{groups:>10}{duplicates:>12}"
    yield _counts(msg("whole row"), explanation.whole_row)
    yield _counts(msg("raw key"), explanation.raw_key)
    yield _counts(msg("normalised key"), explanation.normalised_key)
    yield msg("Each rule on its own")
    for effect in explanation.rules:
        label = effect.rule if effect.in_use else msg("%(rule)s (not in use)", rule=effect.rule)
        yield _counts(label, effect)
        for rows in effect.joins:
            yield "    " + msg("joins rows %(rows)s", rows=_rows(rows, with_files))


def _counts(label: str, count: Count) -> str:
    return f"  {label:<24}{count.groups:>10,}{count.duplicate_rows:>12,}"


def _totals(result: Result) -> Iterator[str]:
    for file in result.files:
        if words := file.how.get("non-ASCII words"):
            text = noop("%(name)s: read as %(encoding)s, with the words %(words)s")
            yield msg(text, name=file.name, encoding=file.how["encoding"], words=words)
        for line in file.left_out:
            yield msg("%(name)s: left out as no record: %(line)s", name=file.name, line=line)
    for column in result.year_first:
        text = noop(
            "The files show no common date order in %(column)s. "
            "Dates become YYYY-MM-DD where their own file shows one."
        )
        yield msg(text, column=column)
    if result.decimal_points:
        text = noop("The files show no common decimal mark. Decimal commas become points in %(columns)s.")
        yield msg(text, columns=", ".join(result.decimal_points))
    for name, row, line, message in result.rejected:
        text = noop("%(file)s: rejected row %(row)s (%(line)s): %(message)s")
        yield msg(text, file=name, row=row, line=one_line(line, _WIDTH), message=message)
    totals = (
        nmsg("%(count)s row", "%(count)s rows", result.rows),
        nmsg("%(count)s group", "%(count)s groups", result.groups),
        nmsg("%(count)s duplicate row", "%(count)s duplicate rows", result.duplicate_rows),
        nmsg("%(count)s output row", "%(count)s output rows", result.output_rows),
    )
    yield f"{', '.join(totals)}."
    yield nmsg(
        "%(count)s group for a person to decide.",
        "%(count)s groups for a person to decide.",
        result.open_groups,
    )
    if result.output:
        yield msg("Wrote %(output)s.", output=result.output)
    if result.reports:
        yield msg("Wrote the reports to %(reports)s.", reports=result.reports)
    if result.open_conflicts:
        report = "conflicts.csv" if result.reports else msg("the conflicts.csv of --reports DIR")
        yield nmsg(
            "No output is written while a conflict is open (%(count)s field).",
            "No output is written while a conflict is open (%(count)s fields).",
            result.open_conflicts,
        )
        yield from result.hints
        text = noop("Give an --on-duplicate that decides, or mark %(report)s and pass it with --decisions.")
        yield msg(text, report=report)


def _rows(rows: Sequence[Origin], with_files: bool) -> str:
    return "; ".join(
        (f"{file} " if with_files else "") + ", ".join(str(origin.row) for origin in origins)
        for file, origins in groupby(rows, lambda origin: origin.file)
    )

"""A person's decisions, read from the marks in a conflicts report."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from importer.dedupe.rows import Rows
from importer.ranking import find_column
from importer.reading import open_table
from importer.reading.cells import quoted
from importer.writing import PathLike
from linking.errors import Refused
from linking.normalise import text

TAKE, SEPARATE = "take", "separate"

_WORDS = {"take": TAKE, "x": TAKE, "separate": SEPARATE, "keep separate": SEPARATE}
# No digit, accent or sign of a formula, and no boolean: a spreadsheet saves such text as it came.
_LEFT_ALONE = re.compile(r"(?!true$|false$)[a-z][ -/:-~]*", re.IGNORECASE | re.ASCII)
_LINE_ID = re.compile(r"v1-([0-9a-f]+)-([0-9a-f]+)-(\d{1,12})-(\d{1,12})")


class Stamp(NamedTuple):
    """Digests of the input and of the rules. A decision holds only under both."""

    input: str
    rules: str

    def line_id(self, index: int, place: int) -> str:
        """Names one cell of the input, in a form that a spreadsheet leaves alone."""
        return f"v1-{self.input}-{self.rules}-{index}-{place}"


class Line(NamedTuple):
    """What counts in one line of the report. ``where`` starts a message about it."""

    where: str
    decision: str
    row: str
    value: str
    line_id: str


@dataclass
class Decision:
    """For one group: a donor's index by field, or to keep its rows separate."""

    takes: dict[str, int] = field(default_factory=dict)
    separate: bool = False
    marks: dict[tuple[int, int], str] = field(default_factory=dict)  # by row index and column place


def read_lines(path: PathLike) -> Iterator[Line]:
    with open_table(path) as table:
        places = [at for name in Line._fields[1:] if (at := find_column(name, table.header)) is not None]
        if len(places) < len(Line._fields[1:]):
            raise Refused(
                f"{table.name} is no conflicts report: it needs the columns decision, row, value, line_id."
            )
        for number, cells, problem in table.rows():
            if problem:
                raise Refused(f"{table.name}: Row {number}: {problem}.")
            yield Line(f"{table.name}: Row {number}", *(cells[at].strip() for at in places))


def read_decisions(
    path: PathLike, stamp: Stamp, rows: Rows, groups: Sequence[Sequence[int]]
) -> dict[int, Decision]:
    """The decisions by their group's first row."""
    firsts = {index: group[0] for group in groups for index in group}
    decisions: dict[int, Decision] = {}
    for line in read_lines(path):
        index, place = _cell_of(line, stamp) if line.decision or line.line_id else (0, 0)
        if not line.decision:
            continue
        if index not in firsts or place >= len(rows.columns.names) or line.row != str(rows.numbers[index]):
            raise Refused(f"{line.where} has a changed row or line_id. Change only the column decision.")
        _decide(decisions.setdefault(firsts[index], Decision()), line, rows, index, place)
    return decisions


def _cell_of(line: Line, stamp: Stamp) -> tuple[int, int]:
    found = _LINE_ID.fullmatch(line.line_id)
    if not found:
        raise Refused(f"{line.where} has a missing or changed line_id. Change only the column decision.")
    if found[1] != stamp.input:
        raise Refused(f"{line.where} was written for another input. A decision holds only for the same rows.")
    if found[2] != stamp.rules:
        raise Refused(
            f"{line.where} was written under other rules. Give the same key, rules and policies, "
            "for example with --repeat and the settings.json of that report."
        )
    return int(found[3]), int(found[4])


def _decide(decision: Decision, line: Line, rows: Rows, index: int, place: int) -> None:
    word = _WORDS.get(" ".join(line.decision.casefold().split()))
    name = rows.columns.names[place]
    if word is None:
        raise Refused(f"{line.where} has the decision {quoted(line.decision)}. Write {TAKE} or {SEPARATE}.")
    if word == TAKE and not _is_about(line.value, rows.cells[index][place]):
        raise Refused(f"{line.where} has a changed value. Change only the column decision.")
    if word == SEPARATE:
        decision.separate = True
    elif rows.cells[decision.takes.setdefault(name, index)][place] != rows.cells[index][place]:
        raise Refused(f"{line.where} takes a second value for {quoted(name)} in its group. Take only one.")
    if decision.separate and decision.takes:
        raise Refused(f"{line.where} is in a group marked both {TAKE} and {SEPARATE}. Choose one.")
    decision.marks[index, place] = word


def _is_about(shown: str, cell: str) -> bool:
    """A value retyped in the report would not be used. Only in plain text is a change surely a person's."""
    return text(shown) == text(cell) or not _LEFT_ALONE.fullmatch(cell.strip())

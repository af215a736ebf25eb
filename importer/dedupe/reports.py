"""The reports on conflicts, provenance, unmerged rows and settings, and the decisions marked in them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from importer.dedupe.job import Decision, Fold, Job
from importer.dedupe.results import Group
from importer.dedupe.rows import Rows
from importer.ranking import find_column
from importer.reading import ReadOptions, open_table
from importer.reading.cells import quoted
from importer.writing import PathLike, check_writable, replacing, write_table
from linking import messages
from linking.errors import Refused
from linking.messages import Message, joined, msg, noop, verbatim
from linking.normalise import text
from linking.survivorship import Conflict

Lines = Iterator[list[str]]

CONFLICTS, PROVENANCE, UNMERGED, SETTINGS = FILES = (
    "conflicts.csv",
    "provenance.csv",
    "unmerged.csv",
    "settings.json",
)
_CONFLICTS_HEADER = ("group", "key", "field", "value", "file", "row", "status", "decision", "line_id")
_PROVENANCE_HEADER = ("output_row", "field", "value", "file", "row", "source_value", "reason")
_UNMERGED_HEADER = ("file", "row", "group", "reason")
TAKE, SEPARATE = "take", "separate"

_WORDS = {"take": TAKE, "x": TAKE, "separate": SEPARATE, "keep separate": SEPARATE}
# No digit, accent or sign of a formula, and no boolean: a spreadsheet saves such text as it came.
_LEFT_ALONE = re.compile(r"(?!true$|false$)[a-z][ -/:-~]*", re.IGNORECASE | re.ASCII)
_LINE_ID = re.compile(r"v1-([0-9a-f]+)-([0-9a-f]+)-(\d{1,12})-(\d{1,12})")


def prepare(folder: Path, inputs: Sequence[PathLike]) -> None:
    """Make the folder, and refuse one whose reports cannot or must not be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Refused(
            msg("Cannot make the folder %(folder)s: %(cause)s.", folder=folder, cause=error.strerror or error)
        ) from error
    for name in FILES:
        check_writable(folder / name, inputs)


def protect_marks(folder: Path) -> None:
    """A rerun that forgets --decisions must not wipe a person's work."""
    path = folder / CONFLICTS
    if path.exists() and any(line.decision for line in read_lines(path)):
        raise Refused(
            msg(
                "%(path)s holds decisions. Pass it with --decisions, or write the reports elsewhere.",
                path=path,
            )
        )


def write_reports(job: Job, folder: Path, first_number: int) -> None:
    """``first_number`` is the number of the output's first row."""
    raw = job.settings.raw
    write_table(folder / CONFLICTS, _CONFLICTS_HEADER, _conflicts(job), raw=raw)
    write_table(folder / PROVENANCE, _PROVENANCE_HEADER, _provenance(job, first_number), raw=raw)
    write_table(folder / UNMERGED, _UNMERGED_HEADER, _unmerged(job), raw=raw)
    with replacing(folder / SETTINGS) as file:
        file.write(job.settings.as_text().encode())


def _conflicts(job: Job) -> Lines:
    """A line for each row that gives a rival value."""
    for group, members in job.each_group():
        if not group.differ:
            continue
        fold, marks = job.fold(members), job.decision(members).marks
        for conflict in fold.survivor.conflicts:
            place = job.lenses[conflict.field].place
            donors = set(fold.survivor.donors.get(conflict.field, ()))
            for index in sorted(index for _, origins in conflict.options for index in origins):
                yield [
                    *(str(group.number), group.key, conflict.field, fold.cells[index][place]),
                    *_origin(job, index),
                    _why_apart(job, group) or _status(conflict, index in donors),
                    marks.get((index, place), ""),
                    "-".join(("v1", *job.stamp, str(index), str(place))),  # a spreadsheet leaves this alone
                ]


def _status(conflict: Conflict, is_donor: bool) -> str:
    if conflict.settled_by is None:
        return "open"
    return f"{'kept' if is_donor else 'dropped'} by {conflict.settled_by}"


def _provenance(job: Job, first_number: int) -> Lines:
    """A line with no field for each input row, then one for each donor of each field of a folded row."""
    for number, (index, group) in enumerate(job.layout(), first_number):
        if group is None:
            yield [str(number), "", "", *_origin(job, index), "", "the whole row, untouched"]
            continue
        members = job.members[group.number - 1]
        for member in members:
            yield [str(number), "", "", *_origin(job, member), "", f"in group {group.number}"]
        yield from ([str(number), *line] for line in _donors(job, job.fold(members)))


def _donors(job: Job, fold: Fold) -> Lines:
    for field, donors in fold.survivor.donors.items():
        place, reason = job.lenses[field].place, messages.english(fold.survivor.reasons[field])
        # Repeating an array of n values for each of n donors would be quadratic.
        is_array = job.policies.of(field).name == "distinct"
        for nth, index in enumerate(sorted(donors)):
            value = "" if nth and is_array else fold.row[place]
            yield [field, value, *_origin(job, index), fold.cells[index][place], reason]


def _unmerged(job: Job) -> Lines:
    for index in range(len(job.rows)):
        group = job.group_of.get(index)
        if group is None:
            yield [*_origin(job, index), "", _why_alone(job, index)]
        elif group.open:
            yield [*_origin(job, index), str(group.number), f"open conflict in {', '.join(group.open)}"]
        elif reason := _why_apart(job, group):
            yield [*_origin(job, index), str(group.number), reason]


def _why_alone(job: Job, index: int) -> str:
    if not job.comparison.parts:
        return "no other row is the same"
    return "no other row has its key" if job.comparison.key(job.rows.cells[index]) else "it has no key"


def _why_apart(job: Job, group: Group) -> str | None:
    if job.is_folded(group):
        return None
    return "kept separate by a person" if group.separate else "only flagged"


def _origin(job: Job, index: int) -> tuple[str, str]:
    file, row = job.rows.origin(index)
    return file, str(row)


class Line(NamedTuple):
    """What counts in one line of the report. ``where`` starts a message about it."""

    where: str
    decision: str
    row: str
    value: str
    line_id: str

    def refusal(self, words: str, **params: str) -> Refused:
        return Refused(Message(words, {"where": self.where, "take": TAKE, "separate": SEPARATE, **params}))


def read_lines(path: PathLike) -> Iterator[Line]:
    with open_table(path, ReadOptions(quotes="strict")) as table:
        places = [at for name in Line._fields[1:] if (at := find_column(name, table.header)) is not None]
        if len(places) < len(Line._fields[1:]):
            raise Refused(
                msg(
                    "%(name)s is no conflicts report: it needs the columns decision, row, value, line_id.",
                    name=table.name,
                )
            )
        for number, cells, problem in table.rows():
            where = msg("%(name)s: Row %(number)s", name=table.name, number=number)
            if problem:
                raise Refused(joined("", [where, ": ", verbatim(problem), "."]))
            yield Line(where, *(cells[at].strip() for at in places))


def read_decisions(path: PathLike, job: Job) -> dict[int, Decision]:
    """The decisions by their group's first row."""
    rows, firsts = job.rows, {index: group[0] for group in job.members for index in group}
    decisions: dict[int, Decision] = {}
    for line in read_lines(path):
        index, place = _cell_of(line, *job.stamp) if line.decision or line.line_id else (0, 0)
        if not line.decision:
            continue
        if index not in firsts or place >= len(rows.columns.names) or line.row != str(rows.numbers[index]):
            raise line.refusal(
                noop("%(where)s has a changed row or line_id. Change only the column decision.")
            )
        _decide(decisions.setdefault(firsts[index], Decision()), line, rows, index, place)
    return decisions


def _cell_of(line: Line, input_digest: str, rules_digest: str) -> tuple[int, int]:
    found = _LINE_ID.fullmatch(line.line_id)
    if not found:
        raise line.refusal(
            noop("%(where)s has a missing or changed line_id. Change only the column decision.")
        )
    if found[1] != input_digest:
        raise line.refusal(
            noop("%(where)s was written for another input. A decision holds only for the same rows.")
        )
    if found[2] != rules_digest:
        raise line.refusal(
            noop(
                "%(where)s was written under other rules. Give the same key, rules and policies, for example"
                " with --repeat and the settings.json of that report."
            )
        )
    return int(found[3]), int(found[4])


def _decide(decision: Decision, line: Line, rows: Rows, index: int, place: int) -> None:
    word = _WORDS.get(" ".join(line.decision.casefold().split()))
    name = rows.columns.names[place]
    if word is None:
        raise line.refusal(
            noop("%(where)s has the decision %(decision)s. Write %(take)s or %(separate)s."),
            decision=quoted(line.decision),
        )
    if word == TAKE and not _is_about(line.value, rows.cells[index][place]):
        raise line.refusal(noop("%(where)s has a changed value. Change only the column decision."))
    if word == SEPARATE:
        decision.separate = True
    elif rows.cells[decision.takes.setdefault(name, index)][place] != rows.cells[index][place]:
        raise line.refusal(
            noop("%(where)s takes a second value for %(name)s in its group. Take only one."),
            name=quoted(name),
        )
    if decision.separate and decision.takes:
        raise line.refusal(noop("%(where)s is in a group marked both %(take)s and %(separate)s. Choose one."))
    decision.marks[index, place] = word


def _is_about(shown: str, cell: str) -> bool:
    """A value retyped in the report would not be used. Only in plain text is a change surely a person's."""
    return text(shown) == text(cell) or not _LEFT_ALONE.fullmatch(cell.strip())

"""The reports on conflicts, provenance, unmerged rows and settings, and the decisions marked in them.

Programs read the columns' names, ``status`` and ``decision``, so only a ``reason`` follows the language.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from importer.dedupe.job import Job
from importer.dedupe.results import Group
from importer.ranking import find_column
from importer.reading import ReadOptions, open_table
from importer.reading.cells import quoted
from importer.writing import PathLike, check_writable, replacing, write_table
from linking.errors import Refused
from linking.messages import english, joined, msg, noop, verbatim
from linking.normalise import text

Lines = Iterator[list[str]]

FILES = ("conflicts.csv", "provenance.csv", "unmerged.csv", "settings.json")
TAKE, SEPARATE = "take", "separate"
_WORDS = {"take": TAKE, "x": TAKE, "separate": SEPARATE, "keep separate": SEPARATE}
# No digit, accent or sign of a formula, and no boolean: a spreadsheet saves such text as it came.
_LEFT_ALONE = re.compile(r"(?!true$|false$)[a-z][ -/:-~]*", re.IGNORECASE | re.ASCII)
_LINE_ID = re.compile(r"v1-([0-9a-f]+)-([0-9a-f]+)-(\d{1,12})-(\d{1,12})")


def prepare(folder: Path, inputs: Sequence[PathLike], has_decisions: bool) -> None:
    """Make the folder, and refuse one whose reports cannot or must not be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        words = noop("Cannot make the folder %(folder)s: %(cause)s.")
        raise Refused(msg(words, folder=folder, cause=error.strerror or error)) from error
    for name in FILES:
        check_writable(folder / name, inputs)
    path = folder / FILES[0]  # a rerun that forgets --decisions must not wipe a person's work
    if not has_decisions and path.exists() and any(line.decision for line in _read_lines(path)):
        words = noop("%(path)s holds decisions. Pass it with --decisions, or write the reports elsewhere.")
        raise Refused(msg(words, path=path))


def write_reports(job: Job, folder: Path, first_number: int) -> None:
    """``first_number`` is the number of the output's first row."""
    reports = _conflicts(job), _provenance(job, first_number), _unmerged(job)
    for name, lines in zip(FILES, reports, strict=False):
        write_table(folder / name, next(lines), lines, raw=job.settings.raw)
    with replacing(folder / FILES[-1]) as file:
        file.write(job.settings.as_text().encode())


def _conflicts(job: Job) -> Lines:
    """A line for each row that gives a rival value."""
    yield ["group", "key", "field", "value", "file", "row", "status", "decision", "line_id", "reason"]
    to_decide = msg("to decide: write %(take)s or %(separate)s", take=TAKE, separate=SEPARATE)
    outcome_of, status_of = cache(_outcome), cache(english)  # to word each line anew takes too long
    for group in (group for group in job.groups if group.differ):
        fold, marks = job.fold(job.members_of(group)), job.decision(job.members_of(group)).marks
        for conflict in fold.survivor.conflicts:
            place = job.comparers[conflict.field].place
            donors = set(fold.survivor.donors.get(conflict.field, ()))
            for index in sorted(index for _, origins in conflict.options for index in origins):
                outcome = _why_apart(job, group) or outcome_of(conflict.settled_by, index in donors)
                yield [
                    *(str(group.number), group.key, conflict.field, fold.cells[index][place]),
                    *_origin(job, index),
                    status_of(outcome) if outcome else "open",
                    marks.get((index, place), ""),
                    "-".join(("v1", *job.stamp, str(index), str(place))),  # a spreadsheet leaves this alone
                    outcome or to_decide,
                ]


def _outcome(settled_by: str | None, is_donor: bool) -> str | None:
    words = noop("kept by %(policy)s") if is_donor else noop("dropped by %(policy)s")
    return msg(words, policy=verbatim(settled_by)) if settled_by else None


def _provenance(job: Job, first_number: int) -> Lines:
    """A line with no field for each input row, then one for each donor of each field of a folded row."""
    yield ["output_row", "field", "value", "file", "row", "source_value", "reason"]
    untouched, translated = msg("the whole row, untouched"), cache(verbatim)
    for number, (first, group) in enumerate(job.layout(), first_number):
        if group is None:
            yield [str(number), "", "", *_origin(job, first), "", untouched]
            continue
        fold, reason = job.fold(job.members_of(group)), msg("in group %(number)s", number=group.number)
        yield from ([str(number), "", "", *_origin(job, index), "", reason] for index in fold.cells)
        for field, donors in fold.survivor.donors.items():
            place, reason = job.comparers[field].place, translated(fold.survivor.reasons[field])
            # Repeating an array of n values for each of n donors would be quadratic.
            is_array = job.policies.of(field).name == "distinct"
            for nth, index in enumerate(sorted(donors)):
                value = "" if nth and is_array else fold.row[place]
                yield [str(number), field, value, *_origin(job, index), fold.cells[index][place], reason]


def _unmerged(job: Job) -> Lines:
    yield ["file", "row", "group", "reason"]
    has_key, keyless = job.comparison.parts, msg("it has no key")
    alone = msg("no other row has its key") if has_key else msg("no other row is the same")
    for index in range(len(job.rows)):
        group = job.group_of.get(index)
        if group is None:
            is_keyless = has_key and not job.comparison.key(job.rows.cells[index])
            yield [*_origin(job, index), "", keyless if is_keyless else alone]
        elif group.open:
            fields = ", ".join(group.open)
            yield [*_origin(job, index), str(group.number), msg("open conflict in %(fields)s", fields=fields)]
        elif reason := _why_apart(job, group):
            yield [*_origin(job, index), str(group.number), reason]


def _why_apart(job: Job, group: Group) -> str | None:
    if job.is_folded(group):
        return None
    return msg("kept separate by a person") if group.separate else msg("only flagged")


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
        return Refused(msg(words, where=self.where, take=TAKE, separate=SEPARATE, **params))


def _read_lines(path: PathLike) -> Iterator[Line]:
    with open_table(path, ReadOptions(quotes="strict")) as table:
        places = [at for name in Line._fields[1:] if (at := find_column(name, table.header)) is not None]
        if len(places) < len(Line._fields[1:]):
            words = noop(
                "%(name)s is no conflicts report: it needs the columns decision, row, value, line_id."
            )
            raise Refused(msg(words, name=table.name))
        for number, cells, problem in table.rows():
            where = msg("%(name)s: Row %(number)s", name=table.name, number=number)
            if problem:
                raise Refused(joined("", [where, ": ", verbatim(problem), "."]))
            yield Line(where, *(cells[at].strip() for at in places))


def read_decisions(path: PathLike, job: Job) -> None:
    """Add them to ``job.decisions``."""
    firsts = {index: group[0] for group in job.members for index in group}
    for line in _read_lines(path):
        index, place = _cell_of(line, *job.stamp) if line.decision or line.line_id else (0, 0)
        if not line.decision:
            continue
        if index not in firsts or place >= len(job.comparers) or line.row != str(job.rows.numbers[index]):
            raise line.refusal(
                noop("%(where)s has a changed row or line_id. Change only the column decision.")
            )
        _decide(job, line, firsts[index], index, place)


def _cell_of(line: Line, input_digest: str, rules_digest: str) -> tuple[int, int]:
    if not (found := _LINE_ID.fullmatch(line.line_id)):
        words = noop("%(where)s has a missing or changed line_id. Change only the column decision.")
    elif found[1] != input_digest:
        words = noop("%(where)s was written for another input. A decision holds only for the same rows.")
    elif found[2] != rules_digest:
        words = noop(
            "%(where)s was written under other rules. Give the same key, rules and policies, for example"
            " with --repeat and the settings.json of that report."
        )
    else:
        return int(found[3]), int(found[4])
    raise line.refusal(words)


def _decide(job: Job, line: Line, first: int, index: int, place: int) -> None:
    decision, name, cell = job.decisions[first], job.rows.names[place], job.rows.cells[index][place]
    word = _WORDS.get(" ".join(line.decision.casefold().split()), "")
    decision.marks[index, place] = word
    decision.separate |= word == SEPARATE
    if not word:
        words = noop("%(where)s has the decision %(decision)s. Write %(take)s or %(separate)s.")
    # A value retyped in the report would not be used. Only in plain text is a change surely a person's.
    elif word == TAKE and text(line.value) != text(cell) and _LEFT_ALONE.fullmatch(cell.strip()):
        words = noop("%(where)s has a changed value. Change only the column decision.")
    elif word == TAKE and job.rows.cells[decision.takes.setdefault(name, index)][place] != cell:
        words = noop("%(where)s takes a second value for %(name)s in its group. Take only one.")
    elif decision.separate and decision.takes:
        words = noop("%(where)s is in a group marked both %(take)s and %(separate)s. Choose one.")
    else:
        return
    raise line.refusal(words, decision=quoted(line.decision), name=quoted(name))

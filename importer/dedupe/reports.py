"""The reports: conflicts, provenance, unmerged rows and settings."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from importer.dedupe.decisions import read_lines
from importer.dedupe.folding import Fold
from importer.dedupe.job import Job
from importer.dedupe.results import Group
from importer.writing import PathLike, check_writable, write_table
from linking.errors import Refused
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


def prepare(folder: Path, inputs: Sequence[PathLike]) -> None:
    """Make the folder, and refuse one whose reports cannot or must not be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Refused(f"Cannot make the folder {folder}: {error.strerror or error}.") from error
    for name in FILES:
        check_writable(folder / name, inputs)


def protect_marks(folder: Path) -> None:
    """A rerun that forgets --decisions must not wipe a person's work."""
    path = folder / CONFLICTS
    if path.exists() and any(line.decision for line in read_lines(path)):
        raise Refused(f"{path} holds decisions. Pass it with --decisions, or write the reports elsewhere.")


def write_reports(job: Job, folder: Path, first_number: int) -> None:
    """``first_number`` is the number of the output's first row."""
    raw = job.settings.raw
    write_table(folder / CONFLICTS, _CONFLICTS_HEADER, _conflicts(job), raw=raw)
    write_table(folder / PROVENANCE, _PROVENANCE_HEADER, _provenance(job, first_number), raw=raw)
    write_table(folder / UNMERGED, _UNMERGED_HEADER, _unmerged(job), raw=raw)
    _write_text(folder / SETTINGS, job.settings.as_text())


def _conflicts(job: Job) -> Lines:
    """A line for each row that gives a rival value."""
    for group, members in job.each_group():
        if not group.differ:
            continue
        fold, marks = job.fold(members), job.decision(members).marks
        for conflict in fold.survivor.conflicts:
            place = job.folder.lenses[conflict.field].place
            donors = set(fold.survivor.donors.get(conflict.field, ()))
            for index in sorted(index for _, origins in conflict.options for index in origins):
                yield [
                    *(str(group.number), group.key, conflict.field, fold.cells[index][place]),
                    *_origin(job, index),
                    _why_apart(job, group) or _status(conflict, index in donors),
                    marks.get((index, place), ""),
                    job.stamp.line_id(index, place),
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
        place, reason = job.folder.lenses[field].place, fold.survivor.reasons[field]
        # Repeating an array of n values for each of n donors would be quadratic.
        is_array = job.folder.policies.of(field).name == "distinct"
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


def _write_text(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        draft.write_text(text, "utf-8")
        draft.replace(path)
    except OSError as error:
        raise Refused(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)

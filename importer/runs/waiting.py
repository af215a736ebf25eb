"""The rows of a file that an earlier run holds already. Each is stored once, however often it comes."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from importer.access import Access
from importer.models import HeldRow, Run, Source, Waits
from importer.models.runs import ZONE
from importer.options import Options
from importer.reading import dump_cells
from importer.rows import Batch, Row
from importer.runs.job import Job
from linking import db, review
from linking.models import Question
from linking.resolving.claims import Claim

Waiting = Mapping[Claim, tuple[HeldRow, list[Question]]]
"""Rows that an earlier run holds, each with its stored form and its open questions."""


class HeldBefore:
    """Is shown the file's batches, and then says which of a chunk's rows are waiting."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._alike: dict[tuple[int, str], list[int]] = defaultdict(list)  # held rows by file and cells
        self._last_alike = 0
        self._found: dict[int, int] = {}  # the id of the held row that each row repeats
        self._is_checked = self._has_rival = False
        held = db.rows_of(HeldRow).filter(entity=job.schema.entity.label, run__scope=job.run.scope)
        if identifiers := [] if job.releases else list(held.values_list("identifiers", flat=True)):
            job.context.held_values.update(*(values for one in identifiers for values in one.values()))
            self._read_alike()

    def _read_alike(self) -> bool:
        """Add the rows that other runs have held since the last call. Returns whether there were any."""
        found = [] if self.job.releases else list(_held_alike(self.job, self._last_alike))
        for file, cells, pk in found:
            self._alike[file, cells].append(pk)
            self._last_alike = max(self._last_alike, pk)
        return bool(found)

    def recognise(self, batch: Batch) -> None:
        """Note the rows that are held already, cell for cell and with the same options."""
        if self._alike:
            for index, cells in zip(batch.indexes, batch.more["cells"], strict=True):
                self._recognise(index, batch.file, cells)

    def _recognise(self, index: int, file: int, cells: Any) -> None:
        if index not in self._found and (ids := self._alike.get((file, dump_cells(cells)))):
            self._found[index], self._is_checked = ids.pop(), False

    def among(self, rows: Sequence[Row]) -> Waiting:
        """Under the lock, so it also finds the rows that a simultaneous run has held."""
        self._has_rival |= self._read_alike()
        if self._has_rival:
            for row in rows:
                self._recognise(row.number, row.origin[0], row.cells)
        if self._found and not self._is_checked:
            self._leave_parts_of_conflicts()
        if not self._found:
            return {}
        found = (row for row in rows if row.number in self._found and not row.problems)
        if not (wanted := {self._found[row.number]: row for row in found}):
            return {}
        asked = defaultdict(list)
        waits = db.filter_in(db.rows_of(Waits), "heldrow", wanted).filter(
            question__in=review.open_questions()
        )
        pairs = list(waits.values_list("heldrow", "question"))
        questions = db.filter_in(db.rows_of(Question), "pk", {question for _, question in pairs}).in_bulk()
        for held, question in pairs:
            asked[held].append(questions[question])
        return {
            wanted[one.pk]: (one, asked[one.pk]) for one in db.filter_in(db.rows_of(HeldRow), "pk", asked)
        }

    def _leave_parts_of_conflicts(self) -> None:
        """A file that has only some of the rows in conflict may well have them right."""
        found, self._is_checked = set(self._found.values()), True
        conflicts = db.filter_in(db.rows_of(Waits), "heldrow", found).filter(
            question__kind=Question.Kind.CONFLICT
        )
        rows = defaultdict(set)
        waits = db.rows_of(Waits).filter(question__in=conflicts.values("question"))
        for held, run, question in waits.values_list("heldrow", "heldrow__run", "question"):
            rows[run, question].add(held)
        parts = set().union(*(some for some in rows.values() if not some <= found))
        self._found = {index: held for index, held in self._found.items() if held not in parts}


def _held_alike(job: Job, after: int) -> Iterator[tuple[int, str, int]]:
    """The rows past an id that were held from a file read like one of the job's: that file, cells and id."""
    run, held = job.run, db.rows_of(HeldRow).filter(entity=job.schema.entity.label, pk__gt=after)
    holding = held.values("run")
    runs = db.rows_of(Run).filter(pk__in=holding, resource=run.resource, scope=run.scope).exclude(pk=run.pk)
    alike = [other for other in runs if _way_of(other) == _way_of(run) and _may_take_over(run, other)]
    for source in db.rows_of(Source).filter(run__in=alike).order_by("run"):
        for position, given in job.inputs.items():
            ours = given.source
            if _reading_of(ours) == _reading_of(source):
                rows = held.filter(run=source.run_id, file=source.position).order_by("-number")
                yield from ((position, cells, pk) for cells, pk in rows.values_list("cells", "pk"))
                if len(job.inputs) == 1 or ours.name == source.name:
                    break


def _reading_of(source: Source) -> Any:
    return source.header, source.columns, source.conventions


def _way_of(run: Run) -> str:
    return json.dumps([run.arguments, Options.load(run.options).about_rows()], sort_keys=True)


def _may_take_over(run: Run, other: Run) -> bool:
    """A row is released within its person's limits. Those of one who is gone would block its question."""
    return bool(run.access | {ZONE: None} == other.access | {ZONE: None}) or Access.of(other).is_gone

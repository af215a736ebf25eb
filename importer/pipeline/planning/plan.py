"""The plan: each row's outcome, decided by reading only."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from importer.pipeline.chunk import Chunk
from importer.pipeline.planning.ancestry import leave_loops
from importer.pipeline.planning.changes import Changes, Overwrites
from importer.pipeline.planning.conflicts import ask_about_conflict, donors_of
from importer.pipeline.planning.folding import Draft, Folder
from importer.pipeline.planning.identify import Groups, Identifier, own_record
from importer.pipeline.planning.lateness import protected_fields, was_made_by_run
from importer.pipeline.planning.links import Links
from importer.pipeline.planning.ties import recall_ties
from importer.pipeline.planning.uniqueness import reject_clashes
from importer.pipeline.rows import NOTHING, Problem, Rejected, Row, Unit
from linking.rules.matching import Cover, Doubt, New, Record, Subject
from linking.models import Answer, Question
from linking.review import Ask
from linking.review.memory import About


def plan(chunk: Chunk) -> None:
    """Fills ``chunk.units``, in the order of their rows."""
    chunk.units += [
        Unit([row], outcome="rejected", problems=row.problems) for row in chunk.rows if row.problems
    ]
    rows = [row for row in chunk.rows if not row.problems]
    if chunk.job.releases:
        recall_ties(chunk)
    for desk in chunk.desks.values():
        if desk is not chunk.own:
            desk.recall(chunk.mentions_of(desk, rows))
            desk.settle()
    links = Links(chunk)
    chunk.units += _Planner(chunk, links, Identifier(chunk, links).identify(rows)).units()
    chunk.units.sort(key=lambda unit: unit.rows[0].index)
    leave_loops(chunk)
    reject_clashes(chunk)


class _Planner:
    def __init__(self, chunk: Chunk, links: Links, groups: Groups) -> None:
        self.chunk, self.job, self.links, self.groups = chunk, chunk.job, links, groups
        self.changes, self.folder = Changes(chunk, links), Folder(chunk, links, groups)
        self.releasing = self.job.releases
        self.skips = self.job.options.on_existing == "skip"

    def units(self) -> list[Unit]:
        groups = self.groups.rows
        for rows in groups.values():
            if len(rows) > 1:
                rows.sort(key=lambda row: row.index)
        if not self.chunk.schema.self_links:
            return [unit for record, rows in groups.items() for unit in self._decide(record, rows)]
        self.links.coming = {record for record in groups if isinstance(record, New)}
        self.chunk.promised = set(self.links.coming)
        decided = {record: self._decide(record, rows) for record, rows in groups.items()}
        self._do_without_the_failed(decided)
        return [unit for units in decided.values() for unit in units]

    def _do_without_the_failed(self, decided: dict[Record, list[Unit]]) -> None:
        """Rows have counted on others to create their parent. Where those will not, decide them again."""
        counting_on = defaultdict(set)
        for record, rows in self.groups.rows.items():
            for number in self.chunk.mentions_of(self.chunk.own, rows):
                counting_on[getattr(self.chunk.own.verdicts[number], "record", None)].add(record)
        doubtful = [record for record in self.links.coming if record in decided]
        while doubtful:
            record = doubtful.pop()
            created = (unit.record for unit in decided[record] if unit.outcome == "created")
            if record in self.links.coming and record not in created:
                self.links.coming.remove(record)
                for other in counting_on[record]:
                    decided[other] = self._decide(other, self.groups.rows[other])
                    doubtful.append(other)

    def _decide(self, record: Record, rows: list[Row]) -> list[Unit]:
        stored = None if isinstance(record, New) else self.chunk.own.records[record]
        if stored is not None and self.skips and not (self.releasing and was_made_by_run(self.chunk, record)):
            return [Unit(rows, record, "skipped", stored)]
        row = rows[0]
        if len(rows) == 1 and row not in self.groups.by_loser and row not in self.groups.by_old_value:
            return self._apply(record, Draft(rows, row.values, row.links, NOTHING))
        draft = self.folder.fold(rows, stored)
        return self._settle_conflict(record, draft) if draft.open else self._apply(record, draft)

    def _apply(self, record: Record, draft: Draft) -> list[Unit]:
        try:
            if isinstance(record, New):
                unit = self.changes.create(draft, record)
            else:
                protected = protected_fields(self.chunk, draft, record) if self.releasing else ()
                unit = self.changes.update(draft, record, self._weak_fields(draft), protected)
        except Rejected as error:
            return [Unit(draft.rows, outcome="rejected", problems=error.problems)]
        except Overwrites as error:
            return self._ask_before_overwriting(record, draft, error.names)
        if unit.asks:
            return [self.links.hold(draft.rows, unit.asks, record)]
        unit.donors, unit.conflicts = draft.donors, draft.conflicts
        if self.groups.by_loser and unit.stored:
            unit.kept = [*unit.kept, *self.folder.unheeded(draft, unit.stored)]
        return [unit]

    def _weak_fields(self, draft: Draft) -> Collection[str]:
        weak = self.groups.weak
        if not weak:
            return ()
        return {
            name
            for name in (*draft.values, *draft.links)
            if weak.issuperset(draft.donors.get(name, draft.rows))
        }

    def _ask_before_overwriting(self, record: Any, draft: Draft, names: list[str]) -> list[Unit]:
        asking = {row for name in names for row in draft.donors.get(name, draft.rows)}
        if draft.is_chosen:  # released one by one, the rows would undo what a person chose among them
            first = min(asking, key=lambda row: row.index)
            return [self.links.hold(draft.rows, [self._overwrite_question(first, record)], record)]
        units = [self.links.hold([row], [self._overwrite_question(row, record)], record) for row in asking]
        rest = sorted((row for row in draft.rows if row not in asking), key=lambda row: row.index)
        return units + (self._decide(record, rest) if rest else [])

    def _overwrite_question(self, row: Row, record: Any) -> Ask:
        reference, values = row.reference or (), self.links.key_values(row)
        about = About(Subject(Cover.ROW, reference), self.job.content(row))
        kind = Question.Kind.AMBIGUOUS
        return Ask(self.chunk.own.keys, about, kind, reference, values, frozenset([record]), "overwrite")

    def _settle_conflict(self, record: Record, draft: Draft) -> list[Unit]:
        rows = sorted(draft.rows, key=lambda row: row.index)
        if asks := self._links_in_doubt(draft):  # their answers may show that there is no conflict
            return [self.links.hold(rows, asks, record)]
        ask = ask_about_conflict(self.chunk, draft, record)
        if ask is None:
            columns = (self.chunk.schema.column_of(conflict.field) for conflict in draft.open)
            problems = [Problem(column, "Rows of one record disagree.") for column in columns]
            return [Unit(rows, outcome="rejected", problems=problems)]
        answer = self.chunk.own.memory.answers.get(ask.about)
        if answer is None:
            held = self.links.hold(rows, [ask], record)
            held.conflicts = draft.conflicts if self.job.preview else ()
            return [held]
        if answer.action == Answer.Action.SEPARATE:
            return self._separate(record, rows, answer)
        takes = donors_of(self.job, draft, answer.detail["takes"])
        return self._apply(record, self.folder.fold(rows, self.chunk.own.records.get(record), takes))

    def _links_in_doubt(self, draft: Draft) -> list[Ask]:
        asks = []
        for conflict in draft.open:
            desk = self.chunk.desk_of.get(conflict.field)
            for (number, *_), _ in conflict.options if desk else ():
                if desk and isinstance(doubt := desk.verdicts[number], Doubt):
                    asks.append(self.links.ask_about_mention(desk, doubt, number))
        return asks

    def _separate(self, record: Record, rows: list[Row], answer: Answer) -> list[Unit]:
        """Each different row becomes a record. The one most like a stored record keeps it."""
        alike = defaultdict(list)
        for row in rows:
            alike[self.job.content(row)].append(row)
        stored = self.chunk.own.records.get(record, {})

        def likeness(part: list[Row]) -> int:
            return sum(stored.get(name) == value for name, value in part[0].values.items())

        parts = sorted(alike.values(), key=likeness, reverse=True)
        self.groups.weak.difference_update(rows)
        records = {own_record(part[0]) if n else record: part for n, part in enumerate(parts)}
        self.links.divide(record, records)
        units = [unit for one, part in records.items() for unit in self._decide(one, part)]
        self.chunk.separated.append((answer, units))
        return units

"""Writes a planned chunk: in bulk where nothing needs a row to itself, else row by row."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from importer.pipeline.chunk import Chunk
from importer.pipeline.errors import problems_of
from importer.pipeline.planning import foresight
from importer.pipeline.rows import STORED, Unit
from importer.pipeline.tools.graphs import needs_first
from importer.pipeline.writing import members
from importer.pipeline.writing.attempt import Attempt
from importer.pipeline.writing.instances import Skipped
from importer.pipeline.writing.savepoints import Savepoints
from linking.rules.matching import New, Record


def write(chunk: Chunk) -> None:
    if chunk.ways.cleans and not chunk.ways.row_by_row:
        foresight.clean_in_advance(chunk)
    _Writer(chunk).write()


class _Writer:
    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk
        self.active = {(name, number) for name, desk in chunk.desk_of.items() for number in desk.active}
        self.units = [unit for unit in chunk.units if unit.outcome in STORED and self._has_work(unit)]
        self.coming: set[Record] = {unit.record for unit in self.units if isinstance(unit.record, New)}
        self.savepoints = Savepoints()
        self.leftovers: list[tuple[Unit, Unit]] = []
        self.memberships: list[members.Membership] = []

    def _has_work(self, unit: Unit) -> bool:
        if unit.outcome != "unchanged" or self.chunk.ways.hooked:
            return True
        return not self.active.isdisjoint(unit.mentions)

    def write(self) -> None:
        units = list(self._parents_first()) if self.chunk.schema.self_links else self.units
        row_by_row = self.chunk.ways.row_by_row
        if not units:
            return
        self._count(units, 1)
        with self.savepoints.chain():
            for batch in [[unit] for unit in units] if row_by_row else [units]:
                self._try(batch, through_resource=row_by_row)
            for unit, rest in self.leftovers:
                rest.record = self.chunk.own.pk_of(rest.record)
                self._try([rest], through_resource=False)
                unit.kept = [*unit.kept, *(f"a link was left empty: {p.message}" for p in rest.problems)]
        members.write_in_bulk(self.chunk, self.memberships)

    def _try(self, units: list[Unit], *, through_resource: bool) -> None:
        """A failure is narrowed down by halving, until it rejects the one row that causes it."""
        attempt = Attempt(self.chunk, units, self.coming)
        try:
            with self.savepoints.next():
                attempt.write(through_resource=through_resource)
        except Skipped:
            units[0].outcome = "skipped"
            self._count(units, -1)
        except Exception as error:
            problems = problems_of(error, self.chunk.schema)
            if len(units) == 1:
                units[0].reject(problems)
                self._count(units, -1)
            else:
                self._try(units[: len(units) // 2], through_resource=through_resource)
                self._try(units[len(units) // 2 :], through_resource=through_resource)
        else:
            attempt.accept()
            self.leftovers += attempt.leftovers
            self.memberships += attempt.memberships
        self.coming.difference_update(unit.record for unit in units)

    def _count(self, units: list[Unit], step: int) -> None:
        for (name, number), rows in Counter(chain.from_iterable(unit.mentions for unit in units)).items():
            self.chunk.desk_of[name].givers[number] += step * rows

    def _parents_first(self) -> Iterator[Unit]:
        own, waiting = self.chunk.own, set(self.units)
        creator = {unit.record: unit for unit in self.units if isinstance(unit.record, New)}

        def needs(unit: Unit) -> list[Unit]:
            verdicts = (own.verdicts[n] for name, n in unit.mentions if self.chunk.desk_of[name] is own)
            return [creator[record] for v in verdicts if (record := getattr(v, "record", None)) in creator]

        def visit(unit: Unit) -> bool:
            is_new = unit in waiting
            waiting.discard(unit)
            return is_new

        return (unit for start in self.units for unit, _ in needs_first(start, needs, visit))

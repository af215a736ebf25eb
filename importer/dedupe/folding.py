"""One group's rows as one row."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from importer.dedupe.comparison import Comparison
from importer.dedupe.rows import Rows
from importer.dedupe.settings import Settings
from importer.ranking import check_columns, fact_reader
from importer.reading.cells import ABSENT, Absent
from linking.survivorship import Policies, Survivor, Version, consolidate, pick


@dataclass(frozen=True)
class Fold:
    """A group's cells by row index, what survives of them, and the row that the others duplicate."""

    cells: dict[int, list[str]]
    survivor: Survivor
    row: list[str]
    original: Hashable
    undated: dict[str, int]  # by column, a row whose lack of a date left a conflict open


class Folder:
    """Applies the policies to a group. The origin of a version is its row's index."""

    def __init__(self, rows: Rows, comparison: Comparison, settings: Settings) -> None:
        self.rows = rows
        self.lenses = dict(zip(rows.columns.names, comparison.fields, strict=True))
        self.policies = _policies(rows, settings)
        self.fact_readers = [fact_reader(table, self.policies, settings.reading) for table in rows.tables]

    def fold(self, group: Sequence[int], takes: Mapping[str, int]) -> Fold:
        cells = {index: self.rows.cells[index] for index in group}
        versions = [self._version(index, row) for index, row in cells.items()]
        survivor = consolidate(versions, self.policies, self._compare, takes)
        default = self.policies.default
        original = pick(versions, default, self.policies.sort) if default.picks_row else versions[0]
        row = self._row(survivor, cells.values())
        return Fold(cells, survivor, row, original.origin, dict(self._undated(survivor, versions)))

    def _undated(self, survivor: Survivor, versions: Sequence[Version]) -> Iterator[tuple[str, Any]]:
        for conflict in survivor.open:
            policy = self.policies.of(conflict.field)
            for version in reversed(versions) if policy.name == "newest" else ():
                if version.values[conflict.field] and version.facts[policy.column] is None:
                    yield policy.column, version.origin

    def _version(self, index: int, cells: Sequence[str]) -> Version:
        values = [lens.value(cell) for lens, cell in zip(self.lenses.values(), cells, strict=True)]
        table = self.rows.table_of(index)
        facts = self.fact_readers[table]([values[place] for place in self.rows.places[table]])
        return Version(index, dict(zip(self.lenses, values, strict=True)), facts)

    def _compare(self, field: str, value: str) -> str | None:
        return self.lenses[field].normaliser(value)

    def _row(self, survivor: Survivor, rows: Iterable[Sequence[str]]) -> list[str]:
        """A field with no value keeps the way of saying so of the first row that has the field."""
        columns = zip(*rows, strict=True)
        first = [next((cell for cell in cells if not isinstance(cell, Absent)), ABSENT) for cells in columns]
        return [
            survivor.values.get(field) or (cell if lens.is_blank(cell) else "")
            for (field, lens), cell in zip(self.lenses.items(), first, strict=True)
        ]


def _policies(rows: Rows, settings: Settings) -> Policies:
    """The policies, with each field called as the files call it."""
    given = Policies.parse(settings.on_duplicate, settings.sort)
    check_columns(rows.tables, given)
    names = {field: rows.columns.names[rows.columns.place(field)] for field in given.fields}
    return replace(given, by_field={names[field]: policy for field, policy in given.by_field.items()})

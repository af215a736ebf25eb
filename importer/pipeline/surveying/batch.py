"""Cleaned rows, column by column: several times as fast to clean and to spool as row by row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

from importer.pipeline.rows import Row

CLEAR = ...
"""In a column of values: the blank cell is to clear its field. None there means that nothing is given."""

Columns = dict[str, Sequence[Any]]


@dataclass(slots=True)
class Batch:
    file: int
    indexes: Sequence[int]
    numbers: Sequence[int]
    cells: Sequence[list[str]]
    values: Columns = field(default_factory=dict)
    links: Columns = field(default_factory=dict)
    more: Columns = field(default_factory=dict)
    """The further attributes of ``Row``, where any row has them."""

    def __len__(self) -> int:
        return len(self.indexes)

    def column(self, name: str) -> Sequence[Any]:
        return self.more.get(name) or [() if name == "problems" else None] * len(self)

    def rows(self) -> Iterator[Row]:
        more = map(self.column, ("reference", "fingerprint", "problems", "data", "facts"))
        values, links = by_row(self.values, len(self)), by_row(self.links, len(self))
        return map(Row, self.indexes, repeat(self.file), self.numbers, self.cells, values, links, *more)

    def take(self, positions: Sequence[int]) -> "Batch":
        def some(column: Sequence[Any]) -> list[Any]:
            return [column[at] for at in positions]

        lists = {name: some(getattr(self, name)) for name in ("indexes", "numbers", "cells")}
        tables = {
            name: {k: some(v) for k, v in getattr(self, name).items() if v}
            for name in ("values", "links", "more")
        }
        changes: dict[str, Any] = {**lists, **tables}
        return replace(self, **changes)


def by_row(columns: Mapping[str, Sequence[Any]], count: int) -> list[dict[str, Any]]:
    if not columns:
        return [{} for _ in range(count)]
    rows = list(map(dict, map(zip, repeat(tuple(columns)), zip(*columns.values(), strict=True))))
    for name, column in columns.items():
        for at in [at for at, value in enumerate(column) if value is None or value is CLEAR]:
            if column[at] is None:
                del rows[at][name]
            else:
                rows[at][name] = None
    return rows

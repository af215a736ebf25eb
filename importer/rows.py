"""A file's rows as claims, and the batches in which they wait on disk."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from types import NoneType
from typing import Any, cast

from linking.resolving.claims import Claim
from linking.resolving.context import Context
from linking.resolving.plans import Action
from linking.spool import pickled

CLEAR = ...
"""In a column of values: the blank cell is to clear its field. None there means that nothing is given."""

Columns = dict[str, Sequence[Any]]


@dataclass(slots=True, eq=False)
class Row(Claim):
    """The claim about a row's own record. ``number`` is its place among all of the run's rows."""

    data: dict[str, Any] | None = None  # the row as hooks see it
    batch_cells: Sequence[Sequence[str]] = ()
    place: int = 0  # in its batch

    @property
    def cells(self) -> Sequence[str]:
        return self.batch_cells[self.place]


class BatchCells(Sequence[Sequence[str]]):
    """Each row's cells. Once they have been on disk, they are unpickled only if a row asks for its own."""

    def __init__(self, count: int, lines: Sequence[Sequence[str]] | bytes) -> None:
        self._count, self._lines = count, lines

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, at: Any) -> Any:
        if isinstance(self._lines, bytes):
            self._lines = pickle.loads(self._lines)
        return self._lines[at]

    def __reduce__(self) -> tuple[Any, ...]:
        return BatchCells, (self._count, pickled(self[:], is_tree=set(map(type, self[0])) == {str}))


def rows_of(action: Action) -> Sequence[Row]:
    return cast("Sequence[Row]", action.claims)


def lead(action: Action) -> Row:
    """The first of the action's rows, which takes its outcome. The others count as duplicates."""
    return cast("Row", action.claims[0])


@dataclass(slots=True)
class Batch:
    """Cleaned rows, column by column: several times as fast to clean and to spool as row by row."""

    file: int
    indexes: Sequence[int]
    numbers: Sequence[int]
    values: Columns = field(default_factory=dict)
    links: Columns = field(default_factory=dict)  # the numbers of their claims
    more: Columns = field(default_factory=dict)  # the further attributes of ``Row``, where any row has them

    def __len__(self) -> int:
        return len(self.indexes)

    def column(self, name: str) -> Sequence[Any]:
        return self.more.get(name) or [() if name in ("problems", "cells") else None] * len(self)

    def rows(self, context: Context) -> Iterator[Row]:
        claims, column, nothing = _Claims(context), self.column, repeat(None)
        links = {name: list(map(claims.__getitem__, numbers)) for name, numbers in self.links.items()}
        return map(
            Row,
            repeat(context.root),
            _by_row(self.values, len(self)),
            _by_row(links, len(self)),
            column("reference"),
            zip(repeat(self.file), self.numbers),
            self.indexes,
            *map(column, ("facts", "fingerprint", "problems", "hash")),
            *(nothing, nothing, nothing, repeat(False)),
            column("data"),
            repeat(column("cells")),
            range(len(self)),
        )

    def take(self, positions: Sequence[int]) -> "Batch":
        def some(column: Sequence[Any]) -> list[Any]:
            return [column[at] for at in positions]

        def part(table: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
            return {name: some(column) for name, column in table.items() if column}

        tables = part(self.values), part(self.links), part(self.more)
        return Batch(self.file, some(self.indexes), some(self.numbers), *tables)


class _Claims(dict[tuple[int, ...] | None, tuple[Claim, ...] | None]):
    """Equal cells get the same tuple."""

    def __init__(self, context: Context) -> None:
        super().__init__({None: None})
        self.claim = context.claims.__getitem__

    def __missing__(self, numbers: tuple[int, ...]) -> tuple[Claim, ...]:
        found = self[numbers] = tuple(map(self.claim, numbers))
        return found


def _by_row(columns: Mapping[str, Sequence[Any]], count: int) -> list[dict[str, Any]]:
    kinds = {name: set(map(type, column)) for name, column in columns.items()}
    given = {name: column for name, column in columns.items() if kinds[name] - {NoneType}}
    if not given:
        return [{} for _ in range(count)]
    rows = list(map(dict, map(zip, repeat(tuple(given)), zip(*given.values(), strict=True))))
    for name, column in given.items():
        if kinds[name].isdisjoint((NoneType, type(CLEAR))):
            continue
        for at in [at for at, value in enumerate(column) if value is None or value is CLEAR]:
            if column[at] is None:
                del rows[at][name]
            else:
                rows[at][name] = None
    return rows

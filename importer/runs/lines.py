"""Cells that are not imported wait on disk. They are needed again only if their row is rejected or held."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

from importer.reading.table import Row
from importer.runs.job import Input, Job
from linking.spool import Spool

_IN_MEMORY = 5_000_000  # bytes of them
_MANY = 20_000  # rows: a chunk, and the next
_ROWS_WEIGHED = 20
_spools: dict[int, Spool] = {}  # a line is pickled with its batch, so it names its spool by a number


@dataclass(slots=True)
class Line(Sequence[str]):
    """A row's cells. Those in ``kept``, by position, are in memory."""

    kept: dict[int, str]
    spool: int
    place: tuple[int, int]

    def __getitem__(self, at: Any) -> Any:
        return self.kept[at] if type(at) is int and at in self.kept else self._all()[at]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def _all(self) -> list[str]:
        return _spools[self.spool].read(self.place)


@contextmanager
def spooling() -> Iterator[Spool]:
    """A spool for ``light_rows``, whose lines can be read until the block ends."""
    with closing(Spool()) as spool:
        _spools[id(spool)] = spool
        try:
            yield spool
        finally:
            del _spools[id(spool)]


def light_rows(job: Job, given: Input, spool: Spool) -> Iterator[Row]:
    """The file's rows, with a ``Line`` for their cells where much is not imported."""
    if _needs_whole_rows(job) or _fitting(given, _MANY) == _MANY:
        return given.table.rows()
    used = set(given.source.columns.values())

    def line(cells: list[str]) -> Any:
        return Line({at: cells[at] for at in used}, id(spool), spool.write(cells, is_tree=True))

    return ((number, line(cells), problem) for number, cells, problem in given.table.rows())


def rows_at_once(job: Job, most: int) -> int:
    """How many rows to hold in memory: ``most``, or fewer if hooks are to see many other cells."""
    return min([most, *(_fitting(given, most) for given in job.inputs.values() if _needs_whole_rows(job))])


def _needs_whole_rows(job: Job) -> bool:
    return job.reports or job.hooks.see_rows


def _fitting(given: Input, most: int) -> int:
    used = set(given.source.columns.values())
    sizes = [
        sum(8 + (sys.getsizeof(cell) if cell else 0) for at, cell in enumerate(cells) if at not in used)
        for _, cells, _ in islice(given.table.rows(), _ROWS_WEIGHED)
    ]
    return min(most, max(_IN_MEMORY * len(sizes) // sum(sizes), 1)) if any(sizes) else most

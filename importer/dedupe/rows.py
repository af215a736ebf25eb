"""The rows of all inputs, read once and kept on disk. A row's index counts through every file."""

import hashlib
import os
import tempfile
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from importer.dedupe.columns import Columns
from importer.dedupe.results import Origin
from importer.reading import ReadOptions, Table, dump_cells, load_cells, open_table
from importer.reading.cells import ABSENT
from importer.reading.source import Source, name_of
from linking.errors import Refused


class Shelf:
    """A list of rows that costs 8 bytes of memory a row. Fill it first, then read it."""

    def __init__(self, stack: ExitStack) -> None:
        self.file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self.offsets = array("Q", [0])

    def append(self, cells: Sequence[str]) -> None:
        self.offsets.append(self.offsets[-1] + self.file.write(f"{dump_cells(cells)}\n".encode()))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> list[str]:
        self.file.seek(self.offsets[index])
        return load_cells(self.file.readline().decode())

    def __iter__(self) -> Iterator[list[str]]:
        return map(self.__getitem__, range(len(self)))

    def digest(self) -> bytes:
        self.file.seek(0)
        return hashlib.file_digest(self.file, "sha256").digest()


class Rows:
    """``cells[index]`` has a cell for each of ``columns``, blank where the row's file lacks it."""

    def __init__(self, tables: Sequence[Table], stack: ExitStack) -> None:
        self.tables = tables
        self.columns = Columns()
        self.places = [self.columns.align(table.header) for table in tables]
        self.cells = Shelf(stack)
        self.numbers = array("Q")
        self.starts: list[int] = []

    def __len__(self) -> int:
        return len(self.cells)

    def read(self) -> None:
        """A row that cannot be put in columns is refused, since no output could hold it whole."""
        width = len(self.columns.header)
        for table, places in zip(self.tables, self.places, strict=True):
            self.starts.append(len(self))
            in_place = places == list(range(width))
            for number, cells, problem in table.rows():
                if problem:
                    raise Refused(f"{table.name}: Row {number}: {problem}. Mend it and run again.")
                self.cells.append(cells if in_place else _aligned(cells, places, width))
                self.numbers.append(number)

    def table_of(self, index: int) -> int:
        return bisect_right(self.starts, index) - 1

    def origin(self, index: int) -> Origin:
        return Origin(self.tables[self.table_of(index)].name, self.numbers[index])

    def digest(self) -> bytes:
        """The same for the same rows in the same order, whatever the files are called."""
        layout = ascii((self.columns.header, self.starts)).encode()
        return hashlib.sha256(layout + self.cells.digest()).digest()


def open_tables(sources: Sequence[Source], options: ReadOptions, stack: ExitStack) -> list[Table]:
    named = zip(sources, _names(sources), strict=True)
    return [stack.enter_context(open_table(source, options, name=name)) for source, name in named]


def paths_of(sources: Sequence[Source]) -> list[str]:
    """The files on disk among the sources, also those given open."""
    names = (one if isinstance(one, str | os.PathLike) else getattr(one, "name", None) for one in sources)
    return [os.fspath(name) for name in names if isinstance(name, str | os.PathLike) and name != "-"]


def _names(sources: Sequence[Source]) -> list[str]:
    """Each file's name, or its path where another file has that name."""
    uses = Counter(map(name_of, sources))
    names = []
    for place, source in enumerate(sources, 1):
        name = name_of(source)
        if uses[name] > 1:
            name = os.fspath(source) if isinstance(source, str | os.PathLike) else f"{name} {place}"
        if name in names:
            raise Refused(f"{name} is given twice.")
        names.append(name)
    return names


def _aligned(cells: Sequence[str], places: Sequence[int], width: int) -> list[str]:
    row: list[str] = [ABSENT] * width
    for place, cell in zip(places, cells, strict=True):
        row[place] = cell
    return row

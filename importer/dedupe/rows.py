"""The rows of all inputs, read once and kept on disk. A row's index counts through every file."""

import hashlib
import os
import re
import tempfile
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

from importer.dedupe.results import Origin, Rejected
from importer.dedupe.settings import Settings
from importer.ranking import find_column, unknown_column
from importer.reading import Table, dump_cells, header_key, load_cells, open_table, recogniser
from importer.reading.cells import ABSENT
from importer.reading.grid import why_no_record
from importer.reading.source import Source, name_of
from importer.reading.table import line_of
from linking.errors import Refused
from linking.messages import msg, verbatim


class Columns:
    """``header`` is what the files call the columns; ``names`` tells blank and repeated ones apart."""

    def __init__(self) -> None:
        self.header: list[str] = []
        self.names: list[str] = []

    def align(self, header: Sequence[str]) -> list[int]:
        """The place of each of a file's columns. One that no earlier file has is added."""
        places: dict[int, int] = {}
        self._match(header, places, str.strip)
        self._match(header, places, lambda cell: header_key(cell) or cell)
        return [places[at] if at in places else self._add(cell) for at, cell in enumerate(header)]

    def place(self, name: str) -> int:
        """Where the column is that a person named."""
        at = find_column(name, self.names)
        if at is None:
            raise unknown_column(name, self.names)
        return at

    def _match(self, header: Sequence[str], places: dict[int, int], spelling: Callable[[str], str]) -> None:
        taken = set(places.values())
        free: dict[str, list[int]] = {}
        for place, cell in enumerate(self.header):
            if place not in taken:
                free.setdefault(spelling(cell), []).append(place)
        for at, cell in enumerate(header):
            if at not in places and (found := free.get(spelling(cell))):
                places[at] = found.pop(0)

    def _add(self, cell: str) -> int:
        self.header.append(cell)
        numbered = f"column {len(self.header)}"
        name = cell.strip() or numbered
        while name in self.names:
            name = f"{name} ({numbered})"
        self.names.append(name)
        return len(self.header) - 1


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
        self.rejected: list[Rejected] = []

    def __len__(self) -> int:
        return len(self.cells)

    def read(self) -> None:
        """A total is rejected. A row that cannot be put in columns is refused, as no output could hold it."""
        width = len(self.columns.header)
        for table, places in zip(self.tables, self.places, strict=True):
            self.starts.append(len(self))
            in_place = places == list(range(width))
            for number, cells, problem in table.rows():
                if not problem:
                    self.cells.append(cells if in_place else _aligned(cells, places, width))
                    self.numbers.append(number)
                elif problem == why_no_record(cells, table.header):
                    self.rejected.append(Rejected(table.name, number, line_of(cells), verbatim(problem)))
                else:
                    raise Refused(
                        msg(
                            "%(name)s: Row %(number)s: %(problem)s. Mend it and run again.",
                            name=table.name,
                            number=number,
                            problem=verbatim(problem),
                        )
                    )

    def table_of(self, index: int) -> int:
        return bisect_right(self.starts, index) - 1

    def origin(self, index: int) -> Origin:
        return Origin(self.tables[self.table_of(index)].name, self.numbers[index])

    def digest(self) -> bytes:
        """The same for the same rows in the same order, whatever the files are called."""
        layout = ascii((self.columns.header, self.starts)).encode()
        return hashlib.sha256(layout + self.cells.digest()).digest()


def open_tables(sources: Sequence[Source], settings: Settings, stack: ExitStack) -> list[Table]:
    """The columns that the settings name show which row is the header, and which nested values to read."""
    items = (*settings.key, *settings.normalise, *settings.on_duplicate, *settings.sort)
    knows = recogniser({name: () for item in items for name in re.split("[,|:=]", item)}, {})
    return [
        stack.enter_context(open_table(source, settings, name=name, knows=knows, dotted=knows))
        for source, name in zip(sources, _names(sources), strict=True)
    ]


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
            raise Refused(msg("%(name)s is given twice.", name=name))
        names.append(name)
    return names


def _aligned(cells: Sequence[str], places: Sequence[int], width: int) -> list[str]:
    row: list[str] = [ABSENT] * width
    for place, cell in zip(places, cells, strict=True):
        row[place] = cell
    return row

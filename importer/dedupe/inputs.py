"""What a job is given: its settings, and the rows of its files, which are read once and kept on disk."""

import hashlib
import json
import os
import re
import tempfile
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from typing import Any

from importer.dedupe.dates import MixedDates
from importer.dedupe.numbers import Marks
from importer.dedupe.results import Origin, Rejected
from importer.ranking import find_column, unknown_column
from importer.reading import ReadOptions, dump_cells, header_key, load_cells, open_table, recogniser
from importer.reading.cells import ABSENT
from importer.reading.options import in_file
from importer.reading.source import Source, name_of
from importer.reading.table import line_of
from importer.reading.totals import is_no_record
from importer.writing import PathLike
from linking.errors import Refused
from linking.messages import msg, noop, verbatim

FORMAT = 1
_LARGEST = 1 << 20
_TYPES = {"flag": bool, "raw": bool, "round": bool, "header_row": int, "skip_last": int}
_TYPE_NAMES = {bool: noop("true or false"), int: noop("a number"), str: noop("text")}


@dataclass(frozen=True, kw_only=True)
class Settings(ReadOptions):
    """Each is the command's option of the same name. None of them is about one input's rows."""

    key: tuple[str, ...] = ()
    rules: tuple[str, ...] = ("text",)
    normalise: tuple[str, ...] = ()
    on_duplicate: tuple[str, ...] = ()
    sort: tuple[str, ...] = ()
    empty: tuple[str, ...] = ()
    flag: bool = False
    raw: bool = False
    phone_region: str | None = None

    def with_options(self, options: Mapping[str, Any]) -> "Settings":
        """These settings, with every option that is not ``None`` in place of its setting."""
        return replace(self, **{name: _checked(name, v) for name, v in options.items() if v is not None})

    def as_text(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def load(cls, path: PathLike) -> "Settings":
        """Read what ``as_text`` wrote. A setting that is left out has its default."""
        try:
            with open(path, "rb") as file:
                return cls().with_options(_stored(file.read(_LARGEST)))
        except OSError as error:
            cause = error.strerror or error
            raise Refused(msg("Cannot read %(path)s: %(cause)s.", path=path, cause=cause)) from error
        except Refused as error:
            raise in_file(str(path), error) from error


def _stored(content: bytes) -> dict[str, Any]:
    try:
        stored = json.loads(content)
    except (ValueError, RecursionError) as error:
        text = noop("This is no settings file, since it is not JSON: %(error)s.")
        raise Refused(msg(text, error=error)) from error
    if not isinstance(stored, dict) or "format" not in stored:
        raise Refused(msg("This is no settings file. Give the settings.json that --reports wrote."))
    if (found := stored.pop("format")) != FORMAT:
        text = noop("These settings have format %(found)s, and this version reads format %(format)s.")
        raise Refused(msg(text, found=repr(found), format=FORMAT))
    return stored


def _checked(name: str, value: Any) -> Any:
    defaults, kind = asdict(Settings()), _TYPES.get(name, str)
    if name not in defaults:
        text = noop("There is no setting %(name)s. Choose from: %(defaults)s.")
        raise Refused(msg(text, name=repr(name), defaults=", ".join(sorted(defaults))))
    if isinstance(defaults[name], tuple):
        items = tuple(value) if isinstance(value, list | tuple) else (value,)
        if all(isinstance(item, str) for item in items):
            return items
        text = noop("The setting %(name)s takes text or a list of texts, not %(value)s.")
    elif type(value) is kind:
        return value
    else:
        text = noop("The setting %(name)s takes %(kind)s, not %(value)s.")
    raise Refused(msg(text, name=name, kind=verbatim(_TYPE_NAMES[kind]), value=repr(value)))


class RowFile:
    """A list of rows in a temporary file, at 8 bytes of memory a row. Fill it first, then read it."""

    def __init__(self, stack: ExitStack) -> None:
        self.file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self.offsets = array("Q", [0])

    def append(self, cells: Sequence[str]) -> None:
        self.offsets.append(self.offsets[-1] + self.file.write(f"{dump_cells(cells)}\n".encode()))

    def __getitem__(self, index: int) -> list[str]:
        self.file.seek(self.offsets[index])
        return load_cells(self.file.readline().decode())

    def __iter__(self) -> Iterator[list[str]]:
        return map(self.__getitem__, range(len(self.offsets) - 1))


class Rows:
    """The files as one table. A row's index counts through all of them.

    ``header`` is what the files call the columns, and ``names`` tells blank and repeated ones apart.
    ``places`` says where each file's columns are in it. ``read()`` fills ``cells``.
    """

    def __init__(self, sources: Sequence[Source], settings: Settings, stack: ExitStack) -> None:
        # The columns that the settings name show which row is the header, and which nested values to read.
        items = (*settings.key, *settings.normalise, *settings.on_duplicate, *settings.sort)
        knows = recogniser({name: () for item in items for name in re.split("[,|:=]", item)}, {})
        self.tables = [
            stack.enter_context(open_table(source, settings, name=name, knows=knows, dotted=knows))
            for source, name in zip(sources, _names(sources), strict=True)
        ]
        self.header: list[str] = []
        self.names: list[str] = []
        self.places = [self._align(table.header) for table in self.tables]
        self.dates = MixedDates(self.tables, self.places, settings)
        self.marks = Marks(self.tables, self.places, settings)
        self.cells = RowFile(stack)
        self.numbers = array("Q")
        self.starts: list[int] = []
        self.rejected: list[Rejected] = []

    def __len__(self) -> int:
        return len(self.numbers)

    def _align(self, header: Sequence[str]) -> list[int]:
        """The place of each of a file's columns. One that no earlier file has is added."""
        places: dict[int, int] = {}
        spellings: list[Callable[[str], str]] = [str.strip, lambda cell: header_key(cell) or cell]
        for spelling in spellings:
            free: dict[str, list[int]] = {}
            for place in sorted(set(range(len(self.header))).difference(places.values())):
                free.setdefault(spelling(self.header[place]), []).append(place)
            for at, cell in enumerate(header):
                if at not in places and (found := free.get(spelling(cell))):
                    places[at] = found.pop(0)
        return [places[at] if at in places else self._add(cell) for at, cell in enumerate(header)]

    def _add(self, cell: str) -> int:
        self.header.append(cell)
        numbered = f"column {len(self.header)}"
        name = cell.strip() or numbered
        while name in self.names:
            name = f"{name} ({numbered})"
        self.names.append(name)
        return len(self.header) - 1

    def place(self, name: str) -> int:
        """Where the column is that a person named."""
        if (at := find_column(name, self.names)) is None:
            raise unknown_column(name, self.names)
        return at

    def read(self) -> None:
        """A total is rejected. A row that cannot be put in columns is refused, as no output could hold it."""
        everywhere = list(range(len(self.header)))
        for file, (table, places) in enumerate(zip(self.tables, self.places, strict=True)):
            self.starts.append(len(self))
            for number, cells, problem in table.rows():
                if not problem:
                    if places != everywhere:
                        by_place = dict(zip(places, cells, strict=True))
                        cells = [by_place.get(place, ABSENT) for place in everywhere]
                    for place in self.dates.opposed:
                        cells[place] = self.dates.year_first(file, place, cells[place])
                    for place in self.marks.swapped[file]:
                        cells[place] = self.marks.with_point(place, cells[place])
                    self.cells.append(cells)
                    self.numbers.append(number)
                elif is_no_record(problem):
                    self.rejected.append(Rejected(table.name, number, line_of(cells), verbatim(problem)))
                else:
                    text = noop("%(name)s: Row %(number)s: %(problem)s. Mend it and run again.")
                    raise Refused(msg(text, name=table.name, number=number, problem=verbatim(problem)))

    def table_of(self, index: int) -> int:
        return bisect_right(self.starts, index) - 1

    def origin(self, index: int) -> Origin:
        return Origin(self.tables[self.table_of(index)].name, self.numbers[index])

    def digest(self) -> bytes:
        """The same for the same rows in the same order, whatever the files are called."""
        self.cells.file.seek(0)
        cells = hashlib.file_digest(self.cells.file, "sha256").digest()
        return hashlib.sha256(ascii((self.header, self.starts)).encode() + cells).digest()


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

"""The records of a text file, once its encoding and separator are chosen."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from importer.conf import setting
from importer.reading import limits
from importer.reading.cells import Broken
from importer.reading.damage import marked
from importer.reading.encoding import open_text, undecodable
from importer.reading.guard import unguard
from importer.reading.source import Content
from importer.reading.table import Record, is_blank
from linking.errors import Refused

_FORCED_TEXT = re.compile(r'="([^"]*)"')  # how some exports keep a spreadsheet from dropping zeros


@dataclass
class _Position:
    """How far a pass has come."""

    number: int = 0  # of the last whole record
    length: int = 0  # of the record being read


@dataclass(frozen=True)
class Dialect:
    """One way to read a text file."""

    content: Content
    encoding: str
    separator: str
    sep_line: bool  # a spreadsheet hides it, so it has no row number
    spaced: bool = False  # a, "b"

    def records(self, after: int | None = None) -> Iterator[Record]:
        """The records after that row. With ``None`` all of them, and one that is faulty as a broken cell."""
        at = _Position()
        csv.field_size_limit(max(csv.field_size_limit(), setting("MAX_CELL_LENGTH")))
        reader = csv.reader(
            self._lines(at), delimiter=self.separator, skipinitialspace=self.spaced, strict=True
        )
        while True:
            try:
                yield from _numbered(reader, at, after or 0)
                return
            except csv.Error as error:
                at.number, at.length = at.number + 1, 0
                if after is None:
                    yield at.number, [Broken("(a line with a stray quote)", str(_fault(error, at.number)))]
                elif at.number > after:
                    raise _fault(error, at.number) from error
            except UnicodeError as error:
                raise undecodable(error, self.encoding) from error

    def _lines(self, at: _Position) -> Iterator[str]:
        longest = setting("MAX_ROW_LENGTH")
        with open_text(self.content, self.encoding) as text:
            if self.sep_line:
                text.readline(longest)
            for line in iter(partial(text.readline, longest + 1), ""):
                at.length += len(line)
                if at.length > longest:
                    raise limits.long_row(at.number + 1)
                yield line


def _numbered(reader: Iterator[list[str]], at: _Position, after: int) -> Iterator[Record]:
    """The loop that every row goes through: one joined string answers all that it asks."""
    longest, most_cells, most_blank = map(setting, ("MAX_CELL_LENGTH", "MAX_COLUMNS", "MAX_BLANK_ROWS"))
    last = at.number
    for number, cells in enumerate(reader, at.number + 1):
        at.number, at.length, joined = number, 0, "".join(cells)
        if len(joined) > longest or len(cells) > most_cells:
            if is_blank(cells[most_cells:]):  # a spreadsheet may save all of its 16,384 columns
                del cells[most_cells:]
            limits.check_row(number, cells)
        if joined.strip():
            last = number
            if number > after:
                if after and ("#" in joined or "E+1" in joined):  # no header is damaged
                    cells = list(map(marked, cells))
                yield number, list(map(_as_shown, cells)) if "'" in joined or '="' in joined else cells
        elif number - last > most_blank:
            raise limits.many_blank_rows(last)


def _as_shown(cell: str) -> str:
    forced = cell[:1] == "=" and _FORCED_TEXT.fullmatch(cell)
    return forced[1] if forced else unguard(cell)


def _fault(error: csv.Error, number: int) -> Refused:
    if "field limit" in str(error):
        return limits.long_cell(number, " Is a quote in that row never closed?")
    if "end of data" in str(error):
        return Refused(f"Row {number} opens a quote that is never closed.")
    return Refused(
        f"Row {number} has a quote that is never closed, or text after a closing quote. "
        'A quote inside a quoted cell is written twice ("").'
    )

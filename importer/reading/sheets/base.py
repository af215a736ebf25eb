"""What the three workbook formats have in common."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from zipfile import ZipFile

from importer.conf import setting
from importer.reading import limits
from importer.reading.cells import Broken, Typed, unguard
from importer.reading.table import Record
from linking.messages import noop

Merged = dict[int, dict[int, int]]
"""For cells merged over several rows: the last row, by first row and column position."""

_BLOCK = 1 << 13  # a larger one makes more work for the garbage collector


@dataclass(frozen=True, eq=False)
class Sheet:
    """``records()`` gives the rows that are not blank, each up to its last value."""

    name: str
    visible: bool
    records: Callable[[], Iterator[Record]]
    merged: Callable[[], Merged]


def checked(rows: Iterable[Record]) -> Iterator[Record]:
    longest, widest = setting("MAX_CELL_LENGTH"), setting("MAX_COLUMNS")
    for number, cells in rows:
        text = "".join(cells)
        if len(text) > longest or len(cells) > widest:
            limits.check_row(number, cells)
        if text.strip():
            yield number, cells


def blocks(archive: ZipFile, path: str, pending: Callable[[], object]) -> Iterator[bytes]:
    """A part's bytes. ``pending`` gives the row being read, so that one without end is refused."""
    longest, row, length = setting("MAX_ROW_LENGTH") + 2 * _BLOCK, None, 0
    with archive.open(path) as file:
        while block := file.read(_BLOCK):
            length = length + len(block) if pending() is row else len(block)
            row = pending()
            if length > longest:
                text = noop("A row is longer than the limit of %(total)s characters (%(setting)s).")
                raise limits.over("MAX_ROW_LENGTH", text=text)
            yield without_entities(block)


def without_entities(xml: bytes) -> bytes:
    """No spreadsheet declares entities, which can unfold far past any size that was checked."""
    if b"<!ENTITY" in xml:
        raise ValueError("entities")
    return xml


def text_cell(text: str, number_format: str) -> str:
    """A CSV file that was saved as a workbook still has its guards. Cells formatted as text never had one."""
    return text if number_format == "@" else unguard(text)


@cache
def boolean_cell(value: bool) -> str:
    return Typed(str(value).upper(), value)


def not_calculated(formula: str) -> str:
    return Broken(formula, noop("the formula has no saved value; open the workbook and save it again"))

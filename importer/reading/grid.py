"""A grid of cells, from a text file or a sheet, as a table: no titles, empty columns or totals."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

from importer.reading import footer
from importer.reading.layout import Layout
from importer.reading.table import Record, Row, Table, extent, fit, is_blank, line_of
from importer.reading.totals import Sieve

_MOST_LISTED = 1000


class Grid:
    """``records()`` gives the rows below the header that are not blank."""

    def __init__(self, layout: Layout, records: Callable[[], Iterator[Record]]) -> None:
        self.layout, self.records = layout, records
        self.width = _width(layout)
        self.room = _room(layout)
        self.empty = self._empty_columns()
        self.footer: list[str] = []

    def table(self, name: str, progress: Callable[[], float], how: dict[str, str]) -> Table:
        header = self._without_empty([str(cell) for cell in self.layout.header[: self.width]])
        titles = [line_of(cells) for _, cells in self.layout.titles]
        how = how | {"header row": str(self.layout.number)}
        return Table(name, header, self.rows, progress, how, titles, self.footer)

    def rows(self) -> Iterator[Row]:
        if not self.empty:
            return self._fitted()
        return ((number, self._without_empty(cells), problem) for number, cells, problem in self._fitted())

    def _fitted(self) -> Iterator[Row]:
        width, room, drops = self.width, self.room, Sieve(self.records).drops
        header = self.layout.header  # files joined end to end repeat it, perhaps with a byte order mark
        repeats = (header, ["\ufeff" + header[0], *header[1:]]) if width > 1 else ()
        footer_lines: list[str] = []
        dropped: list[str] = []
        count = 0
        for number, cells in self._above_footer(footer_lines):
            if drops(number, cells):
                count += 1
                dropped += [line_of(cells)] if count <= _MOST_LISTED else []
            elif cells not in repeats:
                yield (number, cells, None) if len(cells) == width else fit(number, cells, width, room)
        more = [f"and {count - len(dropped):,} more like them"] if count > len(dropped) else []
        self.footer[:] = dropped + more + footer_lines

    def _above_footer(self, footer_lines: list[str]) -> Iterator[Record]:
        records, record = self.records(), (self.layout.number, self.layout.header)
        last = deque(islice(records, footer.LONGEST))  # held back, as they may be the footer
        for later in records:
            last.append(later)
            yield (record := last.popleft())
        tail = list(last)
        start = footer.footer_start(tail, record[0], self.width)
        while footer.is_namesake(tail, start, self.records):
            start += 1
        yield from tail[:start]
        footer_lines += [line_of(cells) for _, cells in tail[start:]]

    def _empty_columns(self) -> set[int]:
        """Those with no name and no value. Only a file with a nameless column costs a pass."""
        empty = {at for at, cell in enumerate(self.layout.header[: self.width]) if not cell.strip()}
        for _, cells in self.records() if empty else ():
            empty -= {at for at in empty if at < len(cells) and cells[at].strip()}
            if not empty:
                break
        return empty

    def _without_empty(self, cells: list[str]) -> list[str]:
        return [cell for at, cell in enumerate(cells) if at not in self.empty]


def _width(layout: Layout) -> int:
    """Nameless columns on the right count if most rows fill them. A stray value there is a shifted row."""
    extents = sorted(extent(cells) for _, cells in layout.below)
    usual = extents[(len(extents) - 1) // 2] if len(extents) > 1 else 0
    return max(extent(layout.header), min(usual, len(layout.header)))


def _room(layout: Layout) -> int:
    """How many cells a row may have: some programs end each row with a separator, but not the header."""
    width = len(layout.header)
    full = [cells for _, cells in layout.below if len(cells) >= width]
    if not full or not all(is_blank(cells[width:]) for cells in full[:2]):
        return width
    if len(full) == 1 and any(cell[:1] == " " for cell in full[0]):
        return width
    return min(map(len, full))

"""Which sheet of a workbook is the table."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from importer.reading.cells import quoted
from importer.reading.grid import Grid
from importer.reading.layout import Layout, find_layout, no_header
from importer.reading.options import ReadOptions
from importer.reading.source import Content
from importer.reading.spool import Spool
from importer.reading.table import Knows, Record, Table, filled
from importer.reading.xlsx import Book
from linking.errors import Refused


def read_workbook(
    content: Content, name: str, options: ReadOptions, knows: Knows | None, stack: ExitStack
) -> Table:
    book = Book(content.file)
    sheets = [_named(book, str(options.sheet))] if options.sheet else _visible(book)
    found = {sheet: find_layout(_even(book, sheet), options.header_row, knows) for sheet in sheets}
    layouts = {sheet: layout for sheet, layout in found.items() if layout}
    if not layouts:
        raise no_header(options.header_row)
    sheet = _choose(layouts)
    layout = _widened(layouts[sheet])
    width = len(layout.header)
    records = (record for record in book.records(sheet) if record[0] > layout.number)
    spool = Spool(_filled_down(records, book.merged_down(sheet)), stack)
    grid = Grid(layout, lambda: ((n, cells + [""] * (width - len(cells))) for n, cells in spool))
    others = ", ".join(other for other in layouts if other != sheet)
    how = {"format": "XLSX", "sheet": f"{sheet} (not read: {others})" if others else sheet}
    return grid.table(name, spool.progress, how)


def _even(book: Book, sheet: str) -> Iterator[Record]:
    """A sheet's row does not end at its last value, as a line of text does."""
    width = 0
    for number, cells in book.records(sheet):
        width = max(width, len(cells))
        yield number, cells + [""] * (width - len(cells))


def _filled_down(records: Iterator[Record], merged: dict[int, dict[int, int]]) -> Iterator[Record]:
    """A cell merged over several rows shows its value beside each of them."""
    carried: dict[int, tuple[int, str]] = {}
    for number, cells in records:
        carried = {at: (last, cell) for at, (last, cell) in carried.items() if last >= number}
        for at, (_, cell) in carried.items():
            cells += [""] * (at + 1 - len(cells))
            cells[at] = cell
        carried |= {at: (last, cells[at]) for at, last in merged.get(number, {}).items() if at < len(cells)}
        yield number, cells


def _widened(layout: Layout) -> Layout:
    width = max((len(cells) for _, cells in layout.below), default=0)
    return replace(layout, header=layout.header + [""] * (width - len(layout.header)))


def _visible(book: Book) -> list[str]:
    return [sheet for sheet in book.sheets if sheet not in book.hidden]


def _named(book: Book, wanted: str) -> str:
    """A sheet by its name, or else by its place among the tabs."""
    by_place = {str(place): sheet for place, sheet in enumerate(_visible(book), 1)}
    by_name = {sheet.strip().casefold(): sheet for sheet in book.sheets}
    if sheet := (by_place | by_name).get(wanted.strip().casefold()):
        return sheet
    raise Refused(
        f"There is no sheet {quoted(wanted)}. --sheet takes: {', '.join(map(quoted, book.sheets))}."
    )


def _choose(layouts: dict[str, Layout]) -> str:
    """The one sheet that fits best. Between equals, a person chooses."""
    merits = {
        sheet: (layout.known > 0, bool(layout.below), layout.known, len(filled(layout.header)) > 1)
        for sheet, layout in layouts.items()
    }
    best = [sheet for sheet, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1:
        raise Refused(
            f"Several sheets hold a table: {', '.join(map(quoted, best))}. Choose one with --sheet."
        )
    return best[0]

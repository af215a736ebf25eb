"""Which sheet of a workbook is the table."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from importer.reading.cells import quoted
from importer.reading.grid import Grid, Layout, find_layout, no_header
from importer.reading.options import ReadOptions, hint
from importer.reading.sheets import Merged, Sheet, refusing_damage, sheets_of
from importer.reading.source import Content, SpooledRows
from importer.reading.table import Knows, Record, Table, filled
from linking.errors import Refused
from linking.garbage import collecting_rarely
from linking.messages import msg, noop

NO_SHEET = hint("no_sheet", "There is no sheet %(name)s. %(option)s takes: %(sheets)s.", "sheet")
SEVERAL_SHEETS = hint(
    "several_sheets", "Several sheets hold a table: %(sheets)s. Choose one with %(option)s.", "sheet"
)


def read_workbook(
    content: Content, name: str, options: ReadOptions, knows: Knows | None, stack: ExitStack
) -> Table:
    with refusing_damage(), collecting_rarely():
        form, sheets = sheets_of(content, stack)
        names = [sheet.name for sheet in sheets if sheet.visible]
        sheets = [_named(sheets, str(options.sheet))] if options.sheet else [s for s in sheets if s.visible]
        found = {sheet: find_layout(_even(sheet), options.header_row, knows) for sheet in sheets}
        layouts = {sheet: layout for sheet, layout in found.items() if layout}
        if not layouts:
            raise no_header(options.header_row)
        sheet = _choose(layouts)
        layout = _widened(layouts[sheet])
        records = (record for record in sheet.records() if record[0] > layout.number)
        spool = SpooledRows(_filled_down(records, merged) if (merged := sheet.merged()) else records, stack)
    others = ", ".join(other.name for other in layouts if other is not sheet)
    how = {
        "format": form,
        noop("sheet"): msg("%(name)s (not read: %(others)s)", name=sheet.name, others=others)
        if others
        else sheet.name,
    }
    table = Grid(layout, spool.__iter__, options).table(name, spool.progress, how)
    table.sheets = names
    return table


def _even(sheet: Sheet) -> Iterator[Record]:
    """A sheet's row does not end at its last value, as a line of text does."""
    width = 0
    for number, cells in sheet.records():
        width = max(width, len(cells))
        yield number, cells + [""] * (width - len(cells))


def _filled_down(records: Iterator[Record], merged: Merged) -> Iterator[Record]:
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


def _named(sheets: Sequence[Sheet], wanted: str) -> Sheet:
    """A sheet by its name, or else by its place among the tabs."""
    by_place = {str(place): sheet for place, sheet in enumerate((s for s in sheets if s.visible), 1)}
    by_name = {sheet.name.strip().casefold(): sheet for sheet in sheets}
    if sheet := (by_place | by_name).get(wanted.strip().casefold()):
        return sheet
    raise Refused(NO_SHEET(name=quoted(wanted), sheets=", ".join(quoted(s.name) for s in sheets)))


def _choose(layouts: dict[Sheet, Layout]) -> Sheet:
    """The one sheet that fits best. Between equals, a person chooses."""
    merits = {
        sheet: (layout.known > 0, bool(layout.below), layout.known, len(filled(layout.header)) > 1)
        for sheet, layout in layouts.items()
    }
    best = [sheet for sheet, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1:
        listed = ", ".join(quoted(sheet.name) for sheet in best)
        raise Refused(SEVERAL_SHEETS(sheets=listed, names=[sheet.name for sheet in layouts]))
    return best[0]

"""Which sheet of a workbook is the table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from importer.conf import setting
from importer.reading import limits
from importer.reading.cells import quoted
from importer.reading.grid import Grid
from importer.reading.layout import Layout, find_layout, no_header
from importer.reading.options import ReadOptions
from importer.reading.sheets import Merged, Sheet, sheets_of
from importer.reading.source import Content, SpooledRows
from importer.reading.table import Knows, Record, Table, filled
from linking.errors import Refused
from linking.garbage import collecting_rarely
from linking.messages import msg, noop


def read_workbook(content: Content, options: ReadOptions, knows: Knows | None) -> Table:
    try:
        return _read(content, options, knows)
    except Exception as error:
        if isinstance(error, Refused | MemoryError) or getattr(error, "errno", None):
            raise
        text = noop(
            "This is not an XLSX, XLS or ODS workbook, or it is damaged or has a password. Save it as "
            "XLSX or CSV."
        )
        raise Refused(msg(text)) from error


@collecting_rarely()
def _read(content: Content, options: ReadOptions, knows: Knows | None) -> Table:
    form, sheets = sheets_of(content)
    tabs = [sheet for sheet in sheets if sheet.visible]
    wanted = [_named(sheets, tabs, str(options.sheet))] if options.sheet else tabs
    layouts = {one: found for one in wanted if (found := find_layout(_even(one), options.header_row, knows))}
    if not layouts:
        raise no_header(options.header_row)
    sheet = _choose(layouts)
    layout, records = layouts[sheet], _records(sheet, after=layouts[sheet].number)
    width = max((len(cells) for _, cells in layout.below), default=0)
    layout = replace(layout, header=layout.header + [""] * (width - len(layout.header)))
    spool = SpooledRows(
        _filled_down(records, merged) if (merged := sheet.merged()) else records, content.stack
    )
    how = {"format": form, noop("sheet"): sheet.name}
    if others := ", ".join(other.name for other in layouts if other is not sheet):
        how["sheet"] = msg("%(name)s (not read: %(others)s)", name=sheet.name, others=others)
    table = Grid(layout, spool.rows, options).table(content.name, spool.progress, how)
    return replace(table, sheets=[tab.name for tab in tabs])


def _records(sheet: Sheet, after: int = 0) -> Iterator[Record]:
    """The rows that are not blank."""
    longest, widest = setting("MAX_CELL_LENGTH"), setting("MAX_COLUMNS")
    for number, cells in sheet.rows():
        text = "".join(cells)
        if len(text) > longest or len(cells) > widest:
            limits.check_row(number, cells)
        if number > after and text.strip():
            yield number, cells


def _even(sheet: Sheet) -> Iterator[Record]:
    """A sheet's row does not end at its last value, as a line of text does."""
    width = 0
    for number, cells in _records(sheet):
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


def _named(sheets: Sequence[Sheet], tabs: Sequence[Sheet], wanted: str) -> Sheet:
    """A sheet by its name, or else by its place among the tabs."""
    by_place = {str(place): sheet for place, sheet in enumerate(tabs, 1)}
    by_name = {sheet.name.strip().casefold(): sheet for sheet in sheets}
    if sheet := (by_place | by_name).get(wanted.strip().casefold()):
        return sheet
    text = noop("There is no sheet %(name)s. %(option)s takes: %(sheets)s.")
    listed = ", ".join(quoted(sheet.name) for sheet in sheets)
    raise Refused(msg(text, name=quoted(wanted), sheets=listed, option="--sheet"))


def _choose(layouts: dict[Sheet, Layout]) -> Sheet:
    """The one sheet that fits best. Between equals, a person chooses."""
    scores = {
        sheet: (layout.known > 0, bool(layout.below), layout.known, len(filled(layout.header)) > 1)
        for sheet, layout in layouts.items()
    }
    best = [sheet for sheet, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        listed = ", ".join(quoted(sheet.name) for sheet in best)
        text = noop("Several sheets hold a table: %(sheets)s. Choose one with %(option)s.")
        raise Refused(msg(text, sheets=listed, names=[sheet.name for sheet in layouts], option="--sheet"))
    return best[0]

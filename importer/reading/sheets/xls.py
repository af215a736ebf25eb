"""The sheets of an XLS workbook."""

import io
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from importer.reading import limits
from importer.reading.cells import error_cell
from importer.reading.formats import BUILT_IN, serial_cell
from importer.reading.sheets.base import (
    Merged,
    Sheet,
    boolean_cell,
    checked,
    text_cell,
)
from importer.reading.source import Content
from importer.reading.table import Record, extent


def xls_sheets(content: Content) -> list[Sheet]:
    """xlrd holds the file in memory, and a sheet of at most 65,536 rows."""
    import xlrd  # slow to load, and seldom needed

    limits.check("MAX_WORKBOOK_TEXT", content.size)
    book = xlrd.open_workbook(
        file_contents=content.read(0, content.size),
        logfile=io.StringIO(),
        formatting_info=True,
        ragged_rows=True,
    )
    own = {key: one.format_str for key, one in book.format_map.items()}
    formats = [
        own.get(style.format_key) or BUILT_IN.get(style.format_key, "General") for style in book.xf_list
    ]

    def cell(one: Any) -> str:
        if one.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            return serial_cell(one.value, formats[one.xf_index], bool(book.datemode))
        if one.ctype == xlrd.XL_CELL_ERROR:
            return error_cell(xlrd.error_text_from_code[one.value])
        if one.ctype == xlrd.XL_CELL_BOOLEAN:
            return boolean_cell(bool(one.value))
        return text_cell(one.value, formats[one.xf_index]) if one.value else ""

    def records(sheet: Any) -> Iterator[Record]:
        rows = (list(map(cell, row)) for row in sheet.get_rows())
        return checked(enumerate((cells[: extent(cells)] for cells in rows), 1))

    def merged(sheet: Any) -> Merged:
        found: Merged = defaultdict(dict)
        for first, end, at, _ in sheet.merged_cells:
            found[first + 1][at] = end
        return found

    return [Sheet(s.name, not s.visibility, partial(records, s), partial(merged, s)) for s in book.sheets()]

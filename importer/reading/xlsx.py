"""A workbook's sheets as records, through the parts of openpyxl's read-only mode.

That mode whole would trust a sheet's stated size, which some programs get wrong, and show a
formula that was never calculated as a blank.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time, timedelta
from typing import IO, Any
from xml.etree.ElementTree import Element, XMLPullParser
from zipfile import ZipFile

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE, is_datetime
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils.cell import column_index_from_string
from openpyxl.utils.datetime import from_excel
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from importer.conf import setting
from importer.reading import limits
from importer.reading.cells import Broken, Typed, to_cell
from importer.reading.damage import error_cell
from importer.reading.shown import number_cell
from importer.reading.source import BLOCK
from importer.reading.table import Record, is_blank
from linking.errors import Refused

_NS = f"{{{SHEET_MAIN_NS}}}"
_ESCAPE = re.compile(r"_x(00[0-9A-Fa-f]{2}|FFF[EF])_")
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})""")
_LARGEST_INDEX = 16 << 20


class _Archive(ZipFile):
    """openpyxl reads the lists of sheets and styles whole, so each must be of a sane size."""

    def read(self, name: Any, pwd: bytes | None = None) -> bytes:
        with self.open(name) as file:
            part = file.read(_LARGEST_INDEX + 1)
        if len(part) > _LARGEST_INDEX:
            raise Refused(f"The workbook's {name} is too large to read. Save the sheet as CSV.")
        return _without_entities(part)


def _without_entities(xml: bytes) -> bytes:
    """No spreadsheet declares entities, which can unfold far past any size that was checked."""
    if b"<!ENTITY" in xml:
        raise ValueError("entities")
    return xml


class Book:
    """``sheets`` maps each sheet's name to its part of the archive; ``hidden`` names those not shown."""

    def __init__(self, file: IO[bytes]) -> None:
        with _damage():
            reader: Any = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
            self.archive = reader.archive = _Archive(file)
            limits.check_unpacked_size(sum(part.file_size for part in self.archive.infolist()))
            with warnings.catch_warnings(action="ignore"):  # about styles and features that hold no data
                reader.read_manifest()
                reader.read_workbook()
                apply_stylesheet(self.archive, reader.wb)
                found = [pair for pair in reader.parser.find_sheets() if "chartsheet" not in pair[1].Type]
            self.book = reader.wb
            self.sheets: dict[str, str] = {sheet.name: part.target for sheet, part in found}
            self.hidden = {sheet.name for sheet, _ in found if sheet.state != "visible"}
            self.formats = [self._format(style.numFmtId) for style in self.book._cell_styles]
            self.strings = self._strings(reader.package.find(SHARED_STRINGS))

    def records(self, sheet: str) -> Iterator[Record]:
        """The rows that are not blank."""
        parser: Any = WorkSheetParser(None, self.strings, data_only=True)  # type: ignore[arg-type]
        number = 0
        with _damage():
            for row in self._elements(self.sheets[sheet], "sheetData", "row"):
                number, parser.col_counter = int(row.get("r") or number + 1), 0
                cells = self._cells(number, row, parser)
                if not is_blank(cells):
                    yield number, cells

    def merged_down(self, sheet: str) -> dict[int, dict[int, int]]:
        """For cells merged over several rows: the last row, by first row and column position."""
        found: dict[int, dict[int, int]] = {}
        with _damage(), self.archive.open(self.sheets[sheet]) as file:
            text = b""
            while block := file.read(1 << 20):  # they are listed after the rows, which need no parsing here
                text = text[-100:] + block
                for column, first, last in _MERGED.findall(text) if b"mergeCell" in text else ():
                    if int(last) > int(first):
                        position = column_index_from_string(column.decode()) - 1
                        found.setdefault(int(first), {})[position] = int(last)
        return found

    def _cells(self, number: int, row: Element, parser: Any) -> list[str]:
        cells: list[str] = []
        for element in row.iterfind(_NS + "c"):
            parsed = parser.parse_cell(element)
            if cell := self._cell(parsed, element):
                limits.check_columns(number, parsed["column"])
                cells += [""] * (parsed["column"] - len(cells))
                cells[parsed["column"] - 1] = cell
        limits.check_row(number, cells)
        return cells

    def _cell(self, parsed: dict[str, Any], element: Element) -> str:
        value, kind, style = parsed["value"], parsed["data_type"], parsed["style_id"]
        if value is None:
            formula = element.find(_NS + "f")
            if formula is None or (kind == "str" and element.find(_NS + "v") is not None):
                return ""
            cause = "the formula has no saved value; open the workbook and save it again"
            return Broken(f"={formula.text or ''}", cause)
        if kind == "e":
            return error_cell(value)
        if kind == "s":
            return value if element.get("t") == "s" else _unescape(value)
        number_format = self.formats[style] if style < len(self.formats) else "General"
        if kind != "n":
            return Typed(str(value).upper(), value) if kind == "b" else _moment(value, number_format)
        if style in self.book._date_formats:
            return self._date(value, style, number_format)
        return number_cell(value, number_format)

    def _date(self, serial: float, style: int, number_format: str) -> str:
        try:
            value = from_excel(serial, self.book.epoch, timedelta=style in self.book._timedelta_formats)
        except (OverflowError, ValueError):
            return Broken(str(serial), "the cell is formatted as a date, but holds none")
        return _moment(value, number_format)

    def _format(self, number: int) -> str:
        if number < BUILTIN_FORMATS_MAX_SIZE:
            return BUILTIN_FORMATS.get(number, "General")
        return str(self.book._number_formats[number - BUILTIN_FORMATS_MAX_SIZE])

    def _strings(self, part: Any) -> list[str]:
        if part is None:
            return []
        path = part.PartName.lstrip("/")
        if self.archive.getinfo(path).file_size > setting("MAX_WORKBOOK_TEXT"):
            hint = " Save the sheet as CSV."
            raise limits.OverLimit("The workbook's text is more than", "MAX_WORKBOOK_TEXT", "bytes", hint)
        return [_unescape(_text(item)) for item in self._elements(path, "sst", "si")]

    def _elements(self, path: str, outer: str, inner: str) -> Iterator[Element]:
        """Each ``inner`` element of ``outer``, with only one block's worth in memory."""
        parser: Any = XMLPullParser(("start", "end"))
        outer, inner, parent, unused = _NS + outer, _NS + inner, Element(outer), 0
        with self.archive.open(path) as file:
            while block := file.read(BLOCK):
                unused += len(block)
                if unused > setting("MAX_ROW_LENGTH") + 2 * BLOCK:
                    raise limits.OverLimit("A row is longer than", "MAX_ROW_LENGTH", "characters")
                parser.feed(_without_entities(block))
                for event, element in parser.read_events():
                    if element.tag == inner and event == "end":
                        yield element
                        unused = 0
                        parent.clear()
                    elif element.tag == outer:
                        if event == "end":
                            return
                        parent = element
        raise ValueError(f"{path} is cut short")


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except (Refused, MemoryError):
        raise
    except Exception as error:  # a damaged archive can make openpyxl raise nearly anything
        raise Refused("This is not an XLSX workbook, or it is damaged. Save it as XLSX or CSV.") from error


def _text(item: Element) -> str:
    """Plain text, or runs of styled text. A phonetic guide is not part of it."""
    return "".join(t.text or "" for path in (f"{_NS}t", f"{_NS}r/{_NS}t") for t in item.iterfind(path))


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text) if "_x" in text else text


def _moment(value: Any, number_format: str) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value), timedelta(minutes=1))
        text = f"{minutes // 60}:{minutes % 60:02}:{str(seconds)[5:]}"
        return "-" + text if value < timedelta() else text
    if (
        isinstance(value, datetime)
        and value.time() == time()
        and is_datetime(number_format.lower()) == "date"
    ):
        return Typed(str(value.date()), value.date())
    return to_cell(value)

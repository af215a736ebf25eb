"""The sheets of an XLSX, ODS or XLS workbook, as records.

The two XML formats are streamed. openpyxl and calamine would both show a formula that was never
calculated as a blank. The one is also slow, and the other drops the format that makes 501 into 00501.
"""

import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from functools import cache, lru_cache, partial, reduce
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, XMLPullParser, fromstring
from zipfile import ZipFile

from django.utils.dateparse import parse_duration

from importer.conf import setting
from importer.reading import limits
from importer.reading.cells import Typed, error_cell, is_error, unguard
from importer.reading.formats import (
    BUILT_IN,
    boolean_cell,
    moment_cell,
    moment_shown,
    not_calculated,
    number_cell,
    serial_cell,
    text_cell,
)
from importer.reading.source import ZIP, Content, SpooledRows
from importer.reading.table import Record, extent
from linking.errors import Refused
from linking.messages import msg, noop

Merged = dict[int, dict[int, int]]
"""For cells merged over several rows: the last row, by first row and column position."""

_BLOCK = 1 << 13  # a larger one makes more work for the garbage collector
_LARGEST_INDEX = 16 << 20
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})""")
_OFFICE, _TABLE, _TEXT, _STYLE = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "table", "text", "style")
)


@dataclass(frozen=True, eq=False)
class Sheet:
    """``rows()`` gives each row up to its last value."""

    name: str
    visible: bool
    rows: Callable[[], Iterator[Record]]
    merged: Callable[[], Merged]


def sheets_of(content: Content) -> tuple[str, list[Sheet]]:
    """The format's name, and the sheets. A damaged file can make a parser raise nearly anything."""
    if content.read(0, 4) != ZIP:
        return "XLS", _xls_sheets(content)
    if "content.xml" in (archive := content.archive()).namelist():
        return "ODS", _Ods(archive, content.stack).sheets
    return "XLSX", _Xlsx(archive).sheets


def _blocks(archive: ZipFile, path: str, pending: Callable[[], object]) -> Iterator[bytes]:
    """A part's bytes. ``pending`` gives the row being read, so that one without end is refused."""
    longest, row, length = setting("MAX_ROW_LENGTH") + 2 * _BLOCK, None, 0
    with archive.open(path) as file:
        while block := file.read(_BLOCK):
            length = length + len(block) if pending() is row else len(block)
            row = pending()
            if length > longest:
                text = noop("A row is longer than the limit of %(total)s characters (%(setting)s).")
                raise limits.over("MAX_ROW_LENGTH", text=text)
            yield _without_entities(block)


def _without_entities(xml: bytes) -> bytes:
    """No spreadsheet declares entities, which can unfold far past any size that was checked."""
    if b"<!ENTITY" in xml:
        raise ValueError("entities")
    return xml


class _Xlsx:
    """Parts are found by their relationships, and elements in any namespace, as strict OOXML has others."""

    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.paths = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        path = next(path for kind, path in self._related("").values() if kind == "officeDocument")
        book, related = self._whole(path), self._related(path)
        parts = dict(related.values())
        self.ns = book.tag.removesuffix("workbook")
        self.is_1904 = any(one.get("date1904") in ("1", "true") for one in book.iterfind("{*}workbookPr"))
        self.number = lru_cache(maxsize=20_000)(self._number)
        self.formats = self._formats(self._whole(parts["styles"])) if "styles" in parts else {}
        self.strings = self._strings(parts["sharedStrings"]) if "sharedStrings" in parts else []
        self.sheets = []
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            kind, path = related[next(value for key, value in sheet.items() if key.endswith("}id"))]
            if kind == "worksheet":
                name, visible = sheet.attrib["name"], sheet.get("state", "visible") == "visible"
                self.sheets.append(
                    Sheet(name, visible, partial(self._rows, path), partial(self._merged, path))
                )

    def _whole(self, path: str) -> Element:
        if self.archive.getinfo(path).file_size > _LARGEST_INDEX:
            text = noop("The workbook's %(path)s is too large to read. Save the sheet as CSV.")
            raise Refused(msg(text, path=path))
        return fromstring(_without_entities(self.archive.read(path)))

    def _related(self, path: str) -> dict[str, tuple[str, str]]:
        """The kind and path of each part that this one refers to and that is there, by id."""
        folder, name = posixpath.split(path.replace("\\", "/"))
        found = {}
        for link in self._whole(self.paths[posixpath.join(folder, "_rels", f"{name}.rels").lower()]):
            target = posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/").lower()
            if target in self.paths:
                found[link.attrib["Id"]] = posixpath.basename(link.attrib["Type"]), self.paths[target]
        return found

    def _formats(self, styles: Element) -> dict[str, str]:
        """The number format of each style, by the text of a cell's ``s``."""
        own = {int(f.attrib["numFmtId"]): f.get("formatCode", "") for f in styles.iterfind("{*}numFmts/*")}
        ids = (int(style.get("numFmtId") or 0) for style in styles.iterfind("{*}cellXfs/*"))
        return {str(at): own.get(one) or BUILT_IN.get(one, "General") for at, one in enumerate(ids)}

    def _strings(self, path: str) -> list[str]:
        limits.check("MAX_WORKBOOK_TEXT", self.archive.getinfo(path).file_size)
        return list(map(self._text, self._children(path, ".")))

    def _children(self, path: str, parent: str) -> Iterator[Element]:
        """The children of one element, with only a block's worth in memory. This needs no slow events."""
        builder = TreeBuilder()
        top, parser = builder.start("top", {}), XMLParser(target=builder)
        found = Element("none")
        for block in _blocks(self.archive, path, lambda: found.find("*")):  # noqa: B023
            parser.feed(block)
            found = next(top.iterfind(f"*/{parent}"), found)
            yield from found[:-1]  # the last may lack its end
            del found[:-1]
            if len(top) and found in top[0][:-1]:
                break  # what follows, such as a link for each row, may be large
        else:
            parser.close()
        yield from next(top.iterfind(f"*/{parent}"))

    def _rows(self, path: str) -> Iterator[Record]:
        strings, value_tag, number = self.strings, self.ns + "v", 0
        for row in self._children(path, self.ns + "sheetData"):
            number, at = int(row.get("r") or number + 1), -1
            cells: list[str] = []
            for element in row:
                place, kind, value = element.get("r"), element.get("t"), element.findtext(value_tag)
                at = _position(place.rstrip("0123456789")) if place else at + 1
                if kind == "s" and value:
                    cell = strings[int(value)]
                elif value and (kind is None or kind == "n"):
                    cell = self.number(value, element.get("s"))
                else:
                    cell = self._cell(element, kind, value)
                if cell:
                    if cell[0] == "'":
                        cell = text_cell(cell, self.formats.get(element.get("s") or "0", ""))
                    if at == len(cells):
                        cells.append(cell)
                    else:
                        cells += [""] * (at + 1 - len(cells))
                        cells[at] = cell
            yield number, cells

    def _number(self, value: str, style: str | None) -> str:
        return serial_cell(float(value), self.formats.get(style or "0", "General"), self.is_1904)

    def _cell(self, element: Element, kind: str | None, value: str | None) -> str:
        if kind == "inlineStr" and (item := element.find(self.ns + "is")) is not None:
            return self._text(item)
        if not value:
            formula = element.findtext(self.ns + "f")
            if formula is None or (kind == "str" and value is not None):
                return ""
            return not_calculated(f"={formula}")
        if kind == "b":
            return boolean_cell(value in ("1", "true"))
        if kind == "d":
            moment = datetime.fromisoformat(value) if "-" in value else time.fromisoformat(value)
            shows = moment_shown(self.formats.get(element.get("s") or "0", "General"))
            return moment_cell(moment, "T" in value and shows != "date")
        return error_cell(value) if kind == "e" else _unescape(value)

    def _text(self, item: Element) -> str:
        """Plain text, or runs of styled text. A phonetic guide is not part of it."""
        tag = self.ns + "t"
        text = item.findtext(tag) or ""
        if len(item) > 1 or not text:
            text += "".join(run.findtext(tag) or "" for run in item.findall(self.ns + "r"))
        return _unescape(text) if "_x" in text else text

    def _merged(self, path: str) -> Merged:
        found: Merged = defaultdict(dict)
        with self.archive.open(path) as file:
            text = b""
            while block := file.read(1 << 20):  # they are listed after the rows, which need no parsing here
                text = text[-100:] + block
                if b"mergeCell" in text:
                    for column, first, last in _MERGED.findall(text):
                        if int(last) > int(first):
                            found[int(first)][_position(column.decode())] = int(last)
        return found


@cache
def _position(letters: str) -> int:
    """``A`` is 0, and ``AA`` 26."""
    if not re.fullmatch("[A-Za-z]{1,3}", letters):
        raise ValueError(letters)
    return reduce(lambda number, letter: 26 * number + ord(letter) - 64, letters.upper(), 0) - 1


def _unescape(text: str) -> str:
    """``_x2028_`` is that character, and two such escapes may be the halves of one."""
    halves = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text).encode("utf-16", "surrogatepass")
    return halves.decode("utf-16", "surrogatepass")


class _Ods:
    """One part holds all the sheets, so each is kept on disk as it goes by."""

    def __init__(self, archive: ZipFile, stack: ExitStack) -> None:
        self.row: Element | None = None
        self.size = 0
        self.sheets: list[Sheet] = []
        events, hidden = self._events(archive), set()
        for event, element in events:
            if event == "end" and element.find(f"*[@{_TABLE}display='false']") is not None:
                hidden.add(element.get(_STYLE + "name", ""))
            elif event == "start" and element.tag == _TABLE + "table":
                name, style = element.attrib[_TABLE + "name"], element.get(_TABLE + "style-name")
                merged: Merged = defaultdict(dict)
                spool = SpooledRows(self._rows(events, element, merged), stack)
                self.sheets.append(Sheet(name, style not in hidden, spool.rows, merged.copy))

    def _events(self, archive: ZipFile) -> Iterator[tuple[str, Element]]:
        parser: Any = XMLPullParser(("start", "end"))
        for block in _blocks(archive, "content.xml", lambda: self.row):
            parser.feed(block)
            yield from parser.read_events()
        parser.close()

    def _rows(
        self, events: Iterator[tuple[str, Element]], table: Element, merged: Merged
    ) -> Iterator[Record]:
        number, parents = 1, [table]
        for event, element in events:
            if event == "start":
                parents.append(element)
            elif parents.pop() is table:
                return
            elif element.tag == _TABLE + "table-row":
                self.row, count = element, int(element.get(_TABLE + "number-rows-repeated", 1))
                cells = self._cells(number, element, merged)
                self.size += count * (len(cells) + sum(map(len, cells)))  # repeats unpack too
                limits.check("MAX_UNPACKED_SIZE", self.size)
                yield from ((number + n, cells.copy()) for n in range(count if cells else 0))
                number += count
                parents[-1].remove(element)

    def _cells(self, number: int, row: Element, merged: Merged) -> list[str]:
        cells: list[str] = []
        at = 0
        for element in row:
            count = int(element.get(_TABLE + "number-columns-repeated", 1))
            if element.tag == _TABLE + "table-cell" and (cell := _ods_cell(element)):
                limits.check("MAX_COLUMNS", at + count, number)
                cells += [""] * (at - len(cells)) + [cell] * count
                if (span := int(element.get(_TABLE + "number-rows-spanned", 1))) > 1:
                    merged[number][at] = number + span - 1
            at += count
        return cells


def _ods_cell(element: Element) -> str:
    kind, formula = element.get(_OFFICE + "value-type"), element.get(_TABLE + "formula")
    paragraphs = element.findall(_TEXT + "p")
    shown = "\n".join(map(_ods_text, paragraphs))
    if formula and (is_error(shown) or "error" in element.attrib.values()):
        return error_cell(shown)
    if kind in ("float", "currency", "percentage"):
        return _ods_number(float(element.attrib[_OFFICE + "value"]), shown)
    if kind == "boolean":
        return boolean_cell(element.get(_OFFICE + "boolean-value") == "true")
    if kind == "date":
        return moment_cell(datetime.fromisoformat(element.attrib[_OFFICE + "date-value"]), ":" in shown)
    if kind == "time" and (length := parse_duration(element.attrib[_OFFICE + "time-value"])) is not None:
        return moment_cell(length if length.days else (datetime.min + length).time(), True)
    if formula and not (kind or paragraphs):
        return not_calculated(formula)
    return unguard(shown or element.get(_OFFICE + "string-value", ""))


def _ods_text(element: Element) -> str:
    if element.tag == _TEXT + "s":
        return " " * min(int(element.get(_TEXT + "c", 1)), setting("MAX_CELL_LENGTH") + 1)
    own = {_TEXT + "tab": "\t", _TEXT + "line-break": "\n"}.get(element.tag) or element.text or ""
    return own + "".join(_ods_text(inner) + (inner.tail or "") for inner in element)


def _ods_number(number: float, shown: str) -> str:
    """ODS saves the text as shown, but in its writer's language. Only its zeros and its mask are kept."""
    cell = number_cell(number, "0%" if "%" in shown else "General")
    if not isinstance(cell, Typed) or "%" in shown:
        return cell
    digits, own = (re.sub(r"\D", "", text) for text in (shown, cell))
    if digits.lstrip("0") == own and re.fullmatch(r"[\w(+][\w()+ -]*", shown, re.ASCII):
        return Typed(shown, cell.value)
    places = len(cell.partition(".")[2]) + len(digits) - len(own)
    is_padded = digits != own and digits == own.ljust(len(digits), "0")
    return Typed(f"{Decimal(cell.value):.{places}f}", cell.value) if is_padded else cell


def _xls_sheets(content: Content) -> list[Sheet]:
    """xlrd holds the file in memory, and a sheet of at most 65,536 rows."""
    import xlrd  # slow to load, and seldom needed

    limits.check("MAX_WORKBOOK_TEXT", content.size)
    whole, unread_log = content.read(0, content.size), io.StringIO()
    book = xlrd.open_workbook(file_contents=whole, logfile=unread_log, formatting_info=True, ragged_rows=True)
    own = {key: one.format_str for key, one in book.format_map.items()}
    formats = [own.get(one.format_key) or BUILT_IN.get(one.format_key, "General") for one in book.xf_list]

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
        return enumerate((cells[: extent(cells)] for cells in rows), 1)

    def merged(sheet: Any) -> Merged:
        found: Merged = defaultdict(dict)
        for first, end, at, _ in sheet.merged_cells:
            found[first + 1][at] = end
        return found

    return [Sheet(s.name, not s.visibility, partial(records, s), partial(merged, s)) for s in book.sheets()]

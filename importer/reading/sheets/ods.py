"""The sheets of an ODS workbook."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from decimal import Decimal
from typing import Any
from xml.etree.ElementTree import Element, XMLPullParser
from zipfile import ZipFile

from django.utils.dateparse import parse_duration

from importer.conf import setting
from importer.reading import limits
from importer.reading.cells import Typed, error_cell, is_error, unguard
from importer.reading.formats import moment_cell, number_cell
from importer.reading.sheets.base import Merged, Sheet, blocks, boolean_cell, checked, not_calculated
from importer.reading.source import SpooledRows
from importer.reading.table import Record

_OFFICE, _TABLE, _TEXT, _STYLE = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "table", "text", "style")
)


class Ods:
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
                name, visible = (
                    element.attrib[_TABLE + "name"],
                    element.get(_TABLE + "style-name") not in hidden,
                )
                merged: Merged = defaultdict(dict)
                spool = SpooledRows(checked(self._rows(events, element, merged)), stack)
                self.sheets.append(Sheet(name, visible, spool.__iter__, merged.copy))

    def _events(self, archive: ZipFile) -> Iterator[tuple[str, Element]]:
        parser: Any = XMLPullParser(("start", "end"))
        for block in blocks(archive, "content.xml", lambda: self.row):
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
            if element.tag == _TABLE + "table-cell" and (cell := _cell(element)):
                limits.check("MAX_COLUMNS", at + count, number)
                cells += [""] * (at - len(cells)) + [cell] * count
                if (span := int(element.get(_TABLE + "number-rows-spanned", 1))) > 1:
                    merged[number][at] = number + span - 1
            at += count
        return cells


def _cell(element: Element) -> str:
    kind, formula = element.get(_OFFICE + "value-type"), element.get(_TABLE + "formula")
    paragraphs = element.findall(_TEXT + "p")
    shown = "\n".join(map(_text, paragraphs))
    if formula and (is_error(shown) or "error" in element.attrib.values()):
        return error_cell(shown)
    if kind in ("float", "currency", "percentage"):
        return _number(float(element.attrib[_OFFICE + "value"]), shown)
    if kind == "boolean":
        return boolean_cell(element.get(_OFFICE + "boolean-value") == "true")
    if kind == "date":
        return moment_cell(datetime.fromisoformat(element.attrib[_OFFICE + "date-value"]), ":" in shown)
    if kind == "time" and (length := parse_duration(element.attrib[_OFFICE + "time-value"])) is not None:
        return moment_cell(length if length.days else (datetime.min + length).time(), True)
    if formula and not (kind or paragraphs):
        return not_calculated(formula)
    return unguard(shown or element.get(_OFFICE + "string-value", ""))


def _text(element: Element) -> str:
    if element.tag == _TEXT + "s":
        return " " * min(int(element.get(_TEXT + "c", 1)), setting("MAX_CELL_LENGTH") + 1)
    own = {_TEXT + "tab": "\t", _TEXT + "line-break": "\n"}.get(element.tag) or element.text or ""
    return own + "".join(_text(inner) + (inner.tail or "") for inner in element)


def _number(number: float, shown: str) -> str:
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

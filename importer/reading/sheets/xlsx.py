"""The sheets of an XLSX workbook."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, time
from functools import cache, lru_cache, partial, reduce
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, fromstring
from zipfile import ZipFile

from importer.reading import limits
from importer.reading.cells import error_cell
from importer.reading.formats import BUILT_IN, moment_cell, moment_shown, serial_cell
from importer.reading.sheets.base import (
    Merged,
    Sheet,
    blocks,
    boolean_cell,
    checked,
    not_calculated,
    text_cell,
    without_entities,
)
from importer.reading.table import Record
from linking.errors import Refused
from linking.messages import msg

_LARGEST_INDEX = 16 << 20
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})""")


class Xlsx:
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
                reading = partial(self._records, path), partial(self._merged, path)
                self.sheets.append(
                    Sheet(sheet.attrib["name"], sheet.get("state", "visible") == "visible", *reading)
                )

    def _whole(self, path: str) -> Element:
        if self.archive.getinfo(path).file_size > _LARGEST_INDEX:
            raise Refused(
                msg("The workbook's %(path)s is too large to read. Save the sheet as CSV.", path=path)
            )
        return fromstring(without_entities(self.archive.read(path)))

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
        for block in blocks(self.archive, path, lambda: found.find("*")):  # noqa: B023
            parser.feed(block)
            found = next(top.iterfind(f"*/{parent}"), found)
            yield from found[:-1]  # the last may lack its end
            del found[:-1]
            if len(top) and found in top[0][:-1]:
                break  # what follows, such as a link for each row, may be large
        else:
            parser.close()
        yield from next(top.iterfind(f"*/{parent}"))

    def _records(self, path: str) -> Iterator[Record]:
        return checked(self._rows(path))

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
                for column, first, last in _MERGED.findall(text) if b"mergeCell" in text else ():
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

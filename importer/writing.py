"""Writing tables that are safe to open in a spreadsheet, and that ``open_table`` reads back exactly."""

import csv
import io
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from decimal import Decimal
from html import escape
from itertools import chain
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

from importer.reading.cells import Absent, Broken, Null, Typed, guard, is_error, json_text, to_cell
from importer.reading.formats import number_cell
from linking.errors import Refused
from linking.messages import Message, msg, noop

PathLike = str | os.PathLike[str]
Rows = Iterable[Sequence[str]]

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl")
_MISLEADING = re.compile(r"[;\t|,]|^[\s\[{<%\ufeff]|^sep=|^PK", re.IGNORECASE)
_LONG_FLOAT = re.compile(r"-?(?:[1-9]\d{15,99}(?:\.0)?|[1-9](?:\.\d+)?[eE]\+(?:1[5-9]|[2-9]\d))")

_SHEET_ROWS, _SHEET_CELL = 1_048_576, 32_767
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_is_plain_text = re.compile(r"(?! )[ !-%'-;=?-^`-\ud7ff]{1,9999}(?<! )").fullmatch  # with nothing to escape
_NUMBER_FORMATS = [f"{0:.{places}f}{sign}" for places in range(7) for sign in ("", "%")]  # 0, 0%, 0.0 and on
_FORMATS = ("@", "yyyy-mm-dd h:mm:ss", "yyyy-mm-dd", "h:mm:ss", *_NUMBER_FORMATS)  # the styles from 1


@dataclass(frozen=True)
class Style:
    """How CSV is written. ``for_spreadsheet`` also guards digits such as ``007``."""

    separator: str = ","
    for_spreadsheet: bool = False
    byte_order_mark: bool = False
    raw: bool = False


_PLAIN = Style()


def check_writable(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work is done, a path that ``write_table`` cannot or must not write."""
    target = Path(path)
    if target.suffix.lower() not in _SUFFIXES:
        text = noop("Cannot write %(path)s: its name must end in one of %(writers)s.")
    elif not os.path.isdir(target.parent):
        text = noop("Cannot write %(path)s: there is no folder %(parent)s.")
    elif os.path.isdir(target):
        text = noop("Cannot write %(path)s: it is a folder.")
    elif not os.access(target.parent, os.W_OK):
        text = noop("Cannot write %(path)s: no permission to write in %(parent)s.")
    elif os.path.exists(target) and any(os.path.exists(other) and target.samefile(other) for other in inputs):
        text = noop("Cannot write %(path)s: it is one of the files being read.")
    else:
        return
    raise Refused(Message(text, {"path": path, "parent": target.parent, "writers": ", ".join(_SUFFIXES)}))


def write_table(
    path: PathLike, header: Sequence[str], rows: Rows, style: Style = _PLAIN, *, raw: bool = False
) -> None:
    """Write the format that the extension names. The file appears whole or not at all.

    ``raw`` leaves the formula guard off CSV and TSV cells.
    """
    check_writable(path)
    suffix = Path(path).suffix.lower()
    with replacing(path) as file:
        if suffix == ".xlsx":
            write_xlsx(file, header, (list(map(_native, cells)) for cells in rows))
            return
        if suffix == ".json":
            items = ((",\n" if at else "\n") + text for at, text in enumerate(_objects(header, rows)))
            parts: Iterable[str] = chain("[", items, "\n]\n")
        elif suffix == ".jsonl":
            parts = (text + "\n" for text in _objects(header, rows))
        else:
            style = replace(style, raw=raw, separator="\t" if suffix == ".tsv" else style.separator)
            parts = chain("\ufeff" if style.byte_order_mark else "", csv_lines(header, rows, style))
        file.writelines(part.encode(errors="backslashreplace") for part in parts)


def csv_lines(header: Sequence[str], rows: Rows, style: Style = _PLAIN) -> Iterator[str]:
    """A CSV file line by line, for a ``StreamingHttpResponse``."""
    line = io.StringIO()
    plain, quoting = (
        csv.writer(line, delimiter=style.separator, quoting=q) for q in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    )

    def text(writer: Any, cells: Sequence[str]) -> str:
        line.seek(0)
        line.truncate()
        writer.writerow(cells if style.raw else [guard(c, keep_digits=style.for_spreadsheet) for c in cells])
        return line.getvalue()

    # Quotes keep a reader from taking other punctuation for the separator.
    yield text(quoting if any(map(_MISLEADING.search, header)) else plain, header)
    for cells in rows:
        yield text(quoting if len(header) == 1 and _MISLEADING.search("".join(cells)) else plain, cells)


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file to write, which takes the place of ``path`` once it is whole."""
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    except OSError as error:
        raise Refused(
            msg("Cannot write %(path)s: %(cause)s.", path=path, cause=error.strerror or error)
        ) from error
    finally:
        draft.unlink(missing_ok=True)


def _objects(header: Sequence[str], rows: Rows) -> Iterator[str]:
    keys = _keys(header, len(header))
    for cells in rows:
        if len(cells) > len(keys):
            keys = _keys(header, len(cells))
        pairs = zip(keys, cells, strict=False)
        yield json_text({key: _json_value(cell) for key, cell in pairs if not isinstance(cell, Absent)})


def _json_value(cell: str) -> Any:
    if isinstance(cell, Typed):
        return cell.value
    if isinstance(cell, Null):
        return None
    return Decimal(cell) if _is_long_float(cell) and "E" in str(Decimal(cell)) else cell


def _is_long_float(cell: str) -> bool:
    """A number whose last digits are lost. As text it would pass for a good value."""
    return isinstance(cell, Broken) and bool(_LONG_FLOAT.fullmatch(cell))


def _keys(header: Sequence[str], count: int) -> list[str]:
    """A key for each cell, even where the header repeats a name or has none."""
    keys: dict[str, None] = {}
    for at in range(count):
        key = header[at] if at < len(header) else f"column {at + 1}"
        while key in keys or (at < len(header) and header.index(header[at]) < at and key in header):
            key = f"{key} (column {at + 1})".lstrip()
        keys[key] = None
    return list(keys)


def write_xlsx(file: IO[bytes], header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A workbook of one sheet. Whatever a sheet cannot hold as a number, date or boolean is text.

    openpyxl makes the workbook, but not its rows, which would take it ten times as long.
    """
    from openpyxl import Workbook

    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title = "Sheet1"
    for style, number_format in enumerate(_FORMATS, 1):
        sheet.cell(1, style).number_format = number_format
    book.save(empty := io.BytesIO())
    with NamedTemporaryFile("w", encoding="utf-8") as xml, ZipFile(empty) as parts:
        xml.writelines(_sheet_xml(chain([header], rows)))
        xml.flush()
        with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for name in parts.namelist():
                if name == "xl/worksheets/sheet1.xml":
                    archive.write(xml.name, name)
                else:
                    archive.writestr(name, parts.read(name))


def _sheet_xml(rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    from openpyxl.utils import get_column_letter

    yield '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>'
    for number, row in enumerate(rows, 1):
        if number > _SHEET_ROWS:
            raise Refused(msg("A sheet holds only %(count)s rows. Write CSV instead.", count=_SHEET_ROWS))
        cells = [
            f'<c r="{get_column_letter(at)}{number}"{_cell_xml(value, number)}</c>'
            for at, value in enumerate(row, 1)
        ]
        yield f'<row r="{number}">{"".join(cells)}</row>'
    yield "</sheetData></worksheet>"


def _cell_xml(value: Any, number: int) -> str:
    """A cell's further attributes, and its content. ``number`` is its row's."""
    if type(value) is str and _is_plain_text(value):
        return f' s="1" t="inlineStr"><is><t>{value}</t></is>'
    if isinstance(value, bool):
        return f' t="b"><v>{value:d}</v>'
    if isinstance(value, int | float | Decimal) and (exact := Decimal(str(value))).is_finite():
        value = _digits(exact)
        if not exact or (-15 < exact.adjusted() < 15 and len(value.replace(".", "").strip("-0")) <= 15):
            return f"><v>{value}</v>"
    if isinstance(value, Typed) and (xml := _formatted_xml(value)):
        return xml
    if isinstance(value, date | time) and (xml := _moment_xml(value)):
        return xml
    if isinstance(value, Broken) and is_error(value.strip()):
        return f' t="e"><v>{value.strip()}</v>'
    if _is_long_float(value) and Decimal(f"{float(value):.16g}") == Decimal(value):
        return f"><v>{value}</v>"
    text = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", to_cell(value))
    if len(text) > _SHEET_CELL:
        too_long = noop("Row %(number)s has a cell of more than %(count)s characters. Write CSV instead.")
        raise Refused(msg(too_long, number=number, count=_SHEET_CELL))
    return f' s="1" t="inlineStr"><is><t xml:space="preserve">{escape(text)}</t></is>' if text else ">"


def _formatted_xml(cell: Typed) -> str | None:
    """A number such as ``12.50`` or ``19%``, with the format that shows it so."""
    number_format = "0" + re.sub(r"\d", "0", cell.lstrip("-0123456789"))
    if type(cell.value) not in (int, Decimal) or number_format not in _NUMBER_FORMATS:
        return None
    back = number_cell(float(Decimal(cell.value)), number_format)
    if not isinstance(back, Typed) or (back, back.value) != (cell, cell.value):
        return None
    return f' s="{_FORMATS.index(number_format) + 1}"><v>{back.value}</v>'


def _moment_xml(moment: date | time) -> str | None:
    """A sheet counts the days since 1900. It has no earlier ones, and no time zones."""
    from openpyxl.utils.datetime import to_excel

    if getattr(moment, "tzinfo", None) or getattr(moment, "year", 2000) <= 1900:
        return None
    if isinstance(moment, datetime | time):  # rounded to milliseconds, 23:59:59.999999 would be the next day
        moment = moment.replace(microsecond=moment.microsecond // 1000 * 1000)
    style = 2 if isinstance(moment, datetime) else 3 if isinstance(moment, date) else 4
    return f' s="{style}"><v>{to_excel(moment)}</v>'  # type: ignore[no-untyped-call]


def _digits(number: Decimal) -> str:
    text = f"{number:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _native(cell: str) -> Any:
    """The cell's value, if that reads back as the same text: 12.5 does, and 00501 does not."""
    value = cell.value if isinstance(cell, Typed) else None
    if isinstance(value, int | Decimal):
        shown = str(value).upper() if isinstance(value, bool) else _digits(Decimal(value))
        return value if cell == shown else cell
    return value if isinstance(value, date | time) and cell == str(value) else cell

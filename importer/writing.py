"""Writing tables that are safe to open in a spreadsheet, and that ``open_table`` reads back exactly."""

import codecs
import csv
import io
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from importer.reading.cells import Absent, Broken, Null, Typed, guard, is_error, json_text
from importer.reading.formats import number_cell
from linking.errors import Refused
from linking.messages import Message, msg, noop

PathLike = str | os.PathLike[str]
Rows = Iterable[Sequence[str]]

_MISLEADING = re.compile(r"[;\t|,]|^[\s\[{<%\ufeff]|^sep=|^PK", re.IGNORECASE)
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_LONG_FLOAT = re.compile(r"-?(?:[1-9]\d{15,99}(?:\.0)?|[1-9](?:\.\d+)?[eE]\+(?:1[5-9]|[2-9]\d))")
_SHEET_ROWS, _SHEET_CELL = 1_048_576, 32_767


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
    if target.suffix.lower() not in _WRITERS:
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
    raise Refused(Message(text, {"path": path, "parent": target.parent, "writers": ", ".join(_WRITERS)}))


def write_table(
    path: PathLike, header: Sequence[str], rows: Rows, style: Style = _PLAIN, *, raw: bool = False
) -> None:
    """Write the format that the extension names. The file appears whole or not at all.

    ``raw`` leaves the formula guard off CSV and TSV cells.
    """
    check_writable(path)
    with replacing(path) as file:
        _WRITERS[Path(path).suffix.lower()](file, header, rows, replace(style, raw=raw))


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


def _write_csv(file: IO[bytes], header: Sequence[str], rows: Rows, style: Style) -> None:
    file.write(codecs.BOM_UTF8 if style.byte_order_mark else b"")
    _write_text(file, csv_lines(header, rows, style))


def _write_tsv(file: IO[bytes], header: Sequence[str], rows: Rows, style: Style) -> None:
    _write_csv(file, header, rows, replace(style, separator="\t"))


def _write_json(file: IO[bytes], header: Sequence[str], rows: Rows, style: Style) -> None:
    file.write(b"[")
    _write_text(file, (("," if at else "") + "\n" + text for at, text in enumerate(_objects(header, rows))))
    file.write(b"\n]\n")


def _write_json_lines(file: IO[bytes], header: Sequence[str], rows: Rows, style: Style) -> None:
    _write_text(file, (text + "\n" for text in _objects(header, rows)))


def _write_text(file: IO[bytes], parts: Iterable[str]) -> None:
    file.writelines(part.encode(errors="backslashreplace") for part in parts)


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


def write_xlsx(file: IO[bytes], header: Sequence[str], rows: Rows, style: Style = _PLAIN) -> None:
    """A workbook of one sheet, with text stored as text."""
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")
    try:
        sheet.append([_sheet_cell(sheet, 1, cell) for cell in header])
        for number, cells in enumerate(rows, 2):
            if number > _SHEET_ROWS:
                raise Refused(msg("A sheet holds only %(count)s rows. Write CSV instead.", count=_SHEET_ROWS))
            row = [_sheet_cell(sheet, number, cell) for cell in cells]
            if row and row[-1] is None:
                row[-1] = _text_cell(sheet, None)  # tablib refuses a row that is shorter than the header
            sheet.append(row)
    finally:
        book.save(file)  # also after a failure, since only this removes openpyxl's own temporary file


def _sheet_cell(sheet: Any, number: int, text: str) -> Any:
    if not text:
        return None
    if isinstance(text, Typed) and _is_kept_by_a_sheet(text):
        return text.value
    if isinstance(text, Broken) and is_error(text.strip()):
        return _text_cell(sheet, str(text).strip(), data_type="e")
    if _is_long_float(text) and Decimal(f"{float(text):.16g}") == Decimal(text):
        return float(text)
    escaped = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    if len(escaped) > _SHEET_CELL:
        raise Refused(
            msg(
                "Row %(number)s has a cell of more than %(count)s characters. Write CSV instead.",
                number=number,
                count=_SHEET_CELL,
            )
        )
    return _text_cell(sheet, str(escaped))


def _text_cell(sheet: Any, text: str | None, data_type: str = "s") -> Any:
    from openpyxl.cell import WriteOnlyCell

    cell = WriteOnlyCell(sheet, text)
    if text:
        cell.data_type = data_type  # or openpyxl would decide by what the text starts with
    cell.number_format = "@"
    return cell


def _is_kept_by_a_sheet(cell: Typed) -> bool:
    """Whether the native value reads back as the same text: 12.5 does, and 00501 does not."""
    value = cell.value
    if isinstance(value, bool):
        return cell == str(value).upper()
    if isinstance(value, datetime | time):
        return cell == str(value) and not value.tzinfo and getattr(value, "year", 2000) > 1900
    if isinstance(value, date):
        return cell == str(value) and len(cell) == len("2026-01-31") and value.year > 1900
    return isinstance(value, int | Decimal) and cell == _as_shown(value)


def _as_shown(number: int | Decimal) -> str | None:
    return (
        number_cell(float(number), "General") if not number or -15 < Decimal(number).adjusted() < 15 else None
    )


_WRITERS: dict[str, Callable[[IO[bytes], Sequence[str], Rows, Style], None]] = {
    ".csv": _write_csv,
    ".tsv": _write_tsv,
    ".xlsx": write_xlsx,
    ".json": _write_json,
    ".jsonl": _write_json_lines,
}

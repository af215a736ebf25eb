"""A run's rejected rows as a table, ready to mend and import again.

The cells are written as they came. What the first file knew about one, and its text alone does not
tell, is noted after the cause: ``[city: '#N/A' means no value]``, ``[on: '01/02/2026' means 2026-02-01]``.
A note holds for as long as the cell is not mended. The conventions of the run, such as
``[on: --date-order dmy]``, hold for mended cells too.
"""

import json
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from datetime import datetime
from decimal import Decimal
from typing import Any

from importer.models import Note, Run, Source
from importer.options import Options
from importer.reading import Broken, Kind, ReadOptions, Table, Typed, header_key, load_cells, parser
from importer.reading.cells import ABSENT, Absent, Verbatim, is_nested, quoted
from importer.reading.options import CHOICES, SEPARATOR_NAMES, flag
from importer.reading.table import Row, is_blank
from importer.reading.totals import is_no_record, why_no_record
from importer.reading.values import options_of
from importer.runs.arguments import resource_of
from importer.writing import Style
from linking import db
from linking.errors import Refused
from linking.messages import msg
from linking.sealing import PREFIX

ROW, CAUSE, FILE = "_row", "_cause", "_file"
NO_VALUE, NOT_GIVEN, A_LIST = "no value", "not given", "a list"
# The options about the first file's own shape, or about all of its rows. The cells of --set are written.
NOT_AGAIN = {"reading", "encoding", "delimiter", "quotes", "sheet", "skip_last"}
NOT_AGAIN |= {"dry_run", "snapshot", "max_retire", "set"}

Place = tuple[str, int]


def rejected_rows(run: Run) -> tuple[list[str], Iterator[list[str]], Style]:
    """The header, rows and style for ``write_table``. Several files are aligned by their columns."""
    sources = {source.position: source for source in db.rows_of(Source).filter(run=run)}
    columns: dict[Place, str] = {}
    places = {position: _places(source, columns) for position, source in sources.items()}
    used = {places[position][at] for position, source in sources.items() for at in source.columns.values()}
    clearable = [place for place in columns if place in used and run.options.get("blank") == "clear"]

    text_columns = _text_columns(run)

    def line(note: Note) -> list[str]:
        source, cells, own = sources[note.file], load_cells(note.cells), places[note.file]
        aligned = dict(zip(own, _kept_verbatim(source, cells, text_columns), strict=False))
        names = [columns[place] for place in own]
        lacking = [columns[place] for place in clearable if isinstance(aligned.get(place, ABSENT), Absent)]
        cause = " ".join([note.causes, *_notes(source, _unusable(note, source, cells), names)])
        cause += "".join(f" {_opening(name, '')}{NOT_GIVEN}]" for name in lacking)
        ours = [*([source.name] if len(sources) > 1 else []), str(note.number), cause]
        # Surplus cells stay beyond the header, so the row is rejected again until it is mended.
        surplus = cells[len(own) :]
        surplus = ["(a blank cell)"] if surplus and is_blank(surplus) else surplus
        return [*(aligned.get(place, "") for place in columns), *ours, *surplus]

    notes = db.rows_of(Note).filter(run=run, kind=Note.Kind.REJECTED).order_by("file", "number")
    header = [*columns.values(), *([FILE] if len(sources) > 1 else []), ROW, CAUSE]
    # Excel misreads UTF-8 that has no byte order mark. Stored cells are JSON, with escapes beyond ASCII.
    needs_mark = not "".join(header).isascii() or notes.filter(cells__regex=rf"\\u|^{PREFIX}").exists()
    named = {name: mark for mark, name in SEPARATOR_NAMES.items() if mark != " "}
    separator = next((named.get(source.how.get("separator"), ",") for source in sources.values()), ",")
    return header, map(line, notes.iterator()), Style(separator, True, needs_mark)


def command_for_rejects(given: Mapping[str, Any]) -> str:
    """From ``import_file``'s parsed arguments, the command that reads its rejected rows as it read them."""
    path = f"./{given['rejects']}" if str(given["rejects"]).startswith("-") else given["rejects"]
    words, usual = ["manage.py", "import_file", given["resource"], path], Options()
    names = (one.name for one in (*fields(Options), *fields(ReadOptions)) if one.name not in NOT_AGAIN)
    for name in (*names, "by", "settings", "pythonpath"):
        value = 1 if name == "header_row" and given[name] is not None else given[name]
        if value is True:
            words.append(flag(name))
        elif value and value != getattr(usual, name, None):
            words += [
                f"{flag(name)}={one}" for one in (value if isinstance(value, list | tuple) else [value])
            ]
    return shlex.join(map(str, words))


def _text_columns(run: Run) -> set[str]:
    try:
        return resource_of(run).text_columns()
    except Refused:  # its rows can still be had
        return set()


def _kept_verbatim(source: Source, cells: list[str], text_columns: set[str]) -> list[str]:
    """A spreadsheet must leave text alone, and a cell that other settings would read as another value."""
    kept = list(cells)
    for column, at in source.columns.items():
        is_plain = at < len(cells) and type(cells[at]) is str
        if is_plain and (column in text_columns or _meaning(cells[at], source.conventions.get(column))):
            kept[at] = Verbatim(cells[at])
    return kept


def read_back(table: Table) -> Table:
    """If this is a file of rejected rows, take our columns off it, and apply their notes."""
    header, read = table.header, table.read
    if ROW not in header or CAUSE not in header:
        return table
    cause = header.index(CAUSE)
    surplus = [at for at in range(cause + 1, len(header)) if header[at].strip() in ("", f"column {at + 1}")]
    own = [at for at, name in enumerate(header) if name not in (ROW, CAUSE, FILE) and at not in surplus]
    names = [header[at] for at in own]

    def rows() -> Iterator[Row]:
        for number, cells, problem in read():
            extra = [cell for cell in (*(cells[at] for at in surplus), *cells[len(header) :]) if cell.strip()]
            mine = [_as_noted(header[at], cells[at], cells[cause]) for at in own]
            if extra:
                problem = msg(
                    "too many cells: %(cell)s stands after %(column)s", cell=quoted(extra[0]), column=CAUSE
                )
            elif not problem or is_no_record(problem):  # clearing the cause says that Total is a record
                before = None if flag("skip_last") in cells[cause] else ()
                problem = why_no_record(mine, names, before) if cells[cause].strip() else None
            if problem or not is_blank(mine):
                yield number, mine + extra, problem

    table.conventions.update(_noted_conventions(names, (cells[cause] for _, cells, _ in read())))
    table.header, table.read = names, rows
    return table


def _noted_conventions(names: Sequence[str], causes: Iterable[str]) -> dict[int, str]:
    """By column position. A column has none if its rows come from files that differ in it."""
    found: dict[int, set[str]] = {}
    for cause in causes:
        if ": --" in cause:
            for at, name in enumerate(names):
                if flags := cause.partition(f"[{name}: --")[2].partition("]")[0]:
                    found.setdefault(at, set()).add(" ".join(word.lstrip("-") for word in flags.split()))
    return {at: words.pop() for at, words in found.items() if len(words) == 1}


def _places(source: Source, columns: dict[Place, str]) -> list[Place]:
    """Two files may have two names for one field."""
    fields = {at: name for name, at in source.columns.items()}
    seen: Counter[str] = Counter()
    places = []
    for at, cell in enumerate(source.header):
        name = header_key(fields.get(at, cell))
        seen[name] += 1
        places.append((name, seen[name]))
        columns.setdefault(places[-1], cell)
    return places


def _unusable(note: Note, source: Source, cells: Sequence[str]) -> list[str]:
    """In a CSV file, a JSON object that rejected its row would pass for text."""
    failed = {error["column"] for error in note.data["errors"]}
    return [
        Broken(cell, "") if is_nested(cell) and name.strip() in failed else cell
        for name, cell in zip(source.header, cells, strict=False)
    ]


def _notes(source: Source, cells: Sequence[str], header: Sequence[str]) -> Iterator[str]:
    for column, at in sorted(source.columns.items(), key=lambda item: item[1]):
        if at < len(cells) and (meaning := _meaning(cells[at], source.conventions.get(column))) is not None:
            yield f"{_opening(header[at], cells[at])}{meaning}]"
        how = options_of(source.conventions.get(column))
        flags = [f"{flag(name)} {word}" for name in CHOICES if (word := getattr(how, name))]
        if flags := flags + ([flag("round")] if how.round else []):
            yield f"[{header[at]}: {' '.join(flags)}]"


def _opening(column: str, cell: str) -> str:
    return f"[{column}: {quoted(cell)} means "


def _meaning(cell: str, convention: str | None) -> Any:
    """None where the text says it all."""
    if isinstance(cell, Broken):
        return NO_VALUE
    if isinstance(cell, Typed):
        if isinstance(cell.value, list) and len(cell.value) < 2:
            return A_LIST
        is_fraction = type(cell.value) is Decimal and cell.value != int(cell.value)
        return cell.value if is_fraction and _read("decimal", None, str(cell)) != cell.value else None
    kind: Kind = "decimal" if options_of(convention).decimal else "datetime"
    value = _read(kind, convention, cell) if convention else None
    if value is None or _read(kind, None, cell) == value:
        return None
    return str(value).removesuffix(" 00:00:00")


def _read(kind: Kind, convention: str | None, text: str) -> Any:
    with suppress(ValueError):
        return parser(kind, convention)(text.strip()) if text.strip() else None
    return None


def _as_noted(column: str, cell: str, cause: str) -> str:
    meaning = cause.partition(_opening(column, cell))[2].partition("]")[0]
    if meaning == NO_VALUE:
        return Broken(
            cell,
            msg("the first file had no usable value here; mend the cell, or clear %(column)s", column=CAUSE),
        )
    if meaning == NOT_GIVEN:
        return ABSENT
    if meaning and type(cell) is str:
        with suppress(ValueError, ArithmeticError):
            if meaning == A_LIST:
                return Typed(cell, json.loads(cell, parse_float=Decimal))
            return Typed(cell, datetime.fromisoformat(meaning) if meaning[4:5] == "-" else Decimal(meaning))
    return cell

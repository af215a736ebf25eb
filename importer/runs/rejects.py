"""A run's rejected rows as a table, ready to mend and import again.

The cells are written as they came. What the first file knew about one, and its text alone does not
tell, is noted after the cause: ``[city: '#N/A' means no value]``, ``[on: '01/02/2026' means 2026-02-01]``.
A note holds for as long as the cell is not mended.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

from importer.models import Note, Run, Source
from importer.reading import Broken, Kind, Table, Typed, header_key, load_cells, parser
from importer.reading.cells import ABSENT, Absent, is_nested, quoted
from importer.reading.options import DECIMAL_MARKS
from importer.reading.table import Row, is_blank
from linking import db

ROW, CAUSE, FILE = "_row", "_cause", "_file"
NO_VALUE, NOT_GIVEN = "no value", "not given"

Place = tuple[str, int]


def rejected_rows(run: Run) -> tuple[list[str], Iterator[list[str]]]:
    """The header and the rows. The cells come first; files are aligned by their columns."""
    sources = {source.position: source for source in db.rows_of(Source).filter(run=run)}
    columns: dict[Place, str] = {}
    places = {position: _places(source, columns) for position, source in sources.items()}
    used = {places[position][at] for position, source in sources.items() for at in source.columns.values()}
    clearable = [place for place in columns if place in used and run.options.get("blank") == "clear"]

    def line(note: Note) -> list[str]:
        source, cells, own = sources[note.file], load_cells(note.cells), places[note.file]
        aligned = dict(zip(own, cells, strict=False))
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
    return [*columns.values(), *([FILE] if len(sources) > 1 else []), ROW, CAUSE], map(line, notes.iterator())


def read_back(table: Table) -> Table:
    """If this is a file of rejected rows, take our columns off it, and apply their notes."""
    header, read = table.header, table.read
    if ROW not in header or CAUSE not in header:
        return table
    cause = header.index(CAUSE)
    surplus = [at for at in range(cause + 1, len(header)) if header[at].strip() in ("", f"column {at + 1}")]
    own = [at for at, name in enumerate(header) if name not in (ROW, CAUSE, FILE) and at not in surplus]

    def rows() -> Iterator[Row]:
        for number, cells, problem in read():
            extra = [cell for cell in (*(cells[at] for at in surplus), *cells[len(header) :]) if cell.strip()]
            mine = [_as_noted(header[at], cells[at], cells[cause]) for at in own]
            if extra:
                problem = f"too many cells: {quoted(extra[0])} stands after {CAUSE}"
            if problem or not is_blank(mine):
                yield number, mine + extra, problem

    table.header, table.read = [header[at] for at in own], rows
    return table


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


def _opening(column: str, cell: str) -> str:
    return f"[{column}: {quoted(cell)} means "


def _meaning(cell: str, convention: str | None) -> Any:
    """None where the text says it all."""
    if isinstance(cell, Broken):
        return NO_VALUE
    if isinstance(cell, Typed):
        is_fraction = type(cell.value) is Decimal and cell.value != int(cell.value)
        return cell.value if is_fraction and _read("decimal", None, str(cell)) != cell.value else None
    kind: Kind = "decimal" if convention in DECIMAL_MARKS else "datetime"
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
        return Broken(cell, f"the first file had no usable value here; mend the cell, or clear {CAUSE}")
    if meaning == NOT_GIVEN:
        return ABSENT
    if meaning and type(cell) is str:
        with suppress(ValueError, ArithmeticError):
            return Typed(cell, datetime.fromisoformat(meaning) if meaning[4:5] == "-" else Decimal(meaning))
    return cell

"""CSV and its kin: the records of a text file, and the separator that yields its header."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from importer.conf import setting
from importer.reading import limits
from importer.reading.cells import Broken, marked, unguard
from importer.reading.grid import Grid
from importer.reading.layout import Layout, find_layout, is_prose, no_header
from importer.reading.options import SEPARATOR_NAMES, ReadOptions
from importer.reading.source import Content
from importer.reading.table import Knows, Record, Table, filled, is_blank
from linking.errors import Refused
from linking.messages import joined, msg, noop

_BLOCK = 8192
SEPARATORS = ",;\t|"
_SEP_LINE = re.compile(r'sep=([^"\r\n\0])[,;\t]*[\r\n]*|"sep=([^"\r\n\0])"[\r\n]+', re.IGNORECASE)
_FORCED_TEXT = re.compile(r'="([^"]*)"')  # how some exports keep a spreadsheet from dropping zeros


@dataclass
class _Position:
    """How far a pass has come."""

    number: int = 0  # of the last whole record


@dataclass(frozen=True)
class Dialect:
    """One way to read a text file."""

    content: Content
    separator: str
    sep_line: bool  # a spreadsheet hides it, so it has no row number
    has_quotes: bool
    spaced: bool = False  # a, "b"

    def records(self, after: int | None = None) -> Iterator[Record]:
        """The records after that row. With ``None`` all of them, and one that is faulty as a broken cell."""
        at = _Position()
        csv.field_size_limit(max(csv.field_size_limit(), setting("MAX_CELL_LENGTH")))
        reader = csv.reader(
            chain.from_iterable(self._blocks(at)),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.has_quotes else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=True,
        )
        while True:
            try:
                yield from _numbered(reader, at, after)
                return
            except csv.Error as error:
                at.number += 1
                if after is None:
                    yield at.number, [Broken("(a line with a stray quote)", str(error))]
                elif at.number > after:
                    raise _fault(str(error), at.number) from error

    def _blocks(self, at: _Position) -> Iterator[io.StringIO]:
        """Whole lines, many at a time. A row that goes on through too many of them is refused."""
        longest, length = setting("MAX_ROW_LENGTH"), 0
        with self.content.text() as text:
            if self.sep_line:
                text.readline(longest)
            while block := text.read(_BLOCK):
                rest, number = text.readline(longest + 1), at.number
                if max(length, len(rest)) > longest:
                    whole_lines = block.count("\n") if length <= longest else 0
                    raise limits.over("MAX_ROW_LENGTH", number + whole_lines + 1)
                yield io.StringIO(block + rest, newline="")
                length = length + len(block) + len(rest) if at.number == number else 0


def read_delimited(content: Content, options: ReadOptions, knows: Knows | None) -> Table:
    with content.text() as text:
        sep_line = _SEP_LINE.fullmatch(text.readline(2000))
    given = options.separator or (sep_line and (sep_line[1] or sep_line[2]))
    first = Dialect(content, ",", bool(sep_line), has_quotes=options.quotes != "none")
    dialects = [replace(first, separator=mark) for mark in given or SEPARATORS]
    dialect, layout = _best(dialects, options.header_row, knows)
    for number, cells in (*([] if layout.known else layout.titles), (layout.number, layout.header)):
        if isinstance(cells[0], Broken):  # a faulty line may be a title only if the header below it is sure
            raise _fault(cells[0].cause, number)
    if _is_spaced(dialect, layout):
        dialect, layout = _best([replace(dialect, spaced=True)], options.header_row, knows)
    records = partial(dialect.records, layout.number)
    how = {"format": "TSV" if dialect.separator == "\t" else "CSV"}
    how[noop("separator")] = SEPARATOR_NAMES.get(dialect.separator, repr(dialect.separator))
    if len(layout.header) == 1 and not given:
        records = partial(_one_column, dialect, layout.number)
        how["separator"] = noop("none (one column)")
    end = content.read(max(content.size - _BLOCK, 0), _BLOCK).replace(b"\0", b"")
    is_ended = end.rstrip(b"\x1a \t,;|").endswith((b"\n", b"\r"))
    is_padded = bool(re.search(rb"[\r\n]([,;\t|])\1*[\r\n]+[^\r\n,;\t|]", end))
    grid = Grid(layout, records, options, dialect.separator, is_ended, is_padded)
    return grid.table(content.name, content.progress, how)


def _best(dialects: list[Dialect], header_row: int | None, knows: Knows | None) -> tuple[Dialect, Layout]:
    found, refusals = [], []
    for dialect in dialects:
        try:
            if layout := find_layout(dialect.records(), header_row, knows):
                found.append((dialect, layout))
        except limits.OverLimit as refusal:  # perhaps only because this is the wrong separator
            refusals.append(refusal)
    best = max(found, key=lambda pair: _header_score(pair[1]), default=None)
    is_poor = not best or len(filled(best[1].header)) < 2
    if refusals and is_poor:
        raise refusals[0]
    if not best or (is_poor and len(found) < len(dialects)):
        raise no_header(header_row)
    return best


def _header_score(layout: Layout) -> tuple[float, ...]:
    """Known names decide, then that the rows are as wide as the header. Ties go to the comma."""
    width = len(layout.header)
    even = sum(len(cells) == width for _, cells in layout.below) / (len(layout.below) or 1)
    fitting = sum(len(cells) >= width for _, cells in layout.below) / (len(layout.below) or 1)
    if width == 1:  # every separator that the header lacks does as well as another
        return layout.known, False, 0, 0, 0, 0
    return layout.known, True, fitting >= 0.5, -len(layout.titles), even, width


def _is_spaced(dialect: Dialect, layout: Layout) -> bool:
    """Whether a space follows each separator and quotes follow the space."""
    rows = [layout.header, *(cells for _, cells in layout.below)]
    has_quotes = any(cell.startswith(' "') for cells in rows for cell in cells)
    if len(layout.header) < 2 or not all(map(is_prose, rows[:2])) or not has_quotes:
        return False
    spaced = find_layout(replace(dialect, spaced=True).records(), layout.number, None)
    return bool(spaced and spaced != layout)


def _one_column(dialect: Dialect, after: int) -> Iterator[Record]:
    """With one column, the comma of ``Acme, Inc.`` needs no quotes."""
    for number, cells in dialect.records(after):
        yield number, [",".join(cells)] if len(cells) > 1 and is_prose(cells) else cells


def _numbered(reader: Iterator[list[str]], at: _Position, after: int | None) -> Iterator[Record]:
    """The loop that every row goes through: one joined string answers all that it asks."""
    longest, most_cells, most_blank = map(setting, ("MAX_CELL_LENGTH", "MAX_COLUMNS", "MAX_BLANK_ROWS"))
    longest, last = min(longest, setting("MAX_ROW_LENGTH")), at.number
    for number, cells in enumerate(reader, at.number + 1):
        at.number, text = number, "".join(cells)
        if len(text) > longest or len(cells) > most_cells:
            if is_blank(cells[most_cells:]):  # a spreadsheet may save all of its 16,384 columns
                del cells[most_cells:]
            limits.check_row(number, cells)
            limits.check("MAX_ROW_LENGTH", len(text), number)
        if text.strip():
            last = number
            if after is None or number > after:
                if after is not None and ("#" in text or "E+" in text):  # no header is damaged
                    cells = list(map(marked, cells))
                yield number, list(map(_as_shown, cells)) if "'" in text or '="' in text else cells
        elif number - last > most_blank:
            raise limits.over("MAX_BLANK_ROWS", last)


def _as_shown(cell: str) -> str:
    forced = cell[:1] == "=" and _FORCED_TEXT.fullmatch(cell)
    return forced[1] if forced else unguard(cell)


def _fault(error: str, number: int) -> Refused:
    if "field limit" in error:
        too_long = limits.over("MAX_CELL_LENGTH", number).args[0]
        return limits.OverLimit(joined(" ", [too_long, msg("Is a quote in that row never closed?")]))
    text = noop(
        "Row %(row)s has a quote that is never closed, or text after a closing quote. Write a quote inside a "
        'quoted cell twice (""), or give %(option)s if the file does not quote its cells.'
    )
    return Refused(msg(text, row=number, option="--quotes"))

"""CSV and its kin: which separator yields the header."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from importer.reading import limits
from importer.reading.cells import Broken
from importer.reading.dialect import Dialect
from importer.reading.encoding import encoding_name, open_text
from importer.reading.grid import Grid
from importer.reading.layout import Layout, find_layout, is_prose, no_header
from importer.reading.options import SEPARATOR_NAMES, ReadOptions
from importer.reading.source import Content
from importer.reading.table import Knows, Record, Table, filled
from linking.errors import Refused

SEPARATORS = ",;\t|"
_SEP_LINE = re.compile(r'sep=([^"\r\n\0])[,;\t]*[\r\n]*|"sep=([^"\r\n\0])"[\r\n]+', re.IGNORECASE)


def read_delimited(
    content: Content, encoding: str, name: str, options: ReadOptions, knows: Knows | None
) -> Table:
    declared = _declared_separator(content, encoding)
    given = options.separator or declared
    dialects = [Dialect(content, encoding, mark, bool(declared)) for mark in given or SEPARATORS]
    dialect, layout = _best(dialects, options.header_row, knows)
    _check_quotes(layout)
    if _is_spaced(dialect, layout):
        dialect, layout = _best([replace(dialect, spaced=True)], options.header_row, knows)
    records = partial(dialect.records, layout.number)
    how = {"format": "TSV" if dialect.separator == "\t" else "CSV", "encoding": encoding_name(encoding)}
    if len(layout.header) == 1 and not given:
        grid = Grid(layout, lambda: _one_column(records()))
        return grid.table(name, content.progress, how | {"separator": "none (one column)"})
    separator = SEPARATOR_NAMES.get(dialect.separator, repr(dialect.separator))
    return Grid(layout, records).table(name, content.progress, how | {"separator": separator})


def _declared_separator(content: Content, encoding: str) -> str | None:
    with open_text(content, encoding) as text:
        found = _SEP_LINE.fullmatch(text.readline(2000))
    return found[1] or found[2] if found else None


def _best(dialects: list[Dialect], header_row: int | None, knows: Knows | None) -> tuple[Dialect, Layout]:
    found, refusals = [], []
    for dialect in dialects:
        try:
            if layout := find_layout(dialect.records(), header_row, knows):
                found.append((dialect, layout))
        except limits.OverLimit as refusal:  # perhaps only because this is the wrong separator
            refusals.append(refusal)
    best = max(found, key=lambda pair: _merit(pair[1]), default=None)
    if refusals and (not best or len(filled(best[1].header)) < 2):
        raise refusals[0]
    if not best or (len(found) < len(dialects) - len(refusals) and len(filled(best[1].header)) < 2):
        raise no_header(header_row)
    return best


def _merit(layout: Layout) -> tuple[float, ...]:
    """Known names decide, then that the rows are as wide as the header. Ties go to the comma."""
    width = len(layout.header)
    even = sum(len(cells) == width for _, cells in layout.below) / (len(layout.below) or 1)
    fitting = sum(len(cells) >= width for _, cells in layout.below) / (len(layout.below) or 1)
    if width == 1:  # every separator that the header lacks does as well as another
        return layout.known, False, 0, 0, 0, 0
    return layout.known, True, fitting >= 0.5, -len(layout.titles), even, width


def _check_quotes(layout: Layout) -> None:
    """A faulty line may be a title only if the header below it is sure."""
    doubtful = [] if layout.known else [cells for _, cells in layout.titles]
    for cells in (*doubtful, layout.header):
        if isinstance(cells[0], Broken):
            raise Refused(cells[0].cause)


def _is_spaced(dialect: Dialect, layout: Layout) -> bool:
    """Whether a space follows each separator and quotes follow the space."""
    rows = [layout.header, *(cells for _, cells in layout.below)]
    if len(layout.header) < 2 or not all(map(is_prose, rows[:2])):
        return False
    spaced = find_layout(replace(dialect, spaced=True).records(), layout.number, None)
    unquoted_spaces = bool(spaced and spaced.header != layout.header)
    return unquoted_spaces and any(cell.startswith(' "') for cells in rows for cell in cells)


def _one_column(records: Iterator[Record]) -> Iterator[Record]:
    """With one column, the comma of ``Acme, Inc.`` needs no quotes."""
    for number, cells in records:
        yield number, [",".join(cells)] if len(cells) > 1 and is_prose(cells) else cells

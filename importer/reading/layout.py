"""Which of a text file's or a sheet's first lines is the header."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import multimode

from importer.reading.cells import Typed, quoted
from importer.reading.table import Knows, Record, extent, filled
from linking.errors import Refused
from linking.messages import msg, noop

_SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 2_000_000
_MOST_TITLES = 40
_MOST_LABELS = 8  # titles such as "Company,Acme"
_VALUE = re.compile(r"[\W\d]*\d[\W\d]*|\S+@\S+\.\S+|https?://\S+")
_PERIOD = re.compile(r"(?:\d\d?\D){0,2}(?:19|20)\d\d(?:\D\d\d?){0,2}")  # may well name a column


@dataclass(frozen=True)
class Layout:
    """A file's first rows, split at the header."""

    titles: Sequence[Record]
    number: int
    header: list[str]
    below: Sequence[Record]
    known: int  # header cells that the caller knows


def find_layout(records: Iterable[Record], header_row: int | None, knows: Knows | None) -> Layout | None:
    """``None`` if no row can be the header."""
    sample = _sample(records, header_row or 0)
    if not sample or (header_row and sample[0][0] != header_row):
        return None
    if header_row == 0:
        return _without_header(sample)
    known = [sum(map(knows, set(filled(cells)))) if knows else 0 for _, cells in sample[:_MOST_TITLES]]
    at = 0 if header_row else _header_position(sample, known, knows)
    return Layout(sample[:at], *sample[at], sample[at + 1 :], known[at])


def no_header(header_row: int | None) -> Refused:
    if not header_row:
        return Refused(msg("The file is empty."))
    text = noop("Row %(row)s is empty, so it is not the header. Check %(option)s.")
    return Refused(msg(text, row=header_row, option="--header-row"))


def no_names(row: int | str, cell: str) -> Refused:
    text = noop(
        "Row %(row)s may be a record, and not the header: it has %(cell)s. "
        "Give %(option)s: 0 if the file has no header, or else %(row)s."
    )
    return Refused(msg(text, row=row, cell=quoted(cell), option="--header-row"))


def check_names(layout: Layout) -> None:
    """Refuse a header that was not asked for, and that has a value like those below it in place of a name."""
    for at, cell in enumerate(() if layout.known else layout.header):
        if is_value(cell) and not _PERIOD.fullmatch(cell.strip().removesuffix(" 00:00:00")):
            below = filled(cells[at] for _, cells in layout.below if at < len(cells))
            if sum(map(is_value, below)) * 2 >= len(below):
                raise no_names(layout.number, cell)


def is_value(cell: str) -> bool:
    """A number, date, e-mail address or URL, which is seldom a column's name."""
    return isinstance(cell, Typed) or (len(cell) < 300 and bool(_VALUE.fullmatch(cell.strip())))


def is_prose(cells: Sequence[str]) -> bool:
    """Whether the commas between these cells are those of ``Acme, Inc.``."""
    return all(cell[:1] == " " for cell in cells[1:])


def _sample(records: Iterable[Record], start: int) -> list[Record]:
    sample, size = [], 0
    for number, cells in records:
        if number >= start:
            sample.append((number, cells))
            size += sum(map(len, cells))
        if len(sample) == _SAMPLE_ROWS or size > _SAMPLE_CHARACTERS:
            break
    return sample


def _without_header(sample: Sequence[Record]) -> Layout:
    """The columns are numbered. A file that we wrote from such a file has those names already."""
    rows = [cells for _, cells in sample]
    if rows[0][0] == "column 1":
        return Layout([], *sample[0], sample[1:], 0)
    width = min(map(len, rows)) if all(map(is_prose, rows)) else max(multimode(map(len, rows)))
    return Layout([], 0, [f"column {at + 1}" for at in range(width)], sample, 0)


def _header_position(sample: Sequence[Record], known: Sequence[int], knows: Knows | None) -> int:
    by_shape = next((at for at in range(len(known) - 1, 0, -1) if _follows_titles(sample, at)), 0)
    better = [
        at for at, count in enumerate(known) if count > known[by_shape] and _may_head(sample, at, count)
    ]
    equal = (at for at in range(by_shape + 1, len(known)) if known[at] == known[by_shape] > 0)
    rival = next((at for at in equal if _follows_labels(sample, by_shape, at, knows)), by_shape)
    best = max(better, key=known.__getitem__, default=rival)
    return next((at for at in range(best - 1) if _heads_rows(sample, at, best, known[at])), best)


def _heads_rows(sample: Sequence[Record], at: int, end: int, known: int) -> bool:
    """Whether the lines from ``at`` to ``end`` are a table of their own, which must not pass for titles."""
    (number, cells), (next_number, _) = sample[at : at + 2]
    names = filled(cells)
    if not known or len(names) < 2 or next_number > number + 1 or any(map(is_value, names)):
        return False
    rows = sum(len(filled(below)) > 1 for _, below in sample[at + 1 : end])
    return rows > (0 if known * 2 > len(names) else _MOST_LABELS)


def _follows_labels(sample: Sequence[Record], first: int, at: int, knows: Knows | None) -> bool:
    """Whether this row is the header, though a title such as ``Company,Acme`` has as many known names."""
    (number, cells), below = sample[at], [cells for _, cells in sample[at + 1 :]]
    if not knows or not below or number == sample[at - 1][0] + 1 or any(map(is_value, cells)):
        return False
    titles = [filled(above) for _, above in sample[first:at]]
    if any(len(title) > 2 for title in titles) or cells == sample[first][1] or all(map(knows, titles[0])):
        return False
    columns = (filled(row[n] for row in below if n < len(row)) for n, cell in enumerate(cells) if knows(cell))
    if any(sum(map(is_value, column)) * 2 > len(column) for column in columns):
        return True  # "Email", above addresses
    return at == first + 1 and all(extent(row) == 1 for row in (cells, *below))


def _may_head(sample: Sequence[Record], at: int, known: int) -> bool:
    """A row of data can hold a known name too, such as "Company" in a column of types."""
    number, cells = sample[at]
    if at == 0 or (number > sample[at - 1][0] + 1 and not any(map(is_value, cells))):
        return True
    widest_above = max(len(filled(above)) for _, above in sample[:at])
    if widest_above == len(filled(cells)):  # a row of groups may stand above the names
        return (known > 1 and at == 1 and not any(map(is_value, cells))) or widest_above == 1
    return widest_above < len(filled(cells)) and (known > 1 or not any(map(is_value, cells)))


def _follows_titles(sample: Sequence[Record], at: int) -> bool:
    """Whether this row reads as a header, and every row above it as a title."""
    names = filled(sample[at][1])
    below = [cells for _, cells in sample[at + 1 :]]
    if len(names) < 2 or not all(_is_title(sample, above, at) for above in range(at)):
        return False
    if sum(map(is_value, names)) * 2 >= len(names) or any("@" in name for name in names):
        return False
    if sample[at][0] == sample[0][0] + 1 and is_prose(names) and all(map(is_prose, below)):
        return False  # one column of "Acme, Inc."
    fitting = sum(len(cells) > 1 and extent(cells) <= len(sample[at][1]) for cells in below)
    return fitting > 0 and (fitting * 2 >= len(below) or len(below[0]) == len(sample[at][1]) > 2)


def _is_title(sample: Sequence[Record], above: int, at: int) -> bool:
    (number, cells), (header_number, header) = sample[above], sample[at]
    words, set_apart = filled(cells), header_number - number > at - above
    if len(words) == 1 or (len(words) == 2 and words[0].rstrip().endswith(":")):
        return set_apart or extent(cells) < extent(header)
    if extent(cells) >= extent(header):
        return set_apart and is_prose(words) and not is_prose(header)
    return set_apart or is_prose(words) or any(map(is_value, words))

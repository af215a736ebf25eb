"""A text file's or a sheet's lines as a table: which is the header, and what becomes of those below it."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import multimode

from importer.reading.cells import Broken, Typed, quoted
from importer.reading.options import ReadOptions
from importer.reading.table import Knows, Record, Row, Table, extent, filled, fit, is_blank, line_of
from linking.errors import Refused
from linking.messages import msg, noop

_SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 2_000_000
_MOST_TITLES = 40
_MOST_LABELS = 8  # titles such as "Company,Acme"
_VALUE = re.compile(r"[\W\d]*\d[\W\d]*|\S+@\S+\.\S+|https?://\S+")
_PERIOD = re.compile(r"(?:\d\d?\D){0,2}(?:19|20)\d\d(?:\D\d\d?){0,2}")  # may well name a column
_LONGEST_FOOTER = 20
_MOST_LISTED = 1000
_LABEL = (
    r"(?:(?:sub|sous)[- ]?|grand |eind)?tot(?:als?|ale|aal)|sum|summa|suma|razem|gesamt"
    r"|(?:zwischen|gesamt)?summe|(?:teil|gesamt)?ergebnis|rows?\)"
)
_AFTER_LABEL = r"g[eé]n[eé]ral|geral|complessivo|result|(?:19|20)\d\d"
_TOTAL = re.compile(
    rf"(?:\(\d+ )?(?:{_LABEL})(?: (?:{_AFTER_LABEL}))?(?::[ \d.,]*)?(?: \(.*\))?", re.IGNORECASE
)
# A spreadsheet's subtotal is named after its group: "Oslo Total", "Oslo Ergebnis" or "Total Oslo".
_GROUP_WORDS = "Total|Totale|Totaal|Sum|Summe|Result|Ergebnis"
_SUBTOTAL = re.compile(rf"(.+) (?:{_GROUP_WORDS})|(?:{_GROUP_WORDS}) (.+)")
_AMOUNT = re.compile(r"[-($€£ ]*\d[\d.,' \xa0]*+[)%$€£ ]*|[-–]")
_RULER = re.compile(r"(?=.*(?:---|===|___|\*\*\*|```|\x1a))[-=_+|:*`\x1a\s]+")
# Every row is asked this, so it fails at the first letter of nearly all.
_may_be_no_record = re.compile(rf"[\W\d]*+(?:{_LABEL})|[\W_]++\Z", re.IGNORECASE).match
_may_end_group = re.compile(rf" (?:{_GROUP_WORDS})").search
_REPEATS_HEADER = noop("the row repeats the header")
_IS_TOTAL = noop("the row looks like a total; remove it, or give %(option)s if it is last")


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


def _check_names(layout: Layout) -> None:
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


@dataclass
class Grid:
    """``records()`` gives the rows below the header that are not blank."""

    layout: Layout
    records: Callable[[], Iterator[Record]]
    options: ReadOptions
    separator: str | None = None  # a sheet has none
    is_ended: bool = True  # the last line has its line end
    is_padded: bool = True  # even a blank line near the end has the separators, as when a sheet is saved

    def table(self, name: str, progress: Callable[[], float], how: dict[str, str]) -> Table:
        layout = self.layout
        if self.options.header_row is None:
            _check_names(layout)
        self.width, self.room = _width(layout), _room(layout)
        self.empty = self._empty_columns()
        header = self._without_empty([str(cell) for cell in layout.header[: self.width]])
        how[noop("header row")] = str(layout.number or noop("none"))
        table = Table(name, header, self.rows, progress, how, [line_of(cells) for _, cells in layout.titles])
        self.footer, self.long_text = table.footer, table.long_text
        return table

    def rows(self) -> Iterator[Row]:
        if not self.empty:
            return self._rows()
        return ((number, self._without_empty(cells), problem) for number, cells, problem in self._rows())

    def _rows(self) -> Iterator[Row]:
        """The last lines are held back, since they may be a footer."""
        records, skipped = self.records(), self.options.skip_last or 0
        width, above, names = self.width, self.layout.number, set(self.layout.header[: self.width])
        rulers: list[str] = []
        last = deque(islice(records, _LONGEST_FOOTER + skipped))
        before = deque[list[str]](maxlen=2)
        for record in records:
            last.append(record)
            above, cells = last.popleft()
            text = "".join(cells)
            is_usual = len(cells) == width and not ("\n" in text or "\r" in text or _may_end_group(text))
            if is_usual and cells[0] not in names and cells[-1] not in names and not _may_be_no_record(text):
                before.append(cells)
                yield above, cells, None
            elif row := self._row(above, cells, before, rulers):
                yield row
        tail = list(last)
        end = self._footer_start(tail[: max(len(tail) - skipped, 0)], above)
        for number, cells in tail[:end]:
            if row := self._row(number, cells, before, rulers, is_last=number == tail[-1][0]):
                yield row
        # The footer is stored and goes into JSON, so this count has no words of any language.
        more = [f"… +{len(rulers) - _MOST_LISTED}"] if len(rulers) > _MOST_LISTED else []
        self.footer[:] = [*rulers[:_MOST_LISTED], *more, *(line_of(cells) for _, cells in tail[end:])]

    def _row(
        self,
        number: int,
        cells: list[str],
        before: deque[list[str]],
        rulers: list[str],
        is_last: bool = False,
    ) -> Row | None:
        """A line as a row with any problem. A record goes into ``before``, and a ruler into ``rulers``."""
        count, text = len(cells), " ".join(cells)
        if _RULER.fullmatch(text):
            rulers.append(line_of(cells) if len(rulers) < _MOST_LISTED else "")
            return None
        self._check_order(number, cells)
        joined = self._joined(cells) if "\n" in text or "\r" in text else None
        _, cells, problem = fit(number, cells, self.width, self.room)
        if joined is not None:
            words = noop(
                "quotes join %(count)s lines that each look like a row; give %(option)s: none if the quotes "
                "are part of the text, or strict if this is one cell"
            )
            problem = msg(words, count=len(cells[joined].splitlines()), option="--quotes")
            cells[joined] = Broken(cells[joined], noop("the cell may hold other rows"))
        elif is_last and count < self.width and not self.is_ended:
            words = noop("cut off: the file ends after %(count)s of this row's %(width)s cells")
            problem = msg(words, count=count, width=self.width)
            cells[count - 1] = Broken(cells[count - 1], noop("the cell may have lost its end"))
        if not (problem := problem or why_no_record(cells, self.layout.header, before)):
            before.append(cells)
        return number, cells, problem

    def _check_order(self, number: int, cells: Sequence[str]) -> None:
        """The rows below such a line would be read into the wrong columns."""
        words, names = (
            [c.lstrip("\ufeff").strip() for c in filled(row)] for row in (cells, self.layout.header)
        )
        if words != names and sorted(words) == sorted(names):
            raise Refused(
                msg("Row %(row)s is the header in another order. Split the file there.", row=number)
            )

    def _joined(self, cells: Sequence[str]) -> int | None:
        """Where a quoted cell is whose lines would each be a row without the quotes."""
        if not self.separator or self.options.quotes:
            return None
        for at, cell in enumerate(cells):
            is_allowed = at - sum(n < at for n in self.empty) in self.long_text and len(cells) >= self.width
            if is_allowed or len(lines := re.split(r"[\r\n]+", cell)) < 2:
                continue
            counts = [line.count(self.separator) + 1 for line in lines]
            counts[0] += at
            counts[-1] += len(cells) - at - 1
            are_short_rows = 2 * counts.count(1) <= len(counts) and _has_cells(cell, self.separator)
            if max(counts) <= self.room and (min(counts) >= self.width or are_short_rows):
                return at
        return None

    def _footer_start(self, last: Sequence[Record], above: int) -> int:
        """Where in ``last`` the lone cells start that follow a blank line. ``above`` is the row before."""
        start = len(last)
        for at in reversed(range(len(last) if self.width > 1 else 0)):
            number, cells = last[at]
            has_commas = len(cells) < self.width and is_prose(cells) and not is_prose(self.layout.header)
            is_sentence = has_commas and len(cells[0].split()) > 2
            is_lone = (extent(cells) if self.is_padded else len(cells)) == 1
            if not (is_lone or is_sentence) or (is_value(cells[0]) and "@" in cells[0]):
                break
            if number > (last[at - 1][0] if at else above) + 1:
                start = at
        if start == len(last) or (self.separator and all(len(c) < self.width for _, c in last[start:])):
            return start
        # A sheet lacks no separators, even as CSV. Its footer has a sentence, and a shape that no row has.
        has_lone_rows = any(len(filled(cells)) == 1 for n, cells in self.layout.below if n < last[start][0])
        has_words = any(len(cells[0].split()) > 2 for _, cells in last[start:])
        return start if has_words and not has_lone_rows else len(last)

    def _empty_columns(self) -> set[int]:
        """Those with no name and no value. Only a file with a nameless column costs a pass."""
        empty = {at for at, cell in enumerate(self.layout.header[: self.width]) if not cell.strip()}
        if empty:
            for _, cells in self.records():
                empty -= {at for at in empty if at < len(cells) and cells[at].strip()}
                if not empty:
                    break
        return empty

    def _without_empty(self, cells: list[str]) -> list[str]:
        return [cell for at, cell in enumerate(cells) if at not in self.empty]


def _has_cells(text: str, separator: str) -> bool:
    """Whether its separators stand as between cells: not as in a sentence or 1,200, nor beside quotes."""
    is_written = separator + " " in text or '"' in text
    return not is_written and bool(re.search(re.escape(separator) + r"(?!(?<=\d,)\d{3}\b)\S", text))


def why_no_record(
    cells: Sequence[str], header: Sequence[str], before: Sequence[Sequence[str]] | None
) -> str | None:
    """The problem of a row that repeats the header, or whose only text is a total's label.

    ``before`` has the last two records above it, or is None for a row that is known to have ended a group.
    """
    words, names = ([cell.strip() for cell in filled(row)] for row in (cells, header))
    if len(words) > 1 and len(names) > 1 and [words[0].lstrip("\ufeff"), *words[1 : len(names)]] == names:
        return _REPEATS_HEADER
    labels = [word for word in words if not _AMOUNT.fullmatch(word)]
    has_numbers = any(map(str.isdigit, "".join(words)))
    label = labels[0] if len(labels) == 1 and has_numbers else ""
    if _TOTAL.fullmatch(label) or _ends_group(cells, label, before):
        return msg(_IS_TOTAL, option="--skip-last")
    return None


def is_no_record(problem: str) -> bool:
    """Whether ``why_no_record`` gave this problem."""
    return getattr(problem, "code", problem) in (_REPEATS_HEADER, _IS_TOTAL)


def _ends_group(cells: Sequence[str], label: str, before: Sequence[Sequence[str]] | None) -> bool:
    """A plan may be called Bronze Total. A subtotal follows several rows of Bronze, or repeats the one."""
    if not (named := _SUBTOTAL.fullmatch(label)) or not before:
        return bool(named) and before is None
    group = [named[1] or named[2] if cell == label else cell for cell in map(str.strip, cells)]
    at = [cell.strip() for cell in cells].index(label)
    is_repeat = all(cell in ("", above.strip()) for cell, above in zip(group, before[-1], strict=False))
    return is_repeat or [row[at].strip() for row in before] == [group[at]] * 2


def rejecting_totals(table: Table) -> Table:
    """For a table that is no ``Grid``: JSON, or a dataset."""
    header, read = table.header, table.read

    def rows() -> Iterator[Row]:
        before = deque[list[str]](maxlen=2)
        for number, cells, problem in read():
            text = "".join(cells)
            if not problem and (_may_be_no_record(text) or _may_end_group(text) or cells[-1:] == header[-1:]):
                problem = why_no_record(cells, header, before)
            if not problem:
                before.append(cells)
            yield number, cells, problem

    return replace(table, read=rows)


def _width(layout: Layout) -> int:
    """Nameless columns on the right count if most rows fill them. A stray value there is a shifted row."""
    extents = sorted(extent(cells) for _, cells in layout.below)
    usual = extents[(len(extents) - 1) // 2] if len(extents) > 1 else 0
    return max(extent(layout.header), min(usual, len(layout.header)))


def _room(layout: Layout) -> int:
    """How many cells a row may have: some programs end each row with a separator, but not the header."""
    width = len(layout.header)
    full = [cells for _, cells in layout.below if len(cells) >= width]
    if not full or not all(is_blank(cells[width:]) for cells in full[:2]):
        return width
    if len(full) == 1 and any(cell[:1] == " " for cell in full[0]):
        return width
    return min(map(len, full))

"""The rows below a header, from a text file or a sheet. Only rulers and a footer are left out."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from importer.reading.cells import Broken
from importer.reading.layout import Layout, check_names, is_prose, is_value
from importer.reading.options import ReadOptions, hint
from importer.reading.table import Record, Row, Table, extent, filled, fit, is_blank, line_of

_LONGEST_FOOTER = 20
_MOST_LISTED = 1000
_LABEL = r"(?:(?:sub|sous)[- ]?|grand )?tot(?:als?|ale|aal)|sum|(?:zwischen|gesamt)?summe|gesamt|rows?\)"
_TOTAL = re.compile(rf"(?:\(\d+ )?(?:{_LABEL})(?: g[eé]n[eé]ral)?(?::[ \d.,]*)?(?: \(.*\))?", re.IGNORECASE)
_AMOUNT = re.compile(r"[-($€£ ]*\d[\d.,' \xa0]*+[)%$€£ ]*")
_RULER = re.compile(r"(?=.*(?:---|===|___|\*\*\*|```|\x1a))[-=_+|:*`\x1a\s]+")
# Every row is asked this, so it fails at the first letter of nearly all.
_may_be_no_record = re.compile(rf"[\W\d]*+(?:{_LABEL}|_|\Z)", re.IGNORECASE).match

IS_HEADER = "the row repeats the header"
IS_TOTAL = hint(
    "total", "the row looks like a total; remove it, or give %(option)s if it is last", "skip_last"
)
_JOINED = hint(
    "joined_rows",
    "quotes join %(count)s lines that each look like a row; give %(option)s: none if the quotes are part of "
    "the text, or strict if this is one cell",
    "quotes",
)


class Grid:
    """``records()`` gives the rows below the header that are not blank.

    A sheet has no ``separator``. ``is_ended`` says whether the last line has its line end.
    """

    def __init__(
        self,
        layout: Layout,
        records: Callable[[], Iterator[Record]],
        options: ReadOptions,
        separator: str | None = None,
        is_ended: bool = True,
    ) -> None:
        if options.header_row is None:
            check_names(layout)
        self.layout, self.records, self.options = layout, records, options
        self.separator, self.is_ended = separator, is_ended
        self.width, self.room = _width(layout), _room(layout)
        self.empty = self._empty_columns()
        self.footer: list[str] = []
        self.long_text: set[int] = set()

    def table(self, name: str, progress: Callable[[], float], how: dict[str, str]) -> Table:
        header = self._without_empty([str(cell) for cell in self.layout.header[: self.width]])
        titles = [line_of(cells) for _, cells in self.layout.titles]
        how = how | {"header row": str(self.layout.number or "none")}
        return Table(name, header, self.rows, progress, how, titles, self.footer, long_text=self.long_text)

    def rows(self) -> Iterator[Row]:
        if not self.empty:
            return self._rows()
        return ((number, self._without_empty(cells), problem) for number, cells, problem in self._rows())

    def _rows(self) -> Iterator[Row]:
        """The last lines are held back, since they may be a footer."""
        records, skipped = self.records(), self.options.skip_last or 0
        width, above, last_name = self.width, self.layout.number, self.layout.header[self.width - 1]
        rulers: list[str] = []
        last = deque(islice(records, _LONGEST_FOOTER + skipped))
        for record in records:
            last.append(record)
            above, cells = last.popleft()
            text = "".join(cells)
            is_usual = len(cells) == width and "\n" not in text and "\r" not in text
            if is_usual and cells[-1] != last_name and not _may_be_no_record(text):
                yield above, cells, None
            elif row := self._row(above, cells, rulers):
                yield row
        tail = list(last)
        end = self._footer_start(tail[: max(len(tail) - skipped, 0)], above)
        for number, cells in tail[:end]:
            if row := self._row(number, cells, rulers, is_last=number == tail[-1][0]):
                yield row
        more = [f"and {len(rulers) - _MOST_LISTED:,} more like them"] if len(rulers) > _MOST_LISTED else []
        self.footer[:] = [*rulers[:_MOST_LISTED], *more, *(line_of(cells) for _, cells in tail[end:])]

    def _row(self, number: int, cells: list[str], rulers: list[str], is_last: bool = False) -> Row | None:
        """A line as a row with its problem, if it has one. A ruler goes into ``rulers``."""
        count, text = len(cells), " ".join(cells)
        if _RULER.fullmatch(text):
            rulers.append(line_of(cells) if len(rulers) < _MOST_LISTED else "")
            return None
        joined = self._joined(cells) if "\n" in text or "\r" in text else None
        _, cells, problem = fit(number, cells, self.width, self.room)
        if joined is not None:
            problem = str(_JOINED(count=len(cells[joined].splitlines())))
            cells[joined] = Broken(cells[joined], "the cell may hold other rows")
        elif is_last and count < self.width and not self.is_ended:
            problem = f"cut off: the file ends after {count} of this row's {self.width} cells"
            cells[count - 1] = Broken(cells[count - 1], "the cell may have lost its end")
        return number, cells, problem or why_no_record(cells, self.layout.header)

    def _joined(self, cells: Sequence[str]) -> int | None:
        """Where a quoted cell is whose lines would each be a full row without the quotes."""
        if not self.separator or self.options.quotes:
            return None
        for at, cell in enumerate(cells):
            if len(lines := re.split(r"[\r\n]+", cell)) < 2:
                continue
            counts = [line.count(self.separator) + 1 for line in lines]
            counts[0] += at
            counts[-1] += len(cells) - at - 1
            is_allowed = at - sum(n < at for n in self.empty) in self.long_text and len(cells) >= self.width
            if not is_allowed and all(self.width <= count <= self.room for count in counts):
                return at
        return None

    def _footer_start(self, last: Sequence[Record], above: int) -> int:
        """Where in ``last`` the lone cells start that follow a blank line. ``above`` is the row before."""
        start = len(last)
        for at in reversed(range(len(last) if self.width > 1 else 0)):
            number, cells = last[at]
            is_sentence = len(cells) < self.width and is_prose(cells) and not is_prose(self.layout.header)
            if not (len(cells) == 1 or is_sentence) or (is_value(cells[0]) and "@" in cells[0]):
                break
            if number > (last[at - 1][0] if at else above) + 1:
                start = at
        if self.separator or start == len(last):
            return start
        # A sheet has no separators to lack. Its footer has a sentence, and a shape that no row above has.
        has_lone_rows = any(len(filled(cells)) == 1 for n, cells in self.layout.below if n < last[start][0])
        has_words = any(len(cells[0].split()) > 2 for _, cells in last[start:])
        return start if has_words and not has_lone_rows else len(last)

    def _empty_columns(self) -> set[int]:
        """Those with no name and no value. Only a file with a nameless column costs a pass."""
        empty = {at for at, cell in enumerate(self.layout.header[: self.width]) if not cell.strip()}
        for _, cells in self.records() if empty else ():
            empty -= {at for at in empty if at < len(cells) and cells[at].strip()}
            if not empty:
                break
        return empty

    def _without_empty(self, cells: list[str]) -> list[str]:
        return [cell for at, cell in enumerate(cells) if at not in self.empty]


def why_no_record(cells: Sequence[str], header: Sequence[str]) -> str | None:
    """The problem of a row that repeats the header, or whose only text is a total's label."""
    words = [cell.strip() for cell in filled(cells)]
    if len(words) > 1 and [words[0].lstrip("\ufeff"), *words[1:]] == [
        cell.strip() for cell in filled(header)
    ]:
        return IS_HEADER
    labels = [word for word in words if not _AMOUNT.fullmatch(word)]
    has_numbers = len(words) > 1 or any(map(str.isdigit, "".join(labels)))
    return str(IS_TOTAL()) if len(labels) == 1 and has_numbers and _TOTAL.fullmatch(labels[0]) else None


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

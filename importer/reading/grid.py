"""The lines below a text file's or a sheet's header: which are rows, rulers or a footer."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from importer.reading.cells import Broken
from importer.reading.layout import Layout, check_names, is_prose, is_value
from importer.reading.options import ReadOptions
from importer.reading.table import Record, Row, Table, extent, filled, fit, is_blank, line_of
from importer.reading.totals import may_be_no_record, may_end_group, why_no_record
from linking.errors import Refused
from linking.messages import msg, noop

_LONGEST_FOOTER = 20
_MOST_LISTED = 1000
_RULER = re.compile(r"(?=.*(?:---|===|___|\*\*\*|```|\x1a))[-=_+|:*`\x1a\s]+")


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
            check_names(layout)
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
            is_usual = len(cells) == width and not ("\n" in text or "\r" in text or may_end_group(text))
            if is_usual and cells[0] not in names and cells[-1] not in names and not may_be_no_record(text):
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

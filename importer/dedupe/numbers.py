"""The decimal marks of the files' columns. One column with both would be refused or misread."""

import re
from collections.abc import Sequence
from functools import cached_property

from importer.reading import ReadOptions, Table
from importer.reading.conventions import decimal_marks
from importer.reading.values import read_number

_MARK = re.compile(r"(?<=\d)[.,]|[.,](?=\d)")
_OTHER = {".": ",", ",": "."}


class Marks:
    """``places`` says where each table's columns are in the whole. Columns go by that place.

    If two files disagree on a column, all columns of decimal commas get points, since a column may owe its
    mark to the others. ``swapped`` has those for each file, and ``respelt`` the ones in which a cell changed.
    """

    def __init__(self, tables: Sequence[Table], places: Sequence[list[int]], options: ReadOptions) -> None:
        self._files = list(zip(tables, places, strict=True))
        self.are_mixed = len(tables) > 1 and not options.decimal and bool(self._all(",") & self._all("."))
        self.swapped = [self._shown[n][","] if self.are_mixed else set() for n in range(len(tables))]
        self.respelt: set[int] = set()

    @cached_property
    def _shown(self) -> list[dict[str, set[int]]]:
        """For each file, the columns by their mark. It takes a pass over the rows."""
        files = ((decimal_marks(table), places) for table, places in self._files)
        return [{m: {own[at] for at in marks if marks[at] == m} for m in _OTHER} for marks, own in files]

    def _all(self, mark: str) -> set[int]:
        return {place for columns in self._shown for place in columns[mark]}

    @cached_property
    def commas(self) -> set[int]:
        """The columns that keep their decimal commas."""
        return set() if self.are_mixed else self._all(",")

    def with_point(self, place: int, cell: str) -> str:
        """``1.234,50 €`` as ``1,234.50 €``. A native number stays as it is, and so does what is no number."""
        if type(cell) is not str or not _MARK.search(cell) or read_number(cell.strip(), ",") is None:
            return cell
        self.respelt.add(place)
        return _MARK.sub(lambda mark: _OTHER[mark[0]], cell)

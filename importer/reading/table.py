"""A header and numbered rows, whatever format they came in."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from importer.reading.cells import to_cell
from linking.messages import msg, noop

Record = tuple[int, list[str]]
Row = tuple[int, list[str], str | None]
Knows = Callable[[str], bool]


@dataclass
class Table:
    """One file's rows.

    ``how`` says how it was read, and ``sheets`` names a workbook's visible ones. ``titles`` has the
    lines above the header, and ``footer`` the rulers and the lines below the last row, once ``rows()``
    has run to its end. ``conventions`` has what the file itself says of its columns, as ``settle``
    gives it. A caller adds to ``long_text`` the positions of the columns whose cells may hold any lines.
    """

    name: str
    header: list[str]
    read: Callable[[], Iterator[Row]] = field(repr=False)
    progress: Callable[[], float] = field(repr=False)
    how: dict[str, str] = field(default_factory=dict)
    titles: list[str] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)
    footer: list[str] = field(default_factory=list)
    conventions: dict[int, str] = field(default_factory=dict)
    long_text: set[int] = field(default_factory=set)

    def rows(self) -> Iterator[Row]:
        """A new pass over the rows that are not blank, as (number, cells, problem or ``None``).

        There is a cell for each column. A row with more has a problem, and keeps them all.
        """
        return self.read()

    @classmethod
    def of(
        cls, header: Iterable[Any], rows: Iterable[tuple[int, Sequence[Any]]], name: str = "data"
    ) -> "Table":
        """A table in memory: ``Table.of(["sku"], [(2, ["A"]), (3, [7])])``."""
        names = [str(to_cell(cell)) for cell in header]
        records = [(number, [to_cell(value) for value in values]) for number, values in rows]
        done = 0

        def read() -> Iterator[Row]:
            nonlocal done
            for done, (number, cells) in enumerate(records, 1):  # noqa: B007
                if not is_blank(cells):
                    yield fit(number, list(cells), len(names), len(names))

        return cls(name, names, read, lambda: done / len(records) if records else 1.0)


def is_blank(cells: Iterable[str]) -> bool:
    return not "".join(cells).strip()


def filled(cells: Iterable[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def extent(cells: Sequence[str]) -> int:
    """The number of cells, up to the last that is not blank."""
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1].strip()), 0)


def line_of(cells: Iterable[str]) -> str:
    return ", ".join(" ".join(cell.split()) for cell in filled(cells))


def fit(number: int, cells: list[str], width: int, room: int) -> Row:
    """Give a row ``width`` cells. Blank ones may run on to ``room``; more means that cells have shifted."""
    if len(cells) <= width:
        return number, cells + [""] * (width - len(cells)), None
    if len(cells) <= room and is_blank(cells[width:]):
        return number, cells[:width], None
    count = len(cells) if len(cells) > room else extent(cells)
    text = noop("too many cells: the row has %(count)s, and the header has %(width)s")
    return number, cells, msg(text, count=count, width=width)

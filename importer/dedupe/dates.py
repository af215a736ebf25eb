"""Date columns whose files do not show one order. Put together as they are, they would be misread."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from importer.ranking import Read, day_or_moment
from importer.reading import ReadOptions, Table, parser, settle
from importer.reading.conventions import date_orders, mostly
from importer.reading.values import read_datetime

_needs_order = re.compile(r"\s*\d\d? ?([-/. ]) ?\d\d? ?\1 ?\d").match


class MixedDates:
    """``places`` says where each table's columns are in the whole. Columns go by that place.

    ``columns`` are those to write year first. In the ``opposed`` ones, two files show different orders, so
    that equal texts are different dates. In the others, a file leaves its order open.
    """

    def __init__(self, tables: Sequence[Table], places: Sequence[list[int]], options: ReadOptions) -> None:
        files = list(zip(tables, places, strict=True)) if len(tables) > 1 and not options.date_order else []
        dated = {own[at] for table, own in files for at in _date_columns(table)}
        orders: dict[int, dict[int, str | None]] = defaultdict(dict)  # by place and file
        for n, (table, own) in enumerate(files):
            for at, order in date_orders(table, [own.index(place) for place in dated & {*own}]).items():
                orders[own[at]][n] = order
        self.columns = [place for place in sorted(orders) if len({*orders[place].values()}) > 1]
        self.opposed = [place for place in self.columns if len({*orders[place].values()} - {None}) > 1]
        self.parsers: dict[tuple[int, int], Read] = {}
        for place in self.columns:
            for n in filter(orders[place].get, orders[place]):
                at = places[n].index(place)  # ``settle`` refuses a century that is in doubt
                self.parsers[n, place] = parser("datetime", settle(tables[n], {at: "datetime"}, options)[at])

    def year_first(self, file: int, place: int, cell: str) -> str:
        """A cell of the file with this index. It stays as it is if it is no date, or its order is open."""
        if (parse := self.parsers.get((file, place))) and _needs_order(cell):
            with suppress(ValueError):
                return str(day_or_moment(parse, cell.strip()))
        return cell


def _date_columns(table: Table) -> list[int]:
    """Where most cells are dates, and some need an order."""
    return [at for at, cells in mostly(table, _is_date).items() if any(map(_needs_order, cells))]


def _is_date(cell: str) -> bool:
    return any(read_datetime(cell, order) for order in ("dmy", "mdy"))

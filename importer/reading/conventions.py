"""A column's decimal mark or date order, settled from all of its cells."""

import re
from collections.abc import Mapping
from typing import Any

from importer.reading.cells import quoted
from importer.reading.dates import read_datetime
from importer.reading.numbers import currency_of, read_number
from importer.reading.options import DECIMAL_MARKS, ReadOptions
from importer.reading.table import Table
from importer.reading.values import ORDER_NAMES, Kind
from linking.errors import Refused

_REMEMBERED = 20_000
_SHORT_DASHED = re.compile(r"\d\d-\d\d-\d\d\b")


class _Poll:
    """Each cell rules out the conventions that cannot read it. Junk, which none can read, has no say."""

    option: str
    subject: str

    def __init__(self, column: str) -> None:
        self.column = column
        self.seen: set[str] = set()
        self.possible: list[str] = []
        self.witness = ""  # the cell that last narrowed what is possible
        self.doubts: dict[frozenset[str], str] = {}  # the first cell that tells two conventions apart

    def readings(self, text: str) -> dict[str, Any]:
        raise NotImplementedError

    def hear(self, number: int, text: str) -> None:
        if len(self.seen) < _REMEMBERED and len(text) < 100:
            self.seen.add(text)
        if readings := self.readings(text.strip()):
            self.count(readings, f"{quoted(text)} in row {number}", text)

    def count(self, readings: dict[str, Any], place: str, text: str) -> None:
        left = [name for name in self.possible or readings if name in readings]
        if not left:
            raise Refused(
                f"{self.column} mixes two {self.subject}s: {self.witness} and {place}. "
                f"Mend it, or give {self.option} to reject the rows that differ."
            )
        if left != self.possible:
            self.possible, self.witness = left, place
        for one in left:
            for other in left:
                if readings[one] != readings[other]:
                    self.doubts.setdefault(frozenset((one, other)), place)

    def result(self) -> str | None:
        for pair, place in self.doubts.items():
            if pair <= set(self.possible):
                choices = " or ".join(f"{self.option} {name}" for name in self.possible)
                raise Refused(
                    f"{self.column} has {place}, and no value shows the {self.subject}. Give {choices}."
                )
        return self.possible[0] if self.possible else None


class _NumberPoll(_Poll):
    option, subject = "--decimal", "decimal mark"
    currency: tuple[str, str] | None = None

    def readings(self, text: str) -> dict[str, Any]:
        if text.isdecimal():
            return {}
        return {mark: number for mark in DECIMAL_MARKS if (number := read_number(text, mark)) is not None}

    def count(self, readings: dict[str, Any], place: str, text: str) -> None:
        super().count(readings, place, text)
        if not (text[0].isdigit() and text[-1].isdigit()) and (currency := currency_of(text)):
            self.currency = self.currency or (currency, place)
            if currency != self.currency[0]:
                raise Refused(f"{self.column} mixes currencies: {self.currency[1]} and {place}. Use one.")


class _DatePoll(_Poll):
    option, subject = "--date-order", "date order"

    def readings(self, text: str) -> dict[str, Any]:
        if text[:4].isdecimal():  # a full year comes first
            return {}
        # 26-01-31 may well start with its year; 31/01/26 is not taken to, unless the user says so.
        orders = ORDER_NAMES if _SHORT_DASHED.match(text) else ("dmy", "mdy")
        found = {order: moment for order in orders if (moment := read_datetime(text, order))}
        return found if text[:1].isdecimal() and not _has_month_name(text) else {}


def _has_month_name(text: str) -> bool:
    return any(char.isalpha() for char in text[:6])


_POLLS: dict[Kind, type[_Poll]] = {
    "integer": _NumberPoll,
    "decimal": _NumberPoll,
    "float": _NumberPoll,
    "date": _DatePoll,
    "datetime": _DatePoll,
}


def settle(table: Table, kinds: Mapping[int, Kind], options: ReadOptions) -> dict[int, str]:
    """The convention for ``parser``, by column position. A column that needs none is left out.

    It takes one pass over the rows, unless ``options`` leave nothing open.
    """
    given = {_NumberPoll.option: options.decimal, _DatePoll.option: options.date_order}
    polls = {
        at: _POLLS[kind](f"{table.name}: Column {quoted(table.header[at].strip())}")
        for at, kind in kinds.items()
        if kind in _POLLS
    }
    if unsettled := [(at, poll) for at, poll in polls.items() if not given[poll.option]]:
        _hear_all(table, unsettled)
    return {at: found for at, poll in polls.items() if (found := given[poll.option] or poll.result())}


def _hear_all(table: Table, polls: list[tuple[int, _Poll]]) -> None:
    for number, cells, problem in table.rows():
        for at, poll in () if problem else polls:
            if type(cell := cells[at]) is str and cell not in poll.seen:
                poll.hear(number, cell)


def describe_conventions(table: Table, conventions: Mapping[int, str]) -> dict[str, str]:
    """More for ``table.how``, such as ``{"date order": "day first (available_on)"}``."""
    words = {name: ("date order", said) for name, said in ORDER_NAMES.items()}
    words |= {".": ("decimal mark", "point"), ",": ("decimal mark", "comma")}
    found: dict[str, list[str]] = {}
    for at, convention in conventions.items():
        subject, said = words[convention]
        found.setdefault(subject, []).append(f"{said} ({table.header[at].strip()})")
    return {subject: ", ".join(parts) for subject, parts in found.items()}

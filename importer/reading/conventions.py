"""A column's decimal mark or date order, settled from all of its cells."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from importer.reading import values
from importer.reading.cells import empty_words, quoted
from importer.reading.options import CHOICES, ReadOptions, flag, in_file
from importer.reading.table import Table, filled
from importer.reading.values import Kind, options_of, read_datetime, read_number
from linking.errors import Refused
from linking.messages import joined, msg, noop, one_of, verbatim

IsSound = Callable[[list[str]], bool]

_FEW = 5  # different values, which one cell may settle
_SAMPLE = 200  # rows, which show what a column holds
_SHORT_DASHED = re.compile(r"\d\d-\d\d-\d\d\b")
_ONES = str.maketrans("23456789", "1" * 8)
_OPTIONS: dict[Kind, str] = {
    "integer": "decimal",
    "decimal": "decimal",
    "float": "decimal",
    "date": "date_order",
    "datetime": "date_order",
    "duration": "duration",
}
_SUBJECTS = {
    "decimal": noop("decimal mark"),
    "date_order": noop("date order"),
    "duration": noop("duration"),
    "century": noop("century"),
}
_WORDS = values.ORDER_NAMES | {
    ".": noop("point"),
    ",": noop("comma"),
    "past": noop("past"),
    "future": noop("future"),
}


class _Evidence(NamedTuple):
    """What one cell shows of its convention. A column has few different ones, however long it is."""

    groups: frozenset[frozenset[str]]  # the conventions that can read it, grouped by the value they give
    only_whole: str = ""  # in an integer column, the mark that alone makes it a whole number
    far_ahead: frozenset[str] = frozenset()  # the orders under which its century is open
    currency: str | None = None


class _Cell(NamedTuple):
    text: str
    row: int

    def __str__(self) -> str:
        return msg("%(text)s in row %(row)s", text=quoted(self.text), row=self.row)


class _Column:
    """Collects one column's evidence, each kind with its first two different cells."""

    def __init__(self, column: str, kind: Kind, options: ReadOptions, noted: ReadOptions) -> None:
        self.column, self.kind, self.option = quoted(column.strip()), kind, _OPTIONS[kind]
        self.given: str | None = getattr(options, self.option) or getattr(noted, self.option)
        self.century = (options.century or noted.century) if self.option == "date_order" else None
        self.rounds = kind == "decimal" and (options.round or noted.round)
        self.is_open = not self.given or (self.option == "date_order" and not self.century)
        self.cells: dict[_Evidence, list[_Cell]] = {}
        self.seen: set[str] = set()
        self.evidence = lru_cache(maxsize=20_000)(self._evidence)

    def readings(self, text: str) -> dict[str, Any]:
        """The cell's value under each convention that can read it."""
        names = [self.given] if self.given else CHOICES[self.option]
        if self.option == "date_order" and not (self.given or _SHORT_DASHED.match(text)):
            names = ("dmy", "mdy")  # 26-01-31 may well start with its year, but 31/01/26 is not taken to
        read: Any = {"decimal": read_number, "date_order": read_datetime, "duration": values.read_duration}
        return {name: value for name in names if (value := read[self.option](text, name)) is not None}

    def _evidence(self, text: str) -> _Evidence | None:
        """``None`` for a cell that fits under no convention. One that needs none has no groups."""
        if text[:4].isdecimal() if self.option == "date_order" else text.isdecimal():
            return _Evidence(frozenset())
        if not (found := self.readings(text)):
            return None
        groups = frozenset(frozenset(n for n in found if found[n] == value) for value in found.values())
        if self.option == "date_order":
            has_month_name = any(char.isalpha() for char in text[:6])
            far = frozenset(order for order in found if values.is_century_open(text, order, found[order]))
            return _Evidence(frozenset() if has_month_name else groups, far_ahead=far)
        if self.option == "duration":
            return _Evidence(groups if len(groups) > 1 else frozenset())
        whole = [mark for mark in found if self.kind != "integer" or values.is_whole(found[mark])]
        currency = None if text[0].isdigit() and text[-1].isdigit() else values.currency_of(text)
        only_whole = whole[0] if 0 < len(whole) < len(found) else ""
        return _Evidence(groups, only_whole, currency=currency) if whole else None

    def add_cell(self, number: int, text: str, row: list[str], is_sound: IsSound) -> None:
        """Only a cell that says something, and would change the count, costs a check of its row."""
        # A number's evidence depends only on its pattern and its zeros, so most are known already.
        pattern = text.translate(_ONES) if self.option == "decimal" else text
        if len(text) > 400 or not (evidence := self.evidence(pattern)):
            return
        known = self.cells.get(evidence, [])
        is_new = len(self.seen) <= _FEW and text not in self.seen
        is_example = not known or (len(known) == 1 and known[0].text != text)  # a slip may be repeated
        if (is_new or is_example) and (not any(evidence) or is_sound(row)):
            self.seen.add(text)
            self.cells[evidence] = [*known, _Cell(text, number)] if is_example else known

    def own(self, by_wholeness: bool = False) -> tuple[str | None, _Cell | None]:
        """The convention that the column shows, or else a cell that is in doubt."""
        if self.given:
            return self.given, None
        findings = [
            (frozenset([frozenset([v.only_whole])]) if by_wholeness and v.only_whole else v.groups, cells)
            for v, cells in self.cells.items()
            if v.groups
        ]
        counts = [self._count(findings)]
        if len(self.seen) > _FEW:  # a lone cell may be a slip, so nothing may depend on it
            lone = (finding for finding in findings if len(finding[1]) == 1)
            counts += [self._count([other for other in findings if other is not one]) for one in lone]
        is_shown = all(len(possible) == 1 for possible, _ in counts)
        return counts[0][0][0] if is_shown else None, next((cell for _, cell in counts if cell), None)

    def _count(
        self, findings: list[tuple[frozenset[frozenset[str]], list[_Cell]]]
    ) -> tuple[list[str], _Cell | None]:
        """The conventions that read every cell, and a cell that they read differently."""
        possible, example = list(CHOICES[self.option]), None
        for groups, cells in findings:
            left = [name for name in possible if any(name in group for group in groups)]
            if not left:
                text = noop(
                    "Column %(column)s mixes two kinds of %(subject)s: %(cell)s and %(other)s. "
                    "Mend it, or give %(option)s to reject the rows that differ."
                )
                raise self._refusal(text, self.option, cell=str(example), other=str(cells[0]))
            possible, example = left, example if left == possible else cells[0]
        split = (cells[0] for groups, cells in findings if sum(bool(g & {*possible}) for g in groups) > 1)
        return possible, next(split, None)

    def result(self, marks_elsewhere: set[str]) -> str:
        """The column's convention: the words that ``parser`` takes."""
        found, doubt = self.own()
        if doubt and self.option == "decimal":
            found, doubt = self._mark_by_others(marks_elsewhere)
        if doubt:
            raise self._in_doubt(doubt, self.option, self.readings(doubt.text))
        order = found or "dmy"
        far = next((cells[0] for evidence, cells in self.cells.items() if order in evidence.far_ahead), None)
        if far and not self.century:
            centuries = {one: read_datetime(far.text, order, one) for one in CHOICES["century"]}
            raise self._in_doubt(far, "century", centuries)
        currencies = list({v.currency: cells[0] for v, cells in self.cells.items() if v.currency}.values())
        if len(currencies) > 1:
            text = noop("Column %(column)s mixes currencies: %(one)s and %(other)s. Use one.")
            raise Refused(msg(text, column=self.column, one=str(currencies[0]), other=str(currencies[1])))
        return " ".join(filter(None, (found, self.century, "round" if self.rounds else None)))

    def _mark_by_others(self, marks: set[str]) -> tuple[str | None, _Cell | None]:
        """The other columns' mark, or else the one that makes an integer column's numbers whole."""
        if len(marks) != 1:
            return self.own(by_wholeness=True)
        # Beside 1,500, which is whole only as a thousand, 2,000 must not become 2 because a price is 2,50.
        is_against = any(evidence.only_whole and evidence.only_whole not in marks for evidence in self.cells)
        both = (cells[0] for one, cells in self.cells.items() if len(one.groups) > 1 and not one.only_whole)
        return min(marks), next(both, None) if is_against else None

    def _in_doubt(self, cell: _Cell, option: str, readings: Mapping[str, Any]) -> Refused:
        shown = one_of(f"{str(v).removesuffix(' 00:00:00')} ({name!r})" for name, v in readings.items())
        text = noop(
            "Column %(column)s has %(cell)s, which can be %(readings)s. "
            "The file does not settle the %(subject)s. Give %(option)s."
        )
        return self._refusal(text, option, cell=str(cell), readings=shown)

    def _refusal(self, text: str, option: str, **params: str) -> Refused:
        subject = verbatim(_SUBJECTS[option])
        return Refused(msg(text, column=self.column, subject=subject, option=flag(option), **params))


def settle(
    table: Table,
    kinds: Mapping[int, Kind],
    options: ReadOptions,
    is_sound: IsSound = bool,
    empty: Collection[str] = (),
) -> dict[int, str]:
    """The convention for ``parser``, by column position. A column that needs none is left out.

    A row has no say unless ``is_sound(cells)``, and neither have the words in ``empty``. It takes one
    pass over the rows, unless ``options`` leave nothing open.
    """
    columns = _read_columns(table, kinds, options, is_sound, empty)
    try:
        marks = {mark for one in columns.values() if one.option == "decimal" and (mark := one.own()[0])}
        return {at: found for at, column in columns.items() if (found := column.result(marks))}
    except Refused as error:
        raise in_file(table.name, error) from error


def mostly(table: Table, fits: Callable[[str], bool]) -> dict[int, list[str]]:
    """The columns where most of the first cells fit, each with those of them that are not blank."""
    sample = zip(*(cells for _, cells, problem in islice(table.rows(), _SAMPLE) if not problem), strict=True)
    columns = enumerate(map(filled, sample))
    return {at: cells for at, cells in columns if 2 * sum(map(fits, cells)) > len(cells)}


def decimal_marks(table: Table) -> dict[int, str]:
    """Where no field says which columns are numbers: the mark of each that has one, or takes the others'."""
    numbers = mostly(table, lambda cell: any(read_number(cell.strip(), mark) is not None for mark in ".,"))
    kinds: dict[int, Kind] = dict.fromkeys(numbers, "decimal")
    own = {}
    for at, column in _read_columns(table, kinds, ReadOptions(), bool, ()).items():
        with suppress(Refused):  # it has both
            own[at] = column.own()[0]
    marks = set(filter(None, own.values()))
    return {at: mark or min(marks) for at, mark in own.items() if mark or len(marks) == 1}


def date_orders(table: Table, places: Collection[int]) -> dict[int, str | None]:
    """For each of these columns whose dates need an order: the one that it shows, or None."""
    orders: dict[int, str | None] = {}
    for at, column in _read_columns(
        table, dict.fromkeys(places, "datetime"), ReadOptions(), bool, ()
    ).items():
        if any(evidence.groups for evidence in column.cells):
            orders[at] = None
            with suppress(Refused):  # it has both
                orders[at] = column.own()[0]
    return orders


def _read_columns(
    table: Table, kinds: Mapping[int, Kind], options: ReadOptions, is_sound: IsSound, empty: Collection[str]
) -> dict[int, _Column]:
    """One for each column that needs a convention, with the evidence of every row."""
    columns = {
        at: _Column(table.header[at], kind, options, options_of(table.conventions.get(at)))
        for at, kind in kinds.items()
        if kind in _OPTIONS
    }
    open_columns = [(at, column) for at, column in columns.items() if column.is_open]
    blanks = {"", *empty_words(empty)}
    if open_columns:
        for number, cells, problem in table.rows():
            if not problem:
                for at, column in open_columns:
                    if type(cells[at]) is str and (text := cells[at].strip()).casefold() not in blanks:
                        column.add_cell(number, text, cells, is_sound)
    return columns


def candidates(kind: Kind | None, options: ReadOptions) -> list[str]:
    """The conventions that a column of this kind may turn out to have."""
    if kind not in _OPTIONS:
        return [""]
    names = [given] if (given := getattr(options, _OPTIONS[kind])) else CHOICES[_OPTIONS[kind]]
    return [f"{name} {options.century or 'past'} {'round' if options.round else ''}" for name in names]


def describe_conventions(table: Table, conventions: Mapping[int, str]) -> dict[str, str]:
    """More for ``table.how``, such as ``{"date order": "day first (available_on)"}``."""
    found: dict[str, list[str]] = {}
    for at, convention in conventions.items():
        how, column = options_of(convention), table.header[at].strip()
        for option, subject in _SUBJECTS.items():
            if word := getattr(how, option):
                shown = verbatim(_WORDS.get(word, word))
                found.setdefault(subject, []).append(joined(" ", [shown, f"({column})"]))
        if how.round:
            found.setdefault(noop("rounding"), []).append(msg("half up (%(column)s)", column=column))
    return {subject: joined(", ", parts) for subject, parts in found.items()}

"""Cells to values. Nothing is cut, rounded or guessed to fit."""

import math
import re
from collections.abc import Callable, Iterable
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, Literal, TypeVar

from importer.reading.cells import Broken, Typed
from importer.reading.damage import DIGITS_LOST
from importer.reading.dates import read_datetime, read_time
from importer.reading.numbers import read_number
from importer.reading.options import DECIMAL_MARKS

Kind = Literal["integer", "decimal", "float", "date", "datetime", "time", "boolean"]
T = TypeVar("T")

ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_TRUE = "1 1.0 true t yes y on ja oui sí si sim wahr vrai verdadero ✓ ✔"
_FALSE = "0 0.0 false f no n off nein nee nei nej non não falsch faux falso"
_BOOLEANS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
_SHORTENED = re.compile(r"\d[.,](\d+)E\+(\d\d)")


def parser(kind: Kind, convention: str | None = None) -> Callable[[str], Any]:
    """A function from a trimmed cell that is not blank to its value. It raises ``ValueError(cause)``.

    ``convention`` is the column's decimal mark or date order. With ``None``, a cell must be clear
    by itself. ``parser("decimal", ",")("1.234,50")`` is ``Decimal("1234.5")``.
    """
    convert = partial(_CONVERTERS[kind], convention=convention)
    remembered = lru_cache(maxsize=4096)(convert)  # most columns repeat a few values

    def parse(cell: str) -> Any:
        if type(cell) is str:
            return remembered(cell) if len(cell) < 100 else convert(cell)
        if isinstance(cell, Broken):
            raise ValueError(cell.cause)
        return convert(cell)

    return parse


def choice_parser(choices: Iterable[tuple[Any, str]]) -> Callable[[str], Any]:
    """A function from a choice's value or label, in any case, to its value."""
    pairs = [(value, str(label)) for value, label in choices]
    exact = {str(value): value for value, _ in pairs}
    loose: dict[str, list[Any]] = {}
    for value, label in pairs:
        for key in {_folded(str(value)), _folded(label)}:
            loose.setdefault(key, []).append(value)
    labels = ", ".join(label for _, label in pairs[:12]) + (", …" if len(pairs) > 12 else "")

    def parse(cell: str) -> Any:
        if cell in exact:
            return exact[cell]
        found = loose.get(_folded(cell), [])
        if len(found) > 1:
            found = [value for value, label in pairs if label == cell] or found
        if len(found) != 1:
            raise ValueError("could be several of the choices" if found else f"not one of: {labels}")
        return found[0]

    return parse


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _sole(readings: Iterable[T | None], what: str, option: str) -> T:
    found = {reading for reading in readings if reading is not None}
    if len(found) != 1:
        raise ValueError(f"can be read in two ways; give {option}" if found else f"not {what}")
    return found.pop()


def _decimal(cell: str, convention: str | None) -> Decimal:
    if isinstance(cell, Typed) and type(cell.value) in (int, Decimal):
        return read_number(str(cell.value), ".") or Decimal(cell.value)
    if convention and (number := read_number(cell, convention)) is not None:
        return number
    number = _sole((read_number(cell, mark) for mark in DECIMAL_MARKS), "a number", "--decimal")
    if convention:
        raise ValueError(f"not a number with {convention!r} as its decimal mark")
    return number


def _integer(cell: str, convention: str | None) -> int:
    if type(cell) is str and cell.isdecimal() and len(cell) < 100:
        return int(cell)
    number = _decimal(cell, convention)
    if number != number.to_integral_value():
        raise ValueError("not a whole number")
    if (short := _SHORTENED.fullmatch(cell)) and len(short[1]) < int(short[2]) > 10:
        raise ValueError(DIGITS_LOST)
    return int(number)


def _float(cell: str, convention: str | None) -> float:
    number = _decimal(cell, convention)
    if not math.isfinite(float(number)) or (number and not float(number)):
        raise ValueError("the number is out of range")
    return float(number)


def _datetime(cell: str, convention: str | None) -> datetime:
    if isinstance(cell, Typed) and isinstance(cell.value, date):
        return cell.value if isinstance(cell.value, datetime) else datetime.combine(cell.value, time())
    if not convention:
        return _sole((read_datetime(cell, order) for order in ("dmy", "mdy")), "a date", "--date-order")
    if moment := read_datetime(cell, convention):
        return moment
    in_another_order = any(read_datetime(cell, order) for order in ORDER_NAMES)
    raise ValueError(f"not a date with the {ORDER_NAMES[convention]}" if in_another_order else "not a date")


def _date(cell: str, convention: str | None) -> date:
    moment = _datetime(cell, convention)
    if moment.time() != time():
        raise ValueError("has a time of day, which a date cannot keep")
    return moment.date()


def _time(cell: str, convention: str | None) -> time:
    if (found := read_time(cell)) is None:
        raise ValueError("not a time of day")
    return found


def _boolean(cell: str, convention: str | None) -> bool:
    if (found := _BOOLEANS.get(cell.lower())) is None:
        raise ValueError("not yes or no")
    return found


_CONVERTERS: dict[Kind, Callable[..., Any]] = {
    "integer": _integer,
    "decimal": _decimal,
    "float": _float,
    "date": _date,
    "datetime": _datetime,
    "time": _time,
    "boolean": _boolean,
}

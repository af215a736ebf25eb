"""Several values in one cell."""

import json
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

from importer.reading.cells import is_nested, to_cell

GOOGLE = " ::: "  # between the values of one cell in a Google Contacts export

_USUAL = re.compile(r"[,;|]| ::: ")
_NEEDS_QUOTES = re.compile(r'[,;|"]|:::|^[\s\[]|\s\Z')


def split_many(cell: str, separator: str | None = None) -> list[str]:
    """``a; "b, c"`` and ``["a", "b, c"]`` both give ``a`` and ``b, c``. Blank values are left out.

    With no ``separator``, any of ``,`` ``;`` ``|`` and `` ::: `` separates. A JSON object stays one cell.
    """
    if is_nested(cell) and isinstance(cell.value, dict):
        return [cell]
    if "[" in cell and (items := _json_array(cell)) is not None:
        return [item for item in items if item.strip()]
    if '"' in cell:
        return [value for value in _split_quoted(cell, separator) if value.strip()]
    parts = cell.split(separator) if separator else _USUAL.split(cell)
    return [value for part in parts if (value := part.strip())]


def join_many(values: Iterable[str], separator: str | None = None) -> str:
    """The cell that ``split_many`` turns back into ``values``."""
    return (separator or ",").join(_protected(value, separator or ",") for value in values)


def _protected(value: str, separator: str) -> str:
    if _NEEDS_QUOTES.search(value) or (value + separator).find(separator) < len(value):
        return '"' + value.replace('"', '""') + '"'
    return value


def _json_array(cell: str) -> list[str] | None:
    try:
        items = json.loads(cell, parse_float=Decimal)
        return (
            [c if is_nested(c) else str(c) for c in map(to_cell, items)] if isinstance(items, list) else None
        )
    except (ValueError, ArithmeticError, RecursionError):
        return None


def _split_quoted(cell: str, separator: str | None) -> list[str]:
    return [inner.replace('""', '"') or bare.strip() for inner, bare in _value(separator).findall(cell)]


@lru_cache
def _value(separator: str | None) -> re.Pattern[str]:
    """A quote that does not enclose a whole value, as in ``12" vinyl``, is part of it."""
    end = rf"(?:{re.escape(separator) if separator else _USUAL.pattern}|\Z)"
    return re.compile(rf'\s*"((?:[^"]|"")*+)"\s*?{end}|(.*?){end}', re.DOTALL)

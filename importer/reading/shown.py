"""A workbook's numbers and dates as their cells show them. No digit is rounded away."""

import re
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache

from importer.reading.cells import Broken, Typed, to_cell

_KEPT_DIGITS = 15  # a spreadsheet turns further digits into zeros
_TOKEN = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]|[_*].|.', re.DOTALL)
_UP_TO = re.compile(r"\[<=(\d+)\]")


def moment_cell(value: datetime | time | timedelta, has_time: bool) -> str:
    """A midnight is a day, unless the cell shows the time. A duration is text, such as ``26:00:05``."""
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value), timedelta(minutes=1))
        text = f"{minutes // 60}:{minutes % 60:02}:{str(seconds)[5:]}"
        return "-" + text if value < timedelta() else text
    if isinstance(value, datetime) and value.time() == time() and not has_time:
        return to_cell(value.date())
    return to_cell(value)


def number_cell(number: float, number_format: str) -> str:
    """``4821.0`` gives ``4821``; ``501`` under ``00000`` gives ``00501``; ``0.12`` under ``0%``, ``12%``."""
    if not abs(number) < 10**_KEPT_DIGITS:
        cause = f"a spreadsheet keeps only {_KEPT_DIGITS} digits of a number; store this one as text"
        return Broken(str(number), cause)
    exact = Decimal(f"{number:.{_KEPT_DIGITS}g}")
    value = int(exact) if exact == int(exact) else exact
    if number_format == "General":
        return Typed(f"{exact:f}", value)
    return Typed(_formatted(exact, _tokens(_section(number_format, exact))), value)


def _section(number_format: str, number: Decimal) -> str:
    """The first part of the format, or the second as in ``[<=9999999]###-####;(###) ###-####``."""
    first, *others = number_format.split(";")
    bound = _UP_TO.search(first)
    return others[0] if bound and others and number > int(bound[1]) else first


@lru_cache(maxsize=256)
def _tokens(section: str) -> tuple[str, ...]:
    """Without colours, conditions and padding."""
    return tuple(token for token in _TOKEN.findall(section) if token[0] not in "[_*")


def _formatted(number: Decimal, tokens: tuple[str, ...]) -> str:
    if "%" in tokens:
        return _padded(number.scaleb(2), tokens) + "%"
    if {"E", "e", "/", "@"} & set(tokens) or not {"0", "#"} & set(tokens):
        return f"{number:f}"
    if {".", ","} & set(tokens) or number < 0 or number != int(number):
        return _padded(number, tokens)
    return _masked(str(int(number)), tokens)


def _padded(number: Decimal, tokens: tuple[str, ...]) -> str:
    """Zeros as the format asks. Grouping and currency differ from one computer to the next."""
    point = tokens.index(".") if "." in tokens else len(tokens)
    whole, _, fraction = f"{abs(number):f}".partition(".")
    whole, fraction = whole.zfill(tokens[:point].count("0")), fraction.ljust(tokens[point:].count("0"), "0")
    return ("-" if number < 0 else "") + whole + ("." + fraction if fraction else "")


def _masked(digits: str, tokens: tuple[str, ...]) -> str:
    """Fill a mask such as ``00000-0000`` from the right."""
    first = next(at for at, token in enumerate(tokens) if token in ("0", "#", "?"))
    shown = ""
    for at, token in reversed(list(enumerate(tokens))):
        if token in ("0", "#", "?"):
            taken = digits if at == first else digits[-1:]
            digits = digits[: len(digits) - len(taken)]
            shown = (taken or ("0" if token == "0" else "")) + shown
        else:
            shown = token.removeprefix("\\").strip('"') + shown
    return shown.strip() or "0"

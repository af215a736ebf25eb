"""A workbook's value as a cell. A number's format says whether it is a date, and how it is shown."""

import re
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import cache, lru_cache

from importer.reading.cells import Broken, Typed, to_cell, unguard
from linking.messages import msg, noop

# The formats that a workbook gives by number alone, without their grouping, currency and order of parts.
BUILT_IN = {
    number: number_format
    for number_format, numbers in {
        "#,##0": (1, 3, 5, 6, 37, 38, 41, 42),
        "#,##0.00": (2, 4, 7, 8, 39, 40, 43, 44),
        "0%": (9,),
        "0.00%": (10,),
        "yyyy-mm-dd": (*range(14, 18), *range(27, 37), *range(50, 59), *range(71, 82)),
        "h:mm:ss": (*range(18, 23), 45, 47),
        "[h]:mm:ss": (46,),
        "@": (49,),
    }.items()
    for number in numbers
}

_KEPT_DIGITS = 15  # a spreadsheet turns further digits into zeros
_TOKEN = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]|[_*].|.', re.DOTALL)
_UP_TO = re.compile(r"\[<=(\d+)\]")
_ELAPSED = re.compile(r"\[(?:h+|m+|s+)\]")


def text_cell(text: str, number_format: str) -> str:
    """A CSV file that was saved as a workbook still has its guards. Cells formatted as text never had one."""
    return text if number_format == "@" else unguard(text)


@cache
def boolean_cell(value: bool) -> str:
    return Typed(str(value).upper(), value)


def not_calculated(formula: str) -> str:
    return Broken(formula, noop("the formula has no saved value; open the workbook and save it again"))


def serial_cell(serial: float, number_format: str, is_1904: bool) -> str:
    """XLSX and XLS store a date as the days since 1900 or 1904, and only its format tells."""
    if number_format == "General" or not (shows := moment_shown(number_format)):
        return number_cell(serial, number_format)
    try:
        length = timedelta(milliseconds=round(serial * 86_400_000))
        if shows == "duration":
            return moment_cell(length, True)
        if serial >= 0 and not length.days:
            return to_cell((datetime.min + length).time())
        start = datetime(1904, 1, 1) if is_1904 else datetime(1899, 12, 30)
        if not is_1904 and 0 < serial < 60:  # Excel counts a 29 February 1900
            start += timedelta(days=1)
        return moment_cell(start + length, shows == "time")
    except (OverflowError, ValueError):
        return Broken(str(serial), noop("the cell is formatted as a date, but holds none"))


@lru_cache
def moment_shown(number_format: str) -> str | None:
    """A "duration", a "time" with or without its day, a "date" alone, or None for a number."""
    section = number_format.partition(";")[0].lower()
    if any(map(_ELAPSED.fullmatch, _TOKEN.findall(section))):
        return "duration"
    letters = set(_tokens(section))
    if letters & {"h", "s"}:
        return "time"
    return "date" if letters & {"d", "m", "y"} else None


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
        cause = noop("a spreadsheet keeps only %(kept_digits)s digits of a number; store this one as text")
        return Broken(str(number), msg(cause, kept_digits=_KEPT_DIGITS))
    text = f"{number:.{_KEPT_DIGITS}g}"
    value = int(text) if text.isdecimal() else Decimal(text)
    if number_format == "General" and "e" not in text and text[0] != "-":
        return Typed(text, value)
    exact = Decimal(value)
    shown = _formatted(exact, _tokens(_section(number_format, exact)))
    return Typed(shown, int(exact) if exact == int(exact) else exact)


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

"""Cells to values: numbers, dates and the rest as people write them. Nothing is cut or guessed to fit."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import cache, lru_cache, partial
from typing import Any, Literal, TypeVar

from django.utils.dateparse import parse_duration

from importer.reading.cells import DIGITS_LOST, SHEET_FALSE, SHEET_TRUE, Broken, Typed
from importer.reading.options import CHOICES, ReadOptions
from linking.messages import msg, noop, verbatim

Kind = Literal["integer", "decimal", "float", "date", "datetime", "time", "duration", "boolean"]
T = TypeVar("T")

ORDER_NAMES = {"dmy": noop("day first"), "mdy": noop("month first"), "ymd": noop("year first")}
_TRUE = "t yes y on ja oui sí si sim ✓ ✔ verdadeiro vero waar sant sann sand prawda"
_FALSE = "f no n off nein nee nei nej non não onwaar falskt usann falsk fałsz"
_BIT = re.compile(r"([01])(?:[.,]0{1,2})?")  # 1.000 may be a thousand
_BOOLEANS = dict.fromkeys((*SHEET_TRUE, *_TRUE.split()), True)
_BOOLEANS |= dict.fromkeys((*SHEET_FALSE, *_FALSE.split()), False)
_SHORTENED = re.compile(r"\d[.,](\d+)E\+(\d\d)")
_TWO_PARTS = re.compile(r"[^:]*\d:\d\d")
_NO_DURATION = re.compile(r":[6-9]\d|^-?[1-9]\d{0,2},\d{3}$")  # 1:75:00, and 1,500 for 1.5 seconds
_TWO_WAYS = noop("can be read in two ways; give %(option)s")

_LONGEST_NUMBER = 400
_LIKE_A_THOUSAND = re.compile(r"-?\d+\.\d{3}(?!\d)")
_SIGNS = str.maketrans({"−": "-", "–": "-", "’": "'"})
_CURRENCY = (
    r"(?:US|[ACRS]|AU|CA|NZ|HK)?\$|[£¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CAD|AUD|[SND][EOK]K|PLN|kr\.?|zł"
)
_MONEY = re.compile(rf"([-+(]?) ?({_CURRENCY}) ?(.+)|(.+?) ?({_CURRENCY})(\)?)")

_LONGEST_DATE = 80
_LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl", "sv", "da", "nb", "fi", "pl", "ru")
_TIME = (
    r"(?P<hour>\d{1,2})(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d{1,6})\d{0,3}0*)?)?"
    r"|(?= ?[ap]\.? ?m))"
    r"(?: ?(?P<half>[ap])\.? ?m\.?| uhr)?"
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d?)"
    r"(?::?(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d))?)?)?"
)
_CLOCK = re.compile(_TIME)
_MOMENT = re.compile(rf"(?P<day>.+?)(?:t|,? (?:at )?){_TIME}")
_NUMERIC = re.compile(r"(\d{1,4}) ?([-/. ]) ?(\d\d?) ?\2 ?(\d{1,4})\.?")
_YEAR_FIRST = re.compile(r"(\d{4})(\d\d)(\d\d)|(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th|er|º)\b")
_FILLERS = {"of", "the", "de", "del", "den", "г"}


def parser(kind: Kind, convention: str | None = None) -> Callable[[str], Any]:
    """A function from a trimmed cell that is not blank to its value. It raises ``ValueError(cause)``.

    ``convention`` is what ``settle`` found for the column. With ``None``, a cell must be clear
    by itself. ``parser("decimal", ",")("1.234,50")`` is ``Decimal("1234.5")``.
    """
    convert = partial(_CONVERTERS[kind], how=options_of(convention))
    remembered = lru_cache(maxsize=4096)(convert)  # most columns repeat a few values

    def parse(cell: str) -> Any:
        if type(cell) is str:
            return remembered(cell) if len(cell) < 100 else convert(cell)
        if isinstance(cell, Broken):
            raise ValueError(cell.cause)
        return convert(cell)

    return parse


def options_of(convention: str | None) -> ReadOptions:
    """A column's convention, such as ``"dmy past"`` or ``", round"``, as the options that say the same."""
    words = (convention or "").split()
    chosen: dict[str, Any] = {name: word for name in CHOICES for word in words if word in CHOICES[name]}
    return ReadOptions(**chosen, round="round" in words)


def choice_parser(choices: Iterable[tuple[Any, str]], kind: Kind | None = None) -> Callable[[str], Any]:
    """A function from a choice's value or label, in any case, to its value.

    Values of a ``kind`` may be spelled as in any column of that kind: ``7,5`` is the choice ``7.50``.
    """
    read = parser(kind) if kind else None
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
        if not found and read:
            with suppress(ValueError):
                given = read(cell)
                found = [value for value in exact.values() if value == given]
        if not found:
            raise ValueError(msg("not one of: %(labels)s", labels=labels))
        if len(found) > 1:
            raise ValueError(msg("could be several of the choices"))
        return found[0]

    return parse


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _sole(readings: Iterable[T | None], otherwise: str, option: str) -> T:
    found = {reading for reading in readings if reading is not None}
    if len(found) != 1:
        raise ValueError(msg(_TWO_WAYS, option=option) if found else otherwise)
    return found.pop()


def _numbers(cell: str, mark: str | None) -> list[Decimal]:
    """What the cell can mean: one number, or two if the decimal mark is open."""
    if isinstance(cell, Typed) and type(cell.value) in (int, Decimal):
        return [Decimal(cell.value)]
    if mark and (number := read_number(cell, mark)) is not None:
        return [number]
    found = [number for other in CHOICES["decimal"] if (number := read_number(cell, other)) is not None]
    if not found:
        raise ValueError(msg("not a number"))
    if mark:
        raise ValueError(msg("not a number with %(mark)s as its decimal mark", mark=repr(mark)))
    return found


def _decimal(cell: str, how: ReadOptions) -> Decimal:
    found = _numbers(cell, how.decimal)
    return found[0] if len(found) == 1 else _sole(found, noop("not a number"), "--decimal")


def _integer(cell: str, how: ReadOptions) -> int:
    if type(cell) is str and cell.isdecimal() and len(cell) < 100:
        return int(cell)
    if isinstance(cell, Typed) and type(cell.value) is int:
        return cell.value
    whole = [number for number in _numbers(cell, how.decimal) if is_whole(number)]
    number = _sole(whole, noop("not a whole number"), "--decimal")
    if (short := _SHORTENED.fullmatch(cell)) and len(short[1]) < int(short[2]) > 10:
        raise ValueError(DIGITS_LOST)
    return int(number)


def is_whole(number: Decimal) -> bool:
    return number == number.to_integral_value()


def _float(cell: str, how: ReadOptions) -> float:
    number = _decimal(cell, how)
    if not math.isfinite(float(number)) or (number and not float(number)):
        raise ValueError(msg("the number is out of range"))
    return float(number)


def _datetime(cell: str, how: ReadOptions) -> datetime:
    if isinstance(cell, Typed) and isinstance(cell.value, date):
        return cell.value if isinstance(cell.value, datetime) else datetime.combine(cell.value, time())
    orders = [how.date_order] if how.date_order else ["dmy", "mdy"]
    found = {order: moment for order in orders if (moment := read_datetime(cell, order, how.century))}
    if how.date_order and not found and any(read_datetime(cell, order) for order in ORDER_NAMES):
        raise ValueError(msg("not a date with the %(order)s", order=verbatim(ORDER_NAMES[how.date_order])))
    if not how.century and any(is_century_open(cell, *reading) for reading in found.items()):
        raise ValueError(msg(_TWO_WAYS, option="--century"))
    return _sole(found.values(), noop("not a date"), "--date-order")


def is_century_open(text: str, order: str, moment: datetime) -> bool:
    """Whether ``moment`` was read from a two-digit year, and lies more than ten years ahead."""
    return moment.year > date.today().year + 10 and read_datetime(text, order, "past") != moment


def _date(cell: str, how: ReadOptions) -> date:
    if isinstance(cell, Typed) and type(cell.value) is date:
        return cell.value
    moment = _datetime(cell, how)
    if moment.time() != time():
        raise ValueError(msg("has a time of day, which a date cannot keep"))
    return moment.date()


def _time(cell: str, how: ReadOptions) -> time:
    found = _CLOCK.fullmatch(" ".join(cell.lower().split())) if len(cell) <= _LONGEST_DATE else None
    with suppress(ValueError):
        if found:
            return _clock(found)
    raise ValueError(msg("not a time of day"))


def _duration(cell: str, how: ReadOptions) -> timedelta:
    forms = [how.duration] if how.duration else CHOICES["duration"]
    return _sole((read_duration(cell, form) for form in forms), noop("not a duration"), "--duration")


def read_duration(text: str, form: str) -> timedelta | None:
    """``1:30`` is 90 minutes as ``h:mm``, and 90 seconds as ``m:ss``. Django reads the other forms."""
    if _NO_DURATION.search(text):
        return None
    with suppress(OverflowError, ValueError):
        return parse_duration(text + ":00" if form == "h:mm" and _TWO_PARTS.fullmatch(text) else text)
    return None


def _boolean(cell: str, how: ReadOptions) -> bool:
    if bit := _BIT.fullmatch(cell):
        return bit[1] == "1"
    if (found := _BOOLEANS.get(cell.lower())) is None:
        raise ValueError(msg("not yes or no"))
    return found


_CONVERTERS: dict[Kind, Callable[..., Any]] = {
    "integer": _integer,
    "decimal": _decimal,
    "float": _float,
    "date": _date,
    "datetime": _datetime,
    "time": _time,
    "duration": _duration,
    "boolean": _boolean,
}


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    western = rf"[1-9]\d{{0,2}}(?P<group>[{group} '])\d{{3}}(?:(?P=group)\d{{3}})*"
    indian = r"[1-9]\d{0,2}(?:,\d\d)+,\d{3}" if mark == "." else western.replace("group", "other")
    whole = rf"(?P<whole>\d*|{western}|{indian})"
    return re.compile(rf"(?P<sign>[-+]?){whole}(?:[{mark}](?P<part>\d*))?(?P<power>[eE][-+]?\d{{1,3}})?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def read_number(text: str, mark: str) -> Decimal | None:
    """The number that ``text`` is with this decimal mark, if any: ``1.234,50 €`` with ``,`` is 1234.5."""
    if len(text) > _LONGEST_NUMBER:
        return None
    found = _NUMBER[mark].fullmatch(text) or _NUMBER[mark].fullmatch(bare_number(text))
    if not found or not (found["whole"] or found["part"]):
        return None
    whole, part = "".join(filter(str.isdigit, found["whole"])), (found["part"] or "").rstrip("0")
    return Decimal(f"{found['sign']}{whole or 0}.{part}{found['power'] or ''}")


def plain_number(number: int | float | Decimal | str) -> str:
    """Text that needs no decimal mark to be settled: ``1.234`` could be a thousand, so it is ``1.2340``.

    A German spreadsheet takes even ``1234.500`` and ``0.500`` for whole numbers.
    """
    text = f"{number:f}" if isinstance(number, Decimal) else str(number)
    return f"{found[0]}0{text[found.end() :]}" if (found := _LIKE_A_THOUSAND.match(text)) else text


def currency_of(text: str) -> str | None:
    found = _MONEY.fullmatch(_plain(text)) if len(text) <= _LONGEST_NUMBER else None
    return found[2] or found[5] if found else None


def _plain(text: str) -> str:
    """Spaces, signs and full-width forms as ASCII. ``10²`` must not become ``102``."""
    wide = (unicodedata.normalize("NFKC", c) if "\uff00" < c < "\uffef" else c for c in text)
    return " ".join("".join(wide).split()).translate(_SIGNS)


def bare_number(text: str) -> str:
    """Without its currency, and with an accountant's ``(5)`` or ``5-`` as ``-5``."""
    text = _plain(text)
    if money := _MONEY.fullmatch(text):
        text = money[1] + money[3] if money[2] else money[4] + money[6]
    if text[:1] == "(" and text[-1:] == ")":
        return "-" + text[1:-1].strip()
    if text.endswith((",-", ".-")):  # a price in whole units
        return text[:-1]
    return "-" + text[:-1] if text[-1:] == "-" else text


def read_datetime(text: str, order: str, century: str | None = None) -> datetime | None:
    """The moment that ``text`` is with this order of day, month and year, if any."""
    if len(text) > _LONGEST_DATE:
        return None
    text = " ".join(text.lower().split())
    found = _MOMENT.fullmatch(text)
    try:
        day = _day(*_parts(found["day"] if found else text, order), century)
        return datetime.combine(day, _clock(found) if found else time())
    except ValueError:
        return None


def _clock(found: re.Match[str]) -> time:
    hour, minute, second = (int(found[name] or 0) for name in ("hour", "minute", "second"))
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if found["half"] == "p" else 0)
    offset = timedelta(**{unit: int(found[unit] or 0) for unit in ("hours", "minutes", "seconds")})
    zone = timezone(-offset if found["sign"] == "-" else offset) if found["sign"] or found["utc"] else None
    return time(hour, minute, second, int((found["part"] or "").ljust(6, "0")), zone)


def _parts(text: str, order: str) -> tuple[str, str, str]:
    """The year, month and day."""
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day = filter(None, found.groups())
        return year, month, day
    if found := _NUMERIC.fullmatch(text):
        parts = dict(zip("ymd" if len(found[1]) == 4 else order, found.group(1, 3, 4), strict=True))
        return parts["y"], parts["m"], parts["d"]
    # Such as "31 Jan 2026", "Saturday, January 31st, 2026" and "31. März 26".
    tokens = re.findall(r"\d+|[^\W\d_]+|[^\s,./'-]", _ORDINAL.sub("", text))
    words = [token for token in tokens if not token.isdecimal() and token not in _FILLERS]
    first, second = (token for token in tokens if token.isdecimal())
    months, weekdays = _names()
    if not words or words[-1] not in months or not set(words[:-1]) <= weekdays:
        raise ValueError(text)
    year_first = len(first) == 4 or (order == "ymd" and len(second) < 4 and tokens[0] == first)
    year, day = (first, second) if year_first else (second, first)
    return year, str(months[words[-1]]), day


def _day(year: str, month: str, day: str, century: str | None) -> date:
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        raise ValueError(year)
    if len(year) == 4:
        return date(int(year), int(month), int(day))
    last = {"past": date.today().year, "future": 2099}.get(century or "", 2068)  # 2068 as strptime has it
    return date(last - (last - int(year)) % 100, int(month), int(day))


@cache
def _names() -> tuple[dict[str, int], set[str]]:
    """Months and weekdays. A word that is another month in another language is neither."""
    from babel.dates import get_day_names, get_month_names

    months: dict[str, set[int]] = {"sept": {9}, "mrz": {3}, "mär": {3}}
    weekdays = {"tues", "thur", "thurs"}
    for language in _LANGUAGES:
        for width in ("wide", "abbreviated"):
            weekdays |= {name.lower().rstrip(".") for name in get_day_names(width, locale=language).values()}
            for context in ("format", "stand-alone"):
                for number, name in get_month_names(width, context, language).items():
                    months.setdefault(name.lower().rstrip("."), set()).add(number)
    return {name: min(numbers) for name, numbers in months.items() if len(numbers) == 1}, weekdays

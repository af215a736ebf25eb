"""Dates and times as people write them. A part that is missing is never filled in."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import cache

_LONGEST = 80
_LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl", "sv", "da", "nb", "fi", "pl", "ru")
_TIME = (
    r"(?P<hour>\d{1,2})(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d{1,6})0*)?)?|(?= ?[ap]\.?m))"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d))?)?"
)
_CLOCK = re.compile(_TIME)
_MOMENT = re.compile(rf"(?P<day>.+?)(?:t|,? (?:at )?){_TIME}")
_NUMERIC = re.compile(r"(\d{1,4}) ?([-/. ]) ?(\d\d?) ?\2 ?(\d{1,4})\.?")
_YEAR_FIRST = re.compile(r"(\d{4})(\d\d)(\d\d)|(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th|er|º)\b")
_FILLERS = {"of", "the", "de", "del", "den", "г"}


def read_datetime(text: str, order: str) -> datetime | None:
    """The moment that ``text`` is with this order of day, month and year, if any."""
    if len(text) > _LONGEST:
        return None
    text = " ".join(text.lower().split())
    found = _MOMENT.fullmatch(text)
    try:
        return datetime.combine(
            _day(found["day"] if found else text, order), _time(found) if found else time()
        )
    except ValueError:
        return None


def read_time(text: str) -> time | None:
    found = _CLOCK.fullmatch(" ".join(text.lower().split())) if len(text) <= _LONGEST else None
    try:
        return _time(found) if found else None
    except ValueError:
        return None


def _time(found: re.Match[str]) -> time:
    hour, minute, second = (int(found[name] or 0) for name in ("hour", "minute", "second"))
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if found["half"] == "p" else 0)
    return time(hour, minute, second, int((found["part"] or "").ljust(6, "0")), _zone(found))


def _zone(found: re.Match[str]) -> timezone | None:
    if not found["sign"]:
        return UTC if found["utc"] else None
    offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
    return timezone(-offset if found["sign"] == "-" else offset)


def _day(text: str, order: str) -> date:
    if found := _YEAR_FIRST.fullmatch(text):
        return _date(*filter(None, found.groups()))
    if found := _NUMERIC.fullmatch(text):
        parts = dict(zip("ymd" if len(found[1]) == 4 else order, found.group(1, 3, 4), strict=True))
        return _date(parts["y"], parts["m"], parts["d"])
    return _named_day(text, order)


def _named_day(text: str, order: str) -> date:
    """``31 Jan 2026``, ``Saturday, January 31st, 2026``, ``31. März 26``."""
    tokens = re.findall(r"\d+|[^\W\d_]+|[^\s,./'-]", _ORDINAL.sub("", text))
    words = [token for token in tokens if not token.isdecimal() and token not in _FILLERS]
    first, second = (token for token in tokens if token.isdecimal())
    months, weekdays = _names()
    if not words or words[-1] not in months or not set(words[:-1]) <= weekdays:
        raise ValueError(text)
    year_first = len(first) == 4 or (order == "ymd" and len(second) < 4 and tokens[0] == first)
    year, day = (first, second) if year_first else (second, first)
    return _date(year, str(months[words[-1]]), day)


def _date(year: str, month: str, day: str) -> date:
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        raise ValueError(year)
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # as strptime has it
    return date(century + int(year), int(month), int(day))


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

"""A cell to a field's value. What does not fit as it stands rejects its row."""

import json
import re
import sys
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, time
from decimal import MAX_PREC, ROUND_HALF_UP, Context, Decimal
from functools import partial
from typing import Any, cast

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import EmailValidator, MaxLengthValidator
from django.db import models
from django.utils import timezone
from django.utils.choices import flatten_choices

from importer.reading import Broken, Kind, Typed, choice_parser, parser, split_many
from importer.reading.cells import GOOGLE, Absent, Null, empty_words, is_nested, is_shortened, unlisted
from importer.reading.values import options_of
from linking.languages import in_site_language, validation_message
from linking.messages import Message, define, message_of, msg
from linking.tables.behaviour import fields_with_descriptors
from linking.values import AnyField, as_read, is_djangos, stored_as

KINDS: dict[type, Kind] = {
    models.BooleanField: "boolean",
    models.IntegerField: "integer",
    models.DecimalField: "decimal",
    models.FloatField: "float",
    models.DateTimeField: "datetime",  # before the date, which it subclasses
    models.DateField: "date",
    models.TimeField: "time",
    models.DurationField: "duration",
}
PLAIN_TEXT = (models.CharField, models.TextField)
_JUST_TEXT = {str, Absent, Null}
_HALF_UP = Context(prec=MAX_PREC, rounding=ROUND_HALF_UP)
_TOO_PRECISE = define(
    "too_precise", "It has more than %(places)s decimal places; give %(option)s to round it."
)
_HAS_OFFSET = define("has_offset", "It has a time zone, which a time of day cannot keep.")
_BLANK_ITEM = define("blank_item", "The list has a blank value, which this field does not allow.")
_NO_RANGE = define("no_range", "It is not a range, such as %(example)s.")

# Spreadsheets and web pages leave these at the ends of cells, where nobody sees them.
INVISIBLE = "\u200b\ufeff\u00ad\u2060\u200e\u200f\u202a\u202c\u202d"

# Django's validator accepts all of these, in eight times as long. Other addresses still go to it.
is_usual_address = re.compile(
    r"(?=.{1,254}\Z)[\w+-]+(?:\.[\w+-]+)*@(?:(?!-)[A-Za-z0-9-]{1,63}(?<!-)\.)+[A-Za-z]{2,63}", re.ASCII
).fullmatch


def kind_of(field: AnyField) -> Kind | None:
    return None if field.choices else _stored_kind(field)


def _stored_kind(field: AnyField) -> Kind | None:
    return next((kind for cls, kind in KINDS.items() if isinstance(stored_as(field), cls)), None)


def trim(cell: str) -> str:
    text = cell.strip()
    while not text.isascii() and (shorter := text.strip(INVISIBLE).strip()) != text:
        text = shorter
    return text


class Cleaner:
    """Cleans the cells of one column. Blank gives None, and a bad cell ``ValueError(cause)``."""

    def __init__(self, field: AnyField, convention: str | None = None, empty: Collection[str] = ()) -> None:
        self.field = stored_as(field)
        self.empty = empty_words(empty)
        # A descriptor's validators take the attribute's value, so they run on the instance.
        is_described = hasattr(field, "model") and field.name in fields_with_descriptors(field.model)
        self.validators: list[Any] = [] if field.is_relation or is_described else list(self.field.validators)
        self.parse_list = _list_parser(self.field, convention)
        self.is_native = is_djangos(type(self.field)) and isinstance(self.field, (*KINDS, *PLAIN_TEXT))
        self.keeps_text = type(self.field).to_python in [kind.to_python for kind in PLAIN_TEXT]
        self.takes_one = not self.parse_list and bool(
            self.keeps_text or self.field.choices or kind_of(self.field)
        )
        self.parse = self._parser(convention)
        self.places = self.field.decimal_places if isinstance(self.field, models.DecimalField) else None
        self.rounds = options_of(convention).round
        others = {type(validator) for validator in self.validators} - {MaxLengthValidator}
        self.is_email = type(self.field) is models.EmailField and others == {EmailValidator}
        is_text = self.is_email or (type(self.field) in PLAIN_TEXT and not others)
        self.is_plain_text = is_text and not (self.field.choices or empty)
        lengths = [v.limit_value for v in self.validators if type(v) is MaxLengthValidator]
        self.longest = min(lengths, default=sys.maxsize) if self.is_plain_text else 0

    def column(self, cells: Sequence[str]) -> tuple[list[Any], dict[int, Message]]:
        """The values, and the causes of the bad cells by position."""
        values: list[Any] = [None] * len(cells)
        unsure: Iterable[int] = range(len(cells))
        if self._all_fit(cells):
            values = list(map(str.strip if all(map(str.isascii, cells)) else trim, cells))
            values = values if all(values) else [value or None for value in values]
            addresses = values if self.is_email else ()
            unsure = [at for at, value in enumerate(addresses) if value and not is_usual_address(value)]
        causes = {}
        for at in unsure:
            try:
                values[at] = self.clean(cells[at])
            except ValueError as error:
                values[at], causes[at] = None, message_of(error)
        return values, causes

    def clean(self, cell: str) -> Any:
        is_simple = type(cell) is str and len(cell) < self.longest and cell.isascii() and "\0" not in cell
        if is_simple and not self.is_email:
            return cell.strip() or None
        if self.takes_one:
            cell = unlisted(cell)
        if isinstance(cell, Broken):
            if not self._can_use(cell.strip()):
                raise ValueError(cell.cause)
            cell = str(cell)
        if self.keeps_text and is_nested(cell):
            return _not_text(cell)
        text = trim(cell)
        if not text or (self.empty and text.casefold() in self.empty):
            return None
        check_storable(text)
        try:
            return self.validate(self.parse(cell if isinstance(cell, Typed) else text))
        except ValidationError as error:
            raise ValueError(validation_message(error.error_list)) from error

    def validate(self, value: Any) -> Any:
        if isinstance(value, datetime):
            value = _in_site_time(value)
        elif isinstance(value, time) and value.tzinfo:
            raise ValueError(_HAS_OFFSET())
        elif isinstance(value, Decimal):
            value = _without_final_zeros(self._in_its_places(value))
        for validator in self.validators:
            validator(value)
        return value if self.is_native else as_read(self.field, value)

    def _in_its_places(self, number: Decimal) -> Decimal:
        """Django counts all digits first, but what is wrong with 3.33333333333333 is its decimal places."""
        if self.places is None or not number.is_finite():
            return number
        rounded = number.quantize(Decimal(1).scaleb(-self.places), context=_HALF_UP)
        if rounded != number and not self.rounds:
            raise ValueError(_TOO_PRECISE(places=self.places, option="--round"))
        return rounded

    def _can_use(self, cell: Broken) -> bool:
        """``--empty`` may name an error, and ``1.5E+12`` is a good amount, though no good barcode."""
        is_amount = kind_of(self.field) in ("decimal", "float")
        return cell.casefold() in self.empty or bool(is_amount and is_shortened(cell))

    def _all_fit(self, cells: Sequence[str]) -> bool:
        if (
            not self.is_plain_text
            or set(map(type, cells)) - _JUST_TEXT
            or max(map(len, cells)) > self.longest
        ):
            return False
        try:
            check_storable("".join(cells))
        except ValueError:
            return False
        return True

    def _parser(self, convention: str | None) -> Callable[[str], Any]:
        field = self.field
        if self.parse_list:
            return self.parse_list
        if field.choices:
            return choice_parser(_choices(field), _stored_kind(field))
        if hasattr(field, "default_currency"):
            return partial(_amount, parser("decimal", convention))
        if kind := kind_of(field):
            return parser(kind, convention)
        if hasattr(field, "range_type"):
            return partial(_range, field)
        if isinstance(field, models.JSONField):
            return _json
        if isinstance(field, models.EmailField):  # the run's report lists the further addresses
            return lambda cell: str(cell).partition(GOOGLE)[0].strip()
        return lambda cell: field.to_python(cell if type(cell) is str else str(cell))


class IdCleaner(Cleaner):
    """For a feed's ids. They are text, but the number 1.0 is the id 1."""

    def __init__(self, empty: Collection[str]) -> None:
        super().__init__(models.TextField(), None, empty)

    def clean(self, cell: str) -> Any:
        is_whole = (
            isinstance(cell, Typed) and isinstance(cell.value, Decimal) and cell.value == int(cell.value)
        )
        return super().clean(re.sub(r"\.0+$", "", cell) if is_whole else cell)


def _list_parser(field: AnyField, convention: str | None) -> Callable[[str], list[Any]] | None:
    """For a field that holds a list: an array, or several of its choices."""
    if base := getattr(field, "base_field", None):
        is_array = field.get_internal_type() == "ArrayField"
        return partial(_array, Cleaner(base, convention)) if is_array else None
    choices = _choices(field)
    is_text = bool(choices) and isinstance(choices[-1][0], str)
    if not (is_text and isinstance(field.to_python(choices[-1][0]), list)):
        return None
    parse = choice_parser(choices)
    return lambda cell: list(map(parse, split_many(cell)))


def _choices(field: AnyField) -> list[Any]:
    """Values with labels. A cell means the same whoever imports it, so the active language has no say."""
    pairs: Any = flatten_choices(cast("Any", field.choices or ()))
    return [(value, in_site_language(label)) for value, label in pairs]


def _array(base: Cleaner, cell: str) -> list[Any]:
    """A blank value keeps its place, and a JSON list's texts stay as they are."""
    items, listed = split_many(cell, ",", blanks=True), None
    with suppress(ValueError, RecursionError):
        listed = json.loads(cell) if cell[0] == "[" else None
    while listed is None and items and not items[-1]:
        items.pop()
    values = list(map(base.clean, items))
    for at, given in enumerate(listed or [None] * len(items)):
        if isinstance(given, str) and base.is_plain_text and (values[at] or base.field.blank):
            values[at] = base.validate(given)
        elif values[at] is None and not base.field.null:
            if not (base.keeps_text and base.field.blank):
                raise ValueError(_BLANK_ITEM())
            values[at] = ""
    return values


def _range(field: AnyField, cell: str) -> Any:
    try:
        return field.to_python(str(cell))
    except (ValueError, TypeError, AttributeError):
        raise ValueError(_NO_RANGE(example='{"lower": "1", "upper": "9", "bounds": "[)"}')) from None


def _amount(parse: Callable[[str], Any], cell: str) -> Any:
    """A currency is a field of its own, so one in the amount's cell would be lost."""
    if not isinstance(cell, Typed) and any(c.isalpha() or unicodedata.category(c) == "Sc" for c in cell):
        raise ValueError(msg("Give the amount alone, and its currency in a column of its own."))
    return parse(cell)


def check_storable(text: str) -> None:
    if "\0" in text:
        raise ValueError(msg("It contains a NUL character, which the database cannot store."))
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError(msg("It contains half of a Unicode character.")) from None


def _not_text(cell: Typed) -> None:
    """``{}`` and ``[]`` are blank."""
    if cell.value:
        raise ValueError(
            msg("It is a JSON object, and this field takes one piece of text.")
            if isinstance(cell.value, dict)
            else msg("It is a JSON list, and this field takes one piece of text.")
        )


def _json(cell: str) -> Any:
    try:
        value = json.loads(cell)
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)  # PostgreSQL has no NaN or infinity
    except (ValueError, RecursionError):
        raise ValueError(msg("It is not valid JSON.")) from None
    check_storable(text.replace("\\\\", "").replace("\\u0000", "\0"))
    return value


def _in_site_time(moment: datetime) -> datetime:
    if not settings.USE_TZ:
        return timezone.make_naive(moment) if timezone.is_aware(moment) else moment
    if timezone.is_aware(moment):
        return moment
    local = timezone.make_aware(moment)
    if local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset():
        raise ValueError(msg("The clocks changed then, so it is no time, or two. Give its offset from UTC."))
    return local


def _without_final_zeros(number: Decimal) -> Decimal:
    """``1.500`` fits two decimal places. ``normalize()`` would round a long number."""
    text = f"{number:f}"
    return Decimal(text.rstrip("0").rstrip(".")) if "." in text else number

"""Whether given values differ from stored ones, where ``==`` does not tell."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any

from django.db import DataError, InternalError

from linking.resolving.claims import Level
from linking.tables.bulk import evaluate
from linking.values import AnyField, Values, is_same


def differing(level: Level, values: Values, stored: Values) -> list[str]:
    """The names of the fields in which the record lacks these values."""
    names = changed_json(level, values, stored) if level.json_fields else []
    if values.items() <= stored.items():
        return names
    same = _held_in_any_field(level, values, stored) if level.has_further_values else ()
    return [name for name, value in values.items() if value != stored.get(name) and name not in same] + names


def changed_json(level: Level, values: Values, stored: Values) -> list[str]:
    """The fields that ``==`` takes for unchanged, as it does ``1`` for ``true``."""
    equal = (name for name in level.json_fields if name in values and values[name] == stored.get(name))
    return [name for name in equal if not is_same(values[name], stored.get(name))]


def is_rounded(value: Any, stored: Any) -> bool:
    """A spreadsheet keeps a time to the millisecond."""
    if type(value) is time and type(stored) is time:
        value, stored = (datetime.combine(date.min, one) for one in (value, stored))
    is_moment = type(value) is datetime and type(stored) is datetime and not value.microsecond % 1000
    return is_moment and abs(value - stored) < timedelta(milliseconds=1)


def is_stored_as(one: AnyField, value: Any, stored: Any) -> bool:
    with suppress(DataError, InternalError, ValueError):  # saving it will reject the row
        return bool(evaluate(one, value) == stored)
    return False


def _held_in_any_field(level: Level, values: Values, stored: Values) -> set[str]:
    """The fields of a key with several values, if the record has all that the draft gives."""
    keys = (key for key in level.keys if key.further and key.values(values))
    return {name for key in keys if set(key.values(values)) <= set(key.values(stored)) for name in key.fields}

"""Writing in bulk, when the database may refuse a few of the rows."""

from collections.abc import Callable
from typing import TypeVar

from django.db import DataError, IntegrityError, transaction

from linking import db
from linking.causes import first_line

T = TypeVar("T")

BATCH = 10_000


def try_all(items: list[T], write: Callable[[list[T]], None]) -> list[tuple[T, str]]:
    """Writes what can be written. Returns the rest, each with the database's objection."""
    return [left for n in range(0, len(items), BATCH) for left in _try(items[n : n + BATCH], write)]


def _try(items: list[T], write: Callable[[list[T]], None]) -> list[tuple[T, str]]:
    try:
        with transaction.atomic(db.alias()):
            write(items)
            db.connection().check_constraints()
    except (IntegrityError, DataError) as error:
        if len(items) == 1:
            return [(items[0], first_line(error))]
        half = len(items) // 2
        return _try(items[:half], write) + _try(items[half:], write)
    return []

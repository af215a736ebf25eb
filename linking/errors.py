"""The errors that callers are meant to catch."""

from collections.abc import Iterable
from typing import Any


class Refused(Exception):
    """The work cannot be done as asked. The message is one line, for a person to read."""


class Misused(Refused):
    """An option's value is wrong whatever the files and records. A command exits with status 2."""


class Busy(Refused):
    """Another writer held the lock for longer than this one may wait."""


class InDoubt(Refused):
    """A reference does not point to exactly one record. ``candidates`` holds their primary keys."""

    def __init__(self, message: str, candidates: Iterable[Any] = ()) -> None:
        super().__init__(message)
        self.candidates = sorted(candidates)

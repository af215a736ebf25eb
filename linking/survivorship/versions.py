"""What goes into a consolidation, and what comes out."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

Compare = Callable[[str, Any], Hashable]


@dataclass(frozen=True, slots=True)
class Version:
    """One row or record. ``facts`` holds the typed values of the columns that the policies read."""

    origin: Hashable
    values: Mapping[str, Any]
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Conflict:
    """The rival values of one field, each with its origins.

    There is a single option where ``first`` or ``last`` kept a row that lacks the value.
    """

    field: str
    options: list[tuple[Any, list[Any]]]
    settled_by: str | None = None


@dataclass(slots=True)
class Survivor:
    """The kept values, with their provenance. A field with an open conflict has no value."""

    values: dict[str, Any] = field(default_factory=dict)
    donors: dict[str, list[Any]] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    conflicts: list[Conflict] = field(default_factory=list)

    @property
    def open(self) -> list[Conflict]:
        """The conflicts that a person has to settle."""
        return [conflict for conflict in self.conflicts if conflict.settled_by is None]


def is_empty(value: object) -> bool:
    """Only ``None`` and ``""`` are empty: 0 and False are values."""
    return value is None or value == ""

"""What flows through the pipeline: rows, and the units of work that they fold into."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

from linking.keys import as_text
from linking.keyset import digest
from linking.rules.matching import Record, Reference
from linking.review import Ask
from linking.survivorship import Conflict
from linking.values import Values

NOTHING: Mapping[Any, Any] = MappingProxyType({})

BLANK = "This field cannot be blank."

STORED = frozenset({"created", "updated", "unchanged"})


class Problem(NamedTuple):
    """Why a row is rejected. ``column`` is the resource's, or blank."""

    column: str
    message: str
    crash: BaseException | None = None  # the site's own code failed, rather than the row


class Rejected(Exception):
    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems


@dataclass(slots=True, eq=False)
class Row:
    """A cleaned row. A blank cell is left out of ``values`` and ``links``, unless it clears its field."""

    index: int  # among all of the run's rows
    file: int
    number: int
    cells: list[str]
    values: Values
    links: dict[str, tuple[int, ...]]  # a relation's name to its mentions
    reference: Reference | None
    fingerprint: str | None = None  # of a row with no key
    problems: Sequence[Problem] = ()
    data: dict[str, Any] | None = None  # the row as hooks see it
    facts: Mapping[str, Any] | None = None  # what the policies rank by

    @property
    def origin(self) -> tuple[int, int]:
        return self.file, self.number


@dataclass(slots=True, eq=False)
class Unit:
    """The rows that are one record, and what becomes of them. The first row stands for the others."""

    rows: list[Row]
    record: Record = None
    outcome: str = "unchanged"
    stored: Values | None = None
    values: Values = field(default_factory=dict)  # to write; a link's value may still be a New
    added: dict[str, list[Record]] | None = None  # to-many
    removed: dict[str, list[Any]] | None = None
    mentions: list[tuple[str, int]] = field(default_factory=list)  # relation and mention, as linked
    donors: Mapping[str, list[Row]] = field(default_factory=dict)
    conflicts: Sequence[Conflict] = ()
    asks: Sequence[Ask] = ()
    problems: Sequence[Problem] = ()
    kept: Sequence[str] = ()  # what it leaves unwritten, in words
    instance: Any = None  # where hooks have seen one
    original: Any = None

    def reject(self, problems: Sequence[Problem]) -> None:
        self.outcome, self.problems = "rejected", problems

    def outcomes(self) -> list[str]:
        rest = "duplicate" if self.outcome in STORED else self.outcome
        return [self.outcome] + [rest] * (len(self.rows) - 1)


def content_digest(values: Mapping[str, Any], links: Mapping[str, Sequence[Any]]) -> str:
    """The same for two rows that give the same values, whatever their blank columns and their order."""
    given = {name: as_text(value) for name, value in values.items() if value is not None}
    linked = {name: sorted(references) for name, references in links.items() if references}
    return digest(json.dumps([given, linked], sort_keys=True))

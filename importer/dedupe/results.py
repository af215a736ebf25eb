"""What a job found."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple


class Origin(NamedTuple):
    """A row, by the number that a spreadsheet shows."""

    file: str
    row: int


@dataclass(frozen=True, slots=True)
class Group:
    """Rows that share a key. ``differ`` has the fields not spelled alike in all of them."""

    number: int
    key: str
    rows: tuple[Origin, ...]
    differ: tuple[str, ...]
    open: tuple[str, ...]
    separate: bool

    def as_json(self) -> dict[str, Any]:
        return {
            "group": self.number,
            "key": self.key,
            "count": len(self.rows),
            "rows": self.rows,
            "differ": self.differ,
            "open": self.open,
            "separate": self.separate,
        }


@dataclass(frozen=True)
class Count:
    groups: int
    duplicate_rows: int


@dataclass(frozen=True)
class RuleEffect(Count):
    """What one rule finds by itself. ``joins`` has the groups that the raw key does not make."""

    rule: str
    in_use: bool
    joins: list[tuple[Origin, ...]]


@dataclass(frozen=True)
class Explanation:
    whole_row: Count
    raw_key: Count
    normalised_key: Count
    rules: list[RuleEffect]


@dataclass(frozen=True)
class Input:
    """How a file was read. ``left_out`` has its title and footer lines, which are not rows."""

    name: str
    how: dict[str, str]
    left_out: list[str]


@dataclass(frozen=True)
class Result:
    """``output`` and ``reports`` are the paths written. A group kept separate is in ``details`` alone."""

    rows: int
    output_rows: int
    details: list[Group]
    files: list[Input]
    hints: list[str]
    explanation: Explanation | None = None
    output: str | None = None
    reports: str | None = None

    @property
    def groups(self) -> int:
        return sum(not group.separate for group in self.details)

    @property
    def duplicate_rows(self) -> int:
        return sum(len(group.rows) - 1 for group in self.details if not group.separate)

    @property
    def open_conflicts(self) -> int:
        """The number of fields that a person has to decide."""
        return sum(len(group.open) for group in self.details)

    @property
    def open_groups(self) -> int:
        return sum(bool(group.open) for group in self.details)

    def as_json(self) -> dict[str, Any]:
        counts = ("rows", "groups", "duplicate_rows", "output_rows", "open_conflicts", "open_groups")
        return {name: getattr(self, name) for name in (*counts, "output", "reports", "hints")} | {
            "files": [asdict(file) for file in self.files],
            "details": [group.as_json() for group in self.details],
            "explain": self.explanation and asdict(self.explanation),
        }

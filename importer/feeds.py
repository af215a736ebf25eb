"""``Feed``: declares that a resource's files are one system's data, sent again and again."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from typing import Any, Literal


@dataclass(frozen=True)
class Feed:
    """Goes in a resource's ``Meta``::

        feed = Feed("payroll", id="Employee No", rank=2, ranks={"phone": 1}, retire={"active": False})

    ``id`` is the column with the system's own id; without one, a row's strongest key value serves.
    Where feeds give one field, the higher ``rank`` wins. ``retire`` holds the values for a record that a
    snapshot lacks, or is ``"delete"``. A feed that has not run for ``every`` shows as overdue.
    """

    name: str
    _: KW_ONLY
    id: str | None = None
    rank: int = 0
    ranks: Mapping[str, int] = field(default_factory=dict)
    retire: Mapping[str, Any] | Literal["delete"] | None = None
    every: timedelta | None = None

    @property
    def retired_values(self) -> dict[str, Any]:
        """A function among them, such as ``timezone.now``, is called."""
        given = self.retire if isinstance(self.retire, Mapping) else {}
        return {name: value() if callable(value) else value for name, value in given.items()}

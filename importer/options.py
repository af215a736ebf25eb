"""What a person chooses for one import. A run stores them, and its held rows are released with them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any

from importer.reading import ReadOptions
from linking.errors import Misused, Refused
from linking.messages import msg
from linking.survivorship import Policies

ON_EXISTING = ("update", "fill", "skip", "create")
ON_NEW = ("create", "skip", "reject")
BLANK = ("keep", "clear")
MISSING = ("create", "hold", "reject", "blank")
OF_THE_RUN = ("dry_run", "atomic", "snapshot", "max_retire")
ALWAYS_RETIRED = 5  # in a small feed, any share would be too few


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of ``import_file``, under the same names: ``Options(on_existing="fill")``."""

    dry_run: bool = False
    atomic: bool = False
    on_existing: str = "update"
    on_new: str = "create"
    on_duplicate: Sequence[str] = ()
    sort: Sequence[str] = ()
    blank: str = "keep"
    empty: Sequence[str] = ()
    missing: Mapping[str, str] = field(default_factory=dict)
    map: Mapping[str, str] = field(default_factory=dict)
    set: Mapping[str, str] = field(default_factory=dict)
    feed: str | None = None
    id: str | None = None
    snapshot: bool = False
    max_retire: str | int = "10%"
    scope: Any = None
    phone_region: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        for name in ("on_duplicate", "sort", "empty"):
            if isinstance(words := getattr(self, name), str):
                object.__setattr__(self, name, [words])
        _check("--on-existing", self.on_existing, ON_EXISTING)
        _check("--on-new", self.on_new, ON_NEW)
        _check("--blank", self.blank, BLANK)
        for choice in self.missing.values():
            _check("--missing", choice, MISSING)
        self.most_retired(0)
        if self.on_existing == "create" and self.on_new != "create":
            raise Misused(msg("With --on-existing create every row is new, so --on-new has to be create."))
        if self.policies.uses_distinct:
            raise Refused(msg("The policy 'distinct' is for dedupe_file only: a field holds one value."))

    @cached_property
    def policies(self) -> Policies:
        return Policies.parse(self.on_duplicate, self.sort)

    @property
    def all_or_nothing(self) -> bool:
        """A plain insert always is: after half of one, a rerun would double the first half."""
        return self.atomic or self.on_existing == "create"

    def most_retired(self, records: int) -> float:
        """How many of a feed's ``records`` a snapshot may retire."""
        if not (given := re.fullmatch(r"([0-9]+)|([0-9]+(?:\.[0-9]+)?) ?%", str(self.max_retire).strip())):
            raise Misused(
                msg(
                    "--max-retire takes a count or a share, such as 50 or 20%%, not '%(max_retire)s'.",
                    max_retire=self.max_retire,
                )
            )
        return max(ALWAYS_RETIRED, int(given[1]) if given[1] else records * float(given[2]) / 100)

    def dump(self) -> dict[str, Any]:
        """As JSON, but for the scope, which a run keeps in a column."""
        given = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "scope"}
        return given | {"reading": asdict(self.reading)}

    def about_rows(self) -> dict[str, Any]:
        """``dump``, without the options that do not change what a row does."""
        return {name: value for name, value in self.dump().items() if name not in OF_THE_RUN}

    @classmethod
    def load(cls, data: Mapping[str, Any], scope: str = "") -> "Options":
        return cls(**{**data, "reading": ReadOptions(**data.get("reading", {})), "scope": scope or None})


def _check(option: str, choice: str, choices: Sequence[str]) -> None:
    if choice not in choices:
        raise Misused(
            msg(
                "%(option)s takes %(choices)s, not '%(choice)s'.",
                option=option,
                choices=", ".join(choices),
                choice=choice,
            )
        )

"""The policies, and how a person writes them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from linking.errors import Misused
from linking.messages import msg

FILE = "_file"
POLICIES = ("merge", "newest:COLUMN", "priority:COLUMN=a,b,c", "distinct", "first", "last")

_POLICY = r"(?:merge|distinct|first|last|(?:newest|priority):.*)"
_ITEM = re.compile(rf"(?:(?P<field>.+?)\s*=\s*)??(?P<policy>{_POLICY})", re.DOTALL)


@dataclass(frozen=True)
class Policy:
    """One policy. ``newest`` and ``priority`` read ``column``; ``sources`` are best first."""

    name: str = "merge"
    column: str = ""
    sources: tuple[str, ...] = ()

    @property
    def picks_row(self) -> bool:
        return self.name in ("first", "last")

    def __str__(self) -> str:
        column = f":{self.column}" if self.column else ""
        sources = f"={','.join(self.sources)}" if self.sources else ""
        return self.name + column + sources


@dataclass(frozen=True)
class Sort:
    """One column of the order in which ``first`` and ``last`` see the rows."""

    column: str
    descending: bool = False

    def __str__(self) -> str:
        return f"{self.column}:desc" if self.descending else self.column


@dataclass(frozen=True)
class Policies:
    """The default policy, the fields with one of their own, and the sort order.

    >>> policies = Policies.parse(["newest:seen", "notes=distinct"])
    >>> policies.columns, policies.fields
    (('seen',), ('notes',))
    """

    default: Policy = Policy()
    by_field: Mapping[str, Policy] = field(default_factory=dict)
    sort: tuple[Sort, ...] = ()

    @classmethod
    def parse(cls, on_duplicate: Sequence[str] = (), sort: Sequence[str] = ()) -> "Policies":
        """Read ``POLICY`` and ``FIELD=POLICY`` items, and ``COLUMN[:desc]`` items."""
        chosen: dict[str, Policy] = {}
        for name, policy in map(_item, on_duplicate):
            if chosen.setdefault(name, policy) != policy:
                fields = name or msg("all fields")
                raise Misused(
                    msg(
                        "Give one policy for %(fields)s, not %(chosen)s and %(policy)s.",
                        fields=fields,
                        chosen=chosen[name],
                        policy=policy,
                    )
                )
        policies = cls(chosen.pop("", Policy()), chosen, tuple(map(_sort, sort)))
        if sort and not any(policy.picks_row for policy in policies.all):
            raise Misused(msg("A sort order needs the policy first or last."))
        return policies

    @property
    def all(self) -> tuple[Policy, ...]:
        return (self.default, *self.by_field.values())

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns whose values each version must carry as facts."""
        named = [policy.column for policy in self.all if policy.column]
        return tuple(dict.fromkeys(named + [sort.column for sort in self.sort]))

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields that have a policy of their own."""
        return tuple(self.by_field)

    @property
    def uses_distinct(self) -> bool:
        return any(policy.name == "distinct" for policy in self.all)

    def of(self, name: str) -> Policy:
        """The policy that decides this field."""
        return self.by_field.get(name, self.default)


def _item(text: str) -> tuple[str, Policy]:
    match = _ITEM.fullmatch(text.strip())
    if match and (policy := _policy(match["policy"])):
        return match["field"] or "", policy
    raise Misused(
        msg(
            "Unknown policy %(text)s. Valid policies, also as FIELD=POLICY: %(policies)s.",
            text=repr(text),
            policies="; ".join(POLICIES),
        )
    )


def _policy(text: str) -> Policy | None:
    name, _, rest = text.partition(":")
    if name == "newest":
        return Policy(name, rest.strip()) if rest.strip() else None
    if name == "priority":
        column, _, listed = rest.partition("=")
        sources = tuple(source.strip() for source in listed.split(","))
        return Policy(name, column.strip(), sources) if column.strip() and all(sources) else None
    return Policy(name)


def _sort(text: str) -> Sort:
    column, colon, direction = text.rpartition(":")
    if not colon or direction.strip().lower() not in ("asc", "desc"):
        column, direction = text, "asc"
    if not column.strip():
        raise Misused(
            msg("The sort order %(text)s names no column. Write COLUMN or COLUMN:desc.", text=repr(text))
        )
    return Sort(column.strip(), direction.strip().lower() == "desc")

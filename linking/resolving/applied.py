"""What applying a plan has written, or for a preview what it would write."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from linking.messages import Message
from linking.resolving import unwritten
from linking.resolving.claims import Claim, Level, Origin
from linking.resolving.naming import name_by_keys, name_of_target
from linking.resolving.plans import Plan
from linking.rules.matching import New, Record
from linking.values import Values


@dataclass(slots=True)
class Written:
    """What a plan has written to one record. A to-many field has the members that were added."""

    created: bool
    values: Values
    origin: Origin
    link: str = ""
    donors: dict[str, Origin] | None = None  # for the fields and members that another row gave
    removed: dict[str, list[Values]] | None = None  # a to-many field's through rows
    planned: Mapping[str, Any] | None = None  # before the site's code had its say, where it has one


@dataclass
class Applied:
    """A plan, with the actions as they have turned out."""

    plan: Plan
    made: dict[str, dict[New, Any]] = field(default_factory=lambda: defaultdict(dict))
    written: dict[str, dict[Any, Written]] = field(default_factory=lambda: defaultdict(dict))

    @classmethod
    def foreseen(cls, plan: Plan, *, with_rows: bool) -> "Applied":
        """For a plan that will not be written. New records count as created, under their own names.

        The rows' own records are left out unless ``with_rows``, or a link may lead to them.
        """
        applied, links = cls(plan), [plan.linked[claim] for claim in plan.used]
        for action in (*plan.stored, *links) if with_rows or plan.context.is_self_linked else links:
            claim, record = action.claims[0], action.record
            label = claim.level.entity.label
            if action.outcome == "created":
                applied.made[label][record] = record
            if first := applied.written[label].get(record):
                first.values = {**action.values, **first.values}
            elif action.values:
                values = cast("Values", action.values)
                applied.written[label][record] = Written(type(record) is New, values, claim.origin)
        return applied

    @cached_property
    def differing(self) -> dict[Claim, list[Message]]:
        """The notes about links' cells that are not written. Ask once the writing is over."""
        return unwritten.of_links(self.plan)

    def pk_of(self, level: Level, record: Record) -> Any:
        """None for a new record that has not been created."""
        if type(record) is not New or (level.entity.label, record) in self.plan.identities.cache.foreseen:
            return record
        return self.made[level.entity.label].get(record)

    def current(self, level: Level, pk: Any) -> Values:
        written = self.written[level.entity.label].get(pk)
        stored = self.plan.identities.finder(level).found.records.get(pk, {})
        return stored | written.values if written else dict(stored)

    def rewritten(self, level: Level, pk: Any, names: Iterable[str]) -> Values:
        """The planned values of those fields that the site's code has stored as something else."""
        written = self.written[level.entity.label].get(pk)
        if not (written and (planned := written.planned)):
            return {}
        now, links = self.current(level, pk), self.plan.context.links[level.keyset]
        given = ((name, planned[name]) for name in names if name in planned and name not in links)
        return {name: value for name, value in given if now.get(name, value) != value}

    def describe(self, name: str, value: Any) -> str:
        """The value of a field of a row's record, in words. A link is named by its record's keys."""
        level = self.plan.context.root.links.get(name)
        if value is None or level is None or (level.target and type(value) is not New):
            return "" if value is None else str(value)
        is_shown = self.plan.context.shows(level)
        name = name_by_keys(level, self.current(level, self.pk_of(level, value))) if is_shown else ""
        return name or name_of_target(self.plan.identities, level, value)

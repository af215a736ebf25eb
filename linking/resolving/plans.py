"""A plan: the changes, questions and problems that some claims lead to. Making one writes nothing."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple

from linking.messages import Message
from linking.resolving.claims import Claim, Level, Links
from linking.resolving.context import Context
from linking.resolving.decisions import Ask
from linking.resolving.identities import Identities
from linking.resolving.members import Members
from linking.resolving.problems import Problem
from linking.resolving.rulings import Rulings
from linking.rules.matching import Record
from linking.survivorship import Conflict
from linking.tables.uniques import UniqueIndex
from linking.values import Values

NOTHING: Mapping[Any, Any] = MappingProxyType({})
STORED = frozenset({"created", "updated", "unchanged"})
_uses = attrgetter("uses")

Place = tuple[str, Record]  # an entity's label, and one of its records


class Draft(NamedTuple):
    """What one or several claims say of a record together. The first claim stands for the others."""

    claims: Sequence[Claim]
    values: Values
    links: Links
    donors: Mapping[str, Sequence[Claim]] = NOTHING  # by field, if not all of them
    conflicts: Sequence[Conflict] = ()
    answer: int | None = None  # that has settled conflicts
    notes: Sequence[Message] = ()

    @property
    def open(self) -> list[Conflict]:
        return [conflict for conflict in self.conflicts if conflict.settled_by is None]


class Wish(NamedTuple):
    """An action changes what its record has in a unique index."""

    unique: UniqueIndex
    key: Hashable  # None if the index is no longer to cover the record
    holder: Any  # the stored record that has this key


class Action(NamedTuple):
    """What becomes of the rows of one record, or of one claim of a link."""

    claims: Sequence[Claim]
    outcome: str
    record: Record = None
    stored: Values | None = None
    values: Mapping[str, Any] = NOTHING  # to write; a link's value may still be a New
    added: Mapping[str, Sequence[Any]] = NOTHING  # to its to-many links
    uses: Sequence[Claim] = ()  # the claims of the links that it follows
    removed: Mapping[str, Sequence[Any]] = NOTHING
    draft: Draft | None = None  # if it is not just what its one claim says
    asks: Sequence[Ask] = ()
    problems: Sequence[Problem] = ()
    notes: Sequence[Message] = ()  # what it leaves unwritten
    wishes: Sequence[Wish] = ()
    planned: Mapping[str, Any] | None = None  # its values before ``clean()`` had its say

    @property
    def level(self) -> Level:
        return self.claims[0].level

    @property
    def place(self) -> Place:
        return self.level.entity.label, self.record

    @property
    def before_clean(self) -> Mapping[str, Any]:
        return self.values if self.planned is None else self.planned

    def outcomes(self) -> list[str]:
        """One for each claim."""
        return [self.outcome] + ["duplicate" if self.outcome in STORED else self.outcome] * (
            len(self.claims) - 1
        )

    def rejected(self, problems: Sequence[Problem]) -> "Action":
        return Action(self.claims, "rejected", problems=problems)


def held(claims: Sequence[Claim], asks: Sequence[Ask], record: Record = None) -> Action:
    return Action(claims, "held", record, asks=asks)


def reserved_by(context: Context, actions: Iterable[Action]) -> set[tuple[Record, str]]:
    """The fields that these rows clear, and where a link could replace values, all that they give."""
    updates = any(level.keyset is context.root.keyset for level in context.updating_links)
    if not context.is_self_linked or not (updates or context.clears):
        return set()
    drafts = ((action.record, action.draft or action.claims[0]) for action in actions)
    given = ((record, item) for record, one in drafts for item in {**one.values, **one.links}.items())
    return {(record, name) for record, (name, value) in given if updates or value is None or value == ()}


@dataclass(frozen=True)
class Plan:
    context: Context
    actions: Sequence[Action]  # in the order of their rows
    linked: Mapping[Claim, Action]  # for the claims of links
    identities: Identities
    rulings: Rulings
    members: Members
    kept: Mapping[Claim, set[Record]]  # the records at which a link stays although in doubt
    promised: Mapping[Claim, Problem]  # links that may not create their record if its own row fails

    def revised(self, actions: Iterable[Action]) -> "Plan":
        return replace(self, actions=list(actions))

    def read_old_links(self) -> None:
        """So that the records which rows' links lead away from can be named without a query each."""
        stored = [action.stored for action in self.actions if action.stored]
        for name, level in self.context.root.links.items():
            if level.target is None:
                old = self.members.of(level).values() if level.many else [[values[name] for values in stored]]
                self.identities.finder(level).fetch(pk for pks in old for pk in pks if pk is not None)

    def credit_stored_rows(self) -> None:
        """Equal cells are one claim, of their first row. If that is not stored, a stored one takes over."""
        uncredited = self.identities.cache.uncredited
        rows = (row for action in self.actions if action.outcome not in STORED for row in action.claims)
        uncredited.update(claim for row in rows for claim in row.below() if claim.origin == row.origin)
        if wanted := uncredited & self.used:
            uncredited -= wanted
            for row in sorted(
                (row for action in self.stored for row in action.claims), key=attrgetter("origin")
            ):
                for claim in wanted.intersection(row.below()):
                    claim.origin = row.origin
                    wanted.remove(claim)

    def used_by(self, actions: Iterable[Action]) -> set[Claim]:
        """The claims of the links that these actions follow, at any depth, but for those that are done."""
        used: set[Claim] = set()
        done = self.identities.done  # given by itself, ``difference`` does not walk through it
        while more := set(chain.from_iterable(map(_uses, actions))).difference(done) - used:
            used |= more
            actions = [self.linked[claim] for claim in more]
        return used

    @cached_property
    def stored(self) -> list[Action]:
        """The actions of the rows that are neither held, rejected nor skipped."""
        return [action for action in self.actions if action.outcome in STORED]

    @cached_property
    def own(self) -> dict[Place, Action]:
        """Those of them whose records a link may lead to."""
        return {action.place: action for action in self.stored} if self.context.is_self_linked else {}

    def values_of(self, link: Action) -> Values:
        """What a link's record gets in the fields that the link gives: its own row's values come first."""
        own = self.own[link.place].values if link.place in self.own else NOTHING
        return {name: own.get(name, value) for name, value in link.values.items()}

    def reserves(self, record: Record, name: str) -> bool:
        """Whether a row, here or in an earlier plan, has set the field so that no link may take it back."""
        return (record, name) in self.reserved or (record, name) in self.identities.cache.reserved

    @cached_property
    def reserved(self) -> set[tuple[Record, str]]:
        return reserved_by(self.context, self.stored)

    @cached_property
    def used(self) -> set[Claim]:
        """The claims of the stored rows' links."""
        return self.used_by(self.stored)

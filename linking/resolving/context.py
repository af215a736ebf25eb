"""What the plans of one job share: how to decide, and what has been decided so far."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from django.db import models

from linking import normalise
from linking.entities import Entity
from linking.index import Pending
from linking.keyset import KeySet
from linking.models import Answer, FeedState, FirstNames
from linking.resolving.claims import Claim, Level, Links, Origin, is_required
from linking.rules.matching import Match, Record
from linking.survivorship import Policies
from linking.values import Values

MOST_SPELLINGS = 8


@dataclass(eq=False)
class Context:
    """How one job's claims are decided. It also numbers the claims of links, each distinct one once."""

    root: Level
    scope: Any = None
    policies: Policies = field(default_factory=Policies)
    clears: bool = False  # a blank cell empties its field
    preview: bool = False  # nothing will be applied, so nothing is locked
    cause: str = ""  # what the journal and the bindings are filed under; without one, neither is kept
    input: str = ""  # a digest of all rows and options, where cells may be left unwritten
    feed: FeedState | None = None
    retire: Values = field(default_factory=dict)  # what the feed gives the records that it retires
    gone: Collection[str] = ()  # the digests of the feed's ids that leave their records free for new ones
    # By new id: the records that have it for a key value, and whose own ids are in the file too.
    contested: dict[str, set[Record]] = field(default_factory=dict)
    ids_are_new: bool = False  # no record has any of the rows' feed ids
    held_values: set[str] = field(default_factory=set)  # the identifying values of rows that are held
    disputed_links: set[Claim] = field(default_factory=set)  # claims that may disagree about a record
    unstored_links: set[Claim] = field(default_factory=set)  # those that no stored row follows
    unheeded_links: set[Claim] = field(default_factory=set)  # and that no held row makes either
    # To the conflicts of released rows' links, by entity, field and the id of each value that was offered.
    answers: dict[tuple[str, str, str], list[Answer]] = field(default_factory=dict)
    phone_region: str | None = None
    files: dict[int, str] = field(default_factory=dict)  # their names, by position
    may: Callable[[str, type[models.Model]], bool] = lambda action, model: True  # view, add or change
    visible: Callable[[Entity], models.QuerySet[Any] | None] = lambda entity: None
    checks_required: bool = True  # False where hooks may yet give a new record its values
    site_writes: bool = False  # the site's code may change or delete any record that a row finds
    fields: dict[str, list[str]] = field(default_factory=dict)  # to read of an entity's records, if not all
    pending: dict[str, Pending] = field(default_factory=dict)  # what the indexes lack
    claims: list[Claim] = field(default_factory=list)
    _entered: dict[Hashable, Claim] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.levels = list(self.root.walk())
        self.keysets: dict[str, KeySet] = {}
        self.links: dict[KeySet, dict[str, Level]] = defaultdict(dict)  # of an entity, at whichever level
        first_key = next((key for key in self.root.keys if key.is_feed_id), None)
        # One for each entity: all references to it are settled together, whichever level gives them.
        for level in (*self.levels[1:], self.root):
            entity = level.entity
            if entity.label not in self.keysets:
                alike = (one for one in (*self.levels[1:], self.root) if one.entity.label == entity.label)
                extra = {key.name: key for one in alike for key in one.keys if not key.indexed}
                first = sorted(extra.values(), key=lambda key: (not key.is_feed_id, key is not first_key))
                self.keysets[entity.label] = KeySet(entity, entity.scope_text(self.scope), first)
            level.keyset = self.keysets[entity.label]
            self.links[level.keyset].update(level.links)

    def read_first_names(self, known: dict[str, FirstNames]) -> None:
        """Add those that are not yet ``known`` in one query, so that no digest needs one later."""
        known.update(FirstNames.of_entities(self.keysets.keys() - known.keys()))
        for label, keys in self.keysets.items():
            keys.first_names = known[label]

    @cached_property
    def entities(self) -> list[Entity]:
        return [keys.entity for keys in self.keysets.values()]

    @cached_property
    def tenant(self) -> str:
        """Whose write lock it needs. Blank if its own records are shared."""
        scopes = {keys.scope for keys in self.keysets.values() if keys.scope}
        return self.root.keyset.scope if len(scopes) == 1 else ""

    @cached_property
    def is_self_linked(self) -> bool:
        """Whether a link may lead to a record of the rows themselves."""
        return any(level.entity.label == self.root.entity.label for level in self.levels[1:])

    @cached_property
    def updating_links(self) -> list[Level]:
        return [level for level in self.levels[1:] if level.on_existing == "update"]

    @cached_property
    def links_say_more(self) -> bool:
        """Whether some link gives more than its keys."""
        return any({*level.columns, *level.links} - level.key_fields for level in self.levels[1:])

    @cached_property
    def has_weak_key_links(self) -> bool:
        """Whether a link that is a part of a key may be matched by a weak key."""
        return any(key.weak for level in self.root.key_levels for key in level.keys)

    @cached_property
    def matching_order(self) -> list[str]:
        """The entities' labels, each after those that its keys link to."""
        return self._order(lambda level, name: name in level.key_links)

    @cached_property
    def writing_order(self) -> list[str]:
        """Each after those that it links to. In a cycle, the optional links have to wait."""
        try:
            return self._order(lambda level, name: True)
        except CycleError:
            return self._order(lambda level, name: is_required(level.entity.get_field(name)))

    def _order(self, counts: Callable[[Level, str], bool]) -> list[str]:
        needs: dict[str, list[str]] = {label: [] for label in self.keysets}
        for level in self.levels:
            targets = (other.entity.label for name, other in level.links.items() if counts(level, name))
            needs[level.entity.label] += [label for label in targets if label != level.entity.label]
        return list(TopologicalSorter(needs).static_order())

    def shows(self, level: Level) -> bool:
        """Whether a report may have the stored values of this level's records."""
        return level in self._shown

    @cached_property
    def _shown(self) -> set[Level]:
        return {level for level in self.levels if self.may("view", level.entity.model)}

    def comparable(self, entity: Entity, name: str, value: Any) -> Hashable:
        if self.phone_region and entity.normalisers.get(name) is normalise.phone and isinstance(value, str):
            return normalise.phone_in(self.phone_region)(value) or entity.comparable(name, value)
        return entity.comparable(name, value)

    def enter(
        self,
        level: Level,
        values: Values,
        links: Links,
        origin: Origin,
        facts: Any = None,
        spelling: str = "",
    ) -> Claim | None:
        """The claim of a link, or the first one like it. None if it gives no key."""
        numbers = {name: _numbers(some) for name, some in links.items()} if links else {}
        reference = level.keyset.reference(values | numbers if links else values, level.key_names)
        if not any(reference):
            return None
        if None in values.values() or level.id_column:
            values = {
                name: value for name, value in values.items() if name in level.columns and value is not None
            }
        claim = Claim(level, values, links, reference, origin, len(self.claims), facts)
        keyed = claim.keyed()
        others = [(name, str(value)) for name, value in values.items() if name not in keyed]
        further = [key.spelling(values) for key in level.keys if key.spelt_parts]
        if level.has_further_values:
            further += [value for key in level.keys if key.further for value in key.values(values)]
        ranks = facts.values() if facts else ()
        claim = self._entered.setdefault(
            (level, reference, *others, *further, *numbers.items(), *ranks), claim
        )
        if claim.number == len(self.claims):
            self.claims.append(claim)
        if spelling and spelling not in (known := claim.spellings or []) and len(known) < MOST_SPELLINGS:
            claim.spellings = [*known, spelling]
        return claim

    def close(self) -> None:
        """No more claims will be entered."""
        self._entered = {}


def _numbers(links: tuple[Claim, ...]) -> str | None:
    return str(links[0].number) if len(links) == 1 else " ".join(str(one.number) for one in links) or None


@dataclass
class Cache:
    """What committed plans have settled. A plan that is rolled back leaves nothing here."""

    groups: dict[Claim, list[Claim]] = field(default_factory=dict)
    """For a link's claim: all that must be settled with it, since key values or records connect them."""

    known: dict[Claim, Match] = field(default_factory=dict)
    """The claims of links whose record exists. Each plan checks that it still does."""

    done: set[Claim] = field(default_factory=set)
    """Those of them that have nothing more to write, to report or to ask."""

    uncredited: set[Claim] = field(default_factory=set)
    """The claims of links whose first row is not stored, until a stored row follows them."""

    created: dict[str, set[Record]] = field(default_factory=lambda: defaultdict(set))
    """By entity, the records that the job has created and that a link may lead to."""

    foreseen: dict[tuple[str, Record], Values] = field(default_factory=dict)
    """What a preview has written to the records that links lead to. Those that it creates stay ``New``."""

    reserved: set[tuple[Record, str]] = field(default_factory=set)
    """The records and fields that rows have set in a way that no link may take back."""

    taken: set[Any] = field(default_factory=set)
    """The stored records that stand for a row without a key."""

    unique: set[Hashable] = field(default_factory=set)
    """The unique values of a preview's earlier rows."""

    rewritten: dict[Hashable, Hashable] = field(default_factory=dict)
    """By unique index and record, the value that it has given in place of the stored one."""

    pointers: dict[Any, dict[Record, Any]] = field(default_factory=lambda: defaultdict(dict))
    """By foreign key and record, what it has written, where that bears on its later rows or deletions."""

    deleted: set[Record] = field(default_factory=set)
    """The records that the job has deleted, or would delete."""

    def with_groups(self, claims: Iterable[Claim]) -> set[Claim]:
        groups = {id(group): group for claim in claims if (group := self.groups.get(claim))}
        return set().union(*groups.values())

"""The matching rules: which record each reference points to. Pure.

The keys take turns, from the highest priority down. All references of one key are judged against
the same facts before any of them adds to those facts, so their order never matters.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, TypeAlias

Reference: TypeAlias = tuple[str | None, ...]
"""One row's value for each of an entity's keys, strongest first."""

Record: TypeAlias = Any
"""A stored record's primary key, or a ``New``."""

Groups: TypeAlias = dict[str, list[Reference]]
"""References by their strongest value."""

Records: TypeAlias = frozenset[Record] | set[Record]

NOBODY: frozenset[Record] = frozenset()
NO_KEY = -1  # in place of a key, for a record that no key has found
MOST_PAIRS = 20  # for one reference


class New(NamedTuple):
    """A record that does not exist yet, named after the value or the answer that calls for it."""

    key: int
    value: str
    answer: int | None = None


class Cover(StrEnum):
    """What a question, and so its answer, is about."""

    VALUE = "value"  # every reference whose strongest value is this one
    REFERENCE = "reference"  # this reference, with exactly these weaker values
    ROW = "row"  # a row with this content
    ROWS = "rows"  # rows that disagree in this way


class Subject(NamedTuple):
    cover: Cover
    reference: Reference


class Decision(NamedTuple):
    """A person's answer, or with no ``answer`` a question that is still open."""

    answer: int | None
    record: Record | None = None  # None: create one
    candidates: frozenset[Record] = NOBODY
    by_link: bool = False  # the person saw only links to the record, and no row of its own
    is_partial: bool = False  # there were more candidates than a question lists


class Match(NamedTuple):
    record: Record
    key: int  # the key that found it
    vouched: bool = False  # a person has said that a row with this reference is the record
    rivals: frozenset[Record] = NOBODY  # they fit too, and only an answer has passed them over
    by_link: bool = False  # the record lacks the value, and only an answer about a link leads to it
    is_unlike: bool = False  # only a weak key has led a link here, and its other cells say otherwise

    @property
    def candidates(self) -> frozenset[Record]:
        return self.rivals | {self.record}


class Doubt(NamedTuple):
    subject: Subject
    candidates: frozenset[Record]
    reason: str  # "several", "contested", "hidden", "keys" or "open"

    @property
    def record(self) -> Record:
        return None

    @property
    def rivals(self) -> frozenset[Record]:
        return self.candidates


Verdict: TypeAlias = Match | Doubt


@dataclass
class Holdings:
    """What the stored records hold, as far as the references ask."""

    holders: list[dict[str, set[Record]]]  # for each key: value to records, by alias too
    stores: Callable[[Record], Reference]
    hidden: Collection[Record] = NOBODY


@dataclass
class Settlement:
    verdicts: dict[Reference, Verdict] = field(default_factory=dict)
    pairs: set[tuple[Record, Record, int]] = field(default_factory=set)
    """The chosen record, one that was passed over, and the key by which the second would have matched."""


def settle(
    references: Iterable[Reference],
    holdings: Holdings,
    decisions: Mapping[Subject, Decision] | None = None,
    placed: Iterable[tuple[Reference, Record]] = (),
) -> Settlement:
    """Give each reference a verdict. Every reference must have at least one value.

    ``placed`` are references whose record is known already. It holds their values for the others.
    """
    levels: list[Groups] = [{} for _ in holdings.holders]
    for reference in set(references):
        key, value = strongest(reference)
        levels[key].setdefault(value, []).append(reference)
    matcher = _Matcher(holdings, decisions or {})
    for reference, record in placed:
        matcher.give(reference, record, 0)
    for key, groups in enumerate(levels):
        if groups:
            matcher.settle_key(key, groups, is_last=not any(levels[key + 1 :]))
    return matcher.result


def strongest(reference: Reference) -> tuple[int, str]:
    for key, value in enumerate(reference):
        if value is not None:
            return key, value
    raise ValueError("A reference needs a value.")


def about_value(key: int, value: str, width: int) -> Subject:
    return Subject(Cover.VALUE, tuple(value if n == key else None for n in range(width)))


def _if_few(records: Collection[Record]) -> Collection[Record]:
    """A name that many records share says nothing of any two of them."""
    return records if len(records) <= MOST_PAIRS else ()


class _Found(NamedTuple):
    """What the references that share an unknown value found by their weaker ones."""

    records: frozenset[Record]
    key: int
    left_out: tuple[tuple[Record, int], ...] = ()


class _Matcher:
    def __init__(self, holdings: Holdings, decisions: Mapping[Subject, Decision]) -> None:
        self.stored = holdings
        self.decisions = decisions
        self.width = len(holdings.holders)
        self.held: list[dict[str, set[Record]]] = [{} for _ in range(self.width)]  # with what was given
        self.gifts: dict[tuple[Record, int], set[str]] = defaultdict(set)
        self.result = Settlement()
        # Thousands of references may share a value that thousands of records hold, so what follows
        # from one value's holders is worked out once, until the next gift.
        self.shown: dict[tuple[int, str], frozenset[Record]] = {}
        self.sorted: dict[tuple[int, int, str], _Found] = {}

    def settle_key(self, key: int, groups: Groups, *, is_last: bool) -> None:
        claims: Counter[frozenset[Record]] = Counter()
        if self.decisions:
            groups = self.settle_decided(key, groups, claims)
        verdicts, unknown, is_weakest = self.result.verdicts, {}, key + 1 == self.width
        for value, group in groups.items():
            holders = self.holders(key, value)
            if not holders and not is_weakest:
                unknown[value] = group
            elif is_weakest and len(holders) < 2 and not (holders and self.stored.hidden):
                verdicts[group[0]] = Match(next(iter(holders)) if holders else New(key, value), key)
            else:
                for reference in group:
                    verdicts[reference] = self.choose(reference, key, value)
        self.settle_unknown(key, unknown, claims)
        if is_last:
            return
        for group in groups.values():
            for reference in group:
                if isinstance(verdict := verdicts[reference], Match):
                    self.give(reference, verdict.record, key + 1)

    def holders(self, key: int, value: str) -> Records:
        return self.held[key].get(value) or self.stored.holders[key].get(value, NOBODY)

    def visible(self, key: int, value: str) -> frozenset[Record]:
        if (key, value) not in self.shown:
            self.shown[key, value] = frozenset(self.holders(key, value)).difference(self.stored.hidden)
        return self.shown[key, value]

    def narrowed(self, reference: Reference, key: int, value: str) -> frozenset[Record]:
        """The visible holders of the strongest value, as far as the weaker values tell them apart."""
        left = self.visible(key, value)
        if len(left) > 1:
            for by in range(key + 1, self.width):
                if (weaker := reference[by]) is not None:
                    left = left & self.visible(by, weaker) or left
        return left

    def choose(self, reference: Reference, key: int, value: str) -> Verdict:
        """Some records hold the reference's strongest value."""
        left = self.narrowed(reference, key, value)
        if not left:
            return Doubt(Subject(Cover.REFERENCE, reference), frozenset(self.holders(key, value)), "hidden")
        if len(left) > 1:
            return Doubt(Subject(Cover.REFERENCE, reference), left, "several")
        [record] = left
        for by in range(key + 1, self.width):
            if (weaker := reference[by]) is not None and record not in self.holders(by, weaker):
                self.result.pairs.update((record, other, by) for other in _if_few(self.visible(by, weaker)))
        return Match(record, key)

    def settle_unknown(self, key: int, groups: Groups, claims: Counter[frozenset[Record]]) -> None:
        """No record holds these values, so their references may claim one by weaker values."""
        if self.is_unheld(key):  # as in a first import
            new = ((Match(New(key, value), key), group) for value, group in groups.items())
            self.result.verdicts.update((reference, match) for match, group in new for reference in group)
            return
        found = {value: self.find(key, group) for value, group in groups.items()}
        claims.update(one.records for one in found.values())
        claimants: Counter[Record] = Counter()
        for records, count in claims.items():
            claimants.update(dict.fromkeys(records, count))
        for value, one in found.items():
            verdict = self.judge(key, value, one, claimants)
            if one.left_out and isinstance(verdict, Match):
                self.result.pairs.update((verdict.record, other, by) for other, by in one.left_out)
            for reference in groups[value]:
                self.result.verdicts[reference] = verdict

    def is_unheld(self, key: int) -> bool:
        """Whether no record holds any weaker value of any reference."""
        return not any(
            self.held[by] or any(self.stored.holders[by].values()) for by in range(key + 1, self.width)
        )

    def find(self, key: int, group: list[Reference]) -> _Found:
        left_out: tuple[tuple[Record, int], ...] = ()
        for by in range(key + 1, self.width):
            values = {value for r in group if (value := r[by]) is not None and self.holders(by, value)}
            if not values:
                continue
            first, *others = (self.without(key, by, value) for value in values)
            records = first.records.union(*(other.records for other in others)) if others else first.records
            left_out += tuple(pair for one in (first, *others) for pair in one.left_out)
            for between in range(key + 1, by):
                if given := {value for r in group if (value := r[between]) is not None}:
                    differing = {
                        r for r in records if (own := self.own(r, between)) and given.isdisjoint(own)
                    }
                    left_out += tuple((record, by) for record in differing.difference(self.stored.hidden))
                    records -= differing
            if records:
                shown = records.difference(self.stored.hidden) if self.stored.hidden else records
                return _Found(shown or records, by, left_out[:MOST_PAIRS])
        return _Found(NOBODY, key, left_out[:MOST_PAIRS])

    def without(self, key: int, by: int, value: str) -> _Found:
        """The holders of a weaker value that have no value for ``key``. The others are left out."""
        if (key, by, value) not in self.sorted:
            free = frozenset(record for record in self.holders(by, value) if not self.own(record, key))
            others = _if_few(self.visible(by, value) - free)
            self.sorted[key, by, value] = _Found(free, by, tuple((record, by) for record in others))
        return self.sorted[key, by, value]

    def own(self, record: Record, key: int) -> Collection[str]:
        """The record's values for a key: the stored one, or else those that references gave it."""
        stored = None if isinstance(record, New) else self.stored.stores(record)[key]
        return (stored,) if stored is not None else self.gifts.get((record, key), ())

    def judge(self, key: int, value: str, found: _Found, claimants: Counter[Record]) -> Verdict:
        if not found.records:
            return Match(New(key, value), key)
        record = next(iter(found.records))
        if record in self.stored.hidden:
            reason = "hidden"
        elif len(found.records) > 1:
            reason = "several"
        elif claimants[record] > 1:
            reason = "contested"
        else:
            return Match(record, found.key)
        return Doubt(about_value(key, value, self.width), found.records, reason)

    def give(self, reference: Reference, record: Record, first_key: int) -> None:
        """From here on, the record holds the reference's values."""
        for key, value in enumerate(reference):
            if value is not None:
                self.gifts[record, key].add(value)
                if key >= first_key:
                    if value not in self.held[key]:
                        self.held[key][value] = set(self.holders(key, value))
                    self.held[key][value].add(record)
        self.shown.clear()
        self.sorted.clear()

    def settle_decided(self, key: int, groups: Groups, claims: Counter[frozenset[Record]]) -> Groups:
        """Apply answers and open questions, and return the references that they do not cover."""
        decided: dict[Reference, Verdict] = {}
        for value, group in groups.items():
            shared = self.decide(about_value(key, value, self.width), group)
            if isinstance(shared, Doubt) and not self.holders(key, value):
                claims[self.find(key, group).records] += 1  # it may yet be answered so
            for reference in group:
                if verdict := self.decide(Subject(Cover.REFERENCE, reference), [reference]) or shared:
                    decided[reference] = verdict
        self.result.verdicts.update(decided)
        for reference, verdict in decided.items():
            if isinstance(verdict, Match):
                self.give(reference, verdict.record, key)
        rest = {value: [r for r in group if r not in decided] for value, group in groups.items()}
        return {value: group for value, group in rest.items() if group}

    def decide(self, subject: Subject, group: list[Reference]) -> Verdict | None:
        decision = self.decisions.get(subject)
        if decision is None:
            return None
        key, value = strongest(subject.reference)
        candidates = self.candidates(key, value, group)
        if decision.answer is None:
            is_whole = decision.candidates <= candidates
            return Doubt(subject, candidates if is_whole else candidates | decision.candidates, "open")
        vouched, rivals = not decision.by_link, candidates - {decision.record}
        if decision.record is None:
            return Match(New(key, value, decision.answer), key, vouched, rivals)
        unseen = () if decision.is_partial else rivals - decision.candidates
        if any(not isinstance(record, New) or record.answer is None for record in unseen):
            return None  # the answer has lapsed
        if decision.record in self.stored.hidden:
            return None
        by_link = decision.by_link and decision.record not in self.visible(key, value)
        return Match(decision.record, key, vouched, rivals, by_link)

    def candidates(self, key: int, value: str, group: list[Reference]) -> frozenset[Record]:
        if not self.visible(key, value):
            found = self.find(key, group).records
            return found.difference(self.stored.hidden) if self.stored.hidden else found
        return self.narrowed(group[0], key, value) if len(group) == 1 else self.visible(key, value)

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


class Match(NamedTuple):
    record: Record
    key: int  # the key that found it
    vouched: bool = False  # a person has said that a row with this reference is the record
    rivals: frozenset[Record] = NOBODY  # they fit too, and only an answer has passed them over

    @property
    def candidates(self) -> frozenset[Record]:
        return self.rivals | {self.record}


class Doubt(NamedTuple):
    subject: Subject
    candidates: frozenset[Record]
    reason: str  # "several", "contested", "hidden" or "open"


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
    references: Iterable[Reference], holdings: Holdings, decisions: Mapping[Subject, Decision] | None = None
) -> Settlement:
    """Give each reference a verdict. Every reference must have at least one value."""
    levels: list[Groups] = [{} for _ in holdings.holders]
    for reference in set(references):
        key, value = strongest(reference)
        levels[key].setdefault(value, []).append(reference)
    matcher = _Matcher(holdings, decisions or {})
    for key, groups in enumerate(levels):
        matcher.settle_key(key, groups)
    return matcher.result


def strongest(reference: Reference) -> tuple[int, str]:
    for key, value in enumerate(reference):
        if value is not None:
            return key, value
    raise ValueError("A reference needs a value.")


def about_value(key: int, value: str, width: int) -> Subject:
    return Subject(Cover.VALUE, tuple(value if n == key else None for n in range(width)))


class _Claim(NamedTuple):
    """What the references that share an unknown value found by their weaker ones."""

    records: frozenset[Record]
    key: int
    left_out: tuple[tuple[Record, int], ...] = ()


class _Matcher:
    def __init__(self, holdings: Holdings, decisions: Mapping[Subject, Decision]) -> None:
        self.stored = holdings
        self.decisions = decisions
        self.width = len(holdings.holders)
        self.given: list[dict[str, set[Record]]] = [{} for _ in range(self.width)]
        self.gifts: dict[tuple[Record, int], set[str]] = defaultdict(set)
        self.result = Settlement()

    def settle_key(self, key: int, groups: Groups) -> None:
        claimants: Counter[Record] = Counter()
        if self.decisions:
            groups = self.settle_decided(key, groups, claimants)
        if key + 1 == self.width:
            self.settle_weakest(key, groups)
            return
        unknown = {}
        for value, group in groups.items():
            if holders := self.holders(key, value):
                for reference in group:
                    self.result.verdicts[reference] = self.choose(reference, key, holders)
            else:
                unknown[value] = group
        self.settle_claims(key, unknown, claimants)
        for group in groups.values():
            for reference in group:
                self.give(reference, key + 1)

    def settle_weakest(self, key: int, groups: Groups) -> None:
        """With no weaker value there is nothing to narrow, claim or give."""
        verdicts = self.result.verdicts
        for value, [reference] in groups.items():
            holders = self.holders(key, value)
            if len(holders) > 1 or (holders and self.stored.hidden):
                verdicts[reference] = self.choose(reference, key, holders)
            else:
                verdicts[reference] = Match(next(iter(holders)) if holders else New(key, value), key)

    def holders(self, key: int, value: str) -> Records:
        stored = self.stored.holders[key].get(value, NOBODY)
        given = self.given[key].get(value)
        return stored | given if given else stored

    def visible(self, records: Records) -> Records:
        return records.difference(self.stored.hidden) if self.stored.hidden else records

    def choose(self, reference: Reference, key: int, holders: Records) -> Verdict:
        """Some records hold the reference's strongest value."""
        left = self.visible(holders)
        if not left:
            return Doubt(Subject(Cover.REFERENCE, reference), frozenset(holders), "hidden")
        weaker = self.weaker_holders(reference, key)
        for _, others in weaker:
            left = left & others or left
        if len(left) > 1:
            return Doubt(Subject(Cover.REFERENCE, reference), frozenset(left), "several")
        [record] = left
        for by, others in weaker:
            if record not in others:
                self.result.pairs.update((record, other, by) for other in self.visible(others))
        return Match(record, key)

    def weaker_holders(self, reference: Reference, key: int) -> list[tuple[int, Records]]:
        weaker = range(key + 1, self.width)
        return [(by, self.holders(by, value)) for by in weaker if (value := reference[by]) is not None]

    def settle_claims(self, key: int, groups: Groups, claimants: Counter[Record]) -> None:
        """No record holds these values, so their references may claim one by weaker values."""
        claims = {value: self.claim(key, group) for value, group in groups.items()}
        claimants.update(record for claim in claims.values() for record in claim.records)
        for value, claim in claims.items():
            verdict = self.judge(key, value, claim, claimants)
            if isinstance(verdict, Match) and claim.left_out:
                self.result.pairs.update((verdict.record, other, by) for other, by in claim.left_out)
            for reference in groups[value]:
                self.result.verdicts[reference] = verdict

    def claim(self, key: int, group: list[Reference]) -> _Claim:
        pool = [{value for value in values if value is not None} for values in zip(*group, strict=True)]
        left_out: list[tuple[Record, int]] = []
        for by in range(key + 1, self.width):
            found = {record for value in pool[by] for record in self.holders(by, value)}
            others = {record for record in found if self.differs(record, pool[:by])}
            left_out += [(record, by) for record in self.visible(others)]
            if found := found - others:
                return _Claim(frozenset(self.visible(found) or found), by, tuple(left_out))
        return _Claim(NOBODY, key, tuple(left_out))

    def differs(self, record: Record, pool: list[set[str]]) -> bool:
        """Whether the record has another value for a stronger key that the references give."""
        stored = None if isinstance(record, New) else self.stored.stores(record)
        for key, values in enumerate(pool):
            own = {stored[key]} if stored and stored[key] is not None else self.gifts.get((record, key))
            if values and own and values.isdisjoint(own):
                return True
        return False

    def judge(self, key: int, value: str, claim: _Claim, claimants: Counter[Record]) -> Verdict:
        if not claim.records:
            return Match(New(key, value), key)
        record, *others = claim.records
        if record in self.stored.hidden:
            reason = "hidden"
        elif others:
            reason = "several"
        elif claimants[record] > 1:
            reason = "contested"
        else:
            return Match(record, claim.key)
        return Doubt(about_value(key, value, self.width), claim.records, reason)

    def give(self, reference: Reference, first_key: int) -> None:
        """From here on, the reference's record holds its values."""
        verdict = self.result.verdicts[reference]
        if isinstance(verdict, Match):
            for key, value in enumerate(reference):
                if value is not None:
                    self.gifts[verdict.record, key].add(value)
                    if key >= first_key:
                        self.given[key].setdefault(value, set()).add(verdict.record)

    def settle_decided(self, key: int, groups: Groups, claimants: Counter[Record]) -> Groups:
        """Apply answers and open questions, and return the references that they do not cover."""
        decided: dict[Reference, Verdict] = {}
        for value, group in groups.items():
            shared = self.decide(about_value(key, value, self.width), group)
            if isinstance(shared, Doubt) and not self.holders(key, value):
                claimants.update(self.claim(key, group).records)  # it may yet be answered so
            for reference in group:
                if verdict := self.decide(Subject(Cover.REFERENCE, reference), [reference]) or shared:
                    decided[reference] = verdict
        self.result.verdicts.update(decided)
        for reference in decided:
            self.give(reference, key)
        rest = {value: [r for r in group if r not in decided] for value, group in groups.items()}
        return {value: group for value, group in rest.items() if group}

    def decide(self, subject: Subject, group: list[Reference]) -> Verdict | None:
        decision = self.decisions.get(subject)
        if decision is None:
            return None
        key, value = strongest(subject.reference)
        candidates = self.candidates(key, value, group)
        if decision.answer is None:
            return Doubt(subject, candidates | decision.candidates, "open")
        vouched, rivals = not decision.by_link, candidates - {decision.record}
        if decision.record is None:
            return Match(New(key, value, decision.answer), key, vouched, rivals)
        if any(
            not isinstance(record, New) or record.answer is None for record in rivals - decision.candidates
        ):
            return None  # the answer has lapsed: the person never saw this candidate
        if decision.record in self.stored.hidden:
            return None
        return Match(decision.record, key, vouched, rivals)

    def candidates(self, key: int, value: str, group: list[Reference]) -> frozenset[Record]:
        left = self.visible(self.holders(key, value))
        if not left:
            return frozenset(self.visible(self.claim(key, group).records))
        if len(group) == 1:
            for _, others in self.weaker_holders(group[0], key):
                left = left & others or left
        return frozenset(left)

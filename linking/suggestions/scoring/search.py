"""From the records of one scope to their scored pairs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from linking.suggestions.scoring import addresses, names
from linking.suggestions.scoring.blocking import ALL_PAIRS, Couple, candidates
from linking.suggestions.scoring.census import Census, shared
from linking.suggestions.scoring.comparison import compare
from linking.suggestions.scoring.evidence import PRIOR, Evidence, score
from linking.suggestions.scoring.profiles import Profile

TIED = 0.4 - PRIOR  # the least weight of a shared key that its records do not clearly contradict
SURE = 3.0 - PRIOR
CLOSE = names.SAME_BUT_FORM.weight  # a name alone, if nothing speaks against it
THROUGH_A_THIRD = Evidence(2.5, "both closely match a third record")
# The more records there are of each organisation, the less often two at one address are mere neighbours.
MANY_COPIES = Evidence(1.5, "most records in this table have a duplicate")

Keys = Mapping[Evidence, str]
"""A record's key values, each under the evidence that sharing it gives."""


class Found(NamedTuple):
    left: int
    right: int
    score: float
    reasons: tuple[str, ...]


def search(
    profiles: Sequence[Profile],
    keys: Sequence[Keys] = (),
    noticed: Mapping[Couple, str] | None = None,
    min_score: float = 0.5,
) -> list[Found]:
    """The pairs that reach ``min_score``, in no order. ``noticed`` gives known pairs, each with a reason."""
    judge = _Judge(profiles, keys, noticed or {}, min_score)
    keyed = shared(((key.reason, value) for key, value in own.items()) for own in keys).values()
    for couple in chain(judge.noticed, candidates(profiles, judge.census, keyed)):
        judge.first_look(couple)
    if len(judge.sure) > len(profiles) / 2 + 50:  # a small table shows no such thing
        judge.many_copies = True
        for couple in judge.neighbours:
            judge.second_look(couple, bridged=False)
    for couple in _with_a_common_match(judge.sure, judge.close):
        judge.second_look(couple, bridged=True)
    return [one for one in judge.found.values() if one]


def _with_a_common_match(sure: Mapping[int, set[int]], close: Mapping[int, set[int]]) -> set[Couple]:
    """The doubtful pairs of which one record surely matches a third, and the other at least closely."""
    couples: set[Couple] = set()
    for a, own in sure.items():
        bridges = (close[third] for third in own if len(close[third]) < ALL_PAIRS)
        couples.update((min(a, b), max(a, b)) for b in set[int]().union(*bridges) - own - {a})
    return couples


class _Judge:
    """Weighs each pair by itself, and the doubtful ones again in the light of the sure ones."""

    def __init__(
        self,
        profiles: Sequence[Profile],
        keys: Sequence[Keys],
        noticed: Mapping[Couple, str],
        min_score: float,
    ) -> None:
        self.profiles, self.keys, self.noticed, self.min_score = profiles, keys, noticed, min_score
        self.census = Census(profiles)
        self.found: dict[Couple, Found | None] = {}
        self.sure: dict[int, set[int]] = defaultdict(set)
        self.close: dict[int, set[int]] = defaultdict(set)
        self.neighbours: list[Couple] = []
        self.many_copies = False
        self._reasons: dict[tuple[str, ...], tuple[str, ...]] = {}  # one copy of each, to save memory

    def first_look(self, couple: Couple) -> None:
        if couple in self.found:
            return
        weight, evidence = self._weigh(*couple)
        self._keep(couple, weight, evidence)
        if weight >= SURE or (weight >= CLOSE and _is_unopposed(evidence)):
            _join(self.close, *couple)
        if weight >= SURE:
            _join(self.sure, *couple)
        elif addresses.SAME in evidence:
            self.neighbours.append(couple)

    def second_look(self, couple: Couple, *, bridged: bool) -> None:
        weight, evidence = self._weigh(*couple)
        if weight >= SURE:  # a pair that blocking passed over
            self._keep(couple, weight, evidence)
            return
        more = [MANY_COPIES] if self.many_copies and addresses.SAME in evidence else []
        if bridged and addresses.DIFFERENT not in evidence:
            more.append(THROUGH_A_THIRD)
            if _is_unopposed(evidence):
                weight = max(weight, TIED - THROUGH_A_THIRD.weight)
        self._keep(couple, min(weight + sum(one.weight for one in more), SURE), evidence + more)

    def _weigh(self, a: int, b: int) -> tuple[float, list[Evidence]]:
        evidence = compare(self.profiles[a], self.profiles[b], self.census)
        ties = self._ties(a, b)
        weight = sum([one.weight for one in (*evidence, *ties)])
        if ties and weight < TIED and not _clearly_differ(evidence):
            weight = TIED
        unsaid = [tie for tie in ties if not any(one.reason.startswith(tie.reason) for one in evidence)]
        return weight, evidence + unsaid

    def _ties(self, a: int, b: int) -> list[Evidence]:
        ties = (
            [key for key, value in self.keys[a].items() if self.keys[b].get(key) == value]
            if self.keys
            else []
        )
        return [*ties, Evidence(0, self.noticed[a, b])] if (a, b) in self.noticed else ties

    def _keep(self, couple: Couple, weight: float, evidence: list[Evidence]) -> None:
        self.found[couple] = None
        if (result := score(weight)) >= self.min_score:
            reasons = tuple([one.reason for one in sorted(evidence, key=lambda one: -one.weight)])
            self.found[couple] = Found(*couple, result, self._reasons.setdefault(reasons, reasons))


def _join(matches: Mapping[int, set[int]], a: int, b: int) -> None:
    matches[a].add(b)
    matches[b].add(a)


def _is_unopposed(evidence: list[Evidence]) -> bool:
    return not any(one.weight < 0 or one.common for one in evidence)


def _clearly_differ(evidence: list[Evidence]) -> bool:
    """Two fields disagree, or they look like a chain's branches."""
    if any(one.common for one in evidence) or sum(one.weight < 0 for one in evidence) > 1:
        return True
    return addresses.DIFFERENT in evidence and any(one.reason == names.PARTLY for one in evidence)

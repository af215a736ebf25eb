"""From the records of one scope to their scored pairs and groups."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import log
from typing import Any, NamedTuple

import numpy as np

from linking.suggestions.scoring import brands, names, people
from linking.suggestions.scoring.blocking import (
    ALL_PAIRS,
    candidates,
    distinct,
    pack,
    sharing_parts,
    unpack,
    within,
)
from linking.suggestions.scoring.table import LAST, NAME, Array, Comparison, Record, Table
from linking.suggestions.scoring.weights import SMALL, Weights, probability
from linking.suggestions.scoring.words import Finding

Couple = tuple[Any, Any]

SURE = 6.0  # log odds from which a pair joins its groups, whatever else they hold
CLOSE = 1.5  # log odds from which a join is no close call, and all pairs of a group are listed
HOPELESS = -7.0  # log odds below which the rest of two groups is not looked at
SAMPLE = 5  # records that stand for a group
WHOLE = 50  # the same, for a person's group beside a single record
SEVERAL = 3  # records. A group of no more may be a stray, and one of no fewer may take it in.
STRAY = 1.0  # log odds for being left over where few records are alone
AT_ONCE = 3000  # pairs of groups
CHUNK = 100_000  # pairs
THROUGH_A_THIRD = Finding("through_a_third")


class Found(NamedTuple):
    records: tuple[Any, ...]  # ids, in the order that they were given in
    score: float
    reasons: tuple[Finding, ...]


@dataclass
class Known:
    """What is known besides the records' values. Couples are of ids."""

    keys: Mapping[str, float] = field(default_factory=dict)  # by name, the weight of sharing each
    noticed: Mapping[Couple, Finding] = field(default_factory=dict)  # pairs to list, each with a reason
    dismissed: Collection[Couple] = ()
    merged: Sequence[tuple[Record, Record]] = ()  # as they were before people merged them


class Search:
    """Compares ``records``, by their ids. ``pairs`` and ``groups`` give what reaches ``min_score``.

    With ``among``, the records are a part of their table: nothing is fitted, and only pairs with one of
    these ids are compared.
    """

    def __init__(
        self,
        records: Mapping[Any, Record],
        kinds: Mapping[str, str],
        known: Known | None = None,
        min_score: float = 0.5,
        among: Collection[Any] | None = None,
    ) -> None:
        known = known or Known()
        self.records, self.ids = records, list(records)
        # Sorted by content, so that the records' order changes nothing.
        self.order = sorted(range(len(records)), key=list(records.values()).__getitem__)
        self.place = {self.ids[n]: place for place, n in enumerate(self.order)}
        examples = [record for couple in known.merged for record in couple]
        self.table = Table(
            [*map(records.__getitem__, self.place), *examples], kinds, known.keys, len(records)
        )
        self.min_score, self.among = min_score, among
        self.least = log(max(min_score - 0.0005, 1e-15) / (1.0005 - min_score))  # scores are rounded
        self.noticed = dict(zip(self._pack(known.noticed).tolist(), known.noticed.values(), strict=True))
        self.dismissed = distinct(self._pack(known.dismissed))
        self._score()
        if among is None and self.table.of_organisations:
            spellings = self._spellings(kinds)
            if brands.is_full_of_variants(spellings):
                every = (name for own in self.table.names for name in own)
                self.table.vocabulary = names.Vocabulary(every, brands.find_brands(spellings))
                self._score()

    def _pack(self, couples: Iterable[Couple]) -> Array:
        return pack(*np.array([self.place[pk] for couple in couples for pk in couple], int).reshape(-1, 2).T)

    def _score(self) -> None:
        table, self.weights = self.table, Weights(self.table)
        fitting = self.among is None and table.size >= SMALL
        if fitting:
            self.weights.measure_chance()
        pairs = distinct(np.concatenate([candidates(table), np.array(list(self.noticed), np.int64)]))
        if self.among is not None:
            wanted = [self.place[pk] for pk in self.among if pk in self.place]
            pairs = pairs[np.isin(unpack(pairs), wanted).any(0)]
        kept = [self._promising(some) for some in np.array_split(pairs, len(pairs) // CHUNK + 1)]
        self.compared = np.concatenate([some for some, _ in kept])
        self.found = Comparison(*(np.hstack(parts) for parts in zip(*(one for _, one in kept), strict=True)))
        del kept
        if fitting:
            self.weights.fit(self.found)
        merged = np.arange(table.size, len(table.columns[NAME].ids), 2)
        if len(decided := np.concatenate([pack(merged, merged + 1), self.dismissed])):
            sides = np.array(unpack(decided))
            counts = 1 / np.bincount(sides.ravel())[sides].max(0)  # taking a record out of a group is one
            self.weights.learn(table.compare(*sides), np.arange(len(decided)) < len(merged), counts)
        chunks = np.array_split(np.arange(len(self.compared)), len(self.compared) // CHUNK + 1)
        self.odds = np.concatenate([self.judge(self.compared[at], self.found.take(at)) for at in chunks])
        self.grouping = _Grouping(self, may_have_strays=fitting and not table.of_organisations)

    def _promising(self, pairs: Array) -> tuple[Array, Comparison]:
        found = self.table.compare(*unpack(pairs))
        at = np.flatnonzero(self.judge(pairs, found) >= min(HOPELESS - 2, self.least))
        return pairs[at], found.take(at)

    def judge(self, pairs: Array, found: Comparison) -> Array:
        """The log odds of each pair."""
        weights = self.weights
        tied, branches = self.tied(pairs, found), weights.look_like_branches(found)
        return weights.judge(weights.of_columns(found), tied, branches)

    def tied(self, pairs: Array, found: Comparison) -> Array:
        """Whether each pair shares a key, or was noticed."""
        tied: Array = found.codes[self.table.keys :].any(0) | np.isin(pairs, list(self.noticed))
        return tied

    def comparison(self, pairs: Array) -> Comparison:
        """The evidence about any pairs. Those that were compared before are looked up."""
        at = np.minimum(np.searchsorted(self.compared, pairs), len(self.compared) - 1)
        found, new = self.found.take(at), self.compared[at] != pairs
        if new.any():
            for array, fresh in zip(found, self.table.compare(*unpack(pairs[new])), strict=True):
                array[:, new] = fresh
        return found

    def _spellings(self, kinds: Mapping[str, str]) -> list[list[names.Words]]:
        """For each group or single record, a name for each way that it is written."""
        at, column = list(kinds.values()).index("name"), self.table.columns[NAME]
        written: dict[int, dict[str, int]] = defaultdict(dict)
        for (pk, n), root in zip(self.place.items(), self.grouping.group.tolist(), strict=True):
            written[root][self.records[pk].values[at].lower()] = n
        return [[own[0].words for n in one.values() if (own := column.of(n))] for one in written.values()]

    def pairs(self) -> list[Found]:
        """The pairs that reach the least score by themselves or as part of a group, dismissed ones too."""
        listed = self.odds >= self.least
        grouping = self.grouping
        close = [
            root
            for root, members in grouping.members.items()
            if len(members) <= ALL_PAIRS and grouping.weakest[root][0] >= CLOSE
        ]
        grouped = np.flatnonzero(np.isin(grouping.group, close))
        links = np.array(list(grouping.links), np.int64)
        others = distinct(np.concatenate([links, within(grouped, grouping.group[grouped], ALL_PAIRS)]))
        others = np.setdiff1d(others, self.compared[listed], assume_unique=True)
        odds = np.array([grouping.links.get(pair, CLOSE) for pair in others.tolist()])
        return [
            *self._describe(self.compared[listed], self.odds[listed]),
            *self._describe(others, odds, True),
        ]

    def groups(self) -> list[Found]:
        """Groups with no record in common. Each has the score and the reasons of its weakest link."""
        members = self.grouping.members
        odds = np.array([self.grouping.weakest[root][0] for root in members])
        links = np.array([self.grouping.weakest[root][1] for root in members], np.int64)
        helped = ~np.isin(links, self.compared[self.odds >= self.least])
        return [
            link._replace(records=tuple([self.ids[n] for n in sorted(self.order[n] for n in group)]))
            for group, link in zip(members.values(), self._describe(links, odds, helped), strict=True)
        ]

    def _describe(self, pairs: Array, odds: Array, helped: Array | bool = False) -> Iterator[Found]:
        """``helped`` pairs owe their odds to the other records of their group."""
        through_a_third = iter(np.broadcast_to(helped, len(pairs)).tolist())
        said: dict[tuple[bytes, Finding | None], tuple[Finding, ...]] = {}  # most pairs repeat another's
        order = np.array(self.order)
        for start in range(0, len(pairs), CHUNK):
            some = pairs[start : start + CHUNK]
            found = self.comparison(some)
            ranking = np.argsort(-self.weights.of_columns(found), 0, "stable").astype(np.int16)
            patterns = np.vstack([ranking, found.codes * (found.scale > 0), found.owners]).T.copy()
            couples = np.sort(order[np.array(unpack(some))], 0).T.tolist()
            scores = probability(odds[start : start + CHUNK]).round(3).tolist()
            for pair, (a, b), score, pattern in zip(some.tolist(), couples, scores, patterns, strict=True):
                key = (
                    pattern.tobytes(),
                    THROUGH_A_THIRD if next(through_a_third) else self.noticed.get(pair),
                )
                if key not in said:
                    said[key] = self._reasons(key[1], *pattern.reshape(3, -1).tolist())
                yield Found((self.ids[a], self.ids[b]), score, said[key])

    def _reasons(
        self, first: Finding | None, ranking: list[int], codes: list[int], owners: list[int]
    ) -> tuple[Finding, ...]:
        columns, keys = self.table.columns, self.table.keys
        found = [list(column.codes)[code] for column, code in zip(columns, codes, strict=True)]
        said = [one.reason for one in found]
        if self.table.of_people:
            said[NAME], said[LAST] = people.describe(found[NAME], found[LAST]), ""
        for n in range(keys, len(columns)):  # a key named like a field adds nothing to "same name"
            fields = (said[m].replace("field", columns[m].label) for m in range(keys))
            if any(one.startswith(f"same_{columns[n].label}") for one in fields):
                said[n] = ""
        rest = (Finding(said[n], columns[n].label, owners[n]) for n in ranking if said[n])
        return (first, *rest) if first else tuple(rest)


class _Grouping:
    """Joins records into groups, the surest first.

    Short of a sure pair, two groups are judged as wholes, column by column. So what one record lacks is
    taken from another, and one weak pair does not outweigh what the other records say.
    """

    def __init__(self, search: Search, *, may_have_strays: bool) -> None:
        self.search, self.may_have_strays = search, may_have_strays
        self.group = np.arange(search.table.size)  # for each record, one that stands for its group
        self.members: dict[int, list[int]] = {}  # of groups of several
        self.links: dict[int, float] = {}  # the log odds of each pair that joined two groups
        self.weakest: dict[int, tuple[float, int]] = {}  # the log odds and the pair of a group's weakest link
        self.apart: dict[int, list[int]] = defaultdict(list)  # records that a group must not be joined with
        for a, b in np.transpose(unpack(search.dismissed)).tolist():
            self.apart[a].append(b)
            self.apart[b].append(a)
        best_first = np.argsort(-search.odds, kind="stable")
        pairs, odds = search.compared[best_first], search.odds[best_first]
        sure = odds >= max(SURE, search.least)
        for pair, own in zip(pairs[sure].tolist(), odds[sure].tolist(), strict=True):
            self._join(pair, own)
        doubtful = ~sure & (odds >= min(HOPELESS, search.least))
        pairs, odds = pairs[doubtful], odds[doubtful]
        if may_have_strays:  # close calls wait until a stray can see all its rivals
            self._join_doubtful(pairs, odds, max(CLOSE, search.least), for_strays=0)
            if self._most_have_copies():
                pairs, odds = map(np.append, (pairs, odds), self._links_of_strays())
        self._join_doubtful(pairs, odds, search.least, for_strays=STRAY)

    def _most_have_copies(self) -> bool:
        return bool((np.bincount(self.group)[self.group] >= SEVERAL).mean() >= 0.5)

    def _links_of_strays(self) -> tuple[Array, Array]:
        """More pairs of a small group and a larger one, with their log odds."""
        sizes, search = np.bincount(self.group)[self.group], self.search
        pairs = distinct(np.concatenate([*sharing_parts(search.table, self.group)]))
        low, high = np.sort(sizes[np.array(unpack(pairs))], 0)
        pairs = pairs[(low <= SEVERAL) & (high >= SEVERAL)]
        odds = search.judge(pairs, search.comparison(pairs))
        return pairs[odds >= HOPELESS], odds[odds >= HOPELESS]

    def _join_doubtful(self, pairs: Array, odds: Array, least: float, for_strays: float) -> None:
        """Joins the groups that reach ``least``, round by round. The best pairs are given first."""
        judged, changed = odds.astype(float), np.ones(len(self.group), bool)
        while changed.any():
            a, b = self.group[np.array(unpack(pairs))]
            at = np.sort(np.unique(pack(a, b), return_index=True)[1])  # two groups' best pair
            pairs, odds, judged, a, b = (array[at[a[at] != b[at]]] for array in (pairs, odds, judged, a, b))
            sizes = np.bincount(self.group)
            at = np.flatnonzero((changed[a] | changed[b]) & (sizes[a] + sizes[b] > 2))
            for start in range(0, len(at), AT_ONCE):
                judged[at[start : start + AT_ONCE]] = self._judge(pairs[at[start : start + AT_ONCE]])
            final = judged
            if self.may_have_strays and self._most_have_copies():
                final = _among_rivals(judged, a, b, sizes, for_strays)
            changed[:] = False
            for n in np.argsort(-final, kind="stable")[: (final >= least).sum()].tolist():
                # What was judged of a group no longer holds once it has grown, unless it was large already.
                stale = any(
                    changed[end] and len(self.members.get(end, ())) < SAMPLE + 2 for end in (a[n], b[n])
                )
                own = odds[n]
                if not stale and self._join(int(pairs[n]), own if own >= self.search.least else final[n]):
                    changed[[a[n], b[n]]] = True

    def _judge(self, links: Array) -> Array:
        """The log odds that the groups at the ends of each link are one."""
        samples = [(self._sample(a, b), self._sample(b, a)) for a, b in np.transpose(unpack(links)).tolist()]
        pairs = pack(*np.array([(x, y) for a, b in samples for x in a for y in b]).T)
        sizes = np.array([(len(a), len(b)) for a, b in samples])
        starts = sizes.prod(1).cumsum() - sizes.prod(1)
        search = self.search
        found = search.comparison(pairs)
        weights, given = search.weights.of_columns(found), (found.codes > 0) & (found.scale > 0)
        counts = np.add.reduceat(given, starts, 1, int)
        # A mean that follows the best pair if one group is a single record, and less so the larger both are.
        power = np.sqrt(sizes.min(1))
        ratios = np.add.reduceat(np.exp(weights / np.repeat(power, sizes.prod(1))) * given, starts, 1)
        mean = power * np.log(np.where(counts > 0, ratios / np.maximum(counts, 1), 1))
        # A difference that several records on each side confirm is no slip.
        confirmed = np.minimum(np.sqrt(counts), np.minimum(sizes.min(1), 2))
        tied = np.logical_or.reduceat(search.tied(pairs, found), starts)
        branches = np.logical_or.reduceat(search.weights.look_like_branches(found), starts)
        odds = search.weights.judge(np.where(mean < 0, mean * confirmed, mean), tied, branches)
        if not search.table.of_organisations:  # a large group is likelier to have one more. So is a chain.
            odds += 0.75 * np.log(sizes.prod(1))
        return odds

    def _sample(self, record: int, beside: int) -> list[int]:
        members, others = (self.members.get(self.group[n], [n]) for n in (record, beside))
        most = max(SAMPLE, WHOLE // len(others)) if self.may_have_strays else SAMPLE
        if len(members) <= most:
            return members
        spread = [members[n * len(members) // most] for n in range(most)]
        return spread if record in spread else [record, *spread[:-1]]

    def _join(self, pair: int, odds: float) -> bool:
        a, b = int(self.group[pair >> 32]), int(self.group[pair & 0xFFFFFFFF])
        if a == b or any(self.group[record] == b for record in self.apart.get(a, ())):
            return False
        if len(self.members.get(a, ())) < len(self.members.get(b, ())):
            a, b = b, a
        joining = self.members.pop(b, [b])
        self.group[joining] = a
        self.members.setdefault(a, [a]).extend(joining)
        if b in self.apart:
            self.apart[a] += self.apart.pop(b)
        self.links[pair], link = odds, (odds, pair)
        self.weakest[a] = min(link, self.weakest.get(a, link), self.weakest.pop(b, link))
        return True


def _among_rivals(odds: Array, a: Array, b: Array, sizes: Array, for_strays: float) -> Array:
    """The log odds of joining the groups ``a`` and ``b``, in a table where most records have several copies.

    A stray is then likely a poor copy. But it must fit one group clearly better than all others together.
    """
    smaller, (low, high) = np.where(sizes[a] < sizes[b], a, b), np.sort([sizes[a], sizes[b]], 0)
    is_stray = (low <= SEVERAL) & (high >= SEVERAL) & (low < high)
    # With what ``_judge`` allows for size, a group's chance is now in proportion to it.
    odds = odds + is_stray * (for_strays + 0.25 * np.log(np.minimum(high, 20) * low))
    ratios = np.exp(np.clip(odds, -30, 30)) * (low < high)
    found: Array = odds - np.log1p(1.05 * np.maximum(np.bincount(smaller, ratios)[smaller] - ratios, 0))
    return found

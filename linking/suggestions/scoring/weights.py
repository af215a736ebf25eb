"""What evidence is worth in one table: Fellegi and Sunter's model, fitted by expectation maximisation.

An outcome weighs the logarithm of how much more often duplicates show it than other pairs do. The numbers
in each ``Evidence`` are the starting point, and count as ``STRENGTH`` observations.
"""

from collections import Counter
from math import exp, log

import numpy as np

from linking.suggestions.scoring import fields, names
from linking.suggestions.scoring.table import ADDRESS, EMAIL, LAST, NAME, TEXTS, Array, Comparison, Table
from linking.suggestions.scoring.words import Evidence

PRIOR = -5.0  # two records of a small table with nothing known about them
TIED = 0.4  # the least log odds of a shared key that its records do not clearly contradict
SMALL = 100  # records. A smaller table shows too little to fit anything.
STRENGTH = 40
MOST_LEARNT = 1.0  # for one outcome: people decide about the pairs that they are shown, not about a sample
ROUNDS = 12


def probability(odds: Array) -> Array:
    """Scores between 0 and 1, from log odds."""
    found: Array = 1 / (1 + np.exp(-np.clip(odds, -30, 30, dtype=np.float64)))
    return found


class Weights:
    """The weights for a table. They are the starting ones until ``fit`` or ``learn`` is called."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.prior = PRIOR
        self.household = PRIOR - 1  # the same, for two people of one household
        # For each column, by reason: counts among duplicates and among random pairs, and corrections.
        self.duplicates: list[dict[str, float]] = [{} for _ in table.columns]
        self.strangers: list[dict[str, float]] = [{} for _ in table.columns]
        self.learnt: list[dict[str, float]] = [{} for _ in table.columns]
        dates = [n for n, column in enumerate(table.columns) if column.compare is fields.compare_dates]
        self.personal = [NAME, EMAIL, *dates, *range(table.keys, len(table.columns))]

    def of_columns(self, found: Comparison) -> Array:
        """The weight of each column's evidence, for each pair."""
        weights = np.zeros(found.codes.shape, np.float32)
        for n, column in enumerate(self.table.columns):
            if len(column.codes) > 1:
                weights[n] = self._of_column(n, found.codes[n], found.holders[n]) * found.scale[n]
                weights[n] += np.array([self.learnt[n].get(e.reason, 0) for e in column.codes])[
                    found.codes[n]
                ]
        return weights

    def _of_column(self, n: int, codes: Array, holders: Array) -> Array:
        table, outcomes = self.table, list(self.table.columns[n].codes)
        start = np.array([one.weight for one in outcomes], np.float32)
        if n >= table.keys:
            return np.where(start > 0, start + PRIOR - self.prior, 0)[codes]
        if not self.strangers[n] and not self.duplicates[n]:
            is_text = (start > 0)[codes] & (n >= TEXTS)  # which counts less if many records have it
            return np.where(is_text, np.minimum(1, 3 / np.maximum(holders, 1)), 1) * start[codes]
        if table.of_organisations and n < TEXTS:
            # Branches and neighbours agree far more often than random pairs do, which the start allows for.
            if n == ADDRESS:  # the more copies there are, the less often two at one address are neighbours
                start += (start == fields.SAME_ADDRESS.weight) * 1.5 * (self.prior - PRIOR)
            return start[codes]
        usual = np.array([one.share or 1 for one in outcomes])
        share = _shares(outcomes, self.duplicates[n], usual)
        chance = _shares(outcomes, self.strangers[n], np.minimum(1, usual / np.exp(start)))
        counts = table.holders[n][1:]
        size = max(counts.sum() / (2 if table.of_people and n <= LAST else 1), 1) + STRENGTH
        typical = max(float(np.square(counts / size).sum()), 1 / size)
        by_value = np.array([one.by_value for one in outcomes])[codes]
        rarity = np.maximum(holders, 1) / size * np.maximum(1, chance / typical)[codes]
        weights = np.log(share[codes] / np.where(by_value, np.minimum(rarity, 1), chance[codes]))
        weights = np.where(usual[codes] < 1, weights, start[codes])
        return np.minimum(weights, np.maximum(start, 0)[codes]) if table.of_organisations else weights

    def odds(self, weights: Array) -> Array:
        """The log odds that each pair is one record, and neither strangers nor of one household."""
        total: Array = self.prior + weights.sum(0)
        return total - np.logaddexp(0, self._household_odds(weights)) if self.table.of_people else total

    def _household_odds(self, weights: Array) -> Array:
        shared: Array = self.household + weights.sum(0) - weights[self.personal].sum(0)
        return shared

    def judge(self, weights: Array, tied: Array, branches: Array) -> Array:
        """``odds``, but ``tied`` pairs are listed unless they are ``branches`` or two fields differ."""
        odds = self.odds(weights)
        against = (weights[LAST + 1 :] < 0).sum(0) + (weights[: LAST + 1] < 0).any(0)
        return np.where(tied & ~branches & (against < 2), np.maximum(odds, TIED), odds)

    def look_like_branches(self, found: Comparison) -> Array:
        """Whether a matching value has many owners, or both the address and part of the name differ."""
        columns = self.table.columns
        partly = np.array([one.reason == names.PARTLY.reason for one in columns[NAME].codes])
        elsewhere = found.codes[ADDRESS] == columns[ADDRESS].code(fields.OTHER_ADDRESS)
        branches: Array = found.owners.any(0) | (elsewhere & partly[found.codes[NAME]])
        return branches

    def measure_chance(self) -> None:
        """Count the outcomes of random pairs."""
        size = self.table.size
        if self.table.of_organisations and self.table.keys == TEXTS:
            return
        left, step = np.random.default_rng(0).integers((0, 1), size, (min(30 * size, 40_000), 2)).T
        found = self.table.compare(left, (left + step) % size)
        self.strangers = self._count(found, self.odds(self.of_columns(found)) < 0)
        if not self.table.of_organisations:
            self._set_priors(size / 2, size / 10)

    def fit(self, found: Comparison) -> None:
        """Guess which of the compared pairs are duplicates, count their outcomes, and guess again."""
        every = found.codes.shape[1] // 200_000 + 1
        found = found.take(np.arange(0, found.codes.shape[1], every))
        for _ in range(ROUNDS):
            weights = self.of_columns(found)
            same = probability(self.odds(weights))
            related = (1 - same) * probability(self._household_odds(weights))
            self.duplicates = self._count(found, same)
            self._set_priors(same.sum() * every, related.sum() * every)

    def _set_priors(self, duplicates: float, households: float) -> None:
        size = self.table.size
        if self.table.of_organisations:
            self.prior = PRIOR + min(
                max(0.4 * log((duplicates + STRENGTH) / (size + STRENGTH) / 0.4), 0), 0.6
            )
            return
        # A few are assumed in any table, or a clean one would never show its first duplicate.
        pairs, assumed = size * (size - 1) / 2 + STRENGTH**2, size / 20 + STRENGTH**2 * exp(PRIOR)
        self.prior = log(min((duplicates + assumed) / pairs, 0.5))
        self.household = log(min((households + assumed / 10) / pairs, 0.5))

    def _count(self, found: Comparison, times: Array) -> list[dict[str, float]]:
        counted: list[dict[str, float]] = []
        for column, codes in zip(self.table.columns, found.codes, strict=True):
            counts: dict[str, float] = Counter()  # type: ignore[assignment]
            for one, count in zip(column.codes, np.bincount(codes, times, len(column.codes)), strict=True):
                if one.share:
                    counts[one.reason] += count
            counted.append(counts)
        return counted

    def learn(self, found: Comparison, merged: Array, counts: Array) -> None:
        """Correct the weights by people's decisions about these pairs: a logistic regression, held near 0.

        ``counts`` says how much of a decision each pair is.
        """
        shown = [(n, one.reason) for n, column in enumerate(self.table.columns) for one in column.codes]
        outcomes = sorted({(n, reason) for n, reason in shown if reason})
        reasons = [np.array([one.reason for one in column.codes]) for column in self.table.columns]
        shows = np.array([(reasons[n] == reason)[found.codes[n]] for n, reason in outcomes], float)
        if not shows.any():
            return
        odds, corrections, pull = self.odds(self.of_columns(found)), np.zeros(len(outcomes)), 5
        # So that no step goes too far.
        steepest = (shows * counts) @ shows.T / 4 + pull * np.eye(len(outcomes))
        for _ in range(50):
            errors = counts * (merged - probability(odds + corrections @ shows))
            corrections += np.linalg.solve(steepest, shows @ errors - pull * corrections)
        for (n, reason), correction in zip(outcomes, corrections, strict=True):
            self.learnt[n][reason] = min(max(correction, -MOST_LEARNT), MOST_LEARNT)


def _shares(outcomes: list[Evidence], counts: dict[str, float], usual: Array) -> Array:
    seen = np.array([counts.get(one.reason, 0) for one in outcomes])
    shares: Array = (seen + STRENGTH * usual) / (sum(counts.values()) + STRENGTH)
    return shares

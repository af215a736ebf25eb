"""Evidence adds up to a score. Weights are natural logarithms of odds."""

from math import exp
from typing import NamedTuple

PRIOR = -5.0
"""Two records with nothing known about them. Evidence of 5 makes it an even chance, a score of 0.5."""


class Evidence(NamedTuple):
    """What one comparison says: for the pair if ``weight`` is positive, against it if negative."""

    weight: float
    reason: str
    common: bool = False  # the value that agrees has many owners

    def diluted(self, factor: float, owners: str) -> "Evidence":
        return Evidence(self.weight * factor, f"{self.reason}, but shared by {owners}", common=True)


NOTHING = Evidence(0.0, "")


def score(weight: float) -> float:
    return round(1 / (1 + exp(-PRIOR - weight)), 3)

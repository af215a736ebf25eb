"""What every kind of field is compared with: evidence, words, and slips of the pen."""

import re
from collections.abc import Sequence
from sys import intern
from typing import NamedTuple

from rapidfuzz.distance import OSA, LCSseq

from linking import normalise


class Evidence(NamedTuple):
    """One outcome of comparing two values. The numbers hold until a table is large enough to fit its own."""

    weight: float  # the natural logarithm of odds: for the pair if positive, against it if negative
    reason: str  # a code of ``linking.reasons``
    share: float = 0.0  # how many duplicates show this outcome
    by_value: bool = False  # it says more for a rare value than for a common one


NOTHING = Evidence(0.0, "")


class Finding(NamedTuple):
    """What a ``linking.reasons.Reason`` is made from."""

    code: str
    field: str = ""
    owners: int = 0


_APOSTROPHE = re.compile(r"['’‘`´]")
_INITIALS = re.compile(r"\b(?:[^\W\d_]\.)+[^\W\d_]\b")
# Not \w alone, which would cut Indic and Thai words at their vowel signs.
_WORD = re.compile(r"(?:[^\W_]++|[\u0900-\u0963\u0966-\u0e4e])++")
LONGEST = 300  # characters; a longer value is compared by its start


def fold(value: str) -> str:
    """Lower case without accents or apostrophes, and ``S.A.`` as ``sa``."""
    text = _APOSTROPHE.sub("", normalise.accents(normalise.text(value[:LONGEST]) or "") or "")
    return _INITIALS.sub(lambda found: found[0].replace(".", ""), text) if "." in text else text


def split(text: str) -> list[str]:
    return list(map(intern, _WORD.findall(text)))


def words(value: str) -> list[str]:
    return split(fold(value))


def is_misspelt(a: str, b: str) -> bool:
    """One slip apart, or two in a long word. Numbers and very short words have no misspellings."""
    longest = max(len(a), len(b))
    slips = 2 if longest >= 9 else 1
    return (
        longest >= 4 and OSA.distance(a, b, score_cutoff=slips) <= slips and not (a.isdigit() and b.isdigit())
    )


def is_shortened(a: str, b: str) -> bool:
    """Whether one is the other's start (``univ``) or outline (``ctr``, ``intl``)."""
    short, long = (a, b) if len(a) < len(b) else (b, a)
    if len(short) < 2 or short[0] != long[0] or not short.isalpha():
        return False
    if long.startswith(short):
        return len(short) >= 3
    return (
        len(short) <= 5 and not set(short[1:]) & set("aeiou") and LCSseq.similarity(short, long) == len(short)
    )


def initials(parts: Sequence[str]) -> str:
    return "".join([part[0] for part in parts])

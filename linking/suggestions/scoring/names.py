"""The names of organisations."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import log
from typing import NamedTuple

from cleanco.termdata import terms_by_country, terms_by_type

from linking.suggestions.scoring.evidence import Evidence
from linking.suggestions.scoring.words import initials, is_misspelt, is_shortened, words

SAME = Evidence(7.0, "same name")
SAME_BUT_FORM = Evidence(6.5, "same name apart from the legal form")
INITIALS = Evidence(2.5, "one name is the other's initials")
DIFFERENT = Evidence(-4.0, "different name")
PARTLY = "partly the same name"
# The weight of a likeness between 0 and 1, by straight lines through these points.
CURVE = ((0.0, DIFFERENT.weight), (0.25, 0.0), (0.5, 1.5), (0.8, 4.0), (0.9, 5.1), (1.0, 6.0))

_LEGAL_FORMS = {
    "".join(words(term)) for terms in (*terms_by_type.values(), *terms_by_country.values()) for term in terms
} - {"at", "ok", "spa", "uk", "vat"} | {"berhad", "pty", "pvt", "sdn"}
_FILLERS = frozenset(words("the and of for at in on de du des del la le les el der die das und et"))
_NO_NAMES = frozenset({"na", "none", "null", "tbd", "unknown"})
_SPELLINGS = {"saint": "st", "mount": "mt", "centre": "center", "ii": "2", "iii": "3", "iv": "4"}
# A small table cannot show that these say little.
GENERIC = frozenset(
    words(
        "agency associates association bank bar cafe center church clinic club college consulting enterprises"
        " foundation global group holding holdings hospital hotel industries institute international labs"
        " partners restaurant school service services shop software solutions store studio systems"
        " technologies technology trading university"
    )
)


class Name(NamedTuple):
    words: tuple[str, ...]
    joined: str
    form: str  # the legal form: "sdnbhd"


def read_name(value: str) -> Name | None:
    every = [_SPELLINGS.get(word, word) for word in words(value)]
    kept = [word for word in every if word not in _FILLERS] or every
    end = len(kept)
    while size := next((n for n in (3, 2, 1) if n < end and "".join(kept[end - n : end]) in _LEGAL_FORMS), 0):
        end -= size
    joined = "".join(kept[:end])
    return (
        Name(tuple(kept[:end]), joined, "".join(kept[end:])) if joined and joined not in _NO_NAMES else None
    )


class Vocabulary:
    """How much each word says, from 1 for a word of one name to nearly 0 for a word of all."""

    def __init__(self, names: Iterable[Name]) -> None:
        distinct = {name.words for name in names}
        self.counts = Counter(word for name in distinct for word in set(name))
        size = max(len(distinct), 200) + 1
        self.weights = {
            word: min(log(size / count) / log(size), 0.25 if word in GENERIC else 1) ** 1.5
            for word, count in self.counts.items()
        }

    def weigh(self, some: Iterable[str]) -> float:
        return sum([self.weights[word] for word in some])

    def telling(self, name: Name) -> list[str]:
        """The words that set a name apart, rarest first."""
        ranked = sorted(name.words, key=lambda word: (-self.weights[word], word))
        return [word for word in ranked if self.weights[word] >= self.weights[ranked[0]] / 3]


def compare_names(a: Name, b: Name, vocabulary: Vocabulary) -> Evidence:
    if a.joined == b.joined or sorted(a.words) == sorted(b.words):
        return SAME if a.form == b.form else SAME_BUT_FORM
    if any(len(long.words) > 1 and short.joined == initials(long.words) for short, long in ((a, b), (b, a))):
        return INITIALS
    weight = _on_curve(_likeness(a.words, b.words, vocabulary))
    if weight < 0:
        return Evidence(weight, DIFFERENT.reason)
    return Evidence(weight, "similar name" if weight >= 3 else PARTLY)


def _likeness(a: Sequence[str], b: Sequence[str], vocabulary: Vocabulary) -> float:
    """Mostly how much of the shorter name is in the longer, and partly the other way round."""
    only_a, only_b = [word for word in a if word not in b], [word for word in b if word not in a]
    found_a, found_b = _near_matches(only_a, only_b, vocabulary)
    whole_a, whole_b = vocabulary.weigh(a), vocabulary.weigh(b)
    share_a = 1 - (vocabulary.weigh(only_a) - found_a) / whole_a
    share_b = 1 - (vocabulary.weigh(only_b) - found_b) / whole_b
    likeness = 0.6 * max(share_a, share_b) + 0.4 * min(share_a, share_b)
    numbered = any(map(str.isdigit, only_a)) and any(map(str.isdigit, only_b))
    return min(likeness, 0.25) if numbered else likeness  # Depot 1 is not Depot 2


def _near_matches(a: list[str], b: list[str], vocabulary: Vocabulary) -> tuple[float, float]:
    """The weight of each side's words that the other side has in another spelling."""
    if not a or not b:
        return 0, 0
    joined_a, joined_b = "".join(a), "".join(b)
    if len(a) != len(b) and (
        joined_a in (joined_b, initials(b)) or joined_b == initials(a) or is_misspelt(joined_a, joined_b)
    ):
        return 0.9 * vocabulary.weigh(a), 0.9 * vocabulary.weigh(b)
    credits = [[_credit(one, other, vocabulary) for other in b] for one in a]
    return (
        sum([max(row) * vocabulary.weights[word] for word, row in zip(a, credits, strict=True)]),
        sum([max(row[n] for row in credits) * vocabulary.weights[word] for n, word in enumerate(b)]),
    )


def _credit(a: str, b: str, vocabulary: Vocabulary) -> float:
    if is_misspelt(a, b):
        if not (a.isalpha() or b.isalpha()):
            return 0  # two codes
        # Two words that several names use, or two short ones, may well be two words: Miller, Millar.
        doubtful = min(vocabulary.counts[a], vocabulary.counts[b]) > 2 or max(len(a), len(b)) < 6
        return 0.7 if doubtful else 0.9
    return 0.75 if a[0] == b[0] and is_shortened(a, b) else 0


def _on_curve(likeness: float) -> float:
    for (left, low), (right, high) in pairwise(CURVE):
        if likeness <= right:
            return low + (high - low) * (likeness - left) / (right - left)
    return CURVE[-1][1]

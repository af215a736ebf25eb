"""The names of organisations."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from math import log
from typing import NamedTuple

import numpy as np
from cleanco.termdata import terms_by_country, terms_by_type

from linking.suggestions.scoring.words import Evidence, initials, is_misspelt, is_shortened, words

SAME = Evidence(7.0, "same_name", 0.45, by_value=True)
SAME_BUT_FORM = Evidence(6.5, "same_name_but_form", 0.2, by_value=True)
SIMILAR = Evidence(3.0, "similar_name", 0.25)
INITIALS = Evidence(2.5, "initials", 0.005)
PARTLY = Evidence(0.0, "partly_same_name", 0.05)
DIFFERENT = Evidence(-4.0, "different_name", 0.04)
SAME_BRAND = Evidence(6.0, "same_brand")
SAME_BRAND_ELSEWHERE = Evidence(6.0, "partly_same_name")  # misspelt, or after a title
EXTENDED = 5.25  # the least weight of a name beside the same with a division
SHORTENED = 0.75  # how much of a word its abbreviation is
# The weight of a likeness lies on straight lines through these points.
LIKENESSES = np.array([0, 0.25, 0.5, 0.8, 0.9, 1])
WEIGHTS = np.array([DIFFERENT.weight, 0, 1.5, 4, 5.1, 6])

LEGAL_FORMS = {
    "".join(words(term)) for terms in (*terms_by_type.values(), *terms_by_country.values()) for term in terms
} - {"at", "ok", "spa", "uk", "vat"} | {"berhad", "pty", "pvt", "sdn"}
# These are a legal form wherever they stand.
_PLAIN_FORMS = frozenset(words("bhd bv corp corporation gmbh inc incorporated llc llp ltd nv plc pty sdn"))
_FILLERS = frozenset(words("the and of for at in on de du des del la le les el der die das und et"))
_NO_NAMES = frozenset({"na", "none", "null", "tbd", "unknown"})
_SPELLINGS = {"saint": "st", "mount": "mt", "centre": "center", "ii": "2", "iii": "3", "iv": "4"}
# A small table cannot show that these say little.
GENERIC = frozenset(
    """
    agency associates association bank bar cafe center church clinic club college consulting enterprises
    foundation global group holding holdings hospital hotel industries institute international labs partners
    restaurant school service services shop software solutions store studio systems technologies technology
    trading university
    """.split()  # noqa: SIM905
)
# Words that unrelated organisations begin their names with.
OPENERS = GENERIC | frozenset(
    """
    academic academisch academy advanced algemene allied amer american applied associated atlantic
    australian banca banco banque board british canadian central centro centrum china city compagnie
    compania consolidated council county department deutsche deutscher deutsches division dr dutch east
    eastern ets europe european federal firma first fondation french fundacion gebr gen general german
    gesellschaft government great groupe grupo health het holland hopital indian industrial industrie inst
    institut instituto instituut internationale intl istituto japan klinikum koninklijke laboratoire
    laboratoires laboratories laboratory maatschappij medical medisch ministry national nationale natl
    nederland nederlands nederlandse netherlands new nippon north northern office pacific regents research
    rijksuniversiteit royal sainte san santa science sciences societa societe society south southern st
    standard state stichting stiftung swiss technical technische trustees union united univ universidad
    universita universitair universitat universite universiteit usa van verein verenigde vereniging von voor
    west western ziekenhuis
    """.split()  # noqa: SIM905
)


Words = tuple[str, ...]


class Name(NamedTuple):
    words: Words
    joined: str
    form: str  # the legal form: "sdnbhd"


def read_name(value: str) -> Name | None:
    every = [_SPELLINGS.get(word, word) for word in words(value)]
    kept = [word for word in every if word not in _FILLERS] or every
    end = len(kept)
    while size := next((n for n in (3, 2, 1) if n < end and "".join(kept[end - n : end]) in LEGAL_FORMS), 0):
        end -= size
    own = [word for word in kept[:end] if word not in _PLAIN_FORMS] or kept[:end]
    form = [word for word in kept[:end] if word not in own] + kept[end:]
    joined = "".join(own)
    return Name(tuple(own), joined, "".join(form)) if joined and joined not in _NO_NAMES else None


class Vocabulary:
    """How much each word says, from 1 for a word of one name to nearly 0 for a word of all.

    Where an organisation has many variants, its own word is a frequent one. So the names that have one
    of the ``brands`` in common count as one.
    """

    def __init__(self, names: Iterable[Name], brands: Mapping[Words, Words] | None = None) -> None:
        self.brands = brands or {}
        distinct = {name.words for name in names}
        branded: dict[Words, set[str]] = defaultdict(set)
        for name, brand in self.brands.items():
            branded[brand].update(name)
        others = distinct - self.brands.keys()
        self.counts = Counter(word for own in chain(branded.values(), map(set, others)) for word in own)
        size = max(len(branded) + len(others), 200) + 1
        self.weights = {
            word: min(log(size / count) / log(size), 0.25 if word in GENERIC else 1) ** 1.5
            for word, count in self.counts.items()
        }

    def weigh(self, some: Iterable[str]) -> float:
        return sum([self.weights[word] for word in some])

    def are_both_words(self, a: str, b: str) -> bool:
        """Whether each is in several names, and neither in so many that the other is its usual slip."""
        fewer, more = sorted((self.counts[a], self.counts[b]))
        return fewer > 1 and more < 8 * fewer

    def telling(self, name: Name) -> list[str]:
        """The words that set a name apart."""
        least = max(map(self.weights.__getitem__, name.words)) / 3
        return [word for word in name.words if self.weights[word] >= least]


def compare_names(a: Name, b: Name, vocabulary: Vocabulary) -> Evidence:
    if a.joined == b.joined or sorted(a.words) == sorted(b.words):
        return SAME if a.form == b.form else SAME_BUT_FORM
    if any(len(long.words) > 1 and short.joined == initials(long.words) for short, long in ((a, b), (b, a))):
        return INITIALS
    brand = vocabulary.brands.get(a.words)
    if brand and brand == vocabulary.brands.get(b.words):
        return SAME_BRAND if a.words[0] == b.words[0] else SAME_BRAND_ELSEWHERE
    weight = round(float(np.interp(_likeness(a.words, b.words, vocabulary), LIKENESSES, WEIGHTS)) * 8) / 8
    if weight < EXTENDED and (
        _extends(a.words, b.words, vocabulary) or _extends(b.words, a.words, vocabulary)
    ):
        weight = EXTENDED
    level = SIMILAR if weight >= SIMILAR.weight else PARTLY if weight >= PARTLY.weight else DIFFERENT
    return Evidence(weight, level.reason, level.share)


def _extends(long: Words, short: Words, vocabulary: Vocabulary) -> bool:
    """Whether one is the other and then more, such as a division. One word or a number shows too little."""
    return (
        1 < len(short) < len(long)
        and all(a == b or _credit(a, b, vocabulary) >= SHORTENED for a, b in zip(short, long, strict=False))
        and not any(map(str.isdigit, long[len(short) :]))
        and not OPENERS.issuperset(short)
    )


def _likeness(a: Sequence[str], b: Sequence[str], vocabulary: Vocabulary) -> float:
    """Mostly how much of the shorter name is in the longer, and partly the other way round."""
    only_a, only_b = [word for word in a if word not in b], [word for word in b if word not in a]
    found_a, found_b = _near_matches(only_a, only_b, vocabulary)
    whole_a, whole_b = vocabulary.weigh(a), vocabulary.weigh(b)
    share_a = 1 - (vocabulary.weigh(only_a) - found_a) / whole_a
    share_b = 1 - (vocabulary.weigh(only_b) - found_b) / whole_b
    likeness = 0.6 * max(share_a, share_b) + 0.4 * min(share_a, share_b)
    if only_a and only_b and not found_a:  # Tern Bakery is not Tern Garage, however common those trades are
        likeness = min(likeness, 0.8)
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
        if not a.isalpha() and not b.isalpha():
            return 0  # two codes are not one
        return 0.7 if vocabulary.are_both_words(a, b) else 0.9  # Hall and Hill
    return SHORTENED if a[0] == b[0] and is_shortened(a, b) else 0

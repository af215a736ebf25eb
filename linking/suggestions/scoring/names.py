"""The names of organisations."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import log
from typing import NamedTuple

import numpy as np
from cleanco.termdata import terms_by_country, terms_by_type
from rapidfuzz import fuzz, process

from linking.suggestions.scoring.words import Evidence, initials, is_misspelt, is_shortened, words

SAME = Evidence(7.0, "same_name", 0.45, by_value=True)
SAME_BUT_FORM = Evidence(6.5, "same_name_but_form", 0.2, by_value=True)
SIMILAR = Evidence(3.0, "similar_name", 0.25)
INITIALS = Evidence(2.5, "initials", 0.005)
PARTLY = Evidence(0.0, "partly_same_name", 0.05)
DIFFERENT = Evidence(-4.0, "different_name", 0.04)
SAME_BRAND = Evidence(6.0, "same_brand")
# The weight of a likeness lies on straight lines through these points.
LIKENESSES = np.array([0, 0.25, 0.5, 0.8, 0.9, 1])
WEIGHTS = np.array([DIFFERENT.weight, 0, 1.5, 4, 5.1, 6])

_LEGAL_FORMS = {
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
_OPENERS = GENERIC | frozenset(
    """
    academic academisch academy advanced algemene allied american applied associated atlantic australian
    banca banco banque british canadian central centro centrum china city compagnie compania consolidated
    council county department deutsche deutscher deutsches division dr dutch east eastern ets europe
    european federal firma first fondation french fundacion gebr general german gesellschaft government
    great groupe grupo health het holland hopital indian industrial industrie institut instituto instituut
    internationale istituto japan klinikum koninklijke laboratoire laboratoires laboratories laboratory
    maatschappij medical medisch ministry national nationale nederland nederlands nederlandse netherlands
    new nippon north northern office pacific regents research rijksuniversiteit royal sainte san santa
    science sciences societa societe society south southern st standard state stichting stiftung swiss
    technical technische trustees union united universidad universita universitair universitat universite
    universiteit usa van verein verenigde vereniging von voor west western ziekenhuis
    """.split()  # noqa: SIM905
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
    own = [word for word in kept[:end] if word not in _PLAIN_FORMS] or kept[:end]
    form = [word for word in kept[:end] if word not in own] + kept[end:]
    joined = "".join(own)
    return Name(tuple(own), joined, "".join(form)) if joined and joined not in _NO_NAMES else None


class Vocabulary:
    """How much each word says, from 1 for a word of one name to nearly 0 for a word of all.

    Where each organisation has many variants, its own word is a frequent one. ``by_brand`` then counts
    the variants of one leading word as one name.
    """

    def __init__(self, names: Iterable[Name], *, by_brand: bool = False) -> None:
        distinct = {name.words for name in names}
        self.brands = _brands(distinct) if by_brand else {}
        owners: dict[object, set[str]] = defaultdict(set)
        for name, brand in self.brands.items():
            owners[brand or name].update(name)
        counts = Counter(word for own in owners.values() or map(set, distinct) for word in own)
        size = max(len(owners or distinct), 200) + 1
        self.weights = {
            word: min(log(size / count) / log(size), 0.25 if word in GENERIC else 1) ** 1.5
            for word, count in counts.items()
        }

    def weigh(self, some: Iterable[str]) -> float:
        return sum([self.weights[word] for word in some])

    def telling(self, name: Name) -> list[str]:
        """The words that set a name apart."""
        least = max(map(self.weights.__getitem__, name.words)) / 3
        return [word for word in name.words if self.weights[word] >= least]


def _brands(names: set[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """The word that each name is known by: ``tern`` for ``Royal Tren Freight``. Blank if it has none."""
    spelling = _usual_spellings(names)
    leading = {word for word, usual in spelling.items() if _can_lead(word) and _can_lead(usual)}
    telling = {name: [spelling[word] for word in name if word in leading] for name in names}
    leads = Counter(own[0] for own in telling.values() if own)
    known, common = _sort_words(list(telling.values()), leads)
    found = {}
    for name, own in telling.items():
        candidates = [word for word in own if word in known] or [w for w in own if w not in common]
        found[name] = candidates[0] if candidates else ""
    long = sorted((word for word in known if len(word) > 4), key=lambda word: (-leads[word], word))
    nearest = {word: _nearest(word, long) for word in set(found.values()) - known if len(word) > 5}
    return {name: nearest.get(word, word) for name, word in found.items()}


def _sort_words(names: list[list[str]], leads: Counter[str]) -> tuple[set[str], set[str]]:
    """The words that several names are known by, and those that unrelated names share."""
    uses = Counter(word for name in names for word in set(name))
    known = {word for word, count in leads.items() if count > 2}
    before: dict[str, set[str]] = defaultdict(set)
    after: dict[str, list[str]] = defaultdict(list)
    for first, *rest in filter(None, names):
        after[first] += [word for word in rest[:1] if word != first and leads[word] >= max(uses[word] / 4, 2)]
        for word in rest:
            before[word].update({first} & known)
    # One that mostly follows various others is a trade or a town. One that mostly precedes them is a title.
    trades = {word for word, others in before.items() if len(others) > 2 and leads[word] < uses[word] / 4}
    titles = {
        word for word, others in after.items() if len(set(others)) > 2 and len(others) > leads[word] / 3
    }
    return known - trades - titles, trades | titles


def _nearest(word: str, brands: list[str]) -> str:
    """The brand that a rare word garbles or begins with, or else the word."""
    found = process.extractOne(word, brands, scorer=fuzz.ratio, score_cutoff=80)
    return found[0] if found else next((brand for brand in brands if word.startswith(brand)), word)


def _can_lead(word: str) -> bool:
    return len(word) > 1 and word not in _OPENERS and word not in _LEGAL_FORMS and not word.isdigit()


def _usual_spellings(names: set[tuple[str, ...]]) -> dict[str, str]:
    """For each word, the far more frequent one that it misspells, cuts short or runs on from, or itself."""
    counts = Counter(word for name in names for word in name)
    glued = Counter(pair for name in names for pair in pairwise(name))
    run_on = {a + b: a for (a, b), count in sorted(glued.items()) if count > counts[a + b] and len(a) > 2}
    following = defaultdict(set)
    for name in names:
        for word, after in pairwise([*name, ""]):
            following[word].add(after[:3])
    usual: dict[str, str] = {}
    near: dict[str, list[str]] = defaultdict(list)  # frequent words, by what is left without one letter
    longer: dict[str, list[str]] = defaultdict(list)  # and by their beginnings
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        rests = [word, *(word[:n] + word[n + 1 :] for n in range(len(word)))]
        least = counts[word] * (3 if counts[word] < 3 and len(word) > 4 else 8)
        others = [other for rest in rests for other in near.get(rest, ()) if counts[other] >= least]
        slipped = (
            other
            for other in others
            if is_misspelt(word, other) and (len(other) > 5 or following[word] & following[other])
        )
        whole = (
            other
            for other in longer.get(word, ())
            if counts[other] >= 4 * counts[word] and following[word] & following[other] - {""}
        )
        usual[word] = run_on.get(word) or max([*slipped, *whole], key=counts.__getitem__, default=word)
        if usual[word] == word and counts[word] > 2:
            for rest in rests:
                near[rest].append(word)
            for n in range(3, len(word)):
                longer[word[:n]].append(word)
    return usual


def compare_names(a: Name, b: Name, vocabulary: Vocabulary) -> Evidence:
    if a.joined == b.joined or sorted(a.words) == sorted(b.words):
        return SAME if a.form == b.form else SAME_BUT_FORM
    if any(len(long.words) > 1 and short.joined == initials(long.words) for short, long in ((a, b), (b, a))):
        return INITIALS
    brand = vocabulary.brands.get(a.words)
    if brand and brand == vocabulary.brands[b.words]:
        return SAME_BRAND
    weight = round(float(np.interp(_likeness(a.words, b.words, vocabulary), LIKENESSES, WEIGHTS)) * 8) / 8
    level = SIMILAR if weight >= SIMILAR.weight else PARTLY if weight >= PARTLY.weight else DIFFERENT
    return Evidence(weight, level.reason, level.share)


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
    credits = [[_credit(one, other) for other in b] for one in a]
    return (
        sum([max(row) * vocabulary.weights[word] for word, row in zip(a, credits, strict=True)]),
        sum([max(row[n] for row in credits) * vocabulary.weights[word] for n, word in enumerate(b)]),
    )


def _credit(a: str, b: str) -> float:
    if is_misspelt(a, b):
        return 0.9 if a.isalpha() or b.isalpha() else 0  # two codes are not one
    return 0.75 if a[0] == b[0] and is_shortened(a, b) else 0

"""The word that an organisation is known by, where a table has many variants of its name."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import pairwise

from rapidfuzz import fuzz, process

from linking.suggestions.scoring.names import LEGAL_FORMS, OPENERS, Words
from linking.suggestions.scoring.words import is_misspelt, is_shortened

Groups = Collection[list[Words]]  # each has the spellings of names that are one without any brand

MANY_VARIANTS = 8  # spellings of one name
SOME_VARIANTS = 3
FAMILY = 30  # spellings of all the names that begin with one word


def is_full_of_variants(groups: Groups) -> bool:
    """Whether a fifth of the spellings are of names with many, or a tenth are in large families.

    A family's word must be a name by itself, which a town's or a kind of shop's is not.
    """
    size = max(sum(map(len, groups)), 100)
    if sum(len(group) for group in groups if len(group) >= MANY_VARIANTS) >= size / 5:
        return True
    whole = {name[0] for group in groups for name in group if len(name) == 1}
    leads = {name: tuple(filter(_can_lead, name))[:1] for group in groups for name in group}
    counts = Counter(leads[name] for group in groups for name in group)
    large = {(word,) for word in whole if counts[word,] >= max(FAMILY, size / 100)}
    return bool(large) and sum(counts[word] for word in large & _with_variants(leads, groups)) >= size / 10


def find_brands(groups: Groups) -> dict[Words, Words]:
    """The brand of each name that has one: ``tern`` for ``Royal Tren Freight``."""
    spellings = Counter(name for group in groups for name in group)
    usual = _usual_spellings(list(spellings.elements()))
    plain = {name: tuple([usual[word] for word in name]) for name in spellings}
    found = _respelt(_in_context(_main_words(plain, spellings), plain, spellings), spellings)
    shown = _with_variants(found, groups)
    found = {name: brand for name, brand in found.items() if brand in shown}
    for group in groups:  # a garbled name has the brand of its variants
        for brand, _ in Counter(found[name] for name in group if name in found).most_common(1):
            found.update({name: brand for name in group if name not in found})
    trades = _trades_of_others(found, plain)
    alone = {name for group in groups if len(group) == 1 for name in group}
    return {
        name: brand for name, brand in found.items() if name not in alone or trades.isdisjoint(plain[name])
    }


def _main_words(plain: Mapping[Words, Words], spellings: Counter[Words]) -> dict[Words, tuple[int, str]]:
    """The word that each name is known by, after its position. ``plain`` has the usual spellings."""
    telling = {
        name: [usual for word, usual in zip(name, own, strict=True) if _can_lead(word) and _can_lead(usual)]
        for name, own in plain.items()
    }
    leads = Counter(own[0] for own in telling.values() if own)
    known, common = _sort_words(list(telling.values()), leads)
    settled = {name for name, count in spellings.items() if count >= SOME_VARIANTS}
    whole = common & {name[0] for name in settled if len(name) == 1}  # a trade is nobody's whole name
    known, common = known | whole, common - whole
    found = {}
    for name, own in telling.items():
        rare = [word for word in own if word not in common]
        is_own = name in settled and rare[:1] == own[:1]  # a slip is not made again and again
        if candidates := rare if is_own else [word for word in own if word in known] or rare:
            found[name] = plain[name].index(candidates[0]), candidates[0]
    long = sorted((word for word in known if len(word) > 4), key=lambda word: (-leads[word], word))
    nearest = {word: _nearest(word, long) for word in {w for _, w in found.values()} - known if len(word) > 5}
    return {name: (at, nearest.get(word, word)) for name, (at, word) in found.items()}


def _in_context(
    main: Mapping[Words, tuple[int, str]], plain: Mapping[Words, Words], spellings: Counter[Words]
) -> dict[Words, Words]:
    """Each name's main word. One that is no name by itself keeps the word before: ``general electric``.

    A word is none if it leads no name, or nearly always with one other: ``texas instruments``.
    """
    following: dict[str, Counter[Words]] = defaultdict(Counter)
    for name, (at, word) in main.items():
        if at == 0:
            following[word][plain[name][1:2]] += spellings[name]
    needs: dict[str, set[str]] = {}  # what else a name must have, for the word to count further on
    for word, counts in following.items():
        [(after, count)] = counts.most_common(1)
        is_bound = () not in counts and _can_lead(after[0]) and count >= 0.8 * counts.total()
        needs[word] = set(after if is_bound else ())
    found = {name: own[:2] for name, own in plain.items()}  # for those of common words alone
    for name, (at, word) in main.items():
        is_enough = at == 0 or (word in needs and needs[word].issubset(plain[name]))
        found[name] = (word,) if is_enough else ("".join(plain[name][at - 1 : at]), word)
    return found


def _respelt(brands: Mapping[Words, Words], spellings: Counter[Words]) -> dict[Words, Words]:
    """With the usual form of each brand of two words: ``general motors`` for ``gen motors``."""
    counts: Counter[Words] = Counter()
    for name, brand in brands.items():
        counts[brand] += spellings[name]
    usual: dict[Words, Words] = {}
    frequent: dict[str, list[Words]] = defaultdict(list)
    for brand in sorted((one for one in counts if len(one) == 2), key=lambda one: (-counts[one], one)):
        (before, word), others = brand, frequent[brand[1][:3]]
        alike = (
            other
            for other in others
            if (word == other[1] or is_shortened(word, other[1]))
            and (len(before) < 3 or fuzz.partial_ratio(before, other[0]) >= 80)
        )
        usual[brand] = next(alike, brand)
        if usual[brand] == brand and counts[brand] >= SOME_VARIANTS:
            others.append(brand)
    return {name: usual.get(brand, brand) for name, brand in brands.items()}


def _with_variants(brands: Mapping[Words, Words], groups: Groups) -> set[Words]:
    """The brands that have variants of one name, and not mostly names with one spelling each."""
    sizes = defaultdict(list)
    for group in groups:
        for brand, count in Counter(map(brands.__getitem__, group)).items():
            sizes[brand].append(count)
    return {
        brand
        for brand, own in sizes.items()
        if max(own) >= SOME_VARIANTS and own.count(1) <= sum(own) * 2 / 3
    }


def _trades_of_others(brands: Mapping[Words, Words], plain: Mapping[Words, Words]) -> set[str]:
    """Words that many names have, but few with a brand. They name no division: ``Tern Plumbing``."""
    others = Counter(word for name, own in plain.items() if name not in brands for word in set(own))
    branded = Counter(word for _, word in {(brand, w) for name, brand in brands.items() for w in plain[name]})
    return {word for word, count in others.items() if count >= max(10, 5 * branded[word])}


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
    return len(word) > 1 and word not in OPENERS and word not in LEGAL_FORMS and not word.isdigit()


def _usual_spellings(names: list[Words]) -> dict[str, str]:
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

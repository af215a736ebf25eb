"""Which pairs are worth comparing. A record meets a bounded number of others, whatever they share."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, combinations

from rapidfuzz import fuzz

from linking.suggestions.scoring import web
from linking.suggestions.scoring.census import Census, Value, address_value, shared
from linking.suggestions.scoring.profiles import Profile

Couple = tuple[int, int]
"""Two records' positions, the lower first."""

ALL_PAIRS = 50  # In a larger block, a record meets only its neighbours.
FEW = 12  # The same, for a block that is a mere hint.
NEIGHBOURS = 3


def candidates(profiles: Sequence[Profile], census: Census, keyed: Iterable[list[int]]) -> Iterator[Couple]:
    """Pairs that share a value, a key or a hint, or whose names sort together. A pair may come twice."""
    for block in (*census.holders.values(), *keyed):
        yield from _within(block, profiles, ALL_PAIRS)
    for block in shared(_hints(profile, census) for profile in profiles).values():
        yield from _within(block, profiles, FEW)
    yield from _named_alike(profiles, census)


def _named_alike(profiles: Sequence[Profile], census: Census) -> Iterator[Couple]:
    """Pairs with little in common but their names. Most are unlike, and a quick test says so."""
    titles = [" ".join(_telling_words(profile, census)) for profile in profiles]
    named = [n for n, title in enumerate(titles) if title]
    local = shared(
        [(word[:5], "".join(profile.place)) for word in title.split()[:4]] if profile.place else ()
        for profile, title in zip(profiles, titles, strict=True)
    )
    for a, b in chain(
        _neighbours(sorted(named, key=lambda n: titles[n])),
        _neighbours(sorted(named, key=lambda n: titles[n][::-1])),  # for a slip near the start
        *(_within(block, profiles, FEW) for block in local.values()),
    ):
        if max(fuzz.ratio(titles[a], titles[b]), fuzz.token_set_ratio(titles[a], titles[b])) >= 85:
            yield a, b


def _telling_words(profile: Profile, census: Census) -> Sequence[str]:
    if not profile.names:
        return profile.person
    telling = census.vocabulary.telling(profile.names[0])
    return [word for word in profile.names[0].words if word in telling]


def _hints(profile: Profile, census: Census) -> Iterator[Value]:
    """What is left to agree on when every whole value is spelt differently."""
    telling = [word for name in profile.names for word in census.vocabulary.telling(name)]
    for name in profile.names:
        yield "words", " ".join(sorted(word for word in name.words if word in telling))
        yield from (("stem", stem) for stem in web.stems_for(name))
    yield from (("stem", stem) for stem in map(web.stem, profile.sites) if stem)
    nearby = [number[-7:-3] for number in profile.phones]
    nearby += [profile.address.number or profile.address.street[0]] if profile.address else []
    for word in telling[:3] or profile.person:
        yield from ((word[:5], near) for near in nearby if near)


def _within(block: list[int], profiles: Sequence[Profile], limit: int) -> Iterator[Couple]:
    if len(block) <= limit:
        yield from combinations(block, 2)
        return
    facts = {
        n: (profiles[n].title, address_value(profiles[n]), profiles[n].phones, profiles[n].sites)
        for n in block
    }
    for first in range(3 if limit == ALL_PAIRS else 1):
        yield from _neighbours(sorted(block, key=lambda n: (facts[n][first], facts[n])))


def _neighbours(order: list[int]) -> Iterator[Couple]:
    for distance in range(1, NEIGHBOURS + 1):
        for a, b in zip(order, order[distance:], strict=False):
            yield (a, b) if a < b else (b, a)

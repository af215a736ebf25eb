"""How many owners a value has. Counting records would not do: duplicates share their values too."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from linking.suggestions.scoring.addresses import Address
from linking.suggestions.scoring.names import Vocabulary
from linking.suggestions.scoring.phones import LOCAL
from linking.suggestions.scoring.profiles import Profile

Value = tuple[str, str]
"""A kind and a text."""


class Census:
    """Who holds each value that several records share, at how many locations and under how many names."""

    def __init__(self, profiles: Sequence[Profile]) -> None:
        self.vocabulary = Vocabulary(name for profile in profiles for name in profile.names)
        self.holders = shared(values_of(profile) for profile in profiles)
        self.locations: dict[Value, int] = {}
        self.locations_in: dict[tuple[str, ...], dict[Value, int]] = defaultdict(dict)  # by place
        self.names: dict[Value, int] = {}
        self.on_several_sites: set[Value] = set()
        for value, holders in self.holders.items():
            if len(holders) > 2:
                self._count(value, [profiles[n] for n in holders])

    def _count(self, value: Value, holders: list[Profile]) -> None:
        self.names[value] = _unrelated(map(self._name_marks, holders))
        self.locations[value] = _locations(holders)
        if self.locations[value] > 2:
            if _unrelated(profile.sites for profile in holders) > 1:
                self.on_several_sites.add(value)
            for place, local in groupby(sorted(holders, key=attrgetter("place")), attrgetter("place")):
                self.locations_in[place][value] = _locations(list(local))

    def _name_marks(self, profile: Profile) -> Iterable[str]:
        if profile.person:
            return [profile.title]
        return [word[:4] for name in profile.names for word in self.vocabulary.telling(name)]


def values_of(profile: Profile) -> Iterator[Value]:
    for name in profile.names:
        yield "name", name.joined
    if profile.person:
        yield "name", profile.title
    if profile.address:
        yield address_value(profile)
    for number in profile.phones:
        yield "phone", number[-LOCAL:]
    for site in profile.sites:
        yield "site", site
    for email in profile.emails:
        yield "email", email
    for field, text in profile.texts:
        yield "text", f"{field} {text}"


def address_value(profile: Profile) -> Value:
    address = profile.address
    return "address", f"{address.number} {''.join(address.street)}" if address else ""


def shared(values: Iterable[Iterable[Value]]) -> dict[Value, list[int]]:
    """For each value that several records have, their positions."""
    first: dict[Value, int] = {}
    holders: dict[Value, list[int]] = defaultdict(list)
    for n, own in enumerate(values):
        for value in own:
            if first.setdefault(value, n) != n and holders[value][-1:] != [n]:
                holders[value].append(n)
    return {value: [first[value], *later] for value, later in holders.items()}


def _locations(profiles: Sequence[Profile]) -> int:
    """The most that addresses, places or phones show, since with blank fields each shows only some."""
    addresses = [_address_marks(profile.address) for profile in profiles]
    located = list(zip(profiles, addresses, strict=True))
    count = max(
        _unrelated(addresses), _unrelated([" ".join(one.place), *at] for one, at in located if one.place)
    )
    if count == 1 and sum(map(bool, addresses)) * 4 > len(profiles):
        return 1  # one location may have several phones
    phones = ([*(number[-LOCAL:] for number in one.phones), *at] for one, at in located if one.phones)
    return max(count, _unrelated(phones))


def _address_marks(address: Address | None) -> tuple[str, ...]:
    return (f"#{address.number or address.street}", f"@{''.join(address.street)}") if address else ()


def _unrelated(marks: Iterable[Iterable[str]]) -> int:
    """How many groups there are, if those that share a mark are one. A misspelling keeps some mark."""
    seen: set[str] = set()
    count = 0
    # Sorted, so that the records' order does not matter; the fullest first, since they join the others.
    for own in sorted({tuple(own) for own in marks}, key=lambda own: (-len(own), own)):
        count += bool(own) and seen.isdisjoint(own)
        seen.update(own)
    return count

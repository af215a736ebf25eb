"""The records of one scope, read into columns, and the comparison of many pairs of them at once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linking.suggestions.scoring import fields, names, people
from linking.suggestions.scoring.words import NOTHING, Evidence

Array = NDArray[Any]

CHAIN = 3  # locations. Two may be one organisation that has moved.
CROWD = 4  # unrelated names. Fewer may be one organisation's brands and former names.
ALIKE = 5  # the weight from which two names are as good as one
NAME, LAST, SITE, ADDRESS, PHONE, EMAIL, PLACE = range(7)  # a person's first name is the NAME
TEXTS = 7  # where the columns of dates, postcodes and other text begin. Those of keys follow.


class Column:
    """One thing that is compared. ``ids`` numbers each record's value, with 0 for a blank."""

    def __init__(
        self, values: Iterable[Hashable], compare: Callable[[Any, Any], Evidence], label: str = ""
    ) -> None:
        numbers: dict[Hashable, int] = {None: 0}
        self.ids = np.array([numbers.setdefault(value or None, len(numbers)) for value in values], np.int32)
        self.values: list[Any] = list(numbers)
        self.compare, self.label = compare, label
        self.codes = {NOTHING: 0}  # the outcomes so far

    def code(self, evidence: Evidence) -> int:
        return self.codes.setdefault(evidence, len(self.codes))

    def outcomes(self, a: Array, b: Array) -> Array:
        """The code of the evidence for each two ids. Each two values are compared once."""
        codes, both, size = np.zeros(len(a), np.uint8), (a > 0) & (b > 0), len(self.values)
        couples = np.minimum(a, b)[both].astype(np.int64) * size + np.maximum(a, b)[both]
        couples, at = np.unique(couples, return_inverse=True)
        sides = ([self.values[n] for n in side.tolist()] for side in np.divmod(couples, size))
        codes[both] = np.array([self.code(found) for found in map(self.compare, *sides)], np.uint8)[at]
        return codes

    def weights(self, codes: Array) -> Array:
        return np.array([evidence.weight for evidence in self.codes], np.float32)[codes]

    def of(self, record: int) -> Any:
        return self.values[self.ids[record]]


class Comparison(NamedTuple):
    """Each array has a row for each column and an entry for each pair."""

    codes: Array  # of the evidence
    holders: Array  # how many records have the more frequent of the two values
    scale: Array  # how much of the evidence counts
    owners: Array  # if an agreeing value has many: the count of locations, or minus the count of names

    def take(self, pairs: Array) -> "Comparison":
        return Comparison(*(array[:, pairs] for array in self))


class Record(NamedTuple):
    """``values`` has a text for each field, and ``keys`` a value for each key. Either may be blank."""

    values: tuple[str, ...]
    keys: tuple[str, ...] = ()


class Table:
    """``kinds`` gives each field's kind, and ``keys`` the weight of sharing each key.

    Only the first ``size`` records are counted. The others are examples to learn from.
    """

    def __init__(
        self, records: Sequence[Record], kinds: Mapping[str, str], keys: Mapping[str, float], size: int
    ) -> None:
        self.size = size
        self.of_people = "person" in kinds.values()
        self.of_organisations = "name" in kinds.values() and not self.of_people
        self.columns = self._read(records, kinds)
        self.keys = len(self.columns)  # where their columns begin
        for n, (name, weight) in enumerate(keys.items()):
            compare = partial(_same_key, Evidence(weight, "same_key"))
            self.columns.append(Column((record.keys[n] for record in records), compare, name))
        self.holders = [np.bincount(c.ids[:size], minlength=len(c.values)) for c in self.columns]
        if self.of_people:  # first and last names are often swapped, so they are numbered together
            self.holders[NAME] = self.holders[LAST] = self.holders[NAME] + self.holders[LAST]
        self.names: list[tuple[names.Name, ...]] = [
            () if self.of_people else own or () for own in self.columns[NAME].values
        ]
        self.vocabulary = names.Vocabulary(name for own in self.names for name in own)
        self.owners = _OwnerCounts(self)

    def _read(self, records: Sequence[Record], kinds: Mapping[str, str]) -> list[Column]:
        """Fields of one kind are parts of a person, an address or a place, and otherwise alternatives."""

        def column(of: str, read: Callable[..., Hashable], compare: Callable[..., Evidence]) -> Column:
            at = [n for wanted in of.split() for n, kind in enumerate(kinds.values()) if kind == wanted]
            read = lru_cache(4096)(read)
            return Column((read(*[r.values[n] for n in at]) if at else None for r in records), compare)

        if self.of_people:
            whole = column("person", lambda *values: people.read_person(values), people.compare_parts)
            parts = [whole.values[n] for n in whole.ids.tolist()]
            first = Column((part[side] for side in (0, 1) for part in parts), people.compare_parts)
            last = Column((), people.compare_parts)
            first.ids, last.ids = np.split(first.ids, 2)
            last.values, last.codes = first.values, first.codes
            # A person's mail host is an employer's, and says nothing of who they are.
            sites = column("website", _each(fields.read_site), _best(fields.compare_sites))
        else:
            first = column("name", _each(_read_name), _best(self._compare_names))
            last = Column([None] * len(records), people.compare_parts)
            of = fields.SITE_READERS
            readers = [of[wanted] for wanted in of for kind in kinds.values() if kind == wanted]
            sites = column(" ".join(of), partial(_read_sites, readers), _best(fields.compare_sites))
        return [
            first,
            last,
            sites,
            column("address", _joined(fields.read_address), fields.compare_addresses),
            column("phone", _read_phones, _best(fields.compare_phones)),
            column("email", _each(fields.read_email), _best(self._compare_emails)),
            column("place", _joined(fields.read_place), fields.compare_places),
            *(
                _text_column([record.values[n] for record in records], kind, field)
                for n, (field, kind) in enumerate(kinds.items())
                if kind in ("date", "postcode", "text")
            ),
        ]

    def _compare_names(self, a: names.Name, b: names.Name) -> Evidence:
        return names.compare_names(a, b, self.vocabulary)

    def _compare_emails(self, a: str, b: str) -> Evidence:
        found = fields.compare_emails(a, b)
        return found if self.of_people or found.weight > 0 else NOTHING  # an organisation has many mailboxes

    def compare(self, left: Array, right: Array) -> Comparison:
        """The evidence about the pairs of records at these positions."""
        sides = [(column.ids[left], column.ids[right]) for column in self.columns]
        codes = np.array([c.outcomes(*ids) for c, ids in zip(self.columns, sides, strict=True)])
        if self.of_people:
            self._allow_for_swaps(codes, sides)
        else:
            self._compare_names_with_domains(codes, sides)
        holders = [np.maximum(count[a], count[b]) for count, (a, b) in zip(self.holders, sides, strict=True)]
        found = Comparison(
            codes,
            np.array(holders, np.int32),
            np.ones(codes.shape, np.float16),
            np.zeros(codes.shape, np.int16),
        )
        self._allow_for_dependence(found, left, right)
        return found

    def _allow_for_swaps(self, codes: Array, sides: list[tuple[Array, Array]]) -> None:
        column, (first_a, first_b), (last_a, last_b) = self.columns[NAME], sides[NAME], sides[LAST]
        straight = column.weights(codes[[NAME, LAST]])
        at = np.flatnonzero(straight.max(0) < people.MISSPELT.weight)
        crossed = np.array(
            [column.outcomes(first_a[at], last_b[at]), column.outcomes(last_a[at], first_b[at])]
        )
        weights = column.weights(crossed)
        better = (weights.max(0) >= people.MISSPELT.weight) & (weights.sum(0) > straight[:, at].sum(0))
        at = at[better]
        codes[NAME, at], codes[LAST, at] = crossed[:, better]
        first_b[at], last_b[at] = last_b[at], first_b[at]

    def _compare_names_with_domains(self, codes: Array, sides: list[tuple[Array, Array]]) -> None:
        sites = self.columns[SITE]
        unsettled = (codes[SITE] == 0) & (self.columns[NAME].weights(codes[NAME]) < ALIKE)
        # A bare domain may be a second one of the name's.
        unsettled |= (codes[NAME] == 0) & (sites.weights(codes[SITE]) < 0)
        for name, site in zip(sides[NAME], reversed(sides[SITE]), strict=True):
            for n in np.flatnonzero(unsettled & (name > 0) & (site > 0)).tolist():
                if _spelt(sites.values[site[n]], self.names[name[n]]):
                    codes[SITE, n] = sites.code(fields.NAME_IN_DOMAIN)

    def _allow_for_dependence(self, found: Comparison, left: Array, right: Array) -> None:
        """Weakens agreement that follows from another, and on a chain's name, a switchboard or a block."""
        weights = [column.weights(codes) for column, codes in zip(self.columns, found.codes, strict=True)]
        name, site, address = weights[NAME], weights[SITE], weights[ADDRESS]
        places, counts = self.columns[PLACE].ids, self.owners
        in_one_place = (places[left] == places[right]) & (places[left] > 0) & (address >= 0)

        def locations(n: int) -> Array:
            anywhere, here = (np.maximum(c[left], c[right]) for c in (counts.locations[n], counts.local[n]))
            return np.where(
                address >= fields.SIMILAR_ADDRESS.weight, 0, np.where(in_one_place, here, anywhere)
            )

        def dilute(n: int, where: Array, owners: Array, scale: Array) -> None:
            where = where & (weights[n] > 0) & (found.owners[n] == 0)
            found.owners[n, where], found.scale[n, where] = owners[where], scale[where]

        branches = locations(NAME)
        dilute(NAME, branches >= CHAIN, branches, np.maximum(0.4, 2 / (branches + 1)))
        alike = name + weights[LAST] >= (ALIKE if self.of_organisations else people.SAME.weight)
        for n in (SITE, PHONE, EMAIL, ADDRESS):
            count, crowd = locations(n), np.maximum(counts.names[n][left], counts.names[n][right])
            dilute(n, count >= CHAIN, count, 2 / (count + 1))
            dilute(n, (crowd >= CROWD) & ~alike, -crowd, np.maximum(0.4, 3 / np.maximum(crowd, 1)))
        # The usual domain under a chain's name is the chain's, though few branches give it.
        namesakes = counts.on_several_sites[left] | counts.on_several_sites[right]
        dilute(SITE, (found.owners[NAME] > 0) & ~namesakes, branches, found.scale[NAME])

        # Those who share a name tend to share a domain, as do branches, so the lesser of the two adds little.
        name, site = name * found.scale[NAME], site * found.scale[SITE]
        echo, elsewhere = np.minimum(name, site) > 0, address == np.float32(fields.OTHER_ADDRESS.weight)
        spelt = found.codes[SITE] == self.columns[SITE].code(fields.NAME_IN_DOMAIN)
        found.scale[SITE, echo & ((name >= site) | elsewhere)] /= 4
        found.scale[NAME, (echo & (name < site) & ~elsewhere) | (spelt & (name < 0))] /= 4
        found.scale[PHONE, (found.owners[NAME] > 0) & (found.owners[PHONE] > 0)] /= 4  # a chain's switchboard
        if self.of_people:  # a postcode, even as text, implies a place
            for n in range(TEXTS, self.keys):
                if self.columns[n].compare is not fields.compare_dates:
                    found.scale[PLACE, (found.codes[n] > 0) & (weights[n] >= 0) & (weights[PLACE] > 0)] = 0.4
        found.scale[PLACE, (address == fields.SAME_ADDRESS.weight) & (weights[PLACE] > 0)] = 0

    def values(self, column: int) -> list[Any]:
        """Each record's value in a column."""
        return list(
            map(self.columns[column].values.__getitem__, self.columns[column].ids[: self.size].tolist())
        )

    def marks(self, column: int, value: Any) -> Sequence[Any]:
        """What records must have in common to share a column's value."""
        if not value:
            return ()
        if column == ADDRESS:
            return [f"{value.number} {''.join(value.street)}"]
        if column == PHONE:
            return [number[-fields.LOCAL :] for number in value]
        if column == NAME and not self.of_people:
            return [name.joined for name in value]
        return value if column in (SITE, EMAIL) else [value]


class _OwnerCounts:
    """For each record, how many owners its values have. Counting records would not do: copies share too."""

    def __init__(self, table: Table) -> None:
        self.table, size = table, len(table.columns[NAME].ids)
        self.locations, self.local, self.names = (np.zeros((PLACE, size), np.int16) for _ in range(3))
        self.on_several_sites = np.zeros(size, bool)
        for n in (SITE, ADDRESS, PHONE, EMAIL) if table.of_people else (NAME, SITE, ADDRESS, PHONE, EMAIL):
            holders = defaultdict(list)
            for record, value in enumerate(table.values(n)):
                for mark in table.marks(n, value):
                    holders[mark].append(record)
            for records in holders.values():
                if len(records) >= CHAIN:
                    self._count(n, records)
        # However a chain's name is written, the domain that it spells shows its locations.
        for record in np.flatnonzero(self.locations[SITE] >= CHAIN).tolist():
            if _spelt(table.columns[SITE].of(record), table.columns[NAME].of(record) or ()):
                for counts in (self.locations, self.local):
                    counts[NAME, record] = counts[[NAME, SITE], record].max()

    def _count(self, n: int, records: list[int]) -> None:
        if n != NAME and len(records) >= CROWD:
            _raise(self.names[n], records, _unrelated(map(self._name_marks, records)))
        if self.table.of_people or (count := self._locations(records)) < CHAIN:
            return
        _raise(self.locations[n], records, count)
        sites = Counter(site for record in records for site in self.table.columns[SITE].of(record) or ())
        if n == NAME and sites and 2 * max(sites.values()) <= sites.total():
            self.on_several_sites[records] = True
        by_place = defaultdict(list)
        for record in records:
            by_place[self.table.columns[PLACE].ids[record]].append(record)
        for local in by_place.values():
            if len(local) >= CHAIN:
                _raise(self.local[n], local, self._locations(local))

    def _name_marks(self, record: int) -> list[str]:
        first, last = (self.table.columns[n].of(record) for n in (NAME, LAST))
        if self.table.of_people:
            return [part[:3] for part in (first, last) if part]
        return [word[:4] for name in first or () for word in self.table.vocabulary.telling(name)]

    def _locations(self, records: list[int]) -> int:
        """The most that addresses, places or phones show, since with blank fields each shows only some."""
        found, places, phones = (
            [self.table.columns[n].of(r) for r in records] for n in (ADDRESS, PLACE, PHONE)
        )
        addresses = [(f"#{a.number or a.street}", f"@{''.join(a.street)}") if a else () for a in found]
        placed = ([" ".join(place), *at] for place, at in zip(places, addresses, strict=True) if place)
        count = max(_unrelated(addresses), _unrelated(placed))
        if count == 1 and sum(map(bool, addresses)) * 4 > len(records):
            return 1  # one location may have several phones
        called = zip(phones, addresses, strict=True)
        return max(count, _unrelated([*self.table.marks(PHONE, own), *at] for own, at in called if own))


def _raise(counts: Array, records: list[int], count: int) -> None:
    counts[records] = np.maximum(counts[records], min(count, 30_000))


def _unrelated(marks: Iterable[Iterable[Any]]) -> int:
    """How many groups there are, if those that share a mark are one. A misspelling keeps some mark."""
    seen: set[str] = set()
    count = 0
    # The fullest first, since they join the others.
    for own in sorted({tuple(own) for own in marks}, key=lambda own: (-len(own), own)):
        count += bool(own) and seen.isdisjoint(own)
        seen.update(own)
    return count


def _spelt(sites: Iterable[str], by: Sequence[names.Name]) -> bool:
    return any(fields.stem(site) in fields.stems_for(name) for site in sites for name in by)


def _same_key(evidence: Evidence, a: str, b: str) -> Evidence:
    return evidence if a == b else NOTHING


def _text_column(values: list[str], kind: str, label: str) -> Column:
    """Text that is nearly all dates is compared as dates."""
    given = [value for value in values if value]
    sample = given[:: len(given) // 200 + 1]
    if kind == "date" or (
        kind == "text" and sum(map(bool, map(fields.read_date, sample))) > 0.8 * len(sample)
    ):
        dates = (fields.read_date(value) or fields.read_postcode(value) for value in values)
        return Column(dates, fields.compare_dates, label)
    if kind == "postcode":
        return Column(map(fields.read_postcode, values), fields.compare_postcodes, label)
    return Column(map(fields.read_text, values), fields.compare_texts, label)


def _read_name(value: str) -> names.Name | None:
    return None if fields.domain_as_name(value) else names.read_name(value)


def _read_sites(readers: Sequence[Callable[[str], str | None]], *values: str) -> tuple[str, ...]:
    return _present(read(value) for read, value in zip(readers, values, strict=True) if value)


def _read_phones(*values: str) -> tuple[str, ...]:
    return _present(number for value in values if value for number in fields.read_phones(value))


def _each(read: Callable[[str], Hashable]) -> Callable[..., Hashable]:
    return lambda *values: _present(map(read, filter(None, values)))


def _joined(read: Callable[[str], Hashable]) -> Callable[..., Hashable]:
    return lambda *values: read(", ".join(filter(None, values))) if any(values) else None


def _best(compare: Callable[[Any, Any], Evidence]) -> Callable[[Any, Any], Evidence]:
    return lambda a, b: max([compare(one, other) for one in a for other in b])


def _present(values: Iterable[Any]) -> tuple[Any, ...]:
    return tuple({value: None for value in values if value})

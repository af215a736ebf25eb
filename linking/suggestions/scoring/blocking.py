"""Which records are worth comparing: all such pairs of a table, or the neighbours of a few records."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, combinations, count
from math import log1p
from string import punctuation

import numpy as np
from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA

from linking.suggestions.scoring import fields, names
from linking.suggestions.scoring.table import ADDRESS, EMAIL, LAST, NAME, PHONE, PLACE, SITE, Array, Table

ALL_PAIRS = 50  # In a larger block, a record meets only its neighbours.
FEW = 12  # The same, for a block that is a mere hint.
NEIGHBOURS = 3


def candidates(table: Table) -> Array:
    """The pairs that share a value, a key or a hint, each once. No record is in very many of them."""
    found = np.zeros(0, np.int64)
    for pairs in _sharing_a_value(table), (_hinted if table.of_organisations else _sharing_two)(table):
        for some in pairs:
            found = distinct(np.concatenate([found, some]))
    return found


def pack(a: Array, b: Array) -> Array:
    """One number for each pair of positions, whichever comes first."""
    packed: Array = np.minimum(a, b).astype(np.int64) << 32 | np.maximum(a, b)
    return packed


def unpack(pairs: Array) -> tuple[Array, Array]:
    return pairs >> 32, pairs & 0xFFFFFFFF


def distinct(numbers: Array) -> Array:
    numbers = np.sort(numbers)  # many times as fast as np.unique, which hashes
    found: Array = numbers[np.diff(numbers, prepend=-1) != 0]
    return found


def within(records: Array, blocks: Array, limit: int, orders: Sequence[Array] = ()) -> Array:
    """All pairs of each block up to ``limit`` records. In a larger one, neighbours in each of ``orders``."""
    _, blocks, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    found = [np.zeros(0, np.int64)]
    for turn, order in enumerate(orders or [None]):
        at = np.flatnonzero(sizes[blocks] > (limit if turn else 1))
        at = at[np.lexsort((records[at], records[at] if order is None else order[records[at]], blocks[at]))]
        for distance in range(1, limit):
            if distance > NEIGHBOURS:
                at = at[(sizes[blocks[at]] <= limit) & (sizes[blocks[at]] > distance)]
            if len(at) <= distance:
                break
            a, b = at[:-distance], at[distance:]
            together = (blocks[a] == blocks[b]) & (records[a] != records[b])
            found.append(pack(records[a[together]], records[b[together]]))
    return np.concatenate(found)


def _blocks(marks: Iterable[Iterable[Hashable]]) -> tuple[Array, Array]:
    """Positions and blocks for ``within``, from each record's marks."""
    both = np.fromiter(
        (x for n, own in enumerate(marks) for mark in set(own) for x in (n, hash(mark))), np.int64
    )
    return both[::2], both[1::2]


def _sharing_a_value(table: Table) -> Iterator[Array]:
    orders = [table.columns[n].ids for n in (NAME, ADDRESS, PHONE)]
    for n, column in enumerate(table.columns):
        telling = n in (SITE, ADDRESS, PHONE, EMAIL) or n >= table.keys or (n == NAME and not table.of_people)
        if len(column.values) > 1 and (n != PLACE or not table.of_organisations):
            marks = (table.marks(n, column.values[value]) for value in column.ids[: table.size].tolist())
            yield within(*_blocks(marks), ALL_PAIRS if telling else FEW, orders if telling else ())


def _sharing_two(table: Table) -> Iterator[Array]:
    """Pairs that agree in the starts of two fields, or in a name with its parts swapped."""
    starts = []
    for n, column in enumerate(table.columns[: table.keys]):
        if len(column.values) > 1 and n not in (SITE, PHONE):
            marks = [0, *(hash(_start(table, n, value)) | 1 for value in column.values[1:])]
            starts.append(np.array(marks)[column.ids[: table.size]])
    for a, b in combinations(starts, 2):
        records = np.flatnonzero((a != 0) & (b != 0))
        yield within(records, (a + b)[records], 2 * FEW, [table.columns[n].ids for n in (LAST, NAME)])
    for n in (NAME, LAST, EMAIL):  # for a slip in a rare value
        column = table.columns[n]
        for way in (1, -1):
            texts = [str(column.values[value] or "")[::way] for value in column.ids[: table.size].tolist()]
            yield _alike(texts, _adjacent(texts), 80, same=False)


def _start(table: Table, column: int, value: Hashable) -> Hashable:
    if isinstance(value, fields.Address):
        return "".join(value.street)[:5]
    if column <= LAST and table.of_people:
        return str(value)[:3]
    return str(value)[:8] if column == EMAIL else value


def _hinted(table: Table) -> Iterator[Array]:
    """What is left for organisations to agree on when every whole value is spelt differently."""
    vocabulary = table.vocabulary
    telling = [[word for name in own for word in vocabulary.telling(name)] for own in table.names]
    ids = table.columns[NAME].ids[: table.size].tolist()
    sites, phones, addresses, places = (
        [table.columns[n].values[value] for value in table.columns[n].ids[: table.size].tolist()]
        for n in (SITE, PHONE, ADDRESS, PLACE)
    )

    def hints(n: int) -> Iterator[Hashable]:
        rare = telling[ids[n]]
        for name in table.names[ids[n]]:
            yield tuple(sorted(word for word in name.words if word in rare))
            yield from fields.stems_for(name)
            if brand := vocabulary.brands.get(name.words):
                yield "brand", brand, ""
        yield from filter(None, map(fields.stem, sites[n] or ()))
        nearby = [number[-7:-3] for number in phones[n] or ()]
        nearby += [addresses[n].number or addresses[n].street[0]] if addresses[n] else []
        yield from ((word[:5], near) for word in rare[:3] for near in nearby)

    yield within(*_blocks(map(hints, range(table.size))), FEW, [table.columns[NAME].ids])
    by_name = [
        " ".join(word for word in own[0].words if word in rare) if own else ""
        for own, rare in zip(table.names, telling, strict=True)
    ]
    titles = [by_name[n] for n in ids]
    local = (
        [(word[:5], place) for word in title.split()[:4]] if place else ()
        for title, place in zip(titles, places, strict=True)
    )
    backwards = _adjacent([title[::-1] for title in titles])  # for a slip near the start
    yield _alike(titles, np.concatenate([_adjacent(titles), backwards, within(*_blocks(local), FEW)]), 85)


def _adjacent(texts: list[str]) -> Array:
    order = np.array(sorted((n for n, text in enumerate(texts) if text), key=texts.__getitem__), np.int64)
    return np.concatenate([pack(order[:-step], order[step:]) for step in range(1, NEIGHBOURS + 1)])


def _alike(texts: list[str], pairs: Array, least: int, *, same: bool = True) -> Array:
    """Most pairs with so little in common are unlike, and a quick test says so."""
    pairs = distinct(pairs)
    a, b = (np.array(texts, object)[side] for side in unpack(pairs))
    if not len(pairs):
        return pairs
    scores = (
        process.cpdist(a, b, scorer=way, score_cutoff=least) for way in (fuzz.ratio, fuzz.token_set_ratio)
    )
    alike: Array = pairs[(np.maximum(*scores) > 0) & (same | (a != b))]
    return alike


# Reading 100,000 records as a scan does takes seconds. So the neighbours of a few are found by a rough
# search of the whole table's text.

SEPARATOR = "\x01"
MOST = 10  # records for each value
ENOUGH = 0.7  # of the weight of a value's words

_ACCENTS = re.compile("[\u0300-\u036f’]")
_SIGNS = bytes.maketrans(punctuation.encode(), b" " * len(punctuation))


def neighbours(text: str, values: Sequence[tuple[str, str]]) -> list[set[int]]:
    """For each kind and value, the positions of the records that have most of its words.

    ``text`` has all records, with ``SEPARATOR`` between them.
    """
    words = _words(text.replace(SEPARATOR, f" {SEPARATOR} "))
    # Each word is numbered by the position where it first stands.
    vocabulary: dict[bytes, int] = {SEPARATOR.encode(): -1}
    numbers = np.fromiter(map(vocabulary.setdefault, words, count()), np.int32, len(words))
    del words
    queries = {
        value: {frozenset(one) for one in _queries(*value, vocabulary) if one} for value in set(values)
    }
    every = set[frozenset[bytes]]().union(*queries.values())
    holders = _holders(numbers, vocabulary, _spellings(set[bytes]().union(*every), vocabulary))
    lengths = np.diff(np.flatnonzero(numbers == -1), prepend=-1, append=len(numbers))
    found = {query: _holding([holders[word] for word in sorted(query)], lengths) for query in every}
    return [{n for query in queries[value] for n in found[query]} for value in values]


def line(text: str, phones: str) -> str:
    """A record for the ``text`` of ``neighbours``, in which a phone number is its last digits."""
    return " ".join([text.replace(SEPARATOR, ""), *(n[-fields.LOCAL :] for n in fields.read_phones(phones))])


def _words(text: str) -> list[bytes]:
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()
    return text.encode(errors="replace").lower().translate(_SIGNS, b"'").split()


def _queries(kind: str, value: str, vocabulary: Collection[bytes]) -> Iterator[tuple[bytes, ...]]:
    """Each is words that a look-alike would have."""
    if kind == "phone":
        yield from ((number[-fields.LOCAL :].encode(),) for number in fields.read_phones(value))
        return
    read_site = fields.SITE_READERS.get(kind)
    if site := read_site and read_site(value):
        stem = fields.stem(site).encode()
        yield from ((stem,) if stem else (), tuple(_words(site.partition(".")[0] if stem else site)))
        # The name that the domain may spell.
        starts = [n for n in range(2, len(stem) - 1) if stem[:n] in vocabulary]
        yield from ((stem[:n], stem[n:]) for n in starts if stem[n:] in vocabulary)
        for n in starts:
            ends = (m for m in range(n + 1, len(stem)) if stem[n:m] in vocabulary and stem[m:] in vocabulary)
            yield from ((stem[:n], stem[n:m], stem[m:]) for m in ends)
    if kind == "name" and not site and (name := names.read_name(value)):
        yield tuple(_words(" ".join(name.words)))
        yield tuple(word for word in _words(value) if word.decode() not in name.form)
        yield from ((stem.encode(),) for stem in fields.stems_for(name) if stem.encode() in vocabulary)
    elif kind not in ("name", "website"):
        yield tuple(_words(value)[:8])


def _spellings(wanted: set[bytes], vocabulary: Collection[bytes]) -> dict[bytes, list[bytes]]:
    """For each wanted word, the table's words that are it or are one slip from it."""
    found = {word: [word] if word in vocabulary else [] for word in wanted}
    asking = [word for word in wanted if len(word) > 4 and word.isalpha()]
    for part in (slice(3), slice(-3, None)):  # a slip leaves a longer word's start or its end
        by_part: dict[bytes, list[bytes]] = {word[part]: [] for word in asking}
        for word in [word for word in vocabulary if word[part] in by_part]:
            by_part[word[part]].append(word)
        for word in asking:
            near = process.extract(word, by_part[word[part]], scorer=OSA.distance, score_cutoff=1)
            found[word] += [other for other, _, _ in near if other not in found[word]]
    return found


def _holders(
    numbers: Array, vocabulary: Mapping[bytes, int], spellings: dict[bytes, list[bytes]]
) -> dict[bytes, Array]:
    """For each wanted word, the sorted positions of the records that have one of its spellings."""
    wanted = np.array(sorted({vocabulary[word] for own in spellings.values() for word in own}), np.int64)
    at = np.flatnonzero(np.isin(numbers, wanted))
    entries = np.sort(numbers[at].astype(np.int64) << 32 | np.cumsum(numbers == -1)[at])
    parts = np.split(entries & 0xFFFFFFFF, np.searchsorted(entries, wanted[1:] << 32))
    of = dict(zip(wanted.tolist(), parts, strict=False))
    lists = {word: [of[vocabulary[one]] for one in own] or [entries[:0]] for word, own in spellings.items()}
    return {word: own[0] if len(own) == 1 else np.sort(np.concatenate(own)) for word, own in lists.items()}


def _holding(holders: list[Array], lengths: Array) -> list[int]:
    """The records that have enough of some words, given each word's holders. Rare words count most."""
    holders.sort(key=len)
    weights = [log1p((len(lengths) + 100) / (len(own) + 1)) for own in holders]
    spare = (1 - ENOUGH) * sum(weights)
    # Whoever has enough has one of the rarest words, up to the first that cannot be spared.
    rarest = holders[: 1 + sum(total <= spare for total in accumulate(weights))]
    records = rarest[0] if len(rarest) == 1 else np.concatenate(rarest)
    lacking = np.zeros(len(records))
    for weight, own in zip(weights, holders, strict=True):
        if own is not records:
            lacking += weight * (
                own.take(own.searchsorted(records), mode="clip") != records if len(own) else 1
            )
    records, lacking = records[lacking <= spare], lacking[lacking <= spare]
    if len(records) > MOST:  # the closest, and of those the ones with the least besides
        records = records[np.lexsort((lengths[records], lacking))[: 2 * MOST]]
    return list(dict.fromkeys(records.tolist()))[:MOST]

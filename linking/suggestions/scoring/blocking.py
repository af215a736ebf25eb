"""Which pairs of a table's records are worth comparing."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import chain, combinations

import numpy as np
from rapidfuzz import fuzz, process

from linking.suggestions.scoring import fields
from linking.suggestions.scoring.names import Name
from linking.suggestions.scoring.table import ADDRESS, EMAIL, LAST, NAME, PHONE, PLACE, SITE, Array, Table

ALL_PAIRS = 50  # In a larger block, a record meets only its neighbours.
FEW = 12  # The same, for a block that is a mere hint.
NEIGHBOURS = 3
BEGINNING = 24  # letters of a name in which a slip is looked for


def candidates(table: Table) -> Array:
    """The pairs that share a value, a key or a hint, each once. No record is in very many of them."""
    found = np.zeros(0, np.int64)
    hinted = _named_alike(table) if table.of_organisations else sharing_parts(table, np.arange(table.size))
    for pairs in chain(_sharing_a_value(table), hinted):
        found = distinct(np.concatenate([found, pairs]))
    return found


def pack(a: Array, b: Array) -> Array:
    """One number for each pair of positions, whichever comes first."""
    packed: Array = np.minimum(a, b).astype(np.int64) << 32 | np.maximum(a, b)
    return packed


def unpack(pairs: Array) -> tuple[Array, Array]:
    return pairs >> 32, pairs & 0xFFFFFFFF


def distinct(numbers: Array) -> Array:
    numbers = np.sort(numbers)  # many times as fast as np.unique, which hashes
    found: Array = numbers[np.append(True, numbers[1:] != numbers[:-1])[: len(numbers)]]
    return found


def within(records: Array, blocks: Array, limit: int) -> Array:
    """All pairs of each block up to ``limit`` records, and the neighbours in a larger one."""
    _, blocks, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    found, at = [np.zeros(0, np.int64)], np.lexsort((records, blocks))
    for distance in range(1, min(limit, sizes.max(initial=0))):
        size = sizes[blocks[at]]
        at = at[(size > distance) & ((size <= limit) | (distance <= NEIGHBOURS))]
        a, b = at[:-distance], at[distance:]
        found.append(pack(records[a], records[b])[blocks[a] == blocks[b]])
    return np.concatenate(found)


def _sharing(marks: Iterable[Iterable[Hashable]], limit: int) -> Array:
    """``within`` the blocks of those that have a mark in common, given each record's marks."""
    both = (x for n, own in enumerate(marks) for mark in set(own) for x in (n, hash(mark)))
    records, blocks = np.fromiter(both, np.int64).reshape(-1, 2).T
    return within(records, blocks, limit)


def _sharing_a_value(table: Table) -> Iterator[Array]:
    for n, column in enumerate(table.columns):
        telling = n in (SITE, ADDRESS, PHONE, EMAIL) or n >= table.keys or (n == NAME and not table.of_people)
        if len(column.values) > 1 and (n != PLACE or not table.of_organisations):
            marks = (table.marks(n, value) for value in table.values(n))
            yield _sharing(marks, ALL_PAIRS if telling else FEW)


def sharing_parts(table: Table, group: Array) -> Iterator[Array]:
    """Pairs that agree in half of a value, which a slip leaves, or in the starts of two values.

    In each block, one record stands for its ``group``: few groups may have what many records do.
    """

    def pairs(marks: Array, limit: int) -> Array:
        records = np.flatnonzero(marks)
        records = records[np.unique(marks[records] + group[records], return_index=True)[1]]
        return within(records, marks[records], limit)

    starts = []
    for n, column in enumerate(table.columns[: table.keys]):
        ids = column.ids[: table.size]
        texts = ["".join(own[0]) if (own := table.marks(n, value)) else "" for value in column.values]
        for way in (1, -1):  # the hash of a blank is 0
            yield pairs(
                np.array([hash(text[::way][: max(3, (len(text) + 1) // 2)]) for text in texts])[ids], FEW
            )
        starts.append(np.array([hash(text[: 3 if n <= LAST else 8]) for text in texts])[ids])
    for a, b in combinations(starts, 2):
        yield pairs((a + b) * (a != 0) * (b != 0), 2 * FEW)  # a sum, since names are often swapped


def _named_alike(table: Table) -> Iterator[Array]:
    """What is left for organisations to agree on when every whole value is spelt differently."""
    vocabulary = table.vocabulary
    telling = {name: vocabulary.telling(name) for own in table.names for name in own}

    def hints(names: Iterable[Name] | None, sites: Iterable[str] | None) -> Iterator[Hashable]:
        yield from filter(None, map(fields.stem, sites or ()))
        for name in names or ():
            yield tuple(sorted(telling[name]))
            yield from fields.stems_for(name)
            if brand := vocabulary.brands.get(name.words):
                yield brand, "as a brand"

    yield _sharing(map(hints, table.values(NAME), table.values(SITE)), 2 * FEW)
    yield from _beginning_alike(table)
    titles = [" ".join(telling[own[0]]) if own else "" for own in table.values(NAME)]
    local = (
        [(word[:5], place) for word in title.split()[:4]] if place else ()
        for title, place in zip(titles, table.values(PLACE), strict=True)
    )
    backwards = _adjacent([title[::-1] for title in titles])  # for a slip near the start
    pairs = distinct(np.concatenate([_adjacent(titles), backwards, _sharing(local, FEW)]))
    # Most pairs with so little in common are unlike, and a quick test says so.
    a, b = np.array(titles, object)[np.array(unpack(pairs))]
    if len(pairs):
        for scorer in (fuzz.ratio, fuzz.token_set_ratio):
            yield pairs[process.cpdist(a, b, scorer=scorer, score_cutoff=85) > 0]


def _beginning_alike(table: Table) -> Iterator[Array]:
    """Names whose first two words are the same, or one slip apart. One record stands for each name."""
    ids, firsts = np.unique(table.columns[NAME].ids[: table.size], return_index=True)
    named = {
        own[0].words: n
        for at, n in zip(ids.tolist(), firsts.tolist(), strict=True)
        if (own := table.names[at])
    }
    if not named:
        return
    records = np.array(list(named.values()))
    beginnings = np.array(["".join(words[:2]) for words in named], f"U{BEGINNING}")
    texts, blocks = np.unique(beginnings, return_inverse=True)
    # A name without a division meets all that have one.
    shortest = np.lexsort((np.array([len(words) for words in named]), blocks))
    first = records[shortest[np.searchsorted(blocks[shortest], np.arange(len(texts)))]]
    yield pack(records, first[blocks])[records != first[blocks]]
    yield pack(*first[np.array(unpack(_one_slip_apart(texts)))])


def _one_slip_apart(texts: Array) -> Array:
    """The pairs of positions whose texts are the same once either or both have lost a letter."""
    letters = texts.view(np.uint32).reshape(len(texts), BEGINNING)
    places = np.random.default_rng(0).integers(2**63, size=BEGINNING, dtype=np.uint64)
    long = letters[:, 5] > 0
    hashes = letters @ places
    at, marks = [np.flatnonzero(long)], [hashes[long]]
    for n in reversed(range(BEGINNING)):  # from the hash without the letter after this one
        after = letters[:, n + 1] if n + 1 < BEGINNING else 0
        hashes = hashes + after * places[n] - letters[:, n] * places[n]
        at.append(np.flatnonzero(long & (letters[:, n] != after) & (letters[:, n] > 0)))
        marks.append(hashes[at[-1]])
    every = np.concatenate(marks)
    order = np.argsort(every)
    same = np.diff(every[order]) == 0
    shared = order[np.append(same, False) | np.append(False, same)] if len(order) else order
    return within(np.concatenate(at)[shared], every[shared], FEW)


def _adjacent(texts: list[str]) -> Array:
    order = np.array(sorted((n for n, text in enumerate(texts) if text), key=texts.__getitem__), np.int64)
    return np.concatenate([pack(order[:-step], order[step:]) for step in range(1, NEIGHBOURS + 1)])

"""Which pairs of a table's records are worth comparing."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np
from rapidfuzz import fuzz, process

from linking.suggestions.scoring import fields
from linking.suggestions.scoring.table import (
    ADDRESS,
    EMAIL,
    LAST,
    NAME,
    PHONE,
    PLACE,
    SITE,
    Array,
    Column,
    Table,
)

ALL_PAIRS = 50  # In a larger block, a record meets only its neighbours.
FEW = 12  # The same, for a block that is a mere hint.
NEIGHBOURS = 3
SEVERAL = 3  # records. A group of no more may be a stray, and one of no fewer may take it in.
HOSTS = 6  # groups that a stray is judged against


def candidates(table: Table) -> Array:
    """The pairs that share a value, a key or a hint, each once. No record is in very many of them."""
    found = np.zeros(0, np.int64)
    for pairs in _sharing_a_value(table), (_hinted if table.of_organisations else _sharing_two)(table):
        for some in pairs:
            found = distinct(np.concatenate([found, some]))
    return found


def pack(a: Array, b: Array) -> Array:
    """One number for each pair of positions, whichever comes first."""
    return pack_in_order(np.minimum(a, b), np.maximum(a, b))


def pack_in_order(a: Array, b: Array) -> Array:
    packed: Array = a.astype(np.int64) << 32 | b
    return packed


def unpack(pairs: Array) -> tuple[Array, Array]:
    return pairs >> 32, pairs & 0xFFFFFFFF


def distinct(numbers: Array) -> Array:
    numbers = np.sort(numbers)  # many times as fast as np.unique, which hashes
    found: Array = numbers[np.append(True, numbers[1:] != numbers[:-1])[: len(numbers)]]
    return found


def ranges(starts: Array, counts: Array) -> Array:
    """From each start, so many consecutive numbers."""
    found: Array = np.arange(counts.sum()) + (starts - counts.cumsum() + counts).repeat(counts)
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


def hosts_for_strays(table: Table, group: Array) -> tuple[Array, Array]:
    """The numbers of small groups, each with those of the larger ones that have most in common with it.

    A value that many records have is still a hint if few groups have it.
    """
    sizes, pairs, hints = np.bincount(group), [group[:0]], [np.zeros(0)]
    for marks in _marks(table):
        marked = pack_in_order(marks, np.resize(group, len(marks)))
        mark, holder = unpack(distinct(marked[marks > 0]))
        is_host = sizes[holder] >= SEVERAL
        first, end = (mark[is_host].searchsorted(mark, side) for side in ("left", "right"))
        counts = np.where((sizes[holder] <= SEVERAL) & (end - first <= 2 * FEW), end - first, 0)
        stray, host = holder.repeat(counts), holder[is_host][ranges(first, counts)]
        pairs.append(pack_in_order(stray, host)[sizes[stray] < sizes[host]])
        hints.append(counts.repeat(counts)[sizes[stray] < sizes[host]] ** -0.5)
    found, at = np.unique(np.concatenate(pairs), return_inverse=True)
    stray, host = unpack(found[np.lexsort((-np.bincount(at, np.concatenate(hints)), found >> 32))])
    best = np.arange(len(stray)) - stray.searchsorted(stray) < HOSTS
    return stray[best], host[best]


def _marks(table: Table) -> Iterator[Array]:
    """A number for what each record has of a value, and then of two values. 0 is for a blank."""
    parts = {}
    for n, column in enumerate(table.columns[: table.keys]):
        if column.ids.any():
            texts = [str(value or "").replace(" ", "") for value in column.values]
            cut = [(text, text[: (half := max(3, (len(text) + 1) // 2))], text[-half:]) for text in texts]
            parts[n] = [
                Column(part, column.compare).ids[column.ids[: table.size]] for part in zip(*cut, strict=True)
            ]
    for n, own in parts.items():
        if n == LAST and NAME in parts:  # they are often swapped
            yield from map(np.concatenate, zip(parts[NAME], own, strict=True))
        elif n != NAME or LAST not in parts:
            yield from own
    for (a, *halves_a), (b, *halves_b) in combinations(parts.values(), 2):
        for one, other in [(a, b), *((a, half) for half in halves_b), *((half, b) for half in halves_a)]:
            yield (np.unique(pack_in_order(one, other), return_inverse=True)[1] + 1) * (one > 0) * (other > 0)

"""A rough search of a whole table's text for the few records that some values are worth comparing with.

Reading 100,000 records as a scan does takes seconds. Cutting one long text into words takes a tenth of one.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate, count
from math import log1p
from string import punctuation

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from linking.suggestions.scoring import fields, names
from linking.suggestions.scoring.table import Array

SEPARATOR = "\x01"
MOST = 20  # records for each value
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
    long = [word for word in vocabulary if len(word) > 3 and word.isalpha()]
    for part in (slice(3), slice(-3, None)):  # a slip leaves a longer word's start or its end
        by_part = defaultdict(list)
        for word in long:
            by_part[word[part]].append(word)
        for word in wanted:
            if len(word) > 4:
                near = process.extract(word, by_part.get(word[part], ()), scorer=OSA.distance, score_cutoff=1)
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

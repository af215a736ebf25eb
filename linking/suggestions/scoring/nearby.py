"""A rough search of a whole table's text for the few records that some values are worth comparing with.

Reading 100,000 records as a scan does takes seconds. Cutting one long text into words takes a tenth of one.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import repeat
from math import log1p
from string import punctuation

import numpy as np
from rapidfuzz.distance import OSA

from linking.suggestions.scoring import fields, names
from linking.suggestions.scoring.table import Array

SEPARATOR = "\x01"
MOST = 20  # records for each value
ENOUGH = 0.7  # of the weight of a value's words

_ACCENTS = re.compile("[\u0300-\u036f’]")
_SIGNS = bytes.maketrans(punctuation.encode(), b" " * len(punctuation))


def positions(text: str, values: Sequence[tuple[str, str]]) -> set[int]:
    """The records of ``text``, which ``SEPARATOR`` divides, that have most words of a value of some kind."""
    words = _words(text.replace(SEPARATOR, f" {SEPARATOR} "))
    vocabulary = set(words)
    queries = {query for kind, value in set(values) for query in _queries(kind, value, vocabulary) if query}
    holders, lengths = _holders(words, _spellings({word for query in queries for word in query}, vocabulary))
    return {n for query in queries for n in _holding([holders[word] for word in query], lengths)}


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
        yield from ((stem,), tuple(_words(site.partition(".")[0] if stem else site)))
        # The name that the domain may spell.
        starts = [n for n in range(2, len(stem) - 1) if stem[:n] in vocabulary]
        yield from ((stem[:n], stem[n:]) for n in starts if stem[n:] in vocabulary)
        for n in starts:
            ends = (m for m in range(n + 1, len(stem)) if stem[n:m] in vocabulary and stem[m:] in vocabulary)
            yield from ((stem[:n], stem[n:m], stem[m:]) for m in ends)
    if kind == "name" and not site and (name := names.read_name(value)):
        yield tuple(_words(" ".join(name.words)))
        yield tuple(word for word in _words(value) if word in vocabulary and word.decode() not in name.form)
        yield from ((stem.encode(),) for stem in fields.stems_for(name) if stem.encode() in vocabulary)
    elif kind not in ("name", "website"):
        yield tuple(_words(value)[:8])


def _spellings(wanted: set[bytes], vocabulary: set[bytes]) -> dict[bytes, list[bytes]]:
    """For each wanted word, itself and the table's words that are one slip from it."""
    found = {word: [word] for word in wanted}
    for part in (slice(3), slice(-3, None)):  # a slip leaves a longer word's start or its end
        by_part = defaultdict(list)
        for word in wanted:
            if len(word) > 4 and word.isalpha():
                by_part[word[part]].append(word)
        for other in [word for word in vocabulary if word[part] in by_part]:
            for word in by_part[other[part]]:
                if -2 < len(word) - len(other) < 2 and OSA.distance(word, other, score_cutoff=1) == 1:
                    found[word].append(other)
    return found


def _holders(words: list[bytes], spellings: dict[bytes, list[bytes]]) -> tuple[dict[bytes, Array], Array]:
    """For each wanted word, the sorted positions of the records that spell it. And each record's length."""
    every = {word for own in spellings.values() for word in own} - {SEPARATOR.encode()}
    numbers = {word: n for n, word in enumerate([SEPARATOR.encode(), *every], 1)}
    found = np.fromiter(map(numbers.get, words, repeat(0)), np.int64, len(words))
    at = np.flatnonzero(found > 1)
    entries = np.sort(found[at] << 32 | np.cumsum(found == 1)[at])
    starts = np.searchsorted(entries, np.arange(len(numbers) + 2) << 32).tolist()
    records = entries & 0xFFFFFFFF
    of = {word: records[starts[n] : starts[n + 1]] for word, n in numbers.items()}
    holders = {
        word: of[word] if len(own) == 1 else np.sort(np.concatenate([of[one] for one in own]))
        for word, own in spellings.items()
    }
    return holders, np.diff(np.flatnonzero(found == 1), prepend=-1, append=len(words))


def _holding(holders: list[Array], lengths: Array) -> list[int]:
    """The records that have enough of some words, given each word's holders. Rare words count most."""
    weights = [log1p((len(lengths) + 100) / (len(own) + 1)) for own in holders]
    least, rarest = ENOUGH * sum(weights), sorted(filter(len, holders), key=len)[:2]
    if sum(weight for weight, own in zip(weights, holders, strict=True) if len(own)) < least:
        return []
    records = np.concatenate(rarest)
    scores = sum(
        weight * (own.take(np.searchsorted(own, records), mode="clip") == records)
        for weight, own in zip(weights, holders, strict=True)
        if len(own)
    )
    enough = np.flatnonzero(np.asarray(scores) >= least)
    best = records[enough[np.lexsort((lengths[records[enough]], -np.asarray(scores)[enough]))]]
    return list(dict.fromkeys(best[: 4 * MOST].tolist()))[:MOST]

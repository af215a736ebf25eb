"""The records that have most words of a value, which are worth comparing with the record that it is from.

Reading 100,000 records as a scan does takes seconds. This rough search of their words takes moments.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, count, starmap
from operator import mul
from string import ascii_lowercase, ascii_uppercase, punctuation, whitespace
from typing import NamedTuple

import numpy as np

from linking.suggestions.scoring import fields, names
from linking.suggestions.scoring.blocking import distinct
from linking.suggestions.scoring.table import Array

END = "\x01"  # stands between two records' values in a column
MOST = 6  # records for each value
MOST_WORDS = 8  # of a value
ENOUGH = 0.7  # of the weight of a value's words
SLOT = 2**22 - 1  # the part of a hash's top bits that says which slot
POSITION = 0xFFFFFFFF  # the part of an entry that says which record

_ACCENTS = re.compile("[\u0300-\u036f’]")
_SIGNS = punctuation + whitespace
_PLAIN = bytes.maketrans((ascii_uppercase + _SIGNS).encode(), (ascii_lowercase + " " * len(_SIGNS)).encode())
_DIGITS = bytes(n if chr(n) in f"0123456789{END}" else ord(" ") for n in range(256))
_MAY_SLIP = re.compile(rb"[a-z]{3,20}")
_LETTERS = np.frombuffer(ascii_lowercase.encode(), np.uint8)
_MASKS = np.array([256**n - 1 for n in range(9)], np.uint64)  # for so many letters
# A word's hash is the top half of the sum of each letter times its place's value. So eight letters take one
# multiplication, and a slip's hash follows from the word's.
_PLACES = [pow(0x9E3779B97F4A7C15, n // 8 + 1) * 256 ** (n % 8) % 2**64 for n in range(32)]


class Wanted(NamedTuple):
    """What the look-alikes of one value would have."""

    exact: Sequence[list[bytes]] = ()  # each is words to look for together
    loose: Sequence[list[bytes]] = ()  # the same, but they may be misspelt
    stems: Sequence[bytes] = ()  # what a name's domain would be called
    stem: bytes = b""  # what a domain is called


def read_values(values: Sequence[tuple[str, str]]) -> list[Wanted]:
    """For each kind and value."""
    return list(starmap(cache(_read), values))


def _read(kind: str, value: str) -> Wanted:
    loose = [] if kind in ("name", "website", "phone") else [_words(value)]
    if kind == "phone":
        return Wanted([[number[-fields.LOCAL :].encode()] for number in fields.read_phones(value)])
    if kind in fields.SITE_READERS and (site := fields.SITE_READERS[kind](value)):
        stem = fields.stem(site)
        return Wanted([_words(site.partition(".")[0] if stem else site)], loose, stem=stem.encode())
    if kind == "name" and (name := names.read_name(value)):
        loose = [_words(" ".join(name.words)), [w for w in _words(value) if w.decode() not in name.form]]
        return Wanted((), loose, [stem.encode() for stem in fields.stems_for(name)])
    return Wanted((), loose)


class Neighbours:
    """Searches columns of ``size`` records. Each column is one text, with ``END`` between the values."""

    def __init__(self, texts: Sequence[str], phones: Sequence[str], size: int) -> None:
        digits = (one.encode(errors="replace").translate(_DIGITS, b" -().+/") for one in phones)
        entries = [
            *(_entries(_plain(one)) for one in texts),
            *(_entries(one, fields.LOCAL) for one in digits),
        ]
        self.entries, self.size = distinct(np.concatenate(entries)), size
        self.positions = (self.entries & POSITION).view(np.int64)
        self.slots = bytearray(SLOT + 1)  # a quick test for a word, which lets a few others pass
        self.taken = np.frombuffer(self.slots, bool)
        self.taken[(self.entries >> 42).view(np.int64)] = True
        self.loose: set[bytes] = set()  # the words that may be misspelt

    def may_have(self, word: bytes) -> bool:
        return bool(self.slots[_hash(word) >> 10])

    def of(self, values: Sequence[Wanted]) -> list[set[int]]:
        """For each value, the positions of the records that have most of its words."""
        self.loose = {word for value in values for words in value.loose for word in words}
        spelt = set[bytes]().union(*(value.stems for value in values))
        queries = [
            {frozenset(one[:MOST_WORDS]) for one in self._queries(value, spelt) if one} for value in values
        ]
        every = list(set[frozenset[bytes]]().union(*queries))
        found: dict[frozenset[bytes], list[int]] = {query: [] for query in every}
        if every:
            for query, record in self._holding(every):
                found[every[query]].append(record)
        return [{n for query in own for n in found[query]} for own in queries]

    def _queries(self, value: Wanted, spelt: set[bytes]) -> Iterator[Sequence[bytes]]:
        """Each is words that a look-alike would have. The names for ``spelt`` domains are wanted anyway."""
        yield from value.exact
        yield from value.loose
        yield from ([stem] for stem in value.stems if self.may_have(stem))
        if value.stem:
            yield from self._spelling(value.stem, 1 if value.stem in spelt else 3)

    def _spelling(self, text: bytes, most: int) -> Iterator[tuple[bytes, ...]]:
        """The names that a domain may spell: up to ``most`` of the table's words that make this text."""
        if self.may_have(text):
            yield (text,)
        beginnings = accumulate(map(mul, text[:-2], _PLACES)) if most > 1 else ()
        for n, total in enumerate(beginnings, 1):
            if self.slots[total >> 42 & SLOT] and (n > 1 or most == 2):
                yield from ((text[:n], *rest) for rest in self._spelling(text[n:], most - 1))

    def _holders(self, words: list[bytes]) -> Array:
        """Each word's number with each record that has it, or nearly if it is loose. Sorted, like entries."""
        at = np.flatnonzero([word in self.loose and bool(_MAY_SLIP.fullmatch(word)) for word in words])
        wanted = [np.array([_hash(word) << 24 | n for n, word in enumerate(words)], np.int64)]
        for which, hashes in _slips([words[n] for n in at]):
            found = np.flatnonzero(self.taken.take(hashes >> 10))
            wanted.append(hashes.take(found) << 24 | at[which[found // hashes.shape[1]]])
        hashes, numbers = np.divmod(distinct(np.concatenate(wanted)), 1 << 24)
        starts, ends = (self.entries.searchsorted(h.view(np.uint64) << 32) for h in (hashes, hashes + 1))
        numbers, starts, counts = np.array([numbers, starts, ends - starts])[:, numbers.argsort()]
        found = numbers.repeat(counts) << 32 | self.positions[_ranges(starts, counts)]
        return np.sort(found, kind="stable")  # which is quick for sorted runs

    def _holding(self, queries: list[frozenset[bytes]]) -> list[list[int]]:
        """Each query's number with each record that has enough of its words. Rare words count most."""
        words = sorted(set[bytes]().union(*queries))
        numbers, holders = dict(zip(words, count())), self._holders(words)
        starts = holders.searchsorted(np.arange(len(words) + 2) << 32)
        # A row for each query: its words, the rarest first, and then one that weighs nothing.
        counts, lengths = np.diff(starts), np.array([len(query) for query in queries])
        terms = np.full((len(queries), lengths.max()), len(words))
        terms[np.arange(lengths.max()) < lengths[:, None]] = [numbers[w] for q in queries for w in sorted(q)]
        worth = np.append(np.log1p((self.size + 100) / (counts[:-1] + 1)), 0)
        terms = np.take_along_axis(terms, np.argsort(-worth[terms], 1, "stable"), 1)
        weights = worth[terms]
        spare = (1 - ENOUGH) * weights.sum(1)
        # Whoever has enough has one of the rarest words, up to the first that cannot be spared.
        query, place = np.nonzero(weights.cumsum(1) - weights <= spare[:, None])
        term = terms[query, place]
        records = holders[_ranges(starts[term], counts[term])] & POSITION
        query, place, lacking = query.repeat(counts[term]), place.repeat(counts[term]), np.zeros(len(records))
        for n in range(terms.shape[1]):
            at = np.flatnonzero((place != n) & (lengths[query] > n))
            wanted = terms[query[at], n] << 32 | records[at]
            lacking[at] += weights[query[at], n] * (
                holders.take(holders.searchsorted(wanted), mode="clip") != wanted
            )
            close = lacking <= spare[query]
            query, place, records, lacking = query[close], place[close], records[close], lacking[close]
        # The closest, and of those the ones with the fewest slips and the least besides.
        at = np.unique(query << 32 | records, return_index=True)[1]
        hashes = np.array([*map(_hash, words), 0], np.uint64)
        spelt = hashes[terms[query[at]]] << 32 | records[at, None].view(np.uint64)
        slips = (self.entries.take(self.entries.searchsorted(spelt), mode="clip") != spelt).sum(1)
        at = at[np.lexsort((np.bincount(self.positions)[records[at]], slips, lacking[at], query[at]))]
        at = at[np.arange(len(at)) - query[at].searchsorted(query[at]) < MOST]
        return list(np.array([query[at], records[at]]).T.tolist())


def _ranges(starts: Array, counts: Array) -> Array:
    """From each start, so many consecutive numbers."""
    found: Array = np.arange(counts.sum()) + (starts - counts.cumsum() + counts).repeat(counts)
    return found


def _plain(column: str) -> bytes:
    """In lower case, without accents, and with spaces for signs."""
    if not column.isascii():
        column = END.join([one if one.isascii() else _folded(one) for one in column.split(END)])
    return column.encode(errors="replace").replace(b"'", b"").translate(_PLAIN)


def _folded(value: str) -> str:
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", value)).casefold()


def _words(value: str) -> list[bytes]:
    return _plain(value).replace(END.encode(), b"").split()


def _hash(word: bytes) -> int:
    total = int.from_bytes(word, "little") * _PLACES[0] if len(word) < 9 else sum(map(mul, word, _PLACES))
    return int(total) >> 32 & 0xFFFFFFFF


def _entries(column: bytes, last: int = 0) -> Array:
    """For each word, or its ``last`` letters: its hash and its record's position in one number."""
    text = np.frombuffer(b" " + column + b" " * 8, np.uint8)
    gaps = np.flatnonzero(text <= ord(" "))
    at = np.flatnonzero(np.diff(gaps) > 1)
    starts, ends, positions = gaps[at] + 1, gaps[at + 1], (text[gaps] == ord(END)).cumsum()[at]
    starts = np.maximum(starts, ends - last) if last else starts
    eights: Array = np.ndarray(len(text) - 7, "<u8", text, strides=1)  # the eight letters from each place on
    lengths = ends - starts
    hashes = (eights[starts] & _MASKS.take(lengths, mode="clip")) * _PLACES[0]
    for n in range(8, len(_PLACES), 8):
        at = np.flatnonzero(lengths > n)
        hashes[at] += (eights[starts[at] + n] & _MASKS.take(lengths[at] - n, mode="clip")) * _PLACES[n]
    entries: Array = hashes >> 32 << 32 | positions.view(np.uint64)
    return entries


def _slips(words: list[bytes]) -> Iterator[tuple[Array, Array]]:
    """For each place: which words reach it, and for each of those the hashes of all slips there."""
    lengths = np.array([len(word) for word in words])
    places = np.array(_PLACES[: max(lengths, default=0) + 2], np.uint64)
    letters = np.array(words, f"S{len(places)}").view(np.uint8).reshape(-1, len(places)).astype(np.uint64)
    for n in range(max(lengths, default=-1) + 1):
        which = np.flatnonzero(lengths >= n)
        before = letters[which, :n] @ places[:n]
        rest, after = letters[which, n:], places[n:]
        any_letter = before[:, None] + _LETTERS * after[0]
        sums = [
            any_letter + (rest[:, 1:] @ after[1:])[:, None],  # in place of this one
            any_letter + (rest[:, :-1] @ after[1:])[:, None],  # before this one
            before + rest[:, 1:] @ after[:-1],  # this one left out
            before + rest[:, 1::-1] @ after[:2] + rest[:, 2:] @ after[2:],  # swapped with the next
        ]
        yield which, (np.column_stack(sums) >> 32).view(np.int64)

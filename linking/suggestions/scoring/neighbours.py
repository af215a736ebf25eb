"""The records that have most words of a value, which are worth comparing with the record that it is from.

Reading 100,000 records as a scan does takes seconds. This rough search of their words takes moments.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import count
from string import ascii_lowercase, punctuation

import numpy as np

from linking.suggestions.scoring import fields, names
from linking.suggestions.scoring.blocking import distinct, ranges
from linking.suggestions.scoring.table import Array

MOST = 10  # records for each value
MOST_WORDS = 8  # of a value
ENOUGH = 0.7  # of the weight of a value's words
LONGEST_MISSPELT = 20  # letters
PRIME = 2_654_435_761
POSITION = 0xFFFFFFFF  # the part of an entry that says which record
SLOTS = 1 << 23

_END = "\x01"
_ACCENTS = re.compile("[\u0300-\u036f’]")
_SIGNS = bytes.maketrans(punctuation.encode(), b" " * len(punctuation))
_MAY_SLIP = re.compile(rb"[a-z]{5,%d}" % LONGEST_MISSPELT)
_LAST_DIGITS = re.compile(rb"\d{%d}(?!\d)|%s" % (fields.LOCAL, _END.encode()))
_PLACES = np.array([pow(256, n, PRIME) for n in range(LONGEST_MISSPELT + 1)])
_LETTERS = np.frombuffer(ascii_lowercase.encode(), np.uint8)


def entries_for(texts: Sequence[str], phones: Sequence[str], first: int = 0) -> Array:
    """For each word of each record, its hash and the record's position in one number, sorted.

    A phone number's word is its last digits. Positions start at ``first``.
    """
    text, digits = (
        "".join([f"{one.replace(_END, '')} {_END} " for one in column]) for column in (texts, phones)
    )
    words = _words(text) + _LAST_DIGITS.findall(digits.encode(errors="replace").translate(None, b" -().+/"))
    # Each word is numbered by where it first stands, so that it is hashed once.
    vocabulary = {_END.encode(): 0}
    firsts = np.fromiter(map(vocabulary.setdefault, words, count(1)), np.int32, len(words))
    hashes = np.zeros(len(words) + 1, np.uint64)
    hashes[list(vocabulary.values())] = list(map(_hash, vocabulary))
    positions = (np.cumsum(firsts == 0) % max(len(texts), 1) + first).astype(np.uint64)
    return distinct((hashes[firsts] << 32 | positions)[firsts > 0])


def without(entries: Array, gone: Array) -> Array:
    """Takes out the records for which ``gone`` is true, and moves the later ones up."""
    positions = (entries & POSITION).view(np.int64)
    kept: Array = (entries - np.cumsum(gone, dtype=np.uint64)[positions])[~gone[positions]]
    return kept


def joined(*parts: Array) -> Array:
    return np.sort(np.concatenate(parts), kind="stable")  # which is quick for sorted parts


class Neighbours:
    """Searches the ``entries`` of ``size`` records."""

    def __init__(self, entries: Array, size: int) -> None:
        self.entries, self.size = entries, size
        self.positions = (entries & POSITION).view(np.int64)
        self.slots = np.zeros(SLOTS, bool)  # a quick test for a word, which lets a few others pass
        self.slots[(entries >> 32).view(np.int64) & SLOTS - 1] = True
        self.is_taken = self.slots.data
        self.lengths = np.bincount(self.positions, minlength=size)
        self.loose: set[bytes] = set()  # the words that may be misspelt
        self.spelt: set[str] = set()  # the domains whose spelling is among the names

    def may_have(self, word: bytes) -> bool:
        return bool(self.is_taken[_hash(word) & SLOTS - 1])

    def of(self, values: Sequence[tuple[str, str]]) -> list[set[int]]:
        """For each kind and value, the positions of the records that have most of its words."""
        names_first = sorted(set(values), key=lambda value: (value[0] != "name", value))
        queries = {
            value: {frozenset(one[:MOST_WORDS]) for one in self._queries(*value) if one}
            for value in names_first
        }
        every = list(set[frozenset[bytes]]().union(*queries.values()))
        found: dict[frozenset[bytes], list[int]] = {query: [] for query in every}
        for query, record in self._holding(every) if every else ():
            found[every[query]].append(record)
        return [{n for query in queries[value] for n in found[query]} for value in values]

    def _queries(self, kind: str, value: str) -> Iterator[Sequence[bytes]]:
        """Each is words that a look-alike would have."""
        loose = [] if kind in ("name", "website", "phone") else [_words(value)]
        if kind == "phone":
            yield from ([number[-fields.LOCAL :].encode()] for number in fields.read_phones(value))
        elif kind in fields.SITE_READERS and (site := fields.SITE_READERS[kind](value)):
            stem = fields.stem(site)
            yield _words(site.partition(".")[0] if stem else site)
            yield from self._spelling(stem.encode(), 1 if stem in self.spelt else 3)
        elif kind == "name" and (name := names.read_name(value)):
            self.spelt |= (stems := fields.stems_for(name))
            yield from ([stem] for stem in map(str.encode, stems) if self.may_have(stem))
            loose = [_words(" ".join(name.words)), [w for w in _words(value) if w.decode() not in name.form]]
        self.loose.update(*loose)
        yield from loose

    def _spelling(self, text: bytes, most: int) -> Iterator[tuple[bytes, ...]]:
        """The names that a domain may spell: up to ``most`` of the table's words that make this text."""
        if self.may_have(text):
            yield (text,)
        for n in range(2 if most > 2 else 1, len(text) - 1) if most > 1 else ():
            if self.may_have(text[:n]):
                yield from ((text[:n], *rest) for rest in self._spelling(text[n:], most - 1))

    def _holders(self, words: list[bytes]) -> Array:
        """Each word's number with each record that has it, or nearly if it is loose. Sorted, like entries."""
        at = [n for n, word in enumerate(words) if word in self.loose and _MAY_SLIP.fullmatch(word)]
        wanted = [np.array([_hash(word) << 24 | n for n, word in enumerate(words)], np.int64)]
        for which, hashes in _slips([words[n] for n in at]):
            rows, columns = np.nonzero(self.slots[hashes & SLOTS - 1])
            wanted.append(hashes[rows, columns] << 24 | np.array(at)[which[rows]])
        hashes, numbers = np.divmod(distinct(np.concatenate(wanted)), 1 << 24)
        starts, ends = (self.entries.searchsorted(h.view(np.uint64) << 32) for h in (hashes, hashes + 1))
        runs = np.array([numbers, starts, ends - starts])[:, starts < ends]
        numbers, starts, counts = runs[:, runs[0].argsort()]
        return joined(numbers.repeat(counts) << 32 | self.positions[ranges(starts, counts)])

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
        records = holders[ranges(starts[term], counts[term])] & POSITION
        query, place, lacking = query.repeat(counts[term]), place.repeat(counts[term]), np.zeros(len(records))
        for n in range(terms.shape[1]):
            at = np.flatnonzero((place != n) & (lengths[query] > n))
            wanted = terms[query[at], n] << 32 | records[at]
            lacking[at] += weights[query[at], n] * (
                holders.take(holders.searchsorted(wanted), mode="clip") != wanted
            )
            close = lacking <= spare[query]
            query, place, records, lacking = query[close], place[close], records[close], lacking[close]
        # The closest, and of those the ones with the least besides.
        at = np.unique(query << 32 | records, return_index=True)[1]
        at = at[np.lexsort((self.lengths[records[at]], lacking[at], query[at]))]
        at = at[np.arange(len(at)) - query[at].searchsorted(query[at]) < MOST]
        return list(np.array([query[at], records[at]]).T.tolist())


def _words(text: str) -> list[bytes]:
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()
    return text.encode(errors="replace").lower().translate(_SIGNS, b"'").split()


def _hash(word: bytes) -> int:
    """The sum of each letter times its place's value. So a slip's hash follows from the word's."""
    return int.from_bytes(word, "little") % PRIME


def _slips(words: list[bytes]) -> Iterator[tuple[Array, Array]]:
    """For each place: which words reach it, and for each of those the hashes of all slips there."""
    letters = np.array(words, f"S{len(_PLACES)}").view(np.uint8).reshape(-1, len(_PLACES)).astype(np.int64)
    lengths = np.array([len(word) for word in words])
    for n in range(max(lengths, default=-1) + 1):
        which = np.flatnonzero(lengths >= n)
        before = letters[which, :n] @ _PLACES[:n]
        rest, after = letters[which, n:], _PLACES[n:]
        any_letter = before[:, None] + _LETTERS * after[0]
        hashes = [
            any_letter + (rest[:, 1:] @ after[1:])[:, None],  # in place of this one
            any_letter + (rest[:, :-1] @ after[1:])[:, None],  # before this one
            before + rest[:, 1:] @ after[:-1],  # this one left out
            before + rest[:, 1::-1] @ after[:2] + rest[:, 2:] @ after[2:],  # swapped with the next
        ]
        yield which, np.column_stack(hashes) % PRIME

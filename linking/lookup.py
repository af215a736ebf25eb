"""Batched look-ups: which stored records hold the values of some references."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product, repeat
from operator import itemgetter
from typing import Any

from django.db.models import QuerySet

from linking import aliases, bindings, db
from linking.bindings import Bound
from linking.entities import Entity
from linking.index import Pending
from linking.keyset import KeySet
from linking.models import Alias
from linking.rules.matching import NOBODY, Holdings, Record, Reference
from linking.values import Values

# OFFSET 0 keeps the planner to one index probe for each digest. Left alone it scans the whole
# table whenever its statistics are stale, as they are all through a first import.
HOLDERS = """
SELECT n, record, kind FROM unnest(%s::uuid[]) WITH ORDINALITY AS wanted (digest, n), LATERAL (
    SELECT record, '' AS kind FROM linking_keyentry WHERE digest = wanted.digest
    UNION ALL SELECT record, kind FROM linking_alias
    WHERE digest = wanted.digest AND EXISTS (SELECT FROM linking_alias) OFFSET 0
) AS holders
"""

MANY = 1000  # values, which are worth first asking whether there is any record
STORED = ""
UNHELD: Any = NOBODY  # one frozen set for all values that no record holds

Hit = tuple[int, str, Any, str]
"""A key, its value, a record that holds it, and the kind of alias by which it does, if any."""


@dataclass
class Found:
    """The records that look-ups have come across."""

    holders: list[dict[str, set[Record]]]
    records: dict[Any, Values] = field(default_factory=dict)
    hidden: set[Any] = field(default_factory=set)
    by_alias: dict[tuple[int, str, Any], str] = field(default_factory=dict)  # key, value, record: its kind
    ids: dict[Any, list[Bound]] = field(default_factory=dict)  # in feeds, by record


class Finder:
    """Looks records up by a key set, and reads ``fields`` of each.

    The index must be in sync, or ``pending`` must stand in for its queue.
    ``visible`` hides more records than the entity does, such as those that a user may not see.
    ``gone`` are the digests of the feed ids that a snapshot lacks.
    """

    def __init__(
        self,
        keys: KeySet,
        fields: Iterable[str] = (),
        *,
        pending: Pending | None = None,
        visible: QuerySet[Any] | None = None,
        gone: Collection[str] = (),
    ) -> None:
        self.keys = keys
        self.entity = keys.entity
        self.fields = list(dict.fromkeys([*keys.fields, *keys.entity.key_fields, *fields]))
        self.pending = pending or Pending()
        self.visible = visible
        self.gone = gone
        self.feeds = [n for n, key in enumerate(keys.keys) if key.is_feed_id]
        self.found = Found([{} for _ in keys.keys])
        self._replaced: dict[tuple[int, str], Bound] = {}  # feed ids that a newer id has taken over from

    def holdings(self, references: Collection[Reference]) -> Holdings:
        """What matching needs to know. Values that were looked up before cost no query."""
        known = self.found.holders
        wanted = [{r[n] for r in references}.difference(known[n], [None]) for n in range(len(known))]
        self.look_up([(n, value) for n, values in enumerate(wanted) for value in values if value])
        if self.feeds:
            self.read_ids(self.found.records)
            # Retiring may hide a record, and its id must still bring it back.
            for n, pk in product(self.feeds, list(self.found.hidden)):
                if any(one.retired and pk in known[n].get(one.name, ()) for one in self.found.ids[pk]):
                    self.found.hidden.discard(pk)
        return Holdings(known, cache(self._stores), self.found.hidden)

    def read_ids(self, pks: Iterable[Any]) -> None:
        """Load these records' ids in all feeds."""
        if pks := set(pks).difference(self.found.ids):
            self.found.ids.update({pk: [] for pk in pks} | bindings.feed_ids(self.entity, pks))

    def _stores(self, pk: Any) -> Reference:
        """A record's own values. An id that is retired or missing leaves it free for another."""
        values = list(self.keys.reference(self.found.records[pk]))
        for n in self.feeds:
            ids = (one for one in self.found.ids[pk] if one.digest == self.keys.digest(n, one.name))
            values[n] = next(
                (one.name for one in ids if not one.retired and one.digest not in self.gone), None
            )
        return tuple(values)

    def fetch(self, pks: Iterable[Any]) -> dict[Any, Any]:
        """Read records by id, following merges. Maps each id that still leads to one in this scope."""
        pks = set(pks)
        self._read(pks)
        now = {pk: pk for pk in pks if pk in self.found.records}
        if len(now) < len(pks):
            moved = aliases.survivors(self.entity, pks.difference(now))
            self._read(moved.values())
            now.update({old: new for old, new in moved.items() if new in self.found.records})
        return now

    def _in_index(self, wanted: Sequence[tuple[int, str]]) -> list[Hit]:
        to_pk, queued, digests = self.entity.to_pk, self.pending.records, self.keys.digests(wanted)
        rows = db.execute(HOLDERS, ["{" + ",".join(digests) + "}"]) if wanted else ()
        hits = [wanted[n - 1] + (to_pk(pk), kind) for n, pk, kind in rows if kind or pk not in queued]
        if waiting := self.pending.holders:
            pairs = zip(wanted, digests, strict=True)
            hits += [(*pair, to_pk(pk), STORED) for pair, one in pairs for pk in waiting.get(one, ())]
        return hits

    def hits(self, wanted: Sequence[tuple[int, str]]) -> list[Hit]:
        """For pairs of key and value. The records are not read, and may be gone."""
        keys = self.keys.keys
        hits = self._in_index([pair for pair in wanted if keys[pair[0]].indexed])
        for n, key in enumerate(keys):
            if not key.indexed and (values := {value for by, value in wanted if by == n}):
                found = self._in_feed(n, values) if n in self.feeds else self._in_table(n, values)
                hits += [(n, value, pk, STORED) for value, pk in found]
        return hits

    def look_up(self, wanted: list[tuple[int, str]]) -> None:
        """Find the holders of these pairs of key and value, and read them."""
        is_empty = len(wanted) >= MANY and not db.rows_of(self.entity.model).exists()
        hits, holders = [] if is_empty else self.hits(wanted), self.found.holders
        now = self.fetch(map(itemgetter(2), hits))
        for n, value in wanted:
            holders[n][value] = UNHELD
        for n, value, _, _ in hits:
            holders[n][value] = set()
        if self._replaced:
            asked = set(wanted)
            hits = [h for h in hits if h[2] in now and not self._has_given_way(h[0], h[1], now[h[2]], asked)]
        others = []
        for n, value, pk, kind in hits:
            if pk in now:
                if kind or (now[pk] != pk and n not in self.feeds):
                    others.append((n, value, now[pk], kind if now[pk] == pk else Alias.Kind.MERGE, kind))
                else:
                    holders[n][value].add(now[pk])
        stored = {(n, value) for n, value, *_ in others if holders[n][value]}
        for n, value, pk, kind, first_kind in others:
            if pk not in holders[n][value] and not (first_kind == Alias.Kind.RENAME and (n, value) in stored):
                holders[n][value].add(pk)
                self.found.by_alias[n, value, pk] = kind

    def _in_feed(self, n: int, ids: set[str]) -> Iterable[tuple[str, Any]]:
        found = bindings.look_up(self.keys.digests(zip(repeat(n), ids)))
        latest = {one.name: one for one in found}
        self._replaced.update({(n, name): one for name, one in latest.items() if not one.certain})
        return [(name, self.entity.to_pk(one.record)) for name, one in latest.items()]

    def _has_given_way(self, n: int, name: str, pk: Any, wanted: Collection[tuple[int, str]]) -> bool:
        """Whether another id has taken this id's record, and is in use. Then they are two records."""
        if (n, name) not in self._replaced:
            return False
        self.read_ids([pk])
        others = (
            one for one in self.found.ids[pk] if one.feed == self._replaced[n, name].feed and one.certain
        )
        return any((n, one.name) in wanted or not (one.retired or one.digest in self.gone) for one in others)

    def _in_table(self, n: int, values: set[str]) -> list[tuple[str, Any]]:
        key = self.keys.keys[n]
        if key.fields == [self.entity.model._meta.pk.name]:
            return [(value, self.entity.to_pk(value)) for value in values]
        rows = db.rows_of(self.entity.model).filter(self.keys.in_scope).order_by()
        for name, texts in zip(key.fields, zip(*map(key.split, values), strict=True), strict=True):
            rows = db.filter_in(rows, name, map(self.entity.get_field(name).to_python, set(texts)))
        found = ((key.value(row), row["pk"]) for row in rows.values("pk", *key.fields))
        return [(value, pk) for value, pk in found if value in values]

    def _read(self, pks: Iterable[Any]) -> None:
        pks = set(pks).difference(self.found.records)
        if not pks:
            return
        rows = db.filter_in(db.rows_of(self.entity.model), "pk", pks).filter(self.keys.in_scope).order_by()
        fields = self.fields
        found = list(rows.values_list(*fields, "pk"))
        read = dict(zip(map(itemgetter(-1), found), map(dict, map(zip, repeat(fields), found)), strict=True))
        self.found.records.update(read)
        for allowed in (self.entity.get_queryset(), self.visible):
            if read and allowed is not None and (allowed.query.where or allowed.query.is_empty()):
                shown = db.filter_in(allowed.using(db.alias()).order_by(), "pk", read)
                self.found.hidden.update(read.keys() - set(shown.values_list("pk", flat=True)))


def not_hidden(entity: Entity, pks: list[Any]) -> set[Any]:
    """Those of the records that the entity's queryset has."""
    rows = entity.get_queryset().using(db.alias()).order_by()
    return set(db.filter_in(rows, "pk", pks).values_list("pk", flat=True))

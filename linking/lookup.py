"""Batched look-ups: which stored records hold the values of some references."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import repeat
from operator import itemgetter
from typing import Any

from django.db.models import QuerySet

from linking import aliases, db
from linking.index import Pending
from linking.index.entries import by_pk
from linking.keyset import KeySet
from linking.matching import Holdings, Record, Reference
from linking.models import Alias
from linking.values import Values

# OFFSET 0 keeps the planner to one index probe for each digest. Left alone it scans the whole
# table whenever its statistics are stale, as they are all through a first import.
HOLDERS = """
SELECT n, record, kind FROM unnest(%s::uuid[]) WITH ORDINALITY AS wanted (digest, n), LATERAL (
    SELECT record, '' AS kind FROM linking_keyentry WHERE digest = wanted.digest
    UNION ALL SELECT record, kind FROM linking_alias WHERE digest = wanted.digest OFFSET 0
) AS holders
"""

STORED = ""


@dataclass
class Found:
    """The records that look-ups have come across."""

    holders: list[dict[str, set[Record]]]
    records: dict[Any, Values] = field(default_factory=dict)
    hidden: set[Any] = field(default_factory=set)
    by_alias: dict[tuple[int, str, Any], str] = field(default_factory=dict)  # key, value, record: its kind


class Finder:
    """Looks records up by a key set, and reads ``fields`` of each.

    With ``lock`` it locks what it finds, and the index must be in sync. Without, ``pending`` stands
    in for the queue. ``visible`` hides more records than the entity does, such as a user's may not see.
    """

    def __init__(
        self,
        keys: KeySet,
        fields: Iterable[str] = (),
        *,
        lock: bool = False,
        pending: Pending | None = None,
        visible: QuerySet[Any] | None = None,
    ) -> None:
        self.keys = keys
        self.entity = keys.entity
        self.fields = list(dict.fromkeys([*keys.fields, *keys.entity.key_fields, *fields]))
        self.lock = lock
        self.pending = pending or Pending()
        self.visible = visible
        self.found = Found([{} for _ in keys.keys])

    def holdings(self, references: Collection[Reference]) -> Holdings:
        """What matching needs to know. Values that were looked up before cost no query."""
        known = self.found.holders
        wanted = [{r[n] for r in references}.difference(known[n], [None]) for n in range(len(known))]
        self._look_up([(n, value) for n, values in enumerate(wanted) for value in values if value])
        records, reference = self.found.records, self.keys.reference
        return Holdings(known, cache(lambda pk: reference(records[pk])), self.found.hidden)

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

    def forget(self, changed: Mapping[Any, Values | None] | None) -> None:
        """Drop what is known of these records, and of the values they had and have. None drops all."""
        found = self.found
        if changed is None or found.by_alias:
            self.found = Found([{} for _ in self.keys.keys])
            return
        for pk, now in changed.items():
            found.hidden.discard(pk)
            for values in (found.records.pop(pk, None), now):
                for n, value in enumerate(self.keys.reference(values or {})):
                    found.holders[n].pop(value or "", None)

    def hits(self, digests: Sequence[str]) -> list[tuple[int, Any, str]]:
        """Position in ``digests``, record and kind of alias. The records are not read, and may be gone."""
        if not digests:
            return []
        to_pk, queued = self.entity.to_pk, self.pending.records
        rows = db.execute(HOLDERS, ["{" + ",".join(digests) + "}"])
        hits = [(n - 1, to_pk(record), kind) for n, record, kind in rows if kind or record not in queued]
        if waiting := self.pending.holders:
            hits += [(n, to_pk(r), STORED) for n, value in enumerate(digests) for r in waiting.get(value, ())]
        return hits

    def hits_for(self, wanted: Sequence[tuple[int, str]]) -> list[tuple[int, str, Any, str]]:
        """Key, value, record and kind of alias, for pairs of key and value."""
        keys = self.keys.keys
        indexed = [pair for pair in wanted if keys[pair[0]].indexed]
        digests = [self.keys.digest(n, value) for n, value in indexed]
        hits = [(*indexed[position], pk, kind) for position, pk, kind in self.hits(digests)]
        for n, key in enumerate(keys):
            if not key.indexed and (values := {value for by, value in wanted if by == n}):
                hits += [(n, value, pk, STORED) for value, pk in self._in_table(n, values)]
        return hits

    def _look_up(self, wanted: list[tuple[int, str]]) -> None:
        hits, holders = self.hits_for(wanted), self.found.holders
        now = self.fetch(pk for _, _, pk, _ in hits)
        for n, value in wanted:
            holders[n][value] = set()
        others = []
        for n, value, pk, kind in hits:
            if pk in now:
                if kind or now[pk] != pk:
                    others.append((n, value, now[pk], kind if now[pk] == pk else Alias.Kind.MERGE, kind))
                else:
                    holders[n][value].add(pk)
        stored = {(n, value) for n, value, *_ in others if holders[n][value]}
        for n, value, pk, kind, first_kind in others:
            if pk not in holders[n][value] and not (first_kind == Alias.Kind.RENAME and (n, value) in stored):
                holders[n][value].add(pk)
                self.found.by_alias[n, value, pk] = kind

    def _in_table(self, n: int, values: set[str]) -> list[tuple[str, Any]]:
        key = self.keys.keys[n]
        if key.fields == [self.entity.model._meta.pk.name]:
            return [(value, self.entity.to_pk(value)) for value in values]
        rows = db.rows_of(self.entity.model).filter(**self.keys.scope_values()).order_by()
        for name, texts in zip(key.fields, zip(*map(key.split, values), strict=True), strict=True):
            rows = db.having(rows, name, map(self.entity.get_field(name).to_python, set(texts)))
        found = ((key.value(row), row["pk"]) for row in rows.values("pk", *key.fields))
        return [(value, pk) for value, pk in found if value in values]

    def _read(self, pks: Iterable[Any]) -> None:
        pks = set(pks).difference(self.found.records)
        if not pks:
            return
        rows = db.having(db.rows_of(self.entity.model), "pk", pks).filter(**self.keys.scope_values())
        if self.lock:
            # In key order, and weakly enough to let others insert rows that point at these.
            rows = rows.select_for_update(no_key=True).order_by(*by_pk(self.entity))
        fields = self.fields
        found = list(rows.values_list(*fields, "pk"))
        read = dict(zip(map(itemgetter(-1), found), map(dict, map(zip, repeat(fields), found)), strict=True))
        self.found.records.update(read)
        for allowed in (self.entity.get_queryset(), self.visible):
            if read and allowed is not None and (allowed.query.where or allowed.query.is_empty()):
                shown = db.having(allowed.using(db.alias()).order_by(), "pk", read)
                self.found.hidden.update(read.keys() - set(shown.values_list("pk", flat=True)))

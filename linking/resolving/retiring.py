"""A feed's ids: the rows that are as they were last time, and the records that a snapshot retires."""

import json
from array import array
from collections.abc import Collection, Sequence
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np

from linking import aliases, bindings, db
from linking.bindings import COLUMNS, LATEST, Bound
from linking.entities import Entity
from linking.history import journal
from linking.models import FeedState
from linking.resolving.applied import Applied
from linking.resolving.context import Context
from linking.tables.behaviour import together
from linking.values import dump

WHOLE = ""  # among the fields of a retirement: the record itself is retired, not just one of its ids
LIVE = f"entity = %s AND feed = %s AND kind = 'feed' AND retired = '' AND {LATEST}"


class Ids:
    """Which of a feed's ids a file has. It is read without the lock, before any row is planned.

    A feed may have millions, so they are kept in arrays, by the ids of their bindings.
    """

    def __init__(self, feed: FeedState, entity: Entity) -> None:
        self.feed, self.entity = feed, entity
        self.present = array("q")
        ours = db.rows_of(entity.model).filter(entity.in_scope(feed.scope)).order_by().values("pk")
        query, self._scope = ours.query.get_compiler(db.alias()).as_sql()
        self._records = f"SELECT pk::text AS id FROM ({query}) AS ours (pk)"
        self._hashes = self._ids = np.zeros(0, np.int64)
        self._is_seen = np.zeros(0, bool)

    def load(self) -> int:
        """Read the live ids, and return how many there are. A row whose record is gone has no hash."""
        # Packed, and in parts since the driver copies each several times.
        query = (
            "SELECT string_agg(int8send(coalesce(CASE WHEN t.id IS NOT NULL THEN cells END, 0))"
            " || int8send(b.id), '')"
            f" FROM linking_binding AS b LEFT JOIN ({self._records}) AS t ON t.id = b.record"
            f" WHERE {LIVE} GROUP BY b.id / 50000"
        )
        params = [*self._scope, self.entity.label, self.feed.pk]
        parts = (np.frombuffer(data, ">i8") for (data,) in db.execute(query, params))
        hashes, ids = np.concatenate([self._ids, *parts], dtype=np.int64).reshape(-1, 2).T
        order = hashes.argsort()
        self._hashes, self._ids, self._is_seen = hashes[order], ids[order], np.zeros(len(ids), bool)
        return len(ids)

    def unchanged(self, hashes: Sequence[int | None]) -> list[int]:
        """For each row that is as it was last time, and the first like it: its binding. Otherwise 0."""
        if not len(self._hashes):
            return []
        given = np.array([one or 0 for one in hashes], np.int64)
        at = np.searchsorted(self._hashes, given).clip(max=len(self._hashes) - 1)
        is_first = np.zeros(len(given), bool)
        is_first[np.unique(given, return_index=True)[1]] = True
        is_unchanged = is_first & (given != 0) & (self._hashes[at] == given) & ~self._is_seen[at]
        self._is_seen[at[is_unchanged]] = True
        return list(np.where(is_unchanged, self._ids[at], 0).tolist())

    def missing(self) -> list[Bound]:
        """The ids that the feed has had so far, and that the file lacks."""
        live, self._hashes, self._ids = self._ids, np.zeros(0, np.int64), np.zeros(0, np.int64)
        absent = db.array(live[~np.isin(live, self.present)].tolist())
        found = db.execute(f"SELECT {COLUMNS} FROM linking_binding WHERE id = ANY(%s::bigint[])", [absent])
        return list(map(Bound.read, found))

    def unsettled(self, names: Collection[str]) -> list[Bound]:
        """Ids that went earlier without these fields being set, as when another id kept their record."""
        has_all = " AND ".join(["strpos(retired, %s) > 0"] * (len(names) + 1))
        query = (
            f"SELECT {COLUMNS} FROM linking_binding AS b WHERE entity = %s AND feed = %s AND retired <> ''"
            f" AND certain AND NOT ({has_all}) AND {LATEST} AND record IN ({self._records})"
        )
        marks = [f"{json.dumps(name)}: [" for name in (WHOLE, *names)]
        params = [self.entity.label, self.feed.pk, *marks, *self._scope]
        found = list(map(Bound.read, db.execute(query, params)))
        return list(compress(found, ~np.isin([one.id for one in found], self.present))) if found else []

    def count(self) -> int:
        """How many records the feed has."""
        query = f"SELECT count(DISTINCT record) FROM linking_binding AS b WHERE {LIVE}"
        return int(db.execute(query, [self.entity.label, self.feed.pk])[0][0])


class Leaving(NamedTuple):
    """``records`` have no id left in the feed. ``ids`` are all that go, by record."""

    ids: dict[Any, list[Bound]]
    records: list[Any]
    shared: set[Any]  # those of the records that another feed still gives


def leaving(context: Context, missing: Collection[Bound], staying: Collection[Any] = ()) -> Leaving:
    """What follows from some ids being missing, as things stand now. ``staying`` have got a new id."""
    feed, entity, wanted = cast("FeedState", context.feed), context.root.entity, {WHOLE, *context.retire}
    gone = {one.id for one in missing}
    pks = set(aliases.survivors(entity, {one.record for one in missing}).values())
    if entity.scope:  # one that has moved to another tenant is no longer this feed's to touch
        ours = db.rows_of(entity.model).filter(context.root.keyset.in_scope)
        pks = set(db.filter_in(ours, "pk", pks).values_list("pk", flat=True))
    all_ids = bindings.feed_ids(entity, pks)
    ids = {pk: going for pk, found in all_ids.items() if (going := [one for one in found if one.id in gone])}
    live = {pk: {one.feed for one in all_ids[pk] if not one.retired and one.id not in gone} for pk in ids}

    def goes(pk: Any) -> bool:
        earlier = (json.loads(one.retired) for one in all_ids[pk] if one.retired and one.feed == feed.pk)
        return feed.pk not in live[pk] and pk not in staying and not any(map(wanted.issubset, earlier))

    records = sorted(filter(goes, ids))
    ids = {pk: some for pk, some in ids.items() if goes(pk) or not all(one.retired for one in some)}
    return Leaving(ids, records, {pk for pk in records if live[pk]})


def note_retired(applied: Applied, going: Leaving) -> None:
    """Mark the ids as gone, with what the plan's retirements have replaced."""
    context, rulings = applied.plan.context, applied.plan.rulings
    entity, retired = context.root.entity, {}
    failed = {applied.plan.identities.record_of(a.claims[0]) for a in applied.plan.actions if not a.stored}
    for action in (action for action in applied.plan.actions if action.stored):
        sides: dict[str, Any] = {WHOLE: [None, None]}
        for name in (part for given in context.retire for part in together(entity.model, given)):
            field, old = entity.get_field(name), (action.stored or {})[name]
            earlier = (json.loads(one.retired) for one in rulings.ids_of(action.record) if one.retired)
            before = next((one[name][0] for one in earlier if name in one), dump(field, old))
            sides[name] = [before, dump(field, context.retire.get(name, old))]
        retired[action.record] = json.dumps(sides)
    mark_gone(entity, {pk: ids for pk, ids in going.ids.items() if pk not in failed}, context.cause, retired)


def as_retirement(entity: Entity, change: journal.Change) -> str:
    """For ``mark_gone``: what a soft deletion has replaced, and the record gets back if its id returns."""
    fields = (one for one in map(entity.get_field, change.after) if not getattr(one, "auto_now", False))
    sides = {f.name: [dump(f, side[f.name]) for side in (change.before or {}, change.after)] for f in fields}
    return json.dumps({WHOLE: [None, None], **sides})


def mark_gone(entity: Entity, ids: dict[Any, list[Bound]], cause: str, retired: dict[Any, str]) -> None:
    marks = ((one, retired.get(pk, "{}")) for pk, some in ids.items() for one in some)
    versions = [one._replace(retired=mark, cause=cause) for one, mark in marks if one.retired != mark]
    bindings.save(entity, versions)

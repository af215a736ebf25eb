"""Which rows go into which chunk.

Chunk size must never change a result. So rows that may be one record share a chunk however far
apart they are, and a row comes no earlier than the rows that its links may find. A row that wants
another record's unique value is put off, since a later row or a retirement may free it. So is one that
deletes a record which a later row may link to.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from importer.conf import setting
from importer.rows import Batch, Row
from importer.runs.job import Job
from importer.runs.lines import rows_at_once
from linking.resolving.grouping import Grouping, group_links
from linking.resolving.plans import Action, Plan
from linking.rules.graphs import needs_first
from linking.spool import Spool

ROWS, KEYS = "rows", "keys"  # the spool's lanes; the second holds just what grouping needs
FIRST, DELETING, LATER, LAST = "first", "deleting", "later", "last"  # and those of the chunks
LARGE_GROUP = 10_000  # claims of links


class Schedule:
    """Is given a job's batches, and gives its rows back chunk by chunk."""

    def __init__(self, job: Job, spool: Spool) -> None:
        self.job, self.spool, self.context = job, spool, job.context
        self.indexes = array("q")
        self.clusters: dict[int, list[int]] = {}
        # Row and claim, for each link to the rows' own entity, in the order of the rows.
        self.needers, self.needs = array("q"), array("q")
        self.later: set[int] = set()  # the rows that are put off
        self._deleting: set[int] = set()  # and those whose deletions are
        self._wanted: dict[Hashable, int] = {}  # their unique values, each with the last leader to want it
        self._holders: dict[int, set[Any]] = defaultdict(set)  # by their leaders: the records in their way
        self._rivals: dict[int, set[int]] = defaultdict(set)  # and the leaders that wanted a value before
        self._leaders: dict[Any, int] = {}  # by their own records

    def add(self, batch: Batch) -> None:
        self.indexes.extend(batch.indexes)
        keys = {name: batch.more.get(name, ()) for name in ("reference", "fingerprint")}
        level = self.context.root
        has_more = level.key_links or self.context.is_self_linked or any(key.further for key in level.keys)
        values = {
            name: column for name, column in batch.values.items() if has_more and name in level.key_fields
        }
        is_tree = not (batch.more.get("data") or batch.more.get("problems"))  # the site's code makes those
        is_text = set(map(type, batch.column("cells")[0])) == {str}  # objects are quicker with pickle's memo
        self.spool.add(ROWS, [batch], is_tree=is_tree and is_text)
        self.spool.add(
            KEYS,
            [Batch(batch.file, batch.indexes, batch.numbers, values, batch.links if has_more else {}, keys)],
            is_tree=is_tree,
        )

    def group(self) -> None:
        """It reads the database, so that ``chunks`` need not."""
        job, context = self.job, self.context
        grouping = group_links(context, job.resolver.cache)
        if context.is_self_linked or not job.inserts:
            for batch in self.spool.items(KEYS):
                self._connect(grouping, batch)
        self.clusters = grouping.finish()

    def _connect(self, grouping: Grouping, batch: Batch) -> None:
        if not batch.links and not batch.values:
            grouping.add_references(batch.indexes, batch.column("reference"), batch.column("fingerprint"))
            return
        rows = list(batch.rows(self.context))
        grouping.add_claims(batch.indexes, rows)
        if not self.context.is_self_linked:
            return
        for row in rows:
            for claim in (claim for claim in row.below() if claim.level.keyset is row.level.keyset):
                self.needers.append(row.number)
                self.needs.append(claim.number)

    def chunks(self, lane: Hashable = FIRST) -> Iterator[list[Row]]:
        if self.needs or any(node >= 0 for node in self.clusters):
            yield from self._in_order(self.indexes, lane)
            return
        size = self._size()
        rows = chain.from_iterable(batch.rows(self.context) for batch in self.spool.items(ROWS))
        while chunk := list(islice(rows, size)):
            yield chunk

    def put_off(self, plan: Plan) -> Plan:
        """The plan without the rows that want a record's unique value, or depend on one that does."""
        if self.job.inserts or self.job.hooks.finds:  # nothing is freed, or the hook counts on the order
            return plan
        for action in plan.actions:
            # A value goes to the first row that wants it, even if that has to wait.
            if any(wish.holder is not None or wish.key in self._wanted for wish in action.wishes):
                leader, keys = self._leader_of(action), [wish.key for wish in action.wishes if wish.key]
                self._holders[leader].update(wish.holder for wish in action.wishes)
                self._rivals[leader].update(self._wanted.get(key, leader) for key in keys)
                self._wanted.update(dict.fromkeys(keys, leader))
        if not self._holders:
            return plan
        waiting, now = self._depending(self._holders, map(self._leader_of, plan.actions)), []
        for action in plan.actions:
            if (leader := self._leader_of(action)) in waiting:
                self.later.update(row.number for row in action.claims)
                self._holders.setdefault(leader, set())
                self._leaders.update({action.record: leader} if action.stored else {})
            else:
                now.append(action)
        return plan.revised(now)

    def put_off_deletions(self, plan: Plan, doomed: list[Action]) -> tuple[Plan, list[Action]]:
        """Both without the rows that delete a record, if links may yet come to point at it."""
        if not (doomed and self.needs) or self.job.hooks.finds:
            return plan, doomed
        self._deleting.update(row.number for action in doomed for row in action.claims)
        return plan.revised(a for a in plan.actions if a.claims[0].number not in self._deleting), []

    def deleting_chunks(self) -> Iterator[list[Row]]:
        return self._in_order(sorted(self._deleting), DELETING)

    def later_chunks(self, leaving: Collection[Any]) -> tuple[Iterator[list[Row]], Iterator[list[Row]]]:
        """The rows that were put off: those that can be stored before these records leave, and the rest."""
        blocked = {leader for leader, holders in self._holders.items() if not holders.isdisjoint(leaving)}
        waiting = self._depending(blocked, self._holders)
        last = {row for row in self.later if self._leader(row) in waiting}
        return self._in_order(sorted(self.later - last), LATER), self._in_order(sorted(last), LAST)

    def _depending(self, first: Collection[int], leaders: Iterable[int]) -> set[int]:
        """Of the leaders, those that are among the ``first`` or need one of them, directly or not."""
        needers, found = defaultdict(list), set[int]()
        for leader in leaders:
            for other in (leader, *self._needed_by(leader)):
                needers[other].append(leader)
        for start in [leader for leader in needers if leader in first]:
            list(needs_first(start, needers.__getitem__, found))
        return found

    def _in_order(self, indexes: Sequence[int], lane: Hashable) -> Iterator[list[Row]]:
        if not indexes:
            return
        chunk_of, wanted = self._assign(indexes), _Seen(max(self.indexes) + 1)
        for index in indexes:
            wanted.add(index)
        numbers = set[int]()
        for batch in self.spool.items(ROWS):
            shares = defaultdict(list)
            for at, index in enumerate(batch.indexes):
                if wanted[index]:
                    shares[chunk_of[index]].append(at)
            for number, share in shares.items():
                self.spool.add((lane, number), [batch if len(share) == len(batch) else batch.take(share)])
            numbers.update(shares)
        for number in sorted(numbers):
            chunk = [row for batch in self.spool.items((lane, number)) for row in batch.rows(self.context)]
            yield sorted(chunk, key=lambda row: row.number)

    def note_groups(self, rows: Iterable[Row]) -> None:
        """Tell the resolver which claims of links these rows are connected with."""
        cache, claims = self.job.resolver.cache, self.context.claims
        if self.needs:
            for row in rows:
                if (cluster := self.clusters.get(row.number)) and cluster[0] < 0:
                    cache.groups[row] = cache.groups[claims[~cluster[0]]]

    def _size(self) -> int:
        if self.job.hooks.finds:  # such a hook must see the records that earlier rows created
            return 1
        # Each chunk settles its links' groups whole, so many small chunks would take quadratic time.
        largest = max(map(len, self.job.resolver.cache.groups.values()), default=0)
        return rows_at_once(self.job, max(setting("CHUNK_SIZE"), largest if largest > LARGE_GROUP else 0))

    def _assign(self, indexes: Sequence[int]) -> Sequence[int]:
        """The chunk of each of these rows."""
        size, count = self._size(), max(self.indexes) + 1
        chunk_of, seen = array("I", bytes(4 * count)), _Seen(count)
        chunk = filled = 0
        may_cut = True
        if self.needs and any(map(int.__gt__, self.needers, self.needers[1:])):
            pairs = sorted(zip(self.needers, self.needs, strict=True))
            self.needers, self.needs = (array("q", column) for column in zip(*pairs, strict=True))
        for index in indexes:
            leaders: Iterable[tuple[int, bool]] = [(index, True)]
            if self.needs or self.later or index in self.clusters:
                leaders = needs_first(self._leader(index), self._needed_by, seen)
            for leader, is_whole in leaders:
                rows = self._rows_with(leader)
                if may_cut and filled and filled + len(rows) > size:
                    chunk, filled = chunk + 1, 0
                for row in rows:
                    chunk_of[row] = chunk
                filled, may_cut = filled + len(rows), is_whole
        return chunk_of

    def _leader(self, node: int) -> int:
        """One row of the node's cluster; negative if it has none."""
        cluster = self.clusters.get(node)
        return cluster[-1] if cluster else node

    def _leader_of(self, action: Action) -> int:
        return self._leader(action.claims[0].number)

    def _rows_with(self, leader: int) -> list[int]:
        return [node for node in self.clusters.get(leader, (leader,)) if node >= 0]

    def _needed_by(self, leader: int) -> Iterator[int]:
        if leader in self._holders:
            givers = (self._leaders[pk] for pk in self._holders[leader] if pk in self._leaders)
            yield from sorted({*givers, *self._rivals[leader]})
        for row in self._rows_with(leader) if self.needs else ():
            for number in self.needs[bisect_left(self.needers, row) : bisect_right(self.needers, row)]:
                if (other := self._leader(~number)) >= 0:
                    yield other


class _Seen(bytearray):
    """A set of row indexes, at a byte each."""

    def add(self, index: int) -> None:
        self[index] = 1

    def __contains__(self, index: object) -> bool:
        return bool(self[index])  # type: ignore[call-overload]

"""Which rows go into which chunk.

Chunk size must never change a result. So rows that may be one record share a chunk however far
apart they are, and a row comes no earlier than the rows that its links to its own model may find.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from importer.pipeline.job import Job
from importer.pipeline.ledger import Ledger
from importer.pipeline.rows import Row
from importer.pipeline.surveying.batch import Batch, by_row
from importer.pipeline.surveying.survey import KEYS, ROWS
from importer.pipeline.tools.graphs import Clusters, needs_first
from importer.pipeline.tools.spool import Spool
from linking import aliases, db
from linking.lookup import Finder
from linking.rules.matching import Reference
from linking.models import Alias

LOOK_UP = 10_000


class Portion(NamedTuple):
    rows: list[Row]
    mentions: set[int]  # of the rows' own entity, connected with these rows


def schedule(job: Job, spool: Spool, count: int, size: int) -> Iterator[Portion]:
    for ledger in job.ledgers.values():
        if ledger is not job.own and (len(ledger.keys.keys) > 1 or job.schema.key_links):
            clusters = Clusters()
            _connect_mentions(ledger, clusters)
            _note_groups(ledger, clusters.find())
    own = _OwnRows(job, spool)
    if not own.clusters and not own.needs:
        rows = chain.from_iterable(batch.rows() for batch in spool.items(ROWS))
        for _ in range(0, count, size):
            yield Portion(list(islice(rows, size)), set())
        return
    chunk_of = own.assign(count, size)
    for batch in spool.items(ROWS):
        shares = defaultdict(list)
        for at, index in enumerate(batch.indexes):
            shares[chunk_of[index]].append(at)
        for chunk, share in shares.items():
            spool.add(chunk, [batch.take(share)])
    for chunk in range(max(chunk_of) + 1):
        portion = [row for batch in spool.items(chunk) for row in batch.rows()]
        yield Portion(portion, own.mentions_with(portion))


def _connect_mentions(ledger: Ledger, clusters: Clusters) -> None:
    """A mention's node is the complement of its number, which keeps it apart from the rows'."""
    finder = Finder(ledger.keys, pending=ledger.pending)
    for start in range(0, len(ledger.mentions), LOOK_UP):
        nodes = [(~mention.number, mention.reference) for mention in ledger.mentions[start : start + LOOK_UP]]
        _connect_by_value(clusters, nodes)
        _connect_by_record(clusters, finder, nodes)


def _connect_by_value(clusters: Clusters, nodes: Iterable[tuple[int, Reference]]) -> None:
    for node, reference in nodes:
        for key, value in enumerate(reference):
            if value is not None:
                clusters.add(node, (key, value))


def _connect_by_record(clusters: Clusters, finder: Finder, nodes: Sequence[tuple[int, Reference]]) -> None:
    """Two references with no value in common can still find one record."""
    asking = defaultdict(list)
    for node, reference in nodes:
        for key, value in enumerate(reference):
            if value is not None:
                asking[key, value].append(node)
    hits = [(asking[key, value][0], pk, kind) for key, value, pk, kind in finder.hits_for(list(asking))]
    _add_hits(clusters, finder, hits)


def _connect_by_fingerprint(clusters: Clusters, finder: Finder, batch: Batch) -> None:
    keyless = [pair for pair in zip(batch.indexes, batch.column("fingerprint"), strict=True) if pair[1]]
    hits = finder.hits([fingerprint for _, fingerprint in keyless])
    _add_hits(clusters, finder, [(keyless[n][0], pk, kind) for n, pk, kind in hits])


def _add_hits(clusters: Clusters, finder: Finder, hits: Sequence[tuple[int, Any, str]]) -> None:
    now = aliases.survivors(finder.entity, {pk for _, pk, kind in hits if kind})
    for node, pk, _ in hits:
        clusters.add(node, ("record", now.get(pk, pk)))


def _note_groups(ledger: Ledger, clusters: dict[int, list[int]]) -> None:
    for node, cluster in clusters.items():
        if node < 0 and ~node not in ledger.groups:
            group = [~other for other in cluster if other < 0]
            ledger.groups.update(dict.fromkeys(group, group))


class _OwnRows:
    def __init__(self, job: Job, spool: Spool) -> None:
        self.job = job
        # Row and mention, for each link to the rows' own model, in the order of the rows.
        self.needers, self.needs = array("q"), array("q")
        clusters = Clusters()
        if job.schema.self_links:
            _connect_mentions(job.own, clusters)
        if job.schema.self_links or not job.inserts:
            self._connect(clusters, spool)
        self.clusters = clusters.find()
        _note_groups(job.own, self.clusters)

    def _connect(self, clusters: Clusters, spool: Spool) -> None:
        job, schema = self.job, self.job.schema
        finder = Finder(job.own.keys, pending=job.own.pending)
        # With one key and no alias, a record has just one value to be found by.
        its_aliases = db.rows_of(Alias).filter(entity=schema.entity.label)
        by_record = len(job.own.keys.keys) > 1 or its_aliases.exists()
        for batch in spool.items(KEYS):
            references = list(zip(batch.indexes, batch.column("reference"), strict=True))
            nodes = [node for node in references if node[1]]
            if schema.key_links:
                nodes = [(index, self._known_part(reference)) for index, reference in nodes]
            _connect_by_value(clusters, nodes)
            if by_record:
                _connect_by_record(clusters, finder, nodes)
                _connect_by_fingerprint(clusters, finder, batch)
            if batch.links:
                links_by_row = by_row(batch.links, len(batch))
                for (index, reference), links in zip(references, links_by_row, strict=True):
                    self._connect_links(clusters, index, reference, links)

    def _known_part(self, reference: Reference) -> Reference:
        """Without the keys that have a link for a part."""
        return tuple(None if self._links_of(n) else value for n, value in enumerate(reference))

    def _links_of(self, key: int) -> list[str]:
        return [r.name for r in self.job.schema.key_links if r.name in self.job.own.keys.keys[key].fields]

    def _connect_links(self, clusters: Clusters, index: int, reference: Reference | None, links: Any) -> None:
        for relation in self.job.schema.self_links:
            for mention in links.get(relation.name, ()):
                self.needers.append(index)
                self.needs.append(mention)
        for key, value in enumerate(reference or ()):
            if value is not None and (names := self._links_of(key)):
                groups = [self._group(name, mention) for name in names for mention in links.get(name, ())]
                clusters.add(index, (key, value, *groups))

    def _group(self, relation: str, mention: int) -> int:
        return self.job.ledger_of(relation).groups.get(mention, (mention,))[0]

    def assign(self, count: int, size: int) -> Sequence[int]:
        """Each row's chunk."""
        chunk_of, seen = array("I", bytes(4 * count)), bytearray(count)
        chunk = filled = 0
        may_cut = True

        def visit(leader: int) -> bool:
            was_new, seen[leader] = not seen[leader], 1
            return was_new

        for index in range(count):
            for leader, is_whole in needs_first(self._leader(index), self._needed_by, visit):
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

    def _rows_with(self, leader: int) -> list[int]:
        return [node for node in self.clusters.get(leader, (leader,)) if node >= 0]

    def _needed_by(self, leader: int) -> Iterator[int]:
        for row in self._rows_with(leader) if self.needs else ():
            for mention in self.needs[bisect_left(self.needers, row) : bisect_right(self.needers, row)]:
                if (other := self._leader(~mention)) >= 0:
                    yield other

    def mentions_with(self, rows: Iterable[Row]) -> set[int]:
        clusters = {id(c): c for row in rows if (c := self.clusters.get(row.index))} if self.needs else {}
        return {~node for cluster in clusters.values() for node in cluster if node < 0}

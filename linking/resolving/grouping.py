"""Which claims may be about one record, and so have to be settled together. It takes no lock.

A row's node is its number. The node of a link's claim is the complement of its number.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress, repeat
from typing import Any

from linking import aliases, bindings, db
from linking.keyset import KeySet
from linking.lookup import Finder
from linking.resolving.claims import Claim, by_level, references_with
from linking.resolving.context import Cache, Context
from linking.resolving.decisions import joined_values
from linking.resolving.remembered import Remembered, remembered
from linking.rules.graphs import Clusters
from linking.rules.matching import Reference

LOOK_UP = 10_000


def group_links(context: Context, cache: Cache) -> "Grouping":
    """Fill ``cache.groups``. Returns the grouping of the root's entity, which is still open for its rows."""
    by_entity, names = defaultdict(list), dict[Claim, int]()
    for claim in context.claims:
        by_entity[claim.level.entity.label].append(claim)
    known = remembered(context.keysets)
    groupings = {
        label: Grouping(context, cache, context.keysets[label], names, known[label])
        for label in context.matching_order
    }
    for label, grouping in groupings.items():
        claims = by_entity[label]
        for start in range(0, len(claims), LOOK_UP):
            some = claims[start : start + LOOK_UP]
            grouping.add_claims([~claim.number for claim in some], some)
        if label != context.root.entity.label or context.root.path:
            grouping.finish()
    return groupings[context.root.entity.label]


class Grouping:
    """Connects one entity's claims that share a key value, or whose values lead to one stored record."""

    def __init__(
        self, context: Context, cache: Cache, keys: KeySet, names: dict[Claim, int], known: Remembered
    ) -> None:
        self.context, self.cache, self.keys = context, cache, keys
        self.finder = Finder(keys, pending=context.pending.get(keys.entity.label))
        self.clusters = Clusters()
        self.names = names  # the same for the claims of links that may be one record
        self.firsts: dict[Any, int] = {}  # a tree's nodes, by their key values
        self.is_tree = any(key.roots for key in keys.keys)
        links = context.links[keys].keys()
        self.plain = [n for n, key in enumerate(keys.keys) if links.isdisjoint(key.fields)]
        self.has_merges = known.merges
        self.joined = joined_values(keys) if keys.entity.lookalikes and known.questions else {}
        # With one key, no alias and no binding, a record has just one value to be found by.
        has_more = (
            len(keys.keys) > 1 or any(key.further for key in keys.keys) or known.aliases or known.merges
        )
        is_bound = keys is context.root.keyset and known.bindings_of_rows
        self.by_record = bool(has_more or is_bound or self.joined) and db.rows_of(keys.entity.model).exists()

    def add_claims(self, nodes: Sequence[int], claims: Sequence[Claim]) -> None:
        references = {claim: claim.reference for claim in claims}
        if self.is_tree:  # one by one: a node's children come before the groups are known
            for node, claim in zip(nodes, claims, strict=True):
                if claim.reference and claim.level.key_links:
                    named = {name: self._name(links[0]) for name, links in claim.key_links() if links}
                    references[claim] = claim.reference_with(named)
                if node < 0:
                    self.names[claim] = self.firsts.setdefault(references[claim], claim.number)
        else:
            for some in by_level(claims):
                references.update(zip(some, references_with(some, self._name), strict=True))
        self.add_references(nodes, list(references.values()), [claim.fingerprint for claim in claims])
        for n, key in enumerate(self.keys.keys):
            further = zip(nodes, claims, strict=True) if key.further else ()
            pairs = [(node, value) for node, claim in further for value in key.values(claim.values)]
            self._connect(n, [node for node, _ in pairs], [value for _, value in pairs])

    def add_references(
        self, nodes: Sequence[int], references: Sequence[Reference | None], fingerprints: Sequence[str | None]
    ) -> None:
        for n, column in enumerate(zip(*filter(None, references), strict=True)):
            self._connect(n, list(compress(compress(nodes, references), column)), list(filter(None, column)))
        if bound := {one: node for node, one in zip(nodes, fingerprints, strict=True) if one}:
            found = [(bound[one.digest], one.record) for one in bindings.look_up(bound) if one.record]
            self._join((node, self.keys.entity.to_pk(record)) for node, record in found)

    def _connect(self, key: int, nodes: list[int], values: list[str]) -> None:
        """Each of the nodes has one of the values for this key."""
        tokens = list(zip(repeat(key), values))
        self.clusters.add_all(zip(nodes, tokens, strict=True))
        if self.joined:
            joined = [(n, *self.joined[t]) for n, t in zip(nodes, tokens, strict=True) if t in self.joined]
            self.clusters.add_all((node, (kind, name)) for node, kind, name in joined if kind != "record")
            self._join((node, pk) for node, kind, pk in joined if kind == "record")
        if self.by_record and values and key in self.plain:
            asking = dict(zip(tokens, nodes, strict=True))
            self._join((asking[key, value], pk) for _, value, pk, _ in self.finder.hits(list(asking)))

    def _join(self, hits: Iterable[tuple[int, Any]]) -> None:
        hits = list(hits)
        now = aliases.survivors(self.keys.entity, {pk for _, pk in hits}) if self.has_merges else {}
        self.clusters.add_all((node, ("record", now.get(pk, pk))) for node, pk in hits)

    def _name(self, claim: Claim) -> str:
        return str(self.names.get(claim, claim.number))

    def finish(self) -> dict[int, list[int]]:
        """Note the groups of the links' claims. Returns each connected node's cluster."""
        clusters, claims = self.clusters.find(), self.context.claims
        for node, cluster in clusters.items():
            if node < 0 and node == cluster[0]:
                group = [claims[~other] for other in reversed(cluster) if other < 0]
                self.cache.groups.update(dict.fromkeys(group, group))
                self.names.update(dict.fromkeys(group, group[0].number))
        return clusters

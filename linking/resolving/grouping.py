"""Which claims may be about one record, and so have to be settled together. It takes no lock.

A row's node is its number. The node of a link's claim is the complement of its number.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress, repeat
from typing import Any, NamedTuple

from linking import aliases, bindings, db
from linking.keyset import KeySet
from linking.lookup import Finder
from linking.resolving.claims import Claim, by_depth, by_level, references_with
from linking.resolving.context import Cache, Context
from linking.resolving.decisions import answered_values
from linking.resolving.identifying import MOST_PARENTS
from linking.resolving.remembered import Remembered, remembered
from linking.rules.graphs import Clusters
from linking.rules.matching import Reference

LOOK_UP = 10_000


class Group(NamedTuple):
    """Claims of links that may be one record."""

    name: str
    records: Collection[Any] = ()  # the stored ones that they may be, if those were looked up


def group_links(context: Context, cache: Cache) -> "Grouping":
    """Fill ``cache.groups``. Returns the grouping of the root's entity, which is still open for its rows."""
    by_entity, groups = defaultdict(list), dict[Claim, Group]()
    for claim in context.claims:
        by_entity[claim.level.entity.label].append(claim)
    known = remembered(context.keysets)
    groupings = {
        label: Grouping(context, cache, context.keysets[label], groups, known[label])
        for label in context.matching_order
    }
    for grouping in reversed(groupings.values()):  # a child is looked up by the record of its parent
        for name, link in context.links[grouping.keys].items():
            groupings[link.entity.label].by_record |= grouping.by_record and name in grouping.keys.fields
    for label, grouping in groupings.items():
        for claims in by_depth(grouping.keys, by_entity[label]):
            grouping.add_links(claims)
    return groupings[context.root.entity.label]


class Grouping:
    """Connects one entity's claims that share a key value, or whose values lead to one stored record."""

    def __init__(
        self, context: Context, cache: Cache, keys: KeySet, groups: dict[Claim, Group], known: Remembered
    ) -> None:
        self.context, self.cache, self.keys, self.groups = context, cache, keys, groups
        self.finder = Finder(keys, pending=context.pending.get(keys.entity.label))
        self.clusters = Clusters()
        self.records: dict[int, set[Any]] = defaultdict(set)  # that the nodes of links lead to
        links = context.links[keys].keys()
        self.plain = [n for n, key in enumerate(keys.keys) if links.isdisjoint(key.fields)]
        self.has_merges = known.merges
        self.answered = defaultdict(list)
        for value, leads_to in answered_values(keys) if known.questions else ():
            self.answered[value].append(leads_to)
        # With one key, no alias and no binding, a record has just one value to be found by.
        has_more = (
            len(keys.keys) > 1 or any(key.further for key in keys.keys) or known.aliases or known.merges
        )
        is_bound = keys is context.root.keyset and known.bindings_of_rows
        self.by_record = (
            bool(has_more or is_bound or self.answered) and db.rows_of(keys.entity.model).exists()
        )

    def add_links(self, claims: list[Claim]) -> None:
        """Connect them, and give each the group that stands for it in the keys of its children."""
        for start in range(0, len(claims), LOOK_UP):
            some = claims[start : start + LOOK_UP]
            self.add_claims([~claim.number for claim in some], some)
        clusters, made = self.finish(), dict[int, Group]()
        for claim in claims if self.records else (claim for claim in claims if ~claim.number in clusters):
            nodes = clusters.get(~claim.number, [~claim.number])
            if nodes[0] not in made:
                records = {pk for node in nodes for pk in self.records.get(node, ())}
                made[nodes[0]] = Group(f"new {~nodes[0]}", records if len(records) <= MOST_PARENTS else ())
            self.groups[claim] = made[nodes[0]]

    def add_claims(self, nodes: Sequence[int], claims: Sequence[Claim]) -> None:
        references = {claim: claim.reference for claim in claims}
        for some in by_level(claims):
            references.update(zip(some, references_with(some, self._name), strict=True))
            if self.by_record:
                self._connect_children(some, dict(zip(claims, nodes, strict=True)))
        self.add_references(nodes, list(references.values()), [claim.fingerprint for claim in claims])
        for n, key in enumerate(self.keys.keys):
            further = zip(nodes, claims, strict=True) if key.further else ()
            pairs = [(node, value) for node, claim in further for value in key.values(claim.values)]
            self._connect(n, [node for node, _ in pairs], [value for _, value in pairs], n in self.plain)

    def _connect_children(self, claims: list[Claim], nodes: Mapping[Claim, int]) -> None:
        """By the key values that they have below each stored record that their links may be."""
        firsts = references_with(claims, lambda link: next(iter(self._parents(link)), None))
        found = list(zip(claims, firsts, strict=True))
        for name in claims[0].level.key_links:
            cells = {claim.links.get(name) for claim in claims}
            several = {cell for cell in cells if cell and len(self._parents(cell[0])) > 1}
            for claim in (claim for claim in claims if claim.links.get(name) in several) if several else ():
                found += [(claim, reference) for reference in claim.references_below(self._parents)]
        for n in set(range(len(self.keys.keys))).difference(self.plain):
            given = [(nodes[claim], value) for claim, reference in found if (value := reference[n])]
            self._connect(n, [node for node, _ in given], [value for _, value in given], True)

    def add_references(
        self, nodes: Sequence[int], references: Sequence[Reference | None], fingerprints: Sequence[str | None]
    ) -> None:
        for n, column in enumerate(zip(*filter(None, references), strict=True)):
            given = list(compress(compress(nodes, references), column))
            self._connect(n, given, list(filter(None, column)), n in self.plain)
        if bound := {one: node for node, one in zip(nodes, fingerprints, strict=True) if one}:
            found = [(bound[one.digest], one.record) for one in bindings.look_up(bound) if one.record]
            self._join((node, self.keys.entity.to_pk(record)) for node, record in found)

    def _connect(self, key: int, nodes: list[int], values: list[str], may_be_stored: bool) -> None:
        """Each of the nodes has one of the values for this key."""
        tokens = list(zip(repeat(key), values))
        self.clusters.add_all(zip(nodes, tokens, strict=True))
        if self.answered:
            led = [(n, *one) for n, t in zip(nodes, tokens, strict=True) for one in self.answered.get(t, ())]
            self.clusters.add_all((node, (kind, name)) for node, kind, name in led if kind != "record")
            self._join((node, pk) for node, kind, pk in led if kind == "record")
        if self.by_record and values and may_be_stored:
            asking = dict(zip(tokens, nodes, strict=True))
            self._join((asking[key, value], pk) for _, value, pk, _ in self.finder.hits(list(asking)))

    def _join(self, hits: Iterable[tuple[int, Any]]) -> None:
        hits = list(hits)
        now = aliases.survivors(self.keys.entity, {pk for _, pk in hits}) if self.has_merges else {}
        self.clusters.add_all((node, ("record", now.get(pk, pk))) for node, pk in hits)
        for node, pk in hits:
            if node < 0:
                self.records[node].add(now.get(pk, pk))

    def _name(self, link: Claim) -> str:
        return self.groups[link].name if link in self.groups else f"new {link.number}"

    def _parents(self, link: Claim) -> Collection[Any]:
        """The ids of the stored records that a link may be. Nothing, if it points at another field."""
        return self.groups[link].records if link in self.groups and link.level.target is None else ()

    def finish(self) -> dict[int, list[int]]:
        """Note the groups of the links' claims. Returns each connected node's cluster."""
        clusters, claims = self.clusters.find(), self.context.claims
        for node, cluster in clusters.items():
            if node < 0 and node == cluster[0]:
                group = [claims[~other] for other in reversed(cluster) if other < 0]
                self.cache.groups.update(dict.fromkeys(group, group))
        return clusters

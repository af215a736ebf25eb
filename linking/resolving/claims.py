"""Claims: what one row says about one record. A row is a tree of them, and levels are the tree's shape."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, TypeAlias

from django.db import models

from linking import sealing
from linking.entities import Entity
from linking.keys import Key, Parts, as_text
from linking.keyset import KeySet, digest
from linking.resolving.problems import Problem
from linking.rules.matching import Reference
from linking.tables.behaviour import has_own_sql
from linking.values import PLAIN, AnyField, Values

Origin: TypeAlias = tuple[int, int]
"""A file's position in its run, and a row's number."""

Links: TypeAlias = Mapping[str, tuple["Claim", ...]]
"""A relation's name to the claims about its targets. A blank cell gives none."""

NO_ROW: Origin = (0, 0)


@dataclass(eq=False)
class Level:
    """One place in a row's tree: its own record, or a link at any depth."""

    model: type[models.Model]  # it may be a proxy of the entity's
    entity: Entity
    keys: list[Key]  # that its claims are matched by
    columns: dict[str, str] = field(default_factory=dict)  # each field that it gives, with its column
    links: dict[str, "Level"] = field(default_factory=dict)  # a tree's parent level has itself here
    path: str = ""  # such as order.customer; blank for a row's own record
    relation: Any = None  # the field that points at it
    on_existing: str = "fill"  # or update, skip, create
    missing: str = "create"  # or hold, reject, blank, skip
    defaults: Values = field(default_factory=dict)
    replace: bool = False
    through_defaults: Values = field(default_factory=dict)
    id_column: str = ""  # of a link that names its record by a feed's id
    gives_code: bool = False  # the primary key that a link gives may be a new record's
    in_file: set[str] = field(default_factory=set)  # the fields and links that the input has a column for
    omitted: set[str] = field(default_factory=set)  # required, but nullable and not in the input
    keyset: KeySet = field(init=False)  # the context sets it: all levels of an entity share one

    @cached_property
    def many(self) -> bool:
        return bool(self.relation and self.relation.many_to_many)

    @cached_property
    def through_fields(self) -> tuple[Any, Any]:
        """The through model's foreign keys: to the owner, and to this level's record."""
        meta = self.relation.remote_field.through._meta
        source, target = self.relation.m2m_field_name(), self.relation.m2m_reverse_field_name()
        return meta.get_field(source), meta.get_field(target)

    @cached_property
    def target(self) -> str | None:
        """The field that is pointed at, if that is not the primary key."""
        pointer = self.through_fields[1] if self.many else self.relation
        return None if not pointer or pointer.target_field.primary_key else str(pointer.target_field.name)

    @cached_property
    def key_names(self) -> frozenset[str]:
        return frozenset(key.name for key in self.keys)

    @cached_property
    def ways(self) -> dict[str, list[Parts]]:
        """For each key, those of its alternatives whose fields it gives."""
        given = {*self.columns, *self.links}
        return {key.name: [parts for parts in key.alternatives if given >= parts.keys()] for key in self.keys}

    @cached_property
    def key_fields(self) -> frozenset[str]:
        return frozenset(name for key in self.keys for name in key.fields)

    @cached_property
    def has_further_values(self) -> bool:
        return any(key.further for key in self.keys)

    @cached_property
    def key_links(self) -> list[str]:
        """The links that are a part of a key."""
        return [name for name in self.links if name in self.key_fields]

    @cached_property
    def key_levels(self) -> set["Level"]:
        """The links, at any depth, that are a part of a key."""
        return {level.links[name] for level in self.walk() for name in level.key_links}

    @cached_property
    def parents(self) -> list[str]:
        """The links to one other record of its own entity, by that record's id."""
        own = (name for name, link in self.links.items() if link.entity.label == self.entity.label)
        return [name for name in own if not self.links[name].many and self.links[name].target is None]

    @cached_property
    def required(self) -> list[str]:
        """The fields that it gives and that a new record must have."""
        given = (name for name in {**self.columns, **self.links} if name not in self.defaults)
        names = [name for name in given if is_required(self.entity.get_field(name))]
        parent = self.entity.parent  # without one, the record would be in no scope
        is_optional = parent and parent.null and parent.name not in (*names, *self.defaults)
        return [*names, parent.name] if parent and is_optional else names

    @cached_property
    def json_fields(self) -> list[str]:
        """Those that it gives. ``==`` will not do for their values."""
        return [
            name for name in self.columns if self.entity.get_field(name).get_internal_type() == "JSONField"
        ]

    @cached_property
    def id_fields(self) -> frozenset[str]:
        """The primary key, and those of the model's parents."""
        return frozenset(field.name for field in self.model._meta.concrete_fields if field.primary_key)

    @cached_property
    def sql_fields(self) -> frozenset[str]:
        """The fields of which only the database can say what they store for a value."""
        fields = self.model._meta.concrete_fields
        return frozenset(field.name for field in fields if has_own_sql(field) or hasattr(field, "range_type"))

    @cached_property
    def has_secrets(self) -> bool:
        """Whether a row may have the value of an encrypted field, here or below."""
        return any(sealing.has_secrets(level.model) for level in self.walk())

    @property
    def noun(self) -> Any:
        return self.entity.model._meta.verbose_name

    def column_of(self, name: str) -> str:
        """The column that feeds a field, or the first that feeds a link."""
        if name in self.columns or name not in self.links:
            return self.columns.get(name, name)
        return next(
            (column for level in self.links[name].walk() for column in level.columns.values()),
            self.links[name].id_column,
        )

    def walk(self) -> Iterator["Level"]:
        """This level, and all below it."""
        yield self
        for level in self.links.values():
            if level is not self:
                yield from level.walk()


@dataclass(slots=True, eq=False)
class Claim:
    """A blank cell is left out of ``values``, unless it is to clear its field: then it is None.

    ``reference`` is final unless a key has a link for a part. Equal claims of links are one object.
    """

    level: Level
    values: Values
    links: Links
    reference: Reference | None  # None: no key has a value
    origin: Origin = NO_ROW
    number: int = -1  # its place among the rows, or among the claims of links
    facts: Mapping[str, Any] | None = None  # what the policies rank it by
    fingerprint: str | None = None  # what its binding is filed under
    problems: Sequence[Problem] = ()
    hash: int | None = None  # of a feed's row
    last: Origin | None = None  # the last row to repeat a link's claim, where a policy asks for it
    spellings: list[str] | None = None  # of a link's cells, for a preview
    _identity: str | None = None
    is_parted: bool = False  # an answer has kept this link apart from others with the same keys

    @property
    def identity(self) -> str:
        """Names its key values alike in every run, whichever records its links are."""
        if self._identity is None:
            keys = self.level.keyset
            given = zip(keys.lasting_names, keys.keys, self.spelt_reference(), strict=True)
            self._identity = json.dumps(
                {name: key.spelling(self.values) or value for name, key, value in given if value is not None}
            )
        return self._identity

    def spelt_reference(self) -> Reference:
        return self.reference_with({name: links[0].identity for name, links in self.key_links() if links})

    def key_links(self) -> Iterator[tuple[str, tuple["Claim", ...]]]:
        return ((name, self.links[name]) for name in self.level.key_links if name in self.links)

    def reference_with(self, linked: Values) -> Reference:
        """Its reference, where ``linked`` stands for the targets of the links in its keys."""
        level = self.level
        if not level.key_links or self.reference is None:
            return self.reference or (None,) * len(level.keyset.keys)
        values = {**self.values, **{name: None for name, links in self.key_links() if not links}, **linked}
        pairs = zip(level.keyset.keys, self.reference, strict=True)
        return tuple([value and (value if key.is_feed_id else key.value(values)) for key, value in pairs])

    def references_below(self, parents: Callable[["Claim"], Collection[Any]]) -> Iterator[Reference]:
        """Its reference for each choice among the ``parents`` that the links in its keys may mean."""
        choices = {name: parents(links[0]) or [""] for name, links in self.key_links() if links}
        for way in product(*choices.values()):
            yield self.reference_with(dict(zip(choices, way, strict=True)))

    @property
    def wording(self) -> str:
        """All that a link's cells say: its identity, and whatever they give besides."""
        keys = self.level.key_fields
        more = {name: as_text(value) for name, value in self.values.items() if name not in keys}
        for name, links in self.links.items():
            if links and links[0].level.many:
                more[name] = json.dumps(sorted(one.wording for one in links))
            elif links and (name not in keys or links[0].wording != links[0].identity):
                more[name] = links[0].wording
        if not more:
            return self.identity
        return json.dumps([self.identity, self.level.keyset.first_names.as_first(more)], sort_keys=True)

    @property
    def name(self) -> str:
        """What tells a link's record from others."""
        return self.wording if self.is_parted else self.identity

    def content(self, *, whole: bool = False, with_id: bool = True) -> str:
        """A digest that equal claims share, whatever their blank columns and their order.

        A row is the same row if its links have the same ``name``. With ``whole``, all their cells count.
        Rows with different ids in a feed are different rows.
        """
        if self.level.path:
            return digest(self.wording)
        given = {name: as_text(value) for name, value in self.values.items() if value is not None}
        linked = {
            name: sorted(one.wording if whole else one.name for one in links)
            for name, links in self.links.items()
            if links
        }
        keys, as_first = self.level.keyset.keys, self.level.keyset.first_names.as_first
        has_id = with_id and self.reference and self.reference[0] and keys[0].is_feed_id
        feed_id = [keys[0].name, *(self.reference or ())[:1]] if has_id else []
        return digest(json.dumps([as_first(given), as_first(linked), *feed_id], sort_keys=True))

    def bound_under(self) -> str:
        if self.fingerprint is None:
            self.fingerprint = self.level.keyset.fingerprint(self.content())
        return self.fingerprint

    def discarded_under(self) -> set[str]:
        """The digests of a row, with and without its links' further cells and its id in a feed."""
        keys = self.level.keyset
        ways = product((False, True), {False, any(key.is_feed_id for key in keys.keys)})
        return {keys.fingerprint(self.content(whole=whole, with_id=with_id)) for whole, with_id in ways}

    def says(self) -> Values:
        """Its values as JSON, for a feed to tell news by."""
        said = dict(self.values)
        if not PLAIN.issuperset(map(type, said.values())):
            said = {name: value if type(value) in PLAIN else as_text(value) for name, value in said.items()}
        for name, links in self.links.items():
            said[name] = sorted([one._identity or one.identity for one in links])
        return said

    def keyed(self) -> set[str]:
        """The fields that gave a key. A social page in the website column gave none."""
        names: set[str] = set()
        for key, value in zip(self.level.keyset.keys, self.reference or (), strict=False):
            if value is not None:
                ways = self.level.ways.get(key.name, ())
                names.update(ways[0] if len(ways) == 1 else key.giving(self.values))
        return names

    def words(self, names: Sequence[str] | None = None) -> str:
        """Its key values, or the given fields, as the row spelt them: ``SO-1 / W``."""
        if names is None:
            keys = self.level.keys
            names = list(dict.fromkeys(name for key in reversed(keys) for name in key.fields))
        texts = [
            ", ".join(one.words() for one in self.links[name])
            if name in self.links
            else self.values.get(name)
            for name in names
        ]
        ids = (
            value
            for key, value in zip(self.level.keyset.keys, self.reference or (), strict=False)
            if key.is_feed_id
        )
        return " / ".join(str(text) for text in texts if text not in (None, "")) or next(
            filter(None, ids), ""
        )

    def below(self) -> Iterator["Claim"]:
        """The claims of its links, at any depth."""
        for links in self.links.values():
            for one in links:
                yield one
                yield from one.below()


def references_with(claims: Sequence[Claim], target: Callable[[Claim], Any]) -> list[Reference]:
    """``reference_with`` for many claims of one level. ``target`` stands for a link's claim, or is None."""
    level = claims[0].level
    columns = {name: [c.values.get(name) for c in claims] for name in level.key_fields - {*level.key_links}}
    for name in level.key_links:
        cells = [claim.links.get(name) for claim in claims]
        # None is a root, where a key has those. A blank text gives no key.
        texts = {links: (target(links[0]) if links else None) for links in set(cells)}
        texts = {links: "" if text is None and links != () else text for links, text in texts.items()}
        columns[name] = list(map(texts.__getitem__, cells))
    values = []
    for n, key in enumerate(level.keyset.keys):
        given = [claim.reference and claim.reference[n] for claim in claims]
        new = given if key.is_feed_id or not any(given) else key.column(columns, len(claims))
        values.append([old and value for old, value in zip(given, new, strict=True)])
    return list(zip(*values, strict=True))


def by_level(claims: Iterable[Claim]) -> Iterable[list[Claim]]:
    """Those that have a link in their keys."""
    groups: dict[Level, list[Claim]] = defaultdict(list)
    for claim in claims:
        if claim.level.key_links and claim.reference:
            groups[claim.level].append(claim)
    return groups.values()


def by_depth(keys: KeySet, claims: list[Claim]) -> list[list[Claim]]:
    """One entity's claims in layers. A tree's are from its roots down, and other claims are one layer."""
    if not claims or not any(key.roots for key in keys.keys):
        return [claims]
    layers = defaultdict(list)
    for claim in claims:
        layers[_depth(claim)].append(claim)
    return [layers[depth] for depth in sorted(layers)]


def _depth(claim: Claim) -> int:
    parents = (links[0] for _, links in claim.key_links() if links)
    return max((1 + _depth(one) for one in parents if one.level.keyset is claim.level.keyset), default=0)


def is_required(field: AnyField) -> bool:
    return not (field.blank or field.has_default() or field.has_db_default() or field.many_to_many)

"""What a resource's declarations mean: which column fills which field, and the tree of its links."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.db import models
from import_export import widgets
from import_export.fields import Field

from importer.feeds import Feed
from importer.fields import REPLACED_WIDGETS, Link, Path, is_stock, own_default
from importer.reading import Fallback, header_key
from linking.entities import Entity, entity_or_plain
from linking.keys import Key
from linking.languages import in_english, in_site_language
from linking.resolving.claims import Level, is_required
from linking.tables.behaviour import overrides
from linking.trees import place_fields
from linking.values import AnyField, Values, is_blank, is_stamped


@dataclass(frozen=True)
class Column:
    """A resource field that fills one field of the model."""

    field: AnyField
    declared: Field
    custom: bool  # the site's own widget cleans it

    @property
    def name(self) -> str:
        return self.field.name


@dataclass(eq=False)
class Relation:
    """A link, at any depth. ``declared`` is the resource's field that it belongs to."""

    field: Any
    declared: Field
    link: Link
    level: Level
    custom: bool = False  # the site's own widget finds the records
    nested: dict[str, "Relation"] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return str(self.field.name)

    @property
    def entity(self) -> Entity:
        return self.level.entity

    @property
    def columns(self) -> list[tuple[str, str]]:
        """Pairs of a field of the related model, or a feed's id, and the file's column."""
        if isinstance(self.link, Path):
            return [(self.link.field, column) for column in self.link.levels]
        ids = [(Key.of_feed(name).name, column) for name, column in self.link.feed.items()]
        return [*ids, *self.level.columns.items()]

    def walk(self) -> Iterator["Relation"]:
        yield self
        for relation in self.nested.values():
            yield from relation.walk()


def _labels(field: Any) -> list[str]:
    """A header means the same whoever uploads the file, so the active language has no say."""
    return list(dict.fromkeys([in_english(field.verbose_name), in_site_language(field.verbose_name)]))


class Schema:
    """A resource's fields, sorted into ``columns``, ``relations`` and ``loose`` ones that are neither.

    ``level`` describes the row's own record to the resolver, with a level below it for each link.
    """

    def __init__(self, resource: Any) -> None:
        self.resource = resource
        self.model: type[models.Model] = resource._meta.model
        self.entity = entity_or_plain(self.model)
        self.feed: Feed | None = getattr(resource._meta, "feed", None)
        self.columns: dict[str, Column] = {}
        self.relations: dict[str, Relation] = {}
        self.loose: list[Field] = []  # they set something other than a field, in django-import-export's way
        self.fields = [declared for declared in resource.get_import_fields() if not declared.readonly]
        for declared in self.fields:
            self._add(declared)
        self.links = {link.level.path: link for top in self.relations.values() for link in top.walk()}
        """At every depth, by path."""
        columns = {name: str(column.declared.column_name) for name, column in self.columns.items()}
        levels = {name: relation.level for name, relation in self.relations.items()}
        self.level = Level(self.model, self.entity, self._keys(), columns, levels, on_existing="update")
        # A link to the resource's own model finds a record as its row does.
        for level in (link.level for link in self.links.values() if self.id_fields):
            if level.entity.label == self.entity.label and level.columns.keys() >= set(self.id_fields):
                level.keys = list({key.name: key for key in self.level.keys + level.keys}.values())

    def _add(self, declared: Field) -> None:
        meta = self.model._meta
        fields = (*meta.concrete_fields, *meta.many_to_many)
        target = next((f for f in fields if declared.attribute in (f.name, f.attname)), None)
        if target is None or overrides(type(declared), Field, "save"):
            if declared.attribute:
                self.loose.append(declared)
        elif target.name in self.columns or target.name in self.relations:  # a second column for one field
            self.loose.append(declared)
        elif target.name == self.entity.scope:
            return  # the caller gives the scope, never a column
        elif target.is_relation:
            if not target.remote_field.parent_link:  # type: ignore[union-attr]
                self.relations[target.name] = _relation(target, declared)
        elif not (target.generated or is_stamped(target) or target.name in place_fields(target.model)):
            self.columns[target.name] = Column(target, declared, not is_stock(declared))

    def _keys(self) -> list[Key]:
        """What a row's own record is found by."""
        if self.id_fields:
            return [Key.exact(*self.id_fields)]
        by_id = [Key.exact(name) for name, column in self.columns.items() if column.field.primary_key]
        return [*by_id, *self.entity.keys]

    @cached_property
    def parts(self) -> dict[int, Column | Relation]:
        """The column or relation for each of the resource's fields, by that field's ``id()``."""
        parts: list[Column | Relation] = [*self.columns.values(), *self.relations.values()]
        return {id(part.declared): part for part in parts}

    @cached_property
    def loose_many(self) -> list[Field]:
        """Those of ``loose`` that can be set only once the record is saved."""
        return [declared for declared in self.loose if isinstance(declared.widget, widgets.ManyToManyWidget)]

    @cached_property
    def id_fields(self) -> list[str]:
        """The model's fields behind ``import_id_fields``, where the resource names its own."""
        names = list(self.resource.get_import_id_fields())
        default = self.parts.get(id(self.resource.fields.get("id")))
        if names == ["id"] and (default is None or default.field.primary_key):
            return []
        parts = (self.parts.get(id(self.resource.fields.get(name))) for name in names)
        return [part.name if part else name for name, part in zip(names, parts, strict=True)]

    @cached_property
    def targets(self) -> dict[str, Sequence[str]]:
        """Each column that the resource reads, with its other names."""
        aliases: Mapping[str, Sequence[str]] = getattr(self.resource._meta, "aliases", None) or {}
        names: dict[str, Sequence[str]] = {}
        for column, others in self._column_names():
            names[str(column)] = names.get(column) or [*others, *aliases.get(column, ())]
        return names

    def _column_names(self) -> Iterator[tuple[str, list[str]]]:
        if self.feed and self.feed.id and self.feed.id not in self.level.columns.values():
            yield self.feed.id, []
        for declared in self.fields:
            if part := self.parts.get(id(declared)):
                # A column that the resource has named otherwise outranks the model's names.
                kind = str if header_key(declared.column_name) == header_key(part.name) else Fallback
                yield declared.column_name, [kind(part.name), *map(kind, _labels(part.field))]
                if isinstance(part, Relation):
                    yield from ((column, []) for _, column in part.link.leaves())
            elif declared in self.loose or not declared.attribute:
                yield declared.column_name, []

    def lacking(self, values: Values) -> list[str]:
        """The required fields that a new record with these values would be without."""
        required = (name for name in self.level.required if name not in self.level.omitted)
        return [name for name in required if is_blank(values.get(name))]

    def column_of(self, name: str) -> str:
        """The column that feeds a field of the model."""
        part = self.columns.get(name) or self.relations.get(name)
        return str(part.declared.column_name) if part else name


def _relation(target: Any, declared: Field) -> Relation:
    if isinstance(declared, Link):
        return _linked(target, declared, declared, target.name)
    # The stock widgets match one field exactly and never create. A link does that in batches.
    entity = entity_or_plain(target.related_model)
    by = _looked_up_by(target, declared, entity)
    name, separator = by or entity.model._meta.pk.name, getattr(declared.widget, "separator", None)
    link = Link(
        {name: declared.column_name}, missing="reject", separator=separator, replace=not declared.m2m_add
    )
    relation = _linked(target, declared, link, target.name)
    relation.level.keys, relation.custom = [Key.exact(name)], by is None
    return relation


def _linked(target: Any, declared: Field, link: Link, path: str) -> Relation:
    entity = entity_or_plain(target.related_model)
    nested = {n: _linked(entity.get_field(n), declared, one, f"{path}.{n}") for n, one in link.links.items()}
    columns = {entity.get_field(name).name: column for name, column in link.columns.items()}
    parent = link.parent_field(entity.model) if isinstance(link, Path) else None
    given = {*columns, *nested, *([parent.name] if parent else [])}
    own = [key for key in entity.keys if any(given.issuperset(parts) for parts in key.alternatives)]
    pk = entity.model._meta.pk
    # A code that serves as the primary key is a value like any other. An id names a record that exists.
    gives_code = pk.name in link.columns and is_required(pk) and bool(own)
    is_key = gives_code and any(key.fields == [pk.name] for key in own)
    ids = [Key.exact(name) for name in columns if entity.get_field(name).primary_key and not is_key]
    keys = [*map(Key.of_feed, link.feed), *ids, *own]

    def level(relation: Any) -> Level:
        return Level(
            target.related_model,
            entity,
            keys,
            columns,
            {name: one.level for name, one in nested.items()},
            path,
            relation,
            link.on_existing,
            link.missing,
            link.defaults,
            link.replace,
            link.through_defaults,
            next(iter(link.feed.values()), ""),
            gives_code,
        )

    relation = Relation(target, declared, link, level(target), nested=nested)
    if parent:
        above = level(parent)
        relation.level.links[parent.name] = above.links[parent.name] = above
    return relation


def _looked_up_by(target: Any, declared: Field, entity: Entity) -> str | None:
    """The field of the related model that a stock widget matches by. None if the field has to be asked."""
    widget = declared.widget
    if overrides(type(declared), Field, "clean") or getattr(widget, "use_natural_foreign_keys", False):
        return None
    if own_default(declared, target) and not target.many_to_many:
        return None
    if type(widget) in REPLACED_WIDGETS and not target.many_to_many:
        return str(target.target_field.name)
    stock = (widgets.ForeignKeyWidget, widgets.CachedForeignKeyWidget, widgets.ManyToManyWidget)
    if type(widget) not in stock or widget.model is not target.related_model:
        return None
    if getattr(widget, "key_is_id", False) and widget.field == "pk":
        return str(target.target_field.name)
    names = {"pk", *(field.name for field in entity.model._meta.concrete_fields)}
    return entity.get_field(widget.field).name if widget.field in names else None

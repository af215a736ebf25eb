"""What a resource's declarations mean: its columns, its links and the keys that each matches by."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.db import models
from import_export import widgets
from import_export.fields import Field

from importer.fields import REPLACED_WIDGETS, Link, is_stock
from importer.reading import Fallback, header_key
from linking.entities import Entity, entity_or_plain
from linking.keys import Key
from linking.tables.behaviour import overrides
from linking.values import AnyField, Values, get_field, is_blank

if TYPE_CHECKING:
    from importer.resources import LinkedResource


@dataclass(frozen=True)
class Column:
    """A resource field that fills one field of the model."""

    field: AnyField
    declared: Field
    custom: bool  # the site's own widget cleans it

    @property
    def name(self) -> str:
        return self.field.name


@dataclass(frozen=True, eq=False)
class Relation:
    """A resource field that points at other records."""

    field: Any
    declared: Field
    link: Link
    entity: Entity
    keys: list[Key]
    custom: bool = False  # the site's own widget finds the records
    name: str = field(init=False)
    many: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.field.name)
        object.__setattr__(self, "many", bool(self.field.many_to_many))

    @cached_property
    def columns(self) -> dict[str, str]:
        """The related model's field to the file's column."""
        return {self.entity.get_field(name).name: column for name, column in self.link.columns.items()}

    @cached_property
    def target(self) -> str | None:
        """The related model's field that is pointed at, if that is not its primary key."""
        pointer = self.through_fields[1] if self.many else self.field
        return None if pointer.target_field.primary_key else str(pointer.target_field.name)

    @cached_property
    def through_fields(self) -> tuple[Any, Any]:
        """The through model's foreign keys: to the row's record, and to the related one."""
        meta = self.field.remote_field.through._meta
        source, target = self.field.m2m_field_name(), self.field.m2m_reverse_field_name()
        return meta.get_field(source), meta.get_field(target)


class Schema:
    def __init__(self, resource: "LinkedResource") -> None:
        self.resource = resource
        self.model: type[models.Model] = resource._meta.model
        self.entity = entity_or_plain(self.model)
        self.columns: dict[str, Column] = {}
        self.relations: dict[str, Relation] = {}
        self.loose: list[Field] = []  # they set something other than a field, in django-import-export's way
        self.fields = [declared for declared in resource.get_import_fields() if not declared.readonly]
        for declared in self.fields:
            self._add(declared)

    def _add(self, declared: Field) -> None:
        meta = self.model._meta
        fields = (*meta.concrete_fields, *meta.many_to_many)
        target = next((f for f in fields if declared.attribute in (f.name, f.attname)), None)
        if target is None or overrides(type(declared), Field, "save"):
            if declared.attribute:
                self.loose.append(declared)
        elif target.name in self.columns or target.name in self.relations:  # a second column for one field
            self.loose.append(declared)
        elif target.is_relation:
            if not target.remote_field.parent_link:  # type: ignore[union-attr]
                self.relations[target.name] = _relation(target, declared)
        elif not (target.generated or _is_stamped(target) or target.name == self.entity.scope):
            self.columns[target.name] = Column(target, declared, not is_stock(declared))
        self.relations.pop(self.entity.scope or "", None)  # the caller gives the scope, never a column

    @cached_property
    def parts(self) -> dict[int, Column | Relation]:
        """By the ``id()`` of the resource's field."""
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
    def keys(self) -> list[Key]:
        """What a row's own record is found by."""
        if self.id_fields:
            return [Key.exact(*self.id_fields)]
        by_id = [Key.exact(name) for name, column in self.columns.items() if column.field.primary_key]
        return [*by_id, *self.entity.keys]

    @cached_property
    def key_links(self) -> list[Relation]:
        """The links that are a part of one of those keys."""
        parts = {name for key in self.keys for name in key.fields}
        return [relation for name, relation in self.relations.items() if name in parts]

    @cached_property
    def self_links(self) -> list[Relation]:
        label = self.entity.label
        return [relation for relation in self.relations.values() if relation.entity.label == label]

    @cached_property
    def required(self) -> list[str]:
        """The resource's fields that a new record must have."""
        return [part.name for part in self.parts.values() if is_required(part.field)]

    @cached_property
    def targets(self) -> dict[str, Sequence[str]]:
        """Each column that the resource reads, with its other names."""
        aliases: Mapping[str, Sequence[str]] = getattr(self.resource._meta, "aliases", None) or {}
        return {str(column): [*names, *aliases.get(column, ())] for column, names in self._column_names()}

    def _column_names(self) -> Iterator[tuple[str, list[str]]]:
        for declared in self.fields:
            if part := self.parts.get(id(declared)):
                # A column that the resource has named otherwise outranks the model's names.
                kind = str if header_key(declared.column_name) == header_key(part.name) else Fallback
                yield declared.column_name, [kind(part.name), kind(part.field.verbose_name)]
                if isinstance(part, Relation):
                    yield from ((column, []) for column in list(part.columns.values())[1:])
            elif declared in self.loose or not declared.attribute:
                yield declared.column_name, []

    def lacking(self, values: Values) -> list[str]:
        """The required fields that a new record with these values would be without."""
        return [name for name in self.required if is_blank(values.get(name))]

    def column_of(self, name: str) -> str:
        """The column that feeds a field of the model."""
        part = self.columns.get(name) or self.relations.get(name)
        return str(part.declared.column_name) if part else name


def is_required(field: AnyField) -> bool:
    return not (field.blank or field.has_default() or field.has_db_default() or field.many_to_many)


def _is_stamped(field: AnyField) -> bool:
    """``save()`` sets it whatever the file says."""
    return getattr(field, "auto_now", False) or getattr(field, "auto_now_add", False)


def _relation(target: Any, declared: Field) -> Relation:
    entity = entity_or_plain(target.related_model)
    pk = entity.model._meta.pk.name
    if isinstance(declared, Link):
        given = {get_field(entity.model, name).name for name in declared.columns}
        by_id = [Key.exact(pk)] if pk in given else []
        usable = [key for key in entity.keys if any(given.issuperset(parts) for parts in key.alternatives)]
        return Relation(target, declared, declared, entity, [*by_id, *usable])
    # The stock widgets match one field exactly and never create. A link does that in batches.
    by = _looked_up_by(target, declared, entity)
    link = Link(
        {by or pk: declared.column_name},
        missing="reject",
        separator=getattr(declared.widget, "separator", None),
        replace=not declared.m2m_add,
    )
    return Relation(target, declared, link, entity, [Key.exact(by or pk)], custom=by is None)


def _looked_up_by(target: Any, declared: Field, entity: Entity) -> str | None:
    widget = declared.widget
    if overrides(type(declared), Field, "clean") or getattr(widget, "use_natural_foreign_keys", False):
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

"""Which of django-import-export's hooks a resource overrides. Each costs speed, so only those run."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from django.db.models import Model, Q, QuerySet
from import_export.instance_loaders import CachedInstanceLoader, ModelInstanceLoader
from tablib import Dataset

from importer.compat.base import BaseResource
from importer.fields import Link
from importer.rows import Row
from importer.schema import Schema
from linking import db
from linking.entities import Entity
from linking.tables.behaviour import overrides
from linking.tables.saving import instance_from
from linking.values import Values

FINDING = ("get_instance", "get_or_init_instance")
BUILDING = (
    "init_instance",
    "after_init_instance",
    "import_instance",
    "import_field",
    "skip_row",
    "validate_instance",
)
SAVING = ("before_save_instance", "save_instance", "do_instance_save", "after_save_instance", "save_m2m")
REPORTING = ("after_import_row", "after_import")
STOCK_LOADERS = (ModelInstanceLoader, CachedInstanceLoader)


def has_hook(resource: BaseResource, *names: str) -> bool:
    return any(name in vars(resource) or overrides(type(resource), BaseResource, name) for name in names)


class Hooks:
    def __init__(self, resource: BaseResource, schema: Schema, arguments: dict[str, Any]) -> None:
        self.resource, self.schema = resource, schema
        self.arguments = arguments
        self.dataset: Dataset | None = None  # where all rows are in memory
        self.numbers: Sequence[int] = ()  # the rows' places in it, blank ones counted
        self.has_loader = resource._meta.instance_loader_class not in STOCK_LOADERS
        self.edits_rows = self.has("before_import_row")
        # Like a loader, a narrowed get_queryset() says which record has a row's import_id_fields.
        narrows = bool(self.schema.id_fields) and self._queryset is not None
        self.finds = self.has(*FINDING) or self.has_loader or narrows
        self.builds = self.has(*BUILDING) or bool(resource._meta.clean_model_instances)
        self.saves = self.has(*SAVING) or bool(self.schema.loose_many)
        self.deletes = self.has("for_delete")
        self.reports = self.has(*REPORTING)
        self._states: dict[int, dict[str, Any]] = {}
        self._changed: dict[str, Any] = {}
        self.found: dict[int, tuple[Model, bool]] = {}  # what ``find`` gave, by row, for the chunk at hand

    def has(self, *names: str) -> bool:
        return has_hook(self.resource, *names)

    @cached_property
    def _queryset(self) -> QuerySet[Any] | None:
        """What ``get_queryset()`` gives, if it leaves records out."""
        records = self.resource.get_queryset() if self.has("get_queryset") else None
        narrows = isinstance(records, QuerySet) and (records.query.where or records.query.is_empty())
        return records if narrows else None

    def visible(self, entity: Entity, allowed: QuerySet[Any] | None) -> QuerySet[Any] | None:
        """A row never changes, or links to, a record that django-import-export would not have found."""
        is_own = entity.label == self.schema.entity.label and self.has("get_queryset")
        records = self._queryset if is_own else self._in_objects(entity)
        if records is None or allowed is None:
            return allowed if records is None else records
        return allowed.filter(pk__in=records.values("pk"))

    def _in_objects(self, entity: Entity) -> QuerySet[Any] | None:
        """``import_id_fields`` and the stock widgets search ``objects``, which may be a proxy's own manager.

        None if that is as the default manager, or if a key or the site's widget finds such records too.
        """
        schema = self.schema
        # Elsewhere a row may itself take its record out of ``objects``, and has to find it again.
        ways = [(schema.level, bool(schema.id_fields and schema.model._meta.proxy and not schema.feed))]
        ways += [
            (one.level, not (one.custom or isinstance(one.declared, Link))) for one in schema.links.values()
        ]
        default, condition = entity.model._default_manager.all().query.where, Q()
        for level, is_stock in (way for way in ways if way[0].entity.label == entity.label):
            objects = getattr(level.model, "objects", None)
            if not (is_stock and objects and (where := objects.all().query.where) and where != default):
                return None
            condition |= Q(pk__in=objects.values("pk"))
        return db.rows_of(entity.model).filter(condition)

    @cached_property
    def _loader(self) -> Any:
        kind = self.resource._meta.instance_loader_class if self.has_loader else ModelInstanceLoader
        return kind(self.resource, self.dataset)

    def find(self, row: Row) -> tuple[Model, bool]:
        """The row's record as the resource finds it, and whether it is new."""
        self.turn_to(row)
        instance, is_new = self.resource.get_or_init_instance(self._loader, row.data)
        self.found[row.number] = instance, is_new
        return instance, is_new

    def instance(self, row: Row, stored: Values | None) -> Model:
        """Of the row's record, or a new one, with what the hook that found or made it has set on it."""
        found, is_new = self.found.get(row.number, (None, False))
        if not stored:  # an answer may have parted the row from the record that was found
            return copy.copy(found) if found and is_new else self.resource.init_instance(row.data or {})
        instance = instance_from(self.schema.model, stored)
        if found:  # only annotations and the like: from a cache, its fields would undo an earlier row
            known = {field.attname for field in found._meta.concrete_fields} | vars(instance).keys()
            vars(instance).update((name, value) for name, value in vars(found).items() if name not in known)
        return instance

    @property
    def see_instances(self) -> bool:
        return bool(self.finds or self.builds or self.saves or self.schema.loose)

    @property
    def see_rows(self) -> bool:
        """Whether any of the site's code, a widget too, is given a row."""
        has_widgets = any(part.custom for part in self.schema.parts.values())
        return self.see_instances or self.edits_rows or self.reports or self.deletes or has_widgets

    def number(self, index: int) -> int:
        """As django-import-export counts: the first row below the header is 1."""
        return self.numbers[index] if self.numbers else index + 1

    def for_row(self, index: int) -> dict[str, Any]:
        return {**self.arguments, "row_number": self.number(index)}

    def tell(self, hook: str, instance: Model, row: Row) -> None:
        self.turn_to(row)
        getattr(self.resource, hook)(instance, row.data, **self.for_row(row.number))

    def edit(self, index: int, data: dict[str, Any]) -> None:
        """Run ``before_import_row``, and note what it leaves on the resource for the row's later hooks."""
        state = vars(self.resource)
        before = dict(state)
        self.resource.before_import_row(data, **self.for_row(index))
        if changed := {name: v for name, v in state.items() if name not in before or before[name] is not v}:
            self._changed = self._changed | changed
        if self._changed and (
            self.finds or self.builds or self.saves or self.deletes or self.has("after_import_row")
        ):
            self._states[index] = self._changed

    def turn_to(self, row: Row | None) -> None:
        """All rows are read before any is saved, so put back what the hook left for this one."""
        if row is None:
            self.resource.step = None
        if self._states:
            self.resource.__dict__.update(self._states.get(row.number, {}) if row else self._changed)

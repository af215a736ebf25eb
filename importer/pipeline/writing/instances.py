"""Model instances, for the code that needs them: the resource's hooks, ``clean()`` and ``save()``."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from import_export.fields import Field

from importer.fields import Link
from importer.pipeline.chunk import Chunk
from importer.pipeline.declarations.schema import Relation, Schema
from importer.pipeline.rows import BLANK, Problem, Rejected, Unit
from linking import db
from linking.rules.matching import New
from linking.tables.saving import values_of
from linking.values import Values

Related = Callable[[Relation, Any], models.Model | None]


class Skipped(Exception):
    """``skip_row`` said so."""


@dataclass
class Step:
    """The unit that a resource's hooks are being called for."""

    schema: Schema
    unit: Unit
    values: Values
    related: Mapping[str, models.Model]
    row: dict[str, Any]
    as_surveyed: dict[str, Any]
    unsaved: set[str] = field(default_factory=set)  # the links whose record is only a stand-in

    def apply(self, declared: Field, instance: models.Model, row: Mapping[str, Any]) -> bool:
        """Set a field as planned. False leaves it to django-import-export, as for a cell a hook edited."""
        part = self.schema.parts.get(id(declared))
        if part is None:  # the scope, a time stamp and a generated field are not the file's to set
            return declared in self.schema.fields and declared not in self.schema.loose
        is_edited = row.get(declared.column_name) != self.as_surveyed.get(declared.column_name)
        if is_edited and not isinstance(declared, Link):
            return False
        if part.name in self.values:
            self.set(instance, part.name)
        return True

    def set(self, instance: models.Model, name: str) -> None:
        if name in self.related:
            setattr(instance, name, self.related[name])
        else:
            setattr(instance, self.schema.entity.get_field(name).attname, self.values[name])

    def differences(self, instance: models.Model) -> Values:
        stored = self.unit.stored or {}
        return {name: value for name, value in values_of(instance).items() if value != stored.get(name)}

    def is_unchanged(self, instance: models.Model) -> bool:
        if self.unit.stored is None or self.differences(instance):
            return False
        loose = (f for f in self.schema.loose if f not in self.schema.loose_many)
        return all(f.get_value(instance) == f.get_value(self.unit.original) for f in loose)


def instance_from(model: type[models.Model], values: Values) -> models.Model:
    fields = [field for field in model._meta.concrete_fields if field.name in values]
    own = (copy.deepcopy(v) if isinstance(v := values[field.name], dict | list) else v for field in fields)
    return model.from_db(db.alias(), [field.attname for field in fields], list(own))


class Examiner:
    def __init__(self, chunk: Chunk) -> None:
        self.chunk, self.schema, self.hooks = chunk, chunk.schema, chunk.job.hooks
        self.resource = chunk.schema.resource

    def examine(self, unit: Unit, values: Values, related: Related) -> Step:
        """Build ``unit.instance`` and validate it. Raises ``Skipped``, or whatever the site's code raises."""
        step = self._step(unit, values, related)
        self.hooks.turn_to(unit.rows[0])
        self.resource.step = step
        arguments = self.hooks.for_row(unit.rows[0].index)
        instance = unit.instance = self._instance(step)
        errors = self._import(step, arguments) if self.chunk.ways.hooked else self._assign(step)
        if errors or not step.is_unchanged(instance):
            self.resource.validate_instance(instance, errors)
            if not self.resource._meta.clean_model_instances:
                instance.clean()
        return step

    def is_to_save(self, step: Step) -> bool:
        """Save hooks may do work of their own for each row, so they run unless the resource opts out."""
        always = self.hooks.saves and not self.resource._meta.skip_unchanged
        return always or not step.is_unchanged(step.unit.instance)

    def save(self, step: Step) -> Values:
        """Save through the resource. Returns a new record's values, or what has changed in a stored one."""
        unit, instance = step.unit, step.unit.instance
        if self.is_to_save(step):
            arguments = self.hooks.for_row(unit.rows[0].index)
            self.resource.save_instance(instance, unit.stored is None, step.row, **arguments)
        if instance.pk is None:
            raise Skipped
        return values_of(instance) if unit.stored is None else step.differences(instance)

    def _step(self, unit: Unit, values: Values, related: Related) -> Step:
        row = unit.rows[0].data or {}
        step = Step(self.schema, unit, values, {}, row, dict(row))
        if self.chunk.ways.hooked or self.chunk.ways.cleans:
            linked = {name: r for name, r in self.schema.relations.items() if not r.many}
            pointers = {name: values.get(name, (unit.stored or {}).get(name)) for name in linked}
            records = {name: related(linked[name], p) for name, p in pointers.items() if p is not None}
            step.related = {name: record for name, record in records.items() if record is not None}
            step.unsaved = {name for name, pointer in pointers.items() if isinstance(pointer, New)}
        return step

    def _instance(self, step: Step) -> models.Model:
        if step.unit.stored is None:
            instance = self.hooks.new_instance(step.unit.rows[0])
            if scope := self.schema.entity.scope:
                step.set(instance, scope)
            return instance
        instance = instance_from(self.schema.model, step.unit.stored)
        for name in step.related.keys() - step.values.keys():
            step.set(instance, name)
        return instance

    def _assign(self, step: Step) -> dict[str, Any]:
        for name in step.values:
            step.set(step.unit.instance, name)
        return {}

    def _import(self, step: Step, arguments: dict[str, Any]) -> dict[str, Any]:
        unit, instance, errors = step.unit, step.unit.instance, dict[str, Any]()
        self.resource.after_init_instance(instance, unit.stored is None, step.row, **arguments)
        unit.original = copy.deepcopy(instance)
        try:
            self.resource.import_instance(instance, step.row, **arguments)
        except ValidationError as error:
            errors = error.update_error_dict(errors)
        if self.resource.skip_row(instance, unit.original, step.row, errors):
            raise Skipped
        if unit.stored is not None and instance.pk != unit.record:
            raise Rejected(Problem("", "An import cannot change a record's primary key."))
        if unit.stored is None and not errors and not self.hooks.saves:
            self._check_required(instance)
        return errors

    def _check_required(self, instance: models.Model) -> None:
        if lacking := self.schema.lacking(values_of(instance)):
            raise ValidationError(dict.fromkeys(lacking, BLANK))

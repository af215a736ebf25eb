"""Model instances, for the code that needs them: the resource's hooks, ``clean()`` and ``save()``."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from import_export.fields import Field

from importer.compat.hooks import Hooks
from importer.fields import Link
from importer.rows import Row, lead
from importer.schema import Schema
from linking import db
from linking.resolving import problems
from linking.resolving.applying import Skipped
from linking.resolving.attempts import Related
from linking.resolving.claims import Claim
from linking.resolving.plans import Action
from linking.resolving.problems import Problem, Rejected
from linking.rules.matching import New
from linking.tables import has_clean
from linking.tables.saving import clean, values_of
from linking.values import Values, is_same


@dataclass
class Step:
    """The row that a resource's hooks are being called for."""

    schema: Schema
    stored: Values | None
    values: Values
    related: Mapping[str, models.Model]
    row: dict[str, Any]
    as_read: dict[str, Any]
    instance: models.Model
    original: Any = None
    unsaved: set[str] = field(default_factory=set)  # the links whose record is only a stand-in

    def apply(self, declared: Field, instance: models.Model, row: Mapping[str, Any]) -> bool:
        """Set a field as planned. False leaves it to django-import-export, as for a cell a hook edited."""
        part = self.schema.parts.get(id(declared))
        if part is None:  # the scope, a time stamp and a generated field are not the file's to set
            return declared in self.schema.fields and declared not in self.schema.loose
        is_edited = row.get(declared.column_name) != self.as_read.get(declared.column_name)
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
        stored = self.stored or {}
        return {name: v for name, v in values_of(instance).items() if not is_same(v, stored.get(name))}

    def is_unchanged(self, instance: models.Model) -> bool:
        if self.stored is None or self.differences(instance):
            return False
        loose = (f for f in self.schema.loose if f not in self.schema.loose_many)
        return all(f.get_value(instance) == f.get_value(self.original) for f in loose)


class Examiner:
    """Makes an instance of an action, validates it, and saves it through the resource."""

    def __init__(self, hooks: Hooks) -> None:
        self.hooks, self.schema, self.resource = hooks, hooks.schema, hooks.resource
        self.sees_unchanged = hooks.see_instances
        self.needs_related = hooks.see_instances or has_clean(self.schema.model)
        self.steps: dict[Claim, Step] = {}  # by an action's first row
        self._wanted: set[Claim] = set()  # skip_row may count the rows it has seen, so it is asked once

    def ask_skip_row(self, action: Action, values: Values, related: Related) -> None:
        """Raises ``Skipped`` if ``skip_row`` picks the action's row."""
        self._import(self._begin(action, values, related), lead(action))
        self._wanted.add(lead(action))

    def examine(self, action: Action, values: Values, related: Related) -> Step:
        """Raises ``Skipped``, or whatever the site's code raises."""
        row = lead(action)
        step = self.steps[row] = self._begin(action, values, related)
        errors = {}
        if self.hooks.see_instances:
            errors = self._import(step, row)
        else:
            for one in self.schema.model._meta.concrete_fields:
                if one.name in values:
                    step.set(step.instance, one.name)
        if errors or not step.is_unchanged(step.instance):
            self.resource.validate_instance(step.instance, errors)
            if not self.resource._meta.clean_model_instances:
                clean(step.instance, values)
        return step

    def is_to_save(self, step: Step) -> bool:
        """Save hooks may do work of their own for each row, so they run unless the resource opts out."""
        always = self.hooks.saves and not self.resource._meta.skip_unchanged
        return always or not step.is_unchanged(step.instance)

    def save(self, action: Action, values: Values, related: Related) -> tuple[models.Model, Values]:
        step = self.examine(action, values, related)
        instance, arguments = step.instance, self.hooks.for_row(lead(action).number)
        if self.is_to_save(step):
            self.resource.save_instance(instance, step.stored is None, step.row, **arguments)
        records = db.rows_of(self.schema.model)
        if instance.pk is None or (instance._state.adding and not records.filter(pk=instance.pk).exists()):
            raise Skipped  # the resource's own save_instance() has not saved it
        return instance, values_of(instance) if step.stored is None else step.differences(instance)

    def saved(self, action: Action) -> None:
        if self.hooks.saves:
            step = self.steps[action.claims[0]]
            self.resource.save_m2m(step.instance, step.row, **self.hooks.for_row(lead(action).number))

    def _begin(self, action: Action, values: Values, related: Related) -> Step:
        """Turn the resource to the action's row, with an instance that has none of its values yet."""
        row, stored = lead(action), action.stored
        self.hooks.turn_to(row)
        instance = self.hooks.instance(row, stored)
        step = Step(self.schema, stored, values, {}, row.data or {}, dict(row.data or {}), instance)
        if self.needs_related:
            linked = {name: level for name, level in self.schema.level.links.items() if not level.many}
            pointers = {name: values.get(name, (stored or {}).get(name)) for name in linked}
            records = {name: related(linked[name], p) for name, p in pointers.items() if p is not None}
            step.related = {name: record for name, record in records.items() if record is not None}
            step.unsaved = {name for name, pointer in pointers.items() if isinstance(pointer, New)}
        if stored:
            for name in step.related.keys() - values.keys():
                step.set(instance, name)
        elif scope := self.schema.entity.own_scope:
            step.set(instance, scope)
        self.resource.step = step
        return step

    def _import(self, step: Step, row: Row) -> dict[str, Any]:
        arguments = self.hooks.for_row(row.number)
        instance, errors, pk = step.instance, dict[str, Any](), step.instance.pk
        self.resource.after_init_instance(instance, step.stored is None, step.row, **arguments)
        step.original = copy.deepcopy(instance)
        try:
            self.resource.import_instance(instance, step.row, **arguments)
        except ValidationError as error:
            errors = error.update_error_dict(errors)
        if row not in self._wanted and self.resource.skip_row(instance, step.original, step.row, errors):
            raise Skipped
        if step.stored is not None and instance.pk != pk:
            raise Rejected(Problem("", problems.CHANGED_PK()))
        if step.stored is None and not (errors or self.hooks.saves):
            lacking = map(self.schema.column_of, self.schema.lacking(values_of(instance)))
            if blank := [Problem(column, problems.BLANK()) for column in lacking]:
                raise Rejected(*blank)
        return errors

"""Writes through ``Model.save()``, one record at a time."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from django.db import models

from linking import db
from linking.values import Values, get_field


class SavingTable:
    def __init__(self, model: type[models.Model]) -> None:
        self.model = model
        self.pk = model._meta.pk

    def create(self, records: Sequence[Values]) -> list[Values]:
        return [self._save(self.model(), values) for values in records]

    def update(self, changes: Mapping[Any, Values]) -> None:
        if changes:
            for instance in db.having(db.rows_of(self.model), "pk", changes):
                self._save(instance, changes[instance.pk])

    def _save(self, instance: models.Model, values: Values) -> Values:
        assign(instance, values)
        instance.clean()
        instance.save(using=db.alias())
        return values_of(instance)


def assign(instance: models.Model, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        setattr(instance, get_field(type(instance), name).attname, value)


def values_of(instance: models.Model) -> Values:
    """The instance's field values. What only the database knows is left out, not fetched."""
    loaded = instance.__dict__
    values = {f.name: loaded[f.attname] for f in instance._meta.concrete_fields if f.attname in loaded}
    return {name: value for name, value in values.items() if not hasattr(value, "resolve_expression")}


def instance_from(model: type[models.Model], values: Mapping[str, Any]) -> models.Model:
    """An instance as if it had been read with these values."""
    fields = [field for field in model._meta.concrete_fields if field.name in values]
    own = (copy.deepcopy(v) if isinstance(v := values[field.name], dict | list) else v for field in fields)
    return model.from_db(db.alias(), [field.attname for field in fields], list(own))

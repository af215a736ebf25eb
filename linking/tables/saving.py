"""Writes through ``Model.save()``, one record at a time."""

import copy
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

from django.db import models

from linking import db, trees
from linking.tables.behaviour import fields_with_descriptors, is_expression, together
from linking.values import PLAIN, AnyField, Values, as_read, get_field, is_same


class SavingTable:
    def __init__(self, model: type[models.Model]) -> None:
        self.model = model
        self.pk = model._meta.pk

    def create(self, model: type[models.Model], values: Values) -> Values:
        """``model`` may be a proxy, whose own code then makes the record."""
        return self._save((model if model._meta.proxy else self.model)(), values)

    def update(self, changes: Mapping[Any, Values]) -> None:
        for instance in db.filter_in(db.rows_of(self.model), "pk", changes):
            self._save(instance, changes[instance.pk])

    def _save(self, instance: models.Model, values: Values) -> Values:
        assign(instance, values)
        clean(instance, values)
        # With an id that is taken, save() would overwrite that record, or its row in a parent's table.
        inserts = instance._state.adding and any(get_field(self.model, name).primary_key for name in values)
        options: Values = {"force_insert": (models.Model,)} if inserts else {}
        if not (instance._state.adding and trees.add_node(instance)):
            instance.save(using=db.alias(), **options)
        return values_of(instance)


def assign(instance: models.Model, values: Mapping[str, Any]) -> None:
    """In the model's order, as its constructor does: a descriptor may read an earlier field."""
    for field in instance._meta.concrete_fields:
        if field.name in values:
            setattr(instance, field.attname, values[field.name])


def clean(instance: models.Model, given: Collection[str]) -> None:
    """The model's ``clean()``, after the validators of the given fields that have a descriptor."""
    if names := fields_with_descriptors(type(instance)).intersection(given):
        instance.clean_fields(exclude={field.name for field in instance._meta.fields} - names)
    instance.clean()


def own_fields(model: type[models.Model]) -> Sequence[AnyField]:
    """Without a node's place in its tree. An instance reads that when it needs it, so it is never stale."""
    fields, places = model._meta.concrete_fields, trees.place_fields(model)
    return [field for field in fields if field.name not in places] if places else fields


def values_of(instance: models.Model) -> Values:
    """The instance's field values. What only the database knows is left out, not fetched."""
    loaded = instance.__dict__
    values = ((f, loaded[f.attname]) for f in own_fields(type(instance)) if f.attname in loaded)
    known = ((field, value) for field, value in values if not is_expression(value))
    return {f.name: value if f.is_relation or f.generated else as_read(f, value) for f, value in known}


def read_values(model: type[models.Model], pks: Collection[Any]) -> dict[Any, Values]:
    """What the records have stored now, by primary key, without what the database generates."""
    names, rows = [f.name for f in own_fields(model) if not f.generated], db.rows_of(model).order_by()
    rows = rows.filter(pk__in=list(pks)) if model._meta.is_composite_pk else db.filter_in(rows, "pk", pks)
    found = rows.values_list(*names, "pk") if pks else ()
    return {pk: dict(zip(names, row, strict=True)) for *row, pk in found}


def differences(model: type[models.Model], old: Values, new: Values) -> Values:
    """The new values that are not the old ones. An amount and its currency go together."""
    changed = (name for name, value in new.items() if not is_same(value, old.get(name, value)))
    return {part: new[part] for name in changed for part in together(model, name)}


def instance_from(model: type[models.Model], values: Mapping[str, Any]) -> models.Model:
    """An instance as if it had been read with these values."""
    names, attributes = _fields_among(model, *values)
    own = list(map(values.__getitem__, names))
    if not PLAIN.issuperset(map(type, own)):
        own = [copy.deepcopy(value) if isinstance(value, dict | list) else value for value in own]
    return model.from_db(db.alias(), attributes, own)


@lru_cache
def _fields_among(model: type[models.Model], *names: str) -> tuple[list[str], list[str]]:
    """Their names and their attributes, in the model's order."""
    fields = [field for field in own_fields(model) if field.name in names]
    return [field.name for field in fields], [field.attname for field in fields]

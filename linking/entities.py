"""Entities: the models whose records can be recognised, and their registry."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.db import models

from linking import normalise
from linking.errors import Refused
from linking.keys import Key, as_text
from linking.normalise import Normaliser
from linking.values import AnyField, concrete, get_field, stored_as

E = TypeVar("E", bound="type[Entity]")


class Entity:
    """Declares the keys of a model, in an app's ``entities.py``::

    @linking.register(Company)
    class CompanyEntity(linking.Entity):
        domain = linking.Key(website=normalise.domain, priority=80)
        name = linking.Key("name", priority=10, weak=True)
    """

    scope: ClassVar[str | None] = None
    """The tenant field. Each of its values has its own matches, duplicates and merges."""

    normalisers: ClassVar[Mapping[str, Normaliser]] = {}
    """How to tell whether two values of a field that is no key part are the same."""

    lookalikes: ClassVar[Mapping[str, str]] = {}
    """The fields that the duplicates list compares, each with its kind."""

    def __init__(self, model: type[models.Model]) -> None:
        self.model = concrete(model)
        self.label = self.model._meta.label_lower
        declared = [key for _, key in inspect.getmembers(type(self), lambda member: isinstance(member, Key))]
        fields = self.model._meta.concrete_fields
        parents = [f.name for f in fields if f.is_relation and f.related_model in (self.model, model)]
        self.keys: list[Key] = sorted(
            (key.with_roots(parents) for key in declared), key=lambda k: -k.priority
        )

    def __repr__(self) -> str:
        return f"<Entity {self.label}>"

    def get_queryset(self) -> models.QuerySet[Any]:
        """The records that may be matched. A match only among the others goes to a person."""
        return self.model._default_manager.all()

    @cached_property
    def key_fields(self) -> list[str]:
        """The fields that decide a record's index entries."""
        names = [field for key in self.keys for field in key.fields]
        return list(dict.fromkeys([*names, self.scope] if self.scope else names))

    @cached_property
    def to_pk(self) -> Callable[[str], Any]:
        """Turns a record's id, which this app's tables hold as text, back into its primary key."""
        field = stored_as(self.model._meta.pk)
        return int if isinstance(field, models.IntegerField) else field.to_python

    def parse_pk(self, given: Any) -> Any:
        """A primary key from what a person typed."""
        try:
            pk = self.to_pk(str(given))
            if isinstance(pk, int):
                stored_as(self.model._meta.pk).run_validators(pk)  # the column's range
            return pk
        except (ValueError, ValidationError) as error:
            raise Refused(f"'{given}' is no id of a {self.model._meta.verbose_name}.") from error

    def get_field(self, name: str) -> AnyField:
        return get_field(self.model, name)

    def scope_text(self, scope: Any) -> str:
        """A scope as it is stored: a tenant, its id or a plain value in, text out."""
        if not self.scope:
            return ""
        if scope is None or scope == "":
            raise Refused(f"{self.model._meta.label} is scoped by '{self.scope}': give a scope (--scope).")
        field = stored_as(self.get_field(self.scope))
        try:
            return str(
                field.to_python(getattr(scope, field.attname) if isinstance(scope, models.Model) else scope)
            )
        except ValidationError as error:
            raise Refused(f"'{scope}' is no value for {self.model._meta.label}.{self.scope}.") from error

    def scope_of(self, values: Mapping[str, Any]) -> str:
        value = values.get(self.scope) if self.scope else None
        return "" if value is None else str(value)

    def comparable(self, field: str, value: Any) -> Hashable:
        """Two values of a field conflict only if this differs for them."""
        if not isinstance(value, str):
            return as_text(value)
        normaliser = self._field_normalisers.get(field, normalise.text)
        # Values that give no key, such as two social pages, can still differ.
        return normaliser(value) or ("text", normalise.text(value))

    @cached_property
    def _field_normalisers(self) -> dict[str, Normaliser]:
        # A fallback's normaliser is left out: two addresses at one domain are not the same address.
        ways = (parts for key in reversed(self.keys) for parts in (*key.further, key.parts))
        of_keys = {field: normaliser for parts in ways for field, normaliser in parts.items()}
        return {**self.normalisers, **of_keys}


registry: dict[str, Entity] = {}


def register(model: type[models.Model]) -> Callable[[E], E]:
    """Class decorator that makes ``model`` an entity."""

    def add(declaration: E) -> E:
        entity = declaration(model)
        if entity.label in registry:
            raise ImproperlyConfigured(f"{entity.model._meta.label} is registered as an entity twice.")
        registry[entity.label] = entity
        return declaration

    return add


def find_entity(model: type[models.Model]) -> Entity | None:
    return registry.get(concrete(model)._meta.label_lower)


def entity_for(model: type[models.Model]) -> Entity:
    entity = find_entity(model)
    if entity is None:
        raise Refused(f"{model._meta.label} is no entity: register it in an entities.py.")
    return entity


def entity_or_plain(model: type[models.Model]) -> Entity:
    """A model that is not registered has no keys of its own, but can still be matched by id."""
    return find_entity(model) or Entity(model)

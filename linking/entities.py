"""Entities: the models whose records can be recognised, and their registry."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property, lru_cache
from typing import Any, ClassVar, TypeVar, cast

from django.apps import apps
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.db import models
from django.db.models.constants import LOOKUP_SEP

from linking import normalise
from linking.errors import Refused
from linking.keys import Key, as_text
from linking.messages import msg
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
    def scope(self) -> str | None:
        """Declare the tenant field, the way to it (``"customer__shop"``), or None for a shared model.

        Each tenant has its own matches, duplicates and merges. By default, a record belongs to the tenant
        of the scoped record that it requires.
        """
        return next((path for path, is_required in _scope_paths(self.model) if is_required), None)

    @property
    def unclear_scopes(self) -> list[str]:
        """The paths to a tenant that ``scope`` has to choose from. Empty if the tenant is clear."""
        paths = _scope_paths(self.model) if _declared_scope(self.model) is ... else []
        return [] if sum(is_required for _, is_required in paths) == 1 else [path for path, _ in paths]

    @cached_property
    def own_scope(self) -> str | None:
        """``scope``, if it is a field of the model itself."""
        return None if self.scope is None or LOOKUP_SEP in self.scope else self.scope

    @cached_property
    def parent(self) -> "models.ForeignKey[Any] | None":
        """The link through which a record has its tenant, if it stores none."""
        name = self.scope.partition(LOOKUP_SEP)[0] if self.scope and not self.own_scope else None
        return cast("models.ForeignKey[Any]", self.get_field(name)) if name else None

    @cached_property
    def scope_field(self) -> AnyField:
        """The field that stores the tenant, in this model or above it."""
        if self.parent:
            return entity_or_plain(self.parent.related_model).scope_field
        return self.get_field(str(self.scope))

    def in_scope(self, scope: str) -> models.Q:
        """Filters the records by a ``scope_text``. Blank is for those that have no tenant."""
        if not self.scope:
            return models.Q()
        if not scope and (self.parent or not self.scope_field.empty_strings_allowed or self.scope_field.null):
            return models.Q(**{f"{self.scope}__isnull": True})
        if not self.parent:
            return models.Q(**{self.scope: scope})
        # No join, which would make a SELECT FOR UPDATE lock the parents too.
        above = entity_or_plain(self.parent.related_model)
        return models.Q(
            **{f"{self.parent.name}__in": above.model._base_manager.filter(above.in_scope(scope))}
        )

    @cached_property
    def key_fields(self) -> list[str]:
        """The fields that decide a record's index entries."""
        names = [field for key in self.keys for field in key.fields]
        return list(dict.fromkeys([*names, self.own_scope] if self.own_scope else names))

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
            raise Refused(
                msg("'%(given)s' is no id of a %(noun)s.", given=given, noun=self.model._meta.verbose_name)
            ) from error

    def get_field(self, name: str) -> AnyField:
        return get_field(self.model, name)

    def scope_text(self, scope: Any) -> str:
        """A scope as it is stored: a tenant, its id or a plain value in, text out."""
        if not self.scope:
            return ""
        if scope is None or scope == "":
            raise Refused(
                msg(
                    "%(model)s is scoped by '%(scope)s': give a scope (--scope).",
                    model=self.model._meta.label,
                    scope=self.scope,
                )
            )
        field = stored_as(self.scope_field)
        try:
            return str(
                field.to_python(getattr(scope, field.attname) if isinstance(scope, models.Model) else scope)
            )
        except ValidationError as error:
            raise Refused(
                msg(
                    "'%(scope)s' is no value for %(model)s.%(other)s.",
                    scope=scope,
                    model=self.model._meta.label,
                    other=self.scope,
                )
            ) from error

    def scope_of(self, values: Mapping[str, Any]) -> str:
        """The scope text of a record, from field values that include ``scope``."""
        value = values.get(self.scope) if self.scope else None
        return "" if value is None else str(value)

    def comparable(self, field: str, value: Any) -> Hashable:
        """A form of the value that is equal for two values exactly when they do not conflict."""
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


def installed_models() -> dict[str, type[models.Model]]:
    """Every model by its ``Entity.label``. A stored label may name one that has since been removed."""
    return {model._meta.label_lower: model for model in apps.get_models()}


def find_entity(model: type[models.Model]) -> Entity | None:
    return registry.get(concrete(model)._meta.label_lower)


def entity_for(model: type[models.Model]) -> Entity:
    entity = find_entity(model)
    if entity is None:
        raise Refused(msg("%(model)s is no entity: register it in an entities.py.", model=model._meta.label))
    return entity


def entity_or_plain(model: type[models.Model]) -> Entity:
    """The model's entity. An unregistered model gets one with no keys, which can match by id."""
    return find_entity(model) or Entity(model)


def _declared_scope(model: type[models.Model]) -> Any:
    """The ``scope`` that the model's entity declares, or ``...`` if it declares none."""
    declared = getattr(type(find_entity(model)), "scope", ...)
    return ... if isinstance(declared, cached_property) else declared


def _scope_paths(model: type[models.Model], below: tuple[Any, ...] = ()) -> list[tuple[str, bool]]:
    """The ways from a model to a tenant, each with whether every record has it."""
    model, paths = concrete(model), []
    if model._meta.auto_created or model in below or _is_tenant(model):
        return []
    for field in model._meta.concrete_fields:
        if not isinstance(field, models.ForeignKey) or concrete(field.related_model) is model:
            continue
        above = _declared_scope(field.related_model)
        if above is ...:
            further = _scope_paths(field.related_model, (*below, model))
            above = next((path for path, is_required in further if is_required), None)
        if above and field.remote_field.parent_link:  # the child has its parent's fields
            return [(above, True)]
        if above:
            paths.append((f"{field.name}{LOOKUP_SEP}{above}", not field.null))
    keys = (f for f in model._meta.concrete_fields if isinstance(f, models.ForeignKey) and not f.null)
    own = [key.name for key in keys if _is_tenant(concrete(key.related_model))]
    if repeated := [name for name in own for path, _ in paths if path.endswith(LOOKUP_SEP + name)]:
        return [(repeated[0], True)]  # it stores its parent's tenant too
    # A key to a tenant may mean something else, such as a supplier's country, so it has to be declared.
    return paths or [(name, False) for name in own]


def _is_tenant(model: type[models.Model]) -> bool:
    return model in _tenant_models(*registry.values())


@lru_cache(1)
def _tenant_models(*entities: Entity) -> set[type[models.Model]]:
    scopes = ((entity.model, _declared_scope(entity.model)) for entity in entities)
    fields = (f for owner, scope in scopes for f in owner._meta.concrete_fields if f.name == scope)
    return {concrete(field.related_model) for field in fields if field.related_model}

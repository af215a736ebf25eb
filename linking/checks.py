"""System checks: mistakes in entity declarations, and databases that cannot work."""

from collections import Counter
from collections.abc import Collection, Iterator
from importlib.util import find_spec
from typing import Any

from django.core.checks import CheckMessage, Error, Warning
from django.db import models, router

from linking import db
from linking.entities import Entity, entity_or_plain, registry
from linking.index import catalogue
from linking.messages import msg, one_of
from linking.sealing import has_secrets
from linking.suggestions import KINDS
from linking.values import concrete

Fault = tuple[int, str]
"""The number of a system check, and its message."""


def fault(number: int, text: str, /, **params: Any) -> Fault:
    """``text`` and ``params`` are as for ``msg``."""
    return number, msg(text, **params)


def check_entities(**_: Any) -> list[CheckMessage]:
    vendor = db.connection().vendor
    if vendor != "postgresql":
        text = msg("django-import-linking needs PostgreSQL, not %(vendor)s.", vendor=vendor)
        hint = msg("Matching relies on PostgreSQL's triggers and row locks.")
        return [Error(text, hint=hint, id="linking.E001")]
    return [
        Error(message, obj=type(entity), id=f"linking.E{code:03}")
        for entity in registry.values()
        for code, message in (*_model_faults(entity), *_key_faults(entity), *scope_faults(entity))
    ]


def check_driver(**_: Any) -> list[CheckMessage]:
    if not find_spec("psycopg2"):
        return []
    text = msg("psycopg2 is installed, but Django uses psycopg 3, which django-import-linking needs.")
    hint = msg("Port the code that uses psycopg2's exceptions or adapters, and uninstall it.")
    return [Warning(text, hint=hint, id="linking.W002")]


def check_tables(databases: Collection[str] | None = None, **_: Any) -> list[CheckMessage]:
    """A warning: an error would stop the very migration that mends the table."""
    if db.alias() not in (databases or ()) or check_entities():
        return []
    return [
        Warning(message, obj=type(entity), id="linking.W001")
        for entity in registry.values()
        if entity.keys and (message := catalogue.obstacle(entity, catalogue.tables(entity)))
    ]


def scope_faults(entity: Entity) -> Iterator[Fault]:
    """Also for a model that is imported or has this app's admin, and is not registered."""
    label = entity.model._meta.label
    if paths := entity.unclear_scopes:
        yield fault(
            8,
            "It is unclear which tenant owns a %(model)s. Give its entity %(scopes)s, or scope = None.",
            model=label,
            scopes=one_of(f'scope = "{path}"' for path in paths),
        )
    elif entity.scope and not entity.own_scope:
        name, _, rest = entity.scope.partition("__")
        above = {f.name: f.related_model for f in entity.model._meta.concrete_fields}.get(name)
        if above is None or concrete(above) is entity.model or entity_or_plain(above).scope != rest:
            yield fault(
                8,
                "The scope of %(model)s must be a field, or a foreign key and then the scope of its model.",
                model=label,
            )


def _model_faults(entity: Entity) -> Iterator[Fault]:
    meta = entity.model._meta
    if (home := router.db_for_write(entity.model)) != db.alias():
        yield fault(
            2,
            "%(model)s is in the database '%(home)s', but linking is in '%(ours)s'. "
            "Route linking, importer and all entities to one database: they change in one transaction.",
            model=meta.label,
            home=home,
            ours=db.alias(),
        )
    if isinstance(meta.pk, models.CompositePrimaryKey):
        yield fault(
            3,
            "%(model)s has a composite primary key, and a record's id must be one column.",
            model=meta.label,
        )
    if any(
        link is not child._meta.pk
        for child in (entity.model, *meta.get_parent_list())
        for link in child._meta.parents.values()
    ):
        yield fault(
            3,
            "%(model)s has another primary key than its parent, whose changes cannot be followed.",
            model=meta.label,
        )
    if has_secrets(entity.model) and not find_spec("cryptography"):
        yield fault(
            9,
            "%(model)s has an encrypted field. Install cryptography, to encrypt the journal too.",
            model=meta.label,
        )


def _key_faults(entity: Entity) -> Iterator[Fault]:
    fields = sorted(field.name for field in entity.model._meta.concrete_fields)
    for name in dict.fromkeys([*entity.key_fields, *entity.normalisers, *entity.lookalikes]):
        if name not in fields:
            yield fault(
                4,
                "'%(name)s' is no column of the model. Choose from: %(known)s.",
                name=name,
                known=", ".join(fields),
            )
    for key in entity.keys:
        if not all(key.alternatives):
            yield fault(5, "The key '%(name)s' has no field.", name=key.name)
        if not all(callable(normaliser) for parts in key.alternatives for normaliser in parts.values()):
            yield fault(5, "The key '%(name)s' has a normaliser that is no function.", name=key.name)
    for priority, count in Counter(key.priority for key in entity.keys).items():
        if count > 1:
            yield fault(
                6,
                "%(count)s keys have priority %(priority)s: say which is the stronger.",
                count=count,
                priority=priority,
            )
    for name, kind in entity.lookalikes.items():
        if kind not in KINDS:
            yield fault(
                7,
                "lookalikes['%(name)s'] is '%(kind)s', which is no kind. Choose from: %(known)s.",
                name=name,
                kind=kind,
                known=", ".join(KINDS),
            )

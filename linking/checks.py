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
from linking.sealing import has_secrets
from linking.suggestions import KINDS
from linking.values import concrete


def check_entities(**_: Any) -> list[CheckMessage]:
    vendor = db.connection().vendor
    if vendor != "postgresql":
        hint = "Matching relies on PostgreSQL's triggers and row locks."
        return [Error(f"django-import-linking needs PostgreSQL, not {vendor}.", hint=hint, id="linking.E001")]
    return [
        Error(message, obj=type(entity), id=f"linking.E{code:03}")
        for entity in registry.values()
        for code, message in (
            *_model_faults(entity),
            *_key_faults(entity),
            *_lookalike_faults(entity),
            *scope_faults(entity),
        )
    ]


def check_driver(**_: Any) -> list[CheckMessage]:
    if not find_spec("psycopg2"):
        return []
    text = "psycopg2 is installed, but Django uses psycopg 3, which django-import-linking needs."
    hint = "Port the code that uses psycopg2's exceptions or adapters, and uninstall it."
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


def scope_faults(entity: Entity) -> Iterator[tuple[int, str]]:
    """Also for a model that is imported or has this app's admin, and is not registered."""
    label = entity.model._meta.label
    if paths := entity.unclear_scopes:
        choices = " or ".join(f'scope = "{path}"' for path in paths)
        yield (
            8,
            f"It is unclear which tenant owns a {label}. Give its entity {choices}, or scope = None.",
        )
    elif entity.scope and not entity.own_scope:
        name, _, rest = entity.scope.partition("__")
        above = {f.name: f.related_model for f in entity.model._meta.concrete_fields}.get(name)
        if above is None or concrete(above) is entity.model or entity_or_plain(above).scope != rest:
            yield (
                8,
                f"The scope of {label} must be a field, or a foreign key and then the scope of its model.",
            )


def _model_faults(entity: Entity) -> Iterator[tuple[int, str]]:
    meta = entity.model._meta
    if (home := router.db_for_write(entity.model)) != db.alias():
        advice = "Route linking, importer and all entities to one database: they change in one transaction."
        yield 2, f"{meta.label} is in the database '{home}', but linking is in '{db.alias()}'. {advice}"
    if isinstance(meta.pk, models.CompositePrimaryKey):
        yield 3, f"{meta.label} has a composite primary key, and a record's id must be one column."
    if any(
        link is not child._meta.pk
        for child in (entity.model, *meta.get_parent_list())
        for link in child._meta.parents.values()
    ):
        yield 3, f"{meta.label} has another primary key than its parent, whose changes cannot be followed."
    if has_secrets(entity.model) and not find_spec("cryptography"):
        yield (
            9,
            f"{meta.label} has an encrypted field. Install cryptography, to encrypt the journal too.",
        )


def _key_faults(entity: Entity) -> Iterator[tuple[int, str]]:
    fields = {field.name for field in entity.model._meta.concrete_fields}
    for name in dict.fromkeys([*entity.key_fields, *entity.normalisers, *entity.lookalikes]):
        if name not in fields:
            yield 4, f"'{name}' is no column of the model. Choose from: {', '.join(sorted(fields))}."
    for key in entity.keys:
        if not all(key.alternatives):
            yield 5, f"The key '{key.name}' has no field."
        if not all(callable(normaliser) for parts in key.alternatives for normaliser in parts.values()):
            yield 5, f"The key '{key.name}' has a normaliser that is no function."
    for priority, count in Counter(key.priority for key in entity.keys).items():
        if count > 1:
            yield 6, f"{count} keys have priority {priority}: say which is the stronger."


def _lookalike_faults(entity: Entity) -> Iterator[tuple[int, str]]:
    for name, kind in entity.lookalikes.items():
        if kind not in KINDS:
            yield 7, f"lookalikes['{name}'] is '{kind}', which is no kind. Choose from: {', '.join(KINDS)}."

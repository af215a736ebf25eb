"""What is wrong with a resource's declarations, for the system checks and before each import."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from django.db import router

from importer.fields import Link
from importer.options import MISSING
from importer.pipeline.declarations.hooks import has_hook
from importer.pipeline.declarations.schema import Relation, Schema
from linking import db
from linking.entities import find_entity
from linking.errors import Refused

if TYPE_CHECKING:
    from importer.resources import LinkedResource

Fault = tuple[int, str]

NEVER_CALLED = {
    "for_delete": "an import never deletes, so that it can always be undone",
    "import_row": "rows go through the pipeline in chunks; use the other row hooks",
    "import_data_inner": "rows go through the pipeline in chunks; override import_data",
    "bulk_create": "the pipeline does the bulk writing; use the save hooks",
    "bulk_update": "the pipeline does the bulk writing; use the save hooks",
    "get_bulk_update_fields": "the pipeline does the bulk writing; make the other fields readonly",
}


def schema_of(resource: "LinkedResource") -> Schema:
    """Not every resource is registered, and so seen by the system checks."""
    if found := faults(resource):
        raise Refused(f"{type(resource).__name__}: {found[0][1]}")
    return Schema(resource)


def faults(resource: "LinkedResource") -> list[Fault]:
    model = resource._meta.model
    if model is None:
        return [(2, "Meta.model is not set.")]
    found = [
        (3, f"{name}() is not supported: {why}.")
        for name, why in NEVER_CALLED.items()
        if has_hook(resource, name)
    ]
    if (resource._meta.using_db or router.db_for_write(model)) != db.alias():
        found.append((1, f"{model._meta.label} must be in the linking app's database, '{db.alias()}'."))
    for name, link in resource.fields.items():
        if isinstance(link, Link):
            found += _declaration_faults(model, name, link)
    return found or list(_schema_faults(Schema(resource)))


def _declaration_faults(model: type, name: str, link: Link) -> Iterator[Fault]:
    meta = model._meta  # type: ignore[attr-defined]
    relations = {
        field.name: field for field in (*meta.concrete_fields, *meta.many_to_many) if field.is_relation
    }
    if link.attribute not in relations:
        yield 4, f"The link '{name}' is no foreign key, one-to-one or many-to-many field of {meta.label}."
        return
    field = relations[link.attribute]
    related = field.related_model._meta
    names = {"pk", *(other.name for other in related.concrete_fields)}
    for unknown in (link.columns.keys() | link.defaults.keys()) - names:
        yield 5, f"The link '{name}' names '{unknown}', but {related.label} has: {', '.join(sorted(names))}."
    if link.missing not in MISSING:
        yield 6, f"The link '{name}' has missing='{link.missing}'. Choose from: {', '.join(MISSING)}."
    if field.many_to_many and len(link.columns) != 1:
        yield 6, f"The link '{name}' is to many records, so it takes exactly one column."


def _schema_faults(schema: Schema) -> Iterator[Fault]:
    for relation in schema.relations.values():
        yield from _link_faults(relation)
    to_one = {name for name, relation in schema.relations.items() if not relation.many}
    for name in set(schema.id_fields) - schema.columns.keys() - to_one:
        yield 8, f"import_id_fields names '{name}', which the resource does not import."
    for relation in set(schema.key_links) & set(schema.self_links):
        yield 9, f"The link '{relation.name}' is to its own model, so it cannot be part of a key."


def _link_faults(relation: Relation) -> Iterator[Fault]:
    label = relation.entity.model._meta.label
    if relation.entity.scope in relation.columns:
        yield 7, f"The link '{relation.name}' reads the scope from a column, but only the caller may give it."
    if relation.keys:
        return
    if find_entity(relation.entity.model) is None:
        yield 7, f"The link '{relation.name}' needs {label} to be registered in an entities.py."
    else:
        keys = "; ".join(" + ".join(key.parts) for key in relation.entity.keys)
        yield 7, f"The link '{relation.name}' gives no whole key of {label}. Its keys are: {keys}."

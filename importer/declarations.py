"""What is wrong with a resource's declarations, for the system checks and before each import."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from django.db import models, router
from import_export.exceptions import FieldError

from importer.compat.base import BaseResource
from importer.compat.hooks import Hooks, has_hook
from importer.feeds import Feed
from importer.fields import Link, Path
from importer.options import MISSING
from importer.schema import Relation, Schema
from linking import db, trees
from linking.checks import scope_faults
from linking.entities import Entity, entity_or_plain, find_entity
from linking.errors import Refused
from linking.resolving.claims import Level, is_required
from linking.sealing import can_be_queried
from linking.tables.behaviour import overrides

Fault = tuple[int, str]

NEVER_CALLED = {
    "import_row": "rows are planned in chunks; use the other row hooks",
    "import_data_inner": "rows are planned in chunks; override import_data",
    "bulk_create": "a run does its own bulk writing; use the save hooks",
    "bulk_update": "a run does its own bulk writing; use the save hooks",
    "delete_instance": "a run deletes in a way that can be undone; for soft deletion, import the flag",
    "bulk_delete": "a run does its own bulk writing; use the delete hooks",
    "get_bulk_update_fields": "a run does its own bulk writing; make the other fields readonly",
}


class IdFieldError(Refused, FieldError):  # type: ignore[misc]
    """``import_id_fields`` names what the resource or the file lacks."""


def schema_of(resource: BaseResource) -> Schema:
    """The resource's schema. Refuses faulty declarations, which no check sees in an unregistered one."""
    if found := faults(resource):
        raise (IdFieldError if found[0][0] == 8 else Refused)(f"{type(resource).__name__}: {found[0][1]}")
    return Schema(resource)


def faults(resource: BaseResource) -> list[Fault]:
    """The errors in a resource's declarations, each with the number of its system check."""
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
            found += _declaration_faults(model, link.attribute, name, link)
    found += ((13, text) for _, text in scope_faults(entity_or_plain(model)))
    found += _feed_faults(model, getattr(resource._meta, "feed", None))
    return found or list(_schema_faults(Schema(resource)))


def warnings(resource: BaseResource) -> Iterator[Fault]:
    """The warnings, numbered likewise: what keeps a resource from creating records."""
    schema = Schema(resource)
    for field in () if Hooks(resource, schema, {}).see_instances else _ungiven(schema.level):
        mend = f"{field.name} = {_suggestion(field)}"
        yield 1, f"No row can create a {schema.level.noun}: it needs a {field.name}. Add {mend}."


def _declaration_faults(model: Any, attribute: str, path: str, link: Link) -> Iterator[Fault]:
    meta = model._meta
    relations = {f.name: f for f in (*meta.concrete_fields, *meta.many_to_many) if f.is_relation}
    if attribute not in relations:
        yield 4, f"The link '{path}' is no foreign key, one-to-one or many-to-many field of {meta.label}."
        return
    related = relations[attribute].related_model._meta
    fields = {"pk": related.pk, **{other.name: other for other in related.concrete_fields}}
    for unknown in (link.columns.keys() | link.defaults.keys()) - fields.keys():
        yield 5, f"The link '{path}' names '{unknown}', but {related.label} has: {', '.join(sorted(fields))}."
    for name, column in link.columns.items():
        if name in fields and fields[name].is_relation and not fields[name].primary_key:
            forms = f'{name}={_suggestion(fields[name], column)}, or for an id {name}=Link(pk="{column}")'
            yield 10, f"The link '{path}' gives the relation '{name}' a bare column. Write {forms}."
    yield from _option_faults(relations[attribute], path, link)
    for name, nested in link.links.items():
        yield from _declaration_faults(related.model, name, f"{path}.{name}", nested)


def _option_faults(field: Any, path: str, link: Link) -> Iterator[Fault]:
    if link.missing not in MISSING:
        yield 6, f"The link '{path}' has missing='{link.missing}'. Choose from: {', '.join(MISSING)}."
    if link.on_existing not in ("fill", "update"):
        yield 6, f"The link '{path}' has on_existing='{link.on_existing}'. Choose from: fill, update."
    if field.many_to_many and (link.links or len(list(link.leaves())) != 1):
        yield 6, f"The link '{path}' is to many records, so it takes exactly one column."
    if field.many_to_many and "." in path:
        yield 6, f"The link '{path}' is to many records, which only a row's own record can be given."
    if isinstance(link, Path) and (len(link.given) != 1 or link.feed):
        yield 6, f"The path '{path}' takes one field, as in Path(name=...)."
    if isinstance(link, Path) and not link.parent_field(field.related_model):
        label = field.related_model._meta.label
        yield (
            6,
            f"The path '{path}' needs one link from {label} to itself. If it has several, add parent=FIELD.",
        )


def _feed_faults(model: Any, feed: Any) -> Iterator[Fault]:
    if feed is None:
        return
    if (
        not isinstance(feed, Feed)
        or not feed.name
        or (isinstance(feed.retire, str) and feed.retire != "delete")
    ):
        yield 12, 'Meta.feed must be an importer.Feed with a name, whose retire is a dict or "delete".'
        return
    if feed.retire == "delete" and trees.is_positional(model):
        yield 12, "A deleted treebeard node could not come back. Give retire the values of a retired one."
    names = {field.name for field in model._meta.concrete_fields}
    unknown = feed.retired_values.keys() - names | feed.ranks.keys() - names - {
        f.name for f in model._meta.many_to_many
    }
    for name in sorted(unknown):
        yield 12, f"The feed names '{name}', but {model._meta.label} has: {', '.join(sorted(names))}."


def _schema_faults(schema: Schema) -> Iterator[Fault]:
    for relation in schema.links.values():
        yield from _link_faults(relation, schema.entity)
    to_one = {name for name, relation in schema.relations.items() if not relation.level.many}
    for name in set(schema.id_fields) - schema.columns.keys() - to_one:
        yield 8, f"import_id_fields names '{name}', which the resource does not import."
    for name in schema.columns.keys() & schema.id_fields:
        if not can_be_queried(schema.columns[name].field):
            yield 8, f"import_id_fields names the encrypted '{name}', which no query finds. Declare a Key."
    if any(
        name in to_one and schema.relations[name].entity.label == schema.entity.label
        for name in schema.id_fields
    ):
        yield 9, "import_id_fields names a link to its own model. Declare a Key with that link instead."
    needs = TopologicalSorter[str]()
    for level in schema.level.walk():
        first = (link for name, link in level.links.items() if name in (*level.key_links, *level.required))
        label = level.entity.model._meta.label
        needs.add(
            label,
            *(link.entity.model._meta.label for link in first if link.entity.label != level.entity.label),
        )
    try:
        needs.prepare()
    except CycleError as error:
        circle = " needs ".join(reversed(error.args[1]))
        yield (
            11,
            f"The links form a cycle: {circle}. Leave one out, or make it optional and no part of a key.",
        )


def _link_faults(relation: Relation, own: Entity) -> Iterator[Fault]:
    level, path, label = relation.level, relation.level.path, relation.entity.model._meta.label
    if relation.entity.scope in relation.link.given:
        yield 7, f"The link '{path}' reads the scope from a column, but only the caller may give it."
    if not level.keys and find_entity(relation.entity.model) is None:
        yield 7, f"The link '{path}' needs {label} to be registered in an entities.py."
    elif not level.keys:
        keys = "; ".join(" + ".join(key.parts) for key in relation.entity.keys)
        hint = " For a tree, use Path." if any(key.roots for key in relation.entity.keys) else ""
        yield 7, f"The link '{path}' gives no whole key of {label}. Its keys are: {keys}.{hint}"
    elif level.missing == "create" and any(key.indexed for key in level.keys):
        for field in _ungiven(level) if level.entity.label != own.label else ():  # else a row may create it
            mend = f'Add {field.name}={_suggestion(field)}, give it in defaults, or set missing="reject".'
            yield 11, f"The link '{path}' cannot create a {level.noun}, which needs a {field.name}. {mend}"


def _ungiven(level: Level) -> list[Any]:
    """The required relations that nothing gives. Empty if the model's own ``save()`` might."""
    given = {*level.links, *level.columns, *level.defaults, level.entity.scope}
    fields = (
        f for f in level.model._meta.concrete_fields if f.is_relation and not (f.null or f.auto_created)
    )
    lacking = [f for f in fields if is_required(f) and f.name not in given and not f.remote_field.parent_link]  # type: ignore[union-attr]
    return [] if overrides(level.model, models.Model, "save") else lacking


def _suggestion(field: Any, column: str = "") -> str:
    """The ``Link(...)`` to suggest for a relation: by the first field of its target's strongest key."""
    keys = entity_or_plain(field.related_model).keys
    plain = (
        name
        for key in keys
        for name in key.parts
        if not field.related_model._meta.get_field(name).is_relation
    )
    return f'Link({next(plain, "pk")}="{column or field.name}")'

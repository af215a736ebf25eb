"""What is wrong with a resource's declarations, for the system checks and before each import."""

from collections.abc import Iterator
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models, router
from import_export.exceptions import FieldError

from importer.compat.base import BaseResource
from importer.compat.hooks import Hooks, has_hook
from importer.feeds import Feed
from importer.fields import Link, Path
from importer.options import MISSING
from importer.schema import Relation, Schema
from linking import db, trees
from linking.checks import Fault, fault, scope_faults
from linking.entities import Entity, entity_or_plain, find_entity
from linking.errors import Refused
from linking.messages import joined, msg, noop, verbatim
from linking.resolving.claims import Level, is_required
from linking.sealing import can_be_queried
from linking.tables.behaviour import overrides, units

NEVER_CALLED = {
    "import_row": noop("rows are planned in chunks; use the other row hooks"),
    "import_data_inner": noop("rows are planned in chunks; override import_data"),
    "bulk_create": noop("a run does its own bulk writing; use the save hooks"),
    "bulk_update": noop("a run does its own bulk writing; use the save hooks"),
    "delete_instance": noop("a run deletes in a way that can be undone; for soft deletion, import the flag"),
    "bulk_delete": noop("a run does its own bulk writing; use the delete hooks"),
    "get_bulk_update_fields": noop("a run does its own bulk writing; make the other fields readonly"),
}


class IdFieldError(Refused, FieldError):  # type: ignore[misc]
    """``import_id_fields`` names what the resource or the file lacks."""


def schema_of(resource: BaseResource) -> Schema:
    """The resource's schema. Refuses faulty declarations, which no check sees in an unregistered one."""
    if found := faults(resource):
        raise (IdFieldError if found[0][0] == 8 else Refused)(
            joined(": ", [type(resource).__name__, found[0][1]])
        )
    return Schema(resource)


def faults(resource: BaseResource) -> list[Fault]:
    """The errors in a resource's declarations, each with the number of its system check."""
    model = resource._meta.model
    if model is None:
        return [fault(2, "Meta.model is not set.")]
    found = [
        fault(3, "%(name)s() is not supported: %(why)s.", name=name, why=verbatim(why))
        for name, why in NEVER_CALLED.items()
        if has_hook(resource, name)
    ]
    if (resource._meta.using_db or router.db_for_write(model)) != db.alias():
        found.append(
            fault(
                1,
                "%(model)s must be in the linking app's database, '%(ours)s'.",
                model=model._meta.label,
                ours=db.alias(),
            )
        )
    for name, link in resource.fields.items():
        if isinstance(link, Link):
            found += _declaration_faults(model, link.attribute, name, link)
    found += ((13, text) for _, text in scope_faults(entity_or_plain(model)))
    found += _feed_faults(model, getattr(resource._meta, "feed", None))
    return found or list(_schema_faults(Schema(resource)))


def warnings(resource: BaseResource) -> Iterator[Fault]:
    """The warnings, numbered likewise: what keeps a resource from working as its author may expect."""
    schema = Schema(resource)
    is_plain = not (find_entity(schema.model) or schema.id_fields)
    for parent in (one for one in schema.model._meta.all_parents if is_plain and entity_or_plain(one).keys):
        yield fault(
            2,
            "%(model)s does not inherit the keys of %(parent)s. Register it in an entities.py too.",
            model=schema.model._meta.label,
            parent=parent._meta.label,
        )
    if Hooks(resource, schema, {}).see_instances:
        return
    for field in _ungiven(schema.level):
        yield fault(
            1,
            "No row can create a %(noun)s: it needs a %(field)s. Add %(field)s = %(link)s.",
            noun=schema.level.noun,
            field=field.name,
            link=_suggestion(field),
        )


def _declaration_faults(model: Any, attribute: str, path: str, link: Link) -> Iterator[Fault]:
    meta = model._meta
    relations = {f.name: f for f in (*meta.concrete_fields, *meta.many_to_many) if f.is_relation}
    if attribute not in relations:
        yield fault(
            4,
            "The link '%(path)s' is no foreign key, one-to-one or many-to-many field of %(model)s.",
            path=path,
            model=meta.label,
        )
        return
    related = relations[attribute].related_model._meta
    fields = {"pk": related.pk, **{other.name: other for other in related.concrete_fields}}
    to_many = {other.name: other for other in related.many_to_many if other.name in link.columns}
    for unknown in (link.columns.keys() - to_many.keys() | link.defaults.keys()) - fields.keys():
        yield fault(
            5,
            "The link '%(path)s' names '%(name)s', but %(model)s has: %(known)s.",
            path=path,
            name=unknown,
            model=related.label,
            known=", ".join(sorted(fields)),
        )
    fields |= to_many
    for name, column in link.columns.items():
        if name in fields and fields[name].is_relation and not fields[name].primary_key:
            by_id = f'Link(pk="{column}")'
            yield fault(
                10,
                "The link '%(path)s' gives the relation '%(name)s' a bare column. "
                "Write %(name)s=%(link)s, or for an id %(name)s=%(by_id)s.",
                path=path,
                name=name,
                link=_suggestion(fields[name], column),
                by_id=by_id,
            )
    yield from _option_faults(relations[attribute], path, link)
    for name, nested in link.links.items():
        yield from _declaration_faults(related.model, name, f"{path}.{name}", nested)


def _option_faults(field: Any, path: str, link: Link) -> Iterator[Fault]:
    for name, known in (("missing", MISSING), ("on_existing", ("fill", "update"))):
        if (value := getattr(link, name)) not in known:
            given = f"{name}='{value}'"
            yield fault(
                6,
                "The link '%(path)s' has %(given)s. Choose from: %(known)s.",
                path=path,
                given=given,
                known=", ".join(known),
            )
    if field.many_to_many and (link.links or len(list(link.leaves())) != 1):
        yield fault(6, "The link '%(path)s' is to many records, so it takes exactly one column.", path=path)
    if field.many_to_many and link.replace and "." in path:
        yield fault(6, "The link '%(path)s' is nested, so it can only add. Leave out replace.", path=path)
    if isinstance(link, Path) and (len(link.given) != 1 or link.feed):
        yield fault(6, "The path '%(path)s' takes one field, as in Path(name=...).", path=path)
    if isinstance(link, Path) and not link.parent_field(field.related_model):
        yield fault(
            6,
            "The path '%(path)s' needs one link from %(model)s to itself. "
            "If it has several, add parent=FIELD.",
            path=path,
            model=field.related_model._meta.label,
        )


def _feed_faults(model: Any, feed: Any) -> Iterator[Fault]:
    if feed is None:
        return
    if (
        not isinstance(feed, Feed)
        or not feed.name
        or (isinstance(feed.retire, str) and feed.retire != "delete")
    ):
        yield fault(12, 'Meta.feed must be an importer.Feed with a name, whose retire is a dict or "delete".')
        return
    if feed.retire == "delete" and trees.is_positional(model):
        yield fault(
            12, "A deleted treebeard node could not come back. Give retire the values of a retired one."
        )
    names = {field.name for field in model._meta.concrete_fields}
    unknown = feed.retired_values.keys() - names | feed.ranks.keys() - names - {
        f.name for f in model._meta.many_to_many
    }
    for name in sorted(unknown):
        yield fault(
            12,
            "The feed names '%(name)s', but %(model)s has: %(known)s.",
            name=name,
            model=model._meta.label,
            known=", ".join(sorted(names)),
        )
    for name, value in feed.retired_values.items():
        has_amount = units(model).get(name, name) in feed.retired_values
        if name in names and not (has_amount and _fits(model._meta.get_field(name), value)):
            yield fault(12, "The feed's retire value does not fit the field '%(name)s'.", name=name)


def _fits(field: Any, value: Any) -> bool:
    try:
        return bool(field.to_python(value) is not None or field.null)
    except (ValidationError, TypeError):
        return False


def _schema_faults(schema: Schema) -> Iterator[Fault]:
    for relation in schema.links.values():
        yield from _link_faults(relation, schema.entity)
    to_one = {name for name, relation in schema.relations.items() if not relation.level.many}
    for name in set(schema.id_fields) - schema.columns.keys() - to_one:
        yield fault(8, "import_id_fields names '%(name)s', which the resource does not import.", name=name)
    for name in schema.columns.keys() & schema.id_fields:
        if not can_be_queried(schema.columns[name].field):
            yield fault(
                8,
                "import_id_fields names the encrypted '%(name)s', which no query finds. Declare a Key.",
                name=name,
            )
    if any(
        name in to_one and schema.relations[name].entity.label == schema.entity.label
        for name in schema.id_fields
    ):
        yield fault(
            9, "import_id_fields names a link to its own model. Declare a Key with that link instead."
        )
    # A row may replace or empty its members, so no link may add to them.
    for own in (level for level in schema.level.links.values() if level.many):
        for link in (one for one in schema.level.walk() if one.relation == own.relation and one is not own):
            yield fault(
                6,
                "The links '%(path)s' and '%(other)s' fill the same field. Leave one out.",
                path=own.path,
                other=link.path,
            )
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
        cycle = reduce(lambda other, one: msg("%(one)s needs %(other)s", one=one, other=other), error.args[1])
        yield fault(
            11,
            "The links form a cycle: %(cycle)s. Leave one out, or make it optional and no part of a key.",
            cycle=cycle,
        )


def _link_faults(relation: Relation, own: Entity) -> Iterator[Fault]:
    level, path, label = relation.level, relation.level.path, relation.entity.model._meta.label
    if relation.entity.scope in relation.link.given:
        yield fault(
            7,
            "The link '%(path)s' reads the scope from a column, but only the caller may give it.",
            path=path,
        )
    if not level.keys and find_entity(relation.entity.model) is None:
        yield fault(
            7,
            "The link '%(path)s' needs %(model)s to be registered in an entities.py.",
            path=path,
            model=label,
        )
    elif not level.keys:
        keys = "; ".join(" + ".join(key.parts) for key in relation.entity.keys)
        text = msg(
            "The link '%(path)s' gives no whole key of %(model)s. Its keys are: %(keys)s.",
            path=path,
            model=label,
            keys=keys,
        )
        is_tree = any(key.roots for key in relation.entity.keys)
        yield 7, joined(" ", [text, msg("For a tree, use Path.")]) if is_tree else text
    elif level.entity.label == own.label:
        return  # a row may create it
    elif level.missing == "create" and any(key.indexed for key in level.keys):
        for field in _ungiven(level):
            yield fault(
                11,
                "The link '%(path)s' cannot create a %(noun)s, which needs a %(field)s. "
                'Add %(field)s=%(link)s, give it in defaults, or set missing="reject".',
                path=path,
                noun=level.noun,
                field=field.name,
                link=_suggestion(field),
            )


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

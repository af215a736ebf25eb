"""The values that a caller gives a resolver, as claims."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from django.db import models

from linking import db
from linking.entities import Entity, entity_for, entity_or_plain
from linking.errors import Refused
from linking.messages import msg
from linking.resolving.claims import Claim, Level
from linking.resolving.context import Context
from linking.tables.behaviour import fields_with_descriptors
from linking.values import Values, as_read, get_field, is_blank, stored_as


def read(entity: Entity, given: Sequence[Mapping[str, Any]], scope: Any) -> tuple[Context, list[Claim]]:
    """A claim for each of ``given``. A bad value raises Django's ``ValidationError``."""
    given = [_spelt_out(entity.model, values) for values in given]
    if scope is None and entity.parent:
        scope = _parents_scope(entity.parent, given)
    context = Context(_level(entity, given, entity.model._meta.model_name or ""), scope)
    claims = [_claim(context, context.root, values, n) for n, values in enumerate(given, 1)]
    for level in (level for level in context.levels if level.entity.parent):
        _check_parents(level, [claim for claim in context.claims if claim.level is level])
    return context, claims


def _parents_scope(field: Any, given: Sequence[Mapping[str, Any]]) -> Any:
    """The tenant of the first parent that is given as a record or an id."""
    above, values = (
        entity_or_plain(field.related_model),
        (v.get(field.name, v.get(field.attname)) for v in given),
    )
    parent = next((value for value in values if value and not isinstance(value, Mapping)), None)
    pointer = getattr(parent, field.target_field.attname, parent)
    parents = db.rows_of(above.model).filter(**{field.target_field.name: pointer})
    return parents.values_list(str(above.scope), flat=True).first()


def _check_parents(level: Level, claims: Sequence[Claim]) -> None:
    """A parent that is given as a record or an id is not looked up, and would take its child out of scope."""
    field: Any = level.entity.parent
    if given := {claim.values.get(field.name) for claim in claims} - {None}:
        above = entity_or_plain(field.related_model)
        parents = db.filter_in(db.rows_of(above.model), field.target_field.name, given)
        if parents.filter(above.in_scope(level.keyset.scope)).count() < len(given):
            raise Refused(
                msg("There is no such %(noun)s in this scope.", noun=above.model._meta.verbose_name)
            )


def _spelt_out(model: type[models.Model], given: Mapping[str, Any]) -> Mapping[str, Any]:
    """With the other fields that a descriptor sets, such as the currency of a ``Money``."""
    values = dict(given)
    for name, value in given.items():
        field = get_field(model, name)
        if field.related_model and isinstance(value, Mapping):
            values[name] = _spelt_out(field.related_model, value)
        elif name in fields_with_descriptors(model):
            instance, others = model(), [f for f in model._meta.concrete_fields if f.name not in given]
            vars(instance).update((other.attname, None) for other in others)
            setattr(instance, field.attname, value)
            values |= {f.name: found for f in others if (found := vars(instance)[f.attname]) is not None}
    return values


def _level(entity: Entity, given: Sequence[Mapping[str, Any]], path: str, relation: Any = None) -> Level:
    level = Level(entity.model, entity, entity.keys, path=path, relation=relation)
    for name in dict.fromkeys(name for values in given for name in values):
        field = entity.get_field(name)
        if field.name == entity.scope:
            raise Refused(msg("'%(name)s' is the scope: pass it as scope=.", name=name))
        level.columns[field.name] = name
        nested = [
            values[name] for values in given if field.is_relation and isinstance(values.get(name), Mapping)
        ]
        if nested:
            related = entity_for(cast("type[models.Model]", field.related_model))
            level.links[field.name] = _level(related, nested, f"{path}.{field.name}", field)
    return level


def _claim(context: Context, level: Level, given: Mapping[str, Any], number: int) -> Claim:
    values: Values = {}
    links = {}
    for name, value in given.items():
        field = level.entity.get_field(name)
        if field.name in level.links and isinstance(value, Mapping):
            links[field.name] = (_claim(context, level.links[field.name], value, number),)
        elif is_blank(value):
            values[field.name] = None
        elif isinstance(value, models.Model):
            values[field.name] = getattr(value, cast("models.ForeignKey[Any]", field).target_field.attname)
        else:
            value = value.strip() if isinstance(value, str) else value
            values[field.name] = (
                stored_as(field).to_python(value)
                if field.is_relation
                else as_read(field, field.clean(value, None))
            )
    claim = context.enter(level, values, links, (0, number))
    if claim is None:
        fields = ", ".join(level.keyset.fields)
        raise Refused(
            msg(
                "These values give no key of %(model)s (from %(fields)s).",
                model=level.model._meta.label,
                fields=fields,
            )
        )
    return claim

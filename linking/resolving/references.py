"""The values that a caller gives a resolver, as claims."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from django.db import models

from linking.entities import Entity, entity_for
from linking.errors import Refused
from linking.resolving.claims import Claim, Level
from linking.resolving.context import Context
from linking.values import Values, is_blank, stored_as


def read(entity: Entity, given: Sequence[Mapping[str, Any]], scope: Any) -> tuple[Context, list[Claim]]:
    """A claim for each of ``given``. A bad value raises Django's ``ValidationError``."""
    context = Context(_level(entity, given, entity.model._meta.model_name or ""), scope)
    return context, [_claim(context, context.root, values, n) for n, values in enumerate(given, 1)]


def _level(entity: Entity, given: Sequence[Mapping[str, Any]], path: str, relation: Any = None) -> Level:
    level = Level(entity.model, entity, entity.keys, path=path, relation=relation)
    for name in dict.fromkeys(name for values in given for name in values):
        field = entity.get_field(name)
        if field.name == entity.scope:
            raise Refused(f"'{name}' is the scope: pass it as scope=.")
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
                stored_as(field).to_python(value) if field.is_relation else field.clean(value, None)
            )
    claim = context.enter(level, values, links, (0, number))
    if claim is None:
        fields = ", ".join(level.keyset.fields)
        raise Refused(f"These values give no key of {level.model._meta.label} (from {fields}).")
    return claim

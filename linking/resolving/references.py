"""The values that a caller gives a resolver, as claims."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

from django.core.exceptions import ValidationError
from django.db import models, router

from linking import aliases, db
from linking.entities import Entity, entity_for, entity_or_plain
from linking.errors import Refused
from linking.keys import Key
from linking.messages import msg
from linking.resolving.claims import Claim, Level
from linking.resolving.context import Context
from linking.tables.behaviour import fields_with_descriptors, units
from linking.values import Values, as_read, concrete, is_blank, load

Targets: TypeAlias = dict[Hashable, dict[Any, Any]]
"""By relation and scope, the ids that have been checked, each with the id that it leads to."""


def read(
    model: type[models.Model], given: Sequence[Mapping[str, Any]], scope: Any, known: Targets
) -> tuple[Context, list[Claim]]:
    """A claim for each of ``given``. A bad value raises Django's ``ValidationError``, by field."""
    entity = entity_for(model)
    rows = [_spelt_out(entity, values) for values in given]
    if scope is None and entity.parent:
        scope = _parents_scope(entity.parent, rows, known)
    context = Context(_level(model, rows, entity.model._meta.model_name or "", scope, known), scope)
    ids: dict[Hashable, Claim] = {}
    return context, [_claim(context, context.root, values, n, ids) for n, values in enumerate(rows, 1)]


@contextmanager
def _blaming(column: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise ValidationError({column: error}) from error


def _spelt_out(entity: Entity, given: Mapping[str, Any], above: str = "") -> Values:
    """By the fields' own names, and with what the values imply. A relation has a list of ids and dicts."""
    values: Values = {}
    for name, value in given.items():
        field: Any = entity.get_field(name)
        if field.name == entity.scope:
            raise Refused(msg("'%(name)s' is the scope: pass it as scope=.", name=name))
        if field.is_relation:
            is_many = (
                field.many_to_many and isinstance(value, Iterable) and not isinstance(value, str | Mapping)
            )
            value = [
                _target(field, one, above) for one in (value if is_many else [value]) if not is_blank(one)
            ] or None
        elif isinstance(value, models.Model):
            raise _no_such(value, field.verbose_name)
        values[field.name] = None if is_blank(value) else value
    values = with_implied(entity, values)
    ways = (parts for key in entity.keys for parts in key.alternatives)
    if all(any(values.get(name) is None for name in parts) for parts in ways):
        # Only then: a node that another key names may have any parent.
        values = {name: None for key in entity.keys for name in key.roots} | values
    return values


def with_implied(entity: Entity, values: Values) -> Values:
    """With the other fields that a descriptor sets, such as the currency of a ``Money``."""
    for name in fields_with_descriptors(entity.model).intersection(values):
        if not entity.get_field(name).is_relation:
            values = _set_along(entity.model, name, values[name]) | values
    return values


def _set_along(model: type[models.Model], name: str, value: Any) -> Values:
    instance, others = model(), [f for f in model._meta.concrete_fields if f.name != name]
    vars(instance).update((other.attname, None) for other in others)
    with suppress(ValueError):  # a bare amount has no currency to set
        setattr(instance, model._meta.get_field(name).attname, value)  # type: ignore[union-attr]
    found = ((f, vars(instance)[f.attname]) for f in others)
    return {f.name: [value] if f.is_relation else value for f, value in found if value is not None}


def _with_amounts(level: Level, given: Values) -> Values:
    """An amount as the ``Money`` that its validators take."""
    model = level.model
    for unit, amount in units(model).items():
        if given.get(amount) is not None:
            with _blaming(level.columns[amount]):
                number = level.entity.get_field(amount).to_python(given[amount])
            record = model(**{unit: given[unit]} if given.get(unit) else {}, **{amount: number})
            given = given | {amount: getattr(record, amount)}
    return given


def _target(field: Any, value: Any, above: str = "") -> Any:
    """A dict spelt out, or what the relation's column holds for a record or an id."""
    if isinstance(value, Mapping):
        return _spelt_out(entity_for(field.related_model), value, f"{above}{field.name}.")
    if isinstance(value, models.Model):
        pointer = getattr(value, field.target_field.attname, None)
        if pointer is None or not isinstance(value, concrete(field.related_model)):
            raise _no_such(value, field.related_model._meta.verbose_name)
        value = pointer
    with _blaming(above + field.name):
        return load(field.target_field, value.strip() if isinstance(value, str) else value)


def _no_such(record: models.Model, noun: Any) -> Refused:
    return Refused(msg("'%(record)s' is no %(noun)s.", record=str(record), noun=noun))


def _given(field: Any, rows: Sequence[Values]) -> tuple[list[Any], list[Values]]:
    """A relation's ids and its dicts."""
    given = [one for values in rows for one in values.get(field.name) or ()]
    return [one for one in given if type(one) is not dict], [one for one in given if type(one) is dict]


def _parents_scope(field: Any, rows: Sequence[Values], known: Targets) -> Any:
    """The tenant of the first parent that is given as a record or an id."""
    if not (first := _given(field, rows)[0][:1]):
        return None
    above = entity_or_plain(field.related_model)
    parent = {field.target_field.name: _checked(field, first, None, known)[first[0]]}
    return db.rows_of(above.model).filter(**parent).values_list(str(above.scope), flat=True).first()


def _checked(field: Any, pointers: Collection[Any], scope: Any, known: Targets) -> dict[Any, Any]:
    """Where ids lead, through merges. It refuses those that lead to no record of the scope."""
    entity, name = entity_or_plain(field.related_model), field.target_field.name
    tenant = "" if scope is None else _tenant(entity, scope)
    records = db.rows_of(entity.model).using(router.db_for_write(entity.model))
    records = records.filter(entity.in_scope(tenant)) if tenant else records

    def stored(some: Collection[Any]) -> set[Any]:
        return set(db.filter_in(records, name, some).values_list(name, flat=True)) if some else set()

    found = known.setdefault((field, tenant), {})
    found.update((pointer, pointer) for pointer in stored(set(pointers).difference(found)))
    if lacking := [pointer for pointer in pointers if pointer not in found]:
        now = aliases.targets_now(field, lacking)
        allowed, noun = stored(now.values()), entity.model._meta.verbose_name
        for pointer in lacking:
            if now.get(pointer) in allowed:
                found[pointer] = now[pointer]
            elif tenant:
                raise Refused(msg("There is no such %(noun)s in this scope.", noun=noun))
            else:
                raise Refused(msg("There is no %(noun)s %(id)s.", noun=noun, id=pointer))
    return found


def _tenant(entity: Entity, scope: Any) -> str:
    if entity.scope and entity.scope_field.is_relation and isinstance(scope, models.Model):
        scope = _target(entity.scope_field, scope)
    return entity.scope_text(scope)


def _level(
    model: type[models.Model],
    rows: Sequence[Values],
    path: str,
    scope: Any,
    known: Targets,
    relation: Any = None,
) -> Level:
    """It also checks the ids in ``rows``, and replaces those of merged records."""
    entity = entity_or_plain(model)
    _tenant(entity, scope)
    level = Level(model, entity, entity.keys, path=path, relation=relation)
    for name in dict.fromkeys(name for values in rows for name in values):
        field: Any = entity.get_field(name)
        level.columns[name] = f"{path}.{name}".partition(".")[2]  # such as company.name
        if not field.is_relation:
            continue
        ids, nested = _given(field, rows)
        now = _checked(field, ids, scope, known) if ids else {}
        for values in (values for values in rows if values.get(name)):
            values[name] = [one if type(one) is dict else now[one] for one in values[name]]
        if nested or field.many_to_many:
            link = level.links[name] = _level(
                field.related_model, nested, f"{path}.{name}", scope, known, field
            )
            if ids:  # it is a link for all claims then, with one more key, by which no dict is matched
                link.key_names = frozenset(key.name for key in link.keys)
                link.keys = [Key.exact(field.target_field.name), *link.keys]
    return level


def _link(context: Context, level: Level, given: Any, number: int, ids: dict[Hashable, Claim]) -> Claim:
    if isinstance(given, dict):
        return _claim(context, level, given, number, ids)
    if (level, given) not in ids:
        values = dict.fromkeys(level.keys[0].fields, given)
        reference = level.keyset.reference(values, [level.keys[0].name])
        ids[level, given] = Claim(level, values, {}, reference, (0, number), len(context.claims))
        context.claims.append(ids[level, given])
    return ids[level, given]


def _claim(context: Context, level: Level, given: Values, number: int, ids: dict[Hashable, Claim]) -> Claim:
    """``ids`` has the claims that stand for an id."""
    values: Values = {}
    links: dict[str, tuple[Claim, ...]] = {}
    for name, value in _with_amounts(level, given).items():
        field = level.entity.get_field(name)
        if name in level.links:
            links[name] = tuple(_link(context, level.links[name], one, number, ids) for one in value or ())
        elif value is None or field.is_relation:
            values[name] = value and value[0]
        else:
            # As a decimal, the float 19.99 has dozens of places.
            if type(value) is float and isinstance(field, models.DecimalField):
                value = str(value)
            value = value.strip() if isinstance(value, str) else value
            with _blaming(level.columns[name]):
                values[name] = as_read(field, field.clean(value, None))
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

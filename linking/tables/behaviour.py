"""Whether a model does anything for each row that a bulk statement would skip."""

import inspect
from collections.abc import Iterable
from functools import cache

from django.db import models
from django.db.models import signals

from linking import db, trees
from linking.values import AnyField, concrete, is_djangos

KNOWN_PRE_SAVE = (models.Field, models.DateField, models.DateTimeField, models.TimeField)
ONLY_CAST = ("django.db.", "django.contrib.postgres.")


def saves_plainly(model: type[models.Model]) -> bool:
    """Whether a bulk statement stores all that ``save()`` would."""
    meta = model._meta
    return not (
        has_saving_code(model)
        or any(parent is not concrete(model) and not parent._meta.proxy for parent in meta.get_parent_list())
        or (meta.pk.has_db_default() and not meta.pk.has_default())
    )


def has_saving_code(model: type[models.Model]) -> bool:
    """Whether code runs when a record is saved, and may give it other values than it was given."""
    meta = model._meta
    return bool(
        any(overrides(model, models.Model, name) for name in ("__init__", "__setattr__", "save", "save_base"))
        or any(s.has_listeners(model) for s in (signals.pre_save, signals.post_save, signals.post_init))
        or trees.place_fields(model)
        or meta.order_with_respect_to
        or any(map(has_own_sql, meta.concrete_fields))
        or fields_with_descriptors(model)
        or not all(map(_is_plain, meta.concrete_fields))
    )


def taking_copy(some: Iterable[type[models.Model]]) -> set[type[models.Model]]:
    """Those of the models whose table ``COPY`` accepts: no view, and none under row-level security."""
    names = {model: db.quote(model._meta.db_table) for model in some}
    query = (
        "SELECT name FROM unnest(%s::text[]) AS name JOIN pg_class ON oid = name::regclass"
        " WHERE relkind <> 'v' AND NOT row_security_active(oid)"
    )
    found = {name for (name,) in db.execute(query, [db.array(names.values())])}
    return {model for model, name in names.items() if name in found}


def has_own_delete(model: type[models.Model]) -> bool:
    """Whether the site or a package has a say in what deleting means. A tree's bookkeeping is none."""
    return not model.delete.__module__.startswith(("django.", "mptt.", "treebeard."))


def has_clean(model: type[models.Model]) -> bool:
    """Whether its values can only be validated on an instance."""
    return overrides(model, models.Model, "clean") or bool(fields_with_descriptors(model))


@cache
def fields_with_descriptors(model: type[models.Model]) -> frozenset[str]:
    """The fields whose attribute is the work of a package, as an amount and a currency are one ``Money``."""
    kinds = {
        f.name: type(inspect.getattr_static(model, f.attname, None)) for f in model._meta.concrete_fields
    }
    return frozenset(
        name for name, kind in kinds.items() if hasattr(kind, "__set__") and not is_djangos(kind)
    )


@cache
def units(model: type[models.Model]) -> dict[str, str]:
    """django-money's currency fields, each with its amount's. A currency without an amount says nothing."""
    amounts = {field.name: getattr(field, "price_field", None) for field in model._meta.concrete_fields}
    return {name: amount.name for name, amount in amounts.items() if amount}


@cache
def together(model: type[models.Model], name: str) -> tuple[str, ...]:
    """The fields that hold one value with this one: an amount and then its currency, or else it alone."""
    pairs = ((amount, unit) for unit, amount in units(model).items())
    return next((pair for pair in pairs if name in pair), (name,))


def has_own_sql(field: AnyField) -> bool:
    """Whether the field wraps its value in SQL that is more than a cast, as a geometry's transform is."""
    methods = (getattr(field, name, None) for name in ("get_placeholder", "get_placeholder_sql"))
    return any(method and not method.__module__.startswith(ONLY_CAST) for method in methods)


def is_expression(value: object) -> bool:
    return hasattr(value, "resolve_expression")


def overrides(cls: type, base: type, name: str) -> bool:
    return getattr(cls, name) is not getattr(base, name)


def _is_plain(field: AnyField) -> bool:
    known = any(not overrides(type(field), base, "pre_save") for base in KNOWN_PRE_SAVE)
    # A file field's pre_save only stores uploads, and a cell is never one.
    return known or not overrides(type(field), models.FileField, "pre_save")

"""Whether a model does anything for each row that a bulk statement would skip."""

from collections.abc import Iterator

from django.db import models
from django.db.models import signals

from linking import db
from linking.values import AnyField, concrete

KNOWN_PRE_SAVE = (models.Field, models.DateField, models.DateTimeField, models.TimeField)


def saves_plainly(model: type[models.Model]) -> bool:
    meta = model._meta
    return not (
        any(overrides(model, models.Model, name) for name in ("__init__", "save", "save_base"))
        or any(s.has_listeners(model) for s in (signals.pre_save, signals.post_save, signals.post_init))
        or any(parent is not concrete(model) and not parent._meta.proxy for parent in meta.get_parent_list())
        or meta.order_with_respect_to
        or (meta.pk.has_db_default() and not meta.pk.has_default())
        or not all(map(_is_plain, meta.concrete_fields))
        or not takes_copy(model)
    )


def takes_copy(model: type[models.Model]) -> bool:
    """``COPY`` refuses views and tables under row-level security."""
    query = "SELECT relkind <> 'v' AND NOT row_security_active(oid) FROM pg_class WHERE oid = %s::regclass"
    return bool(db.execute(query, [db.quote(model._meta.db_table)])[0][0])


def has_clean(model: type[models.Model]) -> bool:
    return overrides(model, models.Model, "clean")


def unique_sets(model: type[models.Model]) -> Iterator[tuple[str, ...]]:
    meta = concrete(model)._meta
    yield from ((field.name,) for field in meta.concrete_fields if field.unique)
    together = [*meta.unique_together, *(constraint.fields for constraint in meta.total_unique_constraints)]
    yield from (tuple(meta.get_field(name).name for name in names) for names in together)


def overrides(cls: type, base: type, name: str) -> bool:
    return getattr(cls, name) is not getattr(base, name)


def _is_plain(field: AnyField) -> bool:
    known = any(not overrides(type(field), base, "pre_save") for base in KNOWN_PRE_SAVE)
    # A file field's pre_save only stores uploads, and a cell is never one.
    return known or not overrides(type(field), models.FileField, "pre_save")

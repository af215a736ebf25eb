"""Which records a duplicates list is about."""

from typing import Any

from django.db.models import QuerySet

from linking import db
from linking.entities import Entity
from linking.errors import Refused
from linking.values import concrete


def listable(entity: Entity, scope: Any = None, queryset: QuerySet[Any] | None = None) -> QuerySet[Any]:
    """The records that the entity does not hide, once each, within ``scope`` and ``queryset`` if given."""
    label = entity.model._meta.label
    records = db.rows_of(entity.model).order_by().filter(pk__in=_ids(entity.get_queryset()))
    if queryset is not None:
        if not issubclass(concrete(queryset.model), entity.model):
            raise Refused(f"The queryset is of {queryset.model._meta.label}, not of {label}.")
        records = records.filter(pk__in=_ids(queryset))
    if scope is None:
        return records
    if not entity.scope:
        raise Refused(f"{label} has no scope.")
    return records.filter(**{entity.scope: entity.scope_text(scope)})


def _ids(queryset: QuerySet[Any]) -> QuerySet[Any]:
    return queryset.using(db.alias()).values("pk")

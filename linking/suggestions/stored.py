"""The duplicates list as last scanned, for pages that cannot wait for a scan."""

import json
from typing import Any

from django.db import transaction
from django.db.models import Case, Exists, F, Model, OuterRef, QuerySet, Subquery, TextField, Value, When
from django.db.models.functions import Cast, Coalesce
from django.db.models.lookups import Exact
from django.utils import timezone

from linking import db
from linking.entities import Entity, entity_for
from linking.models import Scan, StoredSuggestion
from linking.suggestions.dismissals import dismissed
from linking.suggestions.records import listable
from linking.suggestions.scan import MIN_SCORE, scan
from linking.values import stored_as


def refresh(model: type[Model], *, min_score: float = MIN_SCORE) -> Scan:
    """Scan every scope and replace the stored list. Readers see the old list until the new one is whole."""
    entity, started = entity_for(model), timezone.now()
    found = scan(entity, listable(entity), min_score)
    rows = (
        (entity.label, rank, *map(str, one.records), one.score, json.dumps(one.reasons))
        for rank, one in enumerate(found)
    )
    with transaction.atomic(db.alias()):
        times = {"started_at": started, "finished_at": started}
        last: Scan = db.rows_of(Scan).select_for_update().get_or_create(times, entity=entity.label)[0]
        if last.started_at > started:
            return last  # a later scan has overtaken this one
        db.rows_of(StoredSuggestion).filter(scan=last).delete()
        db.copy(
            StoredSuggestion._meta.db_table, ("scan_id", "rank", "left", "right", "score", "reasons"), rows
        )
        last.started_at, last.finished_at = started, timezone.now()
        last.save()
    return last


def last_scan(model: type[Model]) -> Scan | None:
    """When the stored list was made, if it ever was."""
    return db.rows_of(Scan).filter(entity=entity_for(model).label).first()


def stored_duplicates(
    model: type[Model], *, min_score: float = 0, scope: Any = None, queryset: QuerySet[Any] | None = None
) -> QuerySet[StoredSuggestion]:
    """The stored list, best first, ready for a ``Paginator``.

    It leaves out pairs that are dismissed, and those of which a record is merged away, deleted,
    hidden, or outside ``scope`` or ``queryset``.
    """
    entity = entity_for(model)
    records = listable(entity, scope, queryset)
    left, right = (records.filter(pk=_as_pk(entity, side)) for side in ("left", "right"))
    stored = db.rows_of(StoredSuggestion).filter(scan=entity.label, score__gte=min_score)
    current = stored.filter(Exists(left), Exists(right)).exclude(pk__in=_dismissed_ids(entity, stored))
    if entity.scope and scope is None:  # a record may have changed scope since the scan
        scopes = {"left_scope": _scope(entity.scope, left), "right_scope": _scope(entity.scope, right)}
        current = current.alias(**scopes).filter(left_scope=F("right_scope"))
    return current.order_by("rank")


def _as_pk(entity: Entity, side: str) -> Case:
    # The CASE keeps PostgreSQL from casting another entity's ids, which may be of another type.
    cast = Cast(OuterRef(side), stored_as(entity.model._meta.pk))
    return Case(When(Exact(OuterRef("scan"), Value(entity.label)), then=cast))


def _scope(field: str, record: QuerySet[Any]) -> Coalesce:
    return Coalesce(Cast(Subquery(record.values(field)), TextField()), Value(""), output_field=TextField())


def _dismissed_ids(entity: Entity, stored: QuerySet[StoredSuggestion]) -> list[int]:
    pairs = {frozenset(map(str, pair)) for pair in dismissed(entity)}
    ids = frozenset[str]().union(*pairs)
    near = db.having(db.having(stored, "left", ids), "right", ids).values_list("pk", "left", "right")
    return [pk for pk, *sides in near if frozenset(sides) in pairs] if pairs else []

"""What an unmerge could not take back, because it had been overwritten.

It stays in the snapshot, so that whoever takes the overwriting back does not bring the merge's value back.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from django.db import DataError, models, transaction
from django.db.models.functions import Cast

from linking import db
from linking.models import Merge
from linking.values import AnyField, stored_as


class Overwritten(NamedTuple):
    """A merge changed a field from ``old`` to ``new``, and stood from ``merged_at`` until ``undone_at``."""

    field: AnyField
    old: Any
    new: Any
    merged_at: datetime
    undone_at: datetime


def overwritten(model: type[models.Model], since: datetime) -> dict[str, list[Overwritten]]:
    """By record id, the latest first, for the merges that were undone after ``since``."""
    fields = {(field.model._meta.label, field.column): field for field in model._meta.concrete_fields}
    found, value_of = defaultdict(list), cache(_value_of)
    for step, column, times in _writes(since):
        if field := fields.get((step["model"], column)):
            with suppress(DataError):  # the field has another type by now
                old, new = (value_of(stored_as(field), step[side][column]) for side in ("old", "new"))
                found[",".join(step["row"])].append(Overwritten(field, old, new, *times))
    return dict(found)


def _writes(since: datetime) -> Iterator[tuple[dict[str, Any], str, list[datetime]]]:
    merges = db.rows_of(Merge).filter(undone_at__gt=since, snapshot__isnull=False).order_by("-pk")
    for snapshot, *times in merges.values_list("snapshot", "merged_at", "undone_at"):
        yield from ((step, column, times) for step in reversed(snapshot["steps"]) for column in step["new"])


def _value_of(field: AnyField, text: str | None) -> Any:
    """A snapshot has the database's own text, so the database reads it."""
    with transaction.atomic(db.alias()):
        return db.rows_of(Merge).values_list(Cast(models.Value(text), field), flat=True)[0]

"""What past merges can tell, and forgetting their personal data."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Model

from linking import db, lock
from linking.entities import entity_for
from linking.models import Merge, MergePart


@dataclass(frozen=True)
class FieldSource:
    """The records that gave a field its value. ``changed`` is false if the survivor had it already."""

    records: list[Any]
    reason: str
    changed: bool


@dataclass(frozen=True)
class MergeSources:
    """Where the values of one merge came from."""

    merge: int
    at: datetime
    by: str
    fields: dict[str, FieldSource]


def field_sources(model: type[Model], pk: Any) -> list[MergeSources]:
    """The standing merges into a record, the oldest first. They outlive pruning."""
    entity = entity_for(model)
    merges = db.rows_of(Merge).filter(
        entity=entity.label, survivor=str(pk), parts__entity=entity.label, parts__record=str(pk)
    )

    def describe(merge: Merge) -> MergeSources:
        fields = {
            name: FieldSource(list(map(entity.to_pk, source["records"])), source["reason"], source["changed"])
            for name, source in merge.sources.items()
        }
        return MergeSources(merge.pk, merge.merged_at, merge.merged_by, fields)

    return list(map(describe, merges.defer("snapshot").order_by("pk")))


def standing_merges(model: type[Model], pks: Iterable[Any]) -> dict[Any, list[int]]:
    """For each record that took part in merges which still stand, their ids, the oldest first."""
    entity = entity_for(model)
    parts = db.having(db.rows_of(MergePart).filter(entity=entity.label), "record", map(str, pks))
    found: dict[Any, list[int]] = {}
    for record, merge in parts.order_by("merge_id").values_list("record", "merge"):
        found.setdefault(entity.to_pk(record), []).append(merge)
    return found


def prune(before: datetime, dry_run: bool = False) -> int:
    """Drop the snapshots of older merges, and return how many. Their aliases and ids stay."""
    old = db.rows_of(Merge).filter(merged_at__lt=before, snapshot__isnull=False)
    return old.count() if dry_run else lock.write("pruning merges", lambda: old.update(snapshot=None))

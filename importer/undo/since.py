"""What other runs and merges have done since a run wrote."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.db import models

from importer.models import Run
from importer.undo.batches import Batch
from linking import aliases, db
from linking.entities import entity_or_plain
from linking.merging import later
from linking.models import Merge, MergePart
from linking.tables.text import RowId, Table


def later_runs(batch: Batch) -> dict[tuple[Any, str], int]:
    """For a record and a field, a standing run that set it afterwards, be it to the same value."""
    rows = batch.pages.exclude(cause=batch.work.run.cause).values_list("pk", "cause", "fields", "records")
    found = {}
    for page, other, names, records in rows.iterator(100):
        for pk in batch.nets.keys() & map(batch.work.entity.to_pk, records):
            found.update(
                {(pk, name): int(other[4:]) for name in names if page > batch.nets[pk].page_of(name)}
            )
    return found


class Merges:
    """The standing merges that were made after the run began, and what they rely on."""

    def __init__(self, run: Run) -> None:
        merges = db.rows_of(Merge).filter(merged_at__gte=run.created_at, undone_at=None).order_by("pk")
        parts = db.rows_of(MergePart).filter(merge__in=merges).values_list("entity", "record", "merge")
        self.parts: dict[tuple[str, str], int] = {(label, record): merge for label, record, merge in parts}
        self.given: dict[tuple[str, str, str], Merge] = {}  # a survivor's fields that a loser gave too
        self.heirs: defaultdict[str, dict[RowId, int]] = defaultdict(dict)  # rows that took in a twin
        for merge in merges.iterator(100):
            self._note(merge)
            merge.snapshot = None  # it may be large

    def _note(self, merge: Merge) -> None:
        for name, source in merge.sources.items():
            if source["records"] != [merge.survivor]:
                self.given[merge.entity, merge.survivor, name] = merge
        for step in merge.snapshot["steps"] if merge.snapshot else ():
            heirs = {tuple(heir): merge.pk for heir in step.get("heirs", ()) if heir}
            self.heirs[step["model"]].update(heirs)


def targets_now(key: Any, values: Iterable[Any]) -> dict[Any, Any]:
    """Where these values of a foreign key lead today, through merges. Deleted targets are left out."""
    target, wanted = key.target_field, {value for value in values if value is not None}
    if target.primary_key or not wanted:
        return aliases.survivors(entity_or_plain(target.model), wanted)
    stored = db.having(db.rows_of(target.model).order_by(), target.name, wanted)
    return {value: value for value in stored.values_list(target.attname, flat=True)}


def tell_merges(key: "models.ForeignKey[Any, Any]", rows: Iterable[tuple[RowId, Any, Any]]) -> None:
    """Rows that went from one merged-away target to another: an unmerge must move the right ones back.

    Each comes with the target that it has left and the one that it has returned to, or None.
    """
    alike = defaultdict(list)
    for row, left, returned in rows:
        alike[left, returned].append(row)
    for (left, returned), ids in alike.items():
        later.retarget(Table(key.model), ids, key, left and str(left), returned and str(returned))


def row_id(pk: Any) -> RowId:
    return tuple(map(str, pk)) if isinstance(pk, tuple) else (str(pk),)

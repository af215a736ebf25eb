"""Unmerge: the losers come back with their ids, fields and relations."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.db.models import Exists, Model, OuterRef
from django.utils import timezone

from linking import db, index, lock
from linking.entities import Entity, registry
from linking.errors import Refused
from linking.merging import steps
from linking.merging.plans import owner
from linking.merging.restoring import Kept, Restorer
from linking.models import Alias, Merge, MergedId, MergePart
from linking.relations import Relation, lineage, pointing_at


@dataclass
class Unmerged:
    """What an unmerge did. ``merges`` are the ids of those undone, the latest first.

    ``restored`` holds the losers' ids by model label, and ``models`` all that was written to.
    """

    merges: list[int] = field(default_factory=list)
    restored: dict[str, list[Any]] = field(default_factory=dict)
    kept: list[Kept] = field(default_factory=list)
    models: set[type[Model]] = field(default_factory=set)


def unmerge(merge: Merge | int, *, by: str = "", dry_run: bool = False) -> Unmerged:
    """Undo a merge, after the later merges of the same records. All or nothing.

    What was edited since, or has come to point at the survivor, stays and is listed in ``kept``.
    A dry run does the same work and rolls it back.
    """
    number = merge.pk if isinstance(merge, Merge) else merge

    def work() -> Unmerged:
        report = Unmerged()
        with transaction.atomic(db.alias()):
            for each in _latest_first(number):
                # Read each in its turn, since undoing one may revise the next one's snapshot.
                _undo(db.rows_of(Merge).get(pk=each), by, report)
            transaction.set_rollback(dry_run, db.alias())
        return report

    return lock.write(f"the unmerge of merge {number}", work)


def _latest_first(number: int) -> list[int]:
    merge = db.rows_of(Merge).filter(pk=number).defer("snapshot").first()
    if merge is None:
        raise Refused(f"There is no merge {number}.")
    if merge.undone_at:
        raise Refused(f"Merge {number} was undone already.")
    numbers, waiting = set(), {number}
    while waiting:
        numbers.add(earlier := waiting.pop())
        shared = MergePart.objects.filter(merge=earlier, entity=OuterRef("entity"), record=OuterRef("record"))
        later = db.rows_of(MergePart).filter(Exists(shared), merge__gt=earlier)
        waiting |= set(later.values_list("merge", flat=True)) - numbers
    return sorted(numbers, reverse=True)


def _undo(merge: Merge, by: str, report: Unmerged) -> None:
    entity = _entity(merge)
    if merge.snapshot is None:
        raise Refused(f"Merge {merge.pk} can no longer be undone: its snapshot was pruned.")
    index.sync(entity)
    restorer, survivor = Restorer(merge, entity.model), entity.to_pk(merge.survivor)
    tables = [restorer.tables[model] for model in lineage(entity.model)]
    is_there = all(table.read(table.having_ids([(merge.survivor,)]), lock=True) for table in tables)
    # After a TRUNCATE the id may be another record's, but then the trail is gone.
    trails, _ = (
        db.rows_of(MergedId).filter(entity=entity.label, old__in=merge.losers, cause=merge.cause).delete()
    )
    if not is_there or not trails:
        raise Refused(
            f"Merge {merge.pk} cannot be undone: {entity.model._meta.label} {survivor} was deleted."
        )
    for model in (MergedId, Alias):
        db.rows_of(model).filter(cause=merge.cause).delete()
    merge.parts.all().delete()
    db.rows_of(Merge).filter(pk=merge.pk).update(snapshot=None, undone_by=by, undone_at=timezone.now())
    newcomers = _newcomers(entity, survivor, merge.snapshot["pointing"])
    with steps.checked("unmerge"):
        restorer.undo(merge.snapshot["steps"])
        report.kept += [*restorer.kept, *(_stay(entity, survivor, *pair) for pair in newcomers.items())]
    if restorer.overwritten:
        rest = merge.snapshot | {"steps": restorer.overwritten[::-1], "pointing": {}}
        db.rows_of(Merge).filter(pk=merge.pk).update(snapshot=rest)
    report.merges.append(merge.pk)
    report.restored.setdefault(entity.model._meta.label, []).extend(map(entity.to_pk, merge.losers))
    report.models.update(owner(model) for model in restorer.tables if model is not MergedId)


def _entity(merge: Merge) -> Entity:
    if merge.entity not in registry:
        raise Refused(f"Merge {merge.pk} cannot be undone: {merge.entity} is no longer an entity.")
    return registry[merge.entity]


def _newcomers(entity: Entity, survivor: Any, pointing: dict[str, list[str]]) -> dict[Relation, list[Any]]:
    """The rows that have come to point at the survivor. Only a person knows whose they are."""
    known = {(label, row) for label, rows in pointing.items() for row in rows}
    newcomers = defaultdict(list)
    for relation, row, _ in pointing_at(entity.model, [survivor]):
        if (relation.label, str(row)) not in known:
            newcomers[relation].append(row)
    return newcomers


def _stay(entity: Entity, survivor: Any, relation: Relation, rows: list[Any]) -> Kept:
    """A ``to_field`` value may have gone back to a loser, and would take these rows with it."""
    reason = "has pointed at the survivor only since the merge"
    if not relation.target.primary_key:
        value = db.rows_of(entity.model).values_list(relation.target.attname, flat=True).get(pk=survivor)
        if value is None:
            reason += f", and now follows its {relation.target.name} to the loser"
        else:
            db.rows_of(relation.model).filter(pk__in=rows).update(**{relation.field.attname: value})
    return Kept(relation.model._meta.label, sorted(map(str, rows)), relation.field.name, reason)

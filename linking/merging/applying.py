"""Applying a merge, and leaving word of where the losers went."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from django.db import models

from linking import aliases, db, index, lock, review
from linking.entities import Entity, find_entity
from linking.errors import Refused
from linking.index.entries import read_records
from linking.merging import steps
from linking.merging.fields import visible
from linking.merging.planning import Request, work_out
from linking.merging.plans import MergePlan
from linking.merging.rewiring import Rewiring
from linking.models import Alias, Merge, MergedId, MergePart
from linking.relations import pointing_at
from linking.survivorship import Policies
from linking.values import Values


class Succession(NamedTuple):
    """What becomes of one entity's records: old id to new id, and the key fields that each had."""

    entity: Entity
    ids: dict[str, str]
    keys: dict[str, Values]


def merge(
    model: type[models.Model],
    survivor: Any,
    losers: Iterable[Any],
    *,
    takes: Mapping[str, Any] | None = None,
    policies: Policies | None = None,
    drops: Collection[str] = (),
    by: str = "",
    approve: Callable[[MergePlan], None] | None = None,
    sweep: bool = True,
) -> Merge:
    """Merge ``losers`` into ``survivor``, or raise ``Refused`` and change nothing.

    The choices are those of ``plan_merge``. The merge is planned afresh under the lock, and ``approve``
    may raise to stop that plan::

        done = merge(Company, 4, [9], takes={"name": 9}, by="mei")
        unmerge(done)

    Without ``sweep``, the questions that it settles wait for the caller's ``review.sweep()``.
    """
    request = Request.of(model, [survivor, *losers], takes, policies, drops)
    done, entities = lock.write(f"a merge of {request.entity.label}", lambda: _merge(request, by, approve))
    if sweep:
        review.sweep_after(done, *entities)
    return done


def _merge(
    request: Request, by: str, approve: Callable[[MergePlan], None] | None
) -> tuple[Merge, list[Entity]]:
    entity = request.entity
    index.sync(entity)
    plan, rewiring = work_out(request, lock=True)
    if approve:
        approve(plan)
    if obstacles := plan.obstacles:
        more = f" And {len(obstacles) - 3} more: see the plan (--dry-run)." if len(obstacles) > 3 else ""
        raise Refused(" ".join(obstacles[:3]) + more)
    successions = list(_successions(rewiring))
    was_visible = visible(entity, [plan.survivor])
    with steps.checked("merge"):
        done = [*steps.apply(rewiring), *_free_ids(rewiring, successions)]
    if was_visible and not visible(entity, [plan.survivor]):
        raise Refused(f"The merged values would hide {entity.model._meta.label} {plan.survivor}.")
    record = _record(plan, done, by)
    for succession in successions:
        _leave_word(record, succession)
    return record, [succession.entity for succession in successions]


def _successions(rewiring: Rewiring) -> Iterator[Succession]:
    """Every entity's records that are deleted, or whose id moves with a one-to-one. Also the survivor."""
    for table in rewiring.order():
        if not (entity := find_entity(table.model)):
            continue
        rows = {row_id: rewiring.heir(table, row_id) for row_id in rewiring.heirs[table]}
        if table in rewiring.survivor:
            rows[table.id_of(rewiring.survivor[table])] = rewiring.survivor[table]
        for relation, moves in rewiring.redirects.of(table).items():
            if relation.field.primary_key:
                rows = {**table.read(table.among(table.key[0], moves)), **rows}
        ids = {
            old: table.id_of(rewiring.redirects.row_after(table, row))[0]
            for (old,), row in rows.items()
            if row
        }
        if ids:
            index.sync(entity)
            keys = read_records(entity, ids)
            after = rewiring.redirects.values_after
            moved = {str(pk): after(entity.model, values) for pk, values in keys.items()}
            yield Succession(entity, ids, moved)


def _free_ids(rewiring: Rewiring, successions: list[Succession]) -> Iterator[steps.Step]:
    """A text id may be merged away, used again and merged again. Its older trail waits in the snapshot."""
    for entity, ids, _ in successions:
        gone = [old for old, new in ids.items() if old != new]
        trails = db.having(db.rows_of(MergedId).filter(entity=entity.label), "old", gone)
        yield from steps.delete(rewiring.tables[MergedId], {(str(trail.pk),): None for trail in trails})


def _record(plan: MergePlan, done: list[steps.Step], by: str) -> Merge:
    pointing: dict[str, list[str]] = {}
    for pointer in pointing_at(plan.entity.model, [plan.survivor]):
        pointing.setdefault(pointer.relation.label, []).append(str(pointer.row))
    record = Merge(
        entity=plan.entity.label,
        scope=plan.scope,
        survivor=str(plan.survivor),
        losers=list(map(str, plan.losers)),
        sources={
            field.name: {
                "records": list(map(str, field.donors)),
                "reason": field.reason,
                "changed": field.changes,
            }
            for field in plan.fields
            if field.donors
        },
        snapshot={"version": 1, "steps": done, "pointing": pointing},
        merged_by=by,
    )
    record.save(using=db.alias())
    return record


def _leave_word(record: Merge, succession: Succession) -> None:
    entity, ids, before = succession
    now = {str(pk): values for pk, values in read_records(entity, set(ids.values())).items()}
    lost = {
        (alias.record, alias.digest): alias
        for old, new in ids.items()
        for alias in aliases.lost_values(
            entity, new, before[old], now[new], kind=Alias.Kind.MERGE, cause=record.cause
        )
    }
    db.rows_of(Alias).bulk_create(lost.values())
    db.rows_of(MergedId).bulk_create(
        MergedId(entity=entity.label, old=old, new=new, cause=record.cause)
        for old, new in ids.items()
        if old != new
    )
    db.rows_of(MergePart).bulk_create(
        MergePart(merge=record, entity=entity.label, record=part) for part in sorted({*ids, *ids.values()})
    )

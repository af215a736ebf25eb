"""Merging many groups of duplicates under one policy, and taking all of it back::

    batch = create(Company, find_duplicates(Company, groups=True), on_duplicate=["first"], by="mei")
    plan(batch)
    merge(batch, by="mei")
    unmerge(batch, by="mei")

Each group stands or fails by itself, and each step may be repeated after an interruption.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from django.apps import apps
from django.db import transaction
from django.db.models import Model, QuerySet

from linking import aliases, db, lock, merging, messages, review
from linking.entities import entity_for, registry
from linking.errors import Refused
from linking.keyset import digester
from linking.merging.fields import check_choices
from linking.messages import joined, message_of, msg
from linking.models import BatchGroup, Leftover, MergeBatch
from linking.relations import links_to
from linking.suggestions.decisions import dismissed, kept_apart
from linking.suggestions.scan import Suggestion
from linking.survivorship import Policies
from linking.values import concrete, verbose_name

MIN_SCORE = 0.9  # of the groups that are merged without a look at each

State = MergeBatch.State
BEGINS_AFTER = {
    State.PLANNING: (),
    State.MERGING: (State.PLANNED,),
    State.UNMERGING: (State.MERGING, State.MERGED),
}
Progress = Callable[[float], None]
"""Is told the share that is done before each group, and may raise to stop there."""

DIFFER = messages.define("batch.differ", "The policy does not settle: %(fields)s.")
CLASH = messages.define("batch.clash", "Related rows clash, so a person must merge these.")
RELATED = messages.define(
    "batch.related", "One of these links to another as its %(field)s, so a person must merge them."
)
DISMISSED = messages.define("batch.dismissed", "Two of these are marked as not duplicates.")
CHANGED = messages.define("batch.changed", "These records have changed since the plan.")
ONE_LEFT = messages.define(
    "batch.one_left", "Nothing is left to merge: that has been done since, or records were deleted."
)
KEPT = messages.define("batch.kept", "Kept %(rows)s %(what)s: %(reason)s.")
MERGED_AGAIN = messages.define("batch.again", "Merge %(merge)s came later. Undo that first.")


def create(
    model: type[Model],
    groups: Iterable[Suggestion],
    *,
    on_duplicate: Sequence[str] = (),
    sort: Sequence[str] = (),
    scope: str = "",
    by: str = "",
) -> MergeBatch:
    """Store a batch that is yet to be planned. In each group, the record with the lowest id will stay."""
    check_choices(entity_for(model), Policies.parse(on_duplicate, sort))  # or each group would be refused
    with transaction.atomic(db.alias()):
        batch: MergeBatch = db.rows_of(MergeBatch).create(
            entity=entity_for(model).label,
            scope=scope,
            on_duplicate=list(on_duplicate),
            sort=list(sort),
            created_by=by,
        )
        rows = (
            BatchGroup(batch=batch, records=[*map(str, sorted(g.records))], score=g.score) for g in groups
        )
        db.rows_of(BatchGroup).bulk_create(rows, batch_size=5000)
    return batch


def numbered(number: int) -> MergeBatch:
    batch: MergeBatch | None = db.rows_of(MergeBatch).filter(pk=number).first()
    if batch is None:
        raise Refused(msg("There is no batch %(number)s.", number=number))
    return batch


def groups_of(batch: MergeBatch) -> QuerySet[BatchGroup]:
    return db.rows_of(BatchGroup).filter(batch=batch).order_by("pk")


def plan_group(batch: MergeBatch, group: BatchGroup) -> merging.MergePlan:
    """What merging one group would do now."""
    model, (survivor, *losers) = registry[batch.entity].model, group.records
    return merging.plan_merge(
        model, survivor, losers, policies=Policies.parse(batch.on_duplicate, batch.sort)
    )


def dropped_values(plan: merging.MergePlan) -> dict[str, tuple[str, list[str]]]:
    """For each field in which the policy settles a conflict: the value that stays, and those that do not."""
    found = {}
    for field in plan.fields:
        options = field.conflict.options if field.conflict and not field.is_open else ()
        if others := [str(value) for value, donors in options if not set(donors) & set(field.donors)]:
            found[field.name] = "" if field.value is None else str(field.value), others
    return found


def plan(batch: MergeBatch, progress: Progress | None = None) -> None:
    """Note for each group what stops it, or else the fingerprint of its plan. It changes no record."""
    begin(batch, State.PLANNING)
    heirs = heirs_of(batch)
    for group in _each(groups_of(batch).filter(fingerprint="", problem__isnull=True), progress):
        try:
            found = plan_group(batch, group)
            _check(found)
        except Refused as error:
            group.problem = message_of(error).dump()
        else:
            group.fingerprint = fingerprint(found, heirs)
            group.changes = sorted(model._meta.label for model in found.changes)
            group.deletes = sorted(model._meta.label for model in found.deletes)
        group.save()
    _advance(batch, State.PLANNED, State.PLANNING)


def merge(batch: MergeBatch, *, by: str = "", progress: Progress | None = None) -> None:
    """Merge the groups whose plan has no obstacle and still holds."""
    begin(batch, State.MERGING)
    waiting, heirs = groups_of(batch).filter(problem__isnull=True, merge=None), heirs_of(batch)
    for group in _each(waiting, progress):
        lock.write(
            f"a merge of {batch}", partial(_merge_group, batch, waiting.filter(pk=group.pk), heirs, by)
        )
    review.sweep()
    _advance(batch, State.MERGED, State.MERGING)


def heirs_of(batch: MergeBatch) -> dict[Any, Any]:
    """The record that each one in the batch is to become."""
    to_pk, groups = registry[batch.entity].to_pk, groups_of(batch).values_list("records", flat=True)
    return {to_pk(record): to_pk(records[0]) for records in groups for record in records}


def _merge_group(batch: MergeBatch, waiting: QuerySet[BatchGroup], heirs: Mapping[Any, Any], by: str) -> None:
    """``waiting`` has the group, unless another worker has done it."""
    entity, group = registry[batch.entity], waiting.filter(batch__state=State.MERGING).first()
    if group is None:
        return

    def approve(found: merging.MergePlan) -> None:
        _check(found)
        check_as_planned(group, found, heirs)
        if dismissed(entity, among=[found.survivor, *found.losers]):
            raise Refused(DISMISSED())

    survivor, *losers = group.records
    choices: dict[str, Any] = {"policies": Policies.parse(batch.on_duplicate, batch.sort), "approve": approve}
    try:
        with transaction.atomic(db.alias()):
            group.merge = merging.merge(entity.model, survivor, losers, by=by, sweep=False, **choices)
    except Refused as error:
        group.problem = message_of(error).dump()
    group.save()


def unmerge(batch: MergeBatch, *, by: str = "", progress: Progress | None = None) -> list[merging.Kept]:
    """Undo the batch's merges, the latest first, and return what was kept.

    One that cannot be undone, or whose records were merged again, stays and gets a ``problem``.
    """
    begin(batch, State.UNMERGING)
    kept, remaining = [], standing(batch)
    for group in _each(remaining.reverse(), progress):
        kept += lock.write(
            f"an unmerge of {batch}", partial(_unmerge_group, remaining.filter(pk=group.pk), by)
        )
    _advance(batch, State.MERGED if remaining.exists() else State.UNMERGED, State.UNMERGING)
    return kept


def _unmerge_group(remaining: QuerySet[BatchGroup], by: str) -> list[merging.Kept]:
    group, kept = remaining.first(), []
    if group and group.merge_id:
        try:
            with transaction.atomic(db.alias()):
                report = merging.unmerge(group.merge_id, by=by)
                if len(report.merges) > 1:
                    raise Refused(MERGED_AGAIN(merge=report.merges[-2]))
            group.problem, kept = None, report.kept
        except Refused as error:
            group.problem = message_of(error).dump()
        group.save()
    return kept


def count_kept(kept: Iterable[merging.Kept]) -> list[dict[str, Any]]:
    """Messages that sum up what an unmerge has left as it was."""
    rows: Counter[tuple[str, str, str]] = Counter()
    for one in kept:
        rows[one.model, one.field, one.reason] += len(one.rows)
    return [
        KEPT(what=_names(model, field, n), rows=n, reason=why).dump()
        for (model, field, why), n in rows.items()
    ]


def _names(label: str, field: str, rows: int) -> Any:
    """As the admin has them, such as "contacts, company"."""
    with suppress(LookupError):  # the project may have lost it since
        model = apps.get_model(label)
        noun = model._meta.verbose_name if rows == 1 else model._meta.verbose_name_plural
        return joined(", ", filter(None, [noun, verbose_name(model, field)]))
    return label


def outdated(batch: MergeBatch) -> dict[int, bool]:
    """The groups that the batch has not merged, and that have lost a record to another merge or a deletion.

    Each has whether two records are left, so that a person could still merge them.
    """
    groups = dict(groups_of(batch).filter(merge=None).values_list("pk", "records"))
    now = aliases.survivors(registry[batch.entity], {pk for ids in groups.values() for pk in ids})
    left = {group: {str(now[pk]) for pk in ids if pk in now} for group, ids in groups.items()}
    return {group: len(left[group]) > 1 for group, ids in groups.items() if left[group] != set(ids)}


def holds_up_an_undo(batch: MergeBatch) -> bool:
    """Whether an undone import had to leave records of the merged groups, which an unmerge removes."""
    ids = {pk for records in standing(batch).values_list("records", flat=True) for pk in records}
    left = db.rows_of(Leftover).filter(entity=batch.entity, cause__startswith="run:")
    return bool(ids) and left.filter(records__has_any_keys=ids).exists()


def standing(batch: MergeBatch) -> QuerySet[BatchGroup]:
    """The groups that are merged now."""
    return groups_of(batch).filter(merge__isnull=False, merge__undone_at=None)


def begin(batch: MergeBatch, step: "MergeBatch.State") -> None:
    """Start a step, or take it up again. Raises ``Refused`` if the batch is not ready for it."""
    _advance(batch, step, step, *BEGINS_AFTER[step])


def _advance(batch: MergeBatch, state: str, *only_from: str) -> None:
    if not db.rows_of(MergeBatch).filter(pk=batch.pk, state__in=only_from).update(state=state):
        batch.refresh_from_db(using=db.alias())
        raise Refused(
            msg(
                "That cannot be done to batch %(batch)s, which is %(state)s.",
                batch=batch.pk,
                state=batch.get_state_display(),
            )
        )
    batch.state = state


def fingerprint(plan: merging.MergePlan, heirs: Mapping[Any, Any] = {}) -> str:
    """Changes if the records do, or what the merge would delete, but not if a link goes to an heir."""
    links, fields = links_to(plan.entity.model, plan.entity.model._meta.concrete_fields), []
    for field in plan.fields:
        value = field.value
        options: Any = field.conflict.options if field.conflict else None
        if field.name in links and heirs:
            value = heirs.get(value, value)
            options = sorted(map(str, {heirs.get(one, one) for one, _ in options or ()} - {value})) or None
        fields.append((field.name, value, options))
    folds = sorted(fold.row for fold in plan.folds if not fold.model._meta.auto_created)
    return digester(plan.entity)(repr([plan.survivor, fields, folds, [clash.rows for clash in plan.clashes]]))


def check_as_planned(group: BatchGroup, plan: merging.MergePlan, heirs: Mapping[Any, Any]) -> None:
    """Raises ``Refused`` if the records have changed. An earlier release has planned without heirs."""
    if group.fingerprint not in (fingerprint(plan, heirs), fingerprint(plan)):
        raise Refused(CHANGED())


def _check(plan: merging.MergePlan) -> None:
    if causes := plan.blockers or kept_apart(plan.entity, [plan.survivor, *plan.losers]):
        raise Refused(joined(" ", causes))
    if link := _link_among(plan.entity.model, [plan.survivor, *plan.losers]):
        raise Refused(RELATED(field=link.verbose_name))
    if differing := [
        plan.entity.get_field(field.name).verbose_name for field in plan.fields if field.is_open
    ]:
        raise Refused(DIFFER(fields=joined(", ", differing)))
    if plan.clashes:
        raise Refused(CLASH())


def _link_among(model: type[Model], pks: list[Any]) -> Any:
    """A field by which one of the records points at another, as a branch does at its head office, or None."""
    for field in (*model._meta.concrete_fields, *model._meta.many_to_many):
        other: Any = field.related_model
        if other and issubclass(model, concrete(other)):
            pairs = db.rows_of(model).filter(pk__in=pks).values_list("pk", f"{field.name}__pk")
            if any(target in pks and target != pk for pk, target in pairs):
                return field
    return None


def _each(groups: QuerySet[BatchGroup], progress: Progress | None) -> Iterator[BatchGroup]:
    every = list(groups)
    for done, group in enumerate(every):
        if progress:
            progress(done / len(every))
        yield group

"""Merging many groups from the duplicates list: the form, who may take which step, and the batch's page."""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.apps import apps
from django.core.exceptions import PermissionDenied
from django.db.models import DateField, QuerySet
from django.http import HttpResponseRedirect

from linking import db, jobs, messages, tasks
from linking.admin import records, visible
from linking.admin.access import Viewer
from linking.admin.base import ListField, NumberField, PageForm, TextField, entity_named, paged
from linking.admin.merging import WITHHELD, may_merge
from linking.admin.unmerging import names_of_losers
from linking.entities import Entity
from linking.errors import Refused
from linking.history import journal
from linking.merging.fields import is_merged
from linking.messages import msg
from linking.models import BackgroundJob, BatchGroup, MergeBatch
from linking.suggestions import batches
from linking.suggestions.stored import group_numbers, groups_with, read_groups, touching

State = MergeBatch.State

SHOWN = 8  # of a group's records


class BatchForm(PageForm):
    """``group`` names a record of each ticked group. With none, ``min_score`` chooses."""

    group = ListField(TextField())
    min_score = forms.IntegerField(min_value=0, max_value=100, initial=round(batches.MIN_SCORE * 100))
    policy = forms.ChoiceField()
    run = NumberField(required=False)

    def __init__(self, viewer: Viewer, entity: Entity, data: Any = None) -> None:
        super().__init__(data)
        self.entity = entity
        dates = (field for field in records.shown_fields(viewer, entity) if isinstance(field, DateField))
        self.fields["policy"] = forms.ChoiceField(
            choices=[
                ("first", msg("keep the value of the record with the lowest id")),
                ("last", msg("keep the value of the record with the highest id")),
                *(
                    (
                        f"newest:{f.name}",
                        msg("keep the value with the latest %(field)s", field=f.verbose_name),
                    )
                    for f in dates
                ),
                ("merge", msg("leave the group out")),
            ]
        )

    def policies(self) -> list[str]:
        """``first`` and ``last`` go field by field, so that one record's blank never beats a value."""
        policy = self.values()["policy"]
        merged = filter(is_merged, self.entity.model._meta.concrete_fields)
        return [f"{field.name}={policy}" for field in merged] if policy in ("first", "last") else [policy]


class StepForm(PageForm):
    step = forms.ChoiceField(choices=[(step, step) for step in ("merge", "unmerge", "resume")])


def added_by(run: int | None, entity: Entity, pairs: QuerySet[Any]) -> QuerySet[Any]:
    """The pairs with a record that the run created, or with no ``run`` all of them."""
    return pairs if run is None else touching(pairs, journal.created_by(f"run:{run}", entity))


def plan(viewer: Viewer, label: str) -> HttpResponseRedirect:
    entity = entity_named(viewer, label)
    viewer.require(entity.model, "change", "delete")
    form, pairs = BatchForm(viewer, entity, viewer.request.POST), visible.duplicates(viewer, entity)
    if ticked := form.values()["group"]:
        groups = groups_with(pairs, ticked)
    else:
        good = pairs.filter(group_score__gte=form.values()["min_score"] / 100)
        groups = list(
            read_groups(pairs, group_numbers(added_by(form.values()["run"], entity, good))).values()
        )
    if not groups:
        raise Refused(msg("No group is chosen. Tick some, or lower the score."))
    _check_reach(viewer, entity, [pk for group in groups for pk in group.records])
    batch = batches.create(
        entity.model,
        groups,
        on_duplicate=form.policies(),
        scope=viewer.scope_text(entity.model) or "",
        by=viewer.name,
    )
    tasks.request_batch_step(batch, viewer.user)
    return HttpResponseRedirect(viewer.url("linking_storedsuggestion_batch", batch.pk))


def take_step(viewer: Viewer, entity: Entity, batch: MergeBatch) -> None:
    step = StepForm(viewer.request.POST).values()["step"]
    if step == "resume":
        step = {State.MERGING.value: "merge", State.UNMERGING.value: "unmerge"}.get(batch.state, "plan")
    groups = batches.standing(batch) if step == "unmerge" else batches.groups_of(batch).filter(merge=None)
    if step != "plan" and (lacking := next(_lacking(viewer, batch, step), None)):
        raise Refused(lacking)
    if step == "merge":
        ids = groups.filter(problem__isnull=True).values_list("records", flat=True)
        _check_reach(viewer, entity, [pk for own in ids for pk in own])
        batches.advance(batch, State.MERGING, State.PLANNED, State.MERGING)
    elif step == "unmerge":
        _check_reach(viewer, entity, list(groups.values_list("records__0", flat=True)))
        batches.advance(batch, State.UNMERGING, State.MERGING, State.MERGED, State.UNMERGING)
    tasks.request_batch_step(batch, viewer.user)


def _check_reach(viewer: Viewer, entity: Entity, ids: list[Any]) -> None:
    """The worker knows no viewer, so all that the merge page checks is checked here."""
    found = records.fetch(viewer, entity, ids).values()
    if not all(may_merge(viewer, entity, record) for record in found):
        raise PermissionDenied
    existing = db.having(db.rows_of(entity.model), "pk", [entity.to_pk(str(pk)) for pk in ids])
    if existing.count() > len(found) or records.used_by_others(viewer, entity, found):
        raise Refused(
            msg("These groups reach records that you cannot see. That needs someone with wider access.")
        )


def _lacking(viewer: Viewer, batch: MergeBatch, step: str) -> Iterator[str]:
    for action, column in (("change", "changes"), ("delete" if step == "merge" else "add", "deletes")):
        lists = batches.groups_of(batch).order_by().values_list(column, flat=True).distinct()
        models = {apps.get_model(label) for labels in lists for label in labels}
        if lacking := viewer.lacks((action, model) for model in models):
            yield msg("This needs permission to %(permissions)s.", permissions=lacking)


def describe(viewer: Viewer, entity: Entity, batch: MergeBatch) -> dict[str, Any]:
    """The context of ``batch.html``. Groups with a problem come first."""
    groups, job = batches.groups_of(batch), jobs.background(BackgroundJob.BATCH, [batch.pk]).first()
    problems = groups.filter(problem__isnull=False)
    paging = paged(viewer, groups.order_by("problem", "pk"), 25)
    stored = records.fetch(viewer, entity, {pk for group in paging["page"] for pk in group.records[:SHOWN]})
    merges = visible.merges(viewer).filter(pk__in=[group.merge_id for group in paging["page"]])
    gone = {pk: name for (_, pk), name in names_of_losers(list(merges)).items()}
    step = "merge" if batch.state == State.PLANNED else "unmerge"
    return paging | {
        "batch": batch,
        "job": job if job and job.state != job.State.DONE else None,
        "kept": [messages.load(one) for one in job.result or ()] if job else [],
        "ready": groups.count() - problems.count(),
        "standing": batches.standing(batch).count(),
        "problems": problems.count(),
        "lacking": list(_lacking(viewer, batch, step)),
        "groups": [_group(viewer, entity, batch, group, stored, gone) for group in paging["page"]],
    }


def _group(
    viewer: Viewer,
    entity: Entity,
    batch: MergeBatch,
    group: BatchGroup,
    stored: dict[str, Any],
    gone: dict[str, str],
) -> dict[str, Any]:
    sides = [
        {
            "id": pk,
            "name": gone.get(pk, ""),
            "record": stored.get(pk),
            "url": viewer.record_url(entity.model, pk),
        }
        for pk in group.records[:SHOWN]
    ]
    shown = {
        "sides": sides,
        "more": len(group.records) - len(sides),
        "row": group,
        "problem": group.problem and messages.load(group.problem),
    }
    if batch.state != State.PLANNED or group.problem or not all(side["record"] for side in sides):
        return shown
    try:
        found = batches.plan_group(batch, group)
    except Refused as error:
        return shown | {"problem": str(error)}
    if batches.fingerprint(found) != group.fingerprint:
        return shown | {"problem": batches.CHANGED()}
    fields = {field.name for field in records.shown_fields(viewer, entity, stored[group.records[0]])}
    conflicts = [
        (records.label(entity.get_field(name)), *(values if name in fields else (WITHHELD, [])))
        for name, values in batches.dropped_values(found).items()
    ]
    return shown | {
        "conflicts": conflicts,
        "moves": [records.counted(move.rows, move.model) for move in found.moves],
        "folds": sum(not fold.model._meta.auto_created for fold in found.folds),
    }

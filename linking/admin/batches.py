"""Merging many groups from the duplicates list: the form, who may take which step, and the batch's page."""

from typing import Any

from django import forms
from django.apps import apps
from django.core.exceptions import PermissionDenied
from django.db.models import Case, DateField, Q, QuerySet, When
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404

from linking import db, jobs, messages, tasks
from linking.admin import kept, records, visible
from linking.admin.access import Viewer
from linking.admin.base import ListField, NumberField, TextField, paged, read
from linking.admin.merging import may_merge
from linking.entities import Entity
from linking.errors import Refused
from linking.history import journal
from linking.merging.fields import is_merged
from linking.messages import msg
from linking.models import BackgroundJob, BatchGroup, MergeBatch
from linking.permissions import Need
from linking.suggestions import batches
from linking.suggestions.stored import group_numbers, groups_with, read_groups, touching

State = MergeBatch.State


class BatchForm(forms.Form):
    """``group`` names a record of each ticked group. With none, ``min_score`` chooses."""

    group = ListField(TextField())
    min_score = forms.IntegerField(min_value=0, max_value=100, initial=round(batches.MIN_SCORE * 100))
    run = NumberField(required=False)

    def __init__(self, viewer: Viewer, entity: Entity) -> None:
        super().__init__()
        policies = {
            "first": msg("keep the value of the record with the lowest id"),
            "last": msg("keep the value of the record with the highest id"),
        }
        for f in (f for f in records.shown_fields(viewer, entity) if isinstance(f, DateField)):
            policies[f"newest:{f.name}"] = msg(
                "keep the value with the latest %(field)s", field=f.verbose_name
            )
        self.fields["policy"] = forms.ChoiceField(choices=policies | {"merge": msg("leave the group out")})


def added_by(run: int | None, entity: Entity, pairs: QuerySet[Any]) -> QuerySet[Any]:
    """The pairs with a record that the run created, or with no ``run`` all of them."""
    return pairs if run is None else touching(pairs, journal.created_by(f"run:{run}", entity))


def plan(viewer: Viewer, label: str) -> HttpResponse:
    entity = visible.entity_named(viewer, label, "change", "delete")
    ticked, min_score, run, policy = read(viewer, **BatchForm(viewer, entity).fields)
    pairs = visible.duplicates(viewer, entity)
    good = added_by(run, entity, pairs.filter(group_score__gte=min_score / 100))
    groups = groups_with(pairs, ticked) if ticked else list(read_groups(pairs, group_numbers(good)).values())
    if not groups:
        raise Refused(msg("No group is chosen. Tick some, or lower the score."))
    _check_reach(viewer, entity, [pk for group in groups for pk in group.records])
    # First and last go field by field, so that one record's blank never beats a value.
    merged = filter(is_merged, entity.model._meta.concrete_fields)
    policies = [f"{field.name}={policy}" for field in merged] if policy in ("first", "last") else [policy]
    scope = viewer.scope_text(entity.model) or ""
    batch = batches.create(entity.model, groups, on_duplicate=policies, scope=scope, by=viewer.name)
    tasks.request_batch_step(batch, viewer.name, viewer.asker([("change", entity.model)]))
    return viewer.redirect("linking_storedsuggestion_batch", batch.pk)


def page(viewer: Viewer, pk: int) -> HttpResponse:
    """A batch's plan, progress or result, with the groups that have a problem first. A POST takes a step."""
    # The job before the batch: if a step ends in between, the page still loads again.
    job = jobs.background(BackgroundJob.BATCH, [pk]).first()
    batch = get_object_or_404(visible.batches(viewer), pk=pk)
    entity = visible.entity_named(viewer, batch.entity)
    if viewer.request.method == "POST":
        _take_step(viewer, entity, batch)
        return HttpResponseRedirect(viewer.request.path)
    groups = batches.groups_of(batch)
    outdated = batches.outdated(batch)
    finished = {group for group, has_two_left in outdated.items() if not has_two_left}
    stopped = set(groups.filter(problem__isnull=False).values_list("pk", flat=True))
    needs_a_person = Q(problem__isnull=False) & ~Q(pk__in=finished)
    page = paged(viewer, groups.order_by(Case(When(needs_a_person, then=0), default=1), "problem", "pk"), 25)
    stored = records.fetch(viewer, entity, {pk for group in page for pk in group.records})
    merges = visible.merges(viewer).filter(pk__in=[group.merge_id for group in page])
    gone = {pk: name for (_, pk), name in records.names_of_losers(merges).items()}
    absent = [(entity.label, pk) for group in page for pk in group.records if pk not in stored]
    gone |= {pk: name for (_, pk), name in records.merged_away(viewer, absent).items() if name}
    listed, noun = [], entity.model._meta.verbose_name
    heirs = batches.heirs_of(batch) if batch.state == State.PLANNED else {}
    for group in page:
        sides = [
            viewer.link(stored.get(pk)) | {"id": pk, "name": gone.get(pk, ""), "noun": noun}
            for pk in group.records
        ]
        one = {"row": group, "sides": sides}
        if group.pk in finished:
            one["problem"] = batches.ONE_LEFT()
        elif group.problem:
            one["problem"] = messages.load(group.problem)
        elif group.pk in outdated:
            one["problem"] = batches.CHANGED()
        elif batch.state == State.PLANNED and all(side["record"] for side in sides):
            one |= _preview(viewer, batch, group, heirs, sides[0]["record"])
        listed.append(one)
    lacking = viewer.missing_permissions(
        _needs(batch, "merge" if batch.state == State.PLANNED else "unmerge")
    )
    standing = batches.standing(batch).count()
    notes = map(messages.load, job.result or ()) if job else ()
    return viewer.render(
        "admin/linking/batch.html",
        msg("Batch %(id)s: merging %(nouns)s", id=pk, nouns=entity.model._meta.verbose_name_plural),
        batch=batch,
        page=page,
        groups=listed,
        job=job if job and job.state != job.State.DONE else None,
        kept=[one.replacing(reason=kept.reason_in_words(viewer, "", one.params["reason"])) for one in notes],
        ready=groups.count() - len({*stopped, *outdated, *(g["row"].pk for g in listed if "problem" in g)}),
        standing=standing,
        may_unmerge=standing and not lacking and not (job and job.is_under_way),
        confirming="unmerge" in viewer.request.GET,
        problems=len(stopped - finished),
        holds_up_an_undo=batches.holds_up_an_undo(batch),
        lacking=lacking,
    )


def _preview(
    viewer: Viewer, batch: MergeBatch, group: BatchGroup, heirs: dict[Any, Any], stays: Any
) -> dict[str, Any]:
    """What merging the group would do now."""
    try:
        found = batches.plan_group(batch, group)
        batches.check_as_planned(group, found, heirs)
    except Refused as error:
        return {"problem": str(error)}
    shown = records.shown_names(viewer, found.entity, stays)
    return {
        "conflicts": [
            (records.field_label(type(stays), name), *(values if name in shown else (records.WITHHELD, [])))
            for name, values in batches.dropped_values(found).items()
        ],
        "moves": records.moving(found),
        "folds": sum(not fold.model._meta.auto_created for fold in found.folds),
    }


def _take_step(viewer: Viewer, entity: Entity, batch: MergeBatch) -> None:
    viewer.require(entity.model, "change")
    [step] = read(viewer, step=forms.ChoiceField(choices=dict.fromkeys(("merge", "unmerge", "resume"), "")))
    if step == "resume":
        step = {State.MERGING.value: "merge", State.UNMERGING.value: "unmerge"}.get(batch.state, "plan")
    needs = [] if step == "plan" else _needs(batch, step)
    if lacking := viewer.missing_permissions(needs):
        raise Refused(lacking)
    if step == "merge":
        groups = batches.groups_of(batch).filter(merge=None, problem__isnull=True)
        _check_reach(viewer, entity, [pk for own in groups.values_list("records", flat=True) for pk in own])
        batches.begin(batch, State.MERGING)
    elif step == "unmerge":
        _check_reach(viewer, entity, list(batches.standing(batch).values_list("records__0", flat=True)))
        batches.begin(batch, State.UNMERGING)
    tasks.request_batch_step(batch, viewer.name, viewer.asker([("change", entity.model), *needs]))


def _check_reach(viewer: Viewer, entity: Entity, ids: list[Any]) -> None:
    """The worker knows no viewer, so all that the merge page checks is checked here."""
    found = records.fetch(viewer, entity, ids).values()
    if not all(may_merge(viewer, entity, record) for record in found):
        raise PermissionDenied
    existing = db.filter_in(db.rows_of(entity.model), "pk", [entity.to_pk(str(pk)) for pk in ids])
    if existing.count() > len(found) or records.used_by_others(viewer, entity, found):
        raise Refused(
            msg("These groups reach records that you cannot see. That needs someone with wider access.")
        )


def _needs(batch: MergeBatch, step: str) -> list[Need]:
    needs, on_deleted = set(), "delete" if step == "merge" else "add"
    for changes, deletes in batches.groups_of(batch).order_by().values_list("changes", "deletes").distinct():
        needs |= {("change", label) for label in changes} | {(on_deleted, label) for label in deletes}
    return [(action, apps.get_model(label)) for action, label in needs]

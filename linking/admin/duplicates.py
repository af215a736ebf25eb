"""The duplicates list, the merge page, and the pairs that a person has taken off it."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.utils import timezone

from linking import db, jobs, lock, suggestions, tasks
from linking.admin import batches, records, visible
from linking.admin.access import Viewer
from linking.admin.base import (
    GET,
    POST,
    ButtonField,
    NumberField,
    PageForm,
    PagesAdmin,
    Route,
    TextField,
    entity_named,
    given,
    next_url,
    paged,
)
from linking.admin.merging import MergeForm, RecordsForm, describe, may_merge
from linking.admin.mixins import MOST_MERGED
from linking.conf import setting
from linking.entities import Entity
from linking.errors import Refused
from linking.messages import in_quotes, joined, msg
from linking.models import BackgroundJob, Pair, Scan
from linking.reasons import in_words
from linking.suggestions.decisions import followed
from linking.suggestions.stored import group_numbers, groups_with, read_groups


class ListForm(PageForm):
    model = TextField()
    run = NumberField(required=False)


class DismissForm(RecordsForm):
    group = ButtonField()


class DuplicatesAdmin(PagesAdmin):
    list_per_page = 25

    def routes(self) -> Iterator[Route]:
        yield "", "changelist", self.suggested, GET
        yield "<label>/scan/", "scan", self.scan, POST
        yield "<label>/merge/", "merge", self.merge, GET + POST
        yield "<label>/dismiss/", "dismiss", self.dismiss, POST
        yield "<label>/dismissed/", "dismissed", self.dismissed, GET
        yield "<label>/restore/", "restore", self.restore, POST
        yield "<label>/batch/", "plan", batches.plan, POST
        yield "batches/<int:pk>/", "batch", self.batch, GET + POST

    def is_open(self, viewer: Viewer) -> bool:
        return bool(visible.entities(viewer))

    def suggested(self, viewer: Viewer) -> HttpResponse:
        asked = ListForm(viewer.request.GET).values()
        entity = entity_named(viewer, asked["model"]) if asked["model"] else None
        # The tabs count the other lists too.
        current = {
            one: _bring_up_to_date(one) for one in {*last_scans(viewer), *([entity] if entity else [])}
        }
        counts = {
            one: group_numbers(visible.duplicates(viewer, one)).count() for one in visible.entities(viewer)
        }
        entity = entity or max(counts, key=counts.__getitem__)
        pairs = visible.duplicates(viewer, entity)
        paging = paged(
            viewer, group_numbers(batches.added_by(asked["run"], entity, pairs)), self.list_per_page
        )
        groups = read_groups(pairs, paging["page"]).values()
        return self.render(
            viewer,
            "duplicates",
            msg("Possible duplicate %(nouns)s", nouns=entity.model._meta.verbose_name_plural),
            tabs=[(e.label, e.model._meta.verbose_name_plural, count) for e, count in counts.items()],
            run=asked["run"],
            here=viewer.request.get_full_path(),
            last=suggestions.last_scan(entity.model),
            is_current=current[entity] if entity in current else _bring_up_to_date(entity),
            job=jobs.background(BackgroundJob.SCAN, [entity.label]).first(),
            groups=list(_listed(viewer, entity, [(one.records, one) for one in groups])),
            batch_form=batches.BatchForm(viewer, entity),
            batches=visible.batches(viewer).filter(entity=entity.label).order_by("-pk")[:3],
            **_about(viewer, entity),
            **paging,
        )

    def scan(self, viewer: Viewer, label: str) -> HttpResponse:
        tasks.request_scan(entity_named(viewer, label))
        return self.back(viewer)

    def merge(self, viewer: Viewer, label: str) -> HttpResponse:
        """A POST that is no confirmation only plans again, with another survivor or a record left out."""
        form = MergeForm(given(viewer))
        merging, error = form.merging(viewer, entity_named(viewer, label)), ""
        if viewer.request.method == "POST" and form.values()["confirm"]:
            try:
                merging.apply(form.values()["fingerprint"])
            except Refused as refusal:
                error = str(refusal)
            else:
                return HttpResponseRedirect(next_url(viewer, "then") or self.back(viewer).url)
        return self.render(
            viewer,
            "merge",
            msg("Merge %(records)s", records=records.counted(len(merging.records), merging.entity.model)),
            merging=merging,
            noun=merging.entity.model._meta.verbose_name,
            error=error,
            next=next_url(viewer),
            then=next_url(viewer, "then"),
            **describe(merging),
        )

    def batch(self, viewer: Viewer, pk: int) -> HttpResponse:
        """A batch's plan, progress or result. A POST takes its next step."""
        batch = get_object_or_404(visible.batches(viewer), pk=pk)
        entity = entity_named(viewer, batch.entity)
        if viewer.request.method == "POST":
            viewer.require(entity.model, "change")
            batches.take_step(viewer, entity, batch)
            return HttpResponseRedirect(viewer.request.path)
        title = msg("Batch %(id)s: merging %(nouns)s", id=pk, nouns=entity.model._meta.verbose_name_plural)
        return self.render(viewer, "batch", title, **batches.describe(viewer, entity, batch))

    def dismiss(self, viewer: Viewer, label: str) -> HttpResponse:
        """Takes two records, or one and ``group``, which stands for the others of its group."""
        entity = entity_named(viewer, label)
        form = DismissForm(viewer.request.POST).values()
        one, *others = _posted(viewer, entity, form["record"], with_group=form["group"])
        with lock.writing(f"dismissing duplicates of {entity.label}"):
            for other in others:
                suggestions.not_duplicates(entity.model, one, other, by=viewer.name)
        ids = joined(", ", map(records.name_of, others))
        viewer.log_records(
            [one, *others],
            msg("Marked %(one)s and %(ids)s as not duplicates.", one=records.name_of(one), ids=ids),
        )
        rest = in_quotes(others[0]) if len(others) == 1 else msg("the other %(count)s", count=len(others))
        messages.success(
            viewer.request, msg("“%(one)s” and %(rest)s will not be suggested again.", one=one, rest=rest)
        )
        return self.back(viewer)

    def dismissed(self, viewer: Viewer, label: str) -> HttpResponse:
        entity = entity_named(viewer, label)
        rows = db.rows_of(Pair).filter(entity=label, dismissed_at__isnull=False).order_by("-dismissed_at")
        every = list(
            followed(
                entity, rows if visible.sees_others(viewer, entity) else rows.filter(dismissed_by=viewer.name)
            )
        )
        seen = records.seen(viewer, entity, {pk for pks, _ in every for pk in pks})
        paging = paged(
            viewer, [(pks, pair) for pks, pair in every if seen.issuperset(pks)], self.list_per_page
        )
        title = msg("Not duplicates: %(nouns)s", nouns=entity.model._meta.verbose_name_plural)
        pairs = list(_listed(viewer, entity, list(paging["page"])))
        return self.render(viewer, "dismissed", title, pairs=pairs, **_about(viewer, entity), **paging)

    def restore(self, viewer: Viewer, label: str) -> HttpResponse:
        entity = entity_named(viewer, label)
        one, other = pair = _posted(viewer, entity, RecordsForm(viewer.request.POST).values()["record"])
        suggestions.withdraw_dismissal(entity.model, one, other)
        viewer.log_records(
            pair,
            msg(
                "Withdrew that %(one)s and %(other)s are not duplicates.",
                one=records.name_of(one),
                other=records.name_of(other),
            ),
        )
        messages.success(
            viewer.request, msg("“%(one)s” and “%(other)s” may be suggested again.", one=one, other=other)
        )
        return self.back(viewer)


def _about(viewer: Viewer, entity: Entity) -> dict[str, Any]:
    return {
        "label": entity.label,
        "nouns": entity.model._meta.verbose_name_plural,
        "may_merge": may_merge(viewer, entity),
        "may_dismiss": viewer.may("change", entity.model),
    }


def _listed(viewer: Viewer, entity: Entity, groups: Sequence[tuple[Any, Any]]) -> Iterator[dict[str, Any]]:
    """Each pair or group of ids comes with the row that lists it."""
    stored = records.summaries(viewer, entity, {pk for pks, _ in groups for pk in pks[:MOST_MERGED]})
    for pks, row in groups:
        if all(str(pk) in stored for pk in pks[:MOST_MERGED]):
            sides = [stored[str(pk)] for pk in pks[:MOST_MERGED]]
            reasons = in_words(getattr(row, "reasons", ()))
            yield {"sides": sides, "more": len(pks) - len(sides), "row": row, "reasons": reasons}


def _posted(viewer: Viewer, entity: Entity, ids: list[str], *, with_group: bool = False) -> list[Model]:
    viewer.require(entity.model, "change")
    found = records.chosen(viewer, entity, ids[:3])
    if with_group and len(found) == 1:
        groups = groups_with(visible.duplicates(viewer, entity), [found[0].pk])
        found = records.chosen(viewer, entity, [*ids, *(str(pk) for one in groups for pk in one.records)])
        if len(found) == 1:
            raise Refused(msg("“%(found)s” is no longer in a group.", found=found[0]))
    elif len(found) != 2:
        raise Refused(msg("Name two different records."))
    if not all(viewer.may("change", entity.model, record) for record in found):
        raise PermissionDenied
    return found


def last_scans(viewer: Viewer) -> dict[Entity, Scan | None]:
    """For each entity of which the viewer has any record."""
    filled = (entity for entity in visible.entities(viewer) if viewer.records(entity.model).exists())
    return {entity: suggestions.last_scan(entity.model) for entity in filled}


def _bring_up_to_date(entity: Entity) -> bool:
    """Whether the list is current now. If it is not, or its weights are old, a worker scans."""
    is_current, last = suggestions.catch_up(entity.model), suggestions.last_scan(entity.model)
    is_old = (
        last and last.followed_at and (timezone.now() - last.started_at).total_seconds() > setting("SCAN_AGE")
    )
    if is_old or not is_current:
        scan_unasked(entity)
    return is_current


def scan_unasked(entity: Entity) -> None:
    """Not if the request would have to do the work, nor again after a failure or a worker's death."""
    earlier = jobs.background(BackgroundJob.SCAN, [entity.label])
    if tasks.has_workers() and not any(job.error or job.is_under_way or job.is_stalled for job in earlier):
        tasks.request_scan(entity)

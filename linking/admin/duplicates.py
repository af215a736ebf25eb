"""The duplicates list, the merge page, and the pairs that a person has taken off it."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.http import HttpResponse, HttpResponseRedirect

from linking import db, jobs, suggestions, tasks
from linking.admin import records, scanning, visible
from linking.admin.access import Viewer
from linking.admin.base import GET, POST, PagesAdmin, Route, entity_named, given, next_url, paged
from linking.admin.merging import MergeForm, RecordsForm, describe, may_merge
from linking.entities import Entity
from linking.errors import Refused
from linking.models import BackgroundJob, Pair
from linking.suggestions.decisions import followed

SHOWN_DETAILS = 4  # values under a record's name


class DuplicatesAdmin(PagesAdmin):
    list_per_page = 25

    def routes(self) -> Iterator[Route]:
        yield "", "changelist", self.suggested, GET
        yield "<label>/scan/", "scan", self.scan, POST
        yield "<label>/merge/", "merge", self.merge, GET + POST
        yield "<label>/dismiss/", "dismiss", self.dismiss, POST
        yield "<label>/dismissed/", "dismissed", self.dismissed, GET
        yield "<label>/restore/", "restore", self.restore, POST

    def is_open(self, viewer: Viewer) -> bool:
        return bool(visible.entities(viewer))

    def suggested(self, viewer: Viewer) -> HttpResponse:
        counts = {entity: visible.duplicates(viewer, entity).count() for entity in visible.entities(viewer)}
        label = viewer.request.GET.get("model")
        entity = entity_named(viewer, label) if label else max(counts, key=counts.__getitem__)
        last, scans = suggestions.last_scan(entity.model), jobs.background(BackgroundJob.SCAN, [entity.label])
        if is_stale := scanning.is_stale(entity, last):
            scanning.start_unasked(entity)
        for other, its_last in scanning.last_scans(viewer).items():  # the tabs count them too
            if other is not entity and scanning.is_stale(other, its_last):
                scanning.start_unasked(other)
        paging = paged(viewer, visible.duplicates(viewer, entity), self.list_per_page)
        pairs = _pairs(viewer, entity, [(one.records, one) for one in paging["page"]])
        return self.render(
            viewer,
            "duplicates",
            f"Possible duplicate {entity.model._meta.verbose_name_plural}",
            tabs=[(e.label, e.model._meta.verbose_name_plural, count) for e, count in counts.items()],
            here=f"{self.list_url(viewer)}?model={entity.label}&p={paging['page'].number}",
            last=last,
            is_stale=is_stale,
            job=scans.first(),
            pairs=list(pairs),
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
            f"Merge {records.counted(len(merging.records), merging.entity.model)}",
            merging=merging,
            noun=merging.entity.model._meta.verbose_name,
            error=error,
            next=next_url(viewer),
            then=next_url(viewer, "then"),
            **describe(merging),
        )

    def dismiss(self, viewer: Viewer, label: str) -> HttpResponse:
        entity = entity_named(viewer, label)
        one, other = pair = _posted_pair(viewer, entity)
        suggestions.not_duplicates(entity.model, one, other, by=viewer.name)
        viewer.log_records(pair, f"Marked {one.pk} and {other.pk} as not duplicates.")
        messages.success(viewer.request, f"“{one}” and “{other}” will not be suggested again.")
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
        title = f"Not duplicates: {entity.model._meta.verbose_name_plural}"
        pairs = list(_pairs(viewer, entity, list(paging["page"])))
        return self.render(viewer, "dismissed", title, pairs=pairs, **_about(viewer, entity), **paging)

    def restore(self, viewer: Viewer, label: str) -> HttpResponse:
        entity = entity_named(viewer, label)
        one, other = pair = _posted_pair(viewer, entity)
        suggestions.withdraw_dismissal(entity.model, one, other)
        viewer.log_records(pair, f"Withdrew that {one.pk} and {other.pk} are not duplicates.")
        messages.success(viewer.request, f"“{one}” and “{other}” may be suggested again.")
        return self.back(viewer)


def _about(viewer: Viewer, entity: Entity) -> dict[str, Any]:
    return {
        "label": entity.label,
        "nouns": entity.model._meta.verbose_name_plural,
        "may_merge": may_merge(viewer, entity),
        "may_dismiss": viewer.may("change", entity.model),
    }


def _pairs(viewer: Viewer, entity: Entity, pairs: Sequence[tuple[Any, Any]]) -> Iterator[dict[str, Any]]:
    """Each pair of ids comes with the row that lists it."""
    stored = records.fetch(viewer, entity, {pk for pks, _ in pairs for pk in pks})
    fields = records.shown_fields(viewer, entity, next(iter(stored.values()), None))

    def side(record: Model) -> dict[str, Any]:
        texts = (records.cell(record, field) for field in fields)
        details = [text for text in texts if text and text != str(record)][:SHOWN_DETAILS]
        return {"record": record, "url": viewer.record_url(entity.model, record.pk), "details": details}

    for pks, row in pairs:
        if all(str(pk) in stored for pk in pks):
            yield {"sides": [side(stored[str(pk)]) for pk in pks], "row": row}


def _posted_pair(viewer: Viewer, entity: Entity) -> list[Model]:
    viewer.require(entity.model, "change")
    pair = records.chosen(viewer, entity, RecordsForm(viewer.request.POST).values()["record"][:3])
    if len(pair) != 2:
        raise Refused("Name two different records.")
    if not all(viewer.may("change", entity.model, record) for record in pair):
        raise PermissionDenied
    return pair

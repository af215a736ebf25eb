"""The duplicates list, and the page of one group."""

from collections.abc import Collection, Iterator
from typing import Any

from django.http import HttpResponse
from django.utils import timezone

from linking import jobs, suggestions, tasks
from linking.admin import batches, dismissing, merging, records, visible
from linking.admin.access import Viewer
from linking.admin.base import GET, POST, NumberField, PagesAdmin, TextField, next_url, paged, read
from linking.admin.records import MOST_MERGED, counted
from linking.conf import setting
from linking.entities import Entity
from linking.errors import Refused
from linking.messages import msg
from linking.models import BackgroundJob, Scan
from linking.reasons import in_words
from linking.suggestions.stored import group_numbers, groups_with, is_as_scanned, read_groups

PER_PAGE = 25
MEMBERS_PER_PAGE = 500  # Django refuses a form of over 1,000 fields


def listing(viewer: Viewer) -> HttpResponse:
    label, run = read(viewer, model=TextField(), run=NumberField(required=False))
    named = [visible.entity_named(viewer, label)] if label else []
    current = {one: _bring_up_to_date(one) for one in {*last_scans(viewer), *named}}  # the tabs count all
    counts = {one: count_groups(viewer, one) for one in visible.entities(viewer)}
    entity = max(named or counts, key=counts.__getitem__)
    is_current = current[entity] if entity in current else _bring_up_to_date(entity)
    # The job before the list: if a scan ends in between, the page still loads again.
    job = jobs.background(BackgroundJob.SCAN, [entity.label]).first()
    pairs = visible.duplicates(viewer, entity)
    page = paged(viewer, group_numbers(batches.added_by(run, entity, pairs)), PER_PAGE)
    return viewer.render(
        "admin/linking/duplicates.html",
        msg("Possible duplicate %(nouns)s", nouns=entity.model._meta.verbose_name_plural),
        tabs=[(e.label, e.model._meta.verbose_name_plural, count) for e, count in counts.items()],
        run=run,
        here=viewer.request.get_full_path(),
        is_current=is_current or (not job and suggestions.is_current(entity.model)),
        last=(last := suggestions.last_scan(entity.model)),
        is_as_scanned=last and is_as_scanned(last),
        job=job,
        page=page,
        groups=list(_listed(viewer, entity, read_groups(pairs, page).values())),
        batches=visible.batches(viewer).filter(entity=entity.label).order_by("-pk")[:3],
        **_about(viewer, entity),
    )


def scan(viewer: Viewer, label: str) -> None:
    tasks.request_scan(visible.entity_named(viewer, label))


def group(viewer: Viewer, label: str) -> HttpResponse:
    """All the records of the group that ``record`` is in, by name."""
    entity, [pk] = visible.entity_named(viewer, label), read(viewer, record=TextField())
    [record] = records.get_or_refuse(viewer, entity, [pk])
    _bring_up_to_date(entity)
    found = groups_with(visible.duplicates(viewer, entity), [record.pk])
    if not found:
        raise Refused(msg("“%(found)s” is no longer in a group.", found=record))
    members = records.summaries(viewer, entity, found[0].records).values()
    by_name = sorted(members, key=lambda one: one["name"].casefold())
    return viewer.render(
        "admin/linking/group.html",
        msg("A group of %(records)s", records=counted(len(members), entity.model)),
        record=record,
        page=paged(viewer, by_name, MEMBERS_PER_PAGE),
        back=next_url(viewer) or viewer.url("linking_storedsuggestion_changelist", model=label),
        **_about(viewer, entity),
    )


def _about(viewer: Viewer, entity: Entity) -> dict[str, Any]:
    return {
        "label": entity.label,
        "nouns": entity.model._meta.verbose_name_plural,
        "may_dismiss": viewer.may("change", entity.model),
        "may_merge": merging.may_merge(viewer, entity),
        "batch_form": batches.BatchForm(viewer, entity),
    }


def _listed(
    viewer: Viewer, entity: Entity, groups: Collection[suggestions.Suggestion]
) -> Iterator[dict[str, Any]]:
    stored = records.summaries(viewer, entity, {pk for one in groups for pk in one.records[:MOST_MERGED]})
    for one in groups:
        if all(sides := [stored.get(str(pk)) for pk in one.records[:MOST_MERGED]]):
            more = len(one.records) - len(sides)
            yield {"sides": sides, "more": more, "row": one, "reasons": in_words(one.reasons, entity.model)}


def count_groups(viewer: Viewer, entity: Entity) -> int:
    return group_numbers(visible.duplicates(viewer, entity)).count()


def last_scans(viewer: Viewer) -> dict[Entity, Scan | None]:
    """For each entity of which the viewer has any record."""
    filled = (entity for entity in visible.entities(viewer) if viewer.records(entity.model).exists())
    return {entity: suggestions.last_scan(entity.model) for entity in filled}


def _bring_up_to_date(entity: Entity) -> bool:
    """Whether the list is current now. If it is not, or its weights are old, a worker scans."""
    is_current, last = suggestions.catch_up(entity.model), suggestions.last_scan(entity.model)
    age = (timezone.now() - last.started_at).total_seconds() if last and last.followed_at else 0
    if age > setting("SCAN_AGE") or not is_current:
        request_scan_if_idle(entity)
    return is_current


def request_scan_if_idle(entity: Entity) -> None:
    """Not if the request would have to do the work, nor again after a failure or a worker's death."""
    earlier = jobs.background(BackgroundJob.SCAN, [entity.label])
    if tasks.has_workers() and not any(job.error or job.is_under_way or job.is_stalled for job in earlier):
        tasks.request_scan(entity)


class DuplicatesAdmin(PagesAdmin):
    routes = (
        ("", "changelist", listing, GET),
        ("<label>/scan/", "scan", scan, POST),
        ("<label>/merge/", "merge", merging.page, GET + POST),
        ("<label>/group/", "group", group, GET),
        ("<label>/dismiss/", "dismiss", dismissing.dismiss, POST),
        ("<label>/dismissed/", "dismissed", dismissing.listing, GET),
        ("<label>/restore/", "restore", dismissing.restore, POST),
        ("<label>/batch/", "plan", batches.plan, POST),
        ("batches/<int:pk>/", "batch", batches.page, GET + POST),
    )

    def is_open(self, viewer: Viewer) -> bool:
        return bool(visible.entities(viewer))

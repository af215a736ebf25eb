"""The duplicates list, and the pairs that a person has taken off it."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import Model
from django.http import HttpResponse
from django.utils import timezone

from linking import db, jobs, lock, suggestions, tasks
from linking.admin import batches, merging, records, visible
from linking.admin.access import Viewer
from linking.admin.base import (
    GET,
    POST,
    ButtonField,
    ListField,
    NumberField,
    PagesAdmin,
    TextField,
    paged,
    read,
)
from linking.admin.records import MOST_MERGED
from linking.conf import setting
from linking.entities import Entity
from linking.errors import Refused
from linking.merging.plans import name_with_id
from linking.messages import joined, msg
from linking.models import BackgroundJob, Pair, Scan
from linking.reasons import in_words
from linking.suggestions.decisions import followed
from linking.suggestions.stored import group_numbers, groups_with, read_groups

PER_PAGE = 25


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
        last=suggestions.last_scan(entity.model),
        job=job,
        page=page,
        groups=list(_listed(viewer, entity, [(g.records, g) for g in read_groups(pairs, page).values()])),
        batch_form=batches.BatchForm(viewer, entity),
        batches=visible.batches(viewer).filter(entity=entity.label).order_by("-pk")[:3],
        may_merge=merging.may_merge(viewer, entity),
        **_about(viewer, entity),
    )


def scan(viewer: Viewer, label: str) -> None:
    tasks.request_scan(visible.entity_named(viewer, label))


def dismiss(viewer: Viewer, label: str) -> None:
    """Takes two records, or one and ``group``, which stands for the others of its group."""
    entity, [with_group] = visible.entity_named(viewer, label), read(viewer, group=ButtonField())
    one, *others = found = _posted(viewer, entity, with_group=with_group)
    with lock.writing(f"dismissing duplicates of {entity.label}"):
        for other in others:
            suggestions.not_duplicates(entity.model, one, other, by=viewer.name)
    name, ids = name_with_id(one), joined(", ", map(name_with_id, others))
    viewer.log_records(found, msg("Marked %(one)s and %(ids)s as not duplicates.", one=name, ids=ids))
    rest = ids if len(others) == 1 else msg("the other %(count)s", count=len(others))
    viewer.tell(msg("%(one)s and %(other)s will not be suggested again.", one=name, other=rest))


def dismissed(viewer: Viewer, label: str) -> HttpResponse:
    entity = visible.entity_named(viewer, label)
    rows = db.rows_of(Pair).filter(entity=label, dismissed_at__isnull=False).order_by("-dismissed_at")
    if not visible.sees_others(viewer, entity):
        rows = rows.filter(dismissed_by=viewer.name)
    every = list(followed(entity, rows))
    seen = records.visible_pks(viewer, entity, {pk for pks, _ in every for pk in pks})
    page = paged(viewer, [(pks, pair) for pks, pair in every if seen.issuperset(pks)], PER_PAGE)
    title = msg("Not duplicates: %(nouns)s", nouns=entity.model._meta.verbose_name_plural)
    context = {"page": page, "pairs": list(_listed(viewer, entity, page)), **_about(viewer, entity)}
    return viewer.render("admin/linking/dismissed.html", title, **context)


def restore(viewer: Viewer, label: str) -> None:
    entity = visible.entity_named(viewer, label)
    one, other = pair = _posted(viewer, entity)
    suggestions.withdraw_dismissal(entity.model, one, other)
    names = {"one": name_with_id(one), "other": name_with_id(other)}
    viewer.log_records(pair, msg("Withdrew that %(one)s and %(other)s are not duplicates.", **names))
    viewer.tell(msg("%(one)s and %(other)s may be suggested again.", **names))


def _about(viewer: Viewer, entity: Entity) -> dict[str, Any]:
    nouns = entity.model._meta.verbose_name_plural
    return {"label": entity.label, "nouns": nouns, "may_dismiss": viewer.may("change", entity.model)}


def _listed(viewer: Viewer, entity: Entity, groups: Sequence[tuple[Any, Any]]) -> Iterator[dict[str, Any]]:
    """Each pair or group of ids comes with the row that lists it."""
    stored = records.summaries(viewer, entity, {pk for pks, _ in groups for pk in pks[:MOST_MERGED]})
    for pks, row in groups:
        if all(sides := [stored.get(str(pk)) for pk in pks[:MOST_MERGED]]):
            reasons = in_words(getattr(row, "reasons", ()))
            yield {"sides": sides, "more": len(pks) - len(sides), "row": row, "reasons": reasons}


def _posted(viewer: Viewer, entity: Entity, *, with_group: bool = False) -> list[Model]:
    viewer.require(entity.model, "change")
    [ids] = read(viewer, record=ListField(TextField()))
    found = records.get_or_refuse(viewer, entity, ids[:3])
    if with_group and len(found) == 1:
        groups = groups_with(visible.duplicates(viewer, entity), [found[0].pk])
        found = records.get_or_refuse(
            viewer, entity, [*ids, *(str(pk) for one in groups for pk in one.records)]
        )
        if len(found) == 1:
            raise Refused(msg("“%(found)s” is no longer in a group.", found=found[0]))
    elif len(found) != 2:
        raise Refused(msg("Name two different records."))
    for record in found:
        viewer.require(entity.model, "change", record=record)
    return found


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
        ("<label>/dismiss/", "dismiss", dismiss, POST),
        ("<label>/dismissed/", "dismissed", dismissed, GET),
        ("<label>/restore/", "restore", restore, POST),
        ("<label>/batch/", "plan", batches.plan, POST),
        ("batches/<int:pk>/", "batch", batches.page, GET + POST),
    )

    def is_open(self, viewer: Viewer) -> bool:
        return bool(visible.entities(viewer))

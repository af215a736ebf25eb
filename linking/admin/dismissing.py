"""Saying that records are not duplicates, the list of what was said, and withdrawing it."""

from itertools import combinations, product
from typing import Any

from django.db.models import Model
from django.http import HttpResponse

from linking import db, lock
from linking.admin import records, visible
from linking.admin.access import Viewer
from linking.admin.base import (
    ButtonField,
    ListField,
    NumberField,
    TextField,
    next_url,
    page_is_outdated,
    paged,
    read,
)
from linking.entities import Entity
from linking.errors import Refused
from linking.merging.plans import name_with_id
from linking.messages import msg
from linking.models import Pair
from linking.suggestions import decisions
from linking.suggestions.stored import groups_with

PER_PAGE = 25


def dismiss(viewer: Viewer, label: str) -> HttpResponse | None:
    """Keeps the records from each other, or with ``group`` from the others of their group.

    With ``whole``, the size that the page showed, one record stands for all of its group.
    With ``stay``, the next page is that of the others.
    """
    entity = visible.entity_named(viewer, label, "change")
    ids, size = read(viewer, record=ListField(TextField()), whole=NumberField(required=False))
    from_group, stays = read(viewer, group=ButtonField(), stay=ButtonField())
    with lock.writing(f"dismissing duplicates of {entity.label}"):
        named = _changeable(viewer, entity, ids)
        if from_group and not named:
            raise Refused(msg("Tick the records to take out of the group."))
        rest = _rest_of_group(viewer, entity, named) if from_group or size else []
        if size and size != len(named + rest):
            raise page_is_outdated()
        if len(named + rest) < 2:
            raise Refused(msg("Name two different records."))
        sides = [named, rest] if from_group and rest else [named + rest]
        pks = [[record.pk for record in side] for side in sides]
        decisions.check_one_scope(entity, (record.pk for record in named + rest))
        pairs = combinations(pks[0], 2) if len(pks) == 1 else product(pks[0], pks[1])
        decisions.dismiss(entity, pairs, by=viewer.name)
    one, other = _names(sides)
    viewer.log_records(named + rest, msg("Marked %(one)s and %(ids)s as not duplicates.", one=one, ids=other))
    viewer.tell(msg("%(one)s and %(other)s will not be suggested again.", one=one, other=other))
    if stays and len(rest) > 1:
        return viewer.redirect(
            "linking_storedsuggestion_group", label, record=str(rest[0].pk), next=next_url(viewer)
        )
    return None


def listing(viewer: Viewer, label: str) -> HttpResponse:
    entity = visible.entity_named(viewer, label)
    every = _dismissals(viewer, entity)
    seen = records.visible_pks(viewer, entity, {pk for one in every for pk in one.records})
    page = paged(viewer, [one for one in every if seen >= one.records], PER_PAGE)
    stored = records.summaries(viewer, entity, {pk for one in page for pk in one.records})
    nouns = entity.model._meta.verbose_name_plural
    return viewer.render(
        "admin/linking/dismissed.html",
        msg("Not duplicates: %(nouns)s", nouns=nouns),
        page=page,
        dismissals=[
            (one, [[stored[pk] for pk in map(str, side) if pk in stored] for side in one.sides])
            for one in page
        ],
        label=entity.label,
        nouns=nouns,
        may_dismiss=viewer.may("change", entity.model),
    )


def restore(viewer: Viewer, label: str) -> None:
    entity = visible.entity_named(viewer, label, "change")
    [number] = read(viewer, dismissal=NumberField())
    with lock.writing(f"restoring duplicates of {entity.label}"):
        when = db.rows_of(Pair).filter(pk=number).values("dismissed_at")
        found = next(iter(_dismissals(viewer, entity, dismissed_at__in=when)), None)
        if not found or records.visible_pks(viewer, entity, found.records) != found.records:
            raise page_is_outdated()
        sides = [_changeable(viewer, entity, [*map(str, side)]) for side in found.sides]
        decisions.withdraw(entity, found)
    one, other = _names(sides)
    text = msg("Withdrew that %(one)s and %(other)s are not duplicates.", one=one, other=other)
    viewer.log_records([record for side in sides for record in side], text)
    viewer.tell(msg("%(one)s and %(other)s may be suggested again.", one=one, other=other))


def _dismissals(viewer: Viewer, entity: Entity, **only: Any) -> list[decisions.Dismissal]:
    own = {} if visible.sees_others(viewer, entity) else {"dismissed_by": viewer.name}
    return decisions.dismissals(entity, **own, **only)


def _changeable(viewer: Viewer, entity: Entity, ids: list[str]) -> list[Model]:
    found = records.get_or_refuse(viewer, entity, ids)
    for record in found:
        viewer.require(entity.model, "change", record=record)
    return found


def _rest_of_group(viewer: Viewer, entity: Entity, named: list[Model]) -> list[Model]:
    pks = {record.pk for record in named}
    groups = groups_with(visible.duplicates(viewer, entity), pks)
    if named and not groups:
        raise Refused(msg("“%(found)s” is no longer in a group.", found=named[0]))
    return _changeable(viewer, entity, [str(pk) for one in groups for pk in one.records if pk not in pks])


def _names(sides: list[list[Model]]) -> tuple[str, str]:
    """What to call the two sides, or the first record and the others."""
    (first, *more), rest = sides if len(sides) == 2 else (sides[0][:1], sides[0][1:])
    one = name_with_id(first)
    return (
        msg("%(name)s with %(count)s more", name=one, count=len(more)) if more else one,
        name_with_id(rest[0]) if len(rest) == 1 else msg("the other %(count)s", count=len(rest)),
    )

"""Past merges, and Unmerge: a trial that is rolled back, then the same work for good."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from django.contrib.admin.models import ADDITION
from django.db import transaction
from django.db.models import Model
from django.http import HttpResponse
from django.template.loader import render_to_string

from linking import db, lock, merging, review
from linking.admin import answering, kept, records, tenants, visible
from linking.admin.access import Viewer
from linking.admin.base import GET, POST, ButtonField, ListField, NumberField, PagesAdmin, paged, read
from linking.entities import registry
from linking.errors import Refused
from linking.history import is_merge, journal
from linking.history.journal import Kind
from linking.merging.plans import name_with_id, owner
from linking.messages import in_quotes, load, message_of, msg
from linking.models import Merge, MergedId
from linking.review.wording import would_settle_lines


def past(viewer: Viewer) -> HttpResponse:
    page = paged(viewer, visible.merges(viewer).order_by("-pk"))
    listed = list(_described(viewer, page))
    return viewer.render("admin/linking/merges.html", msg("Past merges"), listed=listed, page=page)


def detail(viewer: Viewer, pk: int) -> HttpResponse:
    context = _context(viewer, merge := _find(viewer, pk))
    one = context["one"]
    names = dict(one["losers"]) | {merge.survivor: one["record"] or one["noun"]}
    sources = [
        (
            records.label(field),
            source | {"reason": load(source["reason"])},
            [f"{names.get(str(pk), '')} #{pk}" for pk in source["records"]],
        )
        for field in records.shown_fields(viewer, registry[merge.entity], one["record"])
        if (source := merge.sources.get(field.name))
    ]
    title = msg("Merge %(number)s", number=pk)
    return viewer.render("admin/linking/merged.html", title, sources=sources, **context)


def unmerge(viewer: Viewer, pk: int) -> HttpResponse | None:
    """Without ``confirm`` it is the trial, which names the merges that the confirmation must find too."""
    merge = _find(viewer, pk)
    is_confirmed, shown = read(viewer, confirm=ButtonField(), merge=ListField(NumberField()))

    @transaction.atomic(db.alias())
    def work() -> dict[str, Any]:
        outcome = _undo(viewer, merge, dry_run=not is_confirmed)
        if is_confirmed and outcome["merges"] != shown:
            raise Refused(
                msg("These records have been merged again or unmerged since the trial. Try it afresh.")
            )
        transaction.set_rollback(not is_confirmed, db.alias())
        return outcome

    outcome = lock.write(f"the unmerge of merge {pk}", work)
    if not is_confirmed:
        title = msg("Undo merge %(id)s?", id=pk)
        restored = [{"record": record} for record in outcome["restored"]]  # rolled back, so they have no page
        context = _context(viewer, merge) | {"outcome": outcome, "restored": restored}
        return viewer.render("admin/linking/unmerge.html", title, **context)
    for record in outcome["restored"]:
        viewer.log_records([record], msg("Restored by undoing merge %(merge)s.", merge=pk), ADDITION)
    for survivor in records.fetch(viewer, registry[merge.entity], [merge.survivor]).values():
        viewer.log_records([survivor], msg("Undid merge %(merge)s.", merge=pk))
    names, done = ", ".join(map(name_with_id, outcome["restored"])), msg("Merge %(id)s is undone.", id=pk)
    viewer.tell(" ".join([done, msg("Restored: %(names)s.", names=names)]) if names else done)
    if outcome["released"].rows:
        answering.report(viewer, msg("That settles what was asked about them."), outcome["released"])
    for text in outcome["kept"]:
        viewer.warn(msg("Left as it is: %(text)s", text=text))
    return None


def _undo(viewer: Viewer, merge: Merge, *, dry_run: bool) -> dict[str, Any]:
    """Only the work itself shows all that it touches, so a refusal comes after it and rolls it back."""
    entity = registry[merge.entity]
    viewer.require(entity.model, "add", "change")
    seen = set(visible.merges(viewer).filter(pk__gte=merge.pk).values_list("pk", flat=True))
    others = review.open_questions().exclude(pk__in=visible.questions(viewer).values("pk"))
    unseen = list(others.values_list("pk", flat=True))
    try:
        report = merging.unmerge(merge, by=viewer.name, quietly=dry_run)
    except Refused as error:
        why = message_of(error)
        if name := records.names_of_losers([merge]).get((merge.cause, why.params.get("id", ""))):
            reason = kept.reason_in_words(viewer, entity.model._meta.label, why.params["reason"])
            why = why.replacing(id=in_quotes(name), reason=reason)
        raise Refused(why) from error
    pks = [entity.to_pk(merge.survivor), *report.restored[entity.model._meta.label]]
    stored = list(db.filter_in(db.rows_of(entity.model), "pk", pks))
    if not seen.issuperset(report.merges) or records.used_by_others(viewer, entity, stored):
        raise Refused(
            msg("This unmerge reaches records that you cannot see. It needs someone with wider access.")
        )
    undone = db.rows_of(Merge).filter(pk__in=report.merges)
    if lacks := viewer.missing_permissions(need for needs in _needs(undone).values() for need in needs):
        raise Refused(lacks)
    restored = (records.fetch(viewer, registry[label.lower()], pks) for label, pks in report.restored.items())
    is_seen = db.filter_in(review.open_questions(), "pk", unseen).count() == len(unseen)
    settling = report.would_settle - len(set(unseen).intersection(report.needless))
    return {
        "merges": report.merges,
        # Its sweep may also release the rows of imports that are not the viewer's to see.
        "released": review.Released(report.released.rows) if is_seen else review.Released(),
        "settling": would_settle_lines(settling if is_seen else 0),
        "restored": [record for some in restored for record in some.values()],
        "kept": [kept.group_in_words(viewer, one) for one in report.kept],
        "finishes": not all(map(is_merge, report.finished)),  # an earlier undo, which it had held up
    }


def _needs(merges: Iterable[Merge]) -> dict[str, set[tuple[str, type[Model]]]]:
    """By cause, the actions on models that undoing each of these merges takes."""
    needs = {m.cause: {(action, registry[m.entity].model) for action in ("add", "change")} for m in merges}
    pages = journal.writes_of(*needs)
    models = journal.models_of(pages)
    for cause, label, kind in pages.values_list("cause", "entity", "kind").distinct():
        if (model := models[label]) and model is not MergedId:
            needs[cause] |= {("change", owner(model)), *([("add", model)] if kind == Kind.DELETED else [])}
    return needs


def _find(viewer: Viewer, pk: int) -> Merge:
    if (merge := visible.merges(viewer).filter(pk=pk).first()) is None:
        raise Refused(msg("There is no merge %(id)s.", id=pk))
    return merge


def _context(viewer: Viewer, merge: Merge) -> dict[str, Any]:
    """With the names of its records as HTML, for a translated sentence to place."""
    [one] = _described(viewer, [merge])
    losers = render_to_string("admin/linking/losers.html", {"one": one})
    survivor = render_to_string("admin/linking/record.html", {"member": one})
    return {"one": one, "losers": losers, "survivor": survivor}


def _described(viewer: Viewer, merges: Sequence[Merge]) -> Iterator[dict[str, Any]]:
    stored = records.fetch_current(viewer, ((merge.entity, merge.survivor) for merge in merges))
    names, needs, lacks = records.names_of_losers(merges), _needs(merges), cache(viewer.missing_permissions)
    for merge in merges:
        noun = registry[merge.entity].model._meta.verbose_name
        yield viewer.link(stored.get((merge.entity, merge.survivor))) | {
            "merge": merge,
            "id": merge.survivor,
            "noun": noun,
            "tenant": tenants.whose(viewer, registry[merge.entity], merge.scope),
            "losers": [(pk, names.get((merge.cause, pk), noun)) for pk in merge.losers],
            "lacks": lacks(frozenset(needs[merge.cause])),
        }


class MergeAdmin(PagesAdmin):
    routes = (
        ("", "changelist", past, GET),
        ("<int:pk>/", "change", detail, GET),
        ("<int:pk>/unmerge/", "unmerge", unmerge, POST),
    )

    def is_open(self, viewer: Viewer) -> bool:
        return bool(visible.entities(viewer))

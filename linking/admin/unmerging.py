"""Past merges, and Unmerge: a trial that is rolled back, then the same work for good."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.contrib import messages
from django.contrib.admin.models import ADDITION
from django.db import transaction
from django.db.models import BooleanField, ExpressionWrapper, Model, Q, QuerySet
from django.http import HttpResponse
from django.template.loader import render_to_string

from linking import db, lock
from linking.admin import records, visible
from linking.admin.access import Viewer, any_of
from linking.admin.base import (
    GET,
    POST,
    ButtonField,
    ListField,
    NumberField,
    PageForm,
    PagesAdmin,
    Route,
    paged,
)
from linking.entities import registry
from linking.errors import Refused
from linking.history import is_merge, journal
from linking.history.journal import Kind
from linking.merging import Kept, Unmerged, unmerge
from linking.merging.unmerging import written_models
from linking.messages import in_quotes, load, msg
from linking.models import JournalPage, Merge
from linking.values import verbose_name


class UnmergeForm(PageForm):
    merge = ListField(NumberField())  # those that the trial named
    confirm = ButtonField()


class MergeAdmin(PagesAdmin):
    def routes(self) -> Iterator[Route]:
        yield "", "changelist", self.past, GET
        yield "<int:pk>/", "change", self.detail, GET
        yield "<int:pk>/unmerge/", "unmerge", self.unmerge, POST

    def is_open(self, viewer: Viewer) -> bool:
        return bool(visible.entities(viewer))

    def past(self, viewer: Viewer) -> HttpResponse:
        paging = paged(viewer, _merges(viewer).order_by("-pk"), self.list_per_page)
        listed = list(_described(viewer, list(paging["page"])))
        return self.render(viewer, "merges", msg("Past merges"), listed=listed, **paging)

    def detail(self, viewer: Viewer, pk: int) -> HttpResponse:
        merge = _merge(viewer, pk)
        [one] = _described(viewer, [merge])
        fields = records.shown_fields(viewer, registry[merge.entity], one["record"])
        names = dict(one["losers"]) | {merge.survivor: one["record"] or one["noun"]}
        sources = [
            (
                records.label(field),
                source | {"reason": load(source["reason"])},
                [f"{names.get(str(pk), '')} #{pk}" for pk in source["records"]],
            )
            for field in fields
            if (source := merge.sources.get(field.name))
        ]
        return self.render(
            viewer, "merged", msg("Merge %(number)s", number=pk), one=one, sources=sources, **_in_html(one)
        )

    def unmerge(self, viewer: Viewer, pk: int) -> HttpResponse:
        """The trial is a POST too: it takes the write lock."""
        merge, data = _merge(viewer, pk), UnmergeForm(viewer.request.POST).values()
        if not data["confirm"]:
            outcome, [one] = rehearse(viewer, merge), _described(viewer, [merge])
            return self.render(
                viewer, "unmerge", msg("Undo merge %(id)s?", id=pk), outcome=outcome, **_in_html(one)
            )
        outcome = perform(viewer, merge, data["merge"])
        names = ", ".join(in_quotes(record) for record in outcome.restored)
        messages.success(
            viewer.request,
            msg("Merge %(id)s is undone.", id=pk)
            + (" " + msg("Restored: %(names)s.", names=names) if names else ""),
        )
        for text in outcome.kept:
            messages.warning(viewer.request, msg("Left as it is: %(text)s", text=text))
        return self.back(viewer)


def _in_html(one: dict[str, Any]) -> dict[str, str]:
    """The names of a merge's records, for a translated sentence to place."""
    return {
        part: render_to_string(f"admin/linking/{part}.html", {"one": one}) for part in ("losers", "survivor")
    }


def _merges(viewer: Viewer) -> QuerySet[Any]:
    is_undoable = ExpressionWrapper(Q(is_pruned=False, undone_at=None), BooleanField())
    return visible.merges(viewer).annotate(is_undoable=is_undoable)


def _merge(viewer: Viewer, pk: int) -> Any:
    if (merge := _merges(viewer).filter(pk=pk).first()) is None:
        raise Refused(msg("There is no merge %(id)s.", id=pk))
    return merge


def names_of_losers(merges: Sequence[Merge]) -> dict[tuple[str, str], str]:
    """By cause and id, as the journal has them until it is pruned."""
    own = any_of(Q(cause=merge.cause, entity=merge.entity) for merge in merges)
    names = {}
    for page in db.rows_of(JournalPage).filter(own, kind=Kind.DELETED, reverts=None):
        model = registry[page.entity].model
        for change in (entry.change for entry in journal.entries_of(page, None)):
            texts, fields = change.before or {}, model._meta.concrete_fields
            with suppress(Exception):  # the site's __str__ may need what has gone, or been changed
                record = model(**{f.attname: f.to_python(texts[f.name]) for f in fields if f.name in texts})
                names[page.cause, str(change.record)] = str(record)
    return names


def _described(viewer: Viewer, merges: Sequence[Any]) -> Iterator[dict[str, Any]]:
    ids = defaultdict(set)
    for merge in merges:
        ids[merge.entity].add(merge.survivor)
    stored = {label: records.follow(viewer, registry[label], named) for label, named in ids.items()}
    allowed = {label: may_unmerge(viewer, registry[label].model) for label in ids}
    names = names_of_losers(merges)
    for merge in merges:
        model, record = registry[merge.entity].model, stored[merge.entity].get(merge.survivor)
        yield {
            "merge": merge,
            "noun": model._meta.verbose_name,
            "losers": [(pk, names.get((merge.cause, pk), model._meta.verbose_name)) for pk in merge.losers],
            "record": record,
            "url": viewer.record_url(model, record.pk) if record else "",
            "may_unmerge": merge.is_undoable and allowed[merge.entity],
        }


@dataclass(frozen=True)
class Outcome:
    """``merges`` are all that are undone, the latest first."""

    merges: list[int]
    restored: list[Model]
    kept: list[str]
    finishes: bool  # an earlier undo, which it had held up


def may_unmerge(viewer: Viewer, model: type[Model]) -> bool:
    return all(viewer.may(action, model) for action in ("add", "change"))


def rehearse(viewer: Viewer, merge: Merge) -> Outcome:
    """What an unmerge would do, and whether this viewer may do all of it."""

    def work() -> Outcome:
        with transaction.atomic(db.alias()):
            outcome = _undo(viewer, merge, is_trial=True)
            transaction.set_rollback(True, db.alias())
        return outcome

    return lock.write(f"a trial unmerge of merge {merge.pk}", work)


def perform(viewer: Viewer, merge: Merge, shown: list[int]) -> Outcome:
    """``shown`` are the merges that the rehearsal named."""

    def work() -> Outcome:
        outcome = _undo(viewer, merge)
        if outcome.merges != shown:
            raise Refused(
                msg("These records have been merged again or unmerged since the trial. Try it afresh.")
            )
        return outcome

    outcome = lock.write(f"the unmerge of merge {merge.pk}", work)
    for record in outcome.restored:
        viewer.log_records([record], msg("Restored by undoing merge %(merge)s.", merge=merge.pk), ADDITION)
    entity = registry[merge.entity]
    for survivor in records.fetch(viewer, entity, [merge.survivor]).values():
        viewer.log_records([survivor], msg("Undid merge %(merge)s.", merge=merge.pk))
    return outcome


def _undo(viewer: Viewer, merge: Merge, *, is_trial: bool = False) -> Outcome:
    """Only the work itself shows all that it touches, so a refusal comes after it and rolls it back."""
    entity = registry[merge.entity]
    viewer.require(entity.model, "add", "change")
    seen = set(visible.merges(viewer).filter(pk__gte=merge.pk).values_list("pk", flat=True))
    report = unmerge(merge, by=viewer.name, quietly=is_trial)
    stored = list(
        db.having(
            db.rows_of(entity.model),
            "pk",
            [entity.to_pk(merge.survivor), *report.restored[entity.model._meta.label]],
        )
    )
    if not seen.issuperset(report.merges) or records.used_by_others(viewer, entity, stored):
        raise Refused(
            msg("This unmerge reaches records that you cannot see. It needs someone with wider access.")
        )
    _require(viewer, "change", report.models)
    undone = db.rows_of(Merge).filter(pk__in=report.merges)
    _require(viewer, "add", {model for each in undone for model in written_models(each, Kind.DELETED)})
    kept = list(map(_kept_text, report.kept))
    return Outcome(
        report.merges, list(_restored(viewer, report)), kept, not all(map(is_merge, report.finished))
    )


def _require(viewer: Viewer, action: str, models: set[type[Model]]) -> None:
    if lacking := viewer.lacks((action, model) for model in models):
        raise Refused(msg("This unmerge needs permission to %(permissions)s.", permissions=lacking))


def _restored(viewer: Viewer, report: Unmerged) -> Iterator[Model]:
    for label, pks in report.restored.items():
        yield from records.fetch(viewer, registry[label.lower()], pks).values()


def _kept_text(kept: Kept) -> str:
    models = {model._meta.label: model for model in apps.get_models(include_auto_created=True)}
    if kept.model not in models:
        return f"{kept.model}: {kept.reason}."
    model = models[kept.model]
    field = f" ({verbose_name(model, kept.field)})" if kept.field else ""
    return f"{records.counted(len(kept.rows), model)}{field}: {kept.reason}."

"""What a preview or a finished run has to show: counts, links, and its notes a page at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Model, Q, QuerySet
from django.utils.http import urlencode

from importer.admin import held, lookalikes, pages, undoing, visible
from importer.models import UNDO, Note, Run
from importer.runs.lookalikes import created_entities
from linking import db, jobs, messages
from linking.admin import Viewer
from linking.admin.base import paged
from linking.admin.visible import questions

Kind = Note.Kind

PER_PAGE = 50
TITLES = {
    Kind.REJECTED: "Errors",
    Kind.RESEMBLING: "Look-alikes",
    Kind.HELD: "Rows to ask about",
    Kind.UPDATE: "Updates",
    Kind.REPEAT: "Repeated rows",
    Kind.KEPT: "Left as it was",
    Kind.DISCARDED: "Discarded rows",
    Kind.RETIRED: "Retired",
}


@dataclass(frozen=True)
class Tab:
    name: str
    title: str
    kind: str
    count: int
    where: Q
    model: type[Model] | None


def context(viewer: Viewer, run: Run) -> dict[str, Any]:
    model, notes = visible.model_of(run), db.rows_of(Note).filter(run=run)
    verdicts = _verdicts(notes) if run.rolled_back else {}
    tabs = list(_tabs(model, notes, verdicts))
    asked = questions(viewer, run.pk).count() if run.held and not run.rolled_back else 0
    return {
        "outcomes": list(_outcomes(viewer, run, model)),
        "links": list(_links(viewer, run, model, verdicts)),
        "resembling": sum(run.resembling.values()),
        "unchecked": [
            entity.model._meta.verbose_name_plural
            for entity, paths in created_entities(run).items()
            if run.dry_run and any(count and path not in run.resembling for path, count in paths.items())
        ],
        "duplicates": list(lookalikes.duplicates_added(viewer, run)),
        "tabs": tabs,
        **_open_tab(viewer, run, tabs, notes),
        "error": pages.plain(run.error_message),
        "questions": asked,
        "is_settled": run.held and not asked and held.settled(db.rows_of(Run).filter(pk=run.pk)).exists(),
        "questions_url": viewer.url("linking_question_changelist"),
        "may_undo": undoing.is_offered(viewer, run),
        "undo_error": jobs.background(UNDO, [run.pk]).values_list("error", flat=True).first(),
        "history": [] if run.dry_run else pages.history(run),
    }


def _outcomes(viewer: Viewer, run: Run, model: type[Model] | None) -> Iterator[dict[str, Any]]:
    for name, count in run.counts.items():
        would, did, meaning = pages.OUTCOMES[name]
        url = _records_url(viewer, run, model, name) if count and name in ("created", "updated") else ""
        label = would if run.rolled_back else did
        yield {"name": name, "count": count, "label": label, "meaning": meaning, "url": url}


def _records_url(viewer: Viewer, run: Run, model: type[Model] | None, way: str) -> str:
    if model is None or run.rolled_back or run.undone_at or run.pruned_at:
        return ""
    if not (hasattr(viewer.model_admin(model), "restore_import_request") and viewer.may("view", model)):
        return ""
    return f"{pages.model_url(viewer, model, 'changelist')}?{urlencode({'imported': f'{run.pk}-{way}'})}"


def _verdicts(notes: QuerySet[Note]) -> dict[str, Counter[str]]:
    """For each link, how many of its references will match, create and ask."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    counts = notes.filter(kind=Kind.LINK).order_by().values_list("data__link", "data__outcome")
    for link, outcome, count in counts.annotate(Count("pk")):
        found[link][outcome] = count
    return dict(found)


def _links(
    viewer: Viewer, run: Run, model: type[Model] | None, verdicts: dict[str, Counter[str]]
) -> Iterator[dict[str, Any]]:
    for name, counts in sorted(run.links.items()):
        asks = verdicts.get(name, Counter())["ask"]
        if asks or any(counts.values()):
            url = (
                _records_url(viewer, run, pages.related_model(model, name), "linked")
                if counts["created"]
                else ""
            )
            yield {"label": pages.path_label(model, name), **counts, "asks": asks, "url": url}


def _tabs(
    model: type[Model] | None, notes: QuerySet[Note], verdicts: dict[str, Counter[str]]
) -> Iterator[Tab]:
    for link, outcomes in sorted(verdicts.items()):
        title, where = pages.path_label(model, link), Q(kind=Kind.LINK, data__link=link)
        yield Tab(f"link-{link}", title, Kind.LINK, outcomes.total(), where, pages.related_model(model, link))
    counts = dict(notes.order_by().values_list("kind").annotate(Count("pk")))
    for kind, title in TITLES.items():
        if kind in counts:
            yield Tab(kind, title, kind, counts[kind], Q(kind=kind), model)


def _open_tab(viewer: Viewer, run: Run, tabs: list[Tab], notes: QuerySet[Note]) -> dict[str, Any]:
    if not tabs:
        return {}
    wanted = viewer.request.GET.get("show", Kind.KEPT if run.undone_at else "")
    tab = next((tab for tab in tabs if tab.name == wanted), tabs[0])
    paging = paged(viewer, notes.filter(tab.where).defer("cells"), PER_PAGE)
    names = {source.position: source.name for source in run.sources.all()}
    listed = [
        (note.data if tab.kind == Kind.REJECTED else note.worded)  # errors are worded with the form's labels
        | {"pk": note.pk, "number": note.number, "file": names[note.file] if len(names) > 1 else ""}
        for note in paging["page"]
    ]
    if tab.kind == Kind.KEPT:
        listed = undoing.describe_kept(viewer, listed)
    elif tab.kind == Kind.RESEMBLING:
        listed = lookalikes.in_words(viewer, listed)
    else:
        may_view = tab.model is not None and viewer.may("view", tab.model)
        listed = [_in_words(viewer, data, tab.model, may_view) for data in listed]
    return {"tab": tab, "tab_template": f"importer/notes/{tab.kind}.html", "notes": listed, **paging}


def _in_words(
    viewer: Viewer, data: dict[str, Any], model: type[Model] | None, may_view: bool
) -> dict[str, Any]:
    if model and may_view and data.get("record"):
        data["url"] = viewer.record_url(model, data["record"])
    many = {field.name for field in model._meta.many_to_many} if model else ()
    for part in (data, *data.get("changes", ()), *data.get("conflicts", ())):
        part["label"] = pages.field_label(model, part["field"]) if part.get("field") else ""
        part["many"] = part.get("field") in many
    for error in data.get("errors", ()):
        error["message"] = pages.plain(messages.load(error["message"]))
    return data

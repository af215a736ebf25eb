"""What a preview or a finished run has to show: counts, links, and its notes a page at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.core.paginator import Paginator
from django.db.models import Count, Model, Q, QuerySet
from django.utils.http import urlencode

from importer.admin import pages, undoing, visible, wording
from importer.models import Note, Run, UndoRequest
from linking import db
from linking.admin import Viewer
from linking.admin.visible import questions

Kind = Note.Kind

PER_PAGE = 50
TITLES = {
    Kind.REJECTED: "Errors",
    Kind.HELD: "Rows to ask about",
    Kind.UPDATE: "Updates",
    Kind.REPEAT: "Repeated rows",
    Kind.KEPT: "Left as it was",
    Kind.DISCARDED: "Discarded rows",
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
        "tabs": tabs,
        **_open_tab(viewer, run, tabs, notes),
        "all_or_nothing": run.options.get("atomic") or run.options.get("on_existing") == "create",
        "error": wording.plain(run.error),
        "questions": asked,
        "questions_url": viewer.url("linking_question_changelist"),
        "may_undo": undoing.is_offered(viewer, run),
        "undo_error": db.rows_of(UndoRequest).filter(run=run).values_list("error", flat=True).first(),
        "history": [] if run.dry_run else pages.history(run),
    }


def _outcomes(viewer: Viewer, run: Run, model: type[Model] | None) -> Iterator[dict[str, Any]]:
    for name, count in run.counts.items():
        would, did, meaning = wording.OUTCOMES[name]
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
            url = _records_url(viewer, run, _related(model, name), "linked") if counts["created"] else ""
            yield {"label": wording.field_label(model, name), **counts, "asks": asks, "url": url}


def _related(model: type[Model] | None, name: str) -> Any:
    fields = model._meta.get_fields() if model else ()
    return next((field.related_model for field in fields if field.name == name), None)


def _tabs(
    model: type[Model] | None, notes: QuerySet[Note], verdicts: dict[str, Counter[str]]
) -> Iterator[Tab]:
    for link, outcomes in sorted(verdicts.items()):
        title, where = wording.field_label(model, link), Q(kind=Kind.LINK, data__link=link)
        yield Tab(f"link-{link}", title, Kind.LINK, outcomes.total(), where, _related(model, link))
    counts = dict(notes.order_by().values_list("kind").annotate(Count("pk")))
    for kind, title in TITLES.items():
        if kind in counts:
            yield Tab(kind, title, kind, counts[kind], Q(kind=kind), model)


def _open_tab(viewer: Viewer, run: Run, tabs: list[Tab], notes: QuerySet[Note]) -> dict[str, Any]:
    if not tabs:
        return {}
    wanted = viewer.request.GET.get("show", Kind.KEPT if run.undone_at else "")
    tab = next((tab for tab in tabs if tab.name == wanted), tabs[0])
    paginator = Paginator(notes.filter(tab.where).defer("cells"), PER_PAGE)
    page = paginator.get_page(viewer.request.GET.get("p"))
    names = {source.position: source.name for source in run.sources.all()}
    may_view = tab.model is not None and viewer.may("view", tab.model)
    return {
        "tab": tab,
        "tab_template": f"importer/notes/{tab.kind}.html",
        "page": page,
        "page_numbers": list(paginator.get_elided_page_range(page.number)),
        "notes": [
            _in_words(viewer, note, tab.model, may_view)
            | {"file": names[note.file] if len(names) > 1 else ""}
            for note in page
        ],
    }


def _in_words(viewer: Viewer, note: Note, model: type[Model] | None, may_view: bool) -> dict[str, Any]:
    data: dict[str, Any] = note.data | {"number": note.number}
    if "model" in data:  # what an undo kept may be a linked record
        model = next((m for m in apps.get_models() if m._meta.label == data["model"]), None)
        data["noun"], may_view = model._meta.verbose_name if model else data["model"], True
    if model and may_view and data.get("record"):
        data["url"] = viewer.record_url(model, data["record"])
    many = {field.name for field in model._meta.many_to_many} if model else ()
    for part in (data, *data.get("changes", ()), *data.get("conflicts", ())):
        part["label"] = wording.field_label(model, part["field"]) if part.get("field") else ""
        part["many"] = part.get("field") in many
    for error in data.get("errors", ()):
        error["message"] = wording.plain(error["message"])
    return data

"""What a preview or a finished run has to show: counts, links, and its notes or changes a page at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Case, Count, F, Func, IntegerField, Model, Q, QuerySet, Sum, Value, When
from django.db.models.fields.json import KT
from django.db.models.lookups import In
from django.utils.translation import gettext_lazy as _

from importer import undo
from importer.admin import access, held, lookalikes, pages
from importer.admin.withholding import Withholding
from importer.models import UNDO, Note, Run
from importer.registry import resource_named
from importer.runs.lookalikes import unchecked
from importer.runs.report import released_by
from linking import db, jobs, messages
from linking.admin import Viewer, kept, records
from linking.admin.base import paged
from linking.admin.visible import questions
from linking.entities import entity_or_plain
from linking.errors import Refused
from linking.history import journal
from linking.history.journal import Change
from linking.messages import msg
from linking.models import JournalPage
from linking.resolving import problems
from linking.review import Released
from linking.review.wording import released_lines
from linking.values import is_blank, is_same

Kind = Note.Kind

OUTCOMES = {  # what a preview says, what a result says, and what it means
    "created": (_("To create"), _("Created"), _("New records")),
    "updated": (_("To update"), _("Updated"), _("With new values")),
    "unchanged": (_("Unchanged"), _("Unchanged"), _("No value to write")),
    "skipped": (_("To skip"), _("Skipped"), _("Left alone")),
    "duplicate": (_("Repeated"), _("Repeated"), _("Joined to a row")),
    "held": (_("To ask about"), _("Held"), _("Need an answer")),
    "rejected": (_("To reject"), _("Rejected"), _("Have an error")),
}
DIFFERING = "differing"
TITLES: dict[str, Any] = {
    Kind.RETIRED: _("Retired"),
    Kind.REJECTED: _("Errors"),
    Kind.RESEMBLING: _("Look-alikes"),
    Kind.HELD: _("Rows to ask about"),
    Kind.UPDATE: _("Updates"),
    Kind.CREATE: _("New records"),
    Kind.REPEAT: _("Repeated rows"),
    DIFFERING: _("Not written"),
    Kind.KEPT: _("Left as it was"),
    Kind.DISCARDED: _("Discarded rows"),
}
RETIRING = "retiring"  # in place of the kind of a journal's page that has retired its records
JOURNALLED: dict[str, str] = {
    JournalPage.Kind.CREATED: Kind.CREATE,
    JournalPage.Kind.CHANGED: Kind.UPDATE,
    RETIRING: Kind.UPDATE,
}
"""The kinds of the journal's pages that are listed, each like a kind of a preview's notes."""
SIZE = Func("records", function="jsonb_array_length", output_field=IntegerField())
LINKED: dict[str, Any] = {Kind.UPDATE: _("updates"), Kind.CREATE: _("new records")}
DIFFERS = Q(kind=Kind.KEPT, data__message__code__in=[problems.DIFFERS().code, problems.UNLIKE().code])
LIMIT = Q(kind=Kind.KEPT, data__message__code=problems.TOO_MANY().code)


@dataclass(frozen=True)
class Tab:
    name: str
    title: str
    kind: str
    count: int
    items: Any  # notes, or the journal's changes
    model: type[Model] | None


def context(viewer: Viewer, run: Run) -> dict[str, Any]:
    model, notes = access.model_of(run), db.rows_of(Note).filter(run=run)
    verdicts = _verdicts(notes) if run.rolled_back else {}
    sort = Case(When(DIFFERS, then=Value(DIFFERING)), When(LIMIT, then=Value("")), default=F("kind"))
    notes = notes.annotate(sort=sort)
    tabs = [*_tabs(run, model, notes.defer("cells"), verdicts), *_journal_tabs(viewer, run, model)]
    asked = questions(viewer, run.pk).count() if run.held and not run.rolled_back else 0
    return {
        "outcomes": list(_outcomes(viewer, run, model)),
        "links": list(_links(viewer, run, model, verdicts)),
        "resembling": sum(run.resembling.values()),
        "unchecked": [entity.model._meta.verbose_name_plural for entity in unchecked(run)],
        "duplicates": list(lookalikes.duplicates_added(viewer, run)),
        "tabs": tabs,
        "constants": run.options.get("set", {}).items(),
        "emptied": notes.filter(kind=Kind.KEPT, data__message__code=problems.EMPTIED().code).count(),
        "differs": any(tab.kind == DIFFERING for tab in tabs),
        "retiring": _retiring(run, model) if run.retired and run.options.get("snapshot") else "",
        **_open_tab(viewer, run, tabs),
        "error": pages.for_page(run.error_message),
        "questions": asked,
        "released": "".join(released_lines(Released(released_by(run)))),
        "is_settled": run.held and not asked and held.settled(db.rows_of(Run).filter(pk=run.pk)).exists(),
        "questions_url": viewer.url("linking_question_changelist"),
        "undo_job": jobs.background(UNDO, [run.pk]).first(),
        "history": [] if run.dry_run else pages.history(run),
    }


def _retiring(run: Run, model: type[Model] | None) -> str:
    """ "" if the resource is gone."""
    try:
        feed = getattr(resource_named(run.resource)._meta, "feed", None)
    except Refused:
        return ""
    return pages.retiring(model, feed if feed and feed.name == run.feed else None) if model else ""


def _outcomes(viewer: Viewer, run: Run, model: type[Model] | None) -> Iterator[dict[str, Any]]:
    for name, count in run.counts.items():
        would, did, meaning = OUTCOMES[name]
        url = _records_url(viewer, run, model, name) if count and name in ("created", "updated") else ""
        label = would if run.rolled_back else did
        yield {"name": name, "count": count, "label": label, "meaning": meaning, "url": url}


def _records_url(viewer: Viewer, run: Run, model: type[Model] | None, way: str) -> str:
    if model is None or run.rolled_back or run.undone_at or run.pruned_at:
        return ""
    if not (hasattr(viewer.model_admin(model), "restore_import_request") and viewer.may("view", model)):
        return ""
    return viewer.model_url(model, "changelist", imported=f"{run.pk}-{way}")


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
            related, ways = pages.related_model(model, name), filter(counts.get, ("created", "updated"))
            urls = {way: _records_url(viewer, run, related, f"{way}-{name}") for way in ways}
            yield {"label": pages.path_label(model, name), **counts, "asks": asks, "urls": urls}


def _tabs(
    run: Run, model: type[Model] | None, notes: QuerySet[Any], verdicts: dict[str, Counter[str]]
) -> Iterator[Tab]:
    counts = dict(notes.order_by().values_list("sort").annotate(Count("pk")))
    titles = TITLES | ({Kind.RETIRED: msg("To retire")} if run.rolled_back else {})
    titles |= {Kind.CREATE: msg("The first new records")} if run.created > counts.get(Kind.CREATE, 0) else {}
    tabs = [
        Tab(sort, title, sort, counts[sort], notes.filter(sort=sort), model)
        for sort, title in titles.items()
        if sort in counts
    ]
    yield from (tab for tab in tabs if tab.kind == Kind.RETIRED)  # it needs a look most
    for link, outcomes in sorted(verdicts.items()):
        title, where = pages.path_label(model, link), notes.filter(kind=Kind.LINK, data__link=link)
        yield Tab(f"link-{link}", title, Kind.LINK, outcomes.total(), where, pages.related_model(model, link))
    yield from (tab for tab in tabs if tab.kind != Kind.RETIRED)


def _journal_tabs(viewer: Viewer, run: Run, model: type[Model] | None) -> Iterator[Tab]:
    """What a stored run wrote to models in view: the rows' own records first, and updates before new ones."""
    models = {label: m for label, m in undo.models_of(run.cause).items() if viewer.may("view", m)}
    found = journal_pages(run).filter(entity__in=models, done__in=JOURNALLED)
    sizes = found.values_list("entity", "link", "done").annotate(size=Sum(SIZE)).order_by("link", "done")
    for label, link, done, size in () if run.rolled_back else sizes:
        own = found.filter(entity=label, link=link, done=done)
        kind, changes = JOURNALLED[done], Changes(models[label], size, own)
        title = f"{pages.path_label(model, link)}: {LINKED[kind]}" if link else TITLES[kind]
        title = msg("Retired: values") if done == RETIRING else title
        yield Tab(tab_name(done, link), title, kind, size, changes, models[label])


def journal_pages(run: Run) -> QuerySet[Any]:
    """The run's pages, each with what it has ``done``: its kind, or ``RETIRING``."""
    found = journal.pages_of(run.cause)
    if not run.retired:
        return found.annotate(done=F("kind"))
    # A snapshot retires in a step of its own, so a page's first record tells for all of them.
    retired = db.rows_of(Note).filter(run=run, kind=Kind.RETIRED).values(id_text=KT("data__record"))
    retires = Q(In(KT("records__0"), retired), kind=JournalPage.Kind.CHANGED, link="")
    return found.annotate(done=Case(When(retires, then=Value(RETIRING)), default=F("kind")))


def tab_name(kind: str, link: str) -> str:
    """For the journal's pages of a kind, at the level of a link or else of the rows."""
    name = kind if kind == RETIRING else JOURNALLED[kind]
    return f"{name}-{link}" if link else name


def _open_tab(viewer: Viewer, run: Run, tabs: list[Tab]) -> dict[str, Any]:
    if not tabs:
        return {}
    wanted = viewer.request.GET.get("show", Kind.KEPT if run.undone_at else "")
    tab = next((tab for tab in tabs if tab.name == wanted), tabs[0])
    page, names = paged(viewer, tab.items), {source.position: source.name for source in run.sources.all()}
    listed = list(_described(viewer, run, tab, list(page)))
    for data in listed:
        data["file"] = names[data["file"]] if len(names) > 1 else ""
        if tab.kind == Kind.REPEAT and len(names) > 1:
            options = (option for conflict in data["conflicts"] for option in conflict["options"])
            for place in (place for one in (data, *options) for place in one["rows"]):
                place[1] = f"{place[1]} ({names[place[0]]})"
    return {"tab": tab, "tab_template": f"importer/notes/{tab.kind}.html", "notes": listed, "page": page}


def _described(viewer: Viewer, run: Run, tab: Tab, items: list[Any]) -> Iterable[dict[str, Any]]:
    if tab.model and isinstance(tab.items, Changes):
        return _from_journal(viewer, tab.model, items)
    Withholding(viewer, run).apply(items)
    listed = [note.data | {"pk": note.pk, "number": note.number or "", "file": note.file} for note in items]
    if tab.kind == DIFFERING:
        return (_differing(viewer, data | data["message"]["params"], tab.model) for data in listed)
    if tab.kind == Kind.RESEMBLING:
        return lookalikes.in_words(viewer, listed)
    if tab.kind == Kind.KEPT:  # by an undo, or else by the run itself
        by_undo = iter(kept.describe(viewer, [data for data in listed if "model" in data]))
        return (next(by_undo) if "model" in data else _in_words(data, tab.model) for data in listed)
    if tab.model and viewer.may("view", tab.model):
        for data in (data for data in listed if data.get("record")):
            data["url"] = viewer.record_url(tab.model, data["record"])
    return (_in_words(data, tab.model) for data in listed)


def _differing(viewer: Viewer, data: dict[str, Any], model: type[Model] | None) -> dict[str, Any]:
    """What a linked record stores is for those who may view it."""
    path = data.get("link", "")
    related = pages.related_model(model, path)
    may_view = related is not None and viewer.may("view", related)
    return data | {
        "label": pages.path_label(model, path),
        "url": viewer.record_url(related, data["record"]) if may_view and data.get("record") else "",
        "stored": data.get("stored", "") if may_view else "",
    }


def _in_words(data: dict[str, Any], model: type[Model] | None) -> dict[str, Any]:
    many = {field.name for field in model._meta.many_to_many} if model else ()
    for part in (data, *data.get("changes", ()), *data.get("conflicts", ())):
        part["label"] = records.field_label(model, part["field"]) if part.get("field") else ""
        part["many"] = part.get("field") in many
    data["questions"] = list(map(messages.load, data.get("questions", ())))
    if isinstance(data.get("name"), dict):  # a question's title
        data["name"] = messages.load(data["name"])
    if "message" in data:
        data["message"] = pages.for_page(messages.load(data["message"]), model)
    for error in data.get("errors", ()):
        error["message"] = pages.for_page(messages.load(error["message"]))
    return data


@dataclass
class Changes:
    """The journal's changes of one kind, at one level. A slice reads only the pages that it needs."""

    model: type[Model]
    size: int
    pages: QuerySet[JournalPage]

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, part: slice) -> list[Change]:
        wanted, place, skipped = [], 0, 0
        for pk, size in self.pages.order_by("pk").values_list("pk", SIZE):
            if place + size <= part.start:
                skipped += size
            elif place < part.stop:
                wanted.append(pk)
            place += size
        found = self.pages.filter(pk__in=wanted).order_by("pk")
        changes = [entry.change for page in found for entry in journal.entries_of(self.model, page)]
        return changes[part.start - skipped : part.stop - skipped]


def _from_journal(viewer: Viewer, model: type[Model], changes: Sequence[Change]) -> Iterator[dict[str, Any]]:
    """Like a preview's notes. It has only the viewer's records, and the fields that their admin shows."""
    meta, sees_all = model._meta, viewer.sees_all(model)
    stored = (
        {}
        if meta.is_composite_pk
        else records.fetch_current(viewer, ((meta.label, c.record) for c in changes))
    )
    fields = [*meta.concrete_fields, *meta.many_to_many]
    columns = [list(_column(viewer, field, changes)) for field in fields]
    any_record = records.plain_queryset(viewer, model).first() if len(stored) < len(changes) else None
    unnamed = msg("Deleted since") if sees_all else msg("A record that you cannot see")
    for change, *values in zip(changes, *columns, strict=True):
        record = stored.get((meta.label, change.record))
        shown = records.shown_names(viewer, entity_or_plain(model), record or any_record)
        written = [(f, one) for f, one in zip(fields, values, strict=True) if one["old"] or one["new"]]
        yield viewer.link(record) | {
            "file": change.origin[0],
            "number": change.origin[1] or "",
            "name": str(record or unnamed),
            "record": change.record,
            "changes": _shown(written, shown, is_new=change.before is None) if record or sees_all else [],
        }


def _shown(written: list[tuple[Any, dict[str, Any]]], shown: list[str], *, is_new: bool) -> list[Any]:
    """The ``shown`` fields' changes. An update also names the other fields, without their values."""
    listed = [one for field, one in written if field.name in shown]
    hidden = [] if is_new else [(field, one) for field, one in written if field.name not in shown]
    named = [one for field, one in hidden if field.editable or not listed]  # not each row's time stamp
    return [*listed, *(one | {"old": "", "new": "", "withheld": records.WITHHELD} for one in named)]


def _column(viewer: Viewer, field: Any, changes: Sequence[Change]) -> Iterator[dict[str, Any]]:
    """One field's old and new values in words, for each change."""
    sides = [_sides(change, field) if field.name in change.after else [[], []] for change in changes]
    pointers = {str(value) for old, new in sides for value in (*old, *new)} if field.is_relation else ()
    names, label = records.linked_names(viewer, field, pointers) if pointers else {}, records.label(field)

    def text(data: Any) -> str:
        return names[str(data)] if names else records.dumped_text(field, data)

    for both in sides:
        old, new = (", ".join(map(text, side)) for side in both)
        yield {"label": label, "old": old, "new": new, "many": field.many_to_many}


def _sides(change: Change, field: Any) -> list[list[Any]]:
    old, new = (change.before or {}).get(field.name), change.after[field.name]
    if field.many_to_many:
        return [[row[journal.ends(field)[1].name] for row in old or ()], new]
    # The journal has an amount's currency even if that has stayed.
    return [[] if is_blank(value) or is_same(old, new) else [value] for value in (old, new)]

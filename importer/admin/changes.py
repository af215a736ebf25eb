"""What a stored run created and changed, with the old and new values, from its journal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Func, IntegerField, Model, QuerySet, Sum

from importer import undo
from importer.admin import pages
from importer.models import Note, Run
from linking.admin import Viewer, records
from linking.entities import entity_or_plain
from linking.history import journal
from linking.history.journal import Change, Kind
from linking.messages import msg
from linking.models import JournalPage
from linking.values import is_blank

SIZE = Func("records", function="jsonb_array_length", output_field=IntegerField())
TABS: dict[str, str] = {Kind.CREATED: Note.Kind.CREATE, Kind.CHANGED: Note.Kind.UPDATE}
"""The kinds of page that are listed, each like a kind of a preview's notes."""


@dataclass
class Changes:
    """Those of one kind, at one level. It can be sliced, and then reads only the pages that it needs."""

    model: type[Model]
    link: str
    kind: str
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
        changes = [entry.change for page in found for entry in journal.entries_of(page, None)]
        return changes[part.start - skipped : part.stop - skipped]


def tab_name(kind: str, link: str) -> str:
    return f"{TABS[kind]}-{link}" if link else TABS[kind]


def of_run(viewer: Viewer, run: Run) -> Iterator[Changes]:
    """The rows' own records first, and updates before new records. Only of models in view."""
    models = {label: m for label, m in undo.models_of(run.cause).items() if viewer.may("view", m)}
    found = journal.pages_of(run.cause).filter(entity__in=models, kind__in=TABS)
    sizes = found.values_list("entity", "link", "kind").annotate(size=Sum(SIZE)).order_by("link", "kind")
    for label, link, kind, size in sizes:
        yield Changes(models[label], link, kind, size, found.filter(entity=label, link=link, kind=kind))


def describe(viewer: Viewer, model: type[Model], changes: Sequence[Change]) -> Iterator[dict[str, Any]]:
    """Like a preview's notes. It has only the viewer's records, and the fields that their admin shows."""
    meta, sees_all = model._meta, viewer.sees_all(model)
    stored = {} if meta.is_composite_pk else records.follow(viewer, ((meta.label, c.record) for c in changes))
    shown = records.shown_names(viewer, entity_or_plain(model), next(iter(stored.values()), None))
    fields = (field for field in (*meta.concrete_fields, *meta.many_to_many) if field.name in shown)
    columns = [list(_column(viewer, field, changes)) for field in fields]
    unnamed = msg("Deleted since") if sees_all else msg("A record that you cannot see")
    for change, *values in zip(changes, *columns, strict=True):
        record = stored.get((meta.label, change.record))
        yield viewer.link(record) | {
            "file": change.origin[0],
            "number": change.origin[1] or "",
            "name": str(record or unnamed),
            "record": change.record,
            "changes": [one for one in values if one["old"] or one["new"]] if record or sees_all else [],
        }


def _column(viewer: Viewer, field: Any, changes: Sequence[Change]) -> Iterator[dict[str, Any]]:
    """One field's old and new values in words, for each change."""
    sides = [_sides(change, field) if field.name in change.after else [[], []] for change in changes]
    pointers = {str(value) for old, new in sides for value in (*old, *new)} if field.is_relation else ()
    names, label = records.linked_names(viewer, field, pointers) if pointers else {}, records.label(field)

    def text(data: Any) -> str:
        return names[str(data)] if names else records.value_text(field, pages.stored_value(field, data))

    for both in sides:
        old, new = (", ".join(map(text, side)) for side in both)
        yield {"label": label, "old": old, "new": new, "many": field.many_to_many}


def _sides(change: Change, field: Any) -> list[list[Any]]:
    old, new = (change.before or {}).get(field.name), change.after[field.name]
    if field.many_to_many:
        return [[row[journal.ends(field)[1].name] for row in old or ()], new]
    return [[] if is_blank(value) else [value] for value in (old, new)]

"""What a stored run created and changed, with the old and new values, from its journal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import Func, IntegerField, Model, QuerySet, Sum

from importer import undo
from importer.admin import pages
from importer.models import Note, Run
from linking import db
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


def describe(viewer: Viewer, model: type[Model], changes: Sequence[Change]) -> list[dict[str, Any]]:
    """Like a preview's notes. It has only the viewer's records, and the fields that their admin shows."""
    entity = entity_or_plain(model)
    stored = (
        {} if model._meta.is_composite_pk else records.follow(viewer, entity, [c.record for c in changes])
    )
    values, sees_all = (
        _Values(viewer, model, changes, next(iter(stored.values()), None)),
        viewer.sees_all(model),
    )

    def one(change: Change) -> dict[str, Any]:
        record = stored.get(change.record)
        return {
            "file": change.origin[0],
            "number": change.origin[1] or "",
            "name": str(record)
            if record
            else msg("Deleted since")
            if sees_all
            else msg("A record that you cannot see"),
            "record": change.record,
            "url": viewer.record_url(model, record.pk) if record else "",
            "changes": list(values.of(change)) if record or sees_all else [],
        }

    return list(map(one, changes))


class _Values:
    """Puts journalled values into words. It names linked records with one query for each field."""

    def __init__(self, viewer: Viewer, model: Any, changes: Sequence[Change], example: Model | None) -> None:
        self.viewer, self.model, self.changes = viewer, model, changes
        shown = records.shown_names(viewer, entity_or_plain(model), example)
        fields = (*model._meta.concrete_fields, *model._meta.many_to_many)
        self.fields = {field.name: field for field in fields if field.name in shown}

    def of(self, change: Change) -> Iterator[dict[str, Any]]:
        for name, field in self.fields.items():
            if name in change.after:
                old, new = (
                    ", ".join(self._text(field, v) for v in side) for side in self._sides(change, field)
                )
                if old or new:
                    label = pages.field_label(self.model, name)
                    yield {"label": label, "old": old, "new": new, "many": field.many_to_many}

    def _sides(self, change: Change, field: Any) -> list[list[Any]]:
        old, new = (change.before or {}).get(field.name), change.after[field.name]
        if field.many_to_many:
            return [[row[journal.ends(field)[1].name] for row in old or ()], new]
        return [[] if is_blank(value) else [value] for value in (old, new)]

    def _text(self, field: Any, data: Any) -> str:
        if not field.is_relation:
            return pages.value_text(field, pages.stored_value(field, data))
        noun = field.related_model._meta.verbose_name
        return self._names.get((field.name, str(data))) or msg("a %(noun)s that is gone or hidden", noun=noun)

    @cached_property
    def _names(self) -> dict[tuple[str, str], str]:
        pointers, names = defaultdict[Any, set[str]](set), dict[tuple[str, str], str]()
        for change in self.changes:
            for field in (f for name, f in self.fields.items() if f.is_relation and name in change.after):
                pointers[field].update(str(value) for side in self._sides(change, field) for value in side)
        for field, ids in pointers.items():
            if not self.viewer.may("view", field.related_model):
                continue
            target = field.target_field
            if target.primary_key:
                found = records.follow(self.viewer, entity_or_plain(field.related_model), ids)
            else:
                rows = db.having(records.reachable(self.viewer, field.related_model), target.name, ids)
                found = {str(getattr(row, target.attname)): row for row in rows}
            names |= {(field.name, pointer): str(record) for pointer, record in found.items()}
        return names

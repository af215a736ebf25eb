"""What an undo remembers of a model from start to end. The rest is in ``batches``, one at a time."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from django.apps import apps
from django.db import models

from importer import journal
from importer.models import JournalPage, Run
from importer.undo.report import Left
from linking import db
from linking.entities import entity_or_plain
from linking.merging.overwritten import overwritten
from linking.values import AnyField

BATCH = 10_000  # records


class Work:
    """The undo of what a run did to one model. ``only`` narrows it to what an earlier undo has left."""

    def __init__(self, run: Run, model: type[models.Model], only: Left | None) -> None:
        self.run, self.model, self.only = run, model, only
        self.entity = entity_or_plain(model)
        self.label = model._meta.label
        self.fields = {f.name: f for f in model._meta.concrete_fields if not f.generated}
        self.to_many = {f.name: f for f in model._meta.many_to_many}
        self.unmerged = overwritten(model, run.created_at)
        self.kept: dict[tuple[Any, str], str] = {}
        self.restored: dict[Any, tuple[str, ...]] = {}  # a set for each record would be four times the size
        self.deleted = 0

    @cached_property
    def parts(self) -> list[journal.Part]:
        return journal.divide(self.run, self.entity.label, BATCH)

    def keep(self, pk: Any, name: str, reason: str) -> None:
        self.kept.setdefault((pk, name), reason)

    def note_restored(self, pk: Any, names: Iterable[str]) -> None:
        self.restored[pk] = (*self.restored.get(pk, ()), *names)


def works_of(run: Run, only: Left | None) -> list[Work]:
    """The rows' own model comes first."""
    works = (Work(run, model, only) for model in models_of(run).values())
    return sorted(works, key=lambda work: work.entity.label != run.entity)


def models_of(run: Run) -> dict[str, type[models.Model]]:
    """A model that has been removed since has nothing left to undo."""
    labels = set(db.rows_of(JournalPage).filter(run=run).values_list("entity", flat=True).distinct())
    return {m._meta.label_lower: m for m in apps.get_models() if m._meta.label_lower in labels}


def ends(to_many: Any) -> tuple[Any, Any]:
    """The through model's foreign keys: to the field's own record, and to the related one."""
    meta = to_many.remote_field.through._meta
    return meta.get_field(to_many.m2m_field_name()), meta.get_field(to_many.m2m_reverse_field_name())


def is_stamp(one: AnyField) -> bool:
    """Any save changes it, so it is no sign of an edit."""
    return bool(getattr(one, "auto_now", False))

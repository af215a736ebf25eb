"""What an undo remembers of a model from start to end. The rest is in ``batches``, one at a time."""

import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from django.apps import apps
from django.db import models

from importer.models import Run
from importer.undo.report import Left
from linking import db
from linking.entities import entity_or_plain
from linking.history import journal
from linking.merging.overwritten import overwritten
from linking.values import AnyField

BATCH = 10_000  # records

PARTS = """
WITH given (run, entity, size) AS (VALUES (%s::bigint, %s, %s::int)),
pages AS NOT MATERIALIZED (
    SELECT page.id, records, importer_run.id = given.run AS is_own
    FROM given JOIN linking_journalpage AS page USING (entity)
    JOIN importer_run ON 'run:' || importer_run.id = cause
    WHERE importer_run.id = given.run OR undone_at IS NULL
), mentions AS (
    SELECT record COLLATE "C", array_agg(id) AS pages, min(ARRAY[id, place]) FILTER (WHERE is_own) AS first
    FROM pages, jsonb_array_elements_text(records) WITH ORDINALITY AS listed (record, place)
    WHERE id >= (SELECT min(id) FROM pages WHERE is_own) GROUP BY 1
), parted AS (
    SELECT record, pages, (row_number() OVER (ORDER BY first) - 1) / size AS part
    FROM mentions, given WHERE first IS NOT NULL
)
SELECT json_agg(DISTINCT record)::text, array_agg(DISTINCT page) FROM parted, unnest(pages) AS page
GROUP BY part ORDER BY part DESC
"""


class Part(NamedTuple):
    """Some of a run's records, and the pages on which it or a later run mentions them."""

    packed: str  # as JSON, the ids take a sixth of the memory
    pages: list[int]

    @property
    def records(self) -> list[str]:
        return list(json.loads(self.packed))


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
    def parts(self) -> list[Part]:
        return [Part(*row) for row in db.execute(PARTS, [self.run.pk, self.entity.label, BATCH])]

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
    labels = set(journal.pages_of(run.cause).values_list("entity", flat=True).distinct())
    return {m._meta.label_lower: m for m in apps.get_models() if m._meta.label_lower in labels}


def ends(to_many: Any) -> tuple[Any, Any]:
    """The through model's foreign keys: to the field's own record, and to the related one."""
    meta = to_many.remote_field.through._meta
    return meta.get_field(to_many.m2m_field_name()), meta.get_field(to_many.m2m_reverse_field_name())


def is_stamp(one: AnyField) -> bool:
    """Any save changes it, so it is no sign of an edit."""
    return bool(getattr(one, "auto_now", False))

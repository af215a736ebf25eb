"""A question as the pages show it: its title, the file's values and the candidates."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Model

from linking import aliases, normalise, tasks
from linking.admin import answering, records
from linking.admin.access import Viewer
from linking.admin.visible import holder
from linking.entities import Entity
from linking.merging.fields import visible as not_hidden
from linking.models import BackgroundJob, Question
from linking.resolving.decisions import is_settled
from linking.review import wording
from linking.review.questions import entity_of
from linking.values import AnyField

SHOWN_ROWS = 100  # of a conflict


@dataclass(frozen=True)
class Asked:
    """``candidates`` are the ids of those that still exist and that the viewer may see."""

    question: Question
    entity: Entity
    candidates: list[Any]
    has_unseen: bool
    is_settled: bool
    job: BackgroundJob | None

    @property
    def noun(self) -> str:
        return str(self.entity.model._meta.verbose_name)

    @property
    def nouns(self) -> str:
        return str(self.entity.model._meta.verbose_name_plural)

    @property
    def title(self) -> str:
        """It does not count what the viewer cannot see."""
        name = wording.name_of(self.question)
        if not self.has_unseen or self.question.kind != Question.Kind.AMBIGUOUS:
            return wording.title(self.question)
        return f"“{name}” {'also ' * bool(self.candidates)}fits a {self.noun} that you cannot see"

    @property
    def is_under_way(self) -> bool:
        return self.job is not None and self.job.is_under_way


def describe(viewer: Viewer, questions: Sequence[Question]) -> list[Asked]:
    """A few queries for each entity, however many questions there are."""
    ids = defaultdict(set)
    for question in questions:
        ids[question.entity].update(question.candidates)
    now = {label: aliases.survivors(entity_of(label), named) for label, named in ids.items()}
    seen = {label: records.seen(viewer, entity_of(label), pks.values()) for label, pks in now.items()}
    begun = tasks.answer_jobs()

    def one(question: Question) -> Asked:
        label = question.entity
        left = {now[label][record] for record in question.candidates if record in now[label]}
        settled, job = is_settled(question, now[label]), begun.get(question.pk)
        return Asked(
            question, entity_of(label), sorted(left & seen[label]), bool(left - seen[label]), settled, job
        )

    return list(map(one, questions))


def comparison(viewer: Viewer, asked: Sequence[Asked], stored: Sequence[Model]) -> dict[str, Any]:
    """The context of ``candidates.html``: the file's values, if it is one question, above records."""
    entity = asked[0].entity
    fields = records.shown_fields(viewer, entity, stored[0] if stored else None)
    in_file = _file_values(viewer, asked[0], fields) if len(asked) == 1 else {}
    cells = {record.pk: {f.name: records.cell(record, f) for f in fields} for record in stored}
    fields = [f for f in fields if in_file.get(f.name) or any(own[f.name] for own in cells.values())]
    used, linkable = records.uses(viewer, entity, stored), not_hidden(entity, list(cells))
    no_use = records.no_use(viewer, entity)

    def row(record: Model) -> dict[str, Any]:
        own = cells[record.pk]
        return {
            "record": record,
            "url": viewer.record_url(entity.model, record.pk),
            "cells": [(own[f.name], _agree(entity, f, own[f.name], in_file.get(f.name))) for f in fields],
            "uses": used.get(record.pk, []),
            "no_use": no_use,
            "is_hidden": record.pk not in linkable,
            "may_link": all(answering.may_link(viewer, one.question, record) for one in asked),
        }

    return {
        "labels": list(map(records.label, fields)),
        "in_file": [in_file.get(f.name, "") for f in fields] if in_file else [],
        "rows": list(map(row, stored)),
    }


def conflict(asked: Asked) -> dict[str, Any]:
    """A table of the rows that bring a new value, with a column for each field in conflict."""
    fields = asked.question.detail["fields"]
    labels = {f.name: records.label(f) for f in asked.entity.model._meta.concrete_fields if f.name in fields}
    labels |= {name: name for name in fields if name not in labels}
    at = {(name, *row): option for name in fields for option in fields[name] for row in option["rows"]}
    firsts = sorted({tuple(option["rows"][0]) for options in fields.values() for option in options})
    return {
        "labels": list(labels.values()),
        "rows": [
            (file, number, [(name, label, at.get((name, file, number))) for name, label in labels.items()])
            for file, number in firsts[:SHOWN_ROWS]
        ],
        "more": len(firsts[SHOWN_ROWS:]),
        "has_files": len({file for file, _ in firsts}) > 1,
    }


def _file_values(viewer: Viewer, asked: Asked, fields: list[AnyField]) -> dict[str, str]:
    values = {name: str(value) for name, value in asked.question.values.items()}
    for field in fields:
        if field.is_relation and field.name in values:  # a key's part that is a link holds an id
            target: Any = field
            where = {target.target_field.name: values[field.name]}
            linked = viewer.records(target.related_model).filter(**where)
            values[field.name] = str(linked.first() or values[field.name])
    return values | holder().own_values(asked.question)


def _agree(entity: Entity, field: AnyField, stored: str, in_file: str | None) -> bool:
    if not (stored and in_file):
        return False
    is_alike = entity.comparable(field.name, stored) == entity.comparable(field.name, in_file)
    return is_alike or normalise.text(stored) == normalise.text(in_file)

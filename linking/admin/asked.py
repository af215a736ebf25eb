"""A question as the pages show it: its title, the file's values and the candidates."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Model

from linking import aliases, normalise, tasks
from linking.admin import answering, records, tenants, visible
from linking.admin.access import Viewer
from linking.entities import Entity
from linking.errors import Refused
from linking.lookup import not_hidden
from linking.messages import msg
from linking.models import BackgroundJob, Question
from linking.resolving.decisions import is_settled
from linking.review import wording
from linking.review.questions import entity_of, fitting_now
from linking.values import AnyField, load_or

SHOWN_ROWS = 100  # of a conflict
SHOWN_TEXTS = 8  # of one field, where the rows differ


@dataclass(frozen=True)
class ShownQuestion:
    """``candidates`` are the ids of those that still exist and that the viewer may see."""

    question: Question
    entity: Entity
    candidates: list[Any]
    has_unseen: bool
    is_settled: bool
    job: BackgroundJob | None
    tenant: str

    @property
    def is_shared(self) -> bool:
        return tenants.is_shared(self.entity)

    @property
    def noun(self) -> str:
        return str(self.entity.model._meta.verbose_name)

    @property
    def nouns(self) -> str:
        return str(self.entity.model._meta.verbose_name_plural)

    @property
    def title(self) -> str:
        """It counts the candidates as they are now, and not those that the viewer cannot see."""
        name = wording.name_of(self.question)
        if self.is_settled:
            return msg("“%(name)s” is no longer in doubt", name=name)
        if not self.has_unseen or self.question.kind != Question.Kind.AMBIGUOUS:
            return wording.title(self.question, len(self.candidates))
        if self.candidates:
            return msg("“%(name)s” also fits a %(noun)s that you cannot see", name=name, noun=self.noun)
        return msg("“%(name)s” fits a %(noun)s that you cannot see", name=name, noun=self.noun)

    @property
    def is_under_way(self) -> bool:
        return self.job is not None and self.job.is_under_way


def describe(viewer: Viewer, questions: Sequence[Question]) -> list[ShownQuestion]:
    """A few queries for each entity, however many questions there are."""
    ids, fitting = defaultdict[str, set[str]](set), {}
    with suppress(Refused):  # the index is out of reach, so the candidates stay as they were
        fitting = fitting_now(questions)
    candidates = {q.pk: list(map(str, fitting.get(q.pk, q.candidates))) for q in questions}
    for question in questions:
        ids[question.entity].update(question.candidates, candidates[question.pk])
    now = {label: aliases.survivors(entity_of(label), named) for label, named in ids.items()}
    seen = {label: records.visible_pks(viewer, entity_of(label), pks.values()) for label, pks in now.items()}
    begun = tasks.answer_jobs()

    def one(question: Question) -> ShownQuestion:
        label = question.entity
        left = {now[label][record] for record in candidates[question.pk] if record in now[label]}
        settled, job = is_settled(question, now[label]), begun.get(question.pk)
        entity, shown = entity_of(label), sorted(left & seen[label])
        tenant = tenants.whose(viewer, entity, question.scope)
        return ShownQuestion(question, entity, shown, bool(left - seen[label]), settled, job, tenant)

    return list(map(one, questions))


class Comparison:
    """Stored records beside what the rows of some questions say."""

    def __init__(self, viewer: Viewer, questions: Sequence[Question]) -> None:
        self.viewer, self.questions, self.entity = viewer, questions, entity_of(questions[0].entity)
        self.rows = visible.held_rows.row_values(questions)

    @cached_property
    def in_file(self) -> dict[str, str]:
        """By field, if it is one question."""
        if len(self.questions) > 1:
            return {}
        texts = defaultdict(set)
        for name, text in (item for row in self.rows for item in row.texts.items() if item[1]):
            texts[name].add(text)
        return self._key_values() | {
            name: " / ".join(sorted(some)[:SHOWN_TEXTS]) for name, some in texts.items()
        }

    def ranked(self, stored: Iterable[Model]) -> list[Model]:
        """Those that agree with the file in most fields first, and among them the most alike."""
        from rapidfuzz import fuzz

        fields = [field for field in self.entity.model._meta.concrete_fields if field.name in self.in_file]

        def agreement(record: Model) -> tuple[int, float]:
            pairs = [(field, records.cell(record, field), self.in_file[field.name]) for field in fields]
            likeness = (fuzz.ratio(ours.casefold(), theirs.casefold()) for _, ours, theirs in pairs)
            return sum(self._agrees(record, field, theirs) for field, _, theirs in pairs), sum(likeness)

        return sorted(stored, key=agreement, reverse=True)

    def table(self, stored: Sequence[Model]) -> dict[str, Any]:
        """The context of ``candidates.html``: the file's values above the records."""
        viewer, entity, in_file = self.viewer, self.entity, self.in_file
        shown = records.shown_fields(viewer, entity, stored[0] if stored else None)
        fields = [f for f in shown if in_file.get(f.name) or any(records.cell(one, f) for one in stored)]
        used, linkable = records.uses(viewer, entity, stored), not_hidden(entity, [one.pk for one in stored])

        def cell(record: Model, field: AnyField) -> tuple[str, str, bool, bool]:
            agrees = self._agrees(record, field, in_file.get(field.name, ""))
            return records.label(field), records.cell(record, field), agrees, self._replaces(record, field)

        rows = [
            viewer.link(record)
            | {
                "cells": [cell(record, field) for field in fields],
                "replaces": [
                    f.verbose_name for f in record._meta.concrete_fields if self._replaces(record, f)
                ],
                "uses": used.get(record.pk, []),
                "is_hidden": record.pk not in linkable,
                "may_link": all(answering.may_link(viewer, one, record) for one in self.questions),
            }
            for record in stored
        ]
        return {
            "labels": list(map(records.label, fields)),
            "in_file": [(records.label(f), in_file.get(f.name, "")) for f in fields] if in_file else [],
            "rows": rows,
            "no_use": records.no_use(viewer, entity),
        }

    def _replaces(self, record: Model, field: AnyField) -> bool:
        """Whether the stored value would go if the rows were linked to the record."""
        texts = {row.texts[field.name] for row in self.rows if row.replaces and field.name in row.texts}
        return any(not self._agrees(record, field, text) for text in texts) and bool(
            records.cell(record, field)
        )

    def _agrees(self, record: Model, field: AnyField, text: str) -> bool:
        if not (text and (stored := records.cell(record, field))):
            return False
        with suppress(ValidationError):
            if not field.is_relation and field.to_python(text) == field.value_from_object(record):
                return True
        is_alike = self.entity.comparable(field.name, stored) == self.entity.comparable(field.name, text)
        return is_alike or normalise.text(stored) == normalise.text(text)

    def _key_values(self) -> dict[str, str]:
        values = {name: str(value) for name, value in self.questions[0].values.items() if value is not None}
        fields: Any = self.entity.model._meta.concrete_fields
        for field in (f for f in fields if f.is_relation and load_or(f, values.get(f.name)) is not None):
            linked = self.viewer.records(field.related_model).filter(
                **{field.target_field.name: values[field.name]}
            )
            values[field.name] = str(linked.first() or "")
        return values


def conflict(asked: ShownQuestion) -> dict[str, Any]:
    """A table of the rows that bring a new value, with a column for each field in conflict."""
    fields = asked.question.detail["fields"]
    labels = {
        n: records.field_label(asked.entity.model, n) for n in wording.fields_in_conflict(asked.question)
    }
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

"""Tries a chunk's units as instances without writing them: for a preview, or before a bulk write."""

from contextlib import nullcontext
from typing import Any

from django.db import models

from importer.pipeline.chunk import Chunk
from importer.pipeline.declarations.schema import Relation
from importer.pipeline.errors import guarded, problems_of
from importer.pipeline.rows import STORED, Unit
from importer.pipeline.writing.instances import Examiner, Skipped, instance_from
from linking import db
from linking.rules.matching import New
from linking.tables.saving import assign
from linking.values import stored_as


class _Queried(BaseException):
    """Not an Exception, so that no handler in the site's ``clean()`` swallows it."""


def preview(chunk: Chunk) -> None:
    """Finish a plan that will not be written. New records count as created, under their own names."""
    meta = chunk.own.entity.model._meta
    has_rules = len(meta.constraints) > len(meta.total_unique_constraints)
    if chunk.ways.hooked or chunk.ways.cleans or has_rules:
        _examine_all(chunk, has_rules)
    for unit in (unit for unit in chunk.units if unit.outcome in STORED):
        reached = [(chunk.own, unit.record)]
        for name, number in unit.mentions:
            desk = chunk.desk_of[name]
            reached.append((desk, getattr(desk.verdicts[number], "record", None)))
        for desk, record in reached:
            if isinstance(record, New):
                desk.made[record] = record


def clean_in_advance(chunk: Chunk) -> None:
    """Run ``Model.clean()`` before a bulk write. If it reads the database it must see the earlier rows."""

    def notice(*_: Any) -> None:
        raise _Queried

    try:
        with db.connection().execute_wrapper(notice):
            _examine_all(chunk, has_rules=False)
    except _Queried:
        chunk.ways.go_row_by_row()


def _examine_all(chunk: Chunk, has_rules: bool) -> None:
    examiner, hooked = Examiner(chunk), chunk.ways.hooked
    for unit in chunk.units:
        if unit.outcome in STORED and (hooked or unit.outcome != "unchanged"):
            try:
                with guarded() if hooked else nullcontext():
                    _examine(chunk, examiner, unit, has_rules)
            except Skipped:
                unit.outcome = "skipped"
            except Exception as error:
                unit.reject(problems_of(error, chunk.schema))


def _examine(chunk: Chunk, examiner: Examiner, unit: Unit, has_rules: bool) -> None:
    unsaved = {name for name, value in unit.values.items() if isinstance(value, New)}
    values = unit.values if chunk.ways.hooked or chunk.ways.cleans else unit.values | dict.fromkeys(unsaved)
    step = examiner.examine(unit, values, lambda relation, pointer: _related(chunk, relation, pointer))
    if chunk.job.preview and examiner.hooks.has("before_save_instance") and examiner.is_to_save(step):
        arguments = examiner.hooks.for_row(unit.rows[0].index)
        examiner.resource.before_save_instance(unit.instance, step.row, **arguments)
    if has_rules:
        unit.instance.validate_constraints(exclude=unsaved)
    found = step.differences(unit.instance)  # hooks and clean() may have changed values
    if unit.stored is None:
        found.pop(chunk.own.table.pk.name, None)
        found = unit.values | found
    unit.values = found | {name: unit.values[name] for name in unsaved}
    if unit.stored is not None:
        unit.outcome = "updated" if unit.values or unit.added or unit.removed else "unchanged"


def _related(chunk: Chunk, relation: Relation, pointer: Any) -> models.Model | None:
    desk, model = chunk.desk_of[relation.name], relation.field.related_model
    if not isinstance(pointer, New):
        known = desk.records.get(pointer) if relation.target is None else None
        return instance_from(model, known) if known else None
    stand_in: models.Model = model()
    for mention in reversed(desk.pools.get(pointer, [])):
        assign(stand_in, mention.values)
    if stand_in.pk is None and isinstance(stored_as(model._meta.pk), models.IntegerField):
        stand_in.pk = -1  # so that clean() finds the link set
    return stand_in

"""The merge page's side-by-side table, and its account of what will happen."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from django.utils.text import capfirst

from linking.admin import records
from linking.admin.merging import Merging
from linking.merging import Clash, FieldPlan
from linking.merging.rewiring import DROPPED
from linking.values import is_blank

WITHHELD = "(not shown in the admin)"


def describe(merging: Merging) -> dict[str, Any]:
    viewer, model = merging.viewer, merging.entity.model
    columns = [
        {
            "record": record,
            "url": viewer.record_url(model, record.pk),
            "uses": merging.uses.get(record.pk, []),
            "no_use": records.no_use(viewer, merging.entity),
            "stays": record is merging.survivor,
        }
        for record in merging.records
    ]
    context = {
        "columns": columns,
        "fields": list(_fields(merging)),
        "has_conflicts": any(field.is_open for field in merging.offer.fields),
        "barriers": merging.barriers,
    }
    if merging.barriers:
        return context
    return context | {
        "clashes": [_clash(merging, name, clash) for name, clash in merging.clashes.items()],
        "effects": list(_effects(merging)),
        "blockers": merging.plan.blockers,
    }


def _fields(merging: Merging) -> Iterator[dict[str, Any]]:
    """A field that the admin does not show appears only if a person must choose, and without its values."""
    shown = records.shown_fields(merging.viewer, merging.entity, merging.survivor)
    order = {field.name: position for position, field in enumerate(shown)}
    for plan in sorted(merging.offer.fields, key=lambda plan: order.get(plan.name, len(order))):
        field = merging.entity.get_field(plan.name)
        texts = [
            records.cell(record, field)
            if field in shown or is_blank(field.value_from_object(record))
            else WITHHELD
            for record in merging.records
        ]
        if plan.is_open or (field in shown and any(texts)):
            cells = [_cell(merging, plan, r.pk, text) for r, text in zip(merging.records, texts, strict=True)]
            yield {"name": plan.name, "label": records.label(field), "is_open": plan.is_open, "cells": cells}


def _cell(merging: Merging, plan: FieldPlan, pk: Any, text: str) -> dict[str, Any]:
    donors = [donor for _, donors in plan.conflict.options for donor in donors] if plan.conflict else []
    return {
        "pk": pk,
        "text": text,
        "is_option": plan.is_open and pk in donors,
        "is_chosen": merging.takes.get(plan.name) == pk,
        "is_kept": plan.donors[:1] == [pk],
    }


def _clash(merging: Merging, name: str, clash: Clash) -> dict[str, Any]:
    labels = {field.name: records.label(field) for field in clash.model._meta.concrete_fields}
    options = [
        {
            "row": row,
            "id": row.partition(":")[2],
            "values": [(labels.get(field, field), text) for field, text in values.items()],
        }
        for row, values in clash.rows.items()
    ]
    meta = clash.model._meta
    nouns = {"noun": meta.verbose_name, "nouns": meta.verbose_name_plural}
    return {"name": name, "options": options, "chosen": merging.choices.get(name), **nouns}


def _effects(merging: Merging) -> Iterator[str]:
    plan, entity = merging.plan, merging.entity
    stays = f"“{merging.survivor}” ({merging.survivor.pk})"
    for move in plan.moves:
        yield f"{records.counted(move.rows, move.model)} will move to {stays}."
    if not plan.moves:
        yield "No other records need to move."
    folds = Counter((fold.model, fold.reason) for fold in plan.folds if fold.reason != DROPPED)
    for (model, reason), count in folds.items():
        why = f"{stays} has the same" if reason == "identical" else reason
        yield f"{records.counted(count, model)} will be deleted, since {why}."
    gone = ", ".join(f"“{loser}” ({loser.pk})" for loser in merging.losers)
    noun = entity.model._meta.verbose_name
    yield f"{gone} will be deleted. Later files that name a deleted {noun} will link to the one that stays."
    yield from (str(capfirst(note)) for note in plan.notes)

"""Plans and unmerge reports, as JSON and as text."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from linking.merging.plans import FieldPlan, MergePlan
from linking.merging.unmerging import Unmerged
from linking.values import AnyField, dump

SHOWN_IDS = 10


def describe_plan(plan: MergePlan) -> dict[str, Any]:
    return {
        "model": plan.entity.model._meta.label,
        "survivor": plan.survivor,
        "losers": plan.losers,
        "fields": {
            field.name: _describe_field(plan.entity.get_field(field.name), field) for field in plan.fields
        },
        **{
            name: [asdict(item) | {"model": item.model._meta.label} for item in getattr(plan, name)]
            for name in ("moves", "folds", "clashes")
        },
        "notes": plan.notes,
        "obstacles": plan.obstacles,
    }


def _describe_field(field: AnyField, plan: FieldPlan) -> dict[str, Any]:
    options = plan.conflict.options if plan.conflict else []
    return {
        "value": dump(field, plan.value),
        "records": plan.donors,
        "reason": plan.reason,
        "changes": plan.changes,
        "open": plan.is_open,
        "options": [{"value": dump(field, value), "records": records} for value, records in options],
    }


def plan_lines(plan: MergePlan) -> Iterator[str]:
    for field in plan.fields:
        if field.donors:
            yield f"  {field.name}: '{field.value}' from {_listed(field.donors)} ({field.reason})"
        elif field.is_open:
            yield f"  {field.name}: in conflict"
        elif field.changes:
            yield f"  {field.name}: cleared"
        for value, records in field.conflict.options if field.conflict else ():
            yield f"      '{value}' in {_listed(records)}"
    for move in plan.moves:
        yield f"  Move {move.rows:,} × {move.model._meta.label}.{move.field}"
    yield from _fold_lines(plan)
    for clash in plan.clashes:
        yield f"  These {clash.reason}:"
        for row, values in clash.rows.items():
            yield f"      {row}  " + ", ".join(f"{name}={text or ''}" for name, text in values.items())
    yield from (f"  {note}" for note in plan.notes)
    yield from plan.obstacles


def _fold_lines(plan: MergePlan) -> Iterator[str]:
    """Plain many-to-many rows hold nothing of their own, so they are only counted."""
    plain = Counter((f.model._meta.label, f.reason) for f in plan.folds if f.model._meta.auto_created)
    for (label, reason), count in plain.items():
        yield f"  Delete {count:,} × {label} ({reason})"
    for fold in plan.folds:
        if not fold.model._meta.auto_created:
            action = f"Fold {fold.row} into {fold.into}" if fold.into else f"Delete {fold.row}"
            yield f"  {action} ({fold.reason})"


def describe_unmerge(report: Unmerged) -> dict[str, Any]:
    return {
        "merges": report.merges,
        "restored": report.restored,
        "kept": list(map(asdict, report.kept)),
        "finished": report.finished,
    }


def unmerge_lines(report: Unmerged) -> Iterator[str]:
    for label, pks in report.restored.items():
        yield f"  Restore {label} {_listed(pks)}"
    for kept in report.kept:
        more = f" and {len(kept.rows) - SHOWN_IDS:,} more" if len(kept.rows) > SHOWN_IDS else ""
        field = f", {kept.field}" if kept.field else ""
        yield f"  {kept.model} {_listed(kept.rows[:SHOWN_IDS])}{more}{field}: {kept.reason}"
    yield from finished_lines(report.finished)


def finished_lines(causes: list[str]) -> list[str]:
    names = ", ".join(cause.replace(":", " ") for cause in causes)
    return [f"Also took back what had been kept of {names}."] if causes else []


def _listed(ids: list[Any]) -> str:
    return ", ".join(map(str, ids))

"""Plans and unmerge reports, as JSON and as text."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from linking.merging.plans import FieldPlan, MergePlan
from linking.merging.unmerging import Unmerged
from linking.messages import msg, verbatim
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
            yield "  " + msg(
                "%(name)s: '%(value)s' from %(donors)s (%(reason)s)",
                name=field.name,
                value=field.value,
                donors=_listed(field.donors),
                reason=verbatim(field.reason),
            )
        elif field.is_open:
            yield "  " + msg("%(name)s: in conflict", name=field.name)
        elif field.changes:
            yield "  " + msg("%(name)s: cleared", name=field.name)
        for value, records in field.conflict.options if field.conflict else ():
            yield "      " + msg("'%(value)s' in %(records)s", value=value, records=_listed(records))
    for move in plan.moves:
        yield "  " + msg(
            "Move %(count)s × %(model)s.%(field)s",
            count=move.rows,
            model=move.model._meta.label,
            field=move.field,
        )
    yield from _fold_lines(plan)
    for clash in plan.clashes:
        yield "  " + msg("These %(reason)s:", reason=clash.reason)
        for row, values in clash.rows.items():
            yield f"      {row}  " + ", ".join(f"{name}={text or ''}" for name, text in values.items())
    yield from (f"  {note}" for note in plan.notes)
    yield from plan.obstacles


def _fold_lines(plan: MergePlan) -> Iterator[str]:
    """Plain many-to-many rows hold nothing of their own, so they are only counted."""
    plain = Counter((f.model._meta.label, f.reason) for f in plan.folds if f.model._meta.auto_created)
    for (label, reason), count in plain.items():
        yield "  " + msg(
            "Delete %(count)s × %(model)s (%(reason)s)", count=count, model=label, reason=verbatim(reason)
        )
    for fold in plan.folds:
        if not fold.model._meta.auto_created:
            action = (
                msg("Fold %(row)s into %(into)s", row=fold.row, into=fold.into)
                if fold.into
                else msg("Delete %(row)s", row=fold.row)
            )
            yield f"  {action} ({verbatim(fold.reason)})"


def describe_unmerge(report: Unmerged) -> dict[str, Any]:
    return {
        "merges": report.merges,
        "restored": report.restored,
        "kept": list(map(asdict, report.kept)),
        "finished": report.finished,
    }


def unmerge_lines(report: Unmerged) -> Iterator[str]:
    for label, pks in report.restored.items():
        yield "  " + msg("Restore %(model)s %(ids)s", model=label, ids=_listed(pks))
    for kept in report.kept:
        more = (
            " " + msg("and %(count)s more", count=len(kept.rows) - SHOWN_IDS)
            if len(kept.rows) > SHOWN_IDS
            else ""
        )
        field = f", {kept.field}" if kept.field else ""
        yield f"  {kept.model} {_listed(kept.rows[:SHOWN_IDS])}{more}{field}: {kept.reason}"
    yield from finished_lines(report.finished)


def finished_lines(causes: list[str]) -> list[str]:
    names = ", ".join(_cause_name(*cause.split(":")) for cause in causes)
    return [msg("Also took back what had been kept of %(names)s.", names=names)] if causes else []


def _cause_name(kind: str, number: str) -> str:
    names = {
        "run": msg("run %(number)s", number=number),
        "merge": msg("merge %(number)s", number=number),
        "answer": msg("answer %(number)s", number=number),
    }
    return names[kind]


def _listed(ids: list[Any]) -> str:
    return ", ".join(map(str, ids))

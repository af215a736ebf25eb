"""Plans and unmerge reports, as JSON and as text."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

from linking import db
from linking.merging.plans import FieldPlan, MergePlan
from linking.merging.unmerging import Unmerged
from linking.messages import msg, noop, verbatim
from linking.review.wording import released_lines, would_settle_lines
from linking.values import AnyField, dump

SHOWN_IDS = 10
CAUSES = {
    "run": noop("run %(number)s"),
    "merge": noop("merge %(number)s"),
    "answer": noop("answer %(number)s"),
}


def describe_plan(plan: MergePlan) -> dict[str, Any]:
    fields = {one.name: _describe_field(plan.entity.get_field(one.name), one) for one in plan.fields}
    rows = {
        name: [asdict(item) | {"model": item.model._meta.label} for item in getattr(plan, name)]
        for name in ("moves", "folds", "clashes")
    }
    records = {"model": plan.entity.model._meta.label, "survivor": plan.survivor, "losers": plan.losers}
    return {**records, "fields": fields, **rows, "notes": plan.notes, "obstacles": plan.obstacles}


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


def plan_lines(plan: MergePlan) -> list[str]:
    lines = (*_field_lines(plan), *_row_lines(plan), *plan.notes)
    return [*(f"  {line}" for line in lines), *plan.obstacles]


def _field_lines(plan: MergePlan) -> Iterator[str]:
    for field in plan.fields:
        shown = partial(_shown, plan.entity.get_field(field.name))
        if field.donors:
            given = {
                "value": shown(field.value),
                "donors": _listed(field.donors),
                "reason": verbatim(field.reason),
            }
            yield msg("%(name)s: '%(value)s' from %(donors)s (%(reason)s)", name=field.name, **given)
        elif field.is_open:
            yield msg("%(name)s: in conflict", name=field.name)
        elif field.changes or field.conflict:
            yield msg("%(name)s: cleared", name=field.name)
        for value, records in field.conflict.options if field.conflict else ():
            yield "    " + msg("'%(value)s' in %(records)s", value=shown(value), records=_listed(records))


def _shown(field: Any, value: Any) -> Any:
    """A link's value is named by its record, if that exists."""
    if not field.is_relation or value is None:
        return value
    record = db.rows_of(field.related_model).filter(**{field.target_field.name: value}).first()
    return f"{record} #{record.pk}" if record else value


def _row_lines(plan: MergePlan) -> Iterator[str]:
    """Plain many-to-many rows hold nothing of their own, so they are only counted."""
    for move in plan.moves:
        label = move.model._meta.label
        yield msg("Move %(count)s × %(model)s.%(field)s", count=move.rows, model=label, field=move.field)
    plain = Counter((f.model._meta.label, f.reason) for f in plan.folds if f.model._meta.auto_created)
    for (label, why), count in plain.items():
        yield msg("Delete %(count)s × %(model)s (%(reason)s)", count=count, model=label, reason=verbatim(why))
    for fold in (fold for fold in plan.folds if not fold.model._meta.auto_created):
        text = noop("Fold %(row)s into %(into)s") if fold.into else noop("Delete %(row)s")
        yield f"{msg(text, row=fold.row, into=fold.into)} ({verbatim(fold.reason)})"
    for clash in plan.clashes:
        yield msg("These %(reason)s:", reason=clash.reason)
        for row, values in clash.rows.items():
            yield f"    {row}  " + ", ".join(f"{name}={value or ''}" for name, value in values.items())


def describe_unmerge(report: Unmerged) -> dict[str, Any]:
    kept = list(map(asdict, report.kept))
    done = {"merges": report.merges, "restored": report.restored, "kept": kept, "finished": report.finished}
    return done | {"released": vars(report.released), "would_settle": report.would_settle}


def unmerge_lines(report: Unmerged) -> Iterator[str]:
    for label, pks in report.restored.items():
        yield "  " + msg("Restore %(model)s %(ids)s", model=label, ids=_listed(pks))
    for kept in report.kept:
        rows, field = _listed(kept.rows[:SHOWN_IDS]), f", {kept.field}" if kept.field else ""
        if more := len(kept.rows[SHOWN_IDS:]):
            rows += " " + msg("and %(count)s more", count=more)
        yield f"  {kept.model} {rows}{field}: {kept.reason}"
    yield from finished_lines(report.finished)
    yield from released_lines(report.released)
    yield from would_settle_lines(report.would_settle)


def finished_lines(causes: list[str]) -> list[str]:
    parts = (cause.split(":") for cause in causes)
    names = ", ".join(msg(CAUSES[kind], number=number) for kind, number in parts)
    return [msg("Also took back what had been kept of %(names)s.", names=names)] if causes else []


def _listed(ids: list[Any]) -> str:
    return ", ".join(map(str, ids))

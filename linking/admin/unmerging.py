"""Unmerge from a page: a trial that is rolled back, then the same work for good."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.apps import apps
from django.contrib.admin.models import ADDITION
from django.db import transaction
from django.db.models import F, Func, JSONField, Model, QuerySet, Value

from linking import db, lock
from linking.admin import history, records, visible
from linking.admin.access import Viewer
from linking.entities import registry
from linking.errors import Refused
from linking.merging import Kept, Unmerged, unmerge
from linking.models import Merge


@dataclass(frozen=True)
class Outcome:
    """``merges`` are all that are undone, the latest first."""

    merges: list[int]
    restored: list[Model]
    kept: list[str]


def may_unmerge(viewer: Viewer, model: type[Model]) -> bool:
    return all(viewer.may(action, model) for action in ("add", "change"))


def rehearse(viewer: Viewer, merge: Merge) -> Outcome:
    """What an unmerge would do, and whether this viewer may do all of it."""

    def work() -> Outcome:
        with transaction.atomic(db.alias()):
            outcome = _undo(viewer, merge)
            transaction.set_rollback(True, db.alias())
        return outcome

    return lock.write(f"a trial unmerge of merge {merge.pk}", work)


def perform(viewer: Viewer, merge: Merge, shown: list[int]) -> Outcome:
    """``shown`` are the merges that the rehearsal named."""

    def work() -> Outcome:
        outcome = _undo(viewer, merge)
        if outcome.merges != shown:
            raise Refused("These records have been merged again or unmerged since the trial. Try it afresh.")
        return outcome

    outcome = lock.write(f"the unmerge of merge {merge.pk}", work)
    for record in outcome.restored:
        history.log_records(viewer, [record], f"Restored by undoing merge {merge.pk}.", ADDITION)
    entity = registry[merge.entity]
    for survivor in records.fetch(viewer, entity, [merge.survivor]).values():
        history.log_records(viewer, [survivor], f"Undid merge {merge.pk}.")
    return outcome


def _undo(viewer: Viewer, merge: Merge) -> Outcome:
    """Only the work itself shows all that it touches, so a refusal comes after it and rolls it back."""
    entity = registry[merge.entity]
    viewer.require(entity.model, "add", "change")
    later = db.rows_of(Merge).filter(pk__gte=merge.pk, undone_at=None)
    seen = set(visible.merges(viewer).filter(pk__gte=merge.pk).values_list("pk", flat=True))
    deleted = _deleted_by(later)
    report = unmerge(merge, by=viewer.name)
    stored = list(
        db.having(
            db.rows_of(entity.model),
            "pk",
            [entity.to_pk(merge.survivor), *report.restored[entity.model._meta.label]],
        )
    )
    if not seen.issuperset(report.merges) or records.used_by_others(viewer, entity, stored):
        raise Refused("This unmerge reaches records that you cannot see. It needs someone with wider access.")
    _require(viewer, "change", report.models)
    _require(viewer, "add", {model for number in report.merges for model in deleted[number]})
    return Outcome(report.merges, list(_restored(viewer, report)), list(map(_kept_text, report.kept)))


def _deleted_by(merges: QuerySet[Merge]) -> dict[int, set[type[Model]]]:
    """For each merge, the models whose rows undoing it adds back. The snapshots stay in the database."""
    labels = Func(
        F("snapshot"),
        Value('$.steps[*] ? (@.do == "delete").model'),
        template="jsonb_path_query_array(%(expressions)s::jsonpath)",
        output_field=JSONField(),
    )
    known = {m._meta.label: m for m in apps.get_models() if m._meta.app_label != Merge._meta.app_label}
    return {
        number: {known[label] for label in found or () if label in known}
        for number, found in merges.values_list("pk", labels)
    }


def _require(viewer: Viewer, action: str, models: set[type[Model]]) -> None:
    if names := sorted(str(m._meta.verbose_name_plural) for m in models if not viewer.may(action, m)):
        raise Refused(f"This unmerge needs permission to {action} {', '.join(names)}.")


def _restored(viewer: Viewer, report: Unmerged) -> Iterator[Model]:
    for label, pks in report.restored.items():
        yield from records.fetch(viewer, registry[label.lower()], pks).values()


def _kept_text(kept: Kept) -> str:
    models = {model._meta.label: model for model in apps.get_models(include_auto_created=True)}
    if kept.model not in models:
        return f"{kept.model}: {kept.reason}."
    model = models[kept.model]
    labels = {field.name: field.verbose_name for field in model._meta.concrete_fields}
    field = f" ({labels.get(kept.field, kept.field)})" if kept.field else ""
    return f"{records.counted(len(kept.rows), model)}{field}: {kept.reason}."

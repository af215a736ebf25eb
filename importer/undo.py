"""Take an import back, as far as nobody has built on it. ``linking.history.revert`` does the work."""

import json
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from django.db import models, transaction
from django.db.models.functions import Now

from importer import held, signals
from importer.models import Checkpoint, HeldRow, Note, Run
from linking import db, history, lock, review
from linking.causes import number_of
from linking.entities import Entity, entity_or_plain, installed_models
from linking.errors import Refused
from linking.history import Kept, auditing, journal
from linking.jobs import is_stalled
from linking.messages import msg
from linking.review import Released
from linking.values import Values

__all__ = ["Kept", "Undone", "needs", "obstacle", "undo_import"]


@dataclass
class Undone:
    """``deleted`` and ``restored`` count records by model label, and ``held`` the rows that were discarded.

    ``later_runs`` found rows unchanged after this run. Those rows may have counted on what is now undone.
    ``finished`` are the causes, such as ``run:7``, whose earlier undo or unmerge has got further.
    ``released`` are other runs' held rows, whose questions were about records that are gone now.
    A dry run releases none, since that would run the site's code. ``would_settle`` counts their questions,
    and ``needless`` are the ids of those.
    """

    run: int
    deleted: Counter[str] = field(default_factory=Counter)
    restored: Counter[str] = field(default_factory=Counter)
    kept: list[Kept] = field(default_factory=list)
    held: int = 0
    later_runs: list[int] = field(default_factory=list)
    finished: list[str] = field(default_factory=list)
    released: Released = field(default_factory=Released)
    would_settle: int = 0
    needless: list[int] = field(default_factory=list, compare=False)


def undo_import(run: Run | int, *, by: str = "", dry_run: bool = False, again: bool = False) -> Undone:
    """Delete what a run created and restore what it changed, or raise ``Refused`` and change nothing::

        undone = undo_import(run, by="mei")
        for kept in undone.kept:
            print(kept)  # crm.Contact 7: city was edited since the import

    A dry run does the same work and rolls it back. ``again`` retries what an earlier undo has kept.
    """
    number = run.pk if isinstance(run, Run) else run

    def work() -> Undone:
        undone = _undo(_undoable(db.rows_of(Run).select_for_update(no_key=True), number, again), by, dry_run)
        if dry_run and (entities := _in_question(cause, *undone.finished)):
            undone.needless = review.needless(*entities)
            undone.would_settle = len(undone.needless)
        transaction.set_rollback(dry_run, db.alias())
        return undone

    purpose = f"the undo of run {number}"
    cause = _undoable(db.rows_of(Run), number, again).cause  # a live run may hold the lock for long
    with auditing.acting(by):
        undone = lock.write(purpose, work)
    if not dry_run:
        if entities := _in_question(cause, *undone.finished):
            undone.released = review.sweep_after(purpose, *entities)
        if isinstance(run, Run):
            run.refresh_from_db()
    return undone


def obstacle(run: Run, *, again: bool = False) -> str:
    """Why the run cannot be undone, or nothing if it can."""
    if run.undone_at and not (again and _kept_notes(run).exists()):
        return msg("Run %(run)s was undone already.", run=run.pk)
    if run.pruned_at:
        return msg("Run %(run)s can no longer be undone: its journal was pruned.", run=run.pk)
    if run.dry_run:
        return msg("Run %(run)s is only a preview, and has stored nothing.", run=run.pk)
    if run.state == Run.State.DRAFT:
        return msg("Run %(run)s is only a draft, and has stored nothing.", run=run.pk)
    if run.rolled_back:
        return msg("Run %(run)s was rolled back, and has stored nothing.", run=run.pk)
    if run.state == Run.State.RUNNING and not is_stalled(run):
        return msg("Run %(run)s is still running. Cancel it, or wait for its end.", run=run.pk)
    return ""


def needs(run: Run) -> set[tuple[type[models.Model], str]]:
    """What undoing the run may do to which model: ``delete``, ``change``, or ``add`` what it deleted."""
    found = models_of(run.cause)
    pages = journal.pages_of(run.cause).filter(entity__in=found).values_list("entity", "kind")
    return {(found[label], journal.REVERTING.get(kind, "change")) for label, kind in pages.distinct()}


def models_of(*causes: str) -> dict[str, type[models.Model]]:
    """The models that causes wrote, by entity label. One that has been removed since is left out."""
    labels = {label for cause in causes for label in journal.models_of(journal.pages_of(cause))}
    return {label: model for label, model in installed_models().items() if label in labels}


def relying_on(run: Run, among: models.QuerySet[Run]) -> models.QuerySet[Run]:
    """The later runs that stand, and whose unchanged rows may have counted on this one."""
    later = among.filter(pk__gt=run.pk, entity=run.entity, scope=run.scope, unchanged__gt=0)
    return later.filter(undone_at=None, rolled_back=False).order_by("pk")


def _in_question(*causes: str) -> list[Entity]:
    """The entities that causes wrote, or none if no open question is about any of them."""
    written = models_of(*causes)
    is_asked = review.open_questions().filter(entity__in=written).exists()
    return list(map(entity_or_plain, written.values())) if is_asked else []


def _undoable(runs: models.QuerySet[Run], number: int, again: bool) -> Run:
    run = runs.filter(pk=number).first()
    if run is None:
        raise Refused(msg("There is no run %(number)s.", number=number))
    if reason := obstacle(run, again=again):
        raise Refused(reason)
    return run


def _undo(run: Run, by: str, dry_run: bool) -> Undone:
    undone = Undone(run.pk, held=db.rows_of(HeldRow).filter(HeldRow.of_run(run.pk)).count())
    db.rows_of(Run).filter(pk=run.pk).update(
        state=Run.State.UNDONE, undone_at=Now(), undone_by=by, worker=None, stage="", progress=0
    )
    outcomes = history.revert(run.cause, quietly=dry_run)
    outcome = outcomes.pop(run.cause)
    undone.deleted, undone.finished = outcome.deleted, list(outcomes)
    undone.kept = sorted(outcome.kept, key=lambda kept: (kept.file, kept.number))
    for model, records in outcome.restored.items():
        if not model._meta.auto_created:
            undone.restored[model._meta.label] = len(records)
    if undone.deleted or undone.restored:
        undone.later_runs = list(relying_on(run, db.rows_of(Run)).values_list("pk", flat=True))
    return undone


def _run_of(cause: str) -> Run | None:
    number = number_of(cause, "run")
    return db.rows_of(Run).filter(pk=number).first() if number else None


def _kept_notes(run: Run) -> models.QuerySet[Note]:
    """The notes that its undo wrote, without those of released rows."""
    return db.rows_of(Note).filter(run=run, kind=Note.Kind.KEPT, data__has_key="record")


def drop_traces(cause: str, kept: Collection[Kept], **_: Any) -> None:
    """Receiver: drop an undone run's held rows and checkpoint, and list in its report what was kept."""
    if (run := _run_of(cause)) is None:
        return
    held.leave(run)
    db.rows_of(Checkpoint).filter(run=run).delete()
    _kept_notes(run).delete()
    rows = ((run.pk, Note.Kind.KEPT.value, k.file, k.number, "", json.dumps(k.dump())) for k in kept)
    db.copy(Note._meta.db_table, ("run_id", "kind", "file", "number", "cells", "data"), rows)
    transaction.on_commit(partial(signals.undone.send, Run, run=run, kept=list(kept)), db.alias())


def through_defaults(cause: str, field: Any, **_: Any) -> Values:
    """Receiver: the ``through_defaults`` of the run's link, so that undo does not take them for edits."""
    from importer.runs.arguments import resource_of  # slow to import, and every process loads this module

    run = _run_of(cause)
    with suppress(Refused):
        if run:
            for link in resource_of(run).fields.values():
                if link.attribute == field.name and hasattr(link, "through_defaults"):
                    return dict(link.through_defaults)
    return {}

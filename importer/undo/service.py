"""Undoing a run, in one transaction under the lock."""

from collections import Counter

from django.db import models, transaction
from django.db.models.functions import Now

from importer.models import Run
from importer.undo import report
from importer.undo.batches import batches
from importer.undo.report import Kept, Undone
from importer.undo.reversing import take_back
from importer.undo.traces import clear_traces
from importer.undo.work import Work, models_of, works_of
from linking import db, index, lock, review
from linking.errors import Refused
from linking.history import journal
from linking.jobs import is_stalled
from linking.merging.steps import checked


def undo_import(run: Run | int, *, by: str = "", dry_run: bool = False, again: bool = False) -> Undone:
    """Delete what a run created and restore what it changed, or raise ``Refused`` and change nothing::

        undone = undo_import(run, by="mei")
        for kept in undone.kept:
            print(kept)  # crm.Contact 7: city was edited since the import

    A dry run does the same work and rolls it back. ``again`` retries what an earlier undo has kept.
    """
    number = run.pk if isinstance(run, Run) else run

    def work() -> tuple[Undone, list[Work]]:
        with transaction.atomic(db.alias()):
            locked = _undoable(db.rows_of(Run).select_for_update(no_key=True), number, again)
            result = _undo(locked, by, dry_run)
            transaction.set_rollback(dry_run, db.alias())
        return result

    _undoable(db.rows_of(Run), number, again)  # a live run may hold the lock for long
    undone, works = lock.write(f"the undo of run {number}", work)
    if not dry_run:
        if review.open_questions().filter(entity__in=[work.entity.label for work in works]).exists():
            undone.released = review.sweep_after(f"the undo of run {number}", *(w.entity for w in works))
        if isinstance(run, Run):
            run.refresh_from_db()
    return undone


def obstacle(run: Run, *, again: bool = False) -> str:
    """Why the run cannot be undone, or nothing if it can."""
    if run.undone_at and not (again and report.kept_notes().filter(run=run).exists()):
        return f"Run {run.pk} was undone already."
    if run.pruned_at:
        return f"Run {run.pk} can no longer be undone: its journal was pruned."
    if run.dry_run or run.state == Run.State.DRAFT:
        return f"Run {run.pk} is only a {'preview' if run.dry_run else 'draft'}, and has stored nothing."
    if run.rolled_back:
        return f"Run {run.pk} was rolled back, and has stored nothing."
    if run.state == Run.State.RUNNING and not is_stalled(run):
        return f"Run {run.pk} is still running. Cancel it, or wait for its end."
    return ""


def needs(run: Run) -> set[tuple[type[models.Model], str]]:
    """What undoing the run may do to which model: ``delete`` what it created, ``change`` what it changed."""
    found = models_of(run)
    pages = journal.pages_of(run.cause).filter(entity__in=found).values_list("entity", "kind")
    return {(found[label], "delete" if kind == "created" else "change") for label, kind in pages.distinct()}


def _undoable(runs: models.QuerySet[Run], number: int, again: bool) -> Run:
    run = runs.filter(pk=number).first()
    if run is None:
        raise Refused(f"There is no run {number}.")
    if reason := obstacle(run, again=again):
        raise Refused(reason)
    return run


def _undo(run: Run, by: str, dry_run: bool) -> tuple[Undone, list[Work]]:
    works = works_of(run, report.left_by(report.load_kept(run)) if run.undone_at else None)
    for work in works:
        index.sync(work.entity)
    with checked("undo"):
        take_back(run, works, quietly=dry_run)
    undone = _summary(run, works)
    clear_traces(run, works, undone)
    report.save_kept(run, undone.kept)
    db.rows_of(Run).filter(pk=run.pk).update(
        state=Run.State.UNDONE, undone_at=Now(), undone_by=by, worker=None, stage="", progress=0
    )
    return undone, works


def _summary(run: Run, works: list[Work]) -> Undone:
    undone = Undone(run.pk, kept=[kept for work in works for kept in _kept(work)])
    undone.kept.sort(key=lambda kept: (kept.file, kept.number))
    for work in works:
        undone.deleted += Counter({work.label: work.deleted})
        undone.restored += Counter({work.label: len(work.restored)})
    if undone.deleted or undone.restored:
        later = db.rows_of(Run).filter(pk__gt=run.pk, entity=run.entity, scope=run.scope, unchanged__gt=0)
        standing = later.filter(undone_at=None, rolled_back=False).order_by("pk")
        undone.later_runs = list(standing.values_list("pk", flat=True))
    return undone


def _kept(work: Work) -> list[Kept]:
    found = batches(work, {pk for pk, _ in work.kept})
    origins = {pk: net.origin for batch in found for pk, net in batch.nets.items()}
    return [Kept(work.label, str(pk), name, why, *origins[pk]) for (pk, name), why in work.kept.items()]

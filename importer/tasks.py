"""The import pages' background work."""

from contextlib import suppress
from typing import Any

from django.apps import apps
from import_export.signals import post_import

from importer import undo
from importer.access import Access
from importer.models import REHEARSAL, UNDO, Run
from importer.runs import drafts, execute
from linking import db, jobs, review, tasks
from linking.errors import Refused
from linking.models import BackgroundJob

MOST_KEPT = 50  # listed before an undo


def enqueue(run: Run) -> None:
    tasks.enqueue(work, run)


def enqueue_undo(run: Run, by: str, who: dict[str, str]) -> None:
    """``who`` describes the person who asks, for ``Access.of``."""
    tasks.enqueue(undo_run, tasks.queue(UNDO, run.pk, by=by, who=who))


def enqueue_rehearsal(run: Run) -> None:
    tasks.enqueue(check_undo, tasks.queue(REHEARSAL, run.pk))


@tasks.task
def work(number: int, revivals: int = 0) -> None:
    """Sample, preview or import, as the run requires."""
    run = tasks.take(Run, number, work, revivals)
    with suppress(Refused):  # it is noted on the run
        if run is None or not _is_allowed(run):
            return
        if drafts.needs_sample(run):
            drafts.take_sample(run)
        elif execute(run) and not run.rolled_back:
            post_import.send(sender=None, model=apps.get_model(run.entity))


watch = work  # a task queue may still hold this name from release 0.1.0


def _is_allowed(run: Run) -> bool:
    """Fail the run, and return False, if its user has lost the permission while it waited."""
    try:
        Access.of(run).check()
    except Exception:
        if jobs.claim(run):
            with jobs.noting_failure(run):
                raise
        return False
    return True


@tasks.background_task
def undo_run(job: BackgroundJob, heartbeat: jobs.Heartbeat) -> None:
    """An undo is one transaction, so a worker that died has done all of it or nothing."""
    run = db.rows_of(Run).get(pk=job.subject)
    if run.undone_at:
        review.sweep()
    else:
        Access.of(run, job.arguments["who"]).check()
        undo.undo_import(run, by=job.arguments["by"])
    jobs.background(REHEARSAL, [run.pk]).delete()


@tasks.background_task
def check_undo(job: BackgroundJob, heartbeat: jobs.Heartbeat) -> dict[str, Any]:
    """Find out what an undo would keep and settle, and change nothing."""
    undone = undo.undo_import(int(job.subject), dry_run=True)
    first = [one.dump() | {"number": one.number} for one in undone.kept[:MOST_KEPT]]
    return {"count": len(undone.kept), "first": first, "needless": undone.needless}

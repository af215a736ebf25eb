"""The admin's background work. A task may be delivered twice: the run's claim lets only one through."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import django
from django.apps import apps
from django.db import transaction
from django.utils import timezone
from import_export.signals import post_import

from importer import undo
from importer.access import Access
from importer.conf import setting
from importer.models import REHEARSAL, UNDO, Run
from importer.runs import control, drafts, execution
from importer.undo.report import describe_kept
from linking import chores, db
from linking.errors import Refused

if TYPE_CHECKING or django.VERSION < (6, 0):
    from django_tasks import task
else:
    from django.tasks import task

State = Run.State

MOST_REVIVALS = 3  # it may be the file that kills its workers
MOST_KEPT = 50  # listed before an undo


def enqueue(run: Run) -> None:
    """Hand a queued run to a worker, once the request's transaction has committed."""
    _on_commit(lambda: work.enqueue(run.pk))


def enqueue_undo(run: Run, by: str, who: dict[str, str]) -> None:
    """``who`` describes the person who asks, for ``Access.of``."""
    chores.note(UNDO, [run.pk])
    _on_commit(lambda: take_back.enqueue(run.pk, by, who))


def enqueue_rehearsal(run: Run) -> None:
    chores.note(REHEARSAL, [run.pk])
    _on_commit(lambda: rehearse_undo.enqueue(run.pk))


def _on_commit(action: Callable[[], Any]) -> None:
    transaction.on_commit(action, db.alias())


@task()
def work(number: int, revivals: int = 0) -> None:
    """Sample, preview or import, as the run requires."""
    run = db.rows_of(Run).filter(pk=number).first()
    if run is None:
        return
    _watch_later(number, revivals)
    with suppress(Refused):  # it is noted on the run
        if not _is_allowed(run):
            return
        if drafts.needs_sample(run):
            drafts.take_sample(run)
        elif execution.execute(run) and not run.rolled_back:
            post_import.send(sender=None, model=apps.get_model(run.entity))


def _is_allowed(run: Run) -> bool:
    """A permission may have been withdrawn while the run waited."""
    try:
        Access.of(run).check()
    except Exception:
        if control.claim(run):
            with execution.noting_failure(run):
                raise
        return False
    return True


@task()
def watch(number: int, revivals: int) -> None:
    """Outlives the worker that queued it, and resumes the run if that worker has died."""
    run = db.rows_of(Run).filter(pk=number, state__in=[State.QUEUED, State.RUNNING]).first()
    if run and (run.state == State.QUEUED or control.is_stalled(run)):
        work.call(number, revivals + 1)
    elif run:
        _watch_later(number, revivals)


def _watch_later(number: int, revivals: int) -> None:
    if watch.get_backend().supports_defer and revivals < MOST_REVIVALS:
        later = timezone.now() + timedelta(seconds=setting("STALLED_AFTER"))
        watch.using(run_after=later).enqueue(number, revivals)


@task()
def take_back(number: int, by: str, who: dict[str, str]) -> None:
    """An undo is one transaction, so one whose worker dies has changed nothing."""
    if chores.find(UNDO, [number]).filter(error="").exists():
        with chores.doing(UNDO, number):
            if run := db.rows_of(Run).filter(pk=number).first():
                Access.of(run, who).check()
            undo.undo_import(number, by=by)
            chores.find(REHEARSAL, [number]).delete()


@task()
def rehearse_undo(number: int) -> None:
    """Find out what an undo would keep, and change nothing."""
    with chores.doing(REHEARSAL, number) as chore:
        kept = undo.undo_import(number, dry_run=True).kept
        first = [describe_kept(one) | {"number": one.number} for one in kept[:MOST_KEPT]]
        chore.update(result={"count": len(kept), "first": first})

"""A run's state, as several workers and people see and change it."""

from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from typing import Any
from uuid import uuid4

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from importer.conf import setting
from importer.models import Run, Source
from linking import db, lock
from linking.errors import Refused

State = Run.State


class Stopped(Refused):
    """The run ends here. The chunks before are stored."""


def stalled() -> Q:
    """By the database's clock, which all hosts share."""
    return Q(state=State.RUNNING, heartbeat_at__lt=Now() - timedelta(seconds=setting("STALLED_AFTER")))


def _unattended(run: Run) -> QuerySet[Run]:
    return row_of(run).filter(Q(state=State.QUEUED) | stalled())


def is_stalled(run: Run) -> bool:
    return row_of(run).filter(stalled()).exists()


def claim(run: Run) -> bool:
    """Become the run's one worker, if it waits for one or its worker has died."""
    worker = uuid4()
    if not change(_unattended(run), state=State.RUNNING, worker=worker, heartbeat_at=Now(), error=""):
        return False
    run.refresh_from_db()
    run.worker = worker
    return True


def check_still_ours(run: Run) -> None:
    """Raises ``Stopped`` if its worker should not begin another chunk."""
    cancelled = while_ours(run).values_list("cancel_requested", flat=True).first()
    if cancelled is None:
        raise _lost(run)
    if cancelled:
        raise Stopped(f"Run {run.pk} was cancelled.")


def keep_until_commit(run: Run) -> None:
    """Whoever takes the run over comes before this, and we roll back, or after the commit, and sees it."""
    if not while_ours(run).select_for_update(no_key=True).exists():
        raise _lost(run)


def _lost(run: Run) -> Stopped:
    return Stopped(f"Run {run.pk} was taken over, cancelled or undone.")


def cancel(run: Run) -> None:
    """A run that is being worked on stops after its present chunk."""
    error = f"Run {run.pk} was cancelled."
    if not change(_unattended(run), state=State.STOPPED, worker=None, finished_at=Now(), error=error):
        change(row_of(run).filter(state=State.RUNNING), cancel_requested=True)


def requeue(run: Run) -> bool:
    """Let a worker take up a run from its checkpoint, if it is stopped, failed or stalled.

    False also for a run without uploads, such as a command's: repeating the command finishes that.
    """
    return change(_resumable(run), state=State.QUEUED, worker=None, cancel_requested=False, finished_at=None)


def is_resumable(run: Run) -> bool:
    return _resumable(run).exists()


def _resumable(run: Run) -> QuerySet[Run]:
    ended = Q(state__in=[State.STOPPED, State.FAILED], rolled_back=False) | stalled()
    lacks_file = Exists(Source.objects.filter(run=OuterRef("pk"), upload=""))
    return row_of(run).filter(ended, ~lacks_file, pruned_at=None)


def change(runs: QuerySet[Run], **values: Any) -> bool:
    with changing():
        return bool(runs.update(**values))


def changing() -> AbstractContextManager[Any]:
    """Where the database's default is REPEATABLE READ, a bare UPDATE fails if it meets a heartbeat."""
    return nullcontext() if db.is_in_transaction() else lock.read_committed()


def row_of(run: Run) -> QuerySet[Run]:
    return db.rows_of(Run).filter(pk=run.pk)


def while_ours(run: Run) -> QuerySet[Run]:
    return row_of(run).filter(state=State.RUNNING, worker=run.worker)

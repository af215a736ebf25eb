"""A run's state, as several workers and people see and change it."""

from datetime import timedelta
from uuid import uuid4

from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from importer.conf import setting
from importer.models import Run
from linking import db
from linking.errors import Refused

State = Run.State


class Stopped(Refused):
    """The run ends here. The chunks before are stored."""


def stalled() -> Q:
    """By the database's clock, which all hosts share."""
    return Q(state=State.RUNNING, heartbeat_at__lt=Now() - timedelta(seconds=setting("STALLED_AFTER")))


def is_stalled(run: Run) -> bool:
    return row_of(run).filter(stalled()).exists()


def claim(run: Run) -> bool:
    """Become the run's one worker, if it waits for one or its worker has died."""
    free = row_of(run).filter(Q(state=State.QUEUED) | stalled())
    worker = uuid4()
    if not free.update(state=State.RUNNING, worker=worker, heartbeat_at=Now(), error=""):
        return False
    run.refresh_from_db()
    run.worker = worker
    return True


def check_still_ours(run: Run) -> None:
    """Under the write lock, so two workers can never both commit a chunk."""
    cancelled = while_ours(run).values_list("cancel_requested", flat=True).first()
    if cancelled is None:
        raise Stopped(f"Run {run.pk} was taken over or undone.")
    if cancelled:
        raise Stopped(f"Run {run.pk} was cancelled.")


def cancel(run: Run) -> None:
    """A run that is being worked on stops after its present chunk."""
    idle = row_of(run).filter(Q(state=State.QUEUED) | stalled())
    if not idle.update(
        state=State.STOPPED, worker=None, finished_at=Now(), error=f"Run {run.pk} was cancelled."
    ):
        row_of(run).filter(state=State.RUNNING).update(cancel_requested=True)


def requeue(run: Run) -> bool:
    """Let a worker take up a stopped, failed or stalled run from its checkpoint. False if it is none."""
    ended = row_of(run).filter(Q(state__in=[State.STOPPED, State.FAILED], rolled_back=False) | stalled())
    return bool(
        ended.filter(pruned_at=None).update(
            state=State.QUEUED, worker=None, cancel_requested=False, finished_at=None
        )
    )


def row_of(run: Run) -> QuerySet[Run]:
    return db.rows_of(Run).filter(pk=run.pk)


def while_ours(run: Run) -> QuerySet[Run]:
    return row_of(run).filter(state=State.RUNNING, worker=run.worker)

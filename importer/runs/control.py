"""A run's state. It changes like any job's, and a run that has its files can also be queued again."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from importer.models import Run, Source
from linking.jobs import (
    Heartbeat,
    Stopped,
    cancel,
    change,
    check_still_ours,
    claim,
    end,
    is_stalled,
    keep_until_commit,
    noting_failure,
    reconnect,
    row_of,
    state_after,
)

__all__ = [
    "Heartbeat",
    "Stopped",
    "cancel",
    "change",
    "check_still_ours",
    "claim",
    "end",
    "is_resumable",
    "is_stalled",
    "keep_until_commit",
    "noting_failure",
    "reconnect",
    "requeue",
    "row_of",
    "state_after",
]

State = Run.State


def requeue(run: Run) -> bool:
    """Let a worker take up a run from its checkpoint, if it is stopped, failed or stalled.

    False also for a run without uploads, such as a command's: repeating the command finishes that.
    """
    return change(_resumable(run), state=State.QUEUED, worker=None, cancel_requested=False, finished_at=None)


def is_resumable(run: Run) -> bool:
    return _resumable(run).exists()


def _resumable(run: Run) -> QuerySet[Run]:
    ended = Q(state__in=[State.STOPPED, State.FAILED], rolled_back=False) | Run.stalled()
    lacks_file = Exists(Source.objects.filter(run=OuterRef("pk"), upload=""))
    return row_of(run).filter(ended, ~lacks_file, pruned_at=None)

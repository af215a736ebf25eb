"""The state of a job, as several workers and people see and change it.

A job is queued, claimed by one worker, and ends as done, stopped or failed. One whose heartbeat has
ceased is *stalled*, and another worker may claim it::

    if claim(job):
        with Heartbeat(job), noting_failure(job):
            ...
            end(job, State.DONE)
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, Self
from uuid import uuid4

from django.db import Error
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from linking import db, lock
from linking.errors import Refused
from linking.failures import describe_error, is_interrupt
from linking.languages import in_english
from linking.messages import message_of, msg, verbatim
from linking.models import BackgroundJob, Job
from linking.sealing import SecretDict, SecretText
from linking.words import storable

State = Job.State


class Stopped(Refused):
    """The job ends here. What it has committed is stored."""


def background(kind: str, subjects: Iterable[Any] | None = None) -> QuerySet[BackgroundJob]:
    """The background jobs of a kind, each with ``is_stalled``."""
    found: QuerySet[Any] = db.rows_of(BackgroundJob).filter(kind=kind)
    found = found.annotate(is_stalled=BackgroundJob.stalled())
    return found if subjects is None else db.filter_in(found, "subject", map(str, subjects))


def row_of(job: Job) -> QuerySet[Any]:
    return db.rows_of(type(job)).filter(pk=job.pk)


def while_ours(job: Job) -> QuerySet[Any]:
    """A queryset of the job's row, which is empty once this worker no longer has the job."""
    return row_of(job).filter(state=State.RUNNING, worker=job.worker)


def unattended(job: Job) -> QuerySet[Any]:
    """A queryset of the job's row, which is empty unless the job is queued or stalled."""
    return row_of(job).filter(Q(state=State.QUEUED) | job.stalled())


def is_stalled(job: Job) -> bool:
    return row_of(job).filter(job.stalled()).exists()


def claim(job: Job) -> bool:
    """Become the job's one worker. False if another has it, or it is over."""
    worker = uuid4()
    running = {"state": State.RUNNING, "worker": worker, "heartbeat_at": Now()}
    if not change(unattended(job), **running, **error_fields(job, "")):
        return False
    job.refresh_from_db()
    job.worker = worker
    return True


def check_still_ours(job: Job) -> None:
    """Raises ``Stopped`` if its worker should not begin another step."""
    is_cancelled = while_ours(job).values_list("cancel_requested", flat=True).first()
    if is_cancelled is None:
        raise _lost(job)
    if is_cancelled:
        raise cancelled(job)


def keep_until_commit(job: Job) -> None:
    """Lock the job until this transaction commits, or raise ``Stopped`` if another worker has taken it."""
    if not while_ours(job).select_for_update(no_key=True).exists():
        raise _lost(job)


def cancelled(job: Job) -> Stopped:
    return Stopped(msg("%(job)s was cancelled.", job=job.title))


def _lost(job: Job) -> Stopped:
    return Stopped(msg("%(job)s was taken over, cancelled or undone.", job=job.title))


def cancel(job: Job) -> None:
    """Stop a waiting job now, and a running one after its present step."""
    error = error_fields(job, message_of(cancelled(job)))
    if not change(unattended(job), state=State.STOPPED, worker=None, finished_at=Now(), **error):
        change(row_of(job).filter(state=State.RUNNING), cancel_requested=True)


def end(job: Job, state: str, error: str = "") -> None:
    """Does nothing if the job has been taken over."""
    values = {"state": state, "finished_at": Now(), "stage": "", "progress": 0, **error_fields(job, error)}
    with _changing():
        if while_ours(job).update(**values) and state == State.DONE:
            job.clean_up()


def error_fields(job: Job, error: str) -> dict[str, Any]:
    """Its English text, and the message from which readers get theirs. Either may quote a secret cell."""
    text, data = storable(in_english(error)), verbatim(error).dump() if error else None
    if data and job.has_secrets:
        return {"error": SecretText(text), "error_code": SecretDict(data)}
    return {"error": text, "error_code": data}


@contextmanager
def noting_failure(job: Job) -> Iterator[None]:
    """An error ends the job, and is raised."""
    nested = db.is_in_transaction()
    try:
        yield
    except BaseException as error:
        with suppress(Error):  # with the database gone, the job shows as stalled
            if not nested:
                reconnect()
            end(job, state_after(error), describe_error(error))
        raise


def state_after(error: BaseException) -> str:
    return State.STOPPED if isinstance(error, Stopped) or is_interrupt(error) else State.FAILED


def reconnect() -> None:
    """Open a new connection. An interrupt may have left the old one in the middle of a statement."""
    _disconnect()
    with db.connection().wrap_database_errors:
        db.connection().connect()


def _disconnect() -> None:
    with suppress(Error):
        db.connection().close()


def change(jobs: QuerySet[Any], **values: Any) -> bool:
    with _changing():
        return bool(jobs.update(**values))


def _changing() -> AbstractContextManager[Any]:
    """READ COMMITTED, since under REPEATABLE READ an UPDATE fails if it meets a heartbeat."""
    return nullcontext() if db.is_in_transaction() else lock.read_committed()


class Heartbeat:
    """Shows that a job's worker is alive, and stores the ``stage`` and ``share`` that the worker sets.

    It beats from a thread with its own connection, so that it shows while a long transaction is open.
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        self.stage, self.share = "reading", 0.0
        self.cancelled = False
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._beat, args=[db.schema()], daemon=True)

    def __enter__(self) -> Self:
        # Inside a caller's transaction the job's row is locked or unseen, and nobody could watch it anyway.
        if not db.is_in_transaction():
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        if self._thread.is_alive():
            self._thread.join()

    def _beat(self, schema: str | None) -> None:
        if schema:
            db.connection().set_schema(schema)  # type: ignore[attr-defined]
        while not self._over.wait(min(1, self.job.stalled_after() / 4)):
            try:
                # One bare statement: a host that froze in a transaction would keep the job's row locked.
                while_ours(self.job).update(heartbeat_at=Now(), stage=self.stage, progress=self.share)
                self.cancelled = while_ours(self.job).filter(cancel_requested=True).exists()
            except Error:  # a beat is missed; if the fault lasts, the worker meets it and reports it
                _disconnect()
        _disconnect()

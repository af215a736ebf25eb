"""Handing jobs to Django's task workers, and the review pages' own jobs.

A task may be delivered twice: the job's claim lets only one through.
"""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial, wraps
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import django
from django.db import transaction
from django.utils import timezone

from linking import db, jobs, permissions, review, suggestions
from linking.conf import setting
from linking.entities import Entity, registry
from linking.errors import Refused
from linking.failures import is_interrupt
from linking.messages import message_of, msg
from linking.models import BackgroundJob, Job, MergeBatch, Question
from linking.suggestions import batches

if TYPE_CHECKING or django.VERSION < (6, 0):
    import django_tasks
else:
    from django import tasks as django_tasks

logger = logging.getLogger("linking")

MOST_REVIVALS = 3  # it may be the job that kills its workers


def task(work: Callable[[int, int], None]) -> Any:
    """The task for a function of a job's id and its revivals. It runs in the schema that asked for it."""

    @wraps(work)
    def in_schema(number: int, revivals: int = 0, schema: str | None = None) -> None:
        with db.in_schema(schema):
            work(number, revivals)

    queues = django_tasks.default_task_backend.queues
    queue_name = setting("QUEUE") or ("default" if "default" in queues else min(queues, default="default"))
    return django_tasks.task(queue_name=queue_name)(in_schema)


def _enqueuer(its_task: Any, *arguments: int) -> Callable[[], Any]:
    """A function that enqueues the task for the present schema. Nothing else may call ``enqueue`` on one."""
    return partial(its_task.enqueue, *arguments, **({"schema": db.schema()} if db.schema() else {}))


def take(model: type[Job], number: int, this: Any, revivals: int) -> Any:
    """The job for the task ``this`` to claim, or None if it is over or has a live worker.

    While the job is not over, the task is queued again for later. That copy outlives a worker that
    dies, and resumes the job.
    """
    job = db.rows_of(model).filter(pk=number, state__in=Job.ACTIVE).first()
    if job is None:
        return None
    is_free = jobs.unattended(job).exists()
    if this.get_backend().supports_defer and revivals + is_free <= MOST_REVIVALS:
        later = timezone.now() + timedelta(seconds=job.stalled_after())
        _enqueuer(this.using(run_after=later), number, revivals + is_free)()
    return job if is_free else None


def background_task(work: Callable[[BackgroundJob, jobs.Heartbeat], Any]) -> Any:
    """Makes the task for a kind of ``BackgroundJob``.

    ``work`` must be safe to repeat after any interruption. What it returns is the job's ``result``.
    """

    @wraps(work)
    def perform(number: int, revivals: int = 0) -> None:
        job = take(BackgroundJob, number, this, revivals)
        if job and jobs.claim(job):
            with suppress(Refused), jobs.Heartbeat(job) as heartbeat, jobs.noting_failure(job), _logged(job):
                if (result := work(job, heartbeat)) is not None:
                    jobs.change(jobs.while_ours(job), result=result)
                jobs.end(job, Job.State.DONE)

    this = task(perform)
    return this


@contextmanager
def _logged(job: BackgroundJob) -> Iterator[None]:
    """Log an unexpected error and raise ``Refused`` for it, so that no page shows its details."""
    try:
        yield
    except Exception as error:
        if isinstance(error, Refused) or is_interrupt(error):
            raise
        logger.exception("The background job '%s' failed.", job)
        raise Refused(msg("Something unexpected went wrong. The site's log has the details.")) from error


def queue(kind: str, subject: Any, **arguments: Any) -> BackgroundJob:
    """Store a job, for its task to be enqueued. It replaces an earlier one, and takes it from its worker."""
    [job] = db.rows_of(BackgroundJob).bulk_create(
        [BackgroundJob(kind=kind, subject=str(subject), arguments=arguments)],
        update_conflicts=True,
        unique_fields=["kind", "subject"],
        update_fields=[field.name for field in BackgroundJob._meta.fields if not field.primary_key],
    )
    return job  # type: ignore[no-any-return]


def enqueue(its_task: Any, job: Job) -> None:
    """Hand a queued job to a worker, once the present transaction has committed."""
    transaction.on_commit(_enqueuer(its_task, job.pk), db.alias())


def has_workers() -> bool:
    """False with the immediate backend, which does a task's work in the request that asks for it."""
    return bool(scan.get_backend().supports_defer)


@background_task
def answer(job: BackgroundJob, heartbeat: jobs.Heartbeat) -> None:
    """Answer many questions. One that fails is stored as a failed job, and does not stop the others."""
    questions, how = job.arguments["questions"], job.arguments["how"]
    size = setting("ANSWERS_AT_ONCE")
    for done in range(0, len(questions), size):
        heartbeat.share = done / len(questions)
        permissions.check_asker(job.arguments)
        _answer_some(job, questions[done : done + size], how)
    request_sweep_for_missing()


def _answer_some(job: BackgroundJob, questions: list[int], how: dict[str, Any]) -> None:
    """Answer the questions together. If that is refused, try each half."""
    ids = list(review.open_questions().filter(pk__in=questions).order_by("pk").values_list("pk", flat=True))
    if not ids:
        return
    jobs.check_still_ours(job)
    try:
        with _logged(job):
            review.answer_all(ids, **how)
    except Refused as error:
        if len(ids) > 1:
            _answer_some(job, ids[: len(ids) // 2], how)
            _answer_some(job, ids[len(ids) // 2 :], how)
        else:
            failed = queue(job.kind, ids[0], questions=ids)
            fields = jobs.error_fields(failed, message_of(error))
            jobs.change(jobs.row_of(failed), state=Job.State.FAILED, **fields)


@background_task
def scan(job: BackgroundJob, heartbeat: jobs.Heartbeat) -> None:
    suggestions.refresh(registry[job.subject].model)


@background_task
def batch_step(job: BackgroundJob, heartbeat: jobs.Heartbeat) -> Any:
    """Plans, merges or unmerges a batch, as its state says. The result is what an unmerge has kept."""
    batch, by = batches.numbered(int(job.subject)), job.arguments["by"]
    permissions.check_asker(job.arguments)

    def progress(share: float) -> None:
        heartbeat.share = share
        jobs.check_still_ours(job)

    if batch.state == batch.State.PLANNING:
        batches.plan(batch, progress)
    elif batch.state == batch.State.MERGING:
        batches.merge(batch, by=by, progress=progress)
    elif batch.state == batch.State.UNMERGING:
        return batches.count_kept(batches.unmerge(batch, by=by, progress=progress)) or None
    return None


@background_task
def sweep(job: BackgroundJob, heartbeat: jobs.Heartbeat) -> None:
    review.sweep()


def request_answers(questions: list[int], asker: Mapping[str, Any] = {}, **how: Any) -> None:
    """``asker`` is from ``permissions.asker``. ``how`` has the arguments of ``review.answer``, as JSON."""
    forget_answers(questions)
    _request(answer, BackgroundJob.ANSWER, uuid4(), questions=questions, how=how, **asker)


def answer_jobs() -> dict[int, BackgroundJob]:
    """By question, the job that is answering it or has failed to."""
    found = jobs.background(BackgroundJob.ANSWER).order_by("pk")
    return {question: job for job in found for question in job.arguments["questions"]}


def forget_answers(questions: Collection[int]) -> None:
    """Take the questions out of failed and stalled jobs, since they are being answered again."""
    for job in jobs.background(BackgroundJob.ANSWER):
        if not job.is_under_way:
            others = review.open_questions().filter(pk__in=set(job.arguments["questions"]) - set(questions))
            if left := sorted(others.values_list("pk", flat=True)):
                jobs.change(jobs.row_of(job), arguments=job.arguments | {"questions": left})
            else:
                jobs.row_of(job).delete()


def request_scan(entity: Entity) -> None:
    _request_once(scan, BackgroundJob.SCAN, entity.label)


def request_batch_step(batch: MergeBatch, by: str, asker: Mapping[str, Any]) -> None:
    """``asker`` is from ``permissions.asker``."""
    _request(batch_step, BackgroundJob.BATCH, batch.pk, by=by, **asker)


def request_sweep(*, always: bool = False) -> None:
    """With no open question it is skipped, unless ``always``: rows may still wait for closed ones."""
    if always or review.open_questions().exists():
        _request_once(sweep, BackgroundJob.SWEEP, "")


def request_sweep_for_missing() -> None:
    """After an answer: a record that it has created may be the one that another question misses."""
    if review.open_questions().filter(kind=Question.Kind.MISSING).exists():
        request_sweep(always=True)


def _request_once(its_task: Any, kind: str, subject: str) -> None:
    """Queue the job unless one is waiting. One that has started may have missed the change."""
    if not any(job.is_waiting for job in jobs.background(kind, [subject])):
        _request(its_task, kind, subject)


def _request(its_task: Any, kind: str, subject: Any, **arguments: Any) -> None:
    """Store a job and enqueue its task at once."""
    _enqueuer(its_task, queue(kind, subject, **arguments).pk)()

"""Work that is too long for a request. A ``Chore`` tells the pages how it stands."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import django
from django.db.models import QuerySet
from django.utils import timezone

from linking import db, review, suggestions
from linking.entities import Entity, registry
from linking.errors import Refused
from linking.models import Chore, Question

if TYPE_CHECKING or django.VERSION < (6, 0):
    from django_tasks import task
else:
    from django.tasks import task

logger = logging.getLogger("linking")

Kind = Chore.Kind


@task()
def give_answers(questions: list[int], action: str, choice: dict[str, Any], by: str) -> None:
    """Each question stands or fails by itself."""
    chores(Kind.ANSWER, questions).update(started_at=timezone.now())
    for question in questions:
        with _doing(Kind.ANSWER, question):
            if review.open_questions().filter(pk=question).exists():
                review.answer(question, action, by=by, **choice)
    if review.open_questions().filter(kind=Question.Kind.MISSING).exists():
        request_sweep()  # a new record may be the one that another question misses


@task()
def scan_for_duplicates(label: str) -> None:
    with _doing(Kind.SCAN, label):
        suggestions.refresh(registry[label].model)


@task()
def sweep_questions() -> None:
    with _doing(Kind.SWEEP, ""):
        review.sweep()


def request_answers(questions: list[int], action: str, choice: dict[str, Any], by: str) -> None:
    _note(Kind.ANSWER, questions)
    give_answers.enqueue(questions, action, choice, by)


def request_scan(entity: Entity) -> None:
    if not _is_queued(Kind.SCAN, entity.label):
        _note(Kind.SCAN, [entity.label])
        scan_for_duplicates.enqueue(entity.label)


def request_sweep() -> None:
    """One that has started already may have missed the change, so another follows it."""
    if review.open_questions().exists() and not _is_queued(Kind.SWEEP, ""):
        _note(Kind.SWEEP, [""])
        sweep_questions.enqueue()


def has_workers() -> bool:
    """False with the immediate backend, which does a task's work in the request that asks for it."""
    return bool(scan_for_duplicates.get_backend().supports_defer)


def chores(kind: str, subjects: Iterable[Any]) -> QuerySet[Chore]:
    return db.having(db.rows_of(Chore).filter(kind=kind), "subject", map(str, subjects))


def _is_queued(kind: str, subject: str) -> bool:
    return any(chore.is_under_way for chore in chores(kind, [subject]).filter(started_at=None))


def _note(kind: str, subjects: Iterable[Any]) -> None:
    db.rows_of(Chore).bulk_create(
        (Chore(kind=kind, subject=str(subject)) for subject in subjects),
        batch_size=5000,
        update_conflicts=True,
        unique_fields=["kind", "subject"],
        update_fields=["queued_at", "started_at", "error"],
    )


@contextmanager
def _doing(kind: str, subject: Any) -> Iterator[None]:
    now = timezone.now()
    chores(kind, [subject]).update(started_at=now)
    chore = chores(kind, [subject]).filter(started_at=now)  # not if it has been asked for again
    try:
        yield
    except Refused as error:
        chore.update(error=str(error))
    except Exception:
        logger.exception("The background %s %s failed.", kind, subject)
        chore.update(error="Something unexpected went wrong. The site's log has the details.")
    else:
        chore.delete()

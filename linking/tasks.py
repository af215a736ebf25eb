"""Work that is too long for a request. A ``Chore`` tells the pages how it stands."""

from typing import TYPE_CHECKING, Any

import django
from django.utils import timezone

from linking import chores, review, suggestions
from linking.entities import Entity, registry
from linking.models import Chore, Question

if TYPE_CHECKING or django.VERSION < (6, 0):
    from django_tasks import task
else:
    from django.tasks import task

Kind = Chore.Kind


@task()
def give_answers(questions: list[int], action: str, choice: dict[str, Any], by: str) -> None:
    """Each question stands or fails by itself."""
    chores.find(Kind.ANSWER, questions).update(started_at=timezone.now())
    for question in questions:
        with chores.doing(Kind.ANSWER, question):
            if review.open_questions().filter(pk=question).exists():
                review.answer(question, action, by=by, **choice)
    if review.open_questions().filter(kind=Question.Kind.MISSING).exists():
        request_sweep()  # a new record may be the one that another question misses


@task()
def scan_for_duplicates(label: str) -> None:
    with chores.doing(Kind.SCAN, label):
        suggestions.refresh(registry[label].model)


@task()
def sweep_questions() -> None:
    with chores.doing(Kind.SWEEP, ""):
        review.sweep()


def request_answers(questions: list[int], action: str, choice: dict[str, Any], by: str) -> None:
    chores.note(Kind.ANSWER, questions)
    give_answers.enqueue(questions, action, choice, by)


def request_scan(entity: Entity) -> None:
    if not chores.is_queued(Kind.SCAN, entity.label):
        chores.note(Kind.SCAN, [entity.label])
        scan_for_duplicates.enqueue(entity.label)


def request_sweep(*, always: bool = False) -> None:
    """One that has started already may have missed the change, so another follows it.

    With no open question it is skipped, unless ``always``: rows may still wait for closed ones.
    """
    if (always or review.open_questions().exists()) and not chores.is_queued(Kind.SWEEP, ""):
        chores.note(Kind.SWEEP, [""])
        sweep_questions.enqueue()


def has_workers() -> bool:
    """False with the immediate backend, which does a task's work in the request that asks for it."""
    return bool(scan_for_duplicates.get_backend().supports_defer)

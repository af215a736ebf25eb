"""Taking an answer back with all that it wrote, so that its rows wait for another."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import Signal
from django.utils import timezone

from linking import bindings, db, history, lock
from linking.causes import number_of
from linking.entities import installed_models
from linking.errors import Refused
from linking.history import auditing
from linking.history.reasons import as_clause
from linking.keyset import KeySet
from linking.messages import msg, noop
from linking.models import Alias, Answer, Binding, JournalPage, PassedOver, Question
from linking.resolving.decisions import BY_LINK, JOINED
from linking.review.questions import entity_of

WROTE = "wrote"  # in an answer's detail: the first answer that was given with it, and the ids that they wrote
TRACES = {"pages": JournalPage, "bindings": Binding, "aliases": Alias, "passed": PassedOver}

reopened = Signal()
"""Sent under the lock with ``answer``, the id that ``closed`` was sent with, and the open ``questions``.

Whoever released rows for them holds those again, or raises ``Refused``.
"""


class InTheWay(Refused):
    """The answer's records have been edited, merged or pointed at since. ``kept`` says how."""

    def __init__(self, kept: list[history.Kept]) -> None:
        super().__init__(msg("The answer cannot be taken back. %(kept)s.", kept=as_clause(kept[0])))
        self.kept = kept


@contextmanager
def noting_writes(answers: list[Answer]) -> Iterator[None]:
    """Note on the answers what the block writes. The caller holds the lock, so that is a range of ids."""
    with db.new_ids(TRACES) as spans:
        yield
    wrote = {"first": answers[0].pk, **spans}
    db.execute(
        "UPDATE linking_answer SET detail = detail || %s::jsonb WHERE id = ANY(%s)",
        [json.dumps({WROTE: wrote}), [answer.pk for answer in answers]],
    )


def given_with(answer: Answer) -> QuerySet[Answer]:
    """The answers that were carried out together with this one, itself included. Empty for an old one."""
    first = answer.detail.get(WROTE, {}).get("first", 0)
    return db.rows_of(Answer).filter(pk__gte=first, **{f"detail__{WROTE}__first": first})


def written(answer: Answer, trace: str = "pages") -> QuerySet[Any]:
    """The rows that the answer and ``given_with`` wrote to one of the ``TRACES``, by default the journal."""
    after, last = answer.detail.get(WROTE, {}).get(trace, (0, 0))
    return db.rows_of(TRACES[trace]).filter(pk__gt=after, pk__lte=last)


def forget(answers: QuerySet[Answer], by: str) -> int:
    """Withdraw these standing answers, with what is remembered because of them. Returns how many."""
    bindings.forget([one.cause for one in answers])
    installed = installed_models()
    for one in answers:
        if one.record and BY_LINK not in one.detail and one.entity in installed:
            _forget_feed_id(one)
    return answers.update(withdrawn_at=timezone.now(), withdrawn_by=by)


def _forget_feed_id(answer: Answer) -> None:
    """If the answer has led a feed's id to its record. Later runs bind an id anew, so no undo frees it."""
    keys = KeySet.of(entity_of(answer.entity), answer)
    if keys.keys and keys.keys[0].is_feed_id and (name := keys.recall(answer)[0]):
        bound = db.rows_of(Binding).filter(digest=keys.digest(0, name), record=answer.record)
        last_before = answer.detail.get(WROTE, {}).get("bindings", [0])[0]
        if not bound.filter(pk__lte=last_before).exists():
            bound.delete()


def reopen(question_id: int, *, by: str = "", quietly: bool = False) -> list[int]:
    """Take back a question's answer and what its rows wrote, and hold those rows again.

    Answers that were given together are taken back together. Returns the questions that are open again.
    Raises ``Refused``, and changes nothing, if any of it has been edited, merged or used since.
    A caller who will roll it back asks for it ``quietly``, which sends no model signals.
    """

    def work() -> list[int]:
        answer = db.rows_of(Answer).filter(question=question_id, withdrawn_at=None).order_by("pk").first()
        if answer is None:
            raise Refused(msg("Question %(question)s has no remembered answer.", question=question_id))
        if quietly:
            return _take_back(answer, by, quietly=True)
        with transaction.atomic(db.alias()):  # so that a refusal comes before any model signal
            _take_back(answer, by, quietly=True)
            transaction.set_rollback(True, db.alias())
        return _take_back(answer, by, quietly=False)

    with auditing.acting(by):
        return lock.write(f"asking question {question_id} again", work)


def check_changeable(answer: Answer) -> None:
    """Refuse the kinds of answer that can never be taken back."""
    if JOINED in answer.detail:
        raise Refused(
            msg("A join cannot be changed. Withdraw it, undo its import, and import the file again.")
        )
    if WROTE not in answer.detail:
        text = noop("This answer is too old to be changed. Withdraw it, and correct its records by hand.")
        raise Refused(msg(text))


def _take_back(answer: Answer, by: str, *, quietly: bool) -> list[int]:
    check_changeable(answer)
    answers = given_with(answer)
    questions = sorted(one.question_id for one in answers)
    forget(answers.filter(withdrawn_at=None), by)
    db.filter_in(db.rows_of(Question), "pk", questions).update(state=Question.State.OPEN)
    reopened.send(Question, answer=answer.detail[WROTE]["first"], questions=questions)
    runs = [number_of(cause, "run") or 0 for cause in written(answer).values_list("cause", flat=True)]
    waiting = _wait_for_records_again(answer)
    # Released rows write under their run's cause. Under the answer's, they can be reverted by themselves.
    for trace in TRACES:
        written(answer, trace).update(cause=answer.cause)
    db.rows_of(Binding).bulk_update(waiting, ["cause", "record"], batch_size=1000)
    if kept := history.revert(answer.cause, quietly=quietly, run=min(runs, default=0))[answer.cause].kept:
        raise InTheWay(kept)
    history.prune([answer.cause])
    return questions


def _wait_for_records_again(answer: Answer) -> list[Binding]:
    """Earlier answers may have asked for records that this one's rows have created. They ask for them anew.

    Returns their rows' bindings as they were before, unsaved.
    """
    created, waiting = defaultdict[str, list[str]](list), []
    for label, records in (
        written(answer).filter(kind=JournalPage.Kind.CREATED).values_list("entity", "records")
    ):
        created[label] += records
    asking = db.rows_of(Answer).filter(action=Answer.Action.CREATE, withdrawn_at=None)
    placed = written(answer, "bindings").filter(kind=Binding.Kind.ROW, cause__startswith="answer:")
    for label, records in created.items():
        db.filter_in(asking.filter(entity=label), "record", records).update(record="")
        found = db.filter_in(placed.filter(entity=label), "record", records).values_list("pk", "cause")
        waiting += [Binding(pk=pk, cause=cause, record="") for pk, cause in found]
    return waiting

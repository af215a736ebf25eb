"""Answering a question, and taking the answer back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from linking import bindings, db, lock
from linking.errors import Refused
from linking.keyset import KeySet
from linking.lookup import Finder
from linking.messages import msg
from linking.models import Answer, Binding, Question
from linking.resolving.decisions import BY_LINK, COUNT
from linking.review import questions
from linking.review.reopening import noting_writes
from linking.rules.matching import Cover

Action = Answer.Action

ALLOWED: dict[str, tuple[str, ...]] = {
    Question.Kind.AMBIGUOUS: (Action.RECORD, Action.CREATE, Action.DISCARD),
    Question.Kind.MISSING: (Action.RECORD, Action.CREATE, Action.DISCARD),
    Question.Kind.CONFLICT: (Action.TAKE, Action.SEPARATE, Action.DISCARD),
}


@dataclass(kw_only=True)
class Answered(questions.Released):
    answer: Answer


def answer(
    question_id: int, action: str, *, record: Any = None, takes: Mapping[str, str] | None = None, by: str = ""
) -> Answered:
    """Answer a question and import its held rows, all or nothing.

    ``record`` goes with the action ``record``. ``takes`` goes with ``take``, and names for each
    field in conflict the row to take it from, as ``7`` or ``file.csv:7``.
    """
    return answer_all([question_id], action, record=record, takes=takes, by=by)


def answer_all(
    question_ids: Sequence[int],
    action: str,
    *,
    record: Any = None,
    takes: Mapping[str, str] | None = None,
    by: str = "",
) -> Answered:
    """Give several questions one answer, all or nothing. Their rows are imported in one pass."""

    def work() -> Answered:
        asked = _open_questions(question_ids, action)
        answers = [_answer_to(question, action, by) for question in asked]
        for question, given in zip(asked, answers, strict=True):
            if action == Action.RECORD:
                given.record = str(chosen_record(question, record))
            elif action == Action.TAKE:
                given.detail = {"takes": _chosen_values(question, takes or {})}
        db.rows_of(Answer).bulk_create(answers)
        db.having(db.rows_of(Question), "pk", question_ids).update(state=Question.State.ANSWERED)
        done = Answered(answer=answers[0])
        with noting_writes(answers):
            for question, given in zip(asked, answers, strict=True):
                if question.cover == Cover.ROW and action in (Action.RECORD, Action.CREATE):
                    _bind_row(question, given)
            questions.release(list(question_ids), done, answer=done.answer.pk)
        done.answer.refresh_from_db()
        if action == Action.CREATE and done.rows["rejected"]:
            _check_created(answers, done)
        return done

    return lock.write(f"the answer to question {question_ids[0]}", work)


def _check_created(answers: list[Answer], done: Answered) -> None:
    """Refuse a ``create`` that created nothing. Remembered, it would go on rejecting rows."""
    vain = db.having(db.rows_of(Answer), "pk", [one.pk for one in answers]).filter(record="").first()
    if vain and (len(answers) > 1 or set(done.rows) == {"rejected"}):
        raise Refused(
            msg(
                "Nothing could be created, so question %(question_id)s stays open. %(kept)s",
                question_id=vain.question_id,
                kept=done.kept[0],
            )
        )


def standing_answers() -> QuerySet[Answer]:
    return db.rows_of(Answer).filter(withdrawn_at=None)


def withdraw(question_id: int, *, by: str = "") -> None:
    """Forget a question's answer, so that the next file asks again. What it imported stays."""
    given = standing_answers().filter(question_id=question_id)

    def work() -> int:
        for one in given:
            bindings.forget(one.cause)
        return given.update(withdrawn_at=timezone.now(), withdrawn_by=by)

    if not lock.write("withdrawing an answer", work):
        raise Refused(msg("Question %(question)s has no remembered answer.", question=question_id))


def _open_questions(ids: Sequence[int], action: str) -> list[Question]:
    found = db.rows_of(Question).in_bulk(ids)
    for pk in ids:
        if (question := found.get(pk)) is None:
            raise Refused(msg("There is no question %(id)s.", id=pk))
        if question.state != Question.State.OPEN:
            is_answered = question.state == Question.State.ANSWERED
            raise Refused(
                msg("Question %(id)s is answered already.", id=pk)
                if is_answered
                else msg("Question %(id)s is settled already.", id=pk)
            )
        if action not in (allowed := ALLOWED[question.kind]):
            raise Refused(
                msg(
                    "Question %(id)s (%(kind)s) takes: %(allowed)s.",
                    id=pk,
                    kind=question.get_kind_display(),
                    allowed=", ".join(allowed),
                )
            )
    questions.refresh(found.values())
    return [found[pk] for pk in ids]


def _answer_to(question: Question, action: str, by: str) -> Answer:
    topic = ("entity", "scope", "cover", "values", "keys", "anchor", "content", "candidates")
    shared = {name: getattr(question, name) for name in topic}
    given = Answer(question=question, action=action, answered_by=by, **shared)
    if action == Action.RECORD and "expected" in question.detail:
        given.detail["expected"] = question.detail["expected"]
    given.detail |= {name: question.detail[name] for name in (BY_LINK, COUNT) if name in question.detail}
    if (
        question.reason == "overwrite"
        and question.cover == Cover.ROW
        and action == Action.RECORD
        and question.keys
    ):
        # "It is that record" holds for the name, not only for the one row that raised the question.
        given.cover, given.content = Cover.REFERENCE, ""
    return given


def _bind_row(question: Question, given: Answer) -> None:
    keys = KeySet(questions.entity_of(question.entity), question.scope)
    one = bindings.Bound(
        Binding.Kind.ROW.value, keys.fingerprint(question.content), given.record, cause=given.cause
    )
    bindings.save(keys.entity, [one])


def chosen_record(question: Question, record: Any) -> Any:
    """The primary key for the id that a person gave. Refuses a missing, merged or hidden record."""
    entity = questions.entity_of(question.entity)
    pk, noun = entity.parse_pk(record), entity.model._meta.verbose_name
    finder = Finder(KeySet(entity, question.scope))
    now = finder.fetch([pk]).get(pk)
    if now is None:
        raise Refused(
            msg("There is no %(noun)s %(id)s in this scope.", noun=noun, id=record)
            if entity.scope
            else msg("There is no %(noun)s %(id)s.", noun=noun, id=record)
        )
    if now != pk:
        raise Refused(
            msg("The %(noun)s %(id)s has been merged into %(survivor)s.", noun=noun, id=record, survivor=now)
        )
    if pk in finder.found.hidden:
        raise Refused(
            msg(
                "The %(noun)s %(record)s is hidden: restore it first, or create a new one.",
                noun=noun,
                record=record,
            )
        )
    return pk


def _chosen_values(question: Question, takes: Mapping[str, str]) -> dict[str, str]:
    """Map each field to the id of the chosen value. Rows would not do: another file has other rows."""
    fields = question.detail["fields"]
    if set(takes) != set(fields):
        raise Refused(
            msg("Take a row for each field in conflict, and no other: %(fields)s.", fields=", ".join(fields))
        )
    return {name: _option_of(name, options, str(takes[name])) for name, options in fields.items()}


def _option_of(name: str, options: list[dict[str, Any]], row: str) -> str:
    def names(option: dict[str, Any]) -> list[str]:
        return [f"{file}:{number}" for file, number in option["rows"]]

    fitting = [o for o in options if row in (o["id"], *names(o), *(str(number) for _, number in o["rows"]))]
    if len(fitting) != 1:
        raise Refused(
            msg(
                "Take %(name)s from one of: %(options)s.",
                name=name,
                options=", ".join(names(option)[0] for option in options),
            )
        )
    return str(fitting[0]["id"])

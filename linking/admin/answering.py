"""Giving an answer from a page: what it needs, and whether the request or a worker does the work."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Model, Q

from linking import db, lock, review, tasks
from linking.admin import records, visible
from linking.admin.access import Viewer
from linking.admin.base import ListField, PageForm, TextField
from linking.admin.visible import holder
from linking.conf import setting
from linking.errors import Refused
from linking.languages import in_english
from linking.messages import in_quotes, msg, nmsg, verbatim
from linking.models import Answer, Question
from linking.review import wording
from linking.review.answers import ALLOWED
from linking.review.questions import STALE, entity_of, refresh, release
from linking.values import is_blank

Action = Answer.Action

QUESTIONS_IN_REQUEST = 10
MOST_NOTES = 5  # messages on what released rows left unwritten


@dataclass(frozen=True)
class Choice:
    """An answer that is yet to be given."""

    action: str
    record: Model | None = None
    takes: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return (
            msg("link to “%(record)s” (#%(id)s)", record=self.record, id=self.record.pk)
            if self.record
            else verbatim(in_english(Action(self.action).label))
        )

    @property
    def arguments(self) -> dict[str, Any]:
        return {"record": str(self.record.pk) if self.record else None, "takes": self.takes}


class AnswerForm(PageForm):
    """What a question's buttons send. A conflict adds ``take:FIELD`` for each field."""

    action = TextField()
    record = TextField()
    candidate = ListField(TextField())

    def __init__(self, viewer: Viewer, question: Question) -> None:
        super().__init__(viewer.request.POST)
        self.viewer, self.question = viewer, question
        self.conflicts = question.detail.get("fields", {}) if self["action"].data == Action.TAKE else {}
        for name, options in self.conflicts.items():
            self.fields[f"take:{name}"] = forms.ChoiceField(
                choices=[(option["id"], option["value"]) for option in options],
                error_messages=dict.fromkeys(
                    ("required", "invalid_choice"), msg("Choose a value for each field.")
                ),
            )

    def choice(self) -> Choice:
        data = self.values()
        if data["record"]:
            [record] = records.chosen(self.viewer, entity_of(self.question.entity), [data["record"]])
            return Choice(Action.RECORD, record)
        return Choice(data["action"], takes={name: data[f"take:{name}"] for name in self.conflicts})


def lacking(viewer: Viewer, questions: Collection[Question]) -> list[type[Model]]:
    """The models of the held rows that the viewer may not import."""
    models = holder().models([question.pk for question in questions])
    return [model for model in models if not (viewer.may("add", model) and viewer.may("change", model))]


def under_way() -> set[int]:
    """The questions that a background job is answering."""
    return {question for question, job in tasks.answer_jobs().items() if job.is_under_way}


def may_link(viewer: Viewer, question: Question, record: Model) -> bool:
    """A link that fills the record's blank fields changes it."""
    fields = (f for f in record._meta.concrete_fields if f.name in question.values)
    fills = any(is_blank(f.value_from_object(record)) for f in fields)
    return not fills or viewer.may("change", entity_of(question.entity).model, record)


def give(viewer: Viewer, questions: Sequence[Question], choice: Choice) -> None:
    """Answer questions that the viewer can see, and say what came of it."""
    _check(viewer, questions, choice)
    rows = visible.rows_held(db.having(db.rows_of(Question), "pk", [q.pk for q in questions]))
    if rows > setting("ROWS_IN_REQUEST") or len(questions) > QUESTIONS_IN_REQUEST:
        _hand_over(viewer, questions, choice, rows)
    else:
        _answer_now(viewer, questions, choice)


def after_merge(viewer: Viewer, label: str, merged: Collection[Any]) -> None:
    """Release the rows that waited for these records, if they are few. The caller requests a sweep."""
    about_them = Q(entity=label, candidates__has_any_keys=list(map(str, merged)))
    asked = review.open_questions().filter(about_them | Q(detail__has_key=STALE))
    ids, released = list(asked.values_list("pk", flat=True)), review.Released()

    def settle() -> None:
        refresh(asked.exclude(kind=Question.Kind.CONFLICT))
        release(ids, released)

    is_seen = visible.questions(viewer).filter(pk__in=ids).count() == len(ids)
    is_few = visible.rows_held(asked) <= setting("ROWS_IN_REQUEST")
    try:
        if ids and is_few:
            lock.write("the questions that a merge has settled", settle)
    except Refused as error:
        messages.warning(
            viewer.request, msg("The rows that wait for this merge were not imported. %(error)s", error=error)
        )
    if released.rows and is_seen:
        _report(viewer, msg("That settles what was asked about them."), released)
    elif not is_few and tasks.has_workers():
        messages.info(viewer.request, msg("The rows that this settles are being imported in the background."))


def _check(viewer: Viewer, questions: Sequence[Question], choice: Choice) -> None:
    if lacking(viewer, questions):
        raise PermissionDenied
    for question in questions:
        if choice.action not in ALLOWED[question.kind]:
            raise Refused(
                msg("That is no answer to the question about “%(name)s”.", name=wording.name_of(question))
            )
        if choice.action == Action.RECORD and choice.record is None:
            raise Refused(msg("Choose the record to link to."))
        if choice.record and not may_link(viewer, question, choice.record):
            raise PermissionDenied
    for label in {question.entity for question in questions} if choice.action == Action.CREATE else ():
        viewer.require(entity_of(label).model, "add")
    if under_way() & {question.pk for question in questions}:
        raise Refused(msg("An answer has been given already, and its rows are being imported."))


def _answer_now(viewer: Viewer, questions: Sequence[Question], choice: Choice) -> None:
    done, released = list[Question](), review.Released()
    # Rows that are linked to one record may disagree, so they are planned together.
    for some in [questions] if choice.action == Action.RECORD else [[one] for one in questions]:
        try:
            answered = review.answer_all(
                [one.pk for one in some], choice.action, by=viewer.name, **choice.arguments
            )
        except Refused as error:
            if len(some) == len(questions):
                raise
            messages.warning(
                viewer.request,
                msg("“%(name)s” is not answered. %(error)s", name=wording.name_of(some[0]), error=error),
            )
        else:
            done += some
            released.rows += answered.rows
            released.kept += answered.kept
    if done:
        tasks.forget_answers([question.pk for question in done])
        _log(viewer, done, msg("Answered: %(choice)s.", choice=str(choice)))
        _report(viewer, msg("Answered %(done)s: %(choice)s.", done=_named(done), choice=choice), released)
    if released.rows["created"] and review.open_questions().filter(kind=Question.Kind.MISSING).exists():
        tasks.request_sweep()  # a new record may be the one that another question misses


def _hand_over(viewer: Viewer, questions: Sequence[Question], choice: Choice, rows: int) -> None:
    ids = [question.pk for question in questions]
    _log(
        viewer,
        questions,
        msg("Answered, for a background task to carry out: %(choice)s.", choice=str(choice)),
    )
    tasks.request_answers(ids, action=choice.action, by=viewer.name, **choice.arguments)
    text = msg("Answered %(questions)s: %(choice)s.", questions=_named(questions), choice=choice)
    if tasks.has_workers():
        messages.info(
            viewer.request,
            nmsg(
                "%(text)s A background task sees to the %(count)s row.",
                "%(text)s A background task sees to the %(count)s rows.",
                rows,
                text=text,
            ),
        )
    elif failed := len(tasks.answer_jobs().keys() & ids):
        messages.warning(
            viewer.request,
            nmsg(
                "%(count)s answer failed. The queue says why.",
                "%(count)s answers failed. The queue says why.",
                failed,
            ),
        )
    else:
        messages.success(viewer.request, text)


def _report(viewer: Viewer, text: str, released: review.Released) -> None:
    level = messages.WARNING if released.rows["rejected"] else messages.SUCCESS
    messages.add_message(viewer.request, level, f"{text} {_outcomes(released.rows)}")
    for note in released.kept[:MOST_NOTES]:
        messages.warning(viewer.request, note)
    if more := released.kept[MOST_NOTES:]:
        messages.warning(viewer.request, msg("The import's own page lists %(count)s more.", count=len(more)))


def _outcomes(rows: Counter[str]) -> str:
    counts = [_outcome(outcome, count) for outcome, count in rows.items()]
    return f"{', '.join(counts)}." if counts else ""


def _outcome(outcome: str, count: int) -> str:
    return {
        "created": nmsg("%(count)s row created", "%(count)s rows created", count),
        "updated": nmsg("%(count)s row updated", "%(count)s rows updated", count),
        "unchanged": nmsg("%(count)s row unchanged", "%(count)s rows unchanged", count),
        "skipped": nmsg("%(count)s row skipped", "%(count)s rows skipped", count),
        "duplicate": nmsg("%(count)s row folded into another", "%(count)s rows folded into another", count),
        "held": nmsg(
            "%(count)s row held for another question", "%(count)s rows held for another question", count
        ),
        "rejected": nmsg("%(count)s row rejected", "%(count)s rows rejected", count),
    }[outcome]


def _named(questions: Sequence[Question]) -> str:
    return (
        in_quotes(wording.name_of(questions[0]))
        if len(questions) == 1
        else nmsg("%(count)s question", "%(count)s questions", len(questions))
    )


def _log(viewer: Viewer, questions: Sequence[Question], message: str) -> None:
    viewer.log(((q.pk, wording.name_of(q)) for q in questions), Question, message)

"""Giving an answer, in the request or by a worker, and saying what came of it."""

from collections.abc import Collection, Sequence
from itertools import product
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Model, Q

from linking import db, lock, review, tasks
from linking.admin import kept, records, visible
from linking.admin.access import Viewer
from linking.admin.base import TextField, choice_field, read
from linking.conf import setting
from linking.errors import Refused
from linking.languages import in_english
from linking.merging.plans import name_with_id
from linking.messages import in_quotes, msg, nmsg, verbatim
from linking.models import Answer, Question
from linking.permissions import Need
from linking.review.answers import ALLOWED
from linking.review.questions import STALE, entity_of, refresh, release
from linking.review.wording import name_of, released_lines
from linking.values import is_blank

Action = Answer.Action

QUESTIONS_IN_REQUEST = 10
MOST_NOTES = 5  # messages on what released rows left unwritten


def not_importable(viewer: Viewer, questions: Collection[Question]) -> list[type[Model]]:
    """The models of the held rows that the viewer may not import."""
    models = visible.held_rows.models([question.pk for question in questions])
    return [model for model in models if not viewer.may_all(model, "add", "change")]


def require_import(viewer: Viewer, questions: Collection[Question]) -> None:
    if not_importable(viewer, questions):
        raise PermissionDenied


def under_way() -> set[int]:
    """The questions that a background job is answering."""
    return {question for question, job in tasks.answer_jobs().items() if job.is_under_way}


def count_rows(questions: Collection[Question]) -> int:
    return visible.rows_held(
        db.filter_in(db.rows_of(Question), "pk", [question.pk for question in questions])
    )


def may_link(viewer: Viewer, question: Question, record: Model) -> bool:
    return not _fills(question, record) or viewer.may("change", entity_of(question.entity).model, record)


def _fills(question: Question, record: Model) -> bool:
    """A link that fills the record's blank fields changes it."""
    fields = (f for f in record._meta.concrete_fields if f.name in question.values)
    return any(is_blank(f.value_from_object(record)) for f in fields)


def _needs(questions: Sequence[Question], action: str, record: Model | None) -> set[Need]:
    """The permissions that this answer takes."""
    needs = set(product(("add", "change"), visible.held_rows.models([one.pk for one in questions])))
    for question in questions:
        model = entity_of(question.entity).model
        needs.add(("change" if record and _fills(question, record) else "view", model))
        needs |= {("add", model)} if action == Action.CREATE else set()
    return needs


def give(viewer: Viewer, questions: Sequence[Question]) -> None:
    """Give the posted answer to questions that the viewer can see, and say what came of it.

    The page posts a ``record`` or an ``action``, and for a conflict ``take:FIELD`` for each field.
    """
    first, (action, pk) = questions[0], read(viewer, action=TextField(), record=TextField())
    [record] = records.get_or_refuse(viewer, entity_of(first.entity), [pk]) if pk else [None]
    action = Action.RECORD if record else action
    conflicts = first.detail.get("fields", {}) if action == Action.TAKE else {}
    fields = {
        f"take:{name}": choice_field([(o["id"], "") for o in options], msg("Choose a value for each field."))
        for name, options in conflicts.items()
    }
    takes = dict(zip(conflicts, read(viewer, **fields), strict=True))
    _check(viewer, questions, action, record)
    how = {"action": action, "record": str(record.pk) if record else None, "takes": takes, "by": viewer.name}
    choice = verbatim(in_english(Action(action).label))
    if record:
        choice = msg("link to %(record)s", record=name_with_id(record))
    is_much = len(questions) > QUESTIONS_IN_REQUEST or count_rows(questions) > setting("ROWS_IN_REQUEST")
    if is_much:
        _answer_in_background(viewer, questions, how, choice, _needs(questions, action, record))
    else:
        _answer_now(viewer, questions, how, choice)


def _check(viewer: Viewer, questions: Sequence[Question], action: str, record: Model | None) -> None:
    require_import(viewer, questions)
    for question in questions:
        if action not in ALLOWED[question.kind]:
            raise Refused(msg("That is no answer to the question about “%(name)s”.", name=name_of(question)))
        if action == Action.RECORD and record is None:
            raise Refused(msg("Choose the record to link to."))
        if record and not may_link(viewer, question, record):
            raise PermissionDenied
    for label in {question.entity for question in questions} if action == Action.CREATE else ():
        viewer.require(entity_of(label).model, "add")
    if under_way() & {question.pk for question in questions}:
        raise Refused(msg("An answer has been given already, and its rows are being imported."))


def _answer_now(viewer: Viewer, questions: Sequence[Question], how: dict[str, Any], choice: str) -> None:
    done, released = list[Question](), review.Released()
    # Rows that are linked to one record may disagree, so they are planned together.
    for some in [questions] if how["record"] else [[one] for one in questions]:
        try:
            answered = review.answer_all([one.pk for one in some], **how)
        except Refused as error:
            if len(some) == len(questions):
                raise
            viewer.warn(msg("“%(name)s” is not answered. %(error)s", name=name_of(some[0]), error=error))
        else:
            done += some
            released.rows += answered.rows
            released.kept += answered.kept
    if done:
        tasks.forget_answers([question.pk for question in done])
        log(viewer, done, msg("Answered: %(choice)s.", choice=choice))
        report(viewer, _answered(done, choice), released)
    if released.rows["created"]:
        tasks.request_sweep_for_missing()


def _answer_in_background(
    viewer: Viewer, questions: Sequence[Question], how: dict[str, Any], choice: str, needs: set[Need]
) -> None:
    ids, text = [question.pk for question in questions], _answered(questions, choice)
    rows = count_rows(questions)
    log(viewer, questions, msg("Answered, for a background task to carry out: %(choice)s.", choice=choice))
    tasks.request_answers(ids, viewer.asker(needs), **how)
    if tasks.has_workers():
        text = nmsg(
            "%(text)s A background task sees to the %(count)s row.",
            "%(text)s A background task sees to the %(count)s rows.",
            rows,
            text=text,
        )
        viewer.tell(text, messages.INFO)
    elif failed := len(tasks.answer_jobs().keys() & ids):
        viewer.warn(
            nmsg(
                "%(count)s answer failed. The queue says why.",
                "%(count)s answers failed. The queue says why.",
                failed,
            )
        )
    else:
        viewer.tell(text)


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
        viewer.warn(msg("The rows that wait for this merge were not imported. %(error)s", error=error))
    if released.rows and is_seen:
        report(viewer, msg("That settles what was asked about them."), released)
    elif not is_few and tasks.has_workers():
        viewer.tell(msg("The rows that this settles are being imported in the background."), messages.INFO)


def _answered(questions: Sequence[Question], choice: str) -> str:
    many = nmsg("%(count)s question", "%(count)s questions", len(questions))
    named = many if len(questions) > 1 else in_quotes(name_of(questions[0]))
    return msg("Answered %(questions)s: %(choice)s.", questions=named, choice=choice)


def report(viewer: Viewer, text: str, released: review.Released) -> None:
    """Tell the text, and what became of the released rows."""
    level = messages.WARNING if released.rows["rejected"] else messages.SUCCESS
    viewer.tell(" ".join([text, *released_lines(released, msg("Rows"))[:1]]), level)
    for note in released.kept[:MOST_NOTES]:
        viewer.warn(kept.without_stored_values(note))
    if more := released.kept[MOST_NOTES:]:
        viewer.warn(msg("The import's own page lists %(count)s more.", count=len(more)))


def log(viewer: Viewer, questions: Sequence[Question], text: str) -> None:
    viewer.log(Question, {question.pk: name_of(question) for question in questions}, text)

"""Giving an answer, in the request or by a worker, and the pages that change or withdraw one."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Count, Min, Model, Q
from django.http import HttpResponse
from django.utils.translation import gettext_lazy as _

from linking import db, lock, review, tasks
from linking.admin import records, visible
from linking.admin.access import Viewer
from linking.admin.base import GET, POST, PagesAdmin, TextField, choice_field, paged, read, searched
from linking.conf import setting
from linking.errors import Refused
from linking.history.journal import REVERTING
from linking.languages import in_english
from linking.merging.plans import name_with_id
from linking.messages import in_quotes, msg, nmsg, noop, verbatim
from linking.models import Answer, Question
from linking.review import reopening
from linking.review.answers import ALLOWED
from linking.review.questions import STALE, entity_of, refresh, release
from linking.review.wording import name_of, released_lines
from linking.values import is_blank

Action = Answer.Action

QUESTIONS_IN_REQUEST = 10
MOST_NOTES = 5  # messages on what released rows left unwritten
DECISIONS = {
    Action.RECORD: _("Link to"),
    Action.CREATE: _("Create"),
    Action.TAKE: _("Use the chosen values"),
    Action.SEPARATE: _("Keep the rows separate"),
    Action.DISCARD: _("Discard the rows"),
}


def lacking(viewer: Viewer, questions: Collection[Question]) -> list[type[Model]]:
    """The models of the held rows that the viewer may not import."""
    models = visible.holder.models([question.pk for question in questions])
    return [model for model in models if not viewer.may_all(model, "add", "change")]


def under_way() -> set[int]:
    """The questions that a background job is answering."""
    return {question for question, job in tasks.answer_jobs().items() if job.is_under_way}


def rows_of(questions: Collection[Question]) -> int:
    return visible.rows_held(
        db.filter_in(db.rows_of(Question), "pk", [question.pk for question in questions])
    )


def may_link(viewer: Viewer, question: Question, record: Model) -> bool:
    """A link that fills the record's blank fields changes it."""
    fields = (f for f in record._meta.concrete_fields if f.name in question.values)
    fills = any(is_blank(f.value_from_object(record)) for f in fields)
    return not fills or viewer.may("change", entity_of(question.entity).model, record)


def give(viewer: Viewer, questions: Sequence[Question]) -> None:
    """Give the posted answer to questions that the viewer can see, and say what came of it.

    The page posts a ``record`` or an ``action``, and for a conflict ``take:FIELD`` for each field.
    """
    first, (action, pk) = questions[0], read(viewer, action=TextField(), record=TextField())
    [record] = records.chosen(viewer, entity_of(first.entity), [pk]) if pk else [None]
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
    is_much = len(questions) > QUESTIONS_IN_REQUEST or rows_of(questions) > setting("ROWS_IN_REQUEST")
    (_hand_over if is_much else _answer_now)(viewer, questions, how, choice)


def _check(viewer: Viewer, questions: Sequence[Question], action: str, record: Model | None) -> None:
    if lacking(viewer, questions):
        raise PermissionDenied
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
        _log(viewer, done, msg("Answered: %(choice)s.", choice=choice))
        _report(viewer, _answered(done, choice), released)
    if released.rows["created"] and review.open_questions().filter(kind=Question.Kind.MISSING).exists():
        tasks.request_sweep()  # a new record may be the one that another question misses


def _hand_over(viewer: Viewer, questions: Sequence[Question], how: dict[str, Any], choice: str) -> None:
    ids, rows, text = (
        [question.pk for question in questions],
        rows_of(questions),
        _answered(questions, choice),
    )
    _log(viewer, questions, msg("Answered, for a background task to carry out: %(choice)s.", choice=choice))
    tasks.request_answers(ids, **how)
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
        _report(viewer, msg("That settles what was asked about them."), released)
    elif not is_few and tasks.has_workers():
        viewer.tell(msg("The rows that this settles are being imported in the background."), messages.INFO)


def _answered(questions: Sequence[Question], choice: str) -> str:
    many = nmsg("%(count)s question", "%(count)s questions", len(questions))
    named = many if len(questions) > 1 else in_quotes(name_of(questions[0]))
    return msg("Answered %(questions)s: %(choice)s.", questions=named, choice=choice)


def _report(viewer: Viewer, text: str, released: review.Released) -> None:
    level = messages.WARNING if released.rows["rejected"] else messages.SUCCESS
    viewer.tell(" ".join([text, *released_lines(released, msg("Rows"))[:1]]), level)
    for note in released.kept[:MOST_NOTES]:
        viewer.warn(note)
    if more := released.kept[MOST_NOTES:]:
        viewer.warn(msg("The import's own page lists %(count)s more.", count=len(more)))


def _log(viewer: Viewer, questions: Sequence[Question], text: str) -> None:
    viewer.log(Question, {question.pk: name_of(question) for question in questions}, text)


def remembered(viewer: Viewer) -> HttpResponse:
    answers, text = visible.answers(viewer), searched(viewer)
    # In format 1, keeping rows separate left an answer for each row. They are withdrawn together.
    firsts = answers.values("question").annotate(first=Min("pk")).values("first")
    answers = answers.filter(pk__in=firsts).select_related("question").order_by("-pk")
    page = paged(viewer, answers.filter(values__icontains=text) if text else answers)
    context = {"listed": list(_described(viewer, page)), "q": text, "page": page}
    return viewer.render("admin/linking/answers.html", msg("Remembered answers"), **context)


def detail(viewer: Viewer, pk: int) -> HttpResponse:
    answer = _find(viewer, pk)
    [one] = _described(viewer, [answer])
    obstacle = _obstacle(viewer, answer) if one["may_change"] else ""
    title = msg("The answer about “%(name)s”", name=one["name"])
    return viewer.render("admin/linking/answer.html", title, one=one, obstacle=obstacle)


def withdraw(viewer: Viewer, pk: int) -> None:
    answer = _find(viewer, pk, "change")
    review.withdraw(answer.question_id, by=viewer.name)
    _log(viewer, [answer.question], msg("Withdrew the answer."))
    viewer.tell(
        msg("The answer about “%(name)s” is withdrawn. What it imported stays.", name=name_of(answer))
    )


def reopen(viewer: Viewer, pk: int) -> HttpResponse:
    answer = _find(viewer, pk, "change")
    name, others = name_of(answer), len(_take_back(viewer, answer)) - 1
    _log(viewer, [answer.question], msg("Took the answer back, to answer again."))
    together = nmsg(
        "The answer about “%(name)s” is taken back, with the %(count)s that was given along with it. "
        "Answer again.",
        "The answer about “%(name)s” is taken back, with the %(count)s that were given along with it. "
        "Answer again.",
        others,
        name=name,
    )
    alone = msg("The answer about “%(name)s” is taken back. Answer again.", name=name)
    viewer.tell(together if others else alone)
    return viewer.redirect("linking_question_change", answer.question_id)


def _find(viewer: Viewer, pk: int, *actions: str) -> Answer:
    answer = visible.answers(viewer).filter(pk=pk).first()
    if answer is None:
        raise Refused(msg("There is no remembered answer %(id)s. It may have been withdrawn.", id=pk))
    viewer.require(entity_of(answer.entity).model, *actions)
    return answer


def _obstacle(viewer: Viewer, answer: Answer) -> str:
    """Why the answer cannot be changed, or "".

    Only taking it back shows every cause, so this does that and rolls it back. While someone else holds
    the write lock, it leaves that trial to the button.
    """
    try:
        with lock.read_committed():
            if db.execute(f"SELECT {lock.ALONE.attempt}") == [(True,)]:
                _take_back(viewer, answer, is_trial=True)
            else:
                _check_reopening(viewer, answer)
    except Refused as error:
        return str(error)
    return ""


def _check_reopening(viewer: Viewer, answer: Answer) -> None:
    reopening.check_changeable(answer)
    written = reopening.written(answer).values_list("entity", "kind").distinct()
    needs = ((REVERTING.get(kind, "change"), entity_of(label).model) for label, kind in written)
    if lacks := viewer.lacks(needs):
        raise Refused(lacks)


def _take_back(viewer: Viewer, answer: Answer, *, is_trial: bool = False) -> list[int]:
    """Returns the questions that are open again."""

    @transaction.atomic(db.alias())
    def work() -> list[int]:
        _check_reopening(viewer, answer)
        asked = review.reopen(answer.question_id, by=viewer.name, quietly=is_trial)
        if db.filter_in(visible.questions(viewer), "pk", asked).count() < len(asked):
            raise Refused(msg("Some of its rows are from an import that you may not see."))
        transaction.set_rollback(is_trial, db.alias())
        return asked

    try:
        return lock.write("changing an answer", work)
    except reopening.InTheWay as error:
        [first] = records.describe_kept(viewer, [error.kept[0].dump()])
        what = ", ".join(filter(None, [first["name"], first["label"]]))
        text = noop("The answer about “%(name)s” cannot be changed. %(what)s: %(reason)s.")
        if reopening.given_with(answer).count() > 1:
            text = noop(
                "The answer about “%(name)s” goes back only with those that were given along with it, "
                "and one of them cannot be changed. %(what)s: %(reason)s."
            )
        raise Refused(msg(text, name=name_of(answer), what=what, reason=first["reason"])) from error


def _chosen(answer: Answer) -> Iterator[tuple[str, str]]:
    """Each field's label and the value that was taken, until the question is pruned."""
    model = entity_of(answer.entity).model
    for name, chosen in answer.detail.get("takes", {}).items():
        options = answer.question.detail.get("fields", {}).get(name, ())
        yield from ((records.field_label(model, name), o["value"]) for o in options if o["id"] == chosen)


def _described(viewer: Viewer, answers: Sequence[Answer]) -> Iterator[dict[str, Any]]:
    stored = records.follow(viewer, ((answer.entity, answer.record) for answer in answers))
    first = f"detail__{reopening.WROTE}__first"
    firsts = {answer.pk: answer.detail.get(reopening.WROTE, {}).get("first") for answer in answers}
    fellows = review.standing_answers().filter(**{f"{first}__in": set(filter(None, firsts.values()))})
    together = dict(fellows.values_list(first).annotate(Count("pk")))
    models = {answer.entity: entity_of(answer.entity).model for answer in answers}
    may_change = {label: viewer.may("change", model) for label, model in models.items()}
    for answer in answers:
        yield viewer.link(stored.get((answer.entity, answer.record))) | {
            "answer": answer,
            "name": name_of(answer),
            "noun": models[answer.entity]._meta.verbose_name,
            "decision": DECISIONS[Action(answer.action)],
            "chosen": list(_chosen(answer)),
            "together": together.get(firsts[answer.pk], 1),
            "may_change": may_change[answer.entity],
        }


class AnswerAdmin(PagesAdmin):
    routes = (
        ("", "changelist", remembered, GET),
        ("<int:pk>/", "change", detail, GET),
        ("<int:pk>/withdraw/", "withdraw", withdraw, POST),
        ("<int:pk>/reopen/", "reopen", reopen, POST),
    )

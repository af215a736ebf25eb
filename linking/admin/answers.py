"""The pages that list remembered answers, and change or withdraw one."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db import transaction
from django.db.models import Count, Min
from django.http import HttpResponse
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from linking import db, lock, review
from linking.admin import answering, kept, records, tenants, visible
from linking.admin.access import Viewer
from linking.admin.base import GET, POST, PagesAdmin, paged, searched
from linking.errors import Refused
from linking.history.journal import REVERTING
from linking.messages import msg, nmsg, noop
from linking.models import Answer
from linking.review import reopening
from linking.review.questions import entity_of
from linking.review.wording import name_of

Action = Answer.Action

DECISIONS = {
    Action.RECORD: _("Link to"),
    Action.CREATE: pgettext_lazy("an answer, before its record", "Create"),
    Action.TAKE: _("Use the chosen values"),
    Action.SEPARATE: _("Keep the rows separate"),
    Action.DISCARD: _("Discard the rows"),
}


def remembered(viewer: Viewer) -> HttpResponse:
    answers, text = visible.answers(viewer), searched(viewer)
    # In format 1, keeping rows separate left an answer for each row. They are withdrawn together.
    firsts = answers.values("question").annotate(first=Min("pk")).values("first")
    answers = answers.filter(pk__in=firsts).select_related("question").order_by("-pk")
    page = paged(viewer, answers.filter(values__icontains=text) if text else answers)
    context = {
        "listed": list(_described(viewer, page)),
        "q": text,
        "page": page,
        "is_tenant": viewer.is_tenant,
    }
    others = _described(viewer, visible.shared_answers(viewer, text) if text and viewer.is_tenant else [])
    context["of_others"] = [one | {"together": 1} for one in others]  # they cannot change it anyway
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
    answering.log(viewer, [answer.question], msg("Withdrew the answer."))
    viewer.tell(
        msg("The answer about “%(name)s” is withdrawn. What it imported stays.", name=name_of(answer))
    )


def reopen(viewer: Viewer, pk: int) -> HttpResponse:
    answer = _find(viewer, pk, "change")
    name, others = name_of(answer), len(_take_back(viewer, answer)) - 1
    answering.log(viewer, [answer.question], msg("Took the answer back, to answer again."))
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
        with lock.if_free() as is_ours:
            if is_ours:
                _take_back(viewer, answer, dry_run=True)
            else:
                _check_reopening(viewer, answer)
    except Refused as error:
        return str(error)
    return ""


def _check_reopening(viewer: Viewer, answer: Answer) -> None:
    reopening.check_changeable(answer)
    written = reopening.written(answer).values_list("entity", "kind").distinct()
    needs = ((REVERTING.get(kind, "change"), entity_of(label).model) for label, kind in written)
    if lacks := viewer.missing_permissions(needs):
        raise Refused(lacks)


def _take_back(viewer: Viewer, answer: Answer, *, dry_run: bool = False) -> list[int]:
    """Returns the questions that are open again."""

    @transaction.atomic(db.alias())
    def work() -> list[int]:
        _check_reopening(viewer, answer)
        asked = review.reopen(answer.question_id, by=viewer.name, quietly=dry_run)
        if db.filter_in(visible.questions(viewer), "pk", asked).count() < len(asked):
            raise Refused(msg("Some of its rows are from an import that you may not see."))
        transaction.set_rollback(dry_run, db.alias())
        return asked

    try:
        return lock.write("changing an answer", work)
    except reopening.InTheWay as error:
        [first] = kept.describe(viewer, [error.kept[0].dump()])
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
    stored = records.fetch_current(viewer, ((answer.entity, answer.record) for answer in answers))
    first = f"detail__{reopening.WROTE}__first"
    firsts = {answer.pk: answer.detail.get(reopening.WROTE, {}).get("first") for answer in answers}
    alongside = review.standing_answers().filter(**{f"{first}__in": set(filter(None, firsts.values()))})
    together = dict(alongside.values_list(first).annotate(Count("pk")))
    models = {answer.entity: entity_of(answer.entity).model for answer in answers}
    may_change = {label: viewer.may("change", model) for label, model in models.items()}
    for answer in answers:
        yield viewer.link(stored.get((answer.entity, answer.record))) | {
            "answer": answer,
            "name": name_of(answer),
            "noun": models[answer.entity]._meta.verbose_name,
            "nouns": models[answer.entity]._meta.verbose_name_plural,
            "tenant": tenants.whose(viewer, entity_of(answer.entity), answer.scope),
            "is_shared": tenants.is_shared(entity_of(answer.entity)),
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

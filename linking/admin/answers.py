"""Remembered answers, and changing or withdrawing them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from django.contrib import messages
from django.db.models import Count, Min
from django.http import HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext_lazy as _

from linking import db, lock, review
from linking.admin import records, visible
from linking.admin.access import Viewer
from linking.admin.base import GET, POST, PagesAdmin, Route, paged, searched
from linking.errors import Refused
from linking.history.journal import REVERTING
from linking.messages import msg, nmsg
from linking.models import Answer, Question
from linking.review import reopening, wording
from linking.review.questions import entity_of

DECISIONS = {
    Answer.Action.RECORD: _("Link to"),
    Answer.Action.CREATE: _("Create"),
    Answer.Action.TAKE: _("Use the chosen values"),
    Answer.Action.SEPARATE: _("Keep the rows separate"),
    Answer.Action.DISCARD: _("Discard the rows"),
}


class AnswerAdmin(PagesAdmin):
    def routes(self) -> Iterator[Route]:
        yield "", "changelist", self.remembered, GET
        yield "<int:pk>/withdraw/", "withdraw", self.withdraw, POST
        yield "<int:pk>/reopen/", "reopen", self.reopen, POST

    def remembered(self, viewer: Viewer) -> HttpResponse:
        answers, text = visible.answers(viewer), searched(viewer)
        # In format 1, keeping rows separate left an answer for each row. They are withdrawn together.
        firsts = answers.values("question").annotate(first=Min("pk")).values("first")
        answers = answers.filter(pk__in=firsts).select_related("question").order_by("-pk")
        paging = paged(
            viewer, answers.filter(values__icontains=text) if text else answers, self.list_per_page
        )
        listed = list(_described(viewer, list(paging["page"])))
        return self.render(viewer, "answers", msg("Remembered answers"), listed=listed, q=text, **paging)

    def withdraw(self, viewer: Viewer, pk: int) -> HttpResponse:
        answer = _find(viewer, pk)
        review.withdraw(answer.question_id, by=viewer.name)
        name = wording.name_of(answer)
        viewer.log([(answer.question_id, name)], Question, msg("Withdrew the answer."))
        messages.success(
            viewer.request,
            msg("The answer about “%(name)s” is withdrawn. What it imported stays.", name=name),
        )
        return self.back(viewer)

    def reopen(self, viewer: Viewer, pk: int) -> HttpResponse:
        answer = _find(viewer, pk)
        name = wording.name_of(answer)

        def work() -> list[int]:
            if lacking := _lacking(viewer, answer):
                raise Refused(
                    msg("Changing this answer takes permission to %(permissions)s.", permissions=lacking)
                )
            asked = review.reopen(answer.question_id, by=viewer.name)
            if db.having(visible.questions(viewer), "pk", asked).count() < len(asked):
                raise Refused(msg("Some of its rows are from an import that you may not see."))
            return asked

        try:
            asked = lock.write("changing an answer", work)
        except reopening.InTheWay as error:
            [first] = records.describe_kept(viewer, [error.kept[0].dump()])
            what = ", ".join(filter(None, [first["name"], first["label"]]))
            raise Refused(
                msg(
                    "The answer about “%(name)s” cannot be changed. %(what)s: %(reason)s.",
                    name=name,
                    what=what,
                    reason=first["reason"],
                )
            ) from error
        viewer.log([(answer.question_id, name)], Question, msg("Took the answer back, to answer again."))
        alone = msg("The answer about “%(name)s” is taken back. Answer again.", name=name)
        together = nmsg(
            "The answer about “%(name)s” is taken back, with the %(count)s that was given along with it. "
            "Answer again.",
            "The answer about “%(name)s” is taken back, with the %(count)s that were given along with it. "
            "Answer again.",
            len(asked) - 1,
            name=name,
        )
        messages.success(viewer.request, together if len(asked) > 1 else alone)
        return HttpResponseRedirect(viewer.url("linking_question_change", answer.question_id))


def _find(viewer: Viewer, pk: int) -> Answer:
    answer = visible.answers(viewer).filter(pk=pk).first()
    if answer is None:
        raise Refused(msg("There is no remembered answer %(id)s. It may have been withdrawn.", id=pk))
    viewer.require(entity_of(answer.entity).model, "change")
    return answer


def _lacking(viewer: Viewer, answer: Answer) -> str:
    """What taking back its rows would do, and the viewer may not: "delete contacts"."""
    written = reopening.written(answer).values_list("entity", "kind").distinct()
    return viewer.lacks((REVERTING.get(kind, "change"), entity_of(label).model) for label, kind in written)


def _chosen(answer: Answer) -> Iterator[tuple[str, str]]:
    """Each field's label and the value that was taken, until the question is pruned."""
    model = entity_of(answer.entity).model
    for name, chosen in answer.detail.get("takes", {}).items():
        options = answer.question.detail.get("fields", {}).get(name, ())
        yield from ((records.field_label(model, name), o["value"]) for o in options if o["id"] == chosen)


def _described(viewer: Viewer, answers: Sequence[Answer]) -> Iterator[dict[str, Any]]:
    ids: dict[str, set[str]] = defaultdict(set)
    for answer in answers:
        ids[answer.entity].update(filter(None, [answer.record]))
    stored = {label: records.follow(viewer, entity_of(label), named) for label, named in ids.items()}
    may_withdraw = {label: viewer.may("change", entity_of(label).model) for label in ids}
    first = f"detail__{reopening.WROTE}__first"
    firsts = {answer.pk: answer.detail.get(reopening.WROTE, {}).get("first") for answer in answers}
    fellows = review.standing_answers().filter(**{f"{first}__in": set(filter(None, firsts.values()))})
    together = dict(fellows.values_list(first).annotate(Count("pk")))
    for answer in answers:
        model, record = entity_of(answer.entity).model, stored[answer.entity].get(answer.record)
        yield {
            "answer": answer,
            "name": wording.name_of(answer),
            "noun": model._meta.verbose_name,
            "decision": DECISIONS[Answer.Action(answer.action)],
            "record": record,
            "chosen": list(_chosen(answer)),
            "may_reopen": may_withdraw[answer.entity] and reopening.WROTE in answer.detail,
            "url": viewer.record_url(model, record.pk) if record else "",
            "together": together.get(firsts[answer.pk], 1),
            "may_withdraw": may_withdraw[answer.entity],
        }

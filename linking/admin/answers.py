"""Remembered answers, and withdrawing them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from django.contrib import messages
from django.db.models import Min
from django.http import HttpResponse

from linking import review
from linking.admin import records, visible
from linking.admin.access import Viewer
from linking.admin.base import GET, POST, PagesAdmin, Route, paged, searched
from linking.errors import Refused
from linking.models import Answer, Question
from linking.review import wording
from linking.review.questions import entity_of

DECISIONS = {
    Answer.Action.RECORD: "Link to",
    Answer.Action.CREATE: "Create",
    Answer.Action.TAKE: "Use the chosen values",
    Answer.Action.SEPARATE: "Keep the rows separate",
    Answer.Action.DISCARD: "Discard the rows",
}


class AnswerAdmin(PagesAdmin):
    def routes(self) -> Iterator[Route]:
        yield "", "changelist", self.remembered, GET
        yield "<int:pk>/withdraw/", "withdraw", self.withdraw, POST

    def remembered(self, viewer: Viewer) -> HttpResponse:
        answers, text = visible.answers(viewer), searched(viewer)
        # Keeping rows separate leaves an answer for each row. They are withdrawn together.
        firsts = answers.values("question").annotate(first=Min("pk")).values("first")
        answers = answers.filter(pk__in=firsts).select_related("question").order_by("-pk")
        paging = paged(
            viewer, answers.filter(values__icontains=text) if text else answers, self.list_per_page
        )
        listed = list(_described(viewer, list(paging["page"])))
        return self.render(viewer, "answers", "Remembered answers", listed=listed, q=text, **paging)

    def withdraw(self, viewer: Viewer, pk: int) -> HttpResponse:
        answer = visible.answers(viewer).filter(pk=pk).first()
        if answer is None:
            raise Refused(f"There is no remembered answer {pk}. It may have been withdrawn.")
        viewer.require(entity_of(answer.entity).model, "change")
        review.withdraw(answer.question_id, by=viewer.name)
        name = wording.name_of(answer)
        viewer.log([(answer.question_id, name)], Question, "Withdrew the answer.")
        messages.success(viewer.request, f"The answer about “{name}” is withdrawn. What it imported stays.")
        return self.back(viewer)


def _described(viewer: Viewer, answers: Sequence[Answer]) -> Iterator[dict[str, Any]]:
    ids: dict[str, set[str]] = defaultdict(set)
    for answer in answers:
        ids[answer.entity].update(filter(None, [answer.record]))
    stored = {label: records.follow(viewer, entity_of(label), named) for label, named in ids.items()}
    may_withdraw = {label: viewer.may("change", entity_of(label).model) for label in ids}
    for answer in answers:
        model, record = entity_of(answer.entity).model, stored[answer.entity].get(answer.record)
        yield {
            "answer": answer,
            "name": wording.name_of(answer),
            "noun": model._meta.verbose_name,
            "decision": DECISIONS[Answer.Action(answer.action)],
            "record": record,
            "url": viewer.record_url(model, record.pk) if record else "",
            "may_withdraw": may_withdraw[answer.entity],
        }

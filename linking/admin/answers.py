"""Remembered answers, and changing or withdrawing them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from django.contrib import messages
from django.db.models import Min
from django.http import HttpResponse, HttpResponseRedirect

from linking import db, lock, review
from linking.admin import records, visible
from linking.admin.access import Viewer
from linking.admin.base import GET, POST, PagesAdmin, Route, paged, searched
from linking.errors import Refused
from linking.history.journal import REVERTING
from linking.models import Answer, Question
from linking.review import reopening, wording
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
        return self.render(viewer, "answers", "Remembered answers", listed=listed, q=text, **paging)

    def withdraw(self, viewer: Viewer, pk: int) -> HttpResponse:
        answer = _find(viewer, pk)
        review.withdraw(answer.question_id, by=viewer.name)
        name = wording.name_of(answer)
        viewer.log([(answer.question_id, name)], Question, "Withdrew the answer.")
        messages.success(viewer.request, f"The answer about “{name}” is withdrawn. What it imported stays.")
        return self.back(viewer)

    def reopen(self, viewer: Viewer, pk: int) -> HttpResponse:
        answer = _find(viewer, pk)
        name = wording.name_of(answer)

        def work() -> list[int]:
            if lacking := _lacking(viewer, answer):
                raise Refused(f"Changing this answer takes permission to {' and '.join(lacking)}.")
            asked = review.reopen(answer.question_id, by=viewer.name)
            if db.having(visible.questions(viewer), "pk", asked).count() < len(asked):
                raise Refused("Some of its rows are from an import that you may not see.")
            return asked

        try:
            asked = lock.write("changing an answer", work)
        except reopening.InTheWay as error:
            [first] = records.describe_kept(viewer, [error.kept[0].dump()])
            what = ", ".join(filter(None, [first["name"], first["label"]]))
            raise Refused(
                f"The answer about “{name}” cannot be changed. {what}: {first['reason']}."
            ) from error
        viewer.log([(answer.question_id, name)], Question, "Took the answer back, to answer again.")
        others = f", with the {len(asked) - 1:,} that were given along with it" if len(asked) > 1 else ""
        messages.success(viewer.request, f"The answer about “{name}” is taken back{others}. Answer again.")
        return HttpResponseRedirect(viewer.url("linking_question_change", answer.question_id))


def _find(viewer: Viewer, pk: int) -> Answer:
    answer = visible.answers(viewer).filter(pk=pk).first()
    if answer is None:
        raise Refused(f"There is no remembered answer {pk}. It may have been withdrawn.")
    viewer.require(entity_of(answer.entity).model, "change")
    return answer


def _lacking(viewer: Viewer, answer: Answer) -> list[str]:
    """What taking back its rows would do, and the viewer may not: "delete contacts"."""
    written = reopening.written(answer).values_list("entity", "kind").distinct()
    needs = {(REVERTING.get(kind, "change"), entity_of(label).model) for label, kind in written}
    return sorted(
        f"{do} {model._meta.verbose_name_plural}" for do, model in needs if not viewer.may(do, model)
    )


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
            "may_withdraw": may_withdraw[answer.entity],
        }

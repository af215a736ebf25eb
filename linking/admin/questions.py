"""The queue of questions, each question's page, and one answer for many."""

from collections.abc import Iterator
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse, HttpResponseRedirect
from django.utils.http import urlencode

from linking import db, jobs, tasks
from linking.admin import answering, asked, queue, records, visible
from linking.admin.access import Viewer
from linking.admin.answering import Action, Choice
from linking.admin.base import GET, POST, ReviewAdmin, Route, given, paged
from linking.admin.holding import holder
from linking.admin.merging import Merging, may_merge
from linking.admin.mixins import MOST_MERGED
from linking.errors import Refused
from linking.models import BackgroundJob, Question
from linking.review import wording
from linking.review.questions import entity_of
from linking.words import plural

SHOWN_RECORDS = 20
SHOWN_FOUND = 8
SHOWN_QUESTIONS = 10


class QuestionAdmin(ReviewAdmin):
    def routes(self) -> Iterator[Route]:
        yield "", "changelist", self.listing, GET
        yield "together/", "together", self.together, POST
        yield "sweep/", "sweep", self.sweep, POST
        yield "<int:pk>/", "change", self.question, GET
        yield "<int:pk>/answer/", "answer", self.answer, POST

    def list_url(self, viewer: Viewer) -> str:
        return super().list_url(viewer) + queue.query(viewer)

    def listing(self, viewer: Viewer) -> HttpResponse:
        questions = queue.filtered(viewer)
        paging = paged(viewer, visible.ranked(questions), self.list_per_page)
        listed = asked.describe(viewer, list(paging["page"]))
        settled = holder().settled_rows(viewer)
        sweep = jobs.background(BackgroundJob.SWEEP).first() if listed or settled else None
        begun = filter(None, [*(one.job for one in listed), sweep])
        kinds = set(visible.questions(viewer, queue.run(viewer)).values_list("kind", flat=True).distinct())
        return self.render(
            viewer,
            "queue",
            "Questions",
            listed=listed,
            first=next((one.question for one in listed if not one.is_under_way), None),
            rows=visible.rows_held(questions),
            run=queue.run(viewer),
            filters=queue.query(viewer),
            kind=viewer.request.GET.get("kind"),
            kinds=[(kind, name) for kind, name in Question.Kind.choices if kind in kinds],
            actions=queue.offered(viewer, questions),
            job=next((job for job in begun if job.is_under_way or job.is_stalled), None),
            sweep=sweep,
            settled=settled,
            may_sweep=visible.may_review(viewer, "change"),
            **paging,
        )

    def question(self, viewer: Viewer, pk: int) -> HttpResponse:
        question = queue.find(viewer, pk)
        [one] = asked.describe(viewer, [question])
        model, text = one.entity.model, _search_text(viewer)
        paging = paged(viewer, one.candidates, SHOWN_RECORDS)
        stored = list(records.fetch(viewer, one.entity, paging["page"]).values())
        if not text and question.kind == Question.Kind.MISSING:
            text = "".join(wording.name_of(question).split()[:1])
        following, samples = queue.following(viewer, question), holder().samples(viewer, question)
        lacking = answering.lacking(viewer, [question])
        can_merge = 2 <= len(one.candidates) <= MOST_MERGED and may_merge(viewer, one.entity)
        return self.render(
            viewer,
            "question",
            one.title,
            asked=one,
            question=question,
            filters=queue.query(viewer),
            table=asked.comparison(viewer, [one], stored),
            conflict=asked.conflict(one) if question.kind == Question.Kind.CONFLICT else None,
            samples=samples,
            more_rows=question.rows - sum(len(sample.rows) for sample in samples),
            kept=queue.kept(viewer),
            left=queue.filtered(viewer).count(),
            skip_url=self._url_of(viewer, following) if following else "",
            lacking=[str(model._meta.verbose_name_plural) for model in lacking],
            may_answer=not (lacking or one.is_under_way or one.is_settled),
            may_create=viewer.may("add", model),
            merge_url=self._merge_url(viewer, question, one.candidates) if can_merge else "",
            **_found(viewer, [one], text),
            **paging,
        )

    def answer(self, viewer: Viewer, pk: int) -> HttpResponse:
        question = queue.find(viewer, pk)
        try:
            if viewer.request.POST.get("action") != "merge":
                answering.give(viewer, [question], _choice(viewer, question))
            elif url := self._merge_candidates(viewer, question):
                return HttpResponseRedirect(url)
        except Refused as error:
            messages.error(viewer.request, str(error))
            return HttpResponseRedirect(self._url_of(viewer, question))
        return HttpResponseRedirect(self._url_of(viewer, queue.following(viewer, question)))

    def together(self, viewer: Viewer) -> HttpResponse:
        """Shows what the answer will cover, and gives it once that is confirmed."""
        data, questions = viewer.request.POST, queue.selected(viewer)
        if answering.lacking(viewer, questions):
            raise PermissionDenied
        action = Action(data["action"])
        if action == Action.RECORD and len({(q.entity, q.scope) for q in questions}) > 1:
            raise Refused("To link them to one record, select questions about the same kind of record.")
        if "confirm" in data or "record" in data:
            answering.give(viewer, questions, _choice(viewer, questions[0]))
            return self.back(viewer)
        shown = asked.describe(viewer, questions[:SHOWN_QUESTIONS])
        return self.render(
            viewer,
            "together",
            f"{queue.TOGETHER[action]}: {plural(len(questions), 'question')}",
            action=action,
            listed=shown,
            more=len(questions) - len(shown),
            ids=",".join(str(question.pk) for question in questions),
            rows=visible.rows_held(db.having(db.rows_of(Question), "pk", [q.pk for q in questions])),
            filters=queue.query(viewer),
            may_answer=True,
            **(_found(viewer, shown, _search_text(viewer)) if action == Action.RECORD else {}),
        )

    def sweep(self, viewer: Viewer) -> HttpResponse:
        if not visible.may_review(viewer, "change"):
            raise PermissionDenied
        tasks.request_sweep(always=True)
        text = (
            "being checked against today's records in the background" if tasks.has_workers() else "up to date"
        )
        messages.info(viewer.request, f"The questions are {text}.")
        return self.back(viewer)

    def _merge_candidates(self, viewer: Viewer, question: Question) -> str:
        """Merges at once if there is nothing to choose or lose. Otherwise returns the merge page."""
        if answering.lacking(viewer, [question]):
            raise PermissionDenied
        [one] = asked.describe(viewer, [question])
        if set(viewer.request.POST.getlist("candidate")) != set(map(str, one.candidates)):
            raise Refused("The candidates have changed since you opened this page. Look at them again.")
        merging = Merging(viewer, one.entity, list(map(str, one.candidates)))
        if not merging.is_plain:
            return self._merge_url(viewer, question, one.candidates)
        merging.apply(merging.fingerprint)
        return ""

    def _merge_url(self, viewer: Viewer, question: Question, pks: list[Any]) -> str:
        query = {"record": pks, "next": self._url_of(viewer, question)}
        query["then"] = self._url_of(viewer, queue.following(viewer, question))
        return (
            f"{viewer.url('linking_storedsuggestion_merge', question.entity)}?{urlencode(query, doseq=True)}"
        )

    def _url_of(self, viewer: Viewer, question: Question | None) -> str:
        if question is None:
            return self.list_url(viewer)
        return viewer.url("linking_question_change", question.pk) + queue.query(viewer)


def _choice(viewer: Viewer, question: Question) -> Choice:
    data = viewer.request.POST
    if "record" in data:
        [record] = records.chosen(viewer, entity_of(question.entity), [str(data["record"])])
        return Choice(Action.RECORD, record)
    if data.get("action") != Action.TAKE:
        return Choice(data.get("action", ""))
    options = question.detail.get("fields", {})
    takes = {name: data.get(f"take:{name}", "") for name in options}
    if not all(takes[name] in [option["id"] for option in options[name]] for name in options):
        raise Refused("Choose a value for each field.")
    return Choice(Action.TAKE, takes=takes)


def _search_text(viewer: Viewer) -> str:
    return given(viewer).get("q", "").replace("\0", "").strip()[:200]


def _found(viewer: Viewer, questions: list[asked.Asked], text: str) -> dict[str, Any]:
    """The context of a search for another record."""
    first = questions[0]
    if not text:
        return {"noun": first.noun}
    name = wording.name_of(first.question)
    stored = records.search(viewer, first.entity, first.question.scope, text, name, SHOWN_FOUND + 1)
    table = asked.comparison(viewer, questions, stored[:SHOWN_FOUND])
    return {"noun": first.noun, "q": text, "found": table, "found_more": len(stored) > SHOWN_FOUND}

"""The queue of questions, each question's page, and one answer for many."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import Http404, HttpResponse, HttpResponseRedirect
from django.utils.http import urlencode
from django.utils.translation import gettext_lazy as _

from linking import db, jobs, tasks
from linking.admin import answering, asked, records, visible
from linking.admin.access import Viewer
from linking.admin.answering import Action, AnswerForm
from linking.admin.base import (
    GET,
    POST,
    ButtonField,
    ListField,
    NumberField,
    PageForm,
    PagesAdmin,
    Route,
    TextField,
    paged,
    searched,
)
from linking.admin.merging import Merging, may_merge
from linking.admin.mixins import MOST_MERGED
from linking.admin.visible import holder
from linking.errors import Refused
from linking.messages import msg, nmsg
from linking.models import BackgroundJob, Question
from linking.review import wording
from linking.review.answers import ALLOWED
from linking.review.questions import entity_of

SHOWN_RECORDS = 20
SHOWN_FOUND = 8
SHOWN_QUESTIONS = 10

TOGETHER = {
    Action.CREATE: _("Create a new record for each"),
    Action.RECORD: _("Link all to one record"),
    Action.SEPARATE: _("Keep their rows separate"),
    Action.DISCARD: _("Discard their rows"),
}


class Queue(PageForm):
    """The viewer's open questions, under the filters that go along from page to page."""

    run = NumberField(required=False)
    kind = forms.ChoiceField(choices=Question.Kind.choices, required=False)

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(viewer.request.GET)
        if self.has_error("run"):
            raise Http404
        self.filters = {name: value for name, value in self.cleaned_data.items() if value not in (None, "")}
        self.query = f"?{urlencode(self.filters)}" if self.filters else ""
        self.viewer = viewer

    @cached_property
    def of_any_kind(self) -> QuerySet[Question]:
        return visible.questions(self.viewer, self.filters.get("run"))

    @property
    def questions(self) -> QuerySet[Question]:
        kind = self.filters.get("kind")
        return self.of_any_kind.filter(kind=kind) if kind else self.of_any_kind

    def following(self, question: Any) -> Question | None:
        """The next in the queue, so that skipped ones come round again only at its end."""
        others = visible.ranked(self.questions.exclude(pk__in=[question.pk, *answering.under_way()]))
        later = others.filter(Q(rows__lt=question.rows) | Q(rows=question.rows, pk__gt=question.pk))
        found: Question | None = later.first() or others.first()
        return found

    def url_of(self, question: Question | None) -> str:
        page = ("linking_question_change", question.pk) if question else ("linking_question_changelist",)
        return self.viewer.url(*page) + self.query

    def actions(self) -> list[tuple[str, str]]:
        """The answers that the viewer can give to at least one of the questions."""
        possible = {
            action
            for label, kind in self.questions.values_list("entity", "kind").distinct()
            for action in ALLOWED[kind]
            if action != Action.CREATE or self.viewer.may("add", entity_of(label).model)
        }
        return [(action, str(name)) for action, name in TOGETHER.items() if action in possible]


class SelectionForm(PageForm):
    """One answer for many questions. A value of ``question`` may join ids by commas."""

    action = forms.ChoiceField(
        choices=list(TOGETHER.items()),
        error_messages=dict.fromkeys(
            ("required", "invalid_choice"), _("Choose an answer for the selected questions.")
        ),
    )
    all = ButtonField()
    question = ListField(forms.CharField())
    record = TextField()
    confirm = ButtonField()

    def clean_question(self) -> list[int]:
        return [NumberField().clean(pk) for text in self.cleaned_data["question"] for pk in text.split(",")]

    def selected(self, queue: Queue) -> list[Question]:
        """Those that cannot take the answer are left out, and the person is told."""
        data, busy = self.values(), answering.under_way()
        questions = queue.questions if data["all"] else db.having(queue.questions, "pk", data["question"])
        chosen = list(visible.ranked(questions))
        fitting = [q for q in chosen if data["action"] in ALLOWED[q.kind] and q.pk not in busy]
        if not fitting:
            raise Refused(msg("Select at least one open question that can take this answer."))
        if left := len(chosen) - len(fitting):
            text = nmsg(
                "Left out: %(count)s question that cannot take this answer.",
                "Left out: %(count)s questions that cannot take this answer.",
                left,
            )
            messages.warning(queue.viewer.request, text)
        return fitting


class QuestionAdmin(PagesAdmin):
    def routes(self) -> Iterator[Route]:
        yield "", "changelist", self.listing, GET
        yield "together/", "together", self.together, POST
        yield "sweep/", "sweep", self.sweep, POST
        yield "<int:pk>/", "change", self.question, GET
        yield "<int:pk>/answer/", "answer", self.answer, POST

    def list_url(self, viewer: Viewer) -> str:
        return Queue(viewer).url_of(None)

    def listing(self, viewer: Viewer) -> HttpResponse:
        queue = Queue(viewer)
        paging = paged(viewer, visible.ranked(queue.questions), self.list_per_page)
        listed = asked.describe(viewer, list(paging["page"]))
        settled = holder().settled_rows(viewer)
        sweep = jobs.background(BackgroundJob.SWEEP).first() if listed or settled else None
        begun = filter(None, [*(one.job for one in listed), sweep])
        kinds = set(queue.of_any_kind.values_list("kind", flat=True).distinct())
        return self.render(
            viewer,
            "queue",
            msg("Questions"),
            listed=listed,
            first=next((one.question for one in listed if not one.is_under_way), None),
            rows=visible.rows_held(queue.questions),
            run=queue.filters.get("run"),
            filters=queue.query,
            kind=queue.filters.get("kind"),
            kinds=[(kind, name) for kind, name in Question.Kind.choices if kind in kinds],
            actions=queue.actions(),
            job=next((job for job in begun if job.is_under_way or job.is_stalled), None),
            sweep=sweep,
            settled=settled,
            may_sweep=visible.may_review(viewer, "change"),
            **paging,
        )

    def question(self, viewer: Viewer, pk: int) -> HttpResponse:
        queue, question = Queue(viewer), _find(viewer, pk)
        [one] = asked.describe(viewer, [question])
        model, text = one.entity.model, searched(viewer)
        comparison = asked.Comparison(viewer, [question])
        candidates = comparison.ranked(records.fetch(viewer, one.entity, one.candidates).values())
        paging = paged(viewer, candidates, SHOWN_RECORDS)
        if not text and question.kind == Question.Kind.MISSING:
            text = "".join(wording.name_of(question).split()[:1])
        following, samples = queue.following(question), holder().samples(viewer, question)
        lacking = answering.lacking(viewer, [question])
        can_merge = 2 <= len(one.candidates) <= MOST_MERGED and may_merge(viewer, one.entity)
        return self.render(
            viewer,
            "question",
            one.title,
            asked=one,
            question=question,
            filters=queue.query,
            table=comparison.table(list(paging["page"])),
            conflict=asked.conflict(one) if question.kind == Question.Kind.CONFLICT else None,
            samples=samples,
            more_rows=question.rows - sum(len(sample.rows) for sample in samples),
            kept=queue.filters,
            left=queue.questions.count(),
            skip_url=queue.url_of(following) if following else "",
            lacking=[str(model._meta.verbose_name_plural) for model in lacking],
            may_answer=not (lacking or one.is_under_way or one.is_settled),
            may_create=viewer.may("add", model),
            merge_url=_merge_url(queue, question, one.candidates) if can_merge else "",
            **_found(comparison, text),
            **paging,
        )

    def answer(self, viewer: Viewer, pk: int) -> HttpResponse:
        queue, question = Queue(viewer), _find(viewer, pk)
        form = AnswerForm(viewer, question)
        try:
            if form.values()["action"] != "merge":
                answering.give(viewer, [question], form.choice())
            elif url := _merge_candidates(queue, question, form.values()["candidate"]):
                return HttpResponseRedirect(url)
        except Refused as error:
            messages.error(viewer.request, str(error))
            return HttpResponseRedirect(queue.url_of(question))
        return HttpResponseRedirect(queue.url_of(queue.following(question)))

    def together(self, viewer: Viewer) -> HttpResponse:
        """Shows what the answer will cover, and gives it once that is confirmed."""
        queue, form = Queue(viewer), SelectionForm(viewer.request.POST)
        data, questions = form.values(), form.selected(queue)
        if answering.lacking(viewer, questions):
            raise PermissionDenied
        action = Action(data["action"])
        if action == Action.RECORD and len({(q.entity, q.scope) for q in questions}) > 1:
            raise Refused(msg("To link them to one record, select questions about the same kind of record."))
        if data["confirm"] or data["record"]:
            answering.give(viewer, questions, AnswerForm(viewer, questions[0]).choice())
            return self.back(viewer)
        shown = asked.describe(viewer, questions[:SHOWN_QUESTIONS])
        return self.render(
            viewer,
            "together",
            nmsg(
                "%(answer)s: %(count)s question",
                "%(answer)s: %(count)s questions",
                len(questions),
                answer=TOGETHER[action],
            ),
            action=action,
            listed=shown,
            more=len(questions) - len(shown),
            ids=",".join(str(question.pk) for question in questions),
            rows=visible.rows_held(db.having(db.rows_of(Question), "pk", [q.pk for q in questions])),
            filters=queue.query,
            may_answer=True,
            **(
                _found(asked.Comparison(viewer, questions), searched(viewer))
                if action == Action.RECORD
                else {}
            ),
        )

    def sweep(self, viewer: Viewer) -> HttpResponse:
        if not visible.may_review(viewer, "change"):
            raise PermissionDenied
        tasks.request_sweep(always=True)
        messages.info(
            viewer.request,
            msg("The questions are being checked against today's records in the background.")
            if tasks.has_workers()
            else msg("The questions are up to date."),
        )
        return self.back(viewer)


def _find(viewer: Viewer, pk: int) -> Any:
    question = visible.ranked(visible.questions(viewer).filter(pk=pk)).first()
    if question is None:
        raise Refused(msg("There is no open question %(id)s. It may have been answered or settled.", id=pk))
    return question


def _merge_candidates(queue: Queue, question: Question, shown: list[str]) -> str:
    """Merges at once if there is nothing to choose or lose. Otherwise returns the merge page."""
    if answering.lacking(queue.viewer, [question]):
        raise PermissionDenied
    [one] = asked.describe(queue.viewer, [question])
    if set(shown) != set(map(str, one.candidates)):
        raise Refused(msg("The candidates have changed since you opened this page. Look at them again."))
    merging = Merging(queue.viewer, one.entity, list(map(str, one.candidates)))
    if not merging.is_plain:
        return _merge_url(queue, question, one.candidates)
    merging.apply(merging.fingerprint)
    return ""


def _merge_url(queue: Queue, question: Question, pks: list[Any]) -> str:
    query = {"record": pks, "next": queue.url_of(question), "then": queue.url_of(queue.following(question))}
    page = queue.viewer.url("linking_storedsuggestion_merge", question.entity)
    return f"{page}?{urlencode(query, doseq=True)}"


def _found(comparison: asked.Comparison, text: str) -> dict[str, Any]:
    """The context of a search for another record."""
    viewer, entity, first = comparison.viewer, comparison.entity, comparison.questions[0]
    noun = entity.model._meta.verbose_name
    if not text:
        return {"noun": noun}
    stored = records.search(viewer, entity, first.scope, text, wording.name_of(first), SHOWN_FOUND + 1)
    table = comparison.table(stored[:SHOWN_FOUND])
    return {"noun": noun, "q": text, "found": table, "found_more": len(stored) > SHOWN_FOUND}

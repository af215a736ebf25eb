"""The queue of questions, each question's page, and one answer for many."""

from collections.abc import Iterator
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import HttpResponse, HttpResponseRedirect
from django.utils.http import urlencode

from linking import db, tasks
from linking.admin import answering, asked, records, visible
from linking.admin.access import Viewer
from linking.admin.answering import Action, Choice
from linking.admin.base import GET, POST, ReviewAdmin, Route, given, number, paged
from linking.admin.holding import holder
from linking.admin.merging import Merging, may_merge
from linking.admin.mixins import MOST_MERGED
from linking.errors import Refused
from linking.models import Chore, Question
from linking.review import wording
from linking.review.answers import ALLOWED
from linking.review.questions import entity_of

SHOWN_RECORDS = 20
SHOWN_QUESTIONS = 10
TOGETHER = {
    Action.CREATE: "Create a new record for each",
    Action.RECORD: "Link all to one record",
    Action.SEPARATE: "Keep their rows separate",
    Action.DISCARD: "Discard their rows",
}


class QuestionAdmin(ReviewAdmin):
    def routes(self) -> Iterator[Route]:
        yield "", "changelist", self.queue, GET
        yield "together/", "together", self.together, POST
        yield "sweep/", "sweep", self.sweep, POST
        yield "<int:pk>/", "change", self.question, GET
        yield "<int:pk>/answer/", "answer", self.answer, POST

    def list_url(self, viewer: Viewer) -> str:
        return super().list_url(viewer) + _filters(viewer)

    def queue(self, viewer: Viewer) -> HttpResponse:
        questions = _filtered(viewer)
        paging = paged(viewer, visible.ranked(questions), self.list_per_page)
        listed = asked.describe(viewer, list(paging["page"]))
        sweep = tasks.chores(Chore.Kind.SWEEP, [""]).first() if listed else None
        chores = filter(None, [*(one.chore for one in listed), sweep])
        kinds = set(visible.questions(viewer, _run(viewer)).values_list("kind", flat=True).distinct())
        return self.render(
            viewer,
            "queue",
            "Questions",
            listed=listed,
            rows=visible.rows_held(questions),
            run=_run(viewer),
            filters=_filters(viewer),
            kind=viewer.request.GET.get("kind"),
            kinds=[(kind, name) for kind, name in Question.Kind.choices if kind in kinds],
            actions=[(a, name) for a, name in TOGETHER.items() if any(a in ALLOWED[k] for k in kinds)],
            chore=next((chore for chore in chores if chore.is_under_way), None),
            sweep=sweep,
            may_sweep=visible.may_review(viewer, "change"),
            **paging,
        )

    def question(self, viewer: Viewer, pk: int) -> HttpResponse:
        question = _open(viewer, pk)
        [one] = asked.describe(viewer, [question])
        model, text = one.entity.model, _search_text(viewer)
        paging = paged(viewer, one.candidates, SHOWN_RECORDS)
        stored = list(records.fetch(viewer, one.entity, paging["page"]).values())
        if not text and question.kind == Question.Kind.MISSING:
            text = "".join(wording.name_of(question).split()[:1])
        following, samples = _following(viewer, question), holder().samples(viewer, question)
        lacking = answering.lacking(viewer, [question])
        can_merge = 2 <= len(one.candidates) <= MOST_MERGED and may_merge(viewer, one.entity)
        return self.render(
            viewer,
            "question",
            one.title,
            asked=one,
            question=question,
            filters=_filters(viewer),
            table=asked.comparison(viewer, [one], stored),
            conflicts=list(asked.conflicts(one)),
            samples=samples,
            more_rows=question.rows - sum(len(sample.rows) for sample in samples),
            kept=_kept(viewer),
            left=_filtered(viewer).count(),
            skip_url=self._url_of(viewer, following) if following else "",
            lacking=[str(model._meta.verbose_name_plural) for model in lacking],
            may_answer=not (lacking or one.is_under_way or one.is_settled),
            may_create=viewer.may("add", model),
            merge_url=self._merge_url(viewer, question, one.candidates) if can_merge else "",
            **_found(viewer, [one], text),
            **paging,
        )

    def answer(self, viewer: Viewer, pk: int) -> HttpResponse:
        question = _open(viewer, pk)
        try:
            if viewer.request.POST.get("action") != "merge":
                answering.give(viewer, [question], _choice(viewer, question))
            elif url := self._merge_candidates(viewer, question):
                return HttpResponseRedirect(url)
        except Refused as error:
            messages.error(viewer.request, str(error))
            return HttpResponseRedirect(self._url_of(viewer, question))
        return HttpResponseRedirect(self._url_of(viewer, _following(viewer, question)))

    def together(self, viewer: Viewer) -> HttpResponse:
        """Shows what the answer will cover, and gives it once that is confirmed."""
        data, questions = viewer.request.POST, _selected(viewer)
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
            f"{TOGETHER[action]}: {records.plural(len(questions), 'question')}",
            action=action,
            listed=shown,
            more=len(questions) - len(shown),
            ids=",".join(str(question.pk) for question in questions),
            rows=visible.rows_held(db.having(db.rows_of(Question), "pk", [q.pk for q in questions])),
            filters=_filters(viewer),
            may_answer=True,
            **(_found(viewer, shown, _search_text(viewer)) if action == Action.RECORD else {}),
        )

    def sweep(self, viewer: Viewer) -> HttpResponse:
        if not visible.may_review(viewer, "change"):
            raise PermissionDenied
        tasks.request_sweep()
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
        query["then"] = self._url_of(viewer, _following(viewer, question))
        return f"{viewer.url('linking_merge_new', question.entity)}?{urlencode(query, doseq=True)}"

    def _url_of(self, viewer: Viewer, question: Question | None) -> str:
        if question is None:
            return self.list_url(viewer)
        return viewer.url("linking_question_change", question.pk) + _filters(viewer)


def _run(viewer: Viewer) -> int | None:
    return number(text) if (text := viewer.request.GET.get("run")) else None


def _kept(viewer: Viewer) -> dict[str, Any]:
    """The queue's filters go along from page to page."""
    return {name: viewer.request.GET[name] for name in ("run", "kind") if viewer.request.GET.get(name)}


def _filters(viewer: Viewer) -> str:
    return f"?{urlencode(kept)}" if (kept := _kept(viewer)) else ""


def _filtered(viewer: Viewer) -> QuerySet[Question]:
    questions, kind = visible.questions(viewer, _run(viewer)), viewer.request.GET.get("kind")
    return questions.filter(kind=kind) if kind in Question.Kind.values else questions


def _open(viewer: Viewer, pk: int) -> Any:
    question = visible.ranked(visible.questions(viewer).filter(pk=pk)).first()
    if question is None:
        raise Refused(f"There is no open question {pk}. It may have been answered or settled.")
    return question


def _following(viewer: Viewer, question: Any) -> Question | None:
    """The next in the queue, so that skipped ones come round again only at its end."""
    handed_over = db.rows_of(Chore).filter(kind=Chore.Kind.ANSWER, error="").values_list("subject", flat=True)
    others = visible.ranked(_filtered(viewer).exclude(pk__in=[question.pk, *map(int, handed_over)]))
    later = others.filter(Q(rows__lt=question.rows) | Q(rows=question.rows, pk__gt=question.pk))
    following: Question | None = later.first() or others.first()
    return following


def _selected(viewer: Viewer) -> list[Question]:
    """Those that cannot take the answer are left out, and the person is told."""
    data, questions = viewer.request.POST, _filtered(viewer)
    if data.get("action") not in TOGETHER:
        raise Refused("Choose an answer for the selected questions.")
    if "all" not in data:
        ids = [number(pk) for text in data.getlist("question") for pk in text.split(",")]
        questions = db.having(questions, "pk", ids)
    selected = list(visible.ranked(questions))
    chores = tasks.chores(Chore.Kind.ANSWER, [question.pk for question in selected])
    busy = {int(chore.subject) for chore in chores if chore.is_under_way}
    fitting = [q for q in selected if data["action"] in ALLOWED[q.kind] and q.pk not in busy]
    if not fitting:
        raise Refused("Select at least one open question that can take this answer.")
    if left := len(selected) - len(fitting):
        messages.warning(
            viewer.request, f"Left out: {records.plural(left, 'question')} that cannot take this answer."
        )
    return fitting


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
    stored = list(records.search(viewer, first.entity, first.question.scope, text)[: SHOWN_RECORDS + 1])
    table = asked.comparison(viewer, questions, stored[:SHOWN_RECORDS])
    return {"noun": first.noun, "q": text, "found": table, "found_more": len(stored) > SHOWN_RECORDS}

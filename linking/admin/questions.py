"""The queue of questions, each question's page, and one answer for many."""

from functools import cached_property
from itertools import chain
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.postgres.forms import SimpleArrayField
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import Http404, HttpResponse, HttpResponseRedirect
from django.utils.http import urlencode
from django.utils.translation import gettext_lazy as _

from linking import db, jobs, tasks
from linking.admin import answering, asked, base, records, tenants, visible
from linking.admin.access import Viewer
from linking.admin.answering import Action
from linking.admin.base import GET, POST, ButtonField, ListField, NumberField, TextField, paged, read
from linking.admin.merging import PendingMerge, may_merge
from linking.errors import Refused
from linking.messages import msg, nmsg
from linking.models import BackgroundJob, Question
from linking.review.answers import ALLOWED
from linking.review.questions import entity_of
from linking.review.wording import name_of

SHOWN_RECORDS = 20
SHOWN_FOUND = 8
SHOWN_QUESTIONS = 10

TOGETHER = {
    Action.CREATE: _("Create a new record for each"),
    Action.RECORD: _("Link all to one record"),
    Action.SEPARATE: _("Keep their rows separate"),
    Action.DISCARD: _("Discard their rows"),
}


class Queue(forms.Form):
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

    def following(self, question: Any) -> Any:
        """The next in the queue or None, so that skipped ones come round again only at its end."""
        others = visible.ranked(self.questions.exclude(pk__in=[question.pk, *answering.under_way()]))
        later = others.filter(Q(rows__lt=question.rows) | Q(rows=question.rows, pk__gt=question.pk))
        return later.first() or others.first()

    def url_of(self, question: Question | None) -> str:
        page = ("linking_question_change", question.pk) if question else ("linking_question_changelist",)
        return self.viewer.url(*page, **self.filters)

    def merge_url(self, question: Question, pks: list[Any]) -> str:
        query = {"record": pks, "next": self.url_of(question), "then": self.url_of(self.following(question))}
        return self.viewer.url("linking_storedsuggestion_merge", question.entity, **query)

    def actions(self) -> list[tuple[str, str]]:
        """The answers that the viewer can give to at least one of the questions."""
        possible = {
            action
            for label, kind in self.questions.values_list("entity", "kind").distinct()
            for action in ALLOWED[kind]
            if action != Action.CREATE or self.viewer.may("add", entity_of(label).model)
        }
        return [(action, str(name)) for action, name in TOGETHER.items() if action in possible]


def listing(viewer: Viewer) -> HttpResponse:
    queue = Queue(viewer)
    kinds = set(queue.of_any_kind.values_list("kind", flat=True).distinct())
    if kinds and queue.filters.get("kind") not in (None, *kinds):  # all of that kind are answered
        del queue.filters["kind"]
        return HttpResponseRedirect(queue.url_of(None))
    page = paged(viewer, visible.ranked(queue.questions))
    listed, settled = asked.describe(viewer, list(page)), visible.held_rows.settled_rows(viewer)
    sweep = jobs.background(BackgroundJob.SWEEP).first() if listed or settled else None
    begun = filter(None, [*(one.job for one in listed), sweep])
    return viewer.render(
        "admin/linking/queue.html",
        msg("Questions"),
        page=page,
        listed=listed,
        first=next((one.question for one in listed if not one.is_under_way), None),
        rows=visible.rows_held(queue.questions),
        filters=queue.query,
        kinds=[(kind, name) for kind, name in Question.Kind.choices if kind in kinds],
        actions=queue.actions(),
        job=next((job for job in begun if job.is_under_way or job.is_stalled), None),
        sweep=sweep,
        settled=settled,
        unseen=0 if listed else visible.held_rows.waiting_rows(viewer, queue.filters.get("run")),
        may_sweep=visible.may_review(viewer, "change"),
        **queue.filters,
    )


def detail(viewer: Viewer, pk: int) -> HttpResponse:
    queue, question, text = Queue(viewer), _find(viewer, pk), base.searched(viewer)
    [one], comparison = asked.describe(viewer, [question]), asked.Comparison(viewer, [question])
    candidates = comparison.ranked(records.fetch(viewer, one.entity, one.candidates).values())
    page = paged(viewer, candidates, SHOWN_RECORDS)
    if not text and question.kind == Question.Kind.MISSING:
        text = "".join(name_of(question).split()[:1])
    following, samples = queue.following(question), visible.held_rows.samples(viewer, question)
    lacking = answering.not_importable(viewer, [question])
    can_merge = not records.count_problem(len(one.candidates)) and may_merge(viewer, one.entity)
    return viewer.render(
        "admin/linking/question.html",
        one.title,
        asked=one,
        question=question,
        filters=queue.query,
        page=page,
        table=comparison.table(list(page)),
        conflict=asked.conflict(one) if question.kind == Question.Kind.CONFLICT else None,
        samples=samples,
        more_rows=question.rows - sum(len(sample["rows"]) for sample in samples),
        kept=queue.filters,
        left=queue.questions.count(),
        skip_url=queue.url_of(following) if following else "",
        lacking=[str(model._meta.verbose_name_plural) for model in lacking],
        may_answer=not (lacking or one.is_under_way or one.is_settled),
        may_create=viewer.may("add", one.entity.model),
        merge_url=queue.merge_url(question, one.candidates) if can_merge else "",
        **_found(comparison, text),
    )


def answer(viewer: Viewer, pk: int) -> HttpResponse:
    queue, question = Queue(viewer), _find(viewer, pk)
    action, candidates = read(viewer, action=TextField(), candidate=ListField(TextField()))
    try:
        if action != "merge":
            answering.give(viewer, [question])
        elif not _merge_at_once(viewer, question, candidates):
            return HttpResponseRedirect(queue.merge_url(question, candidates))
    except Refused as error:
        viewer.tell(str(error), messages.ERROR)
        return HttpResponseRedirect(queue.url_of(question))
    return HttpResponseRedirect(queue.url_of(queue.following(question)))


def _merge_at_once(viewer: Viewer, question: Question, shown: list[str]) -> bool:
    """Merges the candidates if there is nothing to choose or lose."""
    answering.require_import(viewer, [question])
    [one] = asked.describe(viewer, [question])
    if set(shown) != set(map(str, one.candidates)):
        raise Refused(msg("The candidates have changed since you opened this page. Look at them again."))
    merging = PendingMerge(viewer, one.entity, list(map(str, one.candidates)))
    if is_plain := merging.is_plain:
        merging.apply(merging.fingerprint)
    return is_plain


def together(viewer: Viewer) -> HttpResponse | None:
    """Shows what one answer for many questions will cover, and gives it once that is confirmed."""
    field = base.choice_field(TOGETHER, msg("Choose an answer for the selected questions."))
    action, record, is_confirmed = read(viewer, action=field, record=TextField(), confirm=ButtonField())
    questions = _selected(queue := Queue(viewer), action)
    answering.require_import(viewer, questions)
    if action == Action.RECORD and len({(q.entity, q.scope) for q in questions}) > 1:
        raise Refused(msg("To link them to one record, select questions about the same kind of record."))
    if is_confirmed or record:
        answering.give(viewer, questions)
        return None
    found = (
        _found(asked.Comparison(viewer, questions), base.searched(viewer)) if action == Action.RECORD else {}
    )
    entities = map(entity_of, sorted({question.entity for question in questions}))
    return viewer.render(
        "admin/linking/together.html",
        nmsg(
            "%(answer)s: %(count)s question",
            "%(answer)s: %(count)s questions",
            len(questions),
            answer=TOGETHER[action],
        ),
        action=action,
        shared=[entity.model._meta.verbose_name_plural for entity in entities if tenants.is_shared(entity)],
        listed=asked.describe(viewer, questions[:SHOWN_QUESTIONS]),
        more=len(questions[SHOWN_QUESTIONS:]),
        ids=",".join(str(question.pk) for question in questions),
        rows=answering.count_rows(questions),
        filters=queue.query,
        may_answer=True,
        **found,
    )


def _selected(queue: Queue, action: str) -> list[Question]:
    """A value of ``question`` may join ids by commas. Those that cannot take the answer are left out."""
    is_all, lists = read(queue.viewer, all=ButtonField(), question=ListField(SimpleArrayField(NumberField())))
    questions = queue.questions if is_all else db.filter_in(queue.questions, "pk", chain(*lists))
    chosen, busy = list(visible.ranked(questions)), answering.under_way()
    fitting = [q for q in chosen if action in ALLOWED[q.kind] and q.pk not in busy]
    if not fitting:
        raise Refused(msg("Select at least one open question that can take this answer."))
    if left := len(chosen) - len(fitting):
        text = nmsg(
            "Left out: %(count)s question that cannot take this answer.",
            "Left out: %(count)s questions that cannot take this answer.",
            left,
        )
        queue.viewer.warn(text)
    return fitting


def sweep(viewer: Viewer) -> None:
    if not visible.may_review(viewer, "change"):
        raise PermissionDenied
    tasks.request_sweep(always=True)
    later = msg("The questions are being checked against today's records in the background.")
    viewer.tell(later if tasks.has_workers() else msg("The questions are up to date."), messages.INFO)


def _find(viewer: Viewer, pk: int) -> Any:
    question = visible.ranked(visible.questions(viewer).filter(pk=pk)).first()
    if question is None:
        raise Refused(msg("There is no open question %(id)s. It may have been answered or settled.", id=pk))
    return question


def _found(comparison: asked.Comparison, text: str) -> dict[str, Any]:
    """The context of a search for another record."""
    viewer, entity, first = comparison.viewer, comparison.entity, comparison.questions[0]
    noun = entity.model._meta.verbose_name
    if not text:
        return {"noun": noun}
    stored = records.search(viewer, entity, first.scope, text, name_of(first), SHOWN_FOUND + 1)
    table = comparison.table(stored[:SHOWN_FOUND])
    return {"noun": noun, "q": text, "found": table, "found_more": len(stored) > SHOWN_FOUND}


class QuestionAdmin(base.PagesAdmin):
    routes = (
        ("", "changelist", listing, GET),
        ("together/", "together", together, POST),
        ("sweep/", "sweep", sweep, POST),
        ("<int:pk>/", "change", detail, GET),
        ("<int:pk>/answer/", "answer", answer, POST),
    )

    def list_url(self, viewer: Viewer) -> str:
        return Queue(viewer).url_of(None)

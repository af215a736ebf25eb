"""The queue as a request sees it: its filters, its order, and the questions that are selected."""

from typing import Any

from django.contrib import messages
from django.db.models import Q, QuerySet
from django.utils.http import urlencode

from linking import db
from linking.admin import visible
from linking.admin.access import Viewer
from linking.admin.answering import Action, under_way
from linking.admin.base import number
from linking.errors import Refused
from linking.models import Question
from linking.review.answers import ALLOWED
from linking.review.questions import entity_of
from linking.words import plural

TOGETHER = {
    Action.CREATE: "Create a new record for each",
    Action.RECORD: "Link all to one record",
    Action.SEPARATE: "Keep their rows separate",
    Action.DISCARD: "Discard their rows",
}


def run(viewer: Viewer) -> int | None:
    return number(text) if (text := viewer.request.GET.get("run")) else None


def kept(viewer: Viewer) -> dict[str, Any]:
    """The queue's filters go along from page to page."""
    return {name: viewer.request.GET[name] for name in ("run", "kind") if viewer.request.GET.get(name)}


def query(viewer: Viewer) -> str:
    return f"?{urlencode(filters)}" if (filters := kept(viewer)) else ""


def filtered(viewer: Viewer) -> QuerySet[Question]:
    questions, kind = visible.questions(viewer, run(viewer)), viewer.request.GET.get("kind")
    return questions.filter(kind=kind) if kind in Question.Kind.values else questions


def find(viewer: Viewer, pk: int) -> Any:
    question = visible.ranked(visible.questions(viewer).filter(pk=pk)).first()
    if question is None:
        raise Refused(f"There is no open question {pk}. It may have been answered or settled.")
    return question


def following(viewer: Viewer, question: Any) -> Question | None:
    """The next in the queue, so that skipped ones come round again only at its end."""
    others = visible.ranked(filtered(viewer).exclude(pk__in=[question.pk, *under_way()]))
    later = others.filter(Q(rows__lt=question.rows) | Q(rows=question.rows, pk__gt=question.pk))
    found: Question | None = later.first() or others.first()
    return found


def offered(viewer: Viewer, questions: QuerySet[Question]) -> list[tuple[str, str]]:
    """The answers that the viewer can give to at least one of the questions."""
    possible = {
        action
        for label, kind in questions.values_list("entity", "kind").distinct()
        for action in ALLOWED[kind]
        if action != Action.CREATE or viewer.may("add", entity_of(label).model)
    }
    return [(action, name) for action, name in TOGETHER.items() if action in possible]


def selected(viewer: Viewer) -> list[Question]:
    """Those that cannot take the answer are left out, and the person is told."""
    data, questions = viewer.request.POST, filtered(viewer)
    if data.get("action") not in TOGETHER:
        raise Refused("Choose an answer for the selected questions.")
    if "all" not in data:
        ids = [number(pk) for text in data.getlist("question") for pk in text.split(",")]
        questions = db.having(questions, "pk", ids)
    chosen = list(visible.ranked(questions))
    busy = under_way()
    fitting = [q for q in chosen if data["action"] in ALLOWED[q.kind] and q.pk not in busy]
    if not fitting:
        raise Refused("Select at least one open question that can take this answer.")
    if left := len(chosen) - len(fitting):
        messages.warning(
            viewer.request, f"Left out: {plural(left, 'question')} that cannot take this answer."
        )
    return fitting

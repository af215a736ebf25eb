"""The review pages: questions, remembered answers, duplicates and merges."""

from dataclasses import dataclass

from django.contrib import admin
from django.http import HttpRequest

from linking import suggestions
from linking.admin import answers, duplicates, questions, unmerging, visible
from linking.admin.access import Viewer
from linking.admin.mixins import LinkedAdminMixin
from linking.models import Answer, Merge, Question, StoredSuggestion

__all__ = ["LinkedAdminMixin", "Viewer", "Waiting", "register", "waiting"]


def register(site: admin.AdminSite) -> None:
    """Give a project's own ``AdminSite`` the review pages. The default site has them already."""
    site.register(Question, questions.QuestionAdmin)
    site.register(Answer, answers.AnswerAdmin)
    site.register(StoredSuggestion, duplicates.DuplicatesAdmin)
    site.register(Merge, unmerging.MergeAdmin)


@dataclass(frozen=True)
class Waiting:
    """``duplicates`` counts groups, as last listed. A URL is empty if its page is closed to the request."""

    questions: int
    rows: int
    duplicates: int
    unscanned: list[str]  # plural names of the models that have records, and no scan yet
    is_stale: bool  # whether a list has yet to follow some changes
    questions_url: str
    duplicates_url: str


def waiting(request: HttpRequest, site: admin.AdminSite | None = None) -> Waiting:
    """What waits for this request's user. It starts an entity's first scan, if a worker can do that."""
    viewer = Viewer.of(request, site)
    asked, scans = visible.questions(viewer), duplicates.last_scans(viewer)
    scanned, unscanned = [e for e in scans if scans[e]], [e for e in scans if not scans[e]]
    for entity in unscanned:
        duplicates.request_scan_if_idle(entity)
    return Waiting(
        questions=asked.count(),
        rows=visible.rows_held(asked),
        duplicates=sum(duplicates.count_groups(viewer, entity) for entity in scanned),
        unscanned=[str(entity.model._meta.verbose_name_plural) for entity in unscanned],
        is_stale=not all(suggestions.is_current(entity.model) for entity in scanned),
        questions_url=viewer.model_url(Question, "changelist") if visible.may_review(viewer) else "",
        duplicates_url=viewer.model_url(StoredSuggestion, "changelist") if visible.entities(viewer) else "",
    )


register(admin.site)

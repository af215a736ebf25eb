"""What waits for a person, for a site's first page."""

from dataclasses import dataclass

from django.contrib.admin import AdminSite
from django.http import HttpRequest

from linking import suggestions
from linking.admin import duplicates, visible
from linking.admin.access import Viewer
from linking.suggestions.stored import group_numbers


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


def waiting(request: HttpRequest, site: AdminSite | None = None) -> Waiting:
    """What waits for this request's user. It starts an entity's first scan, if a worker can do that."""
    viewer = Viewer(request, site)
    asked, entities = visible.questions(viewer), visible.entities(viewer)
    scans = duplicates.last_scans(viewer)
    unscanned = [entity for entity, last in scans.items() if last is None]
    for entity in unscanned:
        duplicates.scan_unasked(entity)
    return Waiting(
        questions=asked.count(),
        rows=visible.rows_held(asked),
        duplicates=sum(
            group_numbers(visible.duplicates(viewer, entity)).count()
            for entity, last in scans.items()
            if last
        ),
        unscanned=[str(entity.model._meta.verbose_name_plural) for entity in unscanned],
        is_stale=not all(suggestions.is_current(entity.model) for entity, last in scans.items() if last),
        questions_url=viewer.url("linking_question_changelist") if visible.may_review(viewer) else "",
        duplicates_url=viewer.url("linking_storedsuggestion_changelist") if entities else "",
    )

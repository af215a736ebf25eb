"""What waits for a person, for a site's first page."""

from dataclasses import dataclass

from django.contrib.admin import AdminSite
from django.http import HttpRequest

from linking.admin import scanning, visible
from linking.admin.access import Viewer


@dataclass(frozen=True)
class Waiting:
    """``duplicates`` counts pairs, as last scanned. A URL is empty if its page is closed to the request."""

    questions: int
    rows: int
    duplicates: int
    unscanned: list[str]  # plural names of the models that have records, and no scan yet
    is_stale: bool  # whether a scan has missed newer changes
    questions_url: str
    duplicates_url: str


def waiting(request: HttpRequest, site: AdminSite | None = None) -> Waiting:
    """What waits for this request's user. It starts an entity's first scan, if a worker can do that."""
    viewer = Viewer(request, site)
    asked, entities = visible.questions(viewer), visible.entities(viewer)
    scans = scanning.last_scans(viewer)
    unscanned = [entity for entity, last in scans.items() if last is None]
    for entity in unscanned:
        scanning.start_unasked(entity)
    return Waiting(
        questions=asked.count(),
        rows=visible.rows_held(asked),
        duplicates=sum(visible.duplicates(viewer, entity).count() for entity, last in scans.items() if last),
        unscanned=[str(entity.model._meta.verbose_name_plural) for entity in unscanned],
        is_stale=any(scanning.is_stale(entity, last) for entity, last in scans.items() if last),
        questions_url=viewer.url("linking_question_changelist") if visible.may_review(viewer) else "",
        duplicates_url=viewer.url("linking_storedsuggestion_changelist") if entities else "",
    )

"""When a list of duplicates is out of date, and when a page starts a scan."""

from datetime import timedelta

from django.utils import timezone

from linking import db, jobs, suggestions, tasks
from linking.admin import visible
from linking.admin.access import Viewer
from linking.admin.visible import holder
from linking.conf import setting
from linking.entities import Entity
from linking.models import BackgroundJob, Merge, Scan


def last_scans(viewer: Viewer) -> dict[Entity, Scan | None]:
    """For each entity of which the viewer has any record."""
    filled = (entity for entity in visible.entities(viewer) if viewer.records(entity.model).exists())
    return {entity: suggestions.last_scan(entity.model) for entity in filled}


def is_stale(entity: Entity, last: Scan | None) -> bool:
    if last is None or timezone.now() - last.started_at > timedelta(seconds=setting("SCAN_AGE")):
        return True
    unmerged = db.rows_of(Merge).filter(entity=entity.label, undone_at__gt=last.started_at)
    return holder().imported_since(last.started_at) or unmerged.exists()


def start_unasked(entity: Entity) -> None:
    """Not if the request would have to do the work, nor again after a failure or a worker's death."""
    earlier = jobs.background(BackgroundJob.SCAN, [entity.label])
    if tasks.has_workers() and not any(job.error or job.is_under_way or job.is_stalled for job in earlier):
        tasks.request_scan(entity)

"""What the admin's first page says."""

from typing import Any

from django.db.models import Count, Q

from importer.admin import pages, visible
from importer.models import Run
from importer.runs.control import stalled
from linking.admin import Viewer, waiting

State = Run.State


def context(viewer: Viewer) -> dict[str, Any]:
    models = sorted(visible.importable(viewer), key=lambda model: str(model._meta.verbose_name_plural))
    runs = visible.runs(viewer).filter(draft__confirmed=None)
    is_real = Q(draft__isnull=True)
    return {
        "waiting": waiting(viewer.request, viewer.site),
        "imports": [
            (model._meta.verbose_name_plural, pages.model_url(viewer, model, "import")) for model in models
        ],
        "runs_url": viewer.url("importer_run_changelist"),
        "runs": runs.aggregate(
            active=Count("pk", filter=is_real & Q(state__in=[State.QUEUED, State.RUNNING]) & ~stalled()),
            stalled=Count("pk", filter=is_real & stalled()),
            drafts=Count("pk", filter=~is_real),
        ),
    }

"""What the admin's first page says."""

from typing import Any

from django.db.models import Count

from importer.admin import pages, visible
from importer.admin.filters import PHASES
from linking.admin import Viewer, waiting


def context(viewer: Viewer) -> dict[str, Any]:
    models = sorted(visible.importable(viewer), key=lambda model: str(model._meta.verbose_name_plural))
    counts = {name: Count("pk", filter=PHASES[name][1]) for name in ("active", "stalled", "draft")}
    return {
        "waiting": waiting(viewer.request, viewer.site),
        "imports": [
            (model._meta.verbose_name_plural, pages.model_url(viewer, model, "import")) for model in models
        ],
        "runs_url": viewer.url("importer_run_changelist"),
        "runs": visible.listed(viewer).aggregate(**{f"{name}_runs": n for name, n in counts.items()}),
    }

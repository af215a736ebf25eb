"""Template tags and filters of the import pages."""

from typing import Any

from django import template
from django.db.models import Count
from django.utils.formats import number_format

from importer.admin import pages, visible
from importer.admin.runs import PHASES
from linking.admin import Viewer, waiting

register = template.Library()


@register.inclusion_tag("importer/dashboard.html", takes_context=True)
def import_dashboard(context: template.Context) -> dict[str, Any]:
    """What is waiting, and what can be imported, for an admin's index page."""
    request = context["request"]
    view = request.resolver_match.func if request.resolver_match else None
    viewer = Viewer(request, getattr(view, "admin_site", None))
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


@register.filter
def grouped(number: int) -> str:
    return number_format(number, force_grouping=True)

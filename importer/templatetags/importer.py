"""Template tags and filters of the import pages."""

from datetime import timedelta
from typing import Any

from django import template
from django.db.models import Count, Q
from django.utils import timezone
from django.utils.formats import number_format

from importer.admin import feeds, pages, visible
from importer.admin.runs import PHASES
from linking.admin import Viewer, waiting

RECENT = timedelta(days=7)

register = template.Library()


@register.inclusion_tag("importer/dashboard.html", takes_context=True)
def import_dashboard(context: template.Context) -> dict[str, Any]:
    """What is waiting, and what can be imported, for an admin's index page."""
    request = context["request"]
    view = request.resolver_match.func if request.resolver_match else None
    viewer = Viewer(request, getattr(view, "admin_site", None))
    models = sorted(visible.importable(viewer), key=lambda model: str(model._meta.verbose_name_plural))
    counts = {name: Count("pk", filter=PHASES[name][1]) for name in ("active", "stalled", "draft")}
    counts["failed"] = Count("pk", filter=PHASES["failed"][1] & Q(created_at__gte=timezone.now() - RECENT))
    statuses = feeds.statuses(viewer)
    return {
        "waiting": waiting(viewer.request, viewer.site),
        "imports": [
            (model._meta.verbose_name_plural, pages.model_url(viewer, model, "import")) for model in models
        ],
        "feeds_url": viewer.url("importer_run_feeds") if statuses else "",
        "troubled_feeds": sum(status.needs_a_look for status in statuses),
        "runs_url": viewer.url("importer_run_changelist"),
        "runs": visible.listed(viewer).aggregate(**{f"{name}_runs": n for name, n in counts.items()}),
    }


@register.filter
def grouped(number: int) -> str:
    return number_format(number, force_grouping=True)

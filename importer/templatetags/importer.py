"""Template tags and filters of the import pages."""

from datetime import timedelta
from typing import Any

from django import template
from django.db.models import Count, Q
from django.utils import timezone

from importer.runs import summary
from linking.messages import grouped, verbatim

RECENT = timedelta(days=7)

register = template.Library()


@register.inclusion_tag("importer/dashboard.html", takes_context=True)
def import_dashboard(context: template.Context) -> dict[str, Any]:
    """What is waiting, and what can be imported, for an admin's index page."""
    # Django loads every tag library, also in a site that has no admin.
    from importer.admin import access, feeds
    from importer.admin.runs import FILTERS
    from linking.admin import Viewer, waiting

    request = context["request"]
    view = request.resolver_match.func if request.resolver_match else None
    viewer = Viewer.of(request, getattr(view, "admin_site", None))
    models = sorted(access.importable(viewer), key=lambda model: str(model._meta.verbose_name_plural))
    counts = {name: Count("pk", filter=FILTERS[name][1]) for name in ("active", "stalled", "draft")}
    counts["failed"] = Count("pk", filter=FILTERS["failed"][1] & Q(created_at__gte=timezone.now() - RECENT))
    statuses = feeds.statuses(viewer)
    return {
        "waiting": waiting(viewer.request, viewer.site),
        "imports": [(model._meta.verbose_name_plural, viewer.model_url(model, "import")) for model in models],
        "feeds_url": viewer.url("importer_run_feeds") if statuses else "",
        "troubled_feeds": sum(status.needs_a_look for status in statuses),
        "runs_url": viewer.url("importer_run_changelist"),
        "runs": access.listed(viewer).aggregate(**{f"{name}_runs": n for name, n in counts.items()}),
    }


@register.filter
def facts(how: dict[str, Any]) -> list[tuple[str, str]]:
    """How a file was read, as names and values in the reader's language."""
    return [(verbatim(name), text) for name, text in summary.facts(how).items() if name != "format"]


register.filter(grouped)

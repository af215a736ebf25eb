"""Template tags and filters of the import pages."""

from typing import Any

from django import template
from django.utils.formats import number_format

from importer.admin import dashboard
from linking.admin import Viewer

register = template.Library()


@register.inclusion_tag("importer/dashboard.html", takes_context=True)
def import_dashboard(context: template.Context) -> dict[str, Any]:
    """What is waiting, and what can be imported, for an admin's index page."""
    request = context["request"]
    view = request.resolver_match.func if request.resolver_match else None
    return dashboard.context(Viewer(request, getattr(view, "admin_site", None)))


@register.filter
def grouped(number: int) -> str:
    return number_format(number, force_grouping=True)

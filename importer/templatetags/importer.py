"""Template tags and filters of the import pages."""

from typing import Any

from django import template
from django.contrib.admin.sites import all_sites
from django.utils.formats import number_format

from importer.admin import dashboard
from linking.admin import Viewer

register = template.Library()


@register.inclusion_tag("importer/dashboard.html", takes_context=True)
def import_dashboard(context: template.Context) -> dict[str, Any]:
    """What is waiting, and what can be imported, for an admin's index page."""
    request = context["request"]
    name = getattr(request, "current_app", None)
    return dashboard.context(Viewer(request, next((site for site in all_sites if site.name == name), None)))


@register.filter
def grouped(number: int) -> str:
    return number_format(number, force_grouping=True)

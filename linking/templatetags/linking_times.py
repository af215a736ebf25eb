"""Spans of time in the pages' sentences."""

from datetime import datetime, timedelta

from django import template
from django.utils import timezone
from django.utils.timesince import timesince

from linking.messages import msg

register = template.Library()


@register.filter
def elapsed(since: datetime | None) -> str:
    """Like ``timesince``, but never "0 minutes"."""
    is_recent = since and timezone.now() - since < timedelta(minutes=1)
    return msg("less than a minute") if is_recent else timesince(since) if since else ""

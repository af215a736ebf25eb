"""Settings, read as ``LINKING_<NAME>`` from Django's settings."""

from typing import Any

from django.conf import settings

DEFAULTS: dict[str, Any] = {
    "LOCK_TIMEOUT": 60,  # seconds
    "ROWS_IN_REQUEST": 500,  # the admin leaves more held rows than this to a background task
    "ANSWERS_AT_ONCE": 1000,  # of one answer for many questions, in one transaction
    "SCAN_AGE": 3600,  # seconds, before the admin scans again a table that has changed
    "STALLED_AFTER": 60,  # seconds without a heartbeat, for a background job
    "QUEUE": None,  # of the task backend; by default "default", or else its first
    "PHONE_REGION": None,
    "SHARED_HOSTS_ADD": (),
    "SHARED_HOSTS_REMOVE": (),
    "FREE_MAIL_ADD": (),
    "FREE_MAIL_REMOVE": (),
}


def setting(name: str) -> Any:
    return getattr(settings, f"LINKING_{name}", DEFAULTS[name]) if settings.configured else DEFAULTS[name]

"""Settings, read as ``LINKING_<NAME>`` from Django's settings."""

from typing import Any

from django.conf import settings

DEFAULTS: dict[str, Any] = {
    "LOCK_TIMEOUT": 60,  # seconds
    "PHONE_REGION": None,
    "SHARED_HOSTS_ADD": (),
    "SHARED_HOSTS_REMOVE": (),
    "FREE_MAIL_ADD": (),
    "FREE_MAIL_REMOVE": (),
}


def setting(name: str) -> Any:
    return getattr(settings, f"LINKING_{name}", DEFAULTS[name]) if settings.configured else DEFAULTS[name]

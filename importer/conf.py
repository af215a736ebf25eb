"""Settings, read as ``IMPORTER_<NAME>`` from Django's settings."""

from typing import Any

from django.conf import settings

DEFAULTS: dict[str, Any] = {
    "CHUNK_SIZE": 10_000,
}


def setting(name: str) -> Any:
    return getattr(settings, f"IMPORTER_{name}", DEFAULTS[name]) if settings.configured else DEFAULTS[name]

"""Settings, read as ``IMPORTER_<NAME>`` from Django's settings."""

import codecs
from typing import Any

from django.conf import settings

DEFAULTS: dict[str, Any] = {
    "CHUNK_SIZE": 10_000,
    "STALLED_AFTER": 60,  # seconds without a heartbeat
    "STORAGE": None,  # a private alias in STORAGES for uploads; without one, the database
    "CODE_PAGE": None,  # the one Latin code page that files may have; without it, that of LANGUAGE_CODE
    "MAX_FILE_SIZE": 1_000_000_000,  # bytes
    "MAX_UNPACKED_SIZE": 1_000_000_000,  # bytes
    "MAX_WORKBOOK_TEXT": 200_000_000,  # bytes of shared strings, which stay in memory
    "MAX_COLUMNS": 2_000,
    "MAX_CELL_LENGTH": 1_000_000,  # characters
    "MAX_ROW_LENGTH": 5_000_000,  # characters
    "MAX_BLANK_ROWS": 1_100_000,  # one after another; a whole sheet has fewer
    "MAX_JSON_DEPTH": 50,
}
_CODE_PAGES = {
    "cp1250": ("bs", "cs", "dsb", "hr", "hsb", "hu", "pl", "ro", "sk", "sl", "sq", "sr"),
    "cp1254": ("az", "tr"),
    "cp1257": ("et", "lt", "lv"),
    "cp1258": ("vi",),
}


def setting(name: str) -> Any:
    return getattr(settings, f"IMPORTER_{name}", DEFAULTS[name]) if settings.configured else DEFAULTS[name]


def code_page() -> str:
    """The codec for text in Latin letters that is not Unicode."""
    language = settings.LANGUAGE_CODE.lower().partition("-")[0] if settings.configured else "en"
    usual = next((page for page, languages in _CODE_PAGES.items() if language in languages), "cp1252")
    return codecs.lookup(setting("CODE_PAGE") or usual).name

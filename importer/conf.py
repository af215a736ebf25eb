"""Settings, read as ``IMPORTER_<NAME>`` from Django's settings."""

from typing import Any

from django.conf import settings

DEFAULTS: dict[str, Any] = {
    "CHUNK_SIZE": 10_000,
    "STALLED_AFTER": 60,  # seconds without a heartbeat
    "STORAGE": None,  # a private alias in STORAGES for uploads; without one, the database
    "ENCODINGS": (
        "utf-8",
        "utf-8-sig",
        "utf-16",
        "utf-16-le",
        "utf-16-be",
        "cp1252",
        "cp1250",
        "cp1251",
        "cp932",
        "gb18030",
    ),
    "MAX_FILE_SIZE": 1_000_000_000,  # bytes
    "MAX_UNPACKED_SIZE": 1_000_000_000,  # bytes
    "MAX_WORKBOOK_TEXT": 200_000_000,  # bytes of shared strings, which stay in memory
    "MAX_COLUMNS": 2_000,
    "MAX_CELL_LENGTH": 1_000_000,  # characters
    "MAX_ROW_LENGTH": 5_000_000,  # characters
    "MAX_BLANK_ROWS": 1_100_000,  # one after another; a whole sheet has fewer
    "MAX_JSON_DEPTH": 50,
}


def setting(name: str) -> Any:
    return getattr(settings, f"IMPORTER_{name}", DEFAULTS[name]) if settings.configured else DEFAULTS[name]

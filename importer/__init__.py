"""Import files, and link each row to the right record."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from importer.admin import LinkedImportMixin
    from importer.dedupe import dedupe_file
    from importer.fields import Link
    from importer.options import Options
    from importer.registry import register
    from importer.resources import LinkedResource
    from importer.runs import import_file

__all__ = ["Link", "LinkedImportMixin", "LinkedResource", "Options", "dedupe_file", "import_file", "register"]

# An app's __init__ is imported before models may be, so the names load on first use.
_HOMES = {
    "Link": "fields",
    "LinkedImportMixin": "admin",
    "LinkedResource": "resources",
    "Options": "options",
    "dedupe_file": "dedupe",
    "import_file": "runs",
    "register": "registry",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

"""Import files, and link each row to the right record."""

from typing import TYPE_CHECKING

from linking.lazy import lazy_names

if TYPE_CHECKING:
    from importer.admin import LinkedImportMixin
    from importer.dedupe import dedupe_file
    from importer.fields import Link
    from importer.options import Options
    from importer.registry import register
    from importer.resources import LinkedResource
    from importer.runs import import_file

__all__ = ["Link", "LinkedImportMixin", "LinkedResource", "Options", "dedupe_file", "import_file", "register"]

_HOMES = {
    "Link": "fields",
    "LinkedImportMixin": "admin",
    "LinkedResource": "resources",
    "Options": "options",
    "dedupe_file": "dedupe",
    "import_file": "runs",
    "register": "registry",
}
__getattr__ = lazy_names(__name__, _HOMES)

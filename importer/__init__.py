"""Import files, and link each row to the right record."""

from typing import TYPE_CHECKING

from linking.lazy import lazy_names

if TYPE_CHECKING:
    from importer.admin import LinkedImportMixin
    from importer.dedupe import dedupe_file
    from importer.feeds import Feed
    from importer.fields import Link, Path
    from importer.options import Options
    from importer.registry import register
    from importer.resources import LinkedResource
    from importer.runs import import_file, import_rows

__all__ = [
    "Feed",
    "Link",
    "LinkedImportMixin",
    "LinkedResource",
    "Options",
    "Path",
    "dedupe_file",
    "import_file",
    "import_rows",
    "register",
]

_HOMES = {
    "Feed": "feeds",
    "Link": "fields",
    "Path": "fields",
    "LinkedImportMixin": "admin",
    "LinkedResource": "resources",
    "Options": "options",
    "dedupe_file": "dedupe",
    "import_file": "runs",
    "import_rows": "runs",
    "register": "registry",
}
__getattr__ = lazy_names(__name__, _HOMES)

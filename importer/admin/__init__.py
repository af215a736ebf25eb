"""The import pages: upload, columns, preview, progress and result, the list of runs, and undo."""

from importer.admin import held  # noqa: F401  (tells the review pages of held rows)
from importer.admin.mixins import LinkedImportMixin
from importer.admin.runs import RunAdmin

__all__ = ["LinkedImportMixin", "RunAdmin"]

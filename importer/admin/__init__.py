"""The import pages: upload, columns, preview, progress and result, the list of runs, and undo."""

from importer.admin.held import HeldRows
from importer.admin.mixins import LinkedImportMixin
from importer.admin.runs import RunAdmin
from linking.admin import visible

__all__ = ["LinkedImportMixin", "RunAdmin"]

visible.held_rows = HeldRows()

"""Exports that are safe to open in a spreadsheet, and that import again as they are."""

from importer.exports.cells import cell_function
from importer.exports.files import Export, write
from importer.exports.records import in_batches, in_order, in_scope, is_plain, read_ahead, rows_in_batches

__all__ = [
    "Export",
    "cell_function",
    "in_batches",
    "in_order",
    "in_scope",
    "is_plain",
    "read_ahead",
    "rows_in_batches",
    "write",
]

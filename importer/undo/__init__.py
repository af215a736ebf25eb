"""Take an import back, as far as nobody has built on it."""

from importer.undo.report import Kept, Undone
from importer.undo.service import needs, obstacle, undo_import

__all__ = ["Kept", "Undone", "needs", "obstacle", "undo_import"]

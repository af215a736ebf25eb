from importer.models.drafts import REHEARSAL, UNDO, ColumnMapping, Draft
from importer.models.rows import HeldRow, Note, RowTrace
from importer.models.runs import OUTCOMES, Checkpoint, Run, Source

__all__ = [
    "OUTCOMES",
    "REHEARSAL",
    "UNDO",
    "Checkpoint",
    "ColumnMapping",
    "Draft",
    "HeldRow",
    "Note",
    "RowTrace",
    "Run",
    "Source",
]

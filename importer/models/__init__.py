from importer.models.rows import HeldRow, Note, Release, RowTrace, Waits
from importer.models.runs import OUTCOMES, REHEARSAL, UNDO, Checkpoint, ColumnMapping, Draft, Run, Source

__all__ = [
    "OUTCOMES",
    "REHEARSAL",
    "UNDO",
    "Checkpoint",
    "ColumnMapping",
    "Draft",
    "HeldRow",
    "Note",
    "Release",
    "RowTrace",
    "Run",
    "Source",
    "Waits",
]

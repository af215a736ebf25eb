from importer.models.journal import JournalPage
from importer.models.rows import HeldRow, Note
from importer.models.runs import OUTCOMES, Checkpoint, Run, Source

__all__ = ["OUTCOMES", "Checkpoint", "HeldRow", "JournalPage", "Note", "Run", "Source"]

"""Rows that a run keeps. ``cells`` is the whole row as it came, from ``reading.dump_cells``."""

from collections.abc import Sequence
from typing import Any

from django.db import models

from importer.models.runs import Run
from linking import db, messages
from linking.messages import joined
from linking.models import Question
from linking.models.base import GinIndex, Model
from linking.sealing import ContentField, SealedJSONField, SealedTextField


class HeldRow(Model):
    """A row that waits for answers, stored once: it belongs to the latest run that has it."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="held_rows")
    file = models.PositiveIntegerField(help_text="The position of its source in the run.")
    number = models.BigIntegerField()
    cells = SealedTextField()
    questions = models.ManyToManyField(Question, related_name="held_rows")

    entity = models.TextField()
    content = ContentField(help_text="The digest of its cleaned values.")
    fingerprint = models.TextField(help_text="The same for this row in every run that holds it.")
    earlier = models.JSONField(
        default=dict, help_text="Other runs that hold it, each with a file and a number."
    )
    baseline = SealedJSONField(
        default=dict, help_text="For each record it may change, the values at the time."
    )
    ties = SealedJSONField(default=dict, help_text="For each link, other rows' references that settled it.")
    identifiers = SealedJSONField(default=dict, help_text="Its values for each identifying key.")
    # Question ids. A doubt about one side of a conflict is among them: while open, it hides the conflict.
    conflicts = models.JSONField(
        default=list, help_text="The ids of the conflicts between links that have held it."
    )
    superseded = models.JSONField(default=dict, help_text="From format 1: the fields that later runs set.")
    missed_by = models.BigIntegerField(null=True, help_text="A later snapshot that lacks its id.")

    @staticmethod
    def of_run(run: int, prefix: str = "") -> models.Q:
        return models.Q(**{f"{prefix}run": run}) | models.Q(**{f"{prefix}earlier__has_key": str(run)})

    @staticmethod
    def delete_all(ids: Sequence[int]) -> None:
        """Delete the rows with these ids and their ``Waits``, without loading them."""
        for table, column in ((Waits._meta.db_table, "heldrow_id"), (HeldRow._meta.db_table, "id")):
            db.execute(f"DELETE FROM {table} WHERE {column} = ANY(%s)", [db.array(ids)])


Waits = HeldRow.questions.through


class RowTrace(Model):
    """Which fields some stored rows gave their records. It is kept while older or fellow rows may be held.

    The journal cannot tell that: a row that repeats a stored value changes nothing.
    """

    RANK = ":rank"  # in its entries, between a link's field and the rank of a released row that gave it

    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    entity = models.TextField()
    records = models.JSONField(help_text="Record ids, as text.")
    entries = models.TextField(help_text="JSON. For each record: file, row and fields.")
    run_id: int

    class Meta(Model.Meta):
        indexes = (GinIndex(fields=["records"], name="importer_trace_records"),)


class Release(Model):
    """The held rows of a run that an answer has released, so that changing the answer can hold them again."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    answer = models.BigIntegerField(db_index=True)
    data = SealedJSONField(help_text="The rows, and what their release added to the run's report.")


class Note(Model):
    """One line of a run's report."""

    class Kind(models.TextChoices):
        REJECTED = "rejected"  # errors: [{column, value, message}]
        REPEAT = "repeat"  # rows: [[file, number]]; conflicts: [{field, settled_by, kept, options}]
        KEPT = "kept"  # message: what was not written or not undone, and why
        DISCARDED = "discarded"  # question
        RETIRED = "retired"  # record, name, id
        # Only where nothing was stored:
        HELD = "held"  # questions: their titles
        CREATE = "create"  # changes: [{field, new}], for the first new records
        UPDATE = "update"  # record, name, changes: [{field, old, new}]
        RESEMBLING = "resembling"  # link, entity, scope, name, details, topics, others
        LINK = "link"  # link, outcome, name, record, spellings, rows

    run = models.ForeignKey(Run, models.CASCADE, related_name="notes", db_index=False)
    kind = models.CharField(max_length=16, choices=Kind)
    file = models.PositiveIntegerField(default=0)
    number = models.BigIntegerField(default=0)
    cells = SealedTextField(blank=True)
    data = SealedJSONField(default=dict)

    class Meta(Model.Meta):
        ordering = ("file", "number", "pk")
        indexes = (models.Index(fields=["run", "kind", "file", "number"]),)

    @property
    def worded(self) -> dict[str, Any]:
        """Its data, with the messages in the active language."""

        def in_words(data: dict[str, Any]) -> dict[str, Any]:
            return data | {"message": str(messages.load(data["message"]))} if "message" in data else data

        errors = {"errors": list(map(in_words, self.data["errors"]))} if "errors" in self.data else {}
        return in_words(self.data) | errors

    @property
    def causes(self) -> str:
        """Of a rejection, in one line."""
        errors = self.worded["errors"]
        return joined(" ", (joined(": ", filter(None, [e["column"], e["message"]])) for e in errors))

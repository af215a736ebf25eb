"""Rows that a run keeps. ``cells`` is the whole row as it came, from ``reading.dump_cells``."""

from django.db import models

from importer.models.runs import Run
from linking.models import Question
from linking.models.base import Model


class HeldRow(Model):
    """A row that waits for answers. It is deleted when it is released."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="held_rows")
    file = models.PositiveIntegerField(help_text="The position of its source in the run.")
    number = models.BigIntegerField()
    cells = models.TextField()
    questions = models.ManyToManyField(Question, related_name="held_rows")

    entity = models.TextField()
    keys = models.JSONField(default=dict, help_text="The fields of its own keys.")
    anchor = models.UUIDField(null=True, db_index=True, help_text="The digest of its strongest key value.")
    content = models.TextField(help_text="The digest of its cleaned values.")
    fingerprint = models.TextField(help_text="The same for this row in every run that holds it.")
    baseline = models.JSONField(default=dict, help_text="For each record it may be, the values at the time.")
    ties = models.JSONField(default=dict, help_text="For each link, other rows' references that settled it.")
    superseded = models.JSONField(default=dict, help_text="For each later run, the fields that it set.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"row {self.number}"


class Note(Model):
    """One line of a run's report."""

    class Kind(models.TextChoices):
        REJECTED = "rejected"  # errors: [{column, value, message}]
        REPEAT = "repeat"  # rows: [[file, number]]; conflicts: [{field, settled_by, kept, options}]
        KEPT = "kept"  # message: what was not written or not undone, and why
        DISCARDED = "discarded"  # question
        # Only where nothing was stored:
        HELD = "held"  # questions: their titles
        UPDATE = "update"  # record, name, changes: [{field, old, new}]
        LINK = "link"  # link, outcome, name, record, spellings, rows

    run = models.ForeignKey(Run, models.CASCADE, related_name="notes", db_index=False)
    kind = models.CharField(max_length=16, choices=Kind)
    file = models.PositiveIntegerField(default=0)
    number = models.BigIntegerField(default=0)
    cells = models.TextField(blank=True)
    data = models.JSONField(default=dict)

    class Meta:
        default_permissions = ()
        ordering = ("file", "number", "pk")
        indexes = (models.Index(fields=["run", "kind", "file", "number"]),)

    def __str__(self) -> str:
        return f"{self.kind}: row {self.number}"

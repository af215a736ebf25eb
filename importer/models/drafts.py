"""What the admin keeps between its steps."""

from django.db import models

from importer.models.runs import Run

UNDO, REHEARSAL = (
    "undo",
    "undo rehearsal",
)  # kinds of ``BackgroundJob``, whose subject is a run


class Draft(models.Model):
    """An upload that is yet to be confirmed. Its preview holds the file and the options."""

    preview = models.OneToOneField(Run, models.CASCADE, related_name="draft")
    sample = models.JSONField(null=True, help_text="The header, some values and how it was read.")
    fields = models.JSONField(default=list, help_text="What a person chose for each column.")
    confirmed = models.OneToOneField(Run, models.CASCADE, null=True, related_name="+")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"draft {self.pk}"


class ColumnMapping(models.Model):
    """The columns that were last confirmed for a header."""

    resource = models.TextField()
    scope = models.TextField(blank=True)
    header = models.TextField(help_text="A digest, in which order and spelling play no part.")
    fields = models.JSONField()

    class Meta:
        default_permissions = ()
        constraints = (
            models.UniqueConstraint(fields=["resource", "scope", "header"], name="importer_mapping_once"),
        )

    def __str__(self) -> str:
        return f"columns for {self.resource}"

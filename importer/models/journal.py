from typing import Any

from django.db import models

from importer.models.runs import Run


class GinIndex(models.Index):
    """Django's own would make every site install ``django.contrib.postgres``."""

    def create_sql(self, model: Any, schema_editor: Any, using: str = "", **kwargs: Any) -> Any:
        return super().create_sql(model, schema_editor, " USING gin", **kwargs)


class JournalPage(models.Model):
    """What a run did to some records of one model. Read it through ``importer.journal``.

    A table row for each record would cost nearly as much as writing the record, so entries that set
    the same fields share a page.
    """

    run = models.ForeignKey(Run, models.CASCADE, related_name="journal")
    entity = models.TextField()
    created = models.BooleanField()
    link = models.TextField(blank=True, help_text="The link that made the change, if no row's own record.")
    fields = models.JSONField()
    records = models.JSONField(help_text="Record ids, as text.")
    entries = models.TextField(help_text="JSON. For each record: file, row, after, before and donors.")
    written_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        indexes = (
            GinIndex(fields=["records"], opclasses=["jsonb_path_ops"], name="importer_journal_records"),
        )

    def __str__(self) -> str:
        return f"journal page {self.pk}"

from typing import Any

from django.db import models

from linking.models.base import Model


class GinIndex(models.Index):
    """Django's own would make every site install ``django.contrib.postgres``."""

    def create_sql(self, model: Any, schema_editor: Any, using: str = "", **kwargs: Any) -> Any:
        return super().create_sql(model, schema_editor, " USING gin", **kwargs)


class JournalPage(Model):
    """What one cause did to some records of one model. Read it through ``linking.history.journal``.

    A table row for each record would cost nearly as much as writing the record, so entries that set
    the same fields share a page. Pages are written under the lock, so their ids give their order.
    """

    class Kind(models.TextChoices):
        CREATED = "created"
        CHANGED = "changed"
        DELETED = "deleted"
        MOVED = "moved"  # a link followed its target into a merge
        FOLDED = "folded"  # a merge deleted a plain many-to-many row, since it had a twin
        # These two change nothing:
        NEEDED = "needed"  # a merge relies on these records, and on the values of these fields
        POINTING = "pointing"  # these rows pointed at a merge's survivor

    cause = models.TextField(db_collation="C", help_text="Such as run:7 or merge:2.")
    entity = models.TextField(db_collation="C")
    kind = models.CharField(max_length=16, choices=Kind)
    link = models.TextField(blank=True, help_text="The link that made the change, if no row's own record.")
    fields = models.JSONField()
    records = models.JSONField(help_text="Record ids, as text.")
    entries = models.TextField(help_text="JSON. For each record: file, row, after, before and donors.")
    written_at = models.DateTimeField()
    reverts = models.BigIntegerField(null=True, help_text="The page from which these changes are taken back.")

    class Meta:
        default_permissions = ()
        indexes = (
            GinIndex(fields=["records"], opclasses=["jsonb_path_ops"], name="linking_journal_records"),
            models.Index(fields=["cause"], name="linking_journal_cause"),
            models.Index(fields=["entity", "id"], name="linking_journal_entity"),
            models.Index(fields=["reverts"], name="linking_journal_reverts"),
        )

    def __str__(self) -> str:
        return f"journal page {self.pk}"


class Leftover(Model):
    """The records of one model for which the revert of a cause still has something to take back."""

    cause = models.TextField(db_collation="C")
    entity = models.TextField(db_collation="C")
    records = models.JSONField(help_text="Record ids, as text.")
    last_page = models.BigIntegerField(help_text="The journal's last page when they were last tried.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.entity} left over from {self.cause}"

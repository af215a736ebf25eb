"""What imports and merges did. A ``cause`` is such as ``run:7``, and a record is named by its id as text."""

from typing import Any

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from linking.models.base import GinIndex, Model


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

    class Meta(Model.Meta):
        indexes = (
            GinIndex(fields=["records"], opclasses=["jsonb_path_ops"], name="linking_journal_records"),
            models.Index(fields=["cause"], name="linking_journal_cause"),
            models.Index(fields=["entity", "id"], name="linking_journal_entity"),
            models.Index(fields=["reverts"], name="linking_journal_reverts"),
        )


class Leftover(Model):
    """The records of one model for which the revert of a cause still has something to take back."""

    cause = models.TextField(db_collation="C")
    entity = models.TextField(db_collation="C")
    records = models.JSONField(help_text="Record ids, as text.")
    last_page = models.BigIntegerField(help_text="The journal's last page when they were last tried.")
    feed_runs = models.JSONField(default=list, help_text="The causes whose feeds kept any record then.")


class Merge(Model):
    """Records were merged into one. It stands until it is undone."""

    entity = models.TextField()
    scope = models.TextField(blank=True)
    survivor = models.TextField()
    losers = models.JSONField(help_text="Record ids, as text.")
    sources = models.JSONField(
        default=dict, help_text="For each field, which records gave its value and why."
    )
    is_pruned = models.BooleanField(default=False, help_text="Its pages of the journal are gone.")
    merged_by = models.TextField(blank=True)
    merged_at = models.DateTimeField(default=timezone.now)
    undone_by = models.TextField(blank=True)
    undone_at = models.DateTimeField(null=True)
    released: Any = None  # ``merge()`` leaves its ``review.Released`` here; it is not stored

    class Meta(Model.Meta):
        verbose_name = _("past merge")
        verbose_name_plural = _("past merges")

    def __str__(self) -> str:
        return f"merge {self.pk}"

    @property
    def cause(self) -> str:
        """What its journal pages, aliases and merged ids are filed under."""
        return f"merge:{self.pk}"


class MergePart(Model):
    """A record took part in a standing merge: as survivor, as loser, or as a related row that was folded."""

    merge = models.ForeignKey(Merge, models.CASCADE, related_name="parts")
    entity = models.TextField(db_collation="C")
    record = models.TextField(db_collation="C")

    class Meta(Model.Meta):
        indexes = (models.Index(fields=["entity", "record"]),)


class MergedId(Model):
    """A record was merged into another. What names the old id is not rewritten: readers follow this."""

    entity = models.TextField(db_collation="C")
    old = models.TextField(db_collation="C")
    new = models.TextField(db_collation="C")
    cause = models.TextField()

    class Meta(Model.Meta):
        constraints = (models.UniqueConstraint(fields=["entity", "old"], name="linking_merged_once"),)

"""The duplicates list as last scanned, and batches of merges from it. Neither holds field values."""

from typing import Any

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from linking import reasons
from linking.entities import registry
from linking.models.base import Model


class Scan(Model):
    """The last scan of an entity, and how far its list has followed the changes since."""

    entity = models.TextField(primary_key=True)
    started_at = models.DateTimeField()
    finished_at = models.DateTimeField()
    followed_at = models.DateTimeField(null=True, help_text="When changes were last worked into the list.")
    min_score = models.FloatField(default=0.5)
    state = models.TextField(blank=True, help_text="A checksum of all that the list was made from.")
    checksums = models.BinaryField(default=bytes, help_text="One of eight bytes for each record.")


class ReasonsField(models.JSONField):
    """Holds the ``parts`` of reasons, and gives the reasons."""

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> list[reasons.Reason]:
        return reasons.load(super().from_db_value(value, expression, connection) or ())


class StoredSuggestion(Model):
    """Two records that may be one. ``left`` and ``right`` are their primary keys as text."""

    scan = models.ForeignKey(Scan, models.CASCADE, db_index=False)
    left = models.TextField()
    right = models.TextField()
    score = models.FloatField()
    reasons = ReasonsField()
    is_dismissed = models.BooleanField(default=False, help_text="As of when the groups were made.")
    group = models.PositiveIntegerField(null=True, help_text="The group that both records are in.")
    group_score = models.FloatField(null=True)

    class Meta(Model.Meta):
        indexes = (models.Index(fields=["scan", "-score", "id"], name="linking_duplicates_best_first"),)
        verbose_name = _("duplicate")
        verbose_name_plural = _("duplicates")

    def __str__(self) -> str:
        return f"{self.scan_id} {self.left} and {self.right}"

    @property
    def records(self) -> tuple[Any, Any]:
        to_pk = registry[self.scan_id].to_pk
        return to_pk(self.left), to_pk(self.right)


class MergeBatch(Model):
    """Groups of duplicates that are planned, merged and unmerged together."""

    class State(models.TextChoices):
        PLANNING = "planning", _("planning")
        PLANNED = "planned", _("planned")
        MERGING = "merging", _("merging")
        MERGED = "merged", _("merged")
        UNMERGING = "unmerging", _("unmerging")
        UNMERGED = "unmerged", _("unmerged")

    entity = models.TextField()
    scope = models.TextField(blank=True, help_text="Blank if it may span several.")
    state = models.CharField(max_length=16, choices=State, default=State.PLANNING)
    on_duplicate = models.JSONField(default=list, help_text="Policies, as the command takes them.")
    sort = models.JSONField(default=list)
    created_by = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta(Model.Meta):
        verbose_name_plural = "merge batches"

    def __str__(self) -> str:
        return f"batch {self.pk}"


class BatchGroup(Model):
    """One merge of a batch. It is left out if it has a ``problem``."""

    batch = models.ForeignKey(MergeBatch, models.CASCADE, related_name="groups")
    records = models.JSONField(help_text="Record ids as text, the survivor first.")
    score = models.FloatField()
    fingerprint = models.TextField(blank=True, help_text="Of its plan, which the merge must still match.")
    changes = models.JSONField(default=list, help_text="The labels of the models whose rows it changes.")
    deletes = models.JSONField(default=list)
    problem = models.JSONField(null=True, help_text="A message.")
    merge = models.OneToOneField("linking.Merge", models.SET_NULL, null=True, related_name="+")


class Pair(Model):
    """Two records that matching noticed together, or that a person said are not duplicates.

    ``left`` sorts before ``right`` as text.
    """

    entity = models.TextField(db_collation="C")
    left = models.TextField(db_collation="C")
    right = models.TextField(db_collation="C")
    key = models.TextField(blank=True, help_text="The key by which a reference to one also fitted the other.")
    dismissed_at = models.DateTimeField(null=True)
    dismissed_by = models.TextField(blank=True)

    class Meta(Model.Meta):
        constraints = (models.UniqueConstraint(fields=["entity", "left", "right"], name="linking_pair_once"),)

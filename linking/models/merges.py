from typing import Any

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from linking.models.base import Model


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

    class Meta:
        default_permissions = ()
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

    class Meta:
        default_permissions = ()
        indexes = (models.Index(fields=["entity", "record"]),)

    def __str__(self) -> str:
        return f"{self.entity} {self.record} in merge {self.merge_id}"

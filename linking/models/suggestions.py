"""The duplicates list as last scanned. It can always be made again, and holds no field values."""

from typing import Any

from django.db import models

from linking.entities import registry


class Scan(models.Model):
    """The last scan of an entity. Changes after ``started_at`` are not in it."""

    entity = models.TextField(primary_key=True)
    started_at = models.DateTimeField()
    finished_at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.entity


class StoredSuggestion(models.Model):
    """Two records that may be one. ``left`` and ``right`` are their primary keys as text."""

    scan = models.ForeignKey(Scan, models.CASCADE, db_index=False)
    rank = models.PositiveIntegerField()
    left = models.TextField()
    right = models.TextField()
    score = models.FloatField()
    reasons = models.JSONField()

    class Meta:
        default_permissions = ()
        indexes = (models.Index(fields=["scan", "rank"]),)
        verbose_name = "duplicate"

    def __str__(self) -> str:
        return f"{self.scan_id} {self.left} and {self.right}"

    @property
    def records(self) -> tuple[Any, Any]:
        to_pk = registry[self.scan_id].to_pk
        return to_pk(self.left), to_pk(self.right)

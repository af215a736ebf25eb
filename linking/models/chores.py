from datetime import timedelta

from django.db import models
from django.utils import timezone


class Chore(models.Model):
    """Work that a page has handed to a background task. Another app may add kinds of its own."""

    class Kind(models.TextChoices):
        ANSWER = "answer"  # of a question, by id
        SCAN = "scan"  # of an entity, by label
        SWEEP = "sweep"

    PATIENCE = timedelta(seconds=20)  # before a page says that no worker has taken it
    LEASE = timedelta(minutes=15)  # before it counts as lost with its worker, and may be asked for again

    kind = models.CharField(max_length=16)
    subject = models.TextField(blank=True)
    queued_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)
    result = models.JSONField(null=True)

    class Meta:
        default_permissions = ()
        constraints = (models.UniqueConstraint(fields=["kind", "subject"], name="linking_chore_once"),)

    def __str__(self) -> str:
        return f"{self.kind} {self.subject}"

    @property
    def is_under_way(self) -> bool:
        has_ended = self.error or self.result is not None
        return not has_ended and timezone.now() - (self.started_at or self.queued_at) < self.LEASE

    @property
    def is_untaken(self) -> bool:
        return self.started_at is None and timezone.now() - self.queued_at > self.PATIENCE

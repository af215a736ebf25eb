"""Work that a worker does while others watch. ``linking.jobs`` changes its state."""

from datetime import timedelta

from django.db import models
from django.db.models.functions import Now
from django.utils import timezone

from linking import messages
from linking.conf import setting
from linking.messages import msg
from linking.models.base import Model
from linking.sealing import SealedJSONField, SealedTextField


class Job(Model):
    """What an import's run and a ``BackgroundJob`` share."""

    class State(models.TextChoices):
        DRAFT = "draft"
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        STOPPED = "stopped"  # cancelled or interrupted; what it committed before is stored
        FAILED = "failed"
        UNDONE = "undone"

    ACTIVE = (State.QUEUED, State.RUNNING)

    state = models.CharField(max_length=16, choices=State, default=State.QUEUED)
    error = SealedTextField(blank=True)
    error_code = SealedJSONField(null=True, help_text="The error as a Message, if it was one.")
    worker = models.UUIDField(null=True, help_text="Only this worker may commit a chunk.")
    heartbeat_at = models.DateTimeField(null=True)
    cancel_requested = models.BooleanField(default=False)
    stage = models.CharField(max_length=16, blank=True)
    progress = models.FloatField(default=0, help_text="Of the stage, from 0 to 1.")
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    class Meta(Model.Meta):
        abstract = True

    @classmethod
    def stalled_after(cls) -> float:
        """Seconds without a heartbeat."""
        return float(setting("STALLED_AFTER"))

    @classmethod
    def stalled(cls) -> models.Q:
        """The jobs whose worker has gone silent, by the database's clock, which all hosts share."""
        return models.Q(
            state=cls.State.RUNNING, heartbeat_at__lt=Now() - timedelta(seconds=cls.stalled_after())
        )

    @property
    def has_secrets(self) -> bool:
        """Whether it works with the values of encrypted fields."""
        return False

    @property
    def title(self) -> str:
        """What a sentence about it starts with."""
        return msg("The background job")

    @property
    def error_message(self) -> messages.Message:
        return messages.load(self.error_code if self.error and self.error_code else self.error)

    def clean_up(self) -> None:
        """Called in the transaction that marks it as done, to delete what only resuming needs."""


class BackgroundJob(Job):
    """Work that a page has handed over. Once done it is deleted, unless it has a ``result``."""

    ANSWER, BATCH, SCAN, SWEEP = "answer", "batch", "scan", "sweep"  # another app may add its own kinds

    PATIENCE = timedelta(seconds=20)  # before a page says that no worker has taken it
    LOST_AFTER = timedelta(minutes=15)  # in the queue, before it may be asked for again

    kind = models.CharField(max_length=16)
    subject = models.TextField(blank=True, help_text="What it is about, such as a run's number.")
    arguments = models.JSONField(default=dict)
    result = models.JSONField(null=True)

    is_stalled = False  # ``linking.jobs.background`` annotates it

    class Meta(Model.Meta):
        constraints = (models.UniqueConstraint(fields=["kind", "subject"], name="linking_job_once"),)

    def __str__(self) -> str:
        return f"{self.kind} {self.subject}".strip()

    def clean_up(self) -> None:
        BackgroundJob.objects.filter(pk=self.pk, result__isnull=True).delete()

    @property
    def is_waiting(self) -> bool:
        return self.state == self.State.QUEUED and timezone.now() - self.created_at < self.LOST_AFTER

    @property
    def is_under_way(self) -> bool:
        return self.is_waiting or (self.state == self.State.RUNNING and not self.is_stalled)

    @property
    def is_untaken(self) -> bool:
        return self.state == self.State.QUEUED and timezone.now() - self.created_at > self.PATIENCE

"""A run, its files and checkpoints, and what the admin keeps between its steps."""

from contextlib import suppress
from functools import reduce
from typing import Any
from uuid import uuid4

from django.apps import apps
from django.core.exceptions import FieldDoesNotExist
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from importer.conf import setting
from importer.models.uploads import upload_storage
from linking import sealing
from linking.messages import msg
from linking.models import Job
from linking.models.base import Model
from linking.sealing import SealedJSONField

OUTCOMES = ("created", "updated", "unchanged", "skipped", "duplicate", "held", "rejected")
UNDO, REHEARSAL = "undo", "undo rehearsal"  # kinds of ``BackgroundJob``, whose subject is a run
ZONE = "time_zone"  # in ``Run.access``: its name, or a fixed offset in minutes
RECORD = "_record"  # marks a stored record among a run's arguments


class Run(Job):
    """One import of one or more files, or the preview of one."""

    resource = models.TextField(help_text="A registered name or a dotted path.")
    arguments = models.JSONField(default=dict, help_text="What the resource is constructed with.")
    entity = models.TextField(help_text="The label of the model that the rows are.")
    scope = models.TextField(blank=True)
    options = SealedJSONField(default=dict)
    access = models.JSONField(
        default=dict, help_text="The Access subclass under 'class', and whatever it needs."
    )
    # Text, not a foreign key: the user model may be in another database.
    started_by = models.TextField(blank=True)

    created = models.BigIntegerField(default=0)
    updated = models.BigIntegerField(default=0)
    unchanged = models.BigIntegerField(default=0)
    skipped = models.BigIntegerField(default=0)
    duplicate = models.BigIntegerField(default=0)
    held = models.BigIntegerField(default=0)
    rejected = models.BigIntegerField(default=0)
    keyless = models.BigIntegerField(default=0, help_text="How many of the rows have no key.")
    links = models.JSONField(
        default=dict, help_text="For each link's path, counts of the records it reached."
    )
    resembling = models.JSONField(
        default=dict, db_default={}, help_text="For each path that was looked at, its new look-alikes."
    )
    feed = models.TextField(blank=True, db_default="")
    retired = models.BigIntegerField(default=0, db_default=0)
    restored = models.BigIntegerField(default=0, db_default=0)
    rolled_back = models.BooleanField(default=False, help_text="The counts say what would have happened.")

    undone_at = models.DateTimeField(null=True)
    undone_by = models.TextField(blank=True)
    pruned_at = models.DateTimeField(null=True)

    class Meta(Model.Meta):
        verbose_name = _("run")
        verbose_name_plural = _("runs")

    def __str__(self) -> str:
        return f"run {self.pk}"

    @classmethod
    def stalled_after(cls) -> float:
        return float(setting("STALLED_AFTER"))

    @property
    def title(self) -> str:
        return msg("Run %(run)s", run=self.pk)

    def clean_up(self) -> None:
        self.checkpoints.all().delete()

    @property
    def has_secrets(self) -> bool:
        with suppress(LookupError, FieldDoesNotExist):  # the project has lost a model or a link since
            own: Any = apps.get_model(self.entity)
            paths = (path.split(".") for path in self.links)
            linked = (
                reduce(lambda m, name: m._meta.get_field(name).related_model, path, own) for path in paths
            )
            return any(map(sealing.has_secrets, (own, *linked)))
        return False

    @property
    def counts(self) -> dict[str, int]:
        return {outcome: getattr(self, outcome) for outcome in OUTCOMES}

    @property
    def rows(self) -> int:
        return sum(self.counts.values())

    @property
    def dry_run(self) -> bool:
        return bool(self.options.get("dry_run"))

    def local_time(self) -> timezone.override:
        """Activates the time zone in which the run was started, for a worker, a resume or an answer."""
        zone = self.access.get(ZONE)
        zone = timezone.get_fixed_timezone(zone) if isinstance(zone, int) else zone
        return timezone.override(zone or timezone.get_current_timezone())

    @property
    def cause(self) -> str:
        """What its journal, aliases and bindings are filed under."""
        return f"run:{self.pk}"


def upload_path(source: "Source", name: str) -> str:
    """Nobody can guess it, and the file's own name is no part of it."""
    return f"imports/{uuid4().hex}"


class Source(Model):
    """One file of a run, and how it was read."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="sources")
    position = models.PositiveIntegerField(default=0)
    name = models.TextField()
    upload = models.FileField(upload_to=upload_path, storage=upload_storage, blank=True)
    header = models.JSONField(default=list)
    columns = models.JSONField(default=dict, help_text="The resource's column to its position in a row.")
    conventions = models.JSONField(
        default=dict, help_text="The resource's column to its decimal mark or date order."
    )
    ignored = models.JSONField(default=list)
    how = SealedJSONField(default=dict)
    footer = SealedJSONField(default=list)
    digest = models.TextField(blank=True, db_default="", help_text="Of all its run's rows and options.")

    class Meta(Model.Meta):
        ordering = ("position",)
        constraints = (models.UniqueConstraint(fields=["run", "position"], name="importer_source_once"),)

    def __str__(self) -> str:
        return self.name


class Checkpoint(Model):
    """A chunk that has been committed. Deleted when its run is done."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="checkpoints")
    spans = models.JSONField(help_text="Its rows, as [start, stop) positions among all of the run's.")
    links = models.JSONField(help_text="For each link, the ids that it reached first in this chunk.")


class Draft(Model):
    """An upload that is yet to be confirmed. Its preview holds the file and the options."""

    preview = models.OneToOneField(Run, models.CASCADE, related_name="draft")
    sample = SealedJSONField(null=True, help_text="The header, some values and how it was read.")
    fields = models.JSONField(default=list, help_text="What a person chose for each column.")
    by_header = models.JSONField(null=True, help_text="The choices made by hand, kept when it is read again.")
    joins = models.JSONField(default=list, db_default=[], help_text="The ids of its joins' questions.")
    confirmed = models.OneToOneField(Run, models.CASCADE, null=True, related_name="+")


class ColumnMapping(Model):
    """The columns and options that were last confirmed for a header."""

    resource = models.TextField()
    scope = models.TextField(blank=True)
    header = models.TextField(help_text="A digest, in which order and spelling play no part.")
    fields = models.JSONField()
    options = SealedJSONField(default=dict)
    confirmed_at = models.DateTimeField(default=timezone.now)

    class Meta(Model.Meta):
        constraints = (
            models.UniqueConstraint(fields=["resource", "scope", "header"], name="importer_mapping_once"),
        )

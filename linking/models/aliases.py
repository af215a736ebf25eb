"""Other ways to reach a record than by the values it stores. ``cause`` is ``run:7`` or ``merge:2``."""

from django.db import models

from linking.models.base import Model
from linking.sealing import SealedJSONField


class Alias(Model):
    """A key value that leads to a record which does not store it."""

    class Kind(models.TextChoices):
        RENAME = "rename"  # an import replaced the value; counts until some record stores it
        MERGE = "merge"  # a merged-away record had it

    entity = models.TextField(db_collation="C")
    record = models.TextField(db_collation="C")
    kind = models.CharField(max_length=16, choices=Kind)
    key = models.TextField(blank=True)
    digest = models.UUIDField(db_index=True)
    scope = models.TextField(blank=True)
    values = SealedJSONField(
        default=dict, help_text="What the digest is made again from, if the key changes."
    )
    cause = models.TextField(db_collation="C")

    class Meta:
        default_permissions = ()
        indexes = (models.Index(fields=["entity", "record"]), models.Index(fields=["cause"]))
        verbose_name_plural = "aliases"

    def __str__(self) -> str:
        return f"{self.entity} {self.record}: {self.key or self.kind}"


class MergedId(Model):
    """A record was merged into another. What names the old id is not rewritten: readers follow this."""

    entity = models.TextField(db_collation="C")
    old = models.TextField(db_collation="C")
    new = models.TextField(db_collation="C")
    cause = models.TextField()

    class Meta:
        default_permissions = ()
        constraints = (models.UniqueConstraint(fields=["entity", "old"], name="linking_merged_once"),)

    def __str__(self) -> str:
        return f"{self.entity} {self.old} → {self.new}"

"""What is remembered of rows and values. ``cause`` is ``run:7``, ``merge:2`` or ``answer:5``."""

from django.db import models

from linking.models.base import Model

OF_ROWS = models.Q(kind__in=["row", "discarded"])


class Binding(Model):
    """The record that a source's row became, and for a feed what the row last said.

    Bindings are only added. The latest of a digest counts, so taking a cause back deletes its own.
    """

    class Kind(models.TextChoices):
        ROW = "row"  # a row with this content is the record
        LINK = "link"  # a link with this content has led to the record, and may stay there
        DISCARDED = "discarded"  # a row with this content stays out
        FEED = "feed"  # an id of a feed

    entity = models.TextField(db_collation="C")
    kind = models.CharField(max_length=16, choices=Kind, db_collation="C")
    digest = models.UUIDField(db_index=True)
    record = models.TextField(db_collation="C", blank=True, help_text="Blank until it is created.")
    # For a feed's id, False means that a newer id has taken the record over.
    certain = models.BooleanField(default=True, help_text="False if the record may be a namesake.")
    cause = models.TextField(db_collation="C")

    feed = models.BigIntegerField(null=True, help_text="The id of its FeedState.")
    name = models.TextField(blank=True, help_text="The id that the feed gives the record.")
    said = models.TextField(blank=True, help_text="JSON: the feed's last value for each field.")
    cells = models.BigIntegerField(null=True, help_text="A hash of the row, and of how it was read.")
    retired = models.TextField(
        blank=True, help_text="JSON, if the id has gone: each field's value before and after."
    )

    class Meta:
        default_permissions = ()
        indexes = (
            models.Index(fields=["entity", "record"]),
            models.Index(fields=["entity", "record"], condition=OF_ROWS, name="linking_binding_of_rows"),
        )

    def __str__(self) -> str:
        return f"{self.kind} of {self.entity} {self.record}"


class PassedOver(Model):
    """In an answer or a merge, a person has chosen another value for a record's field than this one."""

    entity = models.TextField(db_collation="C")
    record = models.TextField(db_collation="C")
    field = models.TextField(blank=True, help_text="Blank: whatever a merged-away record's row says.")
    value = models.JSONField(help_text="A digest, or for a link the ids that it pointed at.")
    last_binding = models.BigIntegerField(help_text="The rows of this and earlier bindings were known.")
    cause = models.TextField(db_collation="C")

    class Meta:
        default_permissions = ()
        indexes = (models.Index(fields=["entity", "record"]),)

    def __str__(self) -> str:
        return f"{self.entity} {self.record}: {self.field}"


class FeedState(Model):
    """A feed as its last run declared it, so that other feeds know its ranks."""

    entity = models.TextField()
    scope = models.TextField(blank=True)
    name = models.TextField()
    rank = models.IntegerField(default=0)
    ranks = models.JSONField(default=dict, help_text="The fields that have a rank of their own.")
    every = models.DurationField(null=True, help_text="How often it is due.")

    class Meta:
        default_permissions = ()
        constraints = (models.UniqueConstraint(fields=["entity", "scope", "name"], name="linking_feed_once"),)
        verbose_name = "feed"

    def __str__(self) -> str:
        return self.name

    def rank_of(self, field: str) -> int:
        return int(self.ranks.get(field, self.rank))

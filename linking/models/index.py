"""What leads to a record: the key index, aliases, and the bindings of rows and feeds.

``entity`` is a model's label, ``record`` a primary key as text, and ``cause`` such as ``run:7``.
"""

from collections.abc import Collection, Mapping
from typing import Self, TypeVar

from django.db import models

from linking.models.base import Model
from linking.sealing import SealedJSONField

T = TypeVar("T")


class KeyEntry(Model):
    """A record stores a key value. Several records may store the same one."""

    pk = models.CompositePrimaryKey("record", "entity", "key")
    entity = models.TextField(db_collation="C")
    record = models.TextField(db_collation="C")
    key = models.TextField(db_collation="C")
    # A digest of entity, key, scope and value: a btree cannot hold a long value itself.
    digest = models.UUIDField(db_index=True)


class Change(Model):
    """A trigger saw this record written, and its keys are yet to be worked out."""

    # No sequence: a fixture or a restore could set one back, and the site's next write would collide.
    pk = models.CompositePrimaryKey("entity", "statement", "position")
    entity = models.TextField(db_collation="C")
    statement = models.UUIDField()
    position = models.BigIntegerField()
    record = models.TextField()

    class Meta(Model.Meta):
        indexes = (models.Index(fields=["record"], name="linking_change_record"),)


class IndexState(Model):
    """The key definitions that an entity's entries were made with."""

    entity = models.TextField(primary_key=True)
    signature = models.TextField()


class DigestKey(Model):
    """Keys the digests of a model that reaches encrypted fields, so that no guess can be tested on them.

    It is stored, sealed, so that the digests outlast a change of ``SECRET_KEY``.
    """

    entity = models.TextField(primary_key=True)
    key = models.TextField()


class FirstNames(Model):
    """The names that a renamed model and its fields first had. Digests of rows go on using those.

    While a model moves to another app, ``linking.index.moving`` notes its label here, under its table.
    """

    entity = models.TextField(primary_key=True)
    label = models.TextField()
    fields = models.JSONField(default=dict, help_text="By present name. A rename swaps two of them.")

    @classmethod
    def of_entities(cls, labels: Collection[str]) -> dict[str, Self]:
        stored = cls.objects.in_bulk(labels)
        return {label: stored.get(label) or cls(entity=label, label=label) for label in labels}

    def first(self, name: str) -> str:
        return str(self.fields.get(name, name))

    def present(self, first: str) -> str:
        return next((name for name, was in self.fields.items() if was == first), first)

    def as_first(self, by_field: dict[str, T]) -> dict[str, T]:
        return {self.first(name): value for name, value in by_field.items()} if self.fields else by_field

    def as_present(self, by_field: Mapping[str, T]) -> dict[str, T]:
        return {self.present(name): value for name, value in by_field.items()}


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

    class Meta(Model.Meta):
        indexes = (models.Index(fields=["entity", "record"]), models.Index(fields=["cause"]))
        verbose_name_plural = "aliases"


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
        SAYING = "saying"  # what a feed's links have said of the record
        LEFT = "left"  # the input in ``name`` has left the fields in ``said`` of such a link unwritten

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

    class Meta(Model.Meta):
        indexes = (
            models.Index(fields=["entity", "record"]),
            models.Index(fields=["entity", "record"], condition=OF_ROWS, name="linking_binding_of_rows"),
        )


class PassedOver(Model):
    """An answer, a merge or the model's own code has chosen another value for a record's field."""

    entity = models.TextField(db_collation="C")
    record = models.TextField(db_collation="C")
    field = models.TextField(blank=True, help_text="Blank: whatever a merged-away record's row says.")
    value = models.JSONField(help_text="A digest, or for a link the ids that it pointed at.")
    last_binding = models.BigIntegerField(help_text="The rows of this and earlier bindings were known.")
    cause = models.TextField(db_collation="C")

    class Meta(Model.Meta):
        indexes = (models.Index(fields=["entity", "record"]),)


class FeedState(Model):
    """A feed as its last run declared it, so that other feeds know its ranks."""

    entity = models.TextField()
    scope = models.TextField(blank=True)
    name = models.TextField()
    rank = models.IntegerField(default=0)
    ranks = models.JSONField(default=dict, help_text="The fields that have a rank of their own.")
    every = models.DurationField(null=True, help_text="How often it is due.")

    class Meta(Model.Meta):
        constraints = (models.UniqueConstraint(fields=["entity", "scope", "name"], name="linking_feed_once"),)
        verbose_name = "feed"

    def __str__(self) -> str:
        return self.name

    def rank_of(self, field: str) -> int:
        return int(self.ranks.get(field, self.rank))

"""The key index and its bookkeeping. ``entity`` is a model's label, ``record`` a primary key as text."""

from django.db import models

from linking.models.base import Model


class Lock(Model):
    """Its table's number tells one schema's write lock from another's. It needs no rows."""

    id = models.SmallIntegerField(primary_key=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return "write lock"


class KeyEntry(Model):
    """A record stores a key value. Several records may store the same one."""

    pk = models.CompositePrimaryKey("record", "entity", "key")
    entity = models.TextField(db_collation="C")
    record = models.TextField(db_collation="C")
    key = models.TextField(db_collation="C")
    # A digest of entity, key, scope and value: a btree cannot hold a long value itself.
    digest = models.UUIDField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.entity} {self.record}: {self.key}"


class Change(Model):
    """A trigger saw this record written, and its keys are yet to be worked out."""

    # No sequence: a fixture or a restore could set one back, and the site's next write would collide.
    pk = models.CompositePrimaryKey("entity", "statement", "position")
    entity = models.TextField(db_collation="C")
    statement = models.UUIDField()
    position = models.BigIntegerField()
    record = models.TextField()

    class Meta:
        default_permissions = ()
        indexes = (models.Index(fields=["record"], name="linking_change_record"),)

    def __str__(self) -> str:
        return f"{self.entity} {self.record}"


class IndexState(Model):
    """The key definitions that an entity's entries were made with."""

    entity = models.TextField(primary_key=True)
    signature = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.entity


class DigestKey(Model):
    """Keys the digests of a model that reaches encrypted fields, so that no guess can be tested on them.

    It is stored, sealed, so that the digests outlast a change of ``SECRET_KEY``.
    """

    entity = models.TextField(primary_key=True)
    key = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.entity

from django.db import models

from tests import seeded


class Shop(models.Model):
    """Scoped, soft-deleted, with a UUID for an id and a key that is no look-alike field."""

    id = models.UUIDField(primary_key=True, default=seeded.uuid4)
    tenant = models.IntegerField(default=1)
    licence = models.CharField(max_length=20, blank=True)
    name = models.CharField(max_length=100)
    closed = models.BooleanField(default=False)

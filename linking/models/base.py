from typing import Any

from django.db import models, router


class PrimaryQuerySet(models.QuerySet[Any]):
    """Reads where it writes, unless ``using()`` says otherwise."""

    @property
    def db(self) -> str:
        return self._db or router.db_for_write(self.model)  # type: ignore[attr-defined]


class Model(models.Model):
    """The base of both apps' models. They are never read from a replica, which may be behind.

    That goes for ``objects``, for related objects and for ``refresh_from_db()``.
    """

    objects = PrimaryQuerySet.as_manager()

    class Meta:
        abstract = True
        base_manager_name = "objects"

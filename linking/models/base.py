from typing import Any, ClassVar, Self

from django.db import models, router


class PrimaryQuerySet(models.QuerySet[Any]):
    """Reads where it writes, unless ``using()`` says otherwise."""

    @property
    def db(self) -> str:
        return self._db or router.db_for_write(self.model)  # type: ignore[attr-defined]


class PrimaryManager(models.Manager[Any]):
    _queryset_class = PrimaryQuerySet


class Model(models.Model):
    """The base of both apps' models. They are never read from a replica, which may be behind.

    That goes for ``objects``, for related objects and for ``refresh_from_db()``.
    """

    objects: ClassVar["models.Manager[Self]"] = PrimaryManager()

    class Meta:
        abstract = True
        base_manager_name = "objects"
        default_permissions = ()  # those on the site's own models count


class GinIndex(models.Index):
    """Django's own would make every site install ``django.contrib.postgres``."""

    def create_sql(self, model: Any, schema_editor: Any, using: str = "", **kwargs: Any) -> Any:
        return super().create_sql(model, schema_editor, " USING gin", **kwargs)

"""Where uploads are kept. Never the default storage unless a setting says so: it is often public."""

from tempfile import TemporaryFile
from typing import Any

from django.core.files import File
from django.core.files.storage import Storage, storages
from django.db import models
from django.db.models.functions import Length

from importer.conf import setting
from linking import db
from linking.models.base import Model

PART = 2**20  # bytes


class UploadPart(Model):
    name = models.TextField(db_index=True)
    position = models.PositiveIntegerField()
    data = models.BinaryField()


class DatabaseStorage(Storage):
    """Every worker can reach it, and no URL does."""

    def _save(self, name: str, content: "File[bytes]") -> str:
        content.seek(0)
        parts = ((name, n, data) for n, data in enumerate(iter(lambda: content.read(PART), b"")))
        db.copy(UploadPart._meta.db_table, ("name", "position", "data"), parts)
        return name

    def _open(self, name: str, mode: str = "rb") -> "File[bytes]":
        if not self.exists(name):
            raise FileNotFoundError(name)
        file = TemporaryFile()  # noqa: SIM115
        for pk in self._parts(name).order_by("position").values_list("pk", flat=True):
            file.write(self._parts(name).get(pk=pk).data)
        file.seek(0)
        return File(file, name)

    def delete(self, name: str) -> None:
        self._parts(name).delete()

    def exists(self, name: str) -> bool:
        return self._parts(name).exists()

    def size(self, name: str) -> int:
        return int(self._parts(name).aggregate(size=models.Sum(Length("data"), default=0))["size"])

    def _parts(self, name: str) -> models.QuerySet[Any]:
        return db.rows_of(UploadPart).filter(name=name)


def upload_storage() -> Storage:
    return storages[setting("STORAGE")] if setting("STORAGE") else DatabaseStorage()

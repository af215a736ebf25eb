"""Writing to the admin's history."""

from collections.abc import Iterable
from typing import Any

from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.admin.options import get_content_type_for_model
from django.db.models import Model

from linking.admin.access import Viewer


def log(
    viewer: Viewer, entries: Iterable[tuple[Any, str]], model: type[Model], message: str, flag: int = CHANGE
) -> None:
    """``entries`` are ids, each with the name to list it under."""
    its_admin = viewer.model_admin(model)
    shared = {
        "user_id": viewer.user.pk,
        "content_type": get_content_type_for_model(its_admin.model if its_admin else model),
        "action_flag": flag,
        "change_message": message,
    }
    LogEntry.objects.bulk_create(
        (LogEntry(object_id=str(pk), object_repr=name[:200], **shared) for pk, name in entries),
        batch_size=5000,
    )


def log_records(viewer: Viewer, records: list[Model], message: str, flag: int = CHANGE) -> None:
    log(viewer, ((record.pk, str(record)) for record in records), type(records[0]), message, flag)

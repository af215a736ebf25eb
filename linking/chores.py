"""Tracking work that a page hands to a task, so that the page can say how it stands."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from linking import db
from linking.errors import Refused
from linking.models import Chore

logger = logging.getLogger("linking")


def find(kind: str, subjects: Iterable[Any]) -> QuerySet[Chore]:
    return db.having(db.rows_of(Chore).filter(kind=kind), "subject", map(str, subjects))


def is_queued(kind: str, subject: Any) -> bool:
    return any(chore.is_under_way for chore in find(kind, [subject]).filter(started_at=None))


def note(kind: str, subjects: Iterable[Any]) -> None:
    """Call it before the task is enqueued. It replaces what an earlier attempt has left."""
    db.rows_of(Chore).bulk_create(
        (Chore(kind=kind, subject=str(subject)) for subject in subjects),
        batch_size=5000,
        update_conflicts=True,
        unique_fields=["kind", "subject"],
        update_fields=["queued_at", "started_at", "error", "result"],
    )


@contextmanager
def doing(kind: str, subject: Any) -> Iterator[QuerySet[Chore]]:
    """Wraps the task's work. A chore outlasts it only with an error or a ``result``."""
    now = timezone.now()
    find(kind, [subject]).update(started_at=now)
    chore = find(kind, [subject]).filter(started_at=now)  # not if it has been asked for again
    try:
        yield chore
    except Refused as error:
        chore.update(error=str(error))
    except Exception:
        logger.exception("The background %s %s failed.", kind, subject)
        chore.update(error="Something unexpected went wrong. The site's log has the details.")
    else:
        chore.filter(result__isnull=True).delete()

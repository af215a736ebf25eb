"""Feeds as staff see them: how each has been running, and what each says of a record."""

from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta
from typing import Any

from django.db.models import F, Max, Model, Q, Window
from django.db.models.functions import RowNumber
from django.http import HttpResponse
from django.utils import timezone
from django.utils.timesince import timesince
from django.utils.translation import gettext_lazy as _

from importer.admin import access, pages
from importer.models import Run
from linking import bindings, db
from linking.admin import Viewer, records
from linking.entities import entity_or_plain
from linking.messages import msg
from linking.models import FeedState
from linking.values import is_blank, load_or

RECENT_RUNS = 7
COUNTS = {
    "rows": _("Rows"),
    "created": _("Created"),
    "updated": _("Updated"),
    "retired": _("Retired"),
    "restored": _("Restored"),
    "held": _("Held"),
    "rejected": _("Rejected"),
}
SAME_FEED = ("entity", "scope", "feed")


class FeedStatus:
    """``runs`` are the latest, newest first. ``done_at`` is the end of the last one that finished."""

    def __init__(self, runs: list[Any], every: timedelta | None) -> None:
        self.runs, self.last, self.done_at, self.every = runs, runs[0], runs[0].done_at, every
        self.has_failed = pages.phase(self.last) in ("failed", "stopped", "stalled")
        self.is_overdue = bool(every and (self.done_at or runs[-1].created_at) + every < timezone.now())
        self.needs_a_look = self.has_failed or self.is_overdue


def statuses(viewer: Viewer) -> list[FeedStatus]:
    """Of the feeds whose runs the viewer may see, those that need a look first. It takes two queries.

    They are read from the runs, since a feed whose first file was refused has no ``FeedState``.
    """
    same = [F(name) for name in SAME_FEED]
    runs = access.with_status(viewer).filter(options__dry_run=False).exclude(feed="")
    runs = runs.annotate(
        place=Window(RowNumber(), same, "-pk"),
        done_at=Window(Max("finished_at", filter=Q(state=Run.State.DONE)), same),
    )
    recent = defaultdict(list)
    for run in runs.filter(place__lte=RECENT_RUNS).order_by(*SAME_FEED, "-pk"):
        recent[run.entity, run.scope, run.feed].append(run)
    declared = db.rows_of(FeedState).filter(name__in={name for _, _, name in recent})
    every = {(state.entity, state.scope, state.name): state.every for state in declared}
    found = [
        # A run also has a scope where only its links have one.
        FeedStatus(its, every.get((entity, scope, name)) or every.get((entity, "", name)))
        for (entity, scope, name), its in recent.items()
    ]
    return sorted(found, key=lambda status: not status.needs_a_look)


def page(viewer: Viewer) -> HttpResponse:
    now = timezone.now()
    feeds = [
        {
            "status": status,
            "records": pages.plural_name(access.model_of(status.last)),
            "tenant": access.tenant_name(viewer, status.last),
            "every": timesince(now - status.every, now) if status.every else "",
            "error": pages.for_page(status.last.error_message) if status.has_failed else "",
            "runs": list(map(_line, status.runs)),
        }
        for status in statuses(viewer)
    ]
    return viewer.render("importer/feeds.html", msg("Feeds"), columns=COUNTS.values(), feeds=feeds)


def _line(run: Run) -> tuple[Run, dict[str, Any], list[tuple[Any, int]]]:
    phase = {"name": pages.phase(run), "label": pages.PHASES[pages.phase(run)]}
    return run, phase, [(label, getattr(run, name)) for name, label in COUNTS.items()]


def of_record(record: Model, shown: Collection[str]) -> dict[str, Any]:
    """Its id in each feed, and those of the ``shown`` fields where a feed says other than is stored."""
    entity = entity_or_plain(type(record))
    ids = bindings.feed_ids(entity, [record.pk])[record.pk]
    if not ids:
        return {}
    feeds = db.rows_of(FeedState).in_bulk({one.feed for one in ids})
    ids.sort(key=lambda one: (-feeds[one.feed].rank, feeds[one.feed].name))
    disputes = []
    for field in record._meta.concrete_fields:
        if field.name in shown and not field.is_relation:
            stored = getattr(record, field.attname)
            said = [_said(field, stored, one.gives) for one in ids]
            if any(one and not one["agrees"] for one in said):
                disputes.append(
                    {"label": records.label(field), "stored": records.cell(record, field), "said": said}
                )
    return {"ids": [(feeds[one.feed].name, one.name, bool(one.retired)) for one in ids], "disputes": disputes}


def _said(field: Any, stored: Any, gives: dict[str, Any]) -> dict[str, Any] | None:
    if field.name not in gives or is_blank(gives[field.name]):
        return None
    data = gives[field.name]
    return {"text": records.dumped_text(field, data), "agrees": load_or(field, data, data) == stored}

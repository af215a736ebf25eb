"""Changelist filters: a run's records, and the runs of one model or state."""

import re
from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import Func, Q, QuerySet, TextField
from django.db.models.functions import Cast
from django.http import HttpRequest
from django.utils.text import capfirst

from importer.admin import visible
from linking import db
from linking.admin import Viewer
from linking.entities import entity_or_plain
from linking.models import JournalPage
from linking.values import stored_as

WAYS = {
    "created": ("Created by run {}", Q(kind="created", link="")),
    "updated": ("Updated by run {}", Q(kind="changed", link="")),
    "linked": ("Created for a link of run {}", Q(kind="created") & ~Q(link="")),
}
_CONFIRMED = Q(draft__isnull=True)
PHASES = {
    "draft": ("Not confirmed", ~_CONFIRMED),
    "active": ("Under way", _CONFIRMED & Q(state__in=["queued", "running"], is_stalled=False)),
    "stalled": ("Stalled", _CONFIRMED & Q(is_stalled=True)),
    **{
        state: (state.capitalize(), _CONFIRMED & Q(state=state))
        for state in ("done", "stopped", "failed", "undone")
    },
}


class ImportedBy(admin.SimpleListFilter):
    """``?imported=7-created``, as a run's page links to it."""

    title = "import"
    parameter_name = "imported"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        found = re.fullmatch(rf"([0-9]{{1,18}})-({'|'.join(WAYS)})", self.value() or "")
        if not found:
            raise IncorrectLookupParameters
        runs = visible.runs(Viewer.of(request, model_admin.admin_site))
        self.causes = [run.cause for run in runs.filter(pk=found[1])]
        return [(f"{found[1]}-{way}", label.format(found[1])) for way, (label, _) in WAYS.items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        entity = entity_or_plain(queryset.model)
        _, way = WAYS[str(self.value()).partition("-")[2]]
        pages = db.rows_of(JournalPage).filter(way, cause__in=self.causes, reverts=None, entity=entity.label)
        ids = Func("records", function="jsonb_array_elements_text", output_field=TextField())
        return queryset.filter(pk__in=pages.values(record=Cast(ids, stored_as(entity.model._meta.pk))))


class OfModel(admin.SimpleListFilter):
    title = "records"
    parameter_name = "of"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        models = visible.importable(Viewer.of(request, model_admin.admin_site))
        return sorted(
            {entity_or_plain(m).label: str(capfirst(m._meta.verbose_name_plural)) for m in models}.items()
        )

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(entity=self.value()) if self.value() else queryset


class InPhase(admin.SimpleListFilter):
    title = "state"
    parameter_name = "phase"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, label) for name, (label, _) in PHASES.items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(PHASES[name][1]) if (name := str(self.value())) in PHASES else queryset

"""The list of runs, and following one: its progress, its result, cancelling and resuming."""

from collections.abc import Callable, Iterator
from typing import Any

from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import (
    HttpRequest,
    HttpResponse,
    HttpResponseRedirect,
    JsonResponse,
    StreamingHttpResponse,
)
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.utils.formats import date_format
from django.utils.html import format_html
from django.utils.text import Truncator, capfirst
from django.utils.timezone import template_localtime  # type: ignore[attr-defined]
from django.utils.translation import gettext_lazy as _

from importer import tasks
from importer.admin import feeds, lookalikes, pages, report, undoing, visible, wizard
from importer.models import UNDO, Draft, Run
from importer.runs import control, drafts
from importer.runs.rejects import rejected_rows
from importer.writing import csv_lines
from linking import db, jobs
from linking.admin import Viewer
from linking.admin.base import GET, POST, PagesAdmin, Route, View
from linking.entities import entity_or_plain
from linking.errors import Refused
from linking.messages import message_of, msg

State = Run.State

_CONFIRMED = Q(draft__isnull=True)
PHASES = {
    "draft": (_("Not confirmed"), ~_CONFIRMED),
    "active": (_("Under way"), _CONFIRMED & Q(state__in=["queued", "running"], is_stalled=False)),
    "stalled": (_("Stalled"), _CONFIRMED & Q(is_stalled=True)),
    **{
        state: (pages.PHASES[state], _CONFIRMED & Q(state=state))
        for state in ("done", "stopped", "failed", "undone")
    },
}


class OfModel(admin.SimpleListFilter):
    title = _("records")
    parameter_name = "of"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        models = visible.importable(Viewer.of(request, model_admin.admin_site))
        return sorted(
            {entity_or_plain(m).label: str(capfirst(m._meta.verbose_name_plural)) for m in models}.items()
        )

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(entity=self.value()) if self.value() else queryset


class InPhase(admin.SimpleListFilter):
    title = _("state")
    parameter_name = "phase"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, str(label)) for name, (label, _) in PHASES.items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(PHASES[name][1]) if (name := str(self.value())) in PHASES else queryset


@admin.register(Run)
class RunAdmin(PagesAdmin):
    """On a site of your own: ``site.register(Run, RunAdmin)``."""

    list_display = ("name", "records", "status", "rows", "started")
    list_filter = (OfModel, InPhase)
    search_fields = ("sources__name", "started_by")
    search_help_text = _("By the file's name, or by who started the run.")
    show_facets = admin.ShowFacets.NEVER
    ordering = ("-pk",)
    actions = None
    change_list_template = "importer/runs.html"

    @admin.display(description=_("File"))
    def name(self, run: Run) -> str:
        names = Truncator(pages.file_names(run)).chars(60)
        return names if run.dry_run else f"{run.title}: {names}"

    @admin.display(description=_("Records"), ordering="entity")
    def records(self, run: Run) -> str:
        return str(capfirst(pages.plural_name(visible.model_of(run))))

    @admin.display(description=_("State"), ordering="state")
    def status(self, run: Run) -> str:
        phase = pages.phase(run)
        return format_html('<span class="importer-badge {}">{}</span>', phase, pages.PHASES[phase])

    @admin.display(description=_("Rows"))
    def rows(self, run: Run) -> str:
        return "" if run.dry_run or run.rolled_back else pages.tally(run)

    @admin.display(description=_("Started"), ordering="created_at")
    def started(self, run: Run) -> str:
        when = date_format(template_localtime(run.created_at), "DATETIME_FORMAT")
        who = [run.started_by, "" if "site" in run.access else msg("outside the admin")]
        return format_html('{}<br><span class="quiet">{}</span>', when, ", ".join(filter(None, who)))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        return visible.listed(Viewer.of(request, self.admin_site)).prefetch_related("sources")

    def is_open(self, viewer: Viewer) -> bool:
        return bool(viewer.user.is_active and (viewer.user.is_superuser or visible.importable(viewer)))

    def routes(self) -> Iterator[Route]:
        yield "", "changelist", self.listing, GET
        yield "feeds/", "feeds", feeds.page, GET
        yield "<int:pk>/", "change", _of_run(show), GET
        for name, page, methods in (
            ("progress", progress, GET),
            ("rejects", rejects, GET),
            ("columns", wizard.columns, GET + POST),
            ("undo", undoing.page, GET + POST),
            ("confirm", wizard.confirm, POST),
            ("join", lookalikes.join, POST),
            ("unjoin", lookalikes.take_back, POST),
            ("discard", wizard.discard, POST),
            ("retry", wizard.retry, POST),
            ("cancel", cancel, POST),
            ("resume", resume, POST),
        ):
            yield f"<int:pk>/{name}/", name, _of_run(page), methods

    def listing(self, viewer: Viewer) -> HttpResponse:
        return self.changelist_view(viewer.request, {"title": msg("Import runs")})

    def refuse(self, viewer: Viewer, error: Refused, **arguments: Any) -> HttpResponseRedirect:
        messages.error(viewer.request, pages.plain(message_of(error)))
        return (
            pages.to_run(viewer, Run(**arguments)) if viewer.request.method == "POST" else self.back(viewer)
        )


def _of_run(page: Callable[[Viewer, Run], HttpResponseBase]) -> View:
    def view(viewer: Viewer, pk: int) -> HttpResponseBase:
        return page(viewer, get_object_or_404(visible.followed(viewer).prefetch_related("sources"), pk=pk))

    return view


def show(viewer: Viewer, run: Run) -> HttpResponse:
    """Whichever step the run is at."""
    draft = db.rows_of(Draft).filter(preview=run).defer("sample").first() if run.dry_run else None
    if draft and draft.confirmed:
        return pages.to_run(viewer, draft.confirmed)
    if run.state in Run.ACTIVE or pages.phase(run) == "undoing":
        return _waiting(viewer, run)
    if draft and run.state != State.DONE:
        return pages.to_run(viewer, run, "columns")
    context = report.context(viewer, run)
    if draft:
        context |= {"token": drafts.token(run), "obstacle": drafts.obstacle(run), "joins": drafts.joins(run)}
        context["large"] = large.params if (large := drafts.large_retirement(run)) else None
        return pages.render_run(viewer, run, "preview", "preview", **context)
    context["may_retry"] = wizard.is_retry_offered(viewer, run)
    return pages.render_run(viewer, run, "result", "result", resumable=_is_resumable(run), **context)


def _waiting(viewer: Viewer, run: Run) -> HttpResponse:
    step = "run" if not run.dry_run else "columns" if drafts.needs_sample(run) else "preview"
    status = _status(run)
    return pages.render_run(
        viewer,
        run,
        "progress",
        None if status["phase"] == "undoing" else step,
        status=status,
        resumable=_is_resumable(run),
    )


def progress(viewer: Viewer, run: Run) -> JsonResponse:
    return JsonResponse(_status(run))


def _status(run: Run) -> dict[str, Any]:
    """The page is loaded again when ``view`` changes."""
    phase = pages.phase(run)
    is_taken = run.state != State.QUEUED
    if phase == "undoing":
        is_taken = not jobs.background(UNDO, [run.pk]).filter(state=State.QUEUED).exists()
    return {
        "phase": phase,
        "taken": is_taken,
        "view": f"{phase} {run.state} {is_taken}",
        "stage": pages.STAGES.get(run.stage or "reading", run.stage),
        "percent": int(run.progress * 100),
        "counts": pages.tally(run),
    }


def _is_resumable(run: Run) -> bool:
    is_undoing = run.state == State.RUNNING and pages.phase(run) == "undoing"
    return not is_undoing and control.is_resumable(run)


def cancel(viewer: Viewer, run: Run) -> HttpResponse:
    if run.state not in Run.ACTIVE:
        messages.warning(viewer.request, msg("It had ended before it could be cancelled."))
        return pages.to_run(viewer, run)
    jobs.cancel(run)
    stored = (
        msg("Nothing was stored.") if run.dry_run else msg("What it has stored stays, until you undo it.")
    )
    messages.info(viewer.request, msg("You have cancelled it. %(stored)s", stored=stored))
    if not run.dry_run:
        pages.log(viewer, run, msg("Cancelled the run."))
    return pages.to_run(viewer, run)


def resume(viewer: Viewer, run: Run) -> HttpResponse:
    if not (_is_resumable(run) and control.requeue(run)):
        raise Refused(msg("This run cannot be resumed now."))
    if not run.dry_run:
        pages.log(viewer, run, msg("Resumed the run."))
    tasks.enqueue(run)
    return pages.to_run(viewer, run)


def rejects(viewer: Viewer, run: Run) -> StreamingHttpResponse:
    name = "rejects-preview.csv" if run.dry_run else f"rejects-run-{run.pk}.csv"
    return pages.download(name, csv_lines(*rejected_rows(run)))

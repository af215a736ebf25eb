"""The list of runs, and following one: its progress, its result, cancelling and resuming."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect, JsonResponse
from django.shortcuts import get_object_or_404
from django.utils.formats import date_format
from django.utils.html import format_html
from django.utils.text import Truncator, capfirst
from django.utils.timezone import template_localtime  # type: ignore[attr-defined]
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from importer import tasks
from importer.admin import access, feeds, lookalikes, pages, report, undoing, wizard
from importer.models import UNDO, Draft, Run
from importer.runs import control, drafts
from importer.runs.rejects import rejected_rows
from importer.writing import csv_lines
from linking import db, jobs
from linking.admin import Viewer
from linking.admin.access import once_per_request
from linking.admin.base import GET, POST, PagesAdmin, Route, View
from linking.entities import entity_or_plain
from linking.errors import Refused
from linking.messages import message_of, msg

State = Run.State

STAGES = {
    "reading": _("Reading the file"),
    "checking": _("Checking the rows"),
    "writing": _("Storing the rows"),
}
_CONFIRMED = Q(draft__isnull=True)
FILTERS = {
    "draft": (pages.PHASES["draft"], ~_CONFIRMED),
    "active": (_("Under way"), _CONFIRMED & Q(state__in=["queued", "running"], is_stalled=False)),
    "stalled": (pages.PHASES["stalled"], _CONFIRMED & Q(is_stalled=True)),
    **{
        state: (pages.PHASES[state], _CONFIRMED & Q(state=state))
        for state in ("done", "stopped", "failed", "undone")
    },
}


def listing(viewer: Viewer) -> HttpResponse:
    return viewer.site.get_model_admin(Run).changelist_view(viewer.request, {"title": msg("Import runs")})


def show(viewer: Viewer, run: Run) -> HttpResponse:
    """Whichever step the run is at."""
    draft = db.rows_of(Draft).filter(preview=run).defer("sample").first() if run.dry_run else None
    if draft and draft.confirmed:
        return pages.to_run(viewer, draft.confirmed)
    is_undoing, resumable = pages.phase(run) == "undoing", _is_resumable(run)
    if run.state in Run.ACTIVE or is_undoing:
        step = "run" if not run.dry_run else "columns" if drafts.needs_sample(run) else "preview"
        context: dict[str, Any] = {"status": _status(run), "resumable": resumable}
        return pages.render_run(viewer, run, "progress", None if is_undoing else step, **context)
    if draft and run.state != State.DONE:
        return viewer.redirect("importer_run_columns", run.pk)
    context = report.context(viewer, run)
    if draft:
        context |= {"token": drafts.token(run), "obstacle": drafts.obstacle(run)}
        context["joins"] = list(lookalikes.joins(viewer, run))
        context["large"] = large.params if (large := drafts.large_retirement(run)) else None
        return pages.render_run(viewer, run, "preview", "preview", **context)
    context |= {
        "may_retry": wizard.may_retry(viewer, run),
        "resumable": resumable,
        **undoing.offer(viewer, run),
    }
    return pages.render_run(viewer, run, "result", "result", **context)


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
        "stage": STAGES.get(run.stage or "reading", run.stage),
        "percent": int(run.progress * 100),
        "counts": pages.counts_text(run),
    }


def _is_resumable(run: Run) -> bool:
    is_undoing = run.state == State.RUNNING and pages.phase(run) == "undoing"
    return not is_undoing and control.is_resumable(run)


def cancel(viewer: Viewer, run: Run) -> None:
    if run.state not in Run.ACTIVE:
        viewer.warn(msg("It had ended before it could be cancelled."))
        return
    jobs.cancel(run)
    run.refresh_from_db()
    may_have_stored = not run.dry_run and (run.rows or run.state in Run.ACTIVE)
    stored = (
        msg("What it has stored stays, until you undo it.") if may_have_stored else msg("Nothing was stored.")
    )
    viewer.tell(msg("You have cancelled it. %(stored)s", stored=stored), messages.INFO)
    pages.log(viewer, run, msg("Cancelled the run."))


def resume(viewer: Viewer, run: Run) -> None:
    if not (_is_resumable(run) and control.requeue(run)):
        raise Refused(msg("This run cannot be resumed now."))
    pages.log(viewer, run, msg("Resumed the run."))
    tasks.enqueue(run)


def rejects(viewer: Viewer, run: Run) -> HttpResponseBase:
    name = "rejects-preview.csv" if run.dry_run else f"rejects-run-{run.pk}.csv"
    return pages.download(name, csv_lines(*rejected_rows(run)))


def _of_run(name: str, page: View, methods: list[str]) -> Route:
    """The route of a view that takes a ``Run``. If the view returns nothing, the run's page comes next."""

    def view(viewer: Viewer, pk: int) -> HttpResponseBase:
        run = get_object_or_404(access.with_status(viewer).prefetch_related("sources"), pk=pk)
        return page(viewer, run) or pages.to_run(viewer, run)

    return "<int:pk>/" if name == "change" else f"<int:pk>/{name}/", name, view, methods


@once_per_request
def _has_tenants(viewer: Viewer) -> bool:
    return access.runs(viewer).exclude(scope="").exists()


class OfModel(admin.SimpleListFilter):
    title = pgettext_lazy("a list's filter", "records")
    parameter_name = "of"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        models = access.importable(Viewer.of(request, model_admin.admin_site))
        return sorted(
            {entity_or_plain(m).label: str(capfirst(m._meta.verbose_name_plural)) for m in models}.items()
        )

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(entity=self.value()) if self.value() else queryset


class InPhase(admin.SimpleListFilter):
    title = _("state")
    parameter_name = "phase"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, str(label)) for name, (label, _) in FILTERS.items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(FILTERS[name][1]) if (name := str(self.value())) in FILTERS else queryset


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
    routes = (
        ("", "changelist", listing, GET),
        ("feeds/", "feeds", feeds.page, GET),
        _of_run("change", show, GET),
        _of_run("progress", progress, GET),
        _of_run("rejects", rejects, GET),
        _of_run("columns", wizard.columns, GET + POST),
        _of_run("undo", undoing.page, GET + POST),
        _of_run("confirm", wizard.confirm, POST),
        _of_run("join", lookalikes.join, POST),
        _of_run("unjoin", lookalikes.take_back, POST),
        _of_run("discard", wizard.discard, POST),
        _of_run("retry", wizard.retry, POST),
        _of_run("cancel", cancel, POST),
        _of_run("resume", resume, POST),
    )

    @admin.display(description=_("File"))
    def name(self, run: Run) -> str:
        names = Truncator(pages.file_names(run)).chars(60)
        return names if run.dry_run else f"{run.title}: {names}"

    @admin.display(description=_("Records"), ordering="entity")
    def records(self, run: Run) -> str:
        return str(capfirst(pages.plural_name(access.model_of(run))))

    @admin.display(description=_("State"), ordering="state")
    def status(self, run: Run) -> str:
        phase = pages.phase(run)
        return format_html('<span class="importer-badge {}">{}</span>', phase, pages.PHASES[phase])

    @admin.display(description=_("Rows"))
    def rows(self, run: Run) -> str:
        return "" if run.dry_run or run.rolled_back else pages.counts_text(run)

    @admin.display(description=_("Started"), ordering="created_at")
    def started(self, run: Run) -> str:
        when = date_format(template_localtime(run.created_at), "DATETIME_FORMAT")
        who = [run.started_by, "" if "site" in run.access else msg("outside the admin")]
        return format_html('{}<br><span class="quiet">{}</span>', when, ", ".join(filter(None, who)))

    def get_list_display(self, request: HttpRequest) -> Any:
        viewer = Viewer.of(request, self.admin_site)

        @admin.display(description=_("Tenant"), ordering="scope")
        def tenant(run: Run) -> str:
            return Truncator(access.tenant_name(viewer, run)).chars(60)

        first, *rest = super().get_list_display(request)
        sees_tenants = not viewer.is_tenant and _has_tenants(viewer)
        return (first, tenant, *rest) if sees_tenants else (first, *rest)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        return access.listed(Viewer.of(request, self.admin_site)).prefetch_related("sources")

    def is_open(self, viewer: Viewer) -> bool:
        return bool(viewer.user.is_active and (viewer.user.is_superuser or access.importable(viewer)))

    def refuse(self, viewer: Viewer, error: Refused, **arguments: Any) -> HttpResponseRedirect | None:
        viewer.tell(pages.for_page(message_of(error)), messages.ERROR)
        return pages.to_run(viewer, Run(**arguments)) if viewer.request.method == "POST" else None

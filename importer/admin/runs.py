"""The list of runs, and the gate in front of each run's pages."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path
from django.utils.formats import date_format
from django.utils.html import format_html
from django.utils.text import Truncator, capfirst
from django.utils.timezone import template_localtime  # type: ignore[attr-defined]

from importer.admin import pages, visible, wording
from importer.admin.filters import InPhase, OfModel
from importer.models import Run
from linking.admin import Viewer
from linking.errors import Refused

if TYPE_CHECKING:
    Base = admin.ModelAdmin[Run]
else:
    Base = admin.ModelAdmin

Page = Callable[[Viewer, Run], HttpResponseBase]


@admin.register(Run)
class RunAdmin(Base):
    """On a site of your own: ``site.register(Run, RunAdmin)``."""

    list_display = ("name", "records", "status", "rows", "started")
    list_filter = (OfModel, InPhase)
    list_per_page = 50
    search_fields = ("sources__name", "started_by")
    search_help_text = "By the file's name, or by who started the run."
    show_facets = admin.ShowFacets.NEVER
    ordering = ("-pk",)
    actions = None
    change_list_template = "importer/runs.html"

    @admin.display(description="File")
    def name(self, run: Run) -> str:
        names = Truncator(pages.file_names(run)).chars(60)
        return names if run.dry_run else f"Run {run.pk}: {names}"

    @admin.display(ordering="entity")
    def records(self, run: Run) -> str:
        return str(capfirst(wording.plural_name(visible.model_of(run))))

    @admin.display(description="State", ordering="state")
    def status(self, run: Run) -> str:
        phase = wording.phase(run)
        return format_html('<span class="importer-badge {}">{}</span>', phase, wording.PHASES[phase])

    def rows(self, run: Run) -> str:
        return "" if run.dry_run or run.rolled_back else wording.tally(run)

    @admin.display(ordering="created_at")
    def started(self, run: Run) -> str:
        when = date_format(template_localtime(run.created_at), "DATETIME_FORMAT")
        who = [run.started_by, "" if "site" in run.access else "outside the admin"]
        return format_html('{}<br><span class="quiet">{}</span>', when, ", ".join(filter(None, who)))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        return visible.listed(Viewer.of(request, self.admin_site)).prefetch_related("sources")

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Run | None = None) -> bool:
        viewer = Viewer.of(request, self.admin_site)
        return bool(viewer.user.is_active and (viewer.user.is_superuser or visible.importable(viewer)))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Run | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Run | None = None) -> bool:
        return False

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        return super().changelist_view(request, {"title": "Import runs", **(extra_context or {})})

    def get_urls(self) -> list[URLPattern]:
        from importer.admin import columns, following, undoing

        views: dict[str, Page] = {
            "change": following.show,
            "progress": following.progress,
            "rejects": following.rejects,
            "confirm": following.confirm,
            "cancel": following.cancel,
            "resume": following.resume,
            "discard": following.discard,
            "columns": columns.page,
            "undo": undoing.page,
        }
        return [
            path("", self.admin_site.admin_view(self.changelist_view), name="importer_run_changelist"),
            *(
                path(
                    "<int:number>/" + ("" if name == "change" else f"{name}/"),
                    self._gate(page),
                    name=f"importer_run_{name}",
                )
                for name, page in views.items()
            ),
        ]

    def _gate(self, page: Page) -> Callable[..., Any]:
        def view(request: HttpRequest, number: int) -> HttpResponseBase:
            if not self.has_view_permission(request):
                raise PermissionDenied
            viewer = Viewer.of(request, self.admin_site)
            run = get_object_or_404(visible.followed(viewer).prefetch_related("sources"), pk=number)
            try:
                return page(viewer, run)
            except Refused as error:
                messages.error(request, wording.plain(str(error)))
                if request.method == "POST":
                    return pages.to_run(viewer, run)
                return HttpResponseRedirect(viewer.url("importer_run_changelist"))

        return self.admin_site.admin_view(view)

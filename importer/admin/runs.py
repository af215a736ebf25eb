"""The list of runs, and the gate in front of each run's pages."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.utils.text import Truncator, capfirst

from importer.admin import pages, visible, wording
from importer.admin.filters import OfModel
from importer.models import Run, UndoRequest
from linking.admin import Viewer
from linking.errors import Refused

if TYPE_CHECKING:
    Base = admin.ModelAdmin[Run]
else:
    Base = admin.ModelAdmin

Page = Callable[[Viewer, Run], HttpResponseBase]


def _count(outcome: str) -> Callable[[Any, Run], str]:
    @admin.display(description=wording.OUTCOMES[outcome][1], ordering=outcome)
    def column(_: Any, run: Run) -> str:
        return "" if run.dry_run or run.rolled_back else f"{getattr(run, outcome):,}"

    return column


@admin.register(Run)
class RunAdmin(Base):
    """On a site of your own: ``site.register(Run, RunAdmin)``."""

    list_display = (
        "name",
        "records",
        "status",
        "n_created",
        "n_updated",
        "n_held",
        "n_rejected",
        "by",
        "when",
    )
    list_filter = (OfModel, "state")
    list_per_page = 50
    search_fields = ("sources__name", "started_by")
    search_help_text = "By the file's name, or by who started the run."
    show_facets = admin.ShowFacets.NEVER
    ordering = ("-pk",)
    actions = None
    change_list_template = "importer/runs.html"

    n_created, n_updated, n_held, n_rejected = map(_count, ("created", "updated", "held", "rejected"))

    @admin.display(description="File")
    def name(self, run: Run) -> str:
        names = Truncator(pages.file_names(run)).chars(60)
        return names if run.dry_run else f"{names} (run {run.pk})"

    @admin.display(ordering="entity")
    def records(self, run: Run) -> str:
        return str(capfirst(wording.plural(visible.model_of(run))))

    @admin.display(description="State", ordering="state")
    def status(self, run: Run) -> str:
        phase = wording.phase(run)
        return format_html('<span class="importer-badge {}">{}</span>', phase, wording.PHASES[phase])

    @admin.display(description="Started by", ordering="started_by")
    def by(self, run: Run) -> str:
        return run.started_by if "site" in run.access else f"{run.started_by} (outside the admin)"

    @admin.display(description="Started", ordering="created_at")
    def when(self, run: Run) -> Any:
        return run.created_at

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        return self._runs(Viewer(request, self.admin_site)).filter(draft__confirmed=None)

    def _runs(self, viewer: Viewer) -> QuerySet[Run]:
        from importer.runs.control import stalled  # loads the pipeline

        undoing = UndoRequest.objects.filter(run=OuterRef("pk"), error="")
        runs = visible.runs(viewer).annotate(is_stalled=Q(stalled()), is_undoing=Exists(undoing))
        return runs.prefetch_related("sources")

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Run | None = None) -> bool:
        viewer = Viewer(request, self.admin_site)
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
            viewer = Viewer(request, self.admin_site)
            run = get_object_or_404(self._runs(viewer), pk=number)
            try:
                return page(viewer, run)
            except Refused as error:
                if request.method != "POST":
                    raise
                messages.error(request, wording.plain(str(error)))
                return pages.to_run(viewer, run)

        return self.admin_site.admin_view(view)

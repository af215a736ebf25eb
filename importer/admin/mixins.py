"""What a project adds to its own ``ModelAdmin``."""

from typing import Any

from django.contrib.admin.options import IS_POPUP_VAR
from django.core import checks
from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from import_export.admin import ImportExportMixin

from importer.admin import wizard
from importer.admin.filters import ImportedBy
from importer.admin.origins import origins
from importer.models import Run
from importer.resources import LinkedResource
from linking.admin import LinkedAdminMixin, Viewer


class LinkedImportMixin(LinkedAdminMixin, ImportExportMixin):  # type: ignore[misc]
    """Adds Import, Export, "Merge selected", and the origin of a record's values::

    @admin.register(Contact)
    class ContactAdmin(LinkedImportMixin, admin.ModelAdmin):
        resource_classes = [ContactResource]
    """

    def has_import_permission(self, request: HttpRequest) -> bool:
        viewer = Viewer.of(request, self.admin_site)
        may_write = viewer.may("add", self.model) and viewer.may("change", self.model)
        return may_write and bool(super().has_import_permission(request))

    def has_export_permission(self, request: HttpRequest) -> bool:
        may_view = Viewer.of(request, self.admin_site).may("view", self.model)
        return may_view and bool(super().has_export_permission(request))

    def restore_import_request(self, request: HttpRequest, run: Run) -> None:
        """A worker's request has only ``user``. Add what your admins read, such as ``request.tenant``."""

    def get_urls(self) -> list[URLPattern]:
        name = "{}_{}_".format(*self.get_model_info())
        view = self.admin_site.admin_view(self.import_template)
        inherited = (url for url in super().get_urls() if getattr(url, "name", "") != f"{name}process_import")
        return [path("import/template/", view, name=f"{name}import_template"), *inherited]

    def import_action(self, request: HttpRequest, **kwargs: Any) -> HttpResponse:
        return wizard.upload(self._importer(request), self)

    def import_template(self, request: HttpRequest) -> HttpResponseBase:
        return wizard.template(self._importer(request), self)

    def process_import(self, request: HttpRequest, **kwargs: Any) -> HttpResponse:
        """django-import-export's second step, which knows neither scope nor queryset."""
        raise PermissionDenied

    def _importer(self, request: HttpRequest) -> Viewer:
        if not self.has_import_permission(request):
            raise PermissionDenied
        return Viewer.of(request, self.admin_site)

    def get_valid_export_item_pks(self, request: HttpRequest) -> Any:
        return self.get_queryset(request).values_list("pk", flat=True)

    def get_list_filter(self, request: HttpRequest) -> list[Any]:
        is_asked = ImportedBy.parameter_name in request.GET
        return [*([ImportedBy] if is_asked else []), *super().get_list_filter(request)]

    def render_change_form(
        self,
        request: HttpRequest,
        context: dict[str, Any],
        add: bool = False,
        change: bool = False,
        form_url: str = "",
        obj: Model | None = None,
    ) -> HttpResponse:
        """Wraps whichever template the admin uses, so that a project's own keeps working."""
        response = super().render_change_form(request, context, add, change, form_url, obj)
        if obj and not add and IS_POPUP_VAR not in request.GET and isinstance(response, TemplateResponse):
            response.context_data = (response.context_data or {}) | {
                "importer_base": response.resolve_template(response.template_name),
                "importer_origins": origins(Viewer.of(request, self.admin_site), obj),
            }
            response.template_name = "importer/record.html"
        return response

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        faults = {}
        kinds = self.resource_classes
        is_dynamic = any(
            getattr(type(self), hook) is not getattr(ImportExportMixin, hook)
            for hook in ("get_resource_classes", "get_import_resource_classes")
        )
        if not (is_dynamic or (kinds and all(issubclass(kind, LinkedResource) for kind in kinds))):
            faults["E020"] = "resource_classes must list one or more LinkedResource classes."
        if not self.admin_site.is_registered(Run):
            faults["E021"] = (
                "Its admin site lacks the runs: call site.register(Run, importer.admin.RunAdmin)."
            )
        errors = (checks.Error(text, obj=type(self), id=f"importer.{code}") for code, text in faults.items())
        return [*super().check(**kwargs), *errors]

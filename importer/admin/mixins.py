"""What a project adds to its own ``ModelAdmin``: Import, Export, a run's records, and their origins."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.options import IS_POPUP_VAR, IncorrectLookupParameters
from django.core import checks
from django.core.exceptions import PermissionDenied
from django.db.models import Func, Model, Q, QuerySet, TextField
from django.db.models.functions import Cast
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.translation import pgettext_lazy

from importer.admin import access, feeds, pages, wizard
from importer.admin.exporting import ExportingMixin
from importer.models import Run
from importer.provenance import FieldOrigin, provenance
from importer.resources import LinkedResource
from linking import db
from linking.admin import LinkedAdminMixin, Viewer, records
from linking.admin.visible import merges
from linking.entities import entity_or_plain
from linking.messages import msg
from linking.models import JournalPage
from linking.tables.behaviour import overrides
from linking.values import stored_as

MOST_MEMBERS = 20  # of a to-many field
WAYS = {"created": JournalPage.Kind.CREATED, "updated": JournalPage.Kind.CHANGED}


class ImportedBy(admin.SimpleListFilter):
    """``?imported=7-created``, or for a link ``7-updated-order.customer``, as a run's page links to it."""

    title = pgettext_lazy("a list's filter", "import")
    parameter_name = "imported"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        found = re.fullmatch(rf"([0-9]{{1,18}})-({'|'.join(WAYS)})(?:-([\w.]+))?", self.value() or "")
        if not found:
            raise IncorrectLookupParameters
        number, way, path = found.groups("")
        run = access.runs(Viewer.of(request, model_admin.admin_site)).filter(pk=number).first()
        self.where = Q(cause=run.cause, kind=WAYS[way], link=path) if run else Q(pk=None)
        link = pages.path_label(access.model_of(run), path) if run and path else ""
        titles = {
            "created": msg("Created by run %(number)s", number=number),
            "updated": msg("Updated by run %(number)s", number=number),
        }
        as_link = msg(", as %(link)s", link=link) if link else ""
        return [(f"{number}-{way}{path and '-'}{path}", f"{titles[way]}{as_link}") for way in WAYS]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        entity = entity_or_plain(queryset.model)
        pages = db.rows_of(JournalPage).filter(self.where, reverts=None, entity=entity.label)
        ids = Func("records", function="jsonb_array_elements_text", output_field=TextField())
        pks = pages.values(record=Cast(ids, stored_as(entity.model._meta.pk)))
        return queryset.using(db.alias()).filter(pk__in=pks)


class LinkedImportMixin(LinkedAdminMixin, ExportingMixin):
    """Adds Import, Export, "Merge selected", and the origin of a record's values::

    @admin.register(Contact)
    class ContactAdmin(LinkedImportMixin, admin.ModelAdmin):
        resource_classes = [ContactResource]
    """

    def has_import_permission(self, request: HttpRequest) -> bool:
        may_write = Viewer.of(request, self.admin_site).may_all(self.model, "add", "change")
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

    def export_action(self, request: HttpRequest) -> HttpResponse:
        try:
            return super().export_action(request)  # type: ignore[no-any-return]
        except IncorrectLookupParameters:
            viewer = Viewer.of(request, self.admin_site)
            viewer.tell(msg("That filter does not exist, so nothing was exported."), messages.ERROR)
            return HttpResponseRedirect(viewer.model_url(self.model, "changelist"))

    def get_valid_export_item_pks(self, request: HttpRequest) -> Any:
        return self.get_queryset(request).values_list("pk", flat=True)

    def get_list_filter(self, request: HttpRequest) -> list[Any]:
        is_asked = ImportedBy.parameter_name in request.GET
        return [*([ImportedBy] if is_asked else []), *super().get_list_filter(request)]

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        """Wraps whichever template the admin uses, so that a project's own keeps working."""
        response = super().render_change_form(request, context, *args, **kwargs)
        obj = None if IS_POPUP_VAR in request.GET else context.get("original")
        if obj and isinstance(response, TemplateResponse):
            viewer = Viewer.of(request, self.admin_site)
            shown = records.shown_names(viewer, entity_or_plain(type(obj)), obj)
            response.context_data = (response.context_data or {}) | {
                "importer_base": response.resolve_template(response.template_name),
                "importer_origins": list(origins(viewer, obj, shown)),
                "importer_feeds": feeds.of_record(obj, shown),
            }
            response.template_name = "importer/record.html"
        return response

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        faults = {}
        kinds = self.resource_classes
        hooks = ("get_resource_classes", "get_import_resource_classes")
        is_dynamic = any(overrides(type(self), ExportingMixin, hook) for hook in hooks)
        if not (is_dynamic or (kinds and all(issubclass(kind, LinkedResource) for kind in kinds))):
            faults["E020"] = msg("resource_classes must list one or more LinkedResource classes.")
        if not self.admin_site.is_registered(Run):
            faults["E021"] = msg(
                "Its admin site lacks the runs: call site.register(Run, importer.admin.RunAdmin)."
            )
        errors = (checks.Error(text, obj=type(self), id=f"importer.{code}") for code, text in faults.items())
        return [*super().check(**kwargs), *errors]


def origins(viewer: Viewer, record: Model, shown: list[str]) -> Iterator[dict[str, Any]]:
    """Nothing, unless an import or a merge had a part. A run that the viewer may not see stays unnamed."""
    model = type(record)
    known = [one for one in provenance(model, record.pk) if one.kind != "unknown" and one.field in shown]
    if not known:
        return
    runs = access.runs(viewer).in_bulk({origin.run for origin in known if origin.run})
    losers = records.names_of_losers(merges(viewer).filter(pk__in={o.merge for o in known if o.merge}))
    for name, found in groupby(known, lambda origin: origin.field):
        for origin, value in _named(model, name, list(found)[:MOST_MEMBERS]):
            run = runs.get(origin.run)
            yield {
                "loser": losers.get((f"merge:{origin.merge}", str(origin.record)), ""),
                "label": records.field_label(model, name),
                "value": value,
                "origin": origin,
                "link": pages.path_label(access.model_of(run), origin.link) if run and origin.link else "",
                "url": viewer.url("importer_run_change", run.pk) if run else "",
            }


def _named(model: type[Model], name: str, found: list[FieldOrigin]) -> list[tuple[FieldOrigin, Any]]:
    field: Any = model._meta.get_field(name)
    if not field.is_relation:
        return [(origin, records.value_text(field, origin.value)) for origin in found]
    target = "pk" if field.many_to_many else field.target_field.attname
    linked = db.rows_of(field.related_model).filter(**{f"{target}__in": [o.value for o in found]})
    names = {getattr(record, target): str(record) for record in linked}
    return [(origin, names.get(origin.value, origin.value)) for origin in found]

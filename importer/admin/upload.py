"""Step 1: the file."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied
from django.db.models import ForeignKey
from django.http import Http404, HttpResponse, StreamingHttpResponse
from django.utils.text import capfirst, slugify

from importer import tasks
from importer.admin import pages, visible, wording
from importer.admin.access import AdminAccess
from importer.admin.forms import target_labels
from importer.pipeline.declarations.faults import schema_of
from importer.pipeline.declarations.schema import Schema
from importer.runs import drafts
from importer.writing import csv_lines
from linking.admin import Viewer
from linking.entities import Entity
from linking.errors import Refused


class UploadForm(forms.Form):
    file = forms.FileField(
        help_text="CSV, Excel (.xlsx) or JSON, just as it is. You get a preview before anything is stored."
    )

    def __init__(self, *args: Any, schemas: Sequence[Schema], scope_field: forms.Field | None) -> None:
        super().__init__(*args)
        if len(schemas) > 1:
            choices = [(n, schema.resource.get_display_name()) for n, schema in enumerate(schemas)]
            self.fields["resource"] = forms.TypedChoiceField(
                label="Kind of file", choices=choices, coerce=int
            )
        if scope_field:
            self.fields["scope"] = scope_field


def page(viewer: Viewer, model_admin: Any) -> HttpResponse:
    request, model, schemas = viewer.request, model_admin.model, _schemas(viewer, model_admin)
    entities = [entity for schema in schemas for entity in _scoped(schema)]
    scope = visible.scope_of(viewer, model, entities)
    scope_field = _scope_field(viewer, entities[0]) if entities and scope is None else None
    data = (request.POST, request.FILES) if request.method == "POST" else ()
    form = UploadForm(*data, schemas=schemas, scope_field=scope_field)
    if form.is_valid():
        schema = schemas[form.cleaned_data.get("resource", 0)]
        scope = form.cleaned_data.get("scope", scope) if _scoped(schema) else None
        access = AdminAccess.describe(viewer, model)
        try:
            run = drafts.start(schema.resource, form.cleaned_data["file"], scope, viewer.name, access)
        except Refused as error:
            form.add_error("file", str(error))
        else:
            tasks.enqueue(run)
            return pages.to_run(viewer, run)
    return pages.render(
        viewer,
        "upload",
        "Upload",
        title=f"Import {wording.plural_name(model)}",
        opts=model._meta,
        form=form,
        kinds=[(schema.resource.get_display_name(), target_labels(schema).values()) for schema in schemas],
    )


def template(viewer: Viewer, model_admin: Any) -> StreamingHttpResponse:
    schemas = {str(n): schema for n, schema in enumerate(_schemas(viewer, model_admin))}
    schema = schemas.get(viewer.request.GET.get("resource", "0"))
    if schema is None:
        raise Http404
    name = slugify(f"{wording.plural_name(model_admin.model)} template")
    return pages.download(f"{name}.csv", csv_lines(list(schema.targets), []))


def _schemas(viewer: Viewer, model_admin: Any) -> list[Schema]:
    arguments = model_admin.get_import_resource_kwargs(viewer.request)
    return [schema_of(kind(**arguments)) for kind in model_admin.get_import_resource_classes(viewer.request)]


def _scoped(schema: Schema) -> list[Entity]:
    return visible.scoped([schema.model, *(relation.entity.model for relation in schema.relations.values())])


def _scope_field(viewer: Viewer, entity: Entity) -> forms.Field:
    """A superuser belongs to no tenant, and says which one the file is for."""
    if not viewer.user.is_superuser:
        raise PermissionDenied
    field = entity.get_field(str(entity.scope))
    label = capfirst(field.verbose_name)
    if isinstance(field, ForeignKey):
        return forms.ModelChoiceField(field.related_model._default_manager.all(), label=label)
    return forms.CharField(label=label)

"""An upload's way to a run: the file, its columns and options, and confirming its preview."""

from typing import Any

from django import forms
from django.contrib.admin.models import ADDITION
from django.core.exceptions import PermissionDenied
from django.db.models import ForeignKey
from django.http import Http404, HttpResponse, HttpResponseRedirect, StreamingHttpResponse
from django.utils.text import capfirst, slugify
from django.utils.translation import gettext_lazy as _

from importer import tasks
from importer.admin import access, pages
from importer.admin.access import AdminAccess
from importer.admin.choices import target_labels
from importer.admin.forms import ColumnsForm
from importer.declarations import schema_of
from importer.models import Draft, Run
from importer.runs import drafts, mappings
from importer.runs.arguments import resource_of
from importer.schema import Schema
from importer.writing import csv_lines
from linking import db
from linking.admin import Viewer
from linking.admin.base import ButtonField, TextField, read
from linking.entities import Entity
from linking.errors import Refused
from linking.messages import msg

NO_SAMPLE: dict[str, Any] = {"header": [], "values": [], "how": {}, "titles": []}


class FilesInput(forms.FileInput):
    allow_multiple_selected = True


class FilesField(forms.FileField):
    """Cleans to a list of at least one file."""

    widget = FilesInput

    def clean(self, data: Any, initial: Any = None) -> list[Any]:
        return list(map(super().clean, data or [None]))


class UploadForm(forms.Form):
    file = FilesField(
        label=_("File"),
        help_text=_(
            "CSV, a spreadsheet or JSON, just as it is. Several files with the same columns are imported as "
            "one. You get a preview before anything is stored."
        ),
    )


def upload(viewer: Viewer, model_admin: Any) -> HttpResponse:
    request, model, schemas = viewer.request, model_admin.model, _schemas(viewer, model_admin)
    names = [schema.resource.get_display_name() for schema in schemas]
    form = UploadForm(request.POST, request.FILES) if request.method == "POST" else UploadForm()
    if len(schemas) > 1:
        form.fields["resource"] = forms.ChoiceField(label=msg("Kind of file"), choices=enumerate(names))
    entities = [entity for schema in schemas for entity in _scoped(schema)]
    if (scope := access.scope_of(viewer, model, entities)) is None and entities:
        form.fields["scope"] = _scope_field(viewer, entities[0])
    if form.is_valid():
        schema, who = schemas[int(form.cleaned_data.get("resource", 0))], AdminAccess.describe(viewer, model)
        scope = form.cleaned_data.get("scope", scope) if _scoped(schema) else None
        try:
            run = drafts.start(schema.resource, form.cleaned_data["file"], scope, viewer.name, who)
        except Refused as error:
            form.add_error("file", str(error))
        else:
            tasks.enqueue(run)
            return pages.to_run(viewer, run)
    kinds = [(name, target_labels(schema).values()) for name, schema in zip(names, schemas, strict=True)]
    context = {"section": model._meta, "form": form, "kinds": kinds, **pages.steps("upload")}
    title = msg("Import %(nouns)s", nouns=pages.plural_name(model))
    return viewer.render("importer/upload.html", title, **context)


def template(viewer: Viewer, model_admin: Any) -> StreamingHttpResponse:
    schemas = {str(n): schema for n, schema in enumerate(_schemas(viewer, model_admin))}
    schema = schemas.get(viewer.request.GET.get("resource", "0"))
    if schema is None:
        raise Http404
    name = slugify(msg("%(nouns)s template", nouns=pages.plural_name(model_admin.model)))
    return pages.download(f"{name}.csv", csv_lines(list(schema.targets), []))


def _schemas(viewer: Viewer, model_admin: Any) -> list[Schema]:
    arguments = model_admin.get_import_resource_kwargs(viewer.request)
    return [schema_of(kind(**arguments)) for kind in model_admin.get_import_resource_classes(viewer.request)]


def _scoped(schema: Schema) -> list[Entity]:
    return access.scoped([schema.model, *(relation.entity.model for relation in schema.links.values())])


def _scope_field(viewer: Viewer, entity: Entity) -> forms.Field:
    """A superuser belongs to no tenant, and says which one the file is for."""
    if not viewer.user.is_superuser:
        raise PermissionDenied
    field = entity.scope_field
    label = capfirst(field.verbose_name)
    if isinstance(field, ForeignKey):
        return forms.ModelChoiceField(field.related_model._default_manager.all(), label=label)
    return forms.CharField(label=label)


def columns(viewer: Viewer, run: Run) -> HttpResponse:
    draft = db.rows_of(Draft).filter(preview=run, confirmed=None).first()
    if draft is None or run.state in Run.ACTIVE:
        return pages.to_run(viewer, run)
    schema, sample = schema_of(resource_of(run)), draft.sample or NO_SAMPLE
    header, choices = sample["header"], draft.by_header or {}
    has_fields = len(draft.fields) == len(header)
    remembered = None if has_fields else mappings.recall(run, header)
    earlier = (remembered.fields if remembered else {}) | choices
    chosen = draft.fields if has_fields else mappings.apply(earlier, header, schema.targets)
    form = ColumnsForm(viewer, run, schema, sample, chosen)
    if not form.is_valid():
        return pages.render_run(
            viewer, run, "columns", "columns", form=form, remembered=bool(remembered), **_refusal(run, form)
        )
    choices |= mappings.changes(header, chosen, form.chosen)
    if form.reads_again:
        drafts.read_again(run, form.options, form.chosen if header else draft.fields, choices)
    else:
        drafts.preview(run, form.options, form.chosen, choices)
    tasks.enqueue(run)
    return pages.to_run(viewer, run)


def _refusal(run: Run, form: ColumnsForm) -> dict[str, Any]:
    """Why the file could not be read or previewed, beside the option that settles it."""
    if form.is_bound or run.state != Run.State.FAILED:
        return {}
    option = pages.option_in(run.error_message)
    if option:
        form.fields[option].widget.attrs |= {"autofocus": True, "aria-invalid": "true"}
    return {"refusal": pages.for_page(run.error_message), "refused_option": option}


def confirm(viewer: Viewer, preview: Run) -> HttpResponse:
    """``seen`` is the token of the preview on screen, and ``retire`` allows a large retirement."""
    seen, retire = read(viewer, seen=TextField(), retire=ButtonField())
    run, is_new = drafts.confirm(preview, seen, allows_retiring=retire)
    if is_new:
        most = run.options["max_retire"]
        allowed = msg("Confirmed the import, and allowed it to retire %(most)s records.", most=most)
        pages.log(viewer, run, allowed if retire else msg("Confirmed the import."), ADDITION)
        tasks.enqueue(run)
    return pages.to_run(viewer, run)


def may_retry(viewer: Viewer, run: Run) -> bool:
    """A draft is its uploader's alone."""
    return access.is_own(viewer, run) and drafts.may_reopen(run)


def retry(viewer: Viewer, run: Run) -> HttpResponse:
    if not may_retry(viewer, run):
        raise Refused(
            msg("Only who uploaded the file can try it again, after its run has failed or was stopped.")
        )
    tasks.enqueue(again := drafts.reopen(run))
    return pages.to_run(viewer, again)


def discard(viewer: Viewer, run: Run) -> HttpResponse:
    if not run.dry_run:
        raise Refused(msg("Only an upload that is not confirmed can be discarded."))
    drafts.discard(run)
    viewer.tell(msg("The upload was deleted. Nothing was imported."))
    return HttpResponseRedirect(viewer.model_url(access.model_of(run), "import") or viewer.url("index"))

"""An upload's way to a run: the file, its columns and options, and confirming its preview."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.admin.models import ADDITION
from django.core.exceptions import PermissionDenied
from django.db.models import ForeignKey
from django.http import Http404, HttpResponse, HttpResponseRedirect, StreamingHttpResponse
from django.utils.text import capfirst, slugify

from importer import tasks
from importer.admin import pages, visible
from importer.admin.access import AdminAccess
from importer.admin.choices import target_labels
from importer.admin.forms import ColumnsForm, UploadForm
from importer.declarations import schema_of
from importer.models import Draft, Run
from importer.options import Options
from importer.runs import drafts, inputs, mappings
from importer.schema import Schema
from importer.writing import csv_lines
from linking import db
from linking.admin import Viewer
from linking.admin.base import ButtonField, PageForm, TextField
from linking.entities import Entity
from linking.errors import Refused
from linking.messages import all_of, msg, one_of

UNUSED_OPTIONS = {
    **dict.fromkeys(("XLSX", "XLS", "ODS"), ("delimiter", "quotes", "encoding")),
    **dict.fromkeys(("CSV", "TSV"), ("sheet",)),
}
NO_SAMPLE: dict[str, Any] = {"header": [], "values": [], "how": {}, "titles": []}


def upload(viewer: Viewer, model_admin: Any) -> HttpResponse:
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
        "upload",
        title=msg("Import %(nouns)s", nouns=pages.plural_name(model)),
        section=model._meta,
        form=form,
        kinds=[(schema.resource.get_display_name(), target_labels(schema).values()) for schema in schemas],
    )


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
    return visible.scoped([schema.model, *(relation.entity.model for relation in schema.links.values())])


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
    schema, sample = schema_of(inputs.resource_of(run)), draft.sample or NO_SAMPLE
    header, choices = sample["header"], draft.by_header or {}
    has_fields = len(draft.fields) == len(header)
    remembered = None if has_fields else mappings.recall(run, header)
    earlier = (remembered.fields if remembered else {}) | choices
    chosen = draft.fields if has_fields else mappings.apply(earlier, header, schema.targets)
    data = viewer.request.POST if viewer.request.method == "POST" else None
    options = Options.load(run.options, run.scope)
    form = ColumnsForm(data, viewer, schema, options, header, chosen, _declared_feeds(run) if data else ())
    form.offer_sheets(sample.get("sheets") or run.error_message.params.get("names", []))
    if form.is_valid():
        choices |= mappings.changes(header, chosen, form.chosen)
        if form.reads_again:
            drafts.read_again(run, form.options, form.chosen if header else draft.fields, choices)
        else:
            drafts.preview(run, form.options, form.chosen, choices)
        tasks.enqueue(run)
        return pages.to_run(viewer, run)
    context = _layout(form, sample) | _refusal(run, form)
    return pages.render_run(
        viewer, run, "columns", "columns", remembered=bool(remembered), **context, **_lacks(schema, form)
    )


def _declared_feeds(run: Run) -> set[str]:
    """A feed that is only named has no ranks, so it must not stand in for one that has."""
    runs = db.rows_of(Run).filter(entity=run.entity, scope=run.scope, options__contains={"feed": None})
    return set(runs.exclude(feed="").exclude(resource=run.resource).values_list("feed", flat=True).distinct())


def _layout(form: ColumnsForm, sample: dict[str, Any]) -> dict[str, Any]:
    unused = UNUSED_OPTIONS.get(sample["how"].get("format", ""), ())
    shaping = [name for name in drafts.SHAPING if name not in unused or form[name].value()]
    values = ("date_order", "century", "decimal", "round", "duration", "phone_region", "skip_last")
    reading = [form[name] for name in (*values, *shaping)]
    options = ("on_existing", "on_new", "on_duplicate", "sort", "sources", *form.links, "blank", "empty")
    feed = form.schema.feed
    sections = [
        _section(
            "policies", msg("If rows of one record disagree on a field"), [form[n] for n in form.policies]
        ),
        _section("constants", msg("Give every row the same value"), [form[name] for name in form.constants]),
        _section(
            "feed",
            msg("This file belongs to the feed “%(name)s”", name=feed.name)
            if feed
            else msg("Another system sends this file again and again"),
            [form[name] for name in form.feed],
            is_open=bool(feed),
        ),
    ]
    return {
        "form": form,
        "sample": sample,
        "columns": [(form[f"column_{at}"], sample["values"][at]) for at in form.shown],
        "unlisted": len(form.header) - len(form.shown) - (form.reference is not None),
        "options": [form[name] for name in (*options, "atomic")],
        "sections": [section for section in sections if section["fields"]],
        "reading": reading,
        "reading_is_open": not form.header or any(field.value() or field.errors for field in reading),
    }


def _section(name: str, title: str, fields: list[forms.BoundField], is_open: bool = False) -> dict[str, Any]:
    is_open = is_open or any(field.value() or field.errors for field in fields)
    return {"name": name, "title": title, "fields": fields, "is_open": is_open}


def _refusal(run: Run, form: ColumnsForm) -> dict[str, Any]:
    """Why the file could not be read or previewed, beside the option that settles it."""
    if form.is_bound or run.state != Run.State.FAILED:
        return {}
    option = pages.option_in(run.error_message)
    if option:
        form.fields[option].widget.attrs |= {"autofocus": True, "aria-invalid": "true"}
    found = {"refusal": pages.plain(run.error_message), "refused_option": option}
    return found | ({"reading_is_open": True} if option else {})


def _lacks(schema: Schema, form: ColumnsForm) -> dict[str, Any]:
    """Allowed, but seldom meant."""

    def is_fed(name: str) -> bool:
        columns = (
            {column for _, column in schema.relations[name].link.leaves()}
            if name in schema.relations
            else {schema.column_of(name)}
        )
        return not columns.isdisjoint((*form.chosen, *form.options.set))

    ways = [parts for key in schema.level.keys for parts in key.alternatives]
    keys = (all_of(pages.field_label(schema.model, name) for name in parts) for parts in ways)
    return {
        "lacks_required": [
            pages.field_label(schema.model, n) for n in schema.level.required if not is_fed(n)
        ],
        "lacks_key": ""
        if form.reference is not None
        or form.options.id
        or (schema.feed and schema.feed.id)
        or any(all(map(is_fed, p)) for p in ways)
        else one_of(dict.fromkeys(keys) or [""]),
    }


class ConfirmForm(PageForm):
    seen = TextField()  # the token of the preview on screen
    retire = ButtonField()  # a large retirement is allowed


def confirm(viewer: Viewer, preview: Run) -> HttpResponse:
    given = ConfirmForm(viewer.request.POST).values()
    run, is_new = drafts.confirm(preview, given["seen"], allows_retiring=given["retire"])
    if is_new:
        allowed = msg(
            "Confirmed the import, and allowed it to retire %(most)s records.", most=run.options["max_retire"]
        )
        pages.log(viewer, run, allowed if given["retire"] else msg("Confirmed the import."), ADDITION)
        tasks.enqueue(run)
    return pages.to_run(viewer, run)


def is_retry_offered(viewer: Viewer, run: Run) -> bool:
    """A draft is its uploader's alone."""
    return run.access.get("user") == str(viewer.user.pk) and drafts.may_reopen(run)


def retry(viewer: Viewer, run: Run) -> HttpResponse:
    if not is_retry_offered(viewer, run):
        raise Refused(
            msg("Only who uploaded the file can try it again, after its run has failed or was stopped.")
        )
    again = drafts.reopen(run)
    tasks.enqueue(again)
    return pages.to_run(viewer, again)


def discard(viewer: Viewer, run: Run) -> HttpResponse:
    if not run.dry_run:
        raise Refused(msg("Only an upload that is not confirmed can be discarded."))
    drafts.discard(run)
    messages.success(viewer.request, msg("The upload was deleted. Nothing was imported."))
    return HttpResponseRedirect(
        pages.model_url(viewer, visible.model_of(run), "import") or viewer.url("index")
    )

"""Step 2: the columns and the options."""

from typing import Any

from django.http import HttpResponse

from importer import tasks
from importer.admin import pages, wording
from importer.admin.forms import SHAPING, ColumnsForm
from importer.models import Draft, Run
from importer.options import Options
from importer.pipeline.declarations.faults import schema_of
from importer.pipeline.declarations.schema import Schema
from importer.runs import drafts, inputs, mappings
from linking import db
from linking.admin import Viewer

UNUSED_OPTIONS = {"XLSX": ("delimiter", "encoding"), "CSV": ("sheet",), "TSV": ("sheet",)}
NO_SAMPLE: dict[str, Any] = {"header": [], "values": [], "how": {}, "titles": []}


def page(viewer: Viewer, run: Run) -> HttpResponse:
    draft = db.rows_of(Draft).filter(preview=run, confirmed=None).first()
    if draft is None or run.state in (Run.State.QUEUED, Run.State.RUNNING):
        return pages.to_run(viewer, run)
    schema, sample = schema_of(inputs.resource_of(run)), draft.sample or NO_SAMPLE
    remembered = None if draft.fields else mappings.recall(run, sample["header"], schema.targets)
    chosen = draft.fields or remembered or mappings.guess(sample["header"], schema.targets)
    data = viewer.request.POST if viewer.request.method == "POST" else None
    form = ColumnsForm(data, viewer, schema, Options.load(run.options, run.scope), sample["header"], chosen)
    if form.is_valid():
        if form.reads_again:
            drafts.read_again(run, form.options)
        else:
            drafts.preview(run, form.options, form.chosen)
        tasks.enqueue(run)
        return pages.to_run(viewer, run)
    context = _layout(form, sample) | _refusal(run, form)
    return pages.render_run(
        viewer, run, "columns", "Columns", remembered=bool(remembered), **context, **_lacks(schema, form)
    )


def _layout(form: ColumnsForm, sample: dict[str, Any]) -> dict[str, Any]:
    unused = UNUSED_OPTIONS.get(sample["how"].get("format", ""), ())
    shaping = [name for name in SHAPING if name not in unused or form[name].value()]
    reading = [form[name] for name in ("date_order", "decimal", "phone_region", *shaping)]
    options = ("on_existing", "on_duplicate", "sort", "sources", *form.links, "blank", "empty", "atomic")
    return {
        "form": form,
        "sample": sample,
        "columns": [(form[f"column_{at}"], sample["values"][at]) for at in form.shown],
        "unlisted": len(form.header) - len(form.shown),
        "options": [form[name] for name in options],
        "reading": reading,
        "reading_is_open": not form.header or any(field.value() or field.errors for field in reading),
    }


def _refusal(run: Run, form: ColumnsForm) -> dict[str, Any]:
    """Why the file could not be read or previewed, beside the option that settles it."""
    if form.is_bound or run.state != Run.State.FAILED:
        return {}
    option = wording.option_in(run.error)
    if option:
        form.fields[option].widget.attrs |= {"autofocus": True, "aria-invalid": "true"}
    found = {"refusal": wording.plain(run.error), "refused_option": option}
    return found | ({"reading_is_open": True} if option else {})


def _lacks(schema: Schema, form: ColumnsForm) -> dict[str, Any]:
    """Allowed, but seldom meant."""

    def is_fed(name: str) -> bool:
        return schema.column_of(name) in form.chosen

    ways = [parts for key in schema.keys for parts in key.alternatives]
    keys = (" and ".join(wording.field_label(schema.model, name) for name in parts) for parts in ways)
    return {
        "lacks_required": [wording.field_label(schema.model, n) for n in schema.required if not is_fed(n)],
        "lacks_key": ""
        if any(all(map(is_fed, parts)) for parts in ways)
        else " or ".join(dict.fromkeys(keys)),
    }

"""What all the import pages share: their frame, their log, and their words."""

import json
from collections.abc import Iterable
from itertools import chain
from typing import Any

from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.admin.options import get_content_type_for_model
from django.db.models import Model
from django.http import HttpResponseRedirect, StreamingHttpResponse
from django.template.response import TemplateResponse
from django.utils.http import content_disposition_header
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from importer.admin import access
from importer.feeds import Feed
from importer.models import Run
from importer.reading.options import flag
from linking import messages
from linking.admin import Viewer
from linking.admin.records import field_label, value_text
from linking.languages import in_site_language
from linking.messages import Message, define, in_quotes, msg
from linking.resolving.problems import TOO_MANY
from linking.review.wording import outcome_counts
from linking.values import get_field

STEPS = {
    "upload": pgettext_lazy("step", "Upload"),
    "columns": pgettext_lazy("step", "Columns"),
    "preview": pgettext_lazy("step", "Preview"),
    "run": pgettext_lazy("step", "Run"),
    "result": pgettext_lazy("step", "Result"),
}
READING = {
    "date_order": _("Date order"),
    "decimal": _("Decimal mark"),
    "century": _("Two-digit years"),
    "duration": _("Durations"),
    "round": _("Round extra decimals"),
    "skip_last": _("Last lines to leave out"),
    "quotes": _("Quotes"),
    "sheet": _("Sheet"),
    "header_row": _("Header row"),
    "delimiter": _("Separator"),
    "encoding": _("Encoding"),
}
LABELS = READING | {"phone_region": _("Phone numbers are from")}
CHOICES = {"--blank clear": _("If a cell is blank: Clear the stored value")}
ABOUT_OWN_FIELD = {
    "emptied",
    "one_address",
    "set_since",
    "passed_over",
    "loops",
    "edit_replaced",
    "left_empty",
}
PHASES = {
    "draft": _("Not confirmed"),
    "queued": _("Waiting for a worker"),
    "running": _("Running"),
    "cancelling": _("Cancelling"),
    "stalled": _("Stalled"),
    "done": _("Done"),
    "stopped": _("Stopped"),
    "failed": _("Failed"),
    "undoing": _("Being undone"),
    "undone": _("Undone"),
}
TOO_MANY_UNSEEN = define(
    "too_many_retired_unseen",
    "The file would retire %(count)s of the feed's %(total)s records. That many have to be allowed first.",
)


def option_in(message: Message) -> str | None:
    """The form field that settles what the message is about, if it names an option."""
    return next((name for name in LABELS if flag(name) == message.params.get("option")), None)


def for_page(message: Message, model: type[Model] | None = None) -> str:
    """Its words, with the form's label in place of the command's option, and a field's of its name."""
    if message.code == TOO_MANY().code:
        return str(TOO_MANY_UNSEEN(**message.params))
    params: dict[str, str] = {}
    if label := LABELS.get(option_in(message) or "") or CHOICES.get(message.params.get("option", "")):
        params["option"] = in_quotes(label)
    if model and "field" in message.params and message.code in ABOUT_OWN_FIELD:
        params["field"] = field_label(model, message.params["field"])
    return message.replacing(**params)


def phase(run: Any) -> str:
    """The state, made finer. The run comes from ``access.with_status``."""
    if run.is_undoing and not run.undone_at:
        return "undoing"
    if run.state == Run.State.RUNNING:
        return "stalled" if run.is_stalled else "cancelling" if run.cancel_requested else "running"
    return "draft" if run.dry_run and run.state != Run.State.QUEUED else str(run.state)


def counts_text(run: Run) -> str:
    """Such as "12 created, 3 held"."""
    return ", ".join(outcome_counts(run.counts | {"retired": run.retired, "restored": run.restored}))


def path_label(model: Any, path: str) -> str:
    """Such as "Order › Customer" for the link ``order.customer``."""
    labels = []
    for name in path.split("."):
        labels.append(field_label(model, name))
        model = related_model(model, name)
    return " › ".join(labels)


def related_model(model: Any, path: str) -> Any:
    """None if the models no longer have that link."""
    for name in path.split("."):
        fields = model._meta.get_fields() if model else ()
        model = next((field.related_model for field in fields if field.name == name), None)
    return model


def retiring(model: type[Model], feed: Feed | None) -> str:
    """What becomes of a record that a snapshot lacks."""
    if feed and feed.retire == "delete":
        return msg("They are deleted, unless something points at them or another feed gives them.")
    changes = []
    for name, value in feed.retired_values.items() if feed else ():
        text = value_text(get_field(model, name), value) or _("blank")  # to msg, that is a code
        changes.append(msg("%(field)s becomes %(value)s", field=field_label(model, name), value=text))
    if not changes:
        return msg("They keep their values, and are marked as having left the feed.")
    return f"{', '.join(changes)}."


def plural_name(model: type[Model] | None) -> str:
    return str(model._meta.verbose_name_plural) if model else msg("records")


def steps(step: str | None) -> dict[str, Any]:
    """The context that shows where in the wizard a page is."""
    return {"steps": STEPS.values(), "step": list(STEPS).index(step) + 1} if step else {}


def render_run(viewer: Viewer, run: Run, template: str, step: str | None, **context: Any) -> TemplateResponse:
    model = access.model_of(run)
    nouns = plural_name(model)
    about = {
        "run": run,
        "title": msg("Import %(nouns)s", nouns=nouns) if run.dry_run else f"{run.title}: {nouns}",
        "files": file_names(run),
        "tenant": access.whose(viewer, run),
        "tenant_name": access.tenant_name(viewer, run),
        "phase": phase(run),
        "phase_name": PHASES[phase(run)],
        "upload_url": viewer.model_url(model, "import"),
        **steps(step if "site" in run.access else None),
    }
    return viewer.render(f"importer/{template}.html", **about | context)


def file_names(run: Run) -> str:
    return ", ".join(source.name for source in run.sources.all())


def to_run(viewer: Viewer, run: Run) -> HttpResponseRedirect:
    return viewer.redirect("importer_run_change", run.pk)


def download(name: str, lines: Iterable[str]) -> StreamingHttpResponse:
    """With a byte order mark, without which Excel misreads UTF-8."""
    response = StreamingHttpResponse(chain(["\ufeff"], lines), content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = str(content_disposition_header(True, name))
    return response


def log(viewer: Viewer, run: Run, message: Message, flag: int = CHANGE) -> None:
    """One entry for a run that stores: its journal has the records."""
    name = in_site_language(msg("Import of %(files)s", files=file_names(run)))
    if not run.dry_run:
        viewer.log(Run, {run.pk: name}, json.dumps(message.dump()) if message.params else message.code, flag)


def history(run: Run) -> list[tuple[LogEntry, str]]:
    """The latest entries, oldest first, each with its words in the reader's language."""
    entries = LogEntry.objects.filter(content_type=get_content_type_for_model(Run), object_id=str(run.pk))
    latest = reversed(entries.select_related("user").order_by("-pk")[:20])
    texts = ((entry, entry.change_message) for entry in latest)
    return [(one, messages.load(json.loads(text) if text.startswith("{") else text)) for one, text in texts]

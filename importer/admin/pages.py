"""What all the import pages share: their frame, their addresses, and the words for outcomes and states."""

from collections.abc import Iterable
from typing import Any

from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.admin.utils import display_for_field
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.db.models import BooleanField, Model
from django.http import HttpResponseRedirect, StreamingHttpResponse
from django.template.response import TemplateResponse
from django.utils.http import content_disposition_header
from django.utils.translation import gettext_noop

from importer.admin import visible
from importer.feeds import Feed
from importer.models import Run
from importer.reading.options import flag
from linking.admin import Viewer
from linking.admin.records import field_label as field_label
from linking.messages import Message, define
from linking.resolving.problems import TOO_MANY
from linking.values import AnyField, get_field, is_blank, load

STEPS = ("Upload", "Columns", "Preview", "Run", "Result")
READING = {
    "date_order": "Date order",
    "decimal": "Decimal mark",
    "century": "Two-digit years",
    "duration": "Durations",
    "round": "Round extra decimals",
    "skip_last": "Last lines to leave out",
    "quotes": "Quotes",
    "sheet": "Sheet",
    "header_row": "Header row",
    "delimiter": "Separator",
    "encoding": "Encoding",
}
LABELS = READING | {"phone_region": "Phone numbers are from"}
CHOICES = {"--blank clear": "If a cell is blank: Clear the stored value"}
ABOUT_OWN_FIELD = {
    "emptied",
    "one_address",
    "set_since",
    "passed_over",
    "loops",
    "edit_replaced",
    "left_empty",
}

# What a preview says, what a result says, and what it means.
OUTCOMES = {
    "created": ("To create", "Created", "New records"),
    "updated": ("To update", "Updated", "With new values"),
    "unchanged": ("Unchanged", "Unchanged", "No value to write"),
    "skipped": ("To skip", "Skipped", "Left alone"),
    "duplicate": ("Repeated", "Repeated", "Joined to a row"),
    "held": ("To ask about", "Held", "Need an answer"),
    "rejected": ("To reject", "Rejected", "Have an error"),
}
PHASES = {
    "draft": "Not confirmed",
    "queued": "Waiting for a worker",
    "running": "Running",
    "cancelling": "Cancelling",
    "stalled": "Stalled",
    "done": "Done",
    "stopped": "Stopped",
    "failed": "Failed",
    "undoing": "Being undone",
    "undone": "Undone",
}
STAGES = {"reading": "Reading the file", "checking": "Checking the rows", "writing": "Storing the rows"}
TOO_MANY_UNSEEN = define(
    "too_many_retired_unseen",
    gettext_noop(
        "The file would retire %(count)s of the feed's %(total)s records. That many have to be allowed first."
    ),
)


def option_in(message: Message) -> str | None:
    """The form field that settles what the message is about, if it names an option."""
    return next((name for name in LABELS if flag(name) == message.params.get("option")), None)


def plain(message: Message, model: type[Model] | None = None) -> str:
    """Its words, with the form's label in place of the command's option, and a field's of its name."""
    if message.code == TOO_MANY().code:
        return str(TOO_MANY_UNSEEN(**message.params))
    params = dict(message.params)
    if label := LABELS.get(option_in(message) or "") or CHOICES.get(params.get("option", "")):
        params["option"] = f"“{label}”"
    if model and "field" in params and message.code in ABOUT_OWN_FIELD:
        params["field"] = field_label(model, params["field"])
    return str(Message(message.code, params))


def phase(run: Any) -> str:
    """The state, made finer. The run comes from ``visible.followed``."""
    if run.is_undoing and not run.undone_at:
        return "undoing"
    if run.state == Run.State.RUNNING:
        return "stalled" if run.is_stalled else "cancelling" if run.cancel_requested else "running"
    return "draft" if run.dry_run and run.state != Run.State.QUEUED else str(run.state)


def tally(run: Run) -> str:
    """Such as "12 created, 3 held"."""
    counts = {OUTCOMES[name][1].lower(): count for name, count in run.counts.items()}
    counts |= {"retired": run.retired, "restored": run.restored}
    return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)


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


def stored_value(field: AnyField, data: Any) -> Any:
    """From JSON. It stays as it is if the field has another type by now."""
    try:
        return load(field, data)
    except (ValidationError, TypeError):
        return data


def value_text(field: AnyField, value: Any) -> str:
    """A value of a field that is no link, as the admin words it. "" if it is blank."""
    if is_blank(value):
        return ""
    if isinstance(field, BooleanField) and not field.choices:
        return "Yes" if value else "No"
    return str(value if isinstance(value, str) and not field.choices else display_for_field(value, field, ""))


def retiring(model: type[Model], feed: Feed | None) -> str:
    """What becomes of a record that a snapshot lacks."""
    if feed and feed.retire == "delete":
        return "They are deleted, unless something points at them or another feed gives them."
    values = (
        f"{field_label(model, name)} becomes {value_text(get_field(model, name), value) or 'blank'}"
        for name, value in (feed.retired_values if feed else {}).items()
    )
    return f"{', '.join(values) or 'They keep their values, and are marked as having left the feed'}."


def plural_name(model: type[Model] | None) -> str:
    return str(model._meta.verbose_name_plural) if model else "records"


def render(viewer: Viewer, template: str, step: str | None, **context: Any) -> TemplateResponse:
    steps = {"steps": STEPS, "step": STEPS.index(step) + 1 if step else None}
    return viewer.render(f"importer/{template}.html", steps | context)


def render_run(viewer: Viewer, run: Run, template: str, step: str | None, **context: Any) -> TemplateResponse:
    model = visible.model_of(run)
    about = {
        "run": run,
        "title": f"Import {plural_name(model)}" if run.dry_run else f"Run {run.pk}: {plural_name(model)}",
        "files": file_names(run),
        "phase": phase(run),
        "phase_name": PHASES[phase(run)],
        "upload_url": model_url(viewer, model, "import"),
    }
    return render(viewer, template, step if "site" in run.access else None, **about | context)


def file_names(run: Run) -> str:
    return ", ".join(source.name for source in run.sources.all())


def to_run(viewer: Viewer, run: Run, page: str = "change") -> HttpResponseRedirect:
    return HttpResponseRedirect(viewer.url(f"importer_run_{page}", run.pk))


def model_url(viewer: Viewer, model: type[Model] | None, page: str) -> str:
    model_admin = viewer.model_admin(model) if model else None
    return (
        viewer.url(f"{model_admin.opts.app_label}_{model_admin.opts.model_name}_{page}")
        if model_admin
        else ""
    )


def download(name: str, lines: Iterable[str]) -> StreamingHttpResponse:
    """With a byte order mark, without which Excel misreads UTF-8."""
    response = StreamingHttpResponse(
        (text for part in (["\ufeff"], lines) for text in part), content_type="text/csv; charset=utf-8"
    )
    response["Content-Disposition"] = str(content_disposition_header(True, name))
    return response


def log(viewer: Viewer, run: Run, message: str, flag: int = CHANGE) -> None:
    """One entry for a run: its journal has the records."""
    viewer.log([(run.pk, f"Import of {file_names(run)}")], Run, message, flag)


def history(run: Run) -> list[LogEntry]:
    entries = LogEntry.objects.filter(
        content_type=ContentType.objects.get_for_model(Run), object_id=str(run.pk)
    )
    return list(entries.select_related("user").order_by("-pk")[:20])[::-1]

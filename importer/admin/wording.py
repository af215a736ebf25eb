"""The admin's words for options, outcomes and states."""

import re
from typing import Any

from django.core.exceptions import FieldDoesNotExist
from django.db.models import Model
from django.utils.text import capfirst

from importer.models import Run

READING = {
    "date_order": "Date order",
    "decimal": "Decimal mark",
    "sheet": "Sheet",
    "header_row": "Header row",
    "delimiter": "Separator",
    "encoding": "Encoding",
}
LABELS = READING | {"phone_region": "Phone numbers are from"}

# What a preview says, what a result says, and what it means.
OUTCOMES = {
    "created": ("To create", "Created", "New records"),
    "updated": ("To update", "Updated", "With new values"),
    "unchanged": ("Unchanged", "Unchanged", "Same as the file"),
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

_FLAGS = "|".join(name.replace("_", "-") for name in LABELS)
_CHOICE = r"(?:dmy|mdy|ymd|[.,])"
_OPTION = re.compile(
    rf"(?:\b(?P<verb>[Gg]ive) (?:its )?)?--(?P<flag>{_FLAGS})(?: {_CHOICE}(?: or --\S+ {_CHOICE})+)?"
)


def plain(message: str) -> str:
    """A refusal with the form's labels in place of the command's options."""

    def label(found: re.Match[str]) -> str:
        verb = {"Give": "Set ", "give": "set "}.get(found["verb"], "")
        return f"{verb}“{LABELS[found['flag'].replace('-', '_')]}”"

    return _OPTION.sub(label, message)


def option_in(message: str) -> str | None:
    """The option that settles a refusal. It is named after whatever the message quotes from the file."""
    flags = [found["flag"].replace("-", "_") for found in _OPTION.finditer(message)]
    return flags[-1] if flags else None


def phase(run: Any) -> str:
    """The state, made finer. The run comes from ``visible.followed``."""
    if run.is_undoing and not run.undone_at:
        return "undoing"
    if run.state == Run.State.RUNNING:
        return "stalled" if run.is_stalled else "cancelling" if run.cancel_requested else "running"
    return "draft" if run.dry_run and run.state != Run.State.QUEUED else str(run.state)


def tally(run: Run) -> str:
    """Such as "12 created, 3 held"."""
    return ", ".join(f"{count:,} {OUTCOMES[name][1].lower()}" for name, count in run.counts.items() if count)


def field_label(model: type[Model] | None, name: str) -> str:
    try:
        field: Any = model._meta.get_field(name) if model else None
    except FieldDoesNotExist:
        field = None
    return str(capfirst(getattr(field, "verbose_name", name)))


def plural_name(model: type[Model] | None) -> str:
    return str(model._meta.verbose_name_plural) if model else "records"

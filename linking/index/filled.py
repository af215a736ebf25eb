"""The values that migrations have filled new fields with. The journal's older entries lack those fields.

A one-off default is nowhere in the model, so it is noted on a page that has no records.
"""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from django.db.models import Model, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from linking import db
from linking.errors import Refused
from linking.models import JournalPage
from linking.relations import lineage
from linking.sealing import has_secrets, seal, unseal
from linking.values import dump

CAUSE = "migration"


class Filled(NamedTuple):
    value: Any  # as in the journal
    text: str | None  # as the database spells it
    page: int


def note(model: Any, name: str) -> None:
    """``model`` is a migration's, and has just gained this field."""
    field, pages = model._meta.get_field(name), db.rows_of(JournalPage)
    rows = model._base_manager.using(db.alias()).order_by().values_list(name, Cast(name, TextField()))
    for value, text in rows[:1]:
        data: dict[str, Any] = {"files": [], "rows": [], "donors": {}, "filled": [dump(field, value), text]}
        entries = json.dumps(data, default=str)
        pages.create(
            cause=CAUSE,
            entity=model._meta.label_lower,
            kind=JournalPage.Kind.NEEDED,
            fields=[name],
            records=[],
            entries=seal(entries) if has_secrets(model) else entries,
            written_at=timezone.now(),
        )


def read(model: type[Model]) -> dict[str, Filled]:
    """By field, also for those of its parent models."""
    labels = [part._meta.label_lower for part in lineage(model)]
    found = {}
    for page in db.rows_of(JournalPage).filter(cause=CAUSE, entity__in=labels).order_by("pk"):
        with suppress(Refused):  # a lost key must not stop the undo of later runs
            found[page.fields[0]] = Filled._make([*json.loads(unseal(page.entries))["filled"], page.pk])
    return found

"""The values that migrations have filled new fields with. The journal's older entries lack those fields.

A one-off default is nowhere in the model, so it is noted on a page that has no records.
"""

import json
from typing import Any, NamedTuple

from django.db.models import Model, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from linking import db
from linking.models import JournalPage
from linking.relations import lineage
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
        pages.create(
            cause=CAUSE,
            entity=model._meta.label_lower,
            kind=JournalPage.Kind.NEEDED,
            fields=[name],
            records=[],
            entries=json.dumps(data, default=str),
            written_at=timezone.now(),
        )


def read(model: type[Model]) -> dict[str, Filled]:
    """By field, also for those of its parent models."""
    labels = [part._meta.label_lower for part in lineage(model)]
    pages = db.rows_of(JournalPage).filter(cause=CAUSE, entity__in=labels).order_by("pk")
    return {page.fields[0]: Filled._make([*json.loads(page.entries)["filled"], page.pk]) for page in pages}

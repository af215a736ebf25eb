"""Short ways to ask for a merge, an undo or a command."""

import io
import json

from django.core.management import call_command

from importer.undo import undo_import
from linking import merging, review


def undo(run, **options):
    """What the undo kept, in words."""
    return [
        f"{k.model.split('.')[1]} {k.field}".strip() + f": {k.reason}"
        for k in undo_import(run, **options).kept
    ]


def merge(survivor, loser, **donors):
    """The survivor's values win, but for the fields that ``donors`` names."""
    model = type(survivor)
    plan = merging.plan_merge(model, survivor.pk, [loser.pk])
    takes = {field.name: survivor.pk for field in plan.fields if field.is_open}
    return merging.merge(model, survivor.pk, [loser.pk], takes=takes | {n: r.pk for n, r in donors.items()})


def answer(action, record=None, **takes):
    """Answer the oldest open question."""
    question = review.open_questions().earliest("pk")
    return review.answer(question.pk, action, record=record and record.pk, takes=takes)


def command(*words):
    """The exit status and the output, which is parsed if it is JSON."""
    out, status = io.StringIO(), 0
    try:
        call_command(*map(str, words), stdout=out)
    except SystemExit as stop:
        status = stop.code
    return status, json.loads(out.getvalue()) if "--json" in words else out.getvalue()

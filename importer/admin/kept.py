"""What an undo keeps, in the admin's words."""

from collections.abc import Sequence
from typing import Any

from django.apps import apps

from importer.admin import pages
from linking import messages
from linking.admin import Viewer, records
from linking.entities import entity_or_plain


def in_words(viewer: Viewer, kept: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each is a note's data. Only a record that the viewer may open is named and linked."""
    models = {model._meta.label: model for model in apps.get_models()}
    stored = {
        label: records.fetch(
            viewer, entity_or_plain(models[label]), [k["record"] for k in kept if k.get("model") == label]
        )
        for label in {one.get("model", "") for one in kept}
        if label in models and viewer.may("view", models[label])
    }

    def noun(label: str) -> str:
        return str(models[label]._meta.verbose_name) if label in models else label

    def reason(why: messages.Message) -> str:
        named = {"model": noun(why.params["model"])} if "record" in why.params else {}
        return str(messages.Message(why.code, {**why.params, **named}))

    def describe(one: dict[str, Any]) -> dict[str, Any]:
        model, record = models.get(one["model"]), stored.get(one["model"], {}).get(one["record"])
        return one | {
            "name": str(record) if record else f"{noun(one['model'])} {one['record']}".capitalize(),
            "url": viewer.record_url(type(record), record.pk) if record else "",
            "label": pages.field_label(model, one["field"]) if one["field"] else "",
            "reason": reason(messages.load(one["reason"])),
        }

    return [describe(one) if "model" in one else one for one in kept]

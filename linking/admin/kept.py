"""What an undo, an unmerge or an answer has kept, with records and fields named as the admin names them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.apps import apps
from django.db.models import Model
from django.utils.text import capfirst

from linking import merging, messages
from linking.admin.access import Viewer
from linking.admin.records import counted, fetch, field_label, linked_names, merged_away
from linking.entities import entity_or_plain, installed_models
from linking.history.reasons import as_clause
from linking.messages import Message, in_quotes, noop, verbatim
from linking.resolving import problems

MOST_NAMED = 5  # of the rows that stay for one reason
WITHOUT_TARGET = {  # reasons that give the id of a record that has no name any more
    "kept.left_blank": noop("left blank: its %(field)s is gone"),
    "kept.not_restored": noop("not restored: its %(field)s is gone"),
}
QUOTED = {problems.EDIT_REPLACED().code: "stored", problems.STAYS().code: "value"}
"""By a message's code, its parameter that has a stored value of its ``field``."""


def describe(viewer: Viewer, kept: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Adds the words for what a revert has kept. Only a record that the viewer may open is named.

    Each is a dumped ``history.Kept``, and gets its ``name``, ``url``, field's ``label`` and ``reason``.
    """
    models, reasons = installed_models(), [messages.load(one["reason"]) for one in kept]
    stored = _viewable(viewer, [*kept, *(why.params for why in reasons)])
    absent = (one for one in kept if one["record"] and (one["model"], one["record"]) not in stored)
    losers = merged_away(viewer, [(one["model"].lower(), one["record"]) for one in absent])

    def noun(label: str) -> str:
        return str(models[label.lower()]._meta.verbose_name) if label.lower() in models else label

    def reworded(why: Message, label: str, field: str) -> Message:
        params, label = dict(why.params), why.params.get("model", label)
        model = models.get(label.lower())
        if "model" in params:
            params["model"] = noun(label)
        if "field" in params:
            params["field"] = in_quotes(field_label(model, params["field"]))
        if record := stored.get((label, params.get("record", ""))):
            params["record"] = in_quotes(record)
        for link in model._meta.many_to_many if model and "target" in params else ():
            if link.name == field and why.code not in WITHOUT_TARGET:
                [params["target"]] = linked_names(viewer, link, [params["target"]]).values()
        return Message(WITHOUT_TARGET.get(why.code, why.code), params)

    def in_words(one: dict[str, Any], why: Message) -> dict[str, Any]:
        label, record = one["model"], stored.get((one["model"], one["record"]))
        return one | {
            "name": str(
                record
                or losers.get((label.lower(), one["record"]))
                or capfirst(f"{noun(label)} {one['record']}")
            ),
            "url": viewer.link(record)["url"],
            "label": field_label(models.get(label.lower()), one["field"]),
            "reason": reworded(why, label, one["field"]),
        }

    return list(map(in_words, kept, reasons))


def _viewable(viewer: Viewer, mentions: Iterable[Mapping[str, Any]]) -> dict[tuple[str, str], Model]:
    """By model label and id, the records that these name by ``model`` and ``record``."""
    models, ids = installed_models(), defaultdict(list)
    for one in mentions:
        if one.get("record") and (model := models.get(one["model"].lower())):
            ids[model].append(one["record"])
    return {
        (model._meta.label, pk): record
        for model, pks in ids.items()
        if viewer.may("view", model) and not model._meta.is_composite_pk
        for pk, record in fetch(viewer, entity_or_plain(model), pks).items()
    }


def reason_in_words(viewer: Viewer, label: str, why: Message) -> str:
    """The ``reason`` of ``describe``, for no record in particular, and with no full stop."""
    [one] = describe(viewer, [{"model": label, "record": "", "field": "", "reason": why.dump()}])
    return as_clause(one["reason"])


def group_in_words(viewer: Viewer, kept: merging.Kept) -> str:
    """Such as: 2 orders (N-1, N-2), Customer: edited since the merge."""
    models = {model._meta.label: model for model in apps.get_models(include_auto_created=True)}
    model, about = models.get(kept.model), vars(kept) | {"reason": verbatim(kept.reason).dump()}
    listed = describe(viewer, [about | {"record": pk} for pk in kept.rows[:MOST_NAMED] or [""]])
    what = counted(len(kept.rows), model) if model else kept.model
    if names := [one["name"] for one in listed if one["url"]]:
        what += f" ({', '.join(names)}{', …' if len(names) < len(kept.rows) else ''})"
    return f"{', '.join(filter(None, [what, listed[0]['label']]))}: {as_clause(listed[0]['reason'])}."


def without_stored_values(note: Any) -> Any:
    """A released row's note. It does not name its model, so nothing tells who may see what that stores."""
    if not isinstance(note, Message):
        return note
    params = {name: without_stored_values(value) for name, value in note.params.items()}
    if note.code == problems.DIFFERS().code:
        return problems.UNLIKE(**params)
    return Message(note.code, params | ({QUOTED[note.code]: "…"} if note.code in QUOTED else {}), note.plural)

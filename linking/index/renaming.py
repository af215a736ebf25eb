"""Gives a model or a field its new name in all that is stored about it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.apps import apps
from django.db.migrations.state import ProjectState
from django.db.migrations.utils import resolve_relation
from django.db.models import QuerySet
from django.dispatch import Signal

from linking import db
from linking.entities import registry
from linking.errors import Refused
from linking.index import catalogue
from linking.keys import EXACT
from linking.models import (
    Alias,
    Answer,
    Binding,
    Change,
    FeedState,
    FirstNames,
    IndexState,
    JournalPage,
    KeyEntry,
    Merge,
    PassedOver,
    Question,
    Scan,
)
from linking.models.base import Model as OwnModel
from linking.relations import lineage
from linking.sealing import PREFIX, TOKEN, seal, unseal
from linking.values import AnyField

NAMING_FIELDS = {
    Alias: "values",
    Answer: "values",
    FeedState: "ranks",
    JournalPage: "fields",
    Merge: "sources",
    Question: "values",
}
"""The JSON fields that name an entity's fields."""

SIDES = ("", "from_", "to_")  # before a model's name, in the fields of a plain many-to-many table

relabelled = Signal()
"""Sent within a migration with a model's ``old`` and ``new`` label, for other apps that store labels."""


RENAME_SAID = """
UPDATE linking_binding
SET {0} = ({0}::jsonb - %(old)s::text || jsonb_build_object(%(new)s::text, {0}::jsonb -> %(old)s::text))::text
WHERE entity = ANY(%(labels)s) AND substring({0} FROM '^[{{].*')::jsonb ? %(old)s::text
"""


def rename_model(was: str, now: str) -> None:
    """Both are labels, of one app or of two."""
    old, new = was.partition(".")[2], now.partition(".")[2]
    db.rows_of(Scan).filter(entity=was).delete()
    _relabel(was, now)
    relabelled.send(None, old=was, new=now)
    if _has_digests():
        one, other = FirstNames.of_entities([was, now]).values()
        one.entity, other.entity = now, was  # a later model of the old name must not share its digests
        for names in (one, other):
            names.save(using=db.alias())
    # Django names a plain many-to-many table and its two fields after the models, and renames those too.
    for label in _plain_tables():
        pages = db.rows_of(JournalPage).filter(entity=label)
        for side in SIDES:
            _rename_in(pages, "fields", side + old, side + new)
        if label.startswith(f"{was}_"):
            _relabel(label, now + label.removeprefix(was))


def rename_in_links(state: ProjectState, label: str, old: str, new: str, *, is_end: bool) -> None:
    """A run journals the through rows that it removes, by their fields' names, in their owner's pages.

    ``label`` is a through model whose field is renamed, or else an end of plain ones that is renamed itself.
    """
    names = {side + old: side + new for side in (SIDES if is_end else [""])}
    changes = db.rows_of(JournalPage).filter(kind=JournalPage.Kind.CHANGED)
    for owner, name in _to_many_fields(state, label, is_end) if catalogue.columns(JournalPage) else ():
        for page in changes.filter(entity__in=with_child_models(owner), fields__has_key=name).iterator(20):
            with suppress(Refused):  # sealed with a lost key, as its undo will say
                _rename_in_rows(page, name, names)


def _to_many_fields(state: ProjectState, label: str, is_end: bool) -> Iterator[tuple[str, str]]:
    """The label and field name of each. Building ``state.apps`` is slow, and may fail within a migration."""
    for owner, model in state.models.items():
        links: Any = ((name, f.remote_field) for name, f in model.fields.items() if f.many_to_many)
        for name, link in links:
            through = getattr(link, "through", None)
            named = [through] if through else ["self", link.model]
            if is_end != bool(through) and label in (".".join(resolve_relation(m, *owner)) for m in named):
                yield ".".join(owner), name


def _rename_in_rows(page: JournalPage, field: str, names: dict[str, str]) -> None:
    data = json.loads(unseal(page.entries))
    # A field of this name may have been of another type before.
    cells = (cell for cell in data["before"][page.fields.index(field)] if isinstance(cell, list))
    if rows := [row for cell in cells for row in cell if isinstance(row, dict) and row.keys() & names]:
        for row in rows:
            row.update({names[name]: row.pop(name) for name in row.keys() & names})
        page.entries = seal(json.dumps(data)) if page.entries.startswith(PREFIX) else json.dumps(data)
        page.save(using=db.alias(), update_fields=["entries"])


def _has_digests() -> bool:
    """Not so in a new database, where a fixture with the names that count may yet be loaded."""
    return bool(catalogue.columns(FirstNames)) and any(db.rows_of(m).exists() for m in (Binding, Question))


def _plain_tables() -> list[str]:
    """The labels of the many-to-many tables in the journal. Only a merge or a deletion writes to those."""
    if not catalogue.columns(JournalPage):
        return []
    labels = db.rows_of(JournalPage).filter(entity__regex=r"\..*_").values_list("entity", flat=True)
    declared = {model._meta.label_lower for model in apps.get_models()}
    return [label for label in labels.distinct() if label not in declared]


def filed_under(label: str) -> Iterator[QuerySet[Any]]:
    """What both apps have stored about a model, without what the index makes afresh."""
    for model in apps.get_models():
        is_ours = issubclass(model, OwnModel) and model not in (
            Change,
            FirstNames,
            IndexState,
            KeyEntry,
            Scan,
        )
        if is_ours and "entity" in catalogue.columns(model):
            yield db.rows_of(model).filter(entity=label)


def _relabel(old: str, new: str) -> None:
    for rows in filed_under(old):
        rows.update(entity=new)


def rename_field(label: str, field: AnyField, old: str, new: str) -> None:
    labels = with_child_models(label)
    for model in filter(catalogue.columns, NAMING_FIELDS):
        _rename_in(db.rows_of(model).filter(entity__in=labels), NAMING_FIELDS[model], old, new)
    for model in (Question, Answer):
        _rename_keys(db.rows_of(model).filter(entity__in=labels), old, new)
    if _has_digests():
        for names in FirstNames.of_entities(labels).values():
            names.fields |= {new: names.first(old), old: names.first(new)}
            names.save(using=db.alias())
        for model, part in ((Question, "fields"), (Answer, "takes")):
            _rename_in_detail(db.rows_of(model).filter(entity__in=labels), part, old, new)
    if catalogue.columns(Binding):
        db.rows_of(PassedOver).filter(entity__in=labels, field=old).update(field=new)
        for column in ("said", "retired"):
            db.execute(RENAME_SAID.format(column), {"labels": labels, "old": old, "new": new})
            _rename_sealed(db.rows_of(Binding).filter(entity__in=labels), column, old, new)
    if field.many_to_many:
        _relabel(f"{label}_{old.lower()}", f"{label}_{new.lower()}")


def with_child_models(label: str) -> list[str]:
    """A multi-table model has its parents' fields too."""
    tables = {e.label: [model._meta.label_lower for model in lineage(e.model)] for e in registry.values()}
    return [label, *(child for child in tables if label in tables[child])]


def _rename_in(rows: QuerySet[Any], name: str, old: str, new: str) -> None:
    named = rows.filter(**{f"{name}__has_any_keys": [old, TOKEN]}).values_list("pk", name)
    changed = [rows.model(pk=pk, **{name: _renamed(data, old, new)}) for pk, data in named]
    rows.bulk_update(changed, [name], batch_size=1000)


def _rename_in_detail(topics: QuerySet[Any], part: str, old: str, new: str) -> None:
    changed = list(topics.filter(**{f"detail__{part}__has_key": old}).only("detail"))
    for topic in changed:
        topic.detail[part] = _renamed(topic.detail[part], old, new)
    topics.bulk_update(changed, ["detail"], batch_size=1000)


def _rename_sealed(rows: QuerySet[Any], name: str, old: str, new: str) -> None:
    texts = rows.filter(**{f"{name}__startswith": PREFIX}).values_list("pk", name)
    renamed = ((pk, seal(json.dumps(_renamed(json.loads(unseal(text)), old, new)))) for pk, text in texts)
    rows.bulk_update([rows.model(pk=pk, **{name: text}) for pk, text in renamed], [name], batch_size=1000)


def _rename_keys(topics: QuerySet[Any], old: str, new: str) -> None:
    for keys in topics.values_list("keys", flat=True).distinct():
        if (now := [_renamed_key(name, old, new) for name in keys]) != keys:
            topics.filter(keys=keys).update(keys=now)


def _renamed(data: dict[str, Any] | list[str], old: str, new: str) -> Any:
    names = [new if name == old else name for name in data]
    return type(data)(zip(names, data.values(), strict=True)) if isinstance(data, dict) else names


def _renamed_key(name: str, old: str, new: str) -> str:
    """An exact key is named after its fields."""
    return EXACT + "+".join(_renamed(name[1:].split("+"), old, new)) if name.startswith(EXACT) else name

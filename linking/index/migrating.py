"""What ``migrate`` does: it installs the triggers, indexes the rows that are there, and follows renames.

So that aliases and answers outlive a renamed model or field, it adds a step to such a migration, as
Django's content types do, which commits along with it.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

from django.apps import apps
from django.db import migrations
from django.db.migrations.operations.base import Operation
from django.db.migrations.state import ProjectState
from django.db.models import QuerySet
from django.dispatch import Signal
from django.utils.crypto import salted_hmac

from linking import db, lock
from linking.entities import Entity, entity_or_plain, installed_models, registry
from linking.errors import Refused
from linking.index import catalogue, filled, triggers
from linking.index.entries import update
from linking.keys import EXACT, Key
from linking.keyset import KeySet, keyed
from linking.models import (
    Alias,
    Answer,
    Binding,
    Change,
    DigestKey,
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
from linking.sealing import PREFIX, TOKEN, reaches_secrets, seal, unseal
from linking.values import AnyField, concrete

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


class Follow(Operation):
    """The step after ``operation``. It changes only this app's rows."""

    reduces_to_sql = False

    def __init__(self, operation: Operation, *, is_in_state_only: bool = False) -> None:
        self.operation, self.is_in_state_only = operation, is_in_state_only

    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        pass

    def database_forwards(self, app_label: str, editor: Any, before: Any, after: ProjectState) -> None:
        self._follow(app_label, after, order=1)

    def database_backwards(self, app_label: str, editor: Any, before: Any, after: ProjectState) -> None:
        self._follow(app_label, after, order=-1)

    def _follow(self, app: str, state: ProjectState, order: int) -> None:
        operation = self.operation
        if not catalogue.columns(Change):
            return
        if isinstance(operation, migrations.RenameModel):
            old, new = (operation.old_name_lower, operation.new_name_lower)[::order]
            label = f"{app}.{operation.new_name_lower}"
            ends = partial(_rename_in_links, state, label, old, new, is_end=True)
            for step in (partial(rename_model, app, old, new), ends)[::order]:  # ``state`` has the new label
                step()
        elif isinstance(operation, migrations.RenameField):
            field = state.models[app, operation.model_name_lower].fields[operation.new_name]
            old, new = (operation.old_name, operation.new_name)[::order]
            rename_field(f"{app}.{operation.model_name_lower}", field, old, new)
            _rename_in_links(state, f"{app}.{operation.model_name_lower}", old, new, is_end=False)
        elif isinstance(operation, migrations.AddField):
            if order > 0 and not self.is_in_state_only:
                _note_default(state, app, operation)
        elif isinstance(operation, migrations.CreateModel | migrations.DeleteModel):
            # A table that stays, as when its model moves to another app, may get its label back.
            (_settle_questions if self.is_in_state_only else forget_model)(f"{app}.{operation.name_lower}")


def before_migrate(using: str, plan: Sequence[tuple[migrations.Migration, bool]] = (), **_: Any) -> None:
    if using != db.alias() or db.connection().vendor != "postgresql":
        return
    for migration, backwards in plan or ():
        if migration.app_label == Change._meta.app_label:
            continue
        dropping = migrations.CreateModel if backwards else migrations.DeleteModel
        kinds = migrations.RenameModel, migrations.RenameField, migrations.AddField, dropping
        migration.operations = [step for one in migration.operations for step in _followed(one, kinds)]


def _followed(operation: Operation, kinds: tuple[type[Operation], ...]) -> Iterator[Operation]:
    """The operation, with a ``Follow`` after it or after each of its parts, if that is of these kinds."""
    if type(operation) is migrations.SeparateDatabaseAndState:
        yield migrations.SeparateDatabaseAndState(operation.database_operations, [])
        for part in operation.state_operations:
            yield migrations.SeparateDatabaseAndState([], [part])
            yield from [Follow(part, is_in_state_only=True)] if isinstance(part, kinds) else []
    else:
        yield from [operation, Follow(operation)] if isinstance(operation, kinds) else [operation]


def _note_default(state: ProjectState, app: str, operation: migrations.AddField) -> None:
    if (
        not operation.field.has_default()
        or operation.field.many_to_many
        or not catalogue.columns(JournalPage)
    ):
        return
    labels = _with_child_models(f"{app}.{operation.model_name_lower}")
    if db.rows_of(JournalPage).filter(entity__in=labels).exists():
        model = state.apps.get_model(app, operation.model_name)
        if operation.allow_migrate_model(db.alias(), model):
            filled.note(model, operation.name)


def rename_model(app: str, old: str, new: str) -> None:
    was, now = f"{app}.{old}", f"{app}.{new}"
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


def _rename_in_links(state: ProjectState, label: str, old: str, new: str, *, is_end: bool) -> None:
    """A run journals the through rows that it removes, by their fields' names, in their owner's pages.

    ``label`` is a through model whose field is renamed, or else an end of plain ones that is renamed itself.
    """
    changes = db.rows_of(JournalPage).filter(kind=JournalPage.Kind.CHANGED)
    if not (catalogue.columns(JournalPage) and changes.exists()):
        return  # a new database is spared building the models
    state.clear_delayed_apps_cache()
    names = {side + old: side + new for side in (SIDES if is_end else [""])}
    to_many: Iterator[Any] = (f for model in state.apps.get_models() for f in model._meta.local_many_to_many)
    for field in to_many:
        through = field.remote_field.through
        named = (field.model, field.related_model) if through._meta.auto_created else (through,)
        if is_end == bool(through._meta.auto_created) and label in (m._meta.label_lower for m in named):
            owners = _with_child_models(field.model._meta.label_lower)
            for page in changes.filter(entity__in=owners, fields__has_key=field.name).iterator(20):
                with suppress(Refused):  # sealed with a lost key, as its undo will say
                    _rename_in_rows(page, field.name, names)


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


def _relabel(old: str, new: str) -> None:
    """In both apps. The index's own entries are made afresh."""
    for model in apps.get_models():
        is_ours = issubclass(model, OwnModel) and model not in (FirstNames, IndexState, KeyEntry)
        if is_ours and "entity" in catalogue.columns(model):
            db.rows_of(model).filter(entity=old).update(entity=new)


def rename_field(label: str, field: AnyField, old: str, new: str) -> None:
    labels = _with_child_models(label)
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


def forget_model(label: str) -> None:
    """Its ids mean nothing now, even if a table of that name comes back."""
    for table, column in triggers.ENTITY_COLUMNS.items():
        if db.execute("SELECT to_regclass(%s)", [table]) != [(None,)]:
            db.execute(f"DELETE FROM {table} WHERE {column} = %s", [label])
    _settle_questions(label)


def _settle_questions(label: str) -> None:
    """The next sweep releases their rows, which ask again if they are still in doubt."""
    db.rows_of(Question).filter(entity=label, state=Question.State.OPEN).update(state=Question.State.SETTLED)


def _with_child_models(label: str) -> list[str]:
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


def after_migrate(using: str, **_: Any) -> None:
    if using != db.alias() or db.connection().vendor != "postgresql":
        return
    if not catalogue.columns(Change):
        triggers.remove_all()
        return
    entities = [entity for entity in registry.values() if entity.keys]
    ready = list(filter(_is_ready, entities))
    with lock.heeding_sites_timeout():
        lock.write("migrate", partial(triggers.remove_others, entities))
        lock.write("migrate", partial(_clear_others, ready))
        if catalogue.columns(DigestKey):
            lock.write("migrate", _update_digests)
        for entity in ready:
            update(entity)


def _is_ready(entity: Entity) -> bool:
    return catalogue.is_migrated(entity) and not catalogue.obstacle(entity, catalogue.tables(entity))


def _clear_others(entities: list[Entity]) -> None:
    for model in (IndexState, KeyEntry, Change):
        db.rows_of(model).exclude(entity__in=[entity.label for entity in entities]).delete()


def _update_digests() -> None:
    """See to the digests that no index leads to: those of secrets, and of feeds' ids."""
    models = installed_models()
    if find_spec("cryptography"):
        for model in {concrete(model) for model in models.values()}:
            if reaches_secrets(model):
                _make_digest_key(model._meta.label_lower)
    for feed in db.rows_of(FeedState).filter(entity__in=models):
        with suppress(Refused):  # sealed with a lost key, as its next import will say
            _refile_feed(entity_or_plain(models[feed.entity]), feed)


def _refile_feed(entity: Entity, feed: FeedState) -> None:
    """An id's digest changes with the model's name. One id tells whether all have to be made again."""
    keys = KeySet(entity, feed.scope, [Key.of_feed(feed.name)])
    bound = db.rows_of(Binding).filter(entity=entity.label, feed=feed.pk, kind=Binding.Kind.FEED)
    ids = bound.values_list("pk", "name", "said", "digest").order_by("entity", "record")

    def digest_now(name: str, said: str) -> str:
        return keys.digest(0, unseal(name) if said.startswith(PREFIX) else name)

    if any(digest_now(name, said) != old.hex for _, name, said, old in ids[:1]):
        moved = (Binding(pk=pk, digest=digest_now(name, said)) for pk, name, said, _ in ids)
        bound.bulk_update(moved, ["digest"], batch_size=1000)


def _make_digest_key(label: str) -> None:
    """Or seal the one that there is with today's ``SECRET_KEY``."""
    # Not random, so that a running process still has the right one after a flush.
    key = salted_hmac("linking.digests", label, algorithm="sha256").digest()
    stored, is_new = db.rows_of(DigestKey).get_or_create(entity=label, defaults={"key": seal(key.hex())})
    with suppress(Refused):  # an import will say so
        stored.key = seal(unseal(stored.key))
        stored.save(using=db.alias())
    if is_new:
        _key_digests(label, key)


def _key_digests(label: str, key: bytes) -> None:
    """Those that cannot be made again from their values, as the index's and the aliases' are."""
    bound, passed = (db.rows_of(model).filter(entity=label) for model in (Binding, PassedOver))
    digests = ((pk, keyed(old.hex, key)) for pk, old in bound.values_list("pk", "digest"))
    bound.bulk_update((Binding(pk=pk, digest=new) for pk, new in digests), ["digest", "cells"], 1000)
    marks = ((pk, old) for pk, old in passed.values_list("pk", "value") if old and isinstance(old, str))
    passed.bulk_update((PassedOver(pk=pk, value=keyed(old, key)) for pk, old in marks), ["value"], 1000)

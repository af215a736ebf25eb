"""Deleting records through a model's own ``delete()``, which may only set a flag.

What it does is found by comparing the records, and the rows below them, before and after.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.db import models, transaction
from django.db.models import ProtectedError, RestrictedError

from linking import bindings, db, lock, trees
from linking.history import journal
from linking.history.journal import NO_ROW, Change, Kind, record_of, row_id
from linking.history.rows import removable
from linking.relations import lineage, pointing_at
from linking.resolving import retiring, rewriting
from linking.resolving.claims import Level
from linking.tables.saving import differences, read_values
from linking.tables.text import RowId, Table, Tables
from linking.values import Values, concrete

FIELD = "@deleted"  # in ``PassedOver``. Its mark is the state in which ``delete()`` left the record, or:
FOR_REAL = "for real"  # ``delete()`` would have removed a record that something points at


@dataclass
class Deletions:
    """What became of some records. Those in neither ``done`` nor ``errors`` are in use."""

    done: set[Any] = field(default_factory=set)
    changes: dict[Any, Change] = field(default_factory=dict)  # of those that are still stored
    errors: dict[Any, str] = field(default_factory=dict)


def deleted_softly(level: Level, pks: Collection[Any]) -> set[Any]:
    """Those of the records that are still as ``delete()`` has left them. Another call might change them."""
    marks = _marks(level, pks)
    now = read_values(level.entity.model, marks)
    return {pk for pk, values in now.items() if rewriting.state(level, values) in marks[pk]}


def worth_trying(level: Level, pks: Collection[Any]) -> set[Any]:
    """Without the records that are still in use, and that ``delete()`` is known to remove."""
    known = {pk for pk, marks in _marks(level, pks).items() if FOR_REAL in marks}
    return set(pks) - (known - retiring.deletable(level.entity, pks) if known else set())


def _marks(level: Level, pks: Collection[Any]) -> dict[Any, Collection[Any]]:
    return {pk: one[FIELD].marks for pk, one in bindings.choices(level.entity, pks).items() if FIELD in one}


def delete(
    cause: str, level: Level, instances: Mapping[Any, models.Model], why: Callable[[Exception], str]
) -> Deletions:
    """Call each instance's ``delete()``, and note what it does in the journal. The caller holds the lock.

    Nothing cascades: a call that removes a record which is in use is rolled back.
    ``why`` puts a call's error into words, or raises it.
    """
    model, result, in_use = level.entity.model, Deletions(), set()
    if trees.place_fields(model):  # all tenants share a tree's numbering
        lock.take_shared_records()
    before, left = _Before(model, instances.keys()), set(instances)
    while left:  # children make way for their parent
        free = {pk for pk in removable(model, left)[0] if not before.database_cascades(pk)}
        for pk in sorted(free or left):
            left.remove(pk)
            try:
                with transaction.atomic(db.alias()):
                    instances[pk].delete()
                    if not (free or db.rows_of(model).filter(pk=pk).exists()):
                        raise ProtectedError("It is in use.", set())
                result.done.add(pk)
            except (ProtectedError, RestrictedError):
                in_use.add(pk)
            except Exception as error:
                result.errors[pk] = why(error)
    changes = before.note_changes(cause)
    result.changes = {pk: changes[pk] for pk in result.done & changes.keys()}
    states = {pk: rewriting.state(level, now) for pk, now in read_values(model, result.changes).items()}
    marks = dict.fromkeys(in_use, FOR_REAL) | states
    bindings.pass_over(level.entity, ((pk, FIELD, mark, cause) for pk, mark in marks.items()))
    return result


class _Before:
    """Some records as they are now, with the rows that point at them and all that those cascade to."""

    def __init__(self, model: type[models.Model], pks: Collection[Any]) -> None:
        self.model, self.tables = concrete(model), Tables()
        rows = _with_rows_below(self.model, pks)
        self.values: dict[type[models.Model], dict[Any, Values]] = {
            one: read_values(one, some) for one, some in rows.items()
        }
        ids: dict[Table, set[RowId]] = defaultdict(set)
        for one, some in rows.items():
            for part in lineage(one):
                ids[self.tables[part]].update(map(row_id, some))
        self.texts = {table: table.read(table.having_ids(some)) for table, some in ids.items()}

    def database_cascades(self, pk: Any) -> bool:
        return any(self.tables[part].cascades_into([row_id(pk)]) for part in lineage(self.model))

    def note_changes(self, cause: str) -> dict[Any, Change]:
        """Add the rows that have gone or changed since to the journal. Returns the records' own changes."""
        for table, rows in self.texts.items():
            staying = table.read(table.having_ids(rows))
            gone = (
                Change(record_of(key), NO_ROW, {}, {table.field_name(c): text for c, text in row.items()})
                for key, row in rows.items()
                if key not in staying
            )
            journal.add(cause, table.model, gone, Kind.DELETED)
        changes: dict[type[models.Model], dict[Any, Change]] = defaultdict(dict)
        for model, old in self.values.items():
            for pk, now in read_values(model, old).items():
                if new := differences(model, old[pk], now):
                    changes[model][pk] = Change(
                        record_of(row_id(pk)), NO_ROW, new, {n: old[pk][n] for n in new}
                    )
            journal.add(cause, model, changes[model].values())
        return changes[self.model]


def _with_rows_below(model: type[models.Model], pks: Collection[Any]) -> dict[type[models.Model], set[Any]]:
    found, followed = defaultdict(set, {model: set(pks)}), defaultdict(set, {model: set(pks)})
    todo = {model: set(pks)}
    while todo:
        for relation, row, _ in pointing_at(*todo.popitem()):
            link, owner = relation.field.remote_field, concrete(relation.model)
            if relation.database != db.alias() or getattr(link, "parent_link", False):
                continue
            found[owner].add(row)
            if getattr(link, "on_delete", None) is models.CASCADE and row not in followed[owner]:
                followed[owner].add(row)
                todo.setdefault(owner, set()).add(row)
    return found

"""Deleting records through a model's own ``delete()``, which may only set a flag.

What it does is found by comparing the records and their many-to-many rows before and after.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any

from django.db import models, transaction

from linking import bindings, db, lock, trees
from linking.history import journal
from linking.history.journal import NO_ROW, Change, Kind, record_of, row_id
from linking.history.rows import removable
from linking.relations import lineage
from linking.resolving import rewriting
from linking.resolving.claims import Level
from linking.tables.saving import differences, read_values
from linking.tables.text import RowId, Table, Tables
from linking.values import Values, concrete

FIELD = "@deleted"  # in ``PassedOver``. Its mark is the state in which ``delete()`` left the record


@dataclass
class Deletions:
    """What became of some records. Those in neither ``done`` nor ``errors`` are in use."""

    done: set[Any] = field(default_factory=set)
    changes: dict[Any, Change] = field(default_factory=dict)  # of those that are still stored
    errors: dict[Any, str] = field(default_factory=dict)


def deleted_softly(level: Level, pks: Collection[Any]) -> set[Any]:
    """Those of the records that are still as ``delete()`` has left them. Another call might change them."""
    marks = {pk: one[FIELD].marks for pk, one in bindings.choices(level.entity, pks).items() if FIELD in one}
    now = read_values(level.entity.model, marks)
    return {pk for pk, values in now.items() if rewriting.state(level, values) in marks[pk]}


def delete(
    cause: str,
    level: Level,
    instances: Mapping[Any, models.Model],
    turns: Iterable[set[Any]],
    why: Callable[[Exception], str],
) -> Deletions:
    """Call each instance's ``delete()`` in its turn, and journal what it does. The caller holds the lock.

    A record in use is left alone: a rollback would not bring back a file that the call had removed.
    ``why`` puts a call's error into words, or raises it.
    """
    model, result = level.entity.model, Deletions()
    if trees.place_fields(model):  # all tenants share a tree's numbering
        lock.take_shared_records()
    before = _Before(model, instances.keys())
    for turn in turns:
        for pk in sorted(filterfalse(before.database_cascades, removable(model, turn)[0])):
            try:
                with transaction.atomic(db.alias()):
                    instances[pk].delete()
                result.done.add(pk)
            except Exception as error:
                result.errors[pk] = why(error)
    changes = before.note_changes(cause)
    result.changes = {pk: changes[pk] for pk in result.done & changes.keys()}
    states = {pk: rewriting.state(level, now) for pk, now in read_values(model, result.done).items()}
    bindings.pass_over(level.entity, ((pk, FIELD, state, cause) for pk, state in states.items()))
    return result


class _Before:
    """Some records as they are now, with their own many-to-many rows."""

    def __init__(self, model: type[models.Model], pks: Collection[Any]) -> None:
        self.model, self.tables = concrete(model), Tables()
        links = removable(model, pks)[1].items()
        rows = {self.model: pks, **{through: {link.row for link in found} for through, found in links}}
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

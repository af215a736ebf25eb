"""Some records of one model, as they are stored and as the journal has them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import takewhile
from typing import Any

from django.db import IntegrityError, models

from linking import aliases, db
from linking.history import reasons
from linking.history.journal import Entry, Kind, pk_reader, row_id
from linking.history.reasons import because_of
from linking.history.rows import misfits
from linking.history.state import Record, RevertState
from linking.index import filled
from linking.relations import Relation, lineage, relations_to
from linking.tables.saving import own_fields
from linking.tables.text import Row, Table
from linking.values import Values, dump, load_or

GONE = (Kind.DELETED, Kind.FOLDED)


class RecordBatch:
    """``entries`` are all that the journal has on these records since the first page to take back."""

    def __init__(self, state: RevertState, model: type[models.Model], entries: list[Entry]) -> None:
        self.state, self.model, self.takes = state, model, partial(state.takes, model)
        self.to_pk = pk_reader(model)
        self.fields: dict[str, Any] = {f.name: f for f in own_fields(model) if not f.generated}
        self.stamps = {name for name, field in self.fields.items() if getattr(field, "auto_now", False)}
        self.histories: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            if not entry.is_revert:
                self.histories[entry.change.record].append(entry)
        self.stored = self._read()

    @cached_property
    def filled(self) -> dict[str, filled.Filled]:
        return filled.read(self.model)

    def _read(self) -> dict[str, Values]:
        """The records as they are now, locked: nothing new can come to point at them."""
        records = {self.to_pk(record): record for record in self.histories}
        rows = db.rows_of(self.model).order_by(*(field.attname for field in self.model._meta.pk_fields))
        is_composite = not self.model._meta.pk.column
        rows = rows.filter(pk__in=list(records)) if is_composite else db.filter_in(rows, "pk", records)
        found = rows.select_for_update().values_list("pk", *self.fields)
        return {records[pk]: dict(zip(self.fields, row, strict=True)) for pk, *row in found}

    def record(self, record: str) -> Record:
        """An id may be used again, so only what follows its last deletion or creation is about the record."""
        history, start = self.histories[record], 0
        entries = [entry for entry in history if entry.stands]
        for n, entry in enumerate(entries):
            start = n + 1 if entry.kind in GONE else n if entry.kind == Kind.CREATED else start
        if earlier := entries[:start]:
            deletion = last_deletion(earlier)
            for entry in filter(self.takes, earlier):
                self.state.wait(self.model, entry, "", reasons.ID_TAKEN() if entry is deletion else None)
        entries, creation = entries[start:], []
        if entries and entries[0].kind == Kind.CREATED and self.takes(first := entries[0]):
            since = (entry for entry in history if entry.page >= first.page and entry.kind != Kind.MOVED)
            creation = list(takewhile(lambda entry: entry.cause == first.cause, since))
            creation += [
                entry for entry in entries if entry.kind == Kind.MOVED and entry.cause == first.cause
            ]
        return Record(record, self.to_pk(record), self.stored[record], entries, creation)

    def is_needless(self, entry: Entry) -> bool:
        """Whether it only says that a merge relies on the record, and that merge is being taken back."""
        return entry.kind == Kind.NEEDED and self.takes(entry)

    @cached_property
    def links_by_value(self) -> list[Relation]:
        """The ``to_field`` links to this model."""
        return [relation for relation in relations_to(self.model) if not relation.target.primary_key]

    @cached_property
    def targets(self) -> dict[str, dict[Any, Any]]:
        """For each link, where the values that the journal has written lead today."""
        found = {}
        for key in (field for field in self.fields.values() if field.is_relation):
            given = {e.change.after.get(key.name) for one in self.histories.values() for e in one}
            loaded = ((data, load_or(key, data)) for data in given)
            # The text "4" is from a field that the link has replaced, and names no record.
            written = {data: value for data, value in loaded if dump(key, value) == data}
            now = aliases.targets_now(key, written.values())
            found[key.name] = {data: now.get(value) for data, value in written.items()}
        return found

    @contextmanager
    def sparing_deleted_rows(self, pages: dict[str, int]) -> Iterator[None]:
        """Refuse to give a record a unique value with which a row was deleted after the record's page.

        That row could never come back, not even to have its own creation taken back.
        """
        ids = {row_id(self.to_pk(record)): page for record, page in pages.items()}
        before = [table.collisions(ids, rows) for table, _, rows in self._deleted]
        yield
        for (table, entries, rows), known in zip(self._deleted, before, strict=True):
            for key, n in table.collisions(ids, rows) - known:
                if entries[n].page > ids[key]:
                    raise IntegrityError(because_of(entries[n].cause, reasons.RUN_NEEDS, reasons.MERGE_NEEDS))

    @cached_property
    def _deleted(self) -> list[tuple[Table, list[Entry], list[Row]]]:
        """For each of the model's tables with unique values, the deletions that stand, and their rows."""
        found = []
        for model in () if self.model._meta.auto_created else lineage(self.model):
            table = self.state.tables[model]
            if len(table.unique_rules) > 1 and (entries := self.state.standing(model, Kind.DELETED)):
                rows = [table.by_column(entry.change.before or {}) for entry in entries]
                if unfit := misfits(table, rows):
                    rows = [dict(cell for cell in row.items() if cell not in unfit) for row in rows]
                found.append((table, entries, rows))
        return found


def last_deletion(entries: list[Entry]) -> Entry | None:
    return next((entry for entry in reversed(entries) if entry.kind in GONE), None)

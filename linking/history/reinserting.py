"""Bringing back the rows that a run or a merge has deleted."""

from functools import partial
from itertools import takewhile
from typing import Any

from django.db import models

from linking import aliases
from linking.entities import entity_or_plain
from linking.history import reasons
from linking.history.batch import RecordBatch, last_deletion
from linking.history.journal import Entry, Kind, row_id
from linking.history.reasons import because_of
from linking.history.rows import Cell, misfits, try_all
from linking.history.state import Written
from linking.messages import Message
from linking.tables.text import Row

# The journal's values for these fields are also PostgreSQL's text.
AS_TEXT = (models.CharField, models.EmailField, models.SlugField, models.TextField, models.IntegerField)


def bring_back(batch: RecordBatch, gone: list[str]) -> None:
    """Those whose deletion is to be taken back. Their other entries wait, as do those of the rest."""
    # A merge that was pruned, or that moved a record's primary key, has no deletion in the journal.
    merges = {one.old: one.cause for one in aliases.merged_ids(entity_or_plain(batch.model), gone)}
    deletions = []
    for record in gone:
        entries = [entry for entry in batch.histories[record] if entry.stands]
        deletion = last_deletion(entries)
        returns = deletion is not None and batch.takes(deletion)
        if deletion and returns:
            deletions.append(_with_moves(batch, entries[: entries.index(deletion) + 1]))
        cause = deletion.cause if deletion else merges.get(record)
        for entry in (entry for entry in entries if batch.takes(entry) and entry is not deletion):
            batch.state.wait(batch.model, entry, "", None if returns else _absence(entry, cause))
    if deletions:
        _insert(batch, deletions)


def _with_moves(batch: RecordBatch, entries: list[Entry]) -> list[Entry]:
    """The last entry, which is a deletion, and then the moves to take back with it.

    A plain many-to-many row comes back as it was before it moved: a twin may be where it ended.
    """
    earlier = entries[-2::-1] if batch.model._meta.auto_created else []
    return [entries[-1], *takewhile(lambda e: e.kind == Kind.MOVED and batch.takes(e), earlier)]


def _insert(batch: RecordBatch, deletions: list[list[Entry]]) -> None:
    state, model, table = batch.state, batch.model, batch.state.tables[batch.model]
    lacking = {field.name for field in model._meta.local_concrete_fields if not field.has_default()}
    filled = {name: one.text for name, one in batch.filled.items() if name in lacking}

    def insert(some: list[list[Entry]], *, rewound: bool = False) -> None:
        with batch.sparing_deleted_rows({first.change.record: first.page for first, *_ in some}):
            for entries in some:
                row = filled | {n: v for entry in entries for n, v in (entry.change.before or {}).items()}
                row = table.by_column(_rewound_row(batch, entries[0], row) if rewound else row)
                table.insert(dict(cell for cell in row.items() if cell not in unfit))

    unfit: set[Cell] = set()
    in_the_way = [entries for entries, _ in try_all(deletions, insert)]
    rows = [filled | (first.change.before or {}) for first, *_ in in_the_way]
    rows += [_rewound_row(batch, first, first.change.before or {}) for first, *_ in in_the_way]
    unfit = misfits(table, list(map(table.by_column, rows)))
    failures = try_all(in_the_way, partial(insert, rewound=True))
    refused = {first.change.record: error for (first, *_), error in failures}
    state.take_back(e for entries in deletions for e in entries if e.change.record not in refused)
    names = set(map(table.field_name, table.types))
    for entry, *_ in deletions:
        if error := refused.get(entry.change.record):
            state.wait(model, entry, "", reasons.ROW_REFUSED(error=error))
            continue
        state.note_restored(model, entry)
        state.written[model][row_id(batch.to_pk(entry.change.record))] = Written(model, entry, "", True)
        for name, text in (entry.change.before or {}).items():
            if text and name not in names:
                state.lose(model, entry, name, reasons.NO_FIELD())
            elif text and unfit and not unfit.isdisjoint(table.by_column({name: text}).items()):
                state.lose(model, entry, name, reasons.NO_FIT())


def _rewound_row(batch: RecordBatch, deletion: Entry, row: Row) -> Row:
    """A deleted row with the older values that it would get next. Another record may have its last."""
    row, history = dict(row), batch.histories[deletion.change.record]
    earlier = (entry for entry in history[: history.index(deletion)][::-1] if entry.stands)
    for entry in takewhile(batch.takes, earlier):
        for name, old in (entry.change.before or {}).items():
            is_plain = type(batch.fields.get(name)) in AS_TEXT and entry.kind == Kind.CHANGED
            if is_plain and row.get(name) == _text(entry.change.after.get(name)):
                row[name] = _text(old)
    return row


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _absence(entry: Entry, cause: str | None) -> Message | None:
    """Why an entry of a record that is gone cannot be taken back. ``cause`` has removed the record."""
    if cause and entry.kind != Kind.NEEDED:
        return because_of(cause, reasons.DELETED_BY, reasons.MERGED)
    return reasons.DELETED() if entry.kind == Kind.MOVED else None

"""How far back the journal accounts for a record's fields. Nothing is written here.

A field's changes are taken back from the latest down. One that stands, or an edit, stops those below it.
A merge's move of a link does not: it is taken back with them, and made again if it still applies.
"""

from itertools import dropwhile
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError

from linking.history import links, reasons
from linking.history.batch import RecordBatch
from linking.history.journal import Entry, Kind, holds
from linking.history.reasons import because_of, is_merge
from linking.history.state import Record
from linking.messages import Message
from linking.tables.behaviour import together
from linking.values import AnyField, is_readable, is_same, load, load_or


class Rewound(NamedTuple):
    """A field's value before some of its entries, which come latest first, and why it goes no further."""

    value: Any
    entries: list[Entry]
    obstacle: Message | None


def rewind(batch: RecordBatch, record: Record, name: str, entries: list[Entry]) -> Rewound:
    """Go back through the entries for one field, as far as its values are accounted for.

    An amount and its currency go back equally far.
    """
    values = {part: record.now[part] for part in together(batch.model, name)}
    own = (e for e in entries if not values.keys().isdisjoint(e.change.after) and not batch.is_needless(e))
    entries = list(dropwhile(lambda entry: not batch.takes(entry), own))
    if all(entry.kind == Kind.MOVED for entry in entries if batch.takes(entry)):
        entries = [entry for entry in entries if entry.kind != Kind.NEEDED]
    done = Rewound(values[name], [], None)
    for n, entry in reversed(list(enumerate(entries))):
        if not batch.takes(entry) and entry.kind != Kind.MOVED:
            return done._replace(obstacle=because_of(entry.cause, reasons.SET_SINCE, reasons.GIVEN))
        before, parts = entry.change.before, [part for part in values if part in entry.change.after]
        try:
            old = {part: load(batch.fields[part], before[part]) for part in parts} if before else {}
        except ValidationError:
            return done._replace(obstacle=reasons.NO_FIT())
        if not (
            all(_is_as_written(batch, record, entry, part, values[part]) for part in parts)
            or (before and all(holds(batch.fields[part], values[part], before[part]) for part in parts))
        ):
            cause = next(e.cause for e in entries[n::-1] if batch.takes(e))
            return done._replace(obstacle=because_of(cause, reasons.EDITED, reasons.EDITED_AFTER_MERGE))
        values |= old
        if batch.takes(entry):
            done = Rewound(values[name], [e for e in entries[n:][::-1] if name in e.change.after], None)
            if is_merge(entry.cause) and any(one.target.name == name for one in batch.links_by_value):
                break  # until the next round, by when the links that hold this value are back
    return done


def _is_as_written(batch: RecordBatch, record: Record, entry: Entry, name: str, value: Any) -> bool:
    """A link that has only followed its target, into a merge or out of existence, is no edit."""
    field, after = batch.fields[name], entry.change.after
    last = list(after)[-1] if entry.kind == Kind.MOVED else name  # a generic key's content type
    if last != name and record.now.get(last, after[last]) != after[last]:
        return False
    if is_same(value, after[name]) or holds(field, value, after[name]):
        return True
    is_link = field.is_relation and after[name] is not None
    return is_link and value == batch.targets[name].get(after[name], ...)


def why_kept(batch: RecordBatch, record: Record) -> Message | None:
    """Why a record that was created cannot go, if its fields and its history give a reason."""
    entries, now, given = record.entries, record.now, record.entries[0].change.after
    for entry in entries:
        if not batch.takes(entry) and entry.kind != Kind.MOVED:
            name = next((name for name in entry.change.after if name not in batch.stamps), "")
            if name or is_merge(entry.cause) or entry.kind != Kind.CHANGED:
                return because_of(entry.cause, reasons.FIELD_SET, reasons.IN_MERGE, field=name)
    if len(entries) == 1 and now.items() <= given.items():
        return None
    for name, field in batch.fields.items():
        if name in batch.stamps or (len(entries) == 1 and name in given and given[name] == now[name]):
            continue
        written = [entry.change.after[name] for entry in entries if name in entry.change.after]
        if written and not is_readable(field, written[-1]) and links.is_untouched(field, now[name]):
            continue  # it has been dropped, and added again as another type
        is_edited = rewind(batch, record, name, entries).obstacle
        if is_edited or not (name in given or _was_unset(batch, record, field)):
            return reasons.FIELD_EDITED(field=name)
    return None


def _was_unset(batch: RecordBatch, record: Record, field: AnyField) -> bool:
    """For a field that the creation does not list, such as one that the model has gained."""
    changes = (e.change for e in record.entries if e.kind != Kind.NEEDED and field.name in e.change.after)
    first = next(changes, None)
    value = record.now[field.name]
    value = load_or(field, first.before[field.name], value) if first and first.before else value
    if links.is_untouched(field, value):
        return True
    filled = batch.filled.get(field.name)
    return filled is not None and record.entries[0].page < filled.page and holds(field, value, filled.value)

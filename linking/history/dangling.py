"""Mending the links that a revert has restored, where the target has been merged or deleted since.

Each such link is treated as the merge or the run would have treated it, and that is added to the journal
under their cause. So taking them back later gives the link its target again.
"""

from collections import defaultdict
from typing import Any

from django.db import models

from linking import aliases, db
from linking.entities import Entity, entity_or_plain
from linking.history import journal
from linking.history import work as reasons
from linking.history.deleting import delete_rows
from linking.history.journal import NO_ROW, Change, Kind, record_of
from linking.history.work import Loose, Work, try_all
from linking.tables.text import Row, RowId, Table
from linking.values import dump, load


def follow(work: Work) -> None:
    """One step at a time: a target may have been merged again, and a row that goes may be a target too."""
    keys = [
        (work.tables[model], key, rows)
        for model, rows in work.loose.items()
        for key in model._meta.local_concrete_fields
        if isinstance(key, models.ForeignKey) and key.db_constraint  # type: ignore[attr-defined]
    ]
    while sum(_step(work, *key) for key in keys):
        pass


def moved(cause: str, table: Table, ids: list[RowId], after: Row, before: Row) -> list[journal.Page]:
    """The pages for rows whose links have moved. They are named by the ids that they have afterwards."""
    fields = {field.column: field for field in table.model._meta.local_concrete_fields}
    new, old = (
        {fields[c].name: load(fields[c], text) for c, text in side.items()} for side in (after, before)
    )
    changes = (Change(record_of(key), NO_ROW, new, old) for key in ids)
    return list(journal.to_pages(cause, Entity(table.model), changes, Kind.MOVED))


def _step(work: Work, table: Table, key: Any, loose: dict[RowId, Loose]) -> bool:
    """Returns whether any link led nowhere."""
    target = key.target_field
    exists = (
        f"SELECT FROM {db.quote(target.model._meta.db_table)} AS linking_target"
        f" WHERE linking_target.{db.quote(target.column)} = {table.name}.{db.quote(key.column)}"
    )
    dangling = table.read(
        f"{table.having_ids(loose)} AND {db.quote(key.column)} IS NOT NULL AND NOT EXISTS ({exists})"
    )
    by_target: dict[str, dict[RowId, Row]] = defaultdict(dict)
    for row_id, row in dangling.items():
        by_target[str(row[key.column])][row_id] = row
    fates = _fates(key, set(by_target))
    for old, rows in by_target.items():
        cause, new = fates.get(old, ("", None))
        stuck = _move(cause, table, key, rows, old, new, loose) if new else list(rows)
        if new and table.model._meta.auto_created:
            heirs = {row_id: _twin(table, rows[row_id] | {key.column: new}) for row_id in stuck}
            journal.save(delete_rows(cause, table, heirs, Kind.FOLDED))
        elif stuck:
            _give_up(work, cause, table, key, old, {row_id: loose[row_id] for row_id in stuck})
            if not key.null:
                for row_id in stuck:
                    del loose[row_id]
    return bool(dangling)


def _fates(key: Any, gone: set[str]) -> dict[str, tuple[str, str | None]]:
    """For each target, the cause that removed it, and its successor if that still leads to a record."""
    if not gone or not key.target_field.primary_key:
        return {}
    entity = entity_or_plain(key.target_field.model)
    deletions = (e for e in journal.entries(entity, gone) if e.kind == Kind.DELETED and e.stands)
    fates = {e.change.record: (e.cause, None) for e in deletions if not e.is_revert}
    alive = aliases.survivors(entity, gone)
    hops = aliases.merged_ids(entity, gone)
    return fates | {hop.old: (hop.cause, hop.new if hop.old in alive else None) for hop in hops}


def _move(
    cause: str, table: Table, key: Any, rows: dict[RowId, Row], old: str, new: str, loose: dict[RowId, Loose]
) -> list[RowId]:
    """Returns the rows that cannot move: they would collide, or link a record to itself."""
    columns = [c for c in table.types if c != key.column and _names_same_model(table, key, c)]
    circles = [row_id for row_id, row in rows.items() if any(row[column] == new for column in columns)]
    movable = [row_id for row_id in rows if row_id not in circles]
    refused = dict(try_all(movable, lambda ids: table.update(table.having_ids(ids), {key.column: new})))
    done = {
        row_id: table.id_of(rows[row_id] | {key.column: new}) for row_id in movable if row_id not in refused
    }
    loose.update({after: loose.pop(before) for before, after in done.items()})
    journal.save(moved(cause, table, list(done.values()), {key.column: new}, {key.column: old}))
    return [*circles, *refused]


def _names_same_model(table: Table, key: Any, column: str) -> bool:
    """The other end of a plain many-to-many row, or the id of a record whose link to its like is optional."""
    field = next((f for f in table.model._meta.local_concrete_fields if f.column == column), None)
    if table.model._meta.auto_created:
        return bool(getattr(field, "target_field", None) == key.target_field)
    return bool(key.null and field == key.target_field)


def _twin(table: Table, row: Row) -> RowId | None:
    ends = (table.among(column, [row[column]]) for column in row if column not in table.key)
    return next(iter(table.read(" AND ".join(ends))), None)


def _give_up(work: Work, cause: str, table: Table, key: Any, old: str, rows: dict[RowId, Loose]) -> None:
    """Blank the link, or else remove the row again. If it was there all along, the database refuses."""
    if key.null:
        table.update(table.having_ids(rows), {key.column: None})
        journal.save(moved(cause, table, list(rows), {key.column: None}, {key.column: old}) if cause else [])
    else:
        rows = {row_id: loose for row_id, loose in rows.items() if loose.is_removable}
        pages = delete_rows(cause, table, dict.fromkeys(rows))
        journal.save(pages if cause else [])
    if cause in work.causes:  # the target's deletion is still to be taken back, and now this too
        work.outcomes[cause].waiting[table.model].update(map(record_of, rows))
    for row_id, (owner, entry, name, _) in rows.items():
        why = (reasons.LEFT_BLANK if key.null else reasons.NOT_RESTORED)(field=key.name, target=old)
        work.lose(owner, entry, name or (key.name if key.null else ""), why)
        if key.null and not cause:  # so that the blank is not taken for an edit
            change = Change(
                record_of(row_id), NO_ROW, {key.name: dump(key, load(key, old))}, {key.name: None}
            )
            label = table.model._meta.label_lower
            journal.save(
                [journal.page_of(entry.cause, label, Kind.MOVED, [key.name], [change], {}, reverts=0)]
            )

"""Merges of other records that came after the one being undone, and touched the same rows.

They stay. Their snapshots are revised to read as if the undone merge had never been, so that merges
can be undone in any order.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import IntegrityError, models, transaction
from django.db.models import Q

from linking import db
from linking.entities import find_entity
from linking.merging import steps
from linking.merging.steps import Step
from linking.models import Merge, MergedId
from linking.tables.text import Row, RowId, Table


def trail(key: "models.ForeignKey[Any, Any]", old: str | None) -> Iterator[MergedId]:
    """The merges that a foreign key's target has been through."""
    entity = find_entity(key.target_field.model) if key.target_field.primary_key else None
    seen = set()
    while entity and old and old not in seen and not db.rows_of(entity.model).filter(pk=old).exists():
        seen.add(old)
        if hop := db.rows_of(MergedId).filter(entity=entity.label, old=old).first():
            yield hop
            old = hop.new


def follow(table: Table, row_id: RowId, key: "models.ForeignKey[Any, Any]", old: str) -> bool:
    """Put a restored row through the merges of its target. False if it has nowhere to go."""
    hops = list(trail(key, old))
    if not hops or not db.rows_of(key.target_field.model).filter(pk=hops[-1].new).exists():
        return False
    for hop in hops:
        try:
            with transaction.atomic(db.alias()):
                [row_id] = table.update(table.having_ids([row_id]), {str(key.column): hop.new})
        except IntegrityError:
            # A plain many-to-many row that collides is identical, so that merge would have folded it.
            if table.model._meta.auto_created:
                _append(hop, next(steps.delete(table, {row_id: None})))
            return bool(table.model._meta.auto_created)
        _append(hop, steps.moved(table, str(key.column), hop.old, hop.new, [row_id]), key.name)
    return True


def disown(hops: list[MergedId], table: Table, row_id: RowId, column: str) -> None:
    """These merges moved a value that the row has no more, so they must not move it back."""
    for hop in hops:
        with _snapshot(hop) as snapshot:
            for step in _moves_of(snapshot, table, row_id):
                if step["column"] == column:
                    step["rows"].remove(list(row_id))


def retarget(
    table: Table, ids: list[RowId], key: "models.ForeignKey[Any, Any]", old: str | None, new: str | None
) -> None:
    """These rows stand for links to the merged-away ``new`` now, and no longer for links to ``old``."""
    column, moved = str(key.column), set(ids)
    for hop in trail(key, old):
        with _snapshot(hop) as snapshot:
            for step in snapshot["steps"]:
                if (step["do"], step["model"], step.get("column")) == ("move", table.label, column):
                    step["rows"] = [row for row in step["rows"] if tuple(row) not in moved]
    for hop in trail(key, new):
        _append(hop, steps.moved(table, column, hop.old, hop.new, ids), key.name)


def restore_link(table: Table, row: Row) -> None:
    """Insert a plain many-to-many row. If its twin is there, one of the two is some merge's to fold."""
    if _try_insert(table, row) or _fold_into_merge(table, row):
        return
    ends = (table.among(column, [row[column]]) for column in row if column not in table.key)
    for twin_id, twin in table.read(" AND ".join(ends)).items():
        if _fold_into_merge(table, twin):
            table.delete([twin_id])
            table.insert(row)


def take_back(merge: Merge, table: Table, move: Step) -> tuple[set[RowId], set[RowId]]:
    """Undo ``move`` inside later snapshots too.

    Returns the moved rows that wait there, and the folded rows that came back as they collide no more.
    """
    ids, column = {tuple(row) for row in move["rows"]}, move["column"]
    waiting: set[RowId] = set()
    freed: set[RowId] = set()
    for later in _holding(merge, table, {column: move["new"]}):
        for step in (step for step in later.snapshot["steps"] if step["model"] == table.label):
            if step["do"] == "set" and tuple(step["row"]) in ids and step["old"].get(column) == move["new"]:
                step["old"][column] = move["old"]
            if step["do"] == "delete":
                waiting |= {table.id_of(row) for row in step["rows"]} & ids
                freed |= set(_revise_deletion(table, step, move, ids))
        later.save(update_fields=["snapshot"])
    return waiting - freed, freed


def _holding(merge: Merge, table: Table, values: Row) -> models.QuerySet[Any]:
    deleted = Q(snapshot__steps__contains=[{"do": "delete", "model": table.label, "rows": [values]}])
    replaced = Q(snapshot__steps__contains=[{"do": "set", "model": table.label, "old": values}])
    return db.rows_of(Merge).filter(deleted | replaced, pk__gt=merge.pk).order_by("-pk")


def _revise_deletion(table: Table, step: Step, move: Step, ids: set[RowId]) -> Iterator[RowId]:
    for n, (row, heir) in reversed(list(enumerate(zip(step["rows"], step["heirs"], strict=True)))):
        row_id = table.id_of(row)
        if row.get(move["column"]) != move["new"]:
            continue
        if row_id in ids:
            row[move["column"]] = move["old"]
        if heir and (row_id in ids) != (tuple(heir) in ids) and _unfold(table, row, tuple(heir)):
            del step["rows"][n], step["heirs"][n]
            yield row_id


def _unfold(table: Table, row: Row, heir: RowId) -> bool:
    """A record stays merged, and so does a row that other tables build on."""
    is_loose = not (
        find_entity(table.model) or table.model._meta.parents or table.model._meta.related_objects
    )
    return is_loose and bool(table.count(table.having_ids([heir]))) and _try_insert(table, row)


def _fold_into_merge(table: Table, row: Row) -> bool:
    """Where ``follow`` last moved this row, record it as deleted instead."""
    row_id = table.id_of(row)
    moved = [{"do": "move", "model": table.label, "rows": [list(row_id)], "added": True}]
    merge = db.rows_of(Merge).filter(snapshot__steps__contains=moved).order_by("pk").last()
    if merge:
        done, step = merge.snapshot["steps"], _moves_of(merge.snapshot, table, row_id)[-1]
        waiting = {"model": table.label, "rows": [row | {step["column"]: step["old"]}], "heirs": [None]}
        done[done.index(step)] = {"do": "delete", **waiting, "added": True}
        merge.save(update_fields=["snapshot"])
    return merge is not None


def _moves_of(snapshot: dict[str, Any], table: Table, row_id: RowId) -> list[Step]:
    moves = (step for step in snapshot["steps"] if step["do"] == "move" and step["model"] == table.label)
    return [step for step in moves if list(row_id) in step["rows"]]


def _try_insert(table: Table, row: Row) -> bool:
    try:
        with transaction.atomic(db.alias()):
            table.insert(row)
    except IntegrityError:
        return False
    return True


def _append(hop: MergedId, step: Step, field: str = "") -> None:
    """Added steps come before the merge's own, so they are undone last and never stand in their way."""
    with _snapshot(hop) as snapshot:
        snapshot["steps"].insert(sum("added" in s for s in snapshot["steps"]), step | {"added": True})
        if field:
            pointing = snapshot["pointing"].setdefault(f"{step['model']}.{field}", [])
            pointing.extend(",".join(row) for row in step["rows"])


@contextmanager
def _snapshot(hop: MergedId) -> Iterator[dict[str, Any]]:
    """For editing. A pruned one needs none."""
    merge = db.rows_of(Merge).get(pk=hop.cause.removeprefix("merge:"))
    yield merge.snapshot or {"steps": [], "pointing": {}}
    merge.save(update_fields=["snapshot"])

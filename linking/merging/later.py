"""Merges of other records that came after the one being undone, and touched the same rows.

They stay. Their snapshots are revised to read as if the undone merge had never been, so that merges
can be undone in any order.
"""

from collections.abc import Iterator
from typing import Any

from django.db import IntegrityError, models, transaction
from django.db.models import Q

from linking import db
from linking.entities import find_entity
from linking.merging import steps
from linking.merging.steps import Step
from linking.merging.tables import Row, RowId, Table
from linking.models import Merge, MergedId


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
    if not is_loose or not table.count(table.having_ids([heir])):
        return False
    try:
        with transaction.atomic(db.alias()):
            table.insert(row)
    except IntegrityError:
        return False
    return True


def _append(hop: MergedId, step: Step, field: str = "") -> None:
    later = db.rows_of(Merge).get(pk=hop.cause.removeprefix("merge:"))
    if later.snapshot:
        later.snapshot["steps"].append(step)
        if field:
            pointing = later.snapshot["pointing"].setdefault(f"{step['model']}.{field}", [])
            pointing.extend(",".join(row) for row in step["rows"])
        later.save(update_fields=["snapshot"])

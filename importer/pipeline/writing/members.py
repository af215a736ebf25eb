"""Adds to and removes from to-many links."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from django.db import models

from importer.pipeline.chunk import Chunk
from importer.pipeline.declarations.schema import Relation
from linking import db
from linking.tables.saving import values_of
from linking.values import Values, dump_values


class Membership(NamedTuple):
    relation: Relation
    owner: Any
    added: Sequence[Any]
    removed: Sequence[Any]


def write_by_manager(instance: models.Model, change: Membership) -> list[Values]:
    """With the signals and the through model's defaults. Returns the through rows that were removed."""
    relation, manager = change.relation, getattr(instance, change.relation.name)
    rows = []
    if change.removed:
        source, target = relation.through_fields
        where = {source.name: instance, f"{target.attname}__in": change.removed}
        leaving = db.rows_of(source.model).filter(**where)
        rows = [dump_values(source.model, values_of(row)) for row in leaving]
        manager.remove(*change.removed)
    if change.added:
        manager.add(*change.added, through_defaults=relation.link.through_defaults)
    return rows


def write_in_bulk(chunk: Chunk, changes: Iterable[Membership]) -> None:
    """For a through model that Django made, which has nothing that could refuse a row."""
    by_relation = defaultdict(list)
    for change in changes:
        by_relation[change.relation].append(change)
    for relation, group in by_relation.items():
        source, target = relation.through_fields
        _remove(chunk, relation, {change.owner: set(change.removed) for change in group if change.removed})
        pairs = [(change.owner, pointer) for change in group for pointer in change.added]
        db.copy(source.model._meta.db_table, [source.column, target.column], pairs)


def _remove(chunk: Chunk, relation: Relation, removed: dict[Any, set[Any]]) -> None:
    if not removed:
        return
    source, target = relation.through_fields
    through, ids = source.model, []
    for row in db.having(db.rows_of(through), source.name, removed):
        owner = getattr(row, source.attname)
        if getattr(row, target.attname) in removed[owner]:
            ids.append(row.pk)
            snapshot = dump_values(through, values_of(row))
            chunk.own.touched[owner].removed.setdefault(relation.name, []).append(snapshot)
    db.having(db.rows_of(through), "pk", ids).delete()

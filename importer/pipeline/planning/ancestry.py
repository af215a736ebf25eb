"""Keeps a file that still lists a merged parent and child from making their survivor its own ancestor."""

from collections.abc import Mapping
from typing import Any

from importer.pipeline.chunk import Chunk
from importer.pipeline.declarations.schema import Relation
from importer.pipeline.rows import Unit
from linking import db
from linking.rules.matching import New
from linking.models import MergedId

LOOP = "{} is left as it is: since a merge, the record would be its own ancestor"


def leave_loops(chunk: Chunk) -> None:
    for relation in chunk.schema.self_links:
        moving = [unit for unit in chunk.units if unit.outcome == "updated" and relation.name in unit.values]
        if survivors := _survivors(chunk, moving):
            planned = _planned(chunk, relation)
            for unit in survivors:
                if _leads_back(relation, chunk.pointer(relation, unit.record), planned):
                    _leave(unit, relation.name)


def _survivors(chunk: Chunk, units: list[Unit]) -> list[Unit]:
    if not units:
        return []
    merged = db.rows_of(MergedId).filter(entity=chunk.own.entity.label)
    ids = set(db.having(merged, "new", [str(unit.record) for unit in units]).values_list("new", flat=True))
    return [unit for unit in units if str(unit.record) in ids]


def _planned(chunk: Chunk, relation: Relation) -> dict[Any, Any]:
    return {
        chunk.pointer(relation, unit.record): unit.values[relation.name]
        for unit in chunk.units
        if unit.outcome in ("created", "updated") and relation.name in unit.values
    }


def _leads_back(relation: Relation, start: Any, planned: Mapping[Any, Any]) -> bool:
    pointer, seen = planned[start], set()
    while pointer is not None and pointer != start and pointer not in seen:
        seen.add(pointer)
        pointer = planned[pointer] if pointer in planned else _stored_parent(relation, pointer)
    return bool(pointer == start)


def _stored_parent(relation: Relation, pointer: Any) -> Any:
    if isinstance(pointer, New):
        return None
    rows = db.rows_of(relation.field.model).filter(**{relation.target or "pk": pointer})
    return rows.values_list(relation.field.attname, flat=True).first()


def _leave(unit: Unit, name: str) -> None:
    del unit.values[name]
    unit.mentions = [mention for mention in unit.mentions if mention[0] != name]
    unit.kept = [*unit.kept, LOOP.format(name)]
    if not (unit.values or unit.added or unit.removed):
        unit.outcome = "unchanged"

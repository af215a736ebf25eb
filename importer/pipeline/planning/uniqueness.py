"""Finds broken unique rules before the database does.

A preview has no other way to know, and a bulk write that fails has to be halved again and again.
"""

from typing import Any

from importer.pipeline.chunk import Chunk
from importer.pipeline.errors import unique_problem
from importer.pipeline.rows import Unit
from linking import db
from linking.rules.matching import New
from linking.tables.behaviour import unique_sets


def reject_clashes(chunk: Chunk) -> None:
    if chunk.ways.row_by_row and not chunk.job.preview:
        return  # save() may yet change the values, and the database has the last word
    for names in unique_sets(chunk.schema.model):
        written = (unit for unit in chunk.units if unit.outcome in ("created", "updated"))
        writing = [unit for unit in written if not unit.values.keys().isdisjoint(names)]
        wanted = {unit: values for unit in writing if (values := _values(unit, names))}
        if wanted:
            _reject(chunk, names, wanted)


def _values(unit: Unit, names: tuple[str, ...]) -> tuple[Any, ...] | None:
    values = tuple(unit.values.get(name, (unit.stored or {}).get(name)) for name in names)
    return None if any(value is None or isinstance(value, dict | list) for value in values) else values


def _reject(chunk: Chunk, names: tuple[str, ...], wanted: dict[Unit, tuple[Any, ...]]) -> None:
    schema, rows = chunk.schema, db.rows_of(chunk.schema.model).order_by()
    for n, name in enumerate(names):
        given = {values[n] for values in wanted.values() if not isinstance(values[n], New)}
        rows = db.having(rows, name, given)
    leaving = {unit.record for unit in wanted}  # they may free a value for a later row
    taken = {tuple(values) for pk, *values in rows.values_list("pk", *names) if pk not in leaving}
    foreseen = chunk.job.foreseen.setdefault(names, set())
    for unit, values in wanted.items():
        if values in taken or values in foreseen:
            unit.reject([unique_problem(schema.model, list(names), ", ".join(map(schema.column_of, names)))])
        elif chunk.job.preview:
            foreseen.add(values)

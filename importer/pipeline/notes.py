"""The lines that a chunk adds to its run's report."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from django.db.models import EmailField

from importer.models import Note, Run
from importer.pipeline.chunk import Chunk
from importer.pipeline.desk import Desk
from importer.pipeline.planning.conflicts import in_words, shown
from importer.pipeline.rows import Problem, Row, Unit
from importer.reading import dump_cells, to_cell
from importer.reading.cells import GOOGLE, storable
from linking import db
from linking.matching import New
from linking.review import Ask, wording
from linking.survivorship import Conflict
from linking.values import Values

Kind = Note.Kind

MOST_SHOWN = 200  # characters of a bad cell, or rows of a group


class Line(NamedTuple):
    kind: str
    file: int
    number: int
    data: dict[str, Any]
    cells: str = ""


def save_lines(run: Run, lines: Iterable[Line]) -> None:
    rows = ((run.pk, str(x.kind), x.file, x.number, json.dumps(x.data, default=str), x.cells) for x in lines)
    db.copy(Note._meta.db_table, ("run_id", "kind", "file", "number", "data", "cells"), rows)


def lines_of(chunk: Chunk, *, may_roll_back: bool) -> Iterator[Line]:
    preview = chunk.job.preview
    yield from _further_addresses(chunk)
    for unit in chunk.units:
        if unit.outcome == "rejected":
            yield from (_rejected(chunk, row, unit.problems) for row in unit.rows)
        elif unit.outcome == "held" and may_roll_back:
            data = {"questions": list(dict.fromkeys(map(title_of, unit.asks)))}
            yield from (Line(Kind.HELD, *row.origin, data, dump_cells(row.cells)) for row in unit.rows)
        if unit.conflicts or (preview and len(unit.rows) > 1 and unit.outcome != "rejected"):
            yield _repeat(chunk, unit)
        for message in unit.kept:
            yield Line(Kind.KEPT, *unit.rows[0].origin, {"message": message})
        if preview and unit.outcome == "updated":
            yield _update(chunk, unit)


def _further_addresses(chunk: Chunk) -> Iterator[Line]:
    """A field holds one e-mail address, so only the first of a cell's is imported."""
    for name, column in chunk.schema.columns.items():
        if isinstance(column.field, EmailField) and not column.custom:
            header = column.declared.column_name
            places = {file: given.source.columns.get(header) for file, given in chunk.job.inputs.items()}
            for row in chunk.rows:
                if (at := places[row.file]) is not None and GOOGLE in row.cells[at] and not row.problems:
                    rest = storable(row.cells[at].partition(GOOGLE)[2])
                    message = f"{name} takes one address, so this was left out: {rest}"
                    yield Line(Kind.KEPT, *row.origin, {"message": message})


def _rejected(chunk: Chunk, row: Row, problems: Iterable[Problem]) -> Line:
    source = chunk.job.inputs[row.file].source
    errors = []
    for problem in problems:
        at = source.columns.get(problem.column)
        column = problem.column if at is None else source.header[at].strip() or problem.column
        value = to_cell((row.data or {}).get(problem.column)) if at is None else row.cells[at]
        value, message = storable(value[:MOST_SHOWN]), storable(problem.message)
        errors.append({"column": column, "value": value, "message": message})
    return Line(Kind.REJECTED, *row.origin, {"errors": errors}, dump_cells(row.cells))


def causes_of(rejection: dict[str, Any]) -> str:
    return " ".join(
        f"{e['column']}: {e['message']}" if e["column"] else e["message"] for e in rejection["errors"]
    )


def title_of(ask: Ask) -> str:
    question = ask.as_question()
    question.candidates = list(ask.candidates)
    return wording.title(question)


def _repeat(chunk: Chunk, unit: Unit) -> Line:
    rows = sorted(unit.rows, key=lambda row: row.index)
    data = {
        "name": name_of(chunk.own, in_words(chunk.job, rows[0], chunk.own.keys.fields)),
        "outcome": unit.outcome,
        "count": len(rows),
        "rows": [row.origin for row in rows[:MOST_SHOWN]],
        "conflicts": [_conflict(chunk, unit, conflict) for conflict in unit.conflicts],
    }
    return Line(Kind.REPEAT, *rows[0].origin, data)


def _conflict(chunk: Chunk, unit: Unit, conflict: Conflict) -> dict[str, Any]:
    donors = () if conflict.settled_by is None else unit.donors.get(conflict.field, ())
    options = [
        {
            "value": shown(chunk.job, conflict.field, value),
            "rows": [row.origin for row in givers[:MOST_SHOWN]],
            "kept": givers[0] in donors,
        }
        for value, givers in conflict.options
    ]
    return {"field": conflict.field, "settled_by": conflict.settled_by, "options": options}


def _update(chunk: Chunk, unit: Unit) -> Line:
    stored = unit.stored or {}
    changes = [
        {"field": name, "old": describe(chunk, name, stored.get(name)), "new": describe(chunk, name, value)}
        for name, value in unit.values.items()
    ]
    for name in (unit.added or {}) | (unit.removed or {}):
        old, new = (
            ", ".join(describe(chunk, name, p) for p in (side or {}).get(name, ()))
            for side in (unit.removed, unit.added)
        )
        changes.append({"field": name, "old": old, "new": new})
    data = {"record": str(unit.record), "name": name_of(chunk.own, stored), "changes": changes}
    return Line(Kind.UPDATE, *unit.rows[0].origin, data)


def describe(chunk: Chunk, name: str, value: Any) -> str:
    """A field's value in words. A link is named by its record's keys."""
    if value is None:
        return ""
    desk = chunk.desk_of.get(name)
    if desk is None or (chunk.schema.relations[name].target and not isinstance(value, New)):
        return str(value)
    if isinstance(value, New) and value in desk.pools:
        return name_of(desk, desk.pools[value][0].values)
    values = {} if isinstance(value, New) else desk.current(value)
    return name_of(desk, values) or str(value.value if isinstance(value, New) else value)


def read_old_links(chunk: Chunk) -> None:
    """So that the records which links lead away from have names too."""
    stored = [unit.stored for unit in chunk.units if unit.stored]
    for name, relation in chunk.schema.relations.items():
        if relation.target is None:
            old = chunk.members[name].values() if relation.many else [[values[name] for values in stored]]
            chunk.desk_of[name].finder.fetch(pk for pks in old for pk in pks if pk is not None)


def name_of(desk: Desk, values: Values) -> str:
    weakest_first = dict.fromkeys(field for key in reversed(desk.keys.keys) for field in key.parts)
    return " / ".join(str(values[name]) for name in weakest_first if values.get(name))

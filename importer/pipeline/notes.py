"""The lines that a chunk adds to its run's report."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from django.db.models import EmailField

from importer.models import Note, Run
from importer.pipeline.chunk import Chunk
from importer.pipeline.desk import Desk
from importer.pipeline.planning.folding import shown
from importer.pipeline.rows import STORED, Problem, Row, Unit
from importer.reading import dump_cells, to_cell
from importer.reading.cells import storable
from importer.reading.many import GOOGLE
from linking import db
from linking.matching import Match, New
from linking.models import Question
from linking.review import Ask, wording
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
        errors.append(
            {"column": column, "value": storable(value[:MOST_SHOWN]), "message": storable(problem.message)}
        )
    return Line(Kind.REJECTED, *row.origin, {"errors": errors}, dump_cells(row.cells))


def title_of(ask: Ask) -> str:
    question = Question(kind=ask.kind, reason=ask.reason, detail=ask.detail, **ask.topic())
    question.candidates = list(ask.candidates)
    return wording.title(question)


def _repeat(chunk: Chunk, unit: Unit) -> Line:
    rows = sorted(unit.rows, key=lambda row: row.index)
    conflicts = [
        {
            "field": conflict.field,
            "settled_by": conflict.settled_by,
            "options": [
                {
                    "value": shown(chunk.job, conflict.field, value),
                    "rows": [row.origin for row in givers[:MOST_SHOWN]],
                    "kept": conflict.settled_by is not None
                    and givers[0] in unit.donors.get(conflict.field, ()),
                }
                for value, givers in conflict.options
            ],
        }
        for conflict in unit.conflicts
    ]
    data = {
        "name": _name(chunk.own, rows[0].values),
        "outcome": unit.outcome,
        "count": len(rows),
        "rows": [row.origin for row in rows[:MOST_SHOWN]],
        "conflicts": conflicts,
    }
    return Line(Kind.REPEAT, *rows[0].origin, data)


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
    data = {"record": str(unit.record), "name": _name(chunk.own, stored), "changes": changes}
    return Line(Kind.UPDATE, *unit.rows[0].origin, data)


def describe(chunk: Chunk, name: str, value: Any) -> str:
    """A field's value in words. A link is named by its record's keys."""
    if value is None:
        return ""
    desk = chunk.desk_of.get(name)
    if desk is None or (chunk.schema.relations[name].target and not isinstance(value, New)):
        return str(value)
    if isinstance(value, New) and value in desk.pools:
        return _name(desk, desk.pools[value][0].values)
    values = {} if isinstance(value, New) else desk.current(value)
    return _name(desk, values) or str(value.value if isinstance(value, New) else value)


def read_old_links(chunk: Chunk) -> None:
    """So that the records which links lead away from have names too."""
    stored = [unit for unit in chunk.units if unit.stored]
    for name, relation in chunk.schema.relations.items():
        if relation.target is None:
            old = (
                chunk.members[name].values() if relation.many else [[(u.stored or {})[name] for u in stored]]
            )
            chunk.desk_of[name].finder.fetch(pk for pks in old for pk in pks if pk is not None)


def _name(desk: Desk, values: Values) -> str:
    weakest_first = dict.fromkeys(field for key in reversed(desk.keys.keys) for field in key.parts)
    return " / ".join(str(values[name]) for name in weakest_first if values.get(name))


class LinkReport:
    """For a preview: what each link will match, create or ask, with the spellings that were joined."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, Any], dict[str, Any]] = {}

    def add(self, chunk: Chunk) -> None:
        linked = Counter(m for unit in chunk.units if unit.outcome in STORED for m in set(unit.mentions))
        for (name, number), rows in linked.items():
            desk = chunk.desk_of[name]
            if isinstance(verdict := desk.verdicts[number], Match):
                record = verdict.record
                is_new = isinstance(record, New)
                data = {"outcome": "create" if is_new else "match", "record": None if is_new else str(record)}
                values = desk.ledger.mentions[number].values if is_new else desk.records[record]
                self._count(name, record, data | {"name": _name(desk, values)}, desk, number, rows)
        for unit in (unit for unit in chunk.units if unit.outcome == "held"):
            self._add_asks(chunk, unit)

    def _add_asks(self, chunk: Chunk, unit: Unit) -> None:
        for ask in unit.asks:
            for name, number in {
                (name, n) for row in unit.rows for name, ns in row.links.items() for n in ns
            }:
                desk = chunk.desk_of[name]
                if desk.keys is ask.keys and desk.ledger.mentions[number].reference == ask.reference:
                    data = {"outcome": "ask", "record": None, "name": title_of(ask)}
                    self._count(name, ask.about, data, desk, number, len(unit.rows))

    def _count(self, link: str, key: Any, data: dict[str, Any], desk: Desk, number: int, rows: int) -> None:
        entry = self.entries.setdefault((link, key), {"link": link, **data, "spellings": [], "rows": 0})
        entry["rows"] += rows
        spellings = entry["spellings"] + (desk.ledger.mentions[number].spellings or [])
        entry["spellings"] = list(dict.fromkeys(spellings))[:12]

    def lines(self) -> Iterator[Line]:
        """What needs a look comes first: questions, then new records, each with the most rows first."""
        order = sorted(self.entries.values(), key=lambda e: (e["link"], e["outcome"], -e["rows"]))
        return (Line(Kind.LINK, 0, place, entry) for place, entry in enumerate(order))

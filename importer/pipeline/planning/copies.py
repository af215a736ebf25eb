"""Rows with no key that are an exact copy of a record which no such row made, as in an export.

Importing one would only add a record that cannot be told from the stored one. So the row is taken
for it, writes nothing, and is remembered by its fingerprint from then on.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any

from django.db import models
from django.db.models.functions import Cast, Trim

from importer.pipeline.chunk import Chunk
from importer.pipeline.planning.twins import texts
from importer.pipeline.rows import Row
from importer.pipeline.surveying.survey import fingerprint
from linking import aliases, db
from linking.rules.matching import New
from linking.models import Alias
from linking.values import stored_as

TEXT = (models.CharField, models.TextField)
COMPARED = (models.IntegerField, models.DecimalField, models.DateField)

Shelf = list[Any]  # the ids of equal records


def find_copies(chunk: Chunk, rows: Sequence[Row]) -> dict[Row, Any]:
    """A record stands for one row only, and must be equal in every field and link of the resource."""
    rows = [row for row in rows if _has_no_new_link(chunk, row)]
    shelves = _shelves(chunk, rows) if rows else {}
    alike = {row: found for row in rows if shelves and (found := _alike(chunk, shelves, row))}
    if not alike:
        return {}
    members = {name: chunk.read_members(r) for name, r in chunk.schema.relations.items() if r.many}
    taken, copies = _taken(chunk, alike), {}
    for row, found in alike.items():
        named = {name: _named(chunk, row, name) for name in members}
        for shelf, pk in ((one, pk) for one in found for pk in one):
            if pk not in taken and all(_fits(members[name].get(pk, set()), named[name]) for name in named):
                copies[row] = pk
                shelf.remove(pk)
                break
    _remember(chunk, copies)
    return copies


def _shelves(chunk: Chunk, rows: Sequence[Row]) -> dict[tuple[Any, ...], Shelf]:
    """The stored records by their values and their to-one links."""
    shelves, finder, names = defaultdict(list), chunk.own.finder, tuple(chunk.schema.columns)
    for pk in sorted(finder.fetch(_candidates(chunk, rows))):
        if pk not in finder.found.hidden:
            stored = chunk.own.records[pk]
            shelves[texts(stored, names), tuple(stored[name] for name in _to_one(chunk))].append(pk)
    return shelves


def _alike(chunk: Chunk, shelves: dict[tuple[Any, ...], Shelf], row: Row) -> list[Shelf]:
    values = texts(row.values, tuple(chunk.schema.columns))
    links = product(*(_pointers(chunk, row, name) for name in _to_one(chunk)))
    return [shelves[values, pointers] for pointers in links if (values, pointers) in shelves]


def _to_one(chunk: Chunk) -> list[str]:
    return [name for name, relation in chunk.schema.relations.items() if not relation.many]


def _pointers(chunk: Chunk, row: Row, name: str) -> set[Any]:
    return next(iter(_named(chunk, row, name)), {None})


def _named(chunk: Chunk, row: Row, name: str) -> list[set[Any]]:
    """For each of a link's values, the records that it may mean."""
    relation = chunk.schema.relations[name]
    verdicts = (chunk.desk_of[name].verdicts[number] for number in row.links.get(name, ()))
    return [{chunk.pointer(relation, r) for r in v.candidates if not isinstance(r, New)} for v in verdicts]


def _fits(present: set[Any], named: list[set[Any]]) -> bool:
    return not (any(map(present.isdisjoint, named)) or present.difference(*named))


def _has_no_new_link(chunk: Chunk, row: Row) -> bool:
    verdicts = (chunk.desk_of[name].verdicts[n] for name, numbers in row.links.items() for n in numbers)
    return not any(isinstance(getattr(verdict, "record", None), New) for verdict in verdicts)


def _candidates(chunk: Chunk, rows: Sequence[Row]) -> list[Any]:
    """The records that this run did not make, and whose every value is some row's."""
    keys = chunk.own.keys
    ours = db.rows_of(Alias).filter(
        entity=keys.entity.label, record=Cast(models.OuterRef("pk"), models.TextField())
    )
    records = db.rows_of(keys.entity.model).filter(**keys.scope_values()).order_by()
    for name, column in chunk.schema.columns.items():
        if isinstance(field := stored_as(column.field), TEXT + COMPARED):
            given = {row.values.get(name) for row in rows}
            records = records.filter(_among(name, given, is_text=isinstance(field, TEXT)))
    for name in _to_one(chunk):
        given = {pointer for row in rows for pointer in _pointers(chunk, row, name)}
        records = records.filter(_among(name, given, is_text=False))
    made = models.Exists(ours.filter(cause=chunk.job.run.cause))
    return list(records.filter(~made).values_list("pk", flat=True))


def _among(name: str, given: set[Any], *, is_text: bool) -> models.Q:
    values = [value for value in given if value is not None] + ([""] if is_text and None in given else [])
    among = models.Q(db.AnyOf(Trim(name) if is_text else models.F(name), db.array(values)))
    return among | models.Q(**{f"{name}__isnull": True}) if None in given else among


def _taken(chunk: Chunk, alike: dict[Row, list[Shelf]]) -> set[Any]:
    """The records that the fingerprints of equal rows lead to already."""
    counts: dict[str, int] = {}
    for row, found in alike.items():
        content = chunk.job.content(row)
        counts[content] = counts.get(content, sum(map(len, found))) + 1
    wanted = [fingerprint(chunk.job, c, n) for c, count in counts.items() for n in range(1, count + 1)]
    return {pk for _, pk, _ in chunk.own.finder.hits(wanted)} | chunk.job.foreseen.get((), set())


def _remember(chunk: Chunk, copies: dict[Row, Any]) -> None:
    if chunk.job.preview:
        chunk.job.foreseen.setdefault((), set()).update(copies.values())
    else:
        fingerprints = {row.fingerprint or "": pk for row, pk in copies.items()}
        aliases.add_fingerprints(chunk.own.keys, fingerprints, chunk.job.run.cause)

"""Rows with no key that are an exact copy of a record which no such row made, as in an export.

Importing one would only add a record that cannot be told from the stored one. So the row is taken
for it, writes nothing, and is remembered by its fingerprint from then on.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from django.db import models
from django.db.models.functions import Cast, Trim

from importer.pipeline.chunk import Chunk
from importer.pipeline.rows import Row
from importer.pipeline.survey import fingerprint
from importer.pipeline.twins import texts
from linking import aliases, db
from linking.matching import Doubt, New
from linking.models import Alias
from linking.values import stored_as

TEXT = (models.CharField, models.TextField)
COMPARED = (models.IntegerField, models.DecimalField, models.DateField)


def find_copies(chunk: Chunk, rows: Sequence[Row]) -> dict[Row, Any]:
    """A record stands for one row only, and must be equal in every field and link of the resource."""
    rows = [row for row in rows if row.values and _has_no_new_link(chunk, row)]
    names, shelves = tuple(chunk.schema.columns), defaultdict(list)
    finder = chunk.own.finder
    for pk in sorted(finder.fetch(_candidates(chunk, rows)) if rows else ()):
        if pk not in finder.found.hidden:
            shelves[texts(chunk.own.records[pk], names)].append(pk)
    alike = {row: pks for row in rows if shelves and (pks := shelves.get(texts(row.values, names)))}
    if not alike:
        return {}
    members = {name: chunk.read_members(r) for name, r in chunk.schema.relations.items() if r.many}
    taken, copies = _taken(chunk, alike), {}
    for row, pks in alike.items():
        pk = next((pk for pk in pks if pk not in taken and _has_links(chunk, members, pk, row)), None)
        if pk is not None:
            copies[row] = pk
            taken.add(pk)
    _remember(chunk, copies)
    return copies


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
    made = models.Exists(ours.filter(cause=chunk.job.run.cause))
    return list(records.filter(~made).values_list("pk", flat=True))


def _among(name: str, given: set[Any], *, is_text: bool) -> models.Q:
    values = [value for value in given if value is not None] + ([""] if is_text and None in given else [])
    among = models.Q(db.AnyOf(Trim(name) if is_text else models.F(name), db.array(values)))
    return among | models.Q(**{f"{name}__isnull": True}) if None in given else among


def _taken(chunk: Chunk, alike: dict[Row, list[Any]]) -> set[Any]:
    """The records that the fingerprints of equal rows lead to already."""
    counts: dict[str, int] = {}
    for row, pks in alike.items():
        content = chunk.job.content(row)
        counts[content] = counts.get(content, len(pks)) + 1
    wanted = [fingerprint(chunk.job, c, n) for c, count in counts.items() for n in range(1, count + 1)]
    return {pk for _, pk, _ in chunk.own.finder.hits(wanted)} | chunk.job.foreseen.get((), set())


def _has_links(chunk: Chunk, members: dict[str, dict[Any, set[Any]]], pk: Any, row: Row) -> bool:
    for name, relation in chunk.schema.relations.items():
        present = members[name].get(pk, set()) if relation.many else {chunk.own.records[pk][name]} - {None}
        verdicts = (chunk.desk_of[name].verdicts[number] for number in row.links.get(name, ()))
        choices: list[Collection[Any]] = [
            v.candidates if isinstance(v, Doubt) else [v.record] for v in verdicts
        ]
        named = [{chunk.pointer(relation, record) for record in records} for records in choices]
        if any(map(present.isdisjoint, named)) or present.difference(*named):
            return False
    return True


def _remember(chunk: Chunk, copies: dict[Row, Any]) -> None:
    if chunk.job.preview:
        chunk.job.foreseen.setdefault((), set()).update(copies.values())
    else:
        fingerprints = {row.fingerprint or "": pk for row, pk in copies.items()}
        aliases.add_fingerprints(chunk.own.keys, fingerprints, chunk.job.run.cause)

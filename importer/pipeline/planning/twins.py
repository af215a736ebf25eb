"""Rows that fit several records by their keys, but are an exact copy of one.

An export of namesakes is full of them. Taking such a row for its twin is no guess: it writes nothing.
Nor does an answer for other rows of that name send it elsewhere.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from importer.pipeline.chunk import Chunk
from importer.pipeline.rows import Row
from linking.keys import as_text
from linking.rules.matching import Match, New, Verdict
from linking.values import Values, is_blank


def find_twins(chunk: Chunk, doubtful: Sequence[tuple[Row, Verdict]]) -> dict[Row, Any]:
    """A row has a twin if there are no more equal records than there are rows like it."""
    contents = {row: chunk.job.content(row) for row, _ in doubtful}
    copies = Counter(contents.values())
    shelves: dict[Any, dict[tuple[str, ...], list[Any]]] = {}
    twins = {}
    for row, verdict in doubtful:
        names = _columns(chunk, row)
        if (verdict, names) not in shelves:
            shelves[verdict, names] = _by_values(chunk, verdict, names)
        alike = shelves[verdict, names].get(texts(row.values, names), ())
        equal = [pk for pk in alike if _has_links(chunk, pk, row)]
        is_answered_so = isinstance(verdict, Match) and equal == [verdict.record]
        if 0 < len(equal) <= copies[contents[row]] and not is_answered_so:
            twins[row] = min(equal)
    return twins


def _columns(chunk: Chunk, row: Row) -> tuple[str, ...]:
    in_file = chunk.job.inputs[row.file].source.columns
    return tuple(
        name for name in chunk.schema.columns if name in row.values or chunk.schema.column_of(name) in in_file
    )


def _by_values(chunk: Chunk, verdict: Verdict, names: tuple[str, ...]) -> dict[tuple[str, ...], list[Any]]:
    records = defaultdict(list)
    for pk in verdict.candidates:
        if not isinstance(pk, New) and pk not in chunk.own.finder.found.hidden:
            records[texts(chunk.own.records[pk], names)].append(pk)
    return records


def texts(values: Values, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple("" if is_blank(values.get(name)) else as_text(values[name]).strip() for name in names)


def _has_links(chunk: Chunk, pk: Any, row: Row) -> bool:
    in_file = chunk.job.inputs[row.file].source.columns
    for name, relation in chunk.schema.relations.items():
        if name not in row.links and chunk.schema.column_of(name) not in in_file:
            continue
        if relation.many:
            present = chunk.members[name].get(pk, set())
        else:
            present = {chunk.own.records[pk][name]} - {None}
        verdicts = [chunk.desk_of[name].verdicts[number] for number in row.links.get(name, ())]
        choices = [verdict.candidates for verdict in verdicts]
        if bool(present) != bool(choices):
            return False
        for records in choices:
            if present.isdisjoint(chunk.pointer(relation, record) for record in records):
                return False
    return True

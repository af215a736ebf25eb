"""The question about rows of one record that disagree. Every run asks it alike, and finds its answer."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from importer.pipeline.chunk import Chunk
from importer.pipeline.job import Job
from importer.pipeline.planning.folding import Draft
from importer.pipeline.rows import Row
from linking.keyset import digest
from linking.rules.matching import Cover, Record, Reference, Subject, strongest
from linking.models import Question
from linking.review import Ask
from linking.review.memory import About
from linking.survivorship import Conflict
from linking.values import Values


def ask_about_conflict(chunk: Chunk, draft: Draft, record: Record) -> Ask | None:
    """None if no row has a key to file the question under."""
    job, keys = chunk.job, chunk.own.keys
    keyed = [(strongest(row.reference), row) for row in draft.rows if row.reference]
    if not keyed:
        return None
    (key, value), row = min(keyed, key=lambda pair: pair[0])
    parts = keys.keys[key].fields
    detail: dict[str, Any] = {"fields": {c.field: _options(job, c) for c in draft.open}}
    content: Any = {name: sorted(o["id"] for o in options) for name, options in detail["fields"].items()}
    reference: Reference = tuple(value if n == key else None for n in range(len(keys.keys)))
    values = _given(row, parts)
    if chunk.schema.relations.keys() & values:
        # A linked record may not exist before the answer, so what the cells say stands in for its id.
        spelling = min(_spelling(job, other, parts) for (by, _), other in keyed if by == key)
        detail["name"] = " / ".join(in_words(job, row, parts).values())
        reference, values, content = (), {}, [job.run.scope, spelling, content]
    about = About(Subject(Cover.ROWS, reference), digest(json.dumps(content, sort_keys=True)))
    candidates = frozenset([record] if record in chunk.own.records else ())
    return Ask(keys, about, Question.Kind.CONFLICT, reference, values, candidates, detail=detail)


def donors_of(job: Job, draft: Draft, chosen: Mapping[str, str]) -> dict[str, Row]:
    """The rows that have the values which a person once chose."""
    return {
        conflict.field: rows[0]
        for conflict in draft.open
        for value, rows in conflict.options
        if _option_id(job, conflict.field, value) == chosen.get(conflict.field)
    }


def shown(job: Job, name: str, value: Any) -> str:
    """A row's value in words."""
    if name in job.schema.relations:
        return " / ".join(map(str, job.ledger_of(name).mentions[value[0]].values.values()))
    return str(value)


def in_words(job: Job, row: Row, names: Iterable[str]) -> dict[str, str]:
    return {name: shown(job, name, value) for name, value in _given(row, names).items()}


def _given(row: Row, names: Iterable[str]) -> Values:
    given = row.values | row.links
    return {name: given[name] for name in names if given.get(name) not in (None, ())}


def _spelling(job: Job, row: Row, names: Sequence[str]) -> list[str]:
    return [_option_id(job, name, value) for name, value in _given(row, names).items()]


def _options(job: Job, conflict: Conflict) -> list[dict[str, Any]]:
    return [
        {
            "id": _option_id(job, conflict.field, value),
            "value": shown(job, conflict.field, value),
            "rows": [[job.inputs[row.file].source.name, row.number] for row in rows[:100]],
        }
        for value, rows in conflict.options
    ]


def _option_id(job: Job, name: str, value: Any) -> str:
    if name in job.schema.relations:
        return digest(job.ledger_of(name).identity(value[0]))
    return digest(json.dumps(job.comparable(name, value), default=str))

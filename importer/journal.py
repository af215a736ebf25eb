"""The journal: what each row changed. Undo and provenance read it."""

import json
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from datetime import datetime
from operator import itemgetter
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from importer.models import JournalPage, Run
from linking import db
from linking.entities import Entity
from linking.values import PLAIN, AnyField, Values, dump, get_field, load

PAGE = 500

Page = tuple[Any, ...]
"""A ``JournalPage``, ready to be saved."""

Origin = tuple[int, int]
"""A file's position in its run, and a row's number."""

PARTS = """
WITH given (run, entity, size) AS (VALUES (%s::bigint, %s, %s::int)),
pages AS NOT MATERIALIZED (
    SELECT page.id, records, run_id = given.run AS is_own
    FROM given JOIN importer_journalpage AS page USING (entity) JOIN importer_run ON importer_run.id = run_id
    WHERE run_id = given.run OR undone_at IS NULL
), mentions AS (
    SELECT record COLLATE "C", array_agg(id) AS pages, min(ARRAY[id, place]) FILTER (WHERE is_own) AS first
    FROM pages, jsonb_array_elements_text(records) WITH ORDINALITY AS listed (record, place)
    WHERE id >= (SELECT min(id) FROM pages WHERE is_own) GROUP BY 1
), parted AS (
    SELECT record, pages, (row_number() OVER (ORDER BY first) - 1) / size AS part
    FROM mentions, given WHERE first IS NOT NULL
)
SELECT json_agg(DISTINCT record)::text, array_agg(DISTINCT page) FROM parted, unnest(pages) AS page
GROUP BY part ORDER BY part DESC
"""


class Change(NamedTuple):
    """One record's change in one chunk.

    For a to-many field, ``after`` lists the ids that were added, and ``before`` the through rows that
    were removed. Read from the journal, values are still JSON: see ``linking.values.load``.
    """

    record: Any
    origin: Origin
    after: Values
    before: Values | None  # None: the record was created
    donors: Mapping[str, Origin]  # for the fields and to-many values that another row gave
    link: str


class Entry(NamedTuple):
    run: int
    entity: str
    at: datetime
    change: Change


class Part(NamedTuple):
    """Some of a run's records, and the pages on which it or a later run mentions them."""

    packed: str  # as JSON, the ids take a sixth of the memory
    pages: list[int]

    @property
    def records(self) -> list[str]:
        return list(json.loads(self.packed))


def member_name(field: str, pointer: Any) -> str:
    """Stands for one value of a to-many field among a change's ``donors``."""
    return f"{field}:{pointer}"


def to_pages(run: Run, entity: Entity, changes: Iterable[Change]) -> Iterator[Page]:
    shapes: dict[tuple[Any, ...], list[Change]] = defaultdict(list)
    for change in changes:
        shapes[change.before is None, change.link, *change.after].append(change)
    now = timezone.now()
    for (created, link, *names), alike in shapes.items():
        for n in range(0, len(alike), PAGE):
            records, entries = _page(entity, names, alike[n : n + PAGE])
            yield run.pk, entity.label, created, link, json.dumps(names), records, entries, now


def save(rows: Collection[Page]) -> None:
    columns = ("run_id", "entity", "created", "link", "fields", "records", "entries", "written_at")
    if rows:
        db.copy(JournalPage._meta.db_table, columns, rows)


def _page(entity: Entity, names: list[str], changes: list[Change]) -> tuple[str, str]:
    """The entries are stored column by column, which is quicker to write and packs better."""
    entries: dict[str, Any] = {
        "files": [change.origin[0] for change in changes],
        "rows": [change.origin[1] for change in changes],
        "after": _columns(entity, names, [change.after for change in changes]),
        "donors": {n: dict(change.donors) for n, change in enumerate(changes) if change.donors},
    }
    if changes[0].before is not None:
        entries["before"] = _columns(entity, names, [change.before or {} for change in changes])
    return json.dumps([str(change.record) for change in changes]), json.dumps(entries, default=str)


def _columns(entity: Entity, names: list[str], records: list[Values]) -> list[list[Any]]:
    return [_column(entity, name, list(map(itemgetter(name), records))) for name in names]


def _column(entity: Entity, name: str, values: list[Any]) -> list[Any]:
    field = get_field(entity.model, name)
    if field.many_to_many or PLAIN.issuperset(map(type, values)):
        return values
    return [dump(field, value) for value in values]


def creations(run: Run, entity: Entity) -> models.QuerySet[JournalPage]:
    """The pages of the records that the run has created."""
    return db.rows_of(JournalPage).filter(run=run, entity=entity.label, created=True)


def divide(run: Run, label: str, size: int) -> list[Part]:
    """The records of one entity that a run wrote, in parts of ``size``, the latest first."""
    return [Part(*row) for row in db.execute(PARTS, [run.pk, label, size])]


def entries_of(page: JournalPage, records: Container[str]) -> Iterator[Entry]:
    data = json.loads(page.entries)
    for n, record in enumerate(page.records):
        if record not in records:
            continue
        after, before = (
            {name: column[n] for name, column in zip(page.fields, data[side], strict=True)}
            if side in data
            else None
            for side in ("after", "before")
        )
        donors = {name: (file, row) for name, (file, row) in data["donors"].get(str(n), {}).items()}
        change = Change(record, (data["files"][n], data["rows"][n]), after or {}, before, donors, page.link)
        yield Entry(page.run_id, page.entity, page.written_at, change)


def holds(field: AnyField, value: Any, written: Any) -> bool:
    """Whether a field's present value is the one that the journal has."""
    if field.get_internal_type() == "DateField" and isinstance(written, str):
        written = written[:10]  # ``default=timezone.now`` gives a date field a time
    try:
        return bool(value == load(field, written) or dump(field, value) == written)
    except ValidationError:  # the field has another type by now
        return False


def history(model: type[models.Model], pk: Any) -> list[Entry]:
    """What the runs that still stand did to one record, oldest first."""
    label = Entity(model).label
    pages = db.rows_of(JournalPage).filter(entity=label, records__contains=[str(pk)], run__undone_at=None)
    return [entry for page in pages.order_by("pk") for entry in entries_of(page, {str(pk)})]

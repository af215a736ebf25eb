"""The journal: what each row changed. Undo and provenance read it."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from operator import itemgetter
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import QuerySet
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


def read(pages: QuerySet[JournalPage]) -> Iterator[Entry]:
    for page in pages.iterator(chunk_size=20):
        yield from entries_of(page)


def entries_of(page: JournalPage) -> Iterator[Entry]:
    data = json.loads(page.entries)
    for n, record in enumerate(page.records):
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
    return [entry for entry in read(pages.order_by("pk")) if entry.change.record == str(pk)]

"""What a written chunk leaves beside the records: journal, index entries, aliases and pairs."""

from collections.abc import Iterator
from typing import Any

from importer.pipeline.chunk import Chunk
from importer.pipeline.desk import Desk, Touch
from importer.pipeline.rows import NOTHING
from linking import aliases, db, index
from linking.history import journal
from linking.models import Alias
from linking.pairs import note_pairs
from linking.review.memory import note_created


class Traces:
    """Working them out takes no query, if the chunk knows exactly what it has stored."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk
        self.pages: list[journal.Page] = []
        self.entries: list[tuple[str, ...]] = []
        for desk in chunk.desks.values():
            if chunk.ways.exact:  # else the triggers have queued the records
                created = {pk: touch.values for pk, touch in desk.touched.items() if touch.created}
                self.entries += index.entry_rows(desk.entity, created)
            elif desk.touched:
                _read_back(desk)
            self.pages += journal.to_pages(chunk.job.run.cause, desk.entity, _changes(desk))

    def save(self) -> None:
        journal.save(self.pages)
        index.save_entries(self.entries)
        for desk in self.chunk.desks.values():
            _rekey(self.chunk, desk)
            note_created(desk.made.items())
            note_pairs(desk.keys, desk.settlement.pairs, desk.made)
        _remember_keyless(self.chunk)


def _read_back(desk: Desk) -> None:
    """``save()``, a signal or the database may have stored something else than was planned."""
    names = [field.name for field in desk.entity.model._meta.concrete_fields if not field.generated]
    records = db.having(db.rows_of(desk.entity.model).order_by(), "pk", desk.touched)
    for *row, pk in records.values_list(*names, "pk"):
        touch, now = desk.touched[pk], dict(zip(names, row, strict=True))
        to_many = {name: v for name, v in touch.values.items() if desk.entity.get_field(name).many_to_many}
        if not touch.created:
            now = {name: value for name, value in now.items() if value != desk.records[pk].get(name, value)}
        touch.values = now | to_many


def _changes(desk: Desk) -> Iterator[journal.Change]:
    for pk, touch in desk.touched.items():
        if touch.values:
            donors = {name: row.origin for name, row in touch.donors.items()} if touch.donors else NOTHING
            before = None if touch.created else _before(desk, pk, touch)
            yield journal.Change(pk, touch.row.origin, touch.values, before, donors, touch.link)


def _before(desk: Desk, pk: Any, touch: Touch) -> dict[str, Any]:
    stored = desk.records[pk]
    return {name: stored[name] if name in stored else touch.removed.get(name, []) for name in touch.values}


def _rekey(chunk: Chunk, desk: Desk) -> None:
    entity = desk.entity
    if not entity.keys:
        return
    now = {
        pk: desk.current(pk)
        for pk, touch in desk.touched.items()
        if not touch.created and not touch.values.keys().isdisjoint(entity.key_fields)
    }
    if now and chunk.ways.exact:
        index.replace_entries(entity, now, now)
    kind, cause = Alias.Kind.RENAME, chunk.job.run.cause
    lost = (
        a
        for pk, new in now.items()
        for a in aliases.lost_values(entity, pk, desk.records[pk], new, kind=kind, cause=cause)
    )
    db.rows_of(Alias).bulk_create(lost, batch_size=1000)


def _remember_keyless(chunk: Chunk) -> None:
    own, cause = chunk.own, chunk.job.run.cause
    created = (unit for unit in chunk.units if unit.outcome == "created" and unit.rows[0].fingerprint)
    fingerprints = {unit.rows[0].fingerprint or "": own.made[unit.record] for unit in created}
    aliases.add_fingerprints(own.keys, fingerprints, cause)

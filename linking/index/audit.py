"""Comparing the index with the tables, for ``reindex --check``."""

from collections import Counter
from collections.abc import Iterator

from linking import db
from linking.entities import Entity
from linking.index import entries
from linking.index.sync import queue, sync
from linking.models import KeyEntry


def drift(entity: Entity) -> int:
    """How many entries are missing or wrong, once the queue is worked off. The caller holds the lock."""
    sync(entity)
    stored = db.rows_of(KeyEntry).filter(entity=entity.label)
    wrong: Counter[str] = Counter()
    seen = 0
    for batch in entries.read_all(entity):
        rows = db.having(stored, "record", map(str, batch)).values_list("record", "key", "digest")
        found = {(record, key, value.hex) for record, key, value in rows}
        differing = found.symmetric_difference(entries.entries_for(entity, batch))
        wrong.update(record for record, _ in {entry[:2] for entry in differing})
        seen += len(found)
    if seen != stored.count():
        wrong.update(_orphans(entity))
    # The site goes on writing meanwhile, and what it has queued is not wrong.
    queued = entries.canonical(entity, queue(entity))
    return sum(count for record, count in wrong.items() if record not in queued)


def _orphans(entity: Entity) -> Iterator[str]:
    """The id in each entry whose record is gone."""
    stored = db.rows_of(KeyEntry).filter(entity=entity.label)
    rest = ids = stored.order_by("record").values_list("record", flat=True)
    while batch := list(rest[: entries.BATCH]):
        yield from db.having(ids, "record", entries.missing(entity, batch))
        rest = ids.filter(record__gt=batch[-1])

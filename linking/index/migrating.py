"""What ``migrate`` does last: it installs the triggers, and indexes the rows that are there."""

from functools import partial
from typing import Any

from linking import db, lock
from linking.entities import Entity, registry
from linking.index import catalogue, triggers
from linking.index.digests import update_digests
from linking.index.entries import update
from linking.models import (
    Change,
    DigestKey,
    IndexState,
    KeyEntry,
)


def after_migrate(using: str, **_: Any) -> None:
    if using != db.alias() or db.connection().vendor != "postgresql":
        return
    if not catalogue.columns(Change):
        triggers.remove_all()
        return
    entities = [entity for entity in registry.values() if entity.keys]
    ready = list(filter(_is_ready, entities))
    with lock.heeding_sites_timeout():
        lock.write("migrate", partial(triggers.remove_others, entities))
        lock.write("migrate", partial(_clear_others, ready))
        if catalogue.columns(DigestKey):
            lock.write("migrate", update_digests)
        for entity in ready:
            update(entity)


def _is_ready(entity: Entity) -> bool:
    return catalogue.is_migrated(entity) and not catalogue.obstacle(entity, catalogue.tables(entity))


def _clear_others(entities: list[Entity]) -> None:
    for model in (IndexState, KeyEntry, Change):
        db.rows_of(model).exclude(entity__in=[entity.label for entity in entities]).delete()

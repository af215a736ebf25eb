"""What ``migrate`` does for the index: it installs the triggers and indexes the rows that are there."""

from typing import Any

from linking import db, lock
from linking.entities import Entity, registry
from linking.index import triggers
from linking.index.sync import sync
from linking.models import Change, IndexState, KeyEntry


def after_migrate(using: str, **_: Any) -> None:
    if using != db.alias() or db.connection().vendor != "postgresql":
        return
    if not _columns(db.quote(Change._meta.db_table)):
        triggers.remove_all()
        return
    lock.write("migrate", _install)


def _install() -> None:
    entities = [entity for entity in registry.values() if entity.keys]
    ready = [entity for entity in entities if _is_migrated(entity)]
    triggers.install_function()
    triggers.remove_others(entities)
    for model in (IndexState, KeyEntry, Change):
        db.rows_of(model).exclude(entity__in=[entity.label for entity in ready]).delete()
    for entity in ready:
        sync(entity)


def _is_migrated(entity: Entity) -> bool:
    """False while the database is behind the model, as after migrating only some apps."""
    fields = [entity.get_field(name) for name in ("pk", *entity.key_fields)]
    return all(field.column in _columns(db.quote(field.model._meta.db_table)) for field in fields)


def _columns(table: str) -> set[str]:
    return {
        name
        for (name,) in db.execute(
            "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s)", [table]
        )
    }

"""What PostgreSQL's catalogue says about the tables that hold an entity's records."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import Model

from linking import db
from linking.entities import Entity
from linking.keyset import digest
from linking.messages import msg
from linking.relations import lineage

# A catalogue row's xmin changes whenever its column or trigger is altered. That tells of what no
# trigger sees: a column rewritten by ALTER TABLE, or a load while the triggers were disabled.
TABLES = """
SELECT label, id::regclass::text, id_column, id <> root,
    (SELECT relkind IN ('r', 'p') FROM pg_class WHERE oid = id), row_security_active(id),
    (SELECT count(*) > 0 FROM pg_trigger WHERE tgrelid = id AND NOT tgisinternal
     AND tgfoid IS DISTINCT FROM to_regproc('linking_queue')),
    concat(
        (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = to_regclass('linking_change')),
        ARRAY(SELECT (attname, attnum, atttypid, atttypmod, xmin) FROM pg_attribute
              WHERE attrelid = id AND attname = ANY(columns) ORDER BY attname),
        ARRAY(SELECT (oid, tgenabled, xmin) FROM pg_trigger
              WHERE tgrelid = id AND starts_with(tgname, prefix) ORDER BY tgname)
    ) {more}
FROM (
    SELECT * FROM json_to_recordset(%s::json)
        AS one (label text, name text, id_column text, prefix text, columns name[])
    LIMIT %s  -- or the planner expects so many that it may compile the query
) AS given, to_regclass(name) AS root,
    unnest(ARRAY(SELECT root UNION SELECT relid FROM pg_partition_tree(root))) AS id
WHERE root IS NOT NULL ORDER BY id
"""
HAS_QUEUE = "(SELECT true FROM linking_change WHERE entity = label ORDER BY entity, statement LIMIT 1)"
INDEX_STATE = f", (SELECT signature FROM linking_indexstate WHERE entity = label), {HAS_QUEUE}"


class DatabaseTable(NamedTuple):
    entity: str
    name: str  # quoted
    id_column: str
    is_partition: bool
    takes_triggers: bool
    hides_rows: bool
    has_site_triggers: bool
    version: str
    # These two are the entity's, and are read only ``with_state``:
    signature: str | None = None  # that its index entries were made with
    has_queue: bool | None = None


def tables(*entities: Entity, with_state: bool = False) -> list[DatabaseTable]:
    """Those that exist, with their partitions. It takes one query."""
    given = [
        {
            "label": entity.label,
            "name": db.quote(model._meta.db_table),
            "id_column": model._meta.pk.column,
            "prefix": trigger_prefix(entity),
            "columns": [model._meta.pk.column, *key_columns(entity)],
        }
        for entity in entities
        for model in lineage(entity.model)
    ]
    query = TABLES.format(more=INDEX_STATE if with_state else "")
    return [DatabaseTable(*row) for row in db.execute(query, [json.dumps(given), len(given)])]


def has_queue(labels: Iterable[str]) -> bool:
    """Whether a change to one of these entities waits to be indexed."""
    return bool(
        db.execute(f"SELECT 1 FROM unnest(%s::text[]) AS label WHERE {HAS_QUEUE}", [db.array(labels)])
    )


def key_columns(entity: Entity) -> list[str]:
    """Those whose changes matter to the index. A trigger cannot read a virtual one, so then all do."""
    fields = [entity.get_field(name) for name in entity.key_fields]
    is_virtual = any(not getattr(field, "db_persist", True) for field in fields)
    return [str(field.column) for field in (entity.model._meta.concrete_fields if is_virtual else fields)]


def trigger_prefix(entity: Entity) -> str:
    return f"linking_{digest(entity.label)[:12]}_"


def obstacle(entity: Entity, found: list[DatabaseTable]) -> str | None:
    """Why this connection cannot keep the entity's index, if it cannot."""
    label = entity.model._meta.label
    for table in found:
        if not table.takes_triggers:
            return msg(
                "%(model)s cannot have keys: %(table)s is a view or a foreign table, "
                "whose changes cannot be followed. Register a model of the table behind it.",
                model=label,
                table=table.name,
            )
        if table.hides_rows and not table.is_partition:
            return msg(
                "%(model)s cannot be indexed by this database role: row-level security may hide rows of "
                "%(table)s from it. Use the table's owner or a role with BYPASSRLS.",
                model=label,
                table=table.name,
            )
    return None


def is_migrated(entity: Entity) -> bool:
    """False while the database is behind the model, as after migrating only some apps."""
    fields = [entity.get_field(name) for name in ("pk", *entity.key_fields)]
    return all(field.column in columns(field.model) for field in fields)


def columns(model: type[Model]) -> set[str]:
    """Empty if the model's table does not exist."""
    query = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s)"
    return {name for (name,) in db.execute(query, [db.quote(model._meta.db_table)])}

"""What PostgreSQL's catalogue says about the tables that hold an entity's records."""

from typing import NamedTuple

from django.db.models import Model

from linking import db
from linking.entities import Entity
from linking.keyset import digest

# A catalogue row's xmin changes whenever its column or trigger is altered. That tells of what no
# trigger sees: a column rewritten by ALTER TABLE, or a load while the triggers were disabled.
TABLES = """
SELECT id::regclass::text, id_column, id <> root,
    (SELECT relkind IN ('r', 'p') FROM pg_class WHERE oid = id), row_security_active(id), concat(
        (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = to_regclass('linking_change')),
        ARRAY(SELECT (attname, attnum, atttypid, atttypmod, xmin) FROM pg_attribute
              WHERE attrelid = id AND attname = ANY(%s::name[]) ORDER BY attname),
        ARRAY(SELECT (oid, tgenabled, xmin) FROM pg_trigger
              WHERE tgrelid = id AND starts_with(tgname, %s) ORDER BY tgname)
    )
FROM unnest(%s::text[], %s::text[]) AS given (name, id_column), to_regclass(name) AS root,
    unnest(ARRAY(SELECT root UNION SELECT relid FROM pg_partition_tree(root))) AS id
WHERE root IS NOT NULL ORDER BY id
"""


class Table(NamedTuple):
    name: str  # quoted
    id_column: str
    is_partition: bool
    takes_triggers: bool
    hides_rows: bool
    version: str


def models_of(entity: Entity) -> list[type[Model]]:
    """A multi-table model keeps some of its fields in its parents' tables."""
    lineage = (entity.model, *entity.model._meta.get_parent_list())
    return [model for model in lineage if not model._meta.proxy]


def tables(entity: Entity) -> list[Table]:
    """Those that exist, with their partitions."""
    metas = [model._meta for model in models_of(entity)]
    names, ids = [db.quote(meta.db_table) for meta in metas], [meta.pk.column for meta in metas]
    columns = [*ids, *(entity.get_field(name).column for name in entity.key_fields)]
    parameters = [db.array(columns), trigger_prefix(entity), db.array(names), db.array(ids)]
    return [Table(*row) for row in db.execute(TABLES, parameters)]


def trigger_prefix(entity: Entity) -> str:
    return f"linking_{digest(entity.label)[:12]}_"


def obstacle(entity: Entity, found: list[Table]) -> str | None:
    """Why this connection cannot keep the entity's index, if it cannot."""
    label = entity.model._meta.label
    for table in found:
        if not table.takes_triggers:
            return (
                f"{label} cannot have keys: {table.name} is a view or a foreign table, "
                "whose changes cannot be followed. Register a model of the table behind it."
            )
        if table.hides_rows and not table.is_partition:
            return (
                f"{label} cannot be indexed by this database role: row-level security may hide rows of "
                f"{table.name} from it. Use the table's owner or a role with BYPASSRLS."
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

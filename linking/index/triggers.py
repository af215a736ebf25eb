"""The triggers that queue changed rows. They see ``update()``, ``bulk_create()`` and plain SQL alike.

A trigger must never break its table's writes. So the function names no column (one may be renamed),
queues by model label (table OIDs change on restore), runs as its owner (other roles have no rights
on the queue), and does nothing once the queue is gone.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from linking import db
from linking.entities import Entity
from linking.keyset import digest

FUNCTION = """
CREATE OR REPLACE FUNCTION {schema}.linking_queue() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    label text := TG_ARGV[0];
    id_column name;
BEGIN
    IF current_setting('linking.keyed', true) = label
        OR to_regclass($q${schema}.linking_change$q$) IS NULL THEN
        RETURN NULL;
    END IF;
    IF TG_OP = 'TRUNCATE' THEN
        DELETE FROM {schema}.linking_keyentry WHERE entity = label;
        DELETE FROM {schema}.linking_alias WHERE entity = label;
        DELETE FROM {schema}.linking_mergedid WHERE entity = label;
        DELETE FROM {schema}.linking_answer WHERE entity = label;
        DELETE FROM {schema}.linking_pair WHERE entity = label;
        DELETE FROM {schema}.linking_storedsuggestion WHERE scan_id = label;
        DELETE FROM {schema}.linking_scan WHERE entity = label;
        UPDATE {schema}.linking_question SET state = 'settled'
            WHERE entity = label AND state = 'open' AND candidates <> '[]';
        RETURN NULL;
    END IF;
    SELECT attname INTO id_column
        FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
        WHERE indrelid = TG_RELID AND indisprimary;
    IF id_column IS NULL THEN
        DELETE FROM {schema}.linking_indexstate WHERE entity = label;
        RETURN NULL;
    END IF;
    EXECUTE format(
        $q$INSERT INTO {schema}.linking_change (entity, record) $q$ || CASE TG_OP
            WHEN 'INSERT' THEN 'SELECT $1, %1$I::text FROM new_rows'
            WHEN 'DELETE' THEN 'SELECT $1, %1$I::text FROM old_rows'
            ELSE 'SELECT $1, %1$I::text FROM old_rows UNION SELECT $1, %1$I::text FROM new_rows'
        END, id_column) USING label;
    RETURN NULL;
END
$body$
"""

EVENTS = {
    "INSERT": "REFERENCING NEW TABLE AS new_rows",
    "UPDATE": "REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows",
    "DELETE": "REFERENCING OLD TABLE AS old_rows",
    "TRUNCATE": "",
}

OURS = "tgfoid = to_regproc('linking_queue')"


def tables(entity: Entity) -> list[str]:
    """Quoted. A multi-table model keeps some of its fields in its parents' tables."""
    return [db.quote(model._meta.db_table) for model in (entity.model, *entity.model._meta.get_parent_list())]


def names(entity: Entity) -> dict[str, str]:
    return {event: f"linking_{digest(entity.label)[:12]}_{event.lower()}" for event in EVENTS}


def install_function() -> None:
    [(schema,)] = db.execute(
        "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = 'linking_change'::regclass"
    )
    source = FUNCTION.format(schema=schema)
    # Only the function's owner may replace it, so leave it alone where it is up to date.
    if db.execute("SELECT prosrc FROM pg_proc WHERE oid = to_regproc('linking_queue')") != [
        (source.split("$body$")[1],)
    ]:
        db.execute(source)
        db.execute("REVOKE ALL ON FUNCTION linking_queue() FROM PUBLIC")


def installed(entity: Entity) -> bool:
    [(count,)] = db.execute(
        f"SELECT count(*) FROM pg_trigger WHERE {OURS}"
        " AND tgname = ANY(%s) AND tgrelid = ANY(%s::regclass[])",
        [list(names(entity).values()), db.array(tables(entity))],
    )
    return bool(count == len(EVENTS) * len(tables(entity)))


def install(entity: Entity) -> None:
    for table in tables(entity):
        for event, name in names(entity).items():
            db.execute(
                f"CREATE OR REPLACE TRIGGER {name} AFTER {event} ON {table} {EVENTS[event]}"
                f" FOR EACH STATEMENT EXECUTE FUNCTION linking_queue('{entity.label}')"
            )


def remove_others(entities: Iterable[Entity]) -> None:
    """Drop the triggers of models that are entities no longer."""
    wanted = [name for entity in entities for name in names(entity).values()]
    query = (
        f"SELECT tgname, tgrelid::regclass::text FROM pg_trigger WHERE {OURS} AND tgname <> ALL(%s::name[])"
    )
    for name, table in db.execute(query, [db.array(wanted)]):
        db.execute(f"DROP TRIGGER {db.quote(name)} ON {table}")


def remove_all() -> None:
    db.execute("DROP FUNCTION IF EXISTS linking_queue() CASCADE")


def has_other_triggers(entity: Entity) -> bool:
    """Whether the site's own triggers may change what is written to the entity's table."""
    query = (
        "SELECT 1 FROM pg_trigger WHERE tgrelid = ANY(%s::regclass[]) AND NOT tgisinternal"
        " AND tgfoid IS DISTINCT FROM to_regproc('linking_queue') LIMIT 1"
    )
    return bool(db.execute(query, [db.array(tables(entity))]))


@contextmanager
def keyed_by_caller(entity: Entity) -> Iterator[None]:
    """Queue nothing for this entity meanwhile: the caller writes the index entries itself.

    Use it inside a transaction or savepoint, whose rollback ends it after an error.
    """
    db.execute("SELECT set_config('linking.keyed', %s, true)", [entity.label])
    yield
    db.execute("SELECT set_config('linking.keyed', '', true)")

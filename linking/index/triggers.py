"""The triggers that queue changed rows. They see ``update()``, ``bulk_create()`` and plain SQL alike.

The site's writes must succeed whatever happens. So the function reads no column that it has not just
looked up (one may be renamed), queues by model label (table OIDs change on restore), uses no sequence
(a restore may set it back), runs as its owner (other roles have no rights on the queue), and does
nothing once the queue is gone.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from linking import db, lock
from linking.conf import setting
from linking.entities import Entity
from linking.index import catalogue
from linking.messages import msg

MOMENT = 0.1  # seconds

# What leads to the records of an emptied table, whose ids may be used again.
FORGET = """
DELETE FROM {schema}linking_keyentry WHERE entity = {label};
DELETE FROM {schema}linking_alias WHERE entity = {label};
DELETE FROM {schema}linking_binding WHERE entity = {label};
DELETE FROM {schema}linking_passedover WHERE entity = {label};
DELETE FROM {schema}linking_mergedid WHERE entity = {label};
DELETE FROM {schema}linking_answer WHERE entity = {label};
DELETE FROM {schema}linking_pair WHERE entity = {label};
DELETE FROM {schema}linking_storedsuggestion WHERE scan_id = {label};
DELETE FROM {schema}linking_scan WHERE entity = {label};
UPDATE {schema}linking_question SET state = 'settled'
    WHERE entity = {label} AND state = 'open' AND candidates <> '[]';
"""

FUNCTION = """
CREATE OR REPLACE FUNCTION {schema}linking_queue() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET DateStyle = ISO AS $body$
DECLARE
    label text := TG_ARGV[0];
    id_column name := TG_ARGV[1];
    is_partition boolean := TG_ARGV[2];
BEGIN
    IF current_setting('linking.keyed', true) = label
        OR to_regclass($q${schema}linking_change$q$) IS NULL THEN
        RETURN NULL;
    ELSIF TG_OP = 'TRUNCATE' THEN
        BEGIN
            IF is_partition THEN
                DELETE FROM {schema}linking_indexstate WHERE entity = label;
            ELSE
                {forget}
            END IF;
        EXCEPTION WHEN undefined_table THEN  -- the app's tables are being removed
        END;
    -- Without that column the index is out of date anyway, and will be built again.
    ELSIF EXISTS (SELECT FROM pg_attribute WHERE attrelid = TG_RELID AND attname = id_column) THEN
        EXECUTE format(
            $q$INSERT INTO {schema}linking_change (entity, statement, position, record)
            SELECT $1, $2, row_number() OVER (), concat(id) FROM ($q$ || CASE TG_OP
                WHEN 'INSERT' THEN 'SELECT %1$I FROM new_rows'
                WHEN 'DELETE' THEN 'SELECT %1$I FROM old_rows'
                ELSE 'SELECT %1$I FROM old_rows UNION SELECT %1$I FROM new_rows'
            END || ') AS changed (id) WHERE id IS NOT NULL', id_column
        ) USING label, gen_random_uuid();
    END IF;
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

OURS = """
SELECT tgname, tgrelid::regclass::text, tgargs, tgenabled FROM pg_trigger
WHERE tgfoid = to_regproc('linking_queue')
"""


def install(entity: Entity) -> None:
    """Changes only what is not as it should be, so that a role that owns nothing may call it."""
    _install_function()
    wanted = {(name, t.name): (event, t) for t in catalogue.tables(entity) for name, event in _names(entity)}
    there = {(name, table): (arguments, mode) for name, table, arguments, mode in db.execute(OURS)}
    changes = [
        (left, _drop(name, left))
        for name, left in there.keys() - wanted.keys()
        if name in dict(_names(entity))  # on a table that was renamed away, or a detached partition
    ]
    for (name, place), (event, table) in wanted.items():
        arguments = [entity.label, table.id_column, str(table.is_partition)]
        stored = "".join(f"{argument}\0" for argument in arguments).encode()
        # ENABLE TRIGGER ALL, with which a restore ends, leaves the ordinary mode. That will do.
        if there.get((name, place)) not in ((stored, "A"), (stored, "O")):
            changes += [(place, statement) for statement in _create(name, place, event, arguments)]
    _alter(changes)


def remove_others(entities: Iterable[Entity]) -> None:
    """Drop the triggers of models that are entities no longer."""
    wanted = {name for entity in entities for name, _ in _names(entity)}
    _alter([(table, _drop(name, table)) for name, table, *_ in db.execute(OURS) if name not in wanted])


def remove_all() -> None:
    db.execute("DROP FUNCTION IF EXISTS linking_queue() CASCADE")


def has_other_triggers(entity: Entity) -> bool:
    """Whether the site's own triggers may change what is written to the entity's table."""
    query = (
        "SELECT 1 FROM pg_trigger WHERE tgrelid = ANY(%s::regclass[]) AND NOT tgisinternal"
        " AND tgfoid IS DISTINCT FROM to_regproc('linking_queue') LIMIT 1"
    )
    return bool(db.execute(query, [db.array(table.name for table in catalogue.tables(entity))]))


@contextmanager
def keyed_by_caller(entity: Entity) -> Iterator[None]:
    """Queue nothing for this entity meanwhile: the caller writes the index entries itself.

    Use it inside a transaction or savepoint, whose rollback ends it after an error.
    """
    db.execute("SELECT set_config('linking.keyed', %s, true)", [entity.label])
    yield
    db.execute("SELECT set_config('linking.keyed', '', true)")


def _names(entity: Entity) -> list[tuple[str, str]]:
    """Each trigger's name and event."""
    return [(catalogue.trigger_prefix(entity) + event.lower(), event) for event in EVENTS]


def _install_function() -> None:
    [(schema,)] = db.execute(
        "SELECT relnamespace::regnamespace || '.' FROM pg_class WHERE oid = 'linking_change'::regclass"
    )
    source = FUNCTION.format(schema=schema, forget=FORGET.format(schema=schema, label="label"))
    stored = db.execute("SELECT prosrc FROM pg_proc WHERE oid = to_regproc('linking_queue')")
    if stored != [(source.split("$body$")[1],)]:
        db.execute(source)
        db.execute("REVOKE ALL ON FUNCTION linking_queue() FROM PUBLIC")


def _create(name: str, table: str, event: str, arguments: list[str]) -> Iterator[str]:
    literals = ", ".join("'" + argument.replace("'", "''") + "'" for argument in arguments)
    yield (
        f"CREATE OR REPLACE TRIGGER {name} AFTER {event} ON {table} {EVENTS[event]}"
        f" FOR EACH STATEMENT EXECUTE FUNCTION linking_queue({literals})"
    )
    # Also under session_replication_role = replica, which loaders set to skip foreign keys.
    yield f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}"


def _drop(name: str, table: str) -> str:
    return f"DROP TRIGGER {db.quote(name)} ON {table}"


def _alter(changes: list[tuple[str, str]]) -> None:
    """Run each table's statements. While one waits for its table, the site's writes queue behind it.

    So it waits only for a moment, lets them pass, and tries again until ``LINKING_LOCK_TIMEOUT``.
    """
    if not changes:
        return
    tables = ", ".join(dict.fromkeys(table for table, _ in changes))
    deadline = time.monotonic() + setting("LOCK_TIMEOUT")
    # Holds up no writer, and its wait is long enough to make an autovacuum give way.
    db.execute(f"LOCK TABLE {tables} IN SHARE UPDATE EXCLUSIVE MODE")
    while not lock.within(MOMENT, *(statement for _, statement in changes)):
        if time.monotonic() > deadline:
            raise lock.busy(msg("another transaction to end, which uses %(tables)s", tables=tables))
        time.sleep(4 * MOMENT)

"""The triggers that queue changed rows. They see ``update()``, ``bulk_create()`` and plain SQL alike.

The site's writes must succeed whatever happens. So the function reads no column that it has not just
looked up (one may be renamed), queues by model label (table OIDs change on restore), uses no sequence
(a restore may set it back), runs as its owner (other roles have no rights on the queue), and does
nothing once the queue is gone.

A record is queued once. A unique index would make the site wait for whoever works the queue off, so the
function instead locks the record's row in the queue, which keeps it there until this write can be seen. It
adds a row if there is none to lock at once, and under an older snapshot, where locking a deleted one fails.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext

from django.db import connections, transaction

from linking import db, lock
from linking.entities import Entity
from linking.index import catalogue
from linking.messages import msg

MOMENT = 0.1  # seconds

# The tables, with their column for the entity, that lead to a model's records. Ids may be used again.
ENTITY_COLUMNS = {
    "linking_storedsuggestion": "scan_id",
    **dict.fromkeys(("linking_keyentry", "linking_alias", "linking_binding", "linking_passedover"), "entity"),
    **dict.fromkeys(("linking_mergedid", "linking_answer", "linking_pair", "linking_scan"), "entity"),
}

FUNCTION = """
CREATE OR REPLACE FUNCTION {schema}linking_queue() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET DateStyle = ISO
SET extra_float_digits = 1 SET enable_seqscan = off SET jit = off AS $body$
DECLARE
    label text := TG_ARGV[0];
    id_column name := TG_ARGV[1];
    is_partition boolean := TG_ARGV[2];
    keys text;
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
                UPDATE {schema}linking_question SET state = 'settled'
                WHERE entity = label AND state = 'open' AND candidates <> '[]';
            END IF;
        EXCEPTION WHEN undefined_table THEN  -- the app's tables are being removed
        END;
    -- Without that column the index is out of date anyway, and will be built again.
    ELSIF EXISTS (SELECT FROM pg_attribute WHERE attrelid = TG_RELID AND attname = id_column) THEN
        -- As text, which every type has, and in which no collation takes two spellings for one.
        SELECT format('%I, ROW(%s)::text COLLATE "C"', id_column, string_agg(quote_ident(attname), ', '))
        INTO keys FROM pg_attribute WHERE attrelid = TG_RELID AND attname = ANY(TG_ARGV[3:]::name[]);
        EXECUTE format(
            $q$WITH changed AS (SELECT concat(id) COLLATE "default" AS record FROM ($q$ || CASE TG_OP
                WHEN 'INSERT' THEN 'SELECT %1$I FROM new_rows'
                WHEN 'DELETE' THEN 'SELECT %1$I FROM old_rows'
                ELSE 'SELECT %1$I FROM (SELECT %2$s FROM old_rows UNION ALL SELECT %2$s FROM new_rows)'
                    || ' AS sides (%1$I, linking_keys) GROUP BY %1$I, linking_keys HAVING count(*) = 1'
            END || $q$) AS written (id) WHERE id IS NOT NULL), queued AS (
                SELECT record FROM {schema}linking_change
                WHERE record = ANY(ARRAY(SELECT record FROM changed))
                AND entity || '' = $1  -- so that only the index of records is of use
                AND current_setting('transaction_isolation') = 'read committed' FOR KEY SHARE SKIP LOCKED
            )
            INSERT INTO {schema}linking_change (entity, statement, position, record)
            SELECT $1, $2, row_number() OVER (), record FROM (TABLE changed EXCEPT TABLE queued) AS fresh$q$,
            id_column, keys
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
    wanted = {(name, t.name): (event, t) for t in catalogue.tables(entity) for name, event in _names(entity)}
    there = {(name, table): (arguments, mode) for name, table, arguments, mode in db.execute(OURS)}
    changes = [
        (left, _drop(name, left))
        for name, left in there.keys() - wanted.keys()
        if name in dict(_names(entity))  # on a table that was renamed away, or a detached partition
    ]
    for (name, place), (event, table) in wanted.items():
        arguments = [entity.label, table.id_column, str(table.is_partition)]
        columns = catalogue.key_columns(entity) if event == "UPDATE" else []
        stored, mode = there.get((name, place), (b"", ""))
        given = stored.decode().split("\0")
        # ENABLE TRIGGER ALL, with which a restore ends, leaves the ordinary mode. That will do.
        if given[:3] != arguments or not set(columns) <= set(given[3:]) or mode not in ("A", "O"):
            changes += [(place, statement) for statement in _create(name, place, event, arguments + columns)]
    _alter(changes, _function())


def remove_others(entities: Iterable[Entity]) -> None:
    """Drop the triggers of models that are entities no longer."""
    wanted = {name for entity in entities for name, _ in _names(entity)}
    _alter([(table, _drop(name, table)) for name, table, *_ in db.execute(OURS) if name not in wanted])


def remove_all() -> None:
    db.execute("DROP FUNCTION IF EXISTS linking_queue() CASCADE")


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


def _function() -> list[str]:
    """The statements that bring the function up to date, if it is not."""
    [(schema,)] = db.execute(
        "SELECT relnamespace::regnamespace || '.' FROM pg_class WHERE oid = 'linking_change'::regclass"
    )
    forget = (f"DELETE FROM {schema}{name} WHERE {col} = label;" for name, col in ENTITY_COLUMNS.items())
    source = FUNCTION.format(schema=schema, forget="\n".join(forget))
    stored = db.execute("SELECT prosrc FROM pg_proc WHERE oid = to_regproc('linking_queue')")
    is_current = stored == [(source.split("$body$")[1],)]
    return [] if is_current else [source, "REVOKE ALL ON FUNCTION linking_queue() FROM PUBLIC"]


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


def _alter(changes: list[tuple[str, str]], first: Sequence[str] = ()) -> None:
    """Run each table's statements. While one waits for its table, the site's writes queue behind it.

    So it waits only for a moment, lets them pass, and tries again until the lock's timeout.
    """
    tables = list(dict.fromkeys(table for table, _ in changes))
    names, limit = ", ".join(tables), lock.timeout_now()
    deadline = time.monotonic() + limit
    with _committed_at_once(changes) if tables else nullcontext():
        for statement in first:
            db.execute(statement)
        # Holds up no writer, and its wait is long enough to make an autovacuum give way.
        while tables and not (
            lock.within(deadline - time.monotonic(), f"LOCK TABLE {names} IN SHARE UPDATE EXCLUSIVE MODE")
            and lock.within(min(MOMENT, limit), *(statement for _, statement in changes))
        ):
            if time.monotonic() > deadline:
                raise lock.busy(msg("another transaction to end, which uses %(tables)s", tables=names))
            time.sleep(4 * MOMENT)


@contextmanager
def _committed_at_once(changes: list[tuple[str, str]]) -> Iterator[None]:
    """A changed trigger stops its table's writers until the commit, so a second connection changes it.

    That cannot be if this transaction's locks are in the way, or it has changed the schema itself. It must
    not be in a test's transaction, which leaves nothing behind.
    """
    ours = db.connection()
    drops = any(statement.startswith("DROP") for _, statement in changes)  # which waits for readers too
    [(is_in_way, *context)] = db.execute(
        "SELECT EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation' AND ("
        " mode IN ('ShareRowExclusiveLock', 'AccessExclusiveLock') OR relation = ANY(%s::regclass[])"
        " AND (%s OR mode NOT IN ('AccessShareLock', 'RowShareLock')))),"
        " current_setting('search_path'), current_setting('role')",
        [db.array(table for table, _ in changes), drops],
    )
    if is_in_way or any(block._from_testcase for block in ours.atomic_blocks):  # type: ignore[attr-defined]
        ours.check_constraints()  # a table with deferred checks to come cannot be altered
        yield
        return
    with closing(ours.copy()) as second:
        if schema := db.schema():  # django-tenants sets the search path anew for each cursor
            second.set_schema(schema)  # type: ignore[attr-defined]
        connections[ours.alias] = second
        try:
            with transaction.atomic(ours.alias):
                db.execute(
                    "SELECT set_config('search_path', %s, true), set_config('role', %s, true)", context
                )
                yield
        finally:
            connections[ours.alias] = ours

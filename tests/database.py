"""Gives each test the database as ``migrate`` left it, whichever tests came before, and quickly.

Django's own flush truncates every table and sends ``post_migrate``, which takes longer than most tests.
"""

from django.db import connection, transaction

from linking import db
from linking.index.migrating import after_migrate

TABLES = """
SELECT oid::regclass::text FROM pg_class WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r'
"""
SEQUENCES = """
SELECT quote_ident(sequencename), coalesce(last_value, 0) FROM pg_sequences
WHERE schemaname = current_schema() ORDER BY 1
"""
TRIGGERS = "SELECT oid, xmin::text FROM pg_trigger WHERE NOT tgisinternal ORDER BY oid"
OTHERS = """
FROM pg_stat_activity
WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'
"""
QUEUE = "linking_change"
MOST_BYTES = 1_000_000  # of dead rows in one table


class Snapshot:
    def __init__(self):
        self.name = connection.settings_dict["NAME"]
        self.tables = [name for (name,) in db.execute(TABLES)]
        # At a moment of its own choosing, it would change plans and the order of rows, and take locks.
        db.execute(";".join(f"ALTER TABLE {name} SET (autovacuum_enabled = off)" for name in self.tables))
        # Each table has ids of its own, so that one cannot pass for another's.
        starts = (
            f"setval('{name}', {used + 100 * n})" for n, (name, used) in enumerate(db.execute(SEQUENCES), 1)
        )
        self.rewinding = f"SELECT {', '.join(starts)}"
        self.take()
        self.tidy()

    def take(self):
        self.triggers = db.execute(TRIGGERS)
        self.rows = {name: db.execute(f"SELECT json_agg(t)::text FROM {name} t")[0] for name in self.filled()}

    def filled(self):
        written = (name for (name,) in db.execute(f"{TABLES} AND pg_relation_size(oid) > 0"))
        query = " UNION ALL ".join(f"(SELECT '{name}' FROM {name} LIMIT 1)" for name in written)
        return [name for (name,) in db.execute(query)]

    def restore(self):
        """After a test that has committed. Whoever is still connected could write more, or hold a lock."""
        if connection.connection and not connection.is_usable():
            connection.close()
        db.execute(f"SELECT pg_terminate_backend(pid, 60000) {OTHERS}")
        with transaction.atomic():
            db.execute(";".join(f"DELETE FROM {name}" for name in (*self.filled(), QUEUE)))
            for name, rows in self.rows.items():
                db.execute(
                    f"INSERT INTO {name} SELECT * FROM json_populate_recordset(NULL::{name}, %s)", rows
                )
        if db.execute(TRIGGERS) != self.triggers:  # the index's signatures depend on them
            after_migrate("default")
            self.take()
        self.tidy()

    def tidy(self):
        """After any test. A rollback leaves dead rows, and takes back no ids."""
        if connection.settings_dict["NAME"] == self.name:
            bloated = db.execute(f"{self.rewinding}; {TABLES} AND pg_relation_size(oid) > {MOST_BYTES}")
            for (name,) in [] if connection.in_atomic_block else bloated:  # a TestCase's lasts for its class
                db.execute(f"VACUUM {name}")

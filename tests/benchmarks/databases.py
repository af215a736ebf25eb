"""Scratch databases on the site's server, and measured processes that work in them."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import quote

import psycopg
from django.db import connection

from config.state import CHECKOUT

SETTINGS = "tests.benchmarks.settings"
COUNTS = """
SELECT (SELECT count(*) FROM crm_contact WHERE company_id IS NOT NULL), (SELECT count(*) FROM crm_company),
       (SELECT count(*) FROM crm_tag), (SELECT count(*) FROM crm_contact_tags)
"""


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    out: str


class Stored(NamedTuple):
    contacts: int
    companies: int
    tags: int
    taggings: int


class Database:
    def __init__(self, name):
        self.name = name
        server = connection.settings_dict
        user, password, host = (quote(server[part], safe="") for part in ("USER", "PASSWORD", "HOST"))
        self.url = f"postgres://{user}:{password}@/{name}?host={host}&port={server['PORT'] or 5432}"

    def run(self, *arguments, statuses=(0,)):
        """One Python process, from its start to its end."""
        environment = {**os.environ, "DATABASE_URL": self.url, "DJANGO_SETTINGS_MODULE": SETTINGS}
        execute("CHECKPOINT")  # so that none pays for the writes of the one before
        start = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        with subprocess.Popen(
            command, cwd=CHECKOUT, env=environment, stdout=subprocess.PIPE, text=True
        ) as child:
            out = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        assert child.returncode in statuses, out
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        return Measured(time.perf_counter() - start, megabytes, out)

    def stored(self):
        with psycopg.connect(self.url) as session:
            return Stored(*session.execute(COUNTS).fetchone())

    def sizes(self, models):
        with psycopg.connect(self.url) as session:
            return [session.execute(f"SELECT count(*) FROM {m._meta.db_table}").fetchone()[0] for m in models]

    def settle(self):
        """What autovacuum does between two nights."""
        self.execute("VACUUM ANALYZE")

    def execute(self, sql):
        with psycopg.connect(self.url, autocommit=True) as session:
            session.execute(sql)


@contextmanager
def database(template=None):
    name = f"bench_{os.urandom(4).hex()}"
    execute(f"CREATE DATABASE {name}" + (f" TEMPLATE {template.name}" if template else ""))
    try:
        yield Database(name)
    finally:
        execute(f"DROP DATABASE {name} WITH (FORCE)")


def execute(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)

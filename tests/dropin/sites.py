"""Someone else's Django project: its own folder, settings, databases and processes."""

import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import psycopg
from django.db import connection

from config.state import CHECKOUT
from tests.forkserver import popen


def server():
    """How to reach the tests' PostgreSQL, as Django settings."""
    given = {name: connection.settings_dict[name] for name in ("HOST", "PORT", "USER", "PASSWORD")}
    return {"ENGINE": "django.db.backends.postgresql", **given}


def libpq(database):
    given = {f"PG{name}": str(value) for name, value in server().items() if value and name != "ENGINE"}
    return {**given, "PGDATABASE": database}


def sql(database, statement):
    given = {name.lower(): value for name, value in server().items() if value and name != "ENGINE"}
    with psycopg.connect(dbname=database, autocommit=True, **given) as session:
        cursor = session.execute(statement)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def database(template="template0"):
    name = f"test_dropin_{os.getpid()}_{os.urandom(3).hex()}"
    sql("postgres", f"CREATE DATABASE {name} TEMPLATE {template}")
    try:
        yield name
    finally:
        sql("postgres", f"DROP DATABASE {name} WITH (FORCE)")


class Site:
    """``python`` is the interpreter to run it with. By default that is the tests', on this checkout."""

    def __init__(self, folder, database, python=None):
        self.folder, self.database, self.python = folder, database, python or sys.executable
        inherited = {k: v for k, v in os.environ.items() if k not in ("DJANGO_SETTINGS_MODULE", "PYTHONPATH")}
        # A file that is rewritten within the second could be taken for its compiled self.
        self.env = {**inherited, "PYTHONDONTWRITEBYTECODE": "1"}
        if python is None:
            self.env["PYTHONPATH"] = str(CHECKOUT)

    def write(self, path, text, mode="w"):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        with (self.folder / path).open(mode) as file:
            file.write(textwrap.dedent(text) + "\n")

    def replace(self, old, new, *paths):
        for path in map(self.folder.joinpath, paths):
            assert old in path.read_text()
            path.write_text(path.read_text().replace(old, new))

    def run(self, *words, status=0):
        """Returns all that it printed."""
        env = {**self.env, **libpq(self.database)}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
        with popen(words, env, cwd=self.folder, text=True, **options) as process:
            try:
                said, _ = process.communicate(timeout=600)
            finally:
                process.kill()
        assert process.returncode == status, said
        return said

    def manage(self, *words, status=0):
        return self.run(self.python, "manage.py", *words, status=status)

    def shell(self, *scripts):
        """Run Python in one process, with the installed models imported."""
        return self.manage("shell", "-v0", "-c", "\n".join(map(textwrap.dedent, scripts)))

    def sql(self, statement):
        return sql(self.database, statement)

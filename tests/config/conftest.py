import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pytest

from config.postgres.cluster import Cluster
from config.state import CHECKOUT

RUN_SQL = """
import sys
from django.apps import apps
from django.db import connection
apps.populate([])  # the connection alone is under test
with connection.cursor() as cursor:
    cursor.execute(sys.argv[1])
    print(*(cursor.fetchone() if cursor.description else ()))
"""


@dataclass
class Site:
    """Runs real processes on ``config.settings``, with a state folder of their own."""

    state: Path
    python: str = sys.executable
    env: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)

    @property
    def cluster(self):
        return Cluster(self.state)

    @property
    def server_id(self):
        return int((self.state / "postgres/data/postmaster.pid").read_text().split()[0])

    def start(self, *words, **options):
        env = {"DJANGO_SETTINGS_MODULE": "config.settings", "SITE_STATE_DIR": str(self.state), **self.env}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        options = {"cwd": CHECKOUT, "text": True, **pipes, **self.options, **options}
        return subprocess.Popen([self.python, *words], env={"PATH": os.environ["PATH"], **env}, **options)

    def run(self, *words, status=0):
        return finish(self.start(*words), status)

    def sql(self, statement, status=0):
        return self.run("-c", RUN_SQL, statement, status=status)

    def stop(self):
        return self.run("-m", "config.postgres", "stop")


def finish(process, status=0):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == status, output
    return output.strip()


@pytest.fixture
def folder():
    """A scratch folder that any account may pass through, unlike ``tmp_path``."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o711)
        yield Path(name).resolve()


@pytest.fixture
def make_site(folder):
    sites = []

    def make(name="state", **options):
        sites.append(Site(folder / name, **options))
        return sites[-1]

    yield make
    for site in sites:
        site.cluster.stop()
        if (home := site.state / "postgres").is_symlink():
            shutil.rmtree(home.resolve(), ignore_errors=True)


@pytest.fixture
def new_site(make_site):
    """It has no cluster yet."""
    return make_site()


@cache
def migrated_cluster():
    """The folder of a stopped cluster. Copying it is quicker than making another."""
    scratch = tempfile.mkdtemp(dir="/tmp")
    atexit.register(shutil.rmtree, scratch)
    os.chmod(scratch, 0o711)
    site = Site(Path(scratch).resolve() / "state")
    try:
        site.run("manage.py", "migrate")
    finally:
        site.stop()
    return site.cluster.home


@pytest.fixture
def site(new_site):
    """Its cluster is migrated, and stopped."""
    home = new_site.cluster.home
    subprocess.run(["cp", "-Rp", migrated_cluster(), home], check=True)
    return new_site

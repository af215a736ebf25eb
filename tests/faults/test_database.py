"""A cut connection, a restarted server, a full disk, and a writer that ignores the lock."""

import json
import random
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import psycopg
import pytest
from django.db import connection, transaction

from config.postgres import cluster
from importer import import_file, runs
from importer.crm.models import Company, Contact
from importer.models import Run
from linking import db
from tests.config.conftest import folder, make_site, new_site, site  # noqa: F401
from tests.faults.feeds import FEEDS, NOTHING, books, clean, companies, contacts, state
from tests.faults.support import (
    CHECKPOINT,
    cut_connections,
    finish,
    freezes,
    frozen,
    one_line,
    thaw,
    until,
    uploaded,
    waiting,
    worker,
)
from tests.imports import index_is_right

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_cut_connection_blames_no_row(start, save):
    path = save(contacts(5, 80))
    wanted, _ = clean("contacts", path)
    process = frozen(start("import_file", "contacts", path, pause=(3, "^SAVEPOINT")))
    cut_connections()
    message = one_line(thaw(process))
    run = Run.objects.get()
    assert (run.state, run.rows) == ("failed", sum(b - a for c in run.checkpoints.all() for a, b in c.spans))
    assert run.error.startswith("The database failed: ")
    assert message == (
        f"{run.error} Run {run.pk} is stored as far as it got: {run.rows} rows. Repeat the command to finish."
    )
    import_file("contacts", path)
    assert state() == wanted


@pytest.mark.soak
def test_a_run_that_lost_its_connection_is_resumed(start, save):
    path = save(companies(6, 80))
    wanted, run = clean("companies", path), uploaded("companies", path)
    process = frozen(start(*worker(run), pause=(3, CHECKPOINT)))
    cut_connections()
    thaw(process).communicate()
    assert (runs.requeue(run), run.checkpoints.count(), runs.execute(run)) == (True, 2, True)
    assert (state(), books(run)) == wanted


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(4))
def test_connections_cut_at_any_statement(seed, start, save):
    dice, name, atomic = random.Random(seed), list(FEEDS)[seed % 2], seed % 3 == 0
    path = save(FEEDS[name](seed, 120, messy=not atomic))
    wanted, _ = clean(name, path)
    for _ in range(4):
        process = start("import_file", name, path, *["--atomic"] * atomic, pause=(dice.randint(1, 130), "."))
        if freezes(process):
            cut_connections()
            assert one_line(thaw(process)).startswith("The database failed: ")
        assert not atomic or state() in (NOTHING, wanted)
        assert not Run.objects.filter(state__in=["running", "queued"]).exists()
    import_file(name, path)
    assert (state(), index_is_right()) == (wanted, True)


def test_a_restart_of_postgresql(site, start, save):  # noqa: F811
    path = save(contacts(7, 80))
    wanted, _ = clean("contacts", path)
    site.cluster.start()
    # By its URL, or else the site would start the server again by itself.
    url = f"postgres://{cluster.USER}@/{site.cluster.sockets}/{cluster.DATABASE}"
    env = {"DATABASE_URL": url, "TEST_DATABASE": cluster.DATABASE}
    process = frozen(start("import_file", "contacts", path, env=env, pause=(3, CHECKPOINT)))
    site.cluster.stop()
    message = one_line(thaw(process))
    assert message.startswith("The database failed: ")
    assert message.endswith(
        " Run 1 keeps the chunks that it committed. Repeat the command when the database is back."
    )
    site.cluster.start()
    out, _ = finish(start("import_file", "contacts", path, "--json", env=env), 3)
    assert json.loads(out)["unchanged"] > 0
    with psycopg.connect(
        host=str(site.cluster.sockets), user=cluster.USER, dbname=cluster.DATABASE
    ) as scratch:
        assert state(lambda query: scratch.execute(query).fetchall()) == wanted


@pytest.fixture
def small_disk(tmp_path):
    """Options for a process that has 32 kB for its temporary files."""
    disk = tmp_path / "disk"
    disk.mkdir()
    options = {"env": {"TMPDIR": str(disk), "PYTHONDONTWRITEBYTECODE": "1"}}
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=32k", "tmpfs", disk], capture_output=True
    ).returncode:
        yield options | {"preexec_fn": partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2**15, 2**15))}
        return
    yield options
    subprocess.run(["umount", "-l", disk], check=True)


def test_a_full_disk_under_the_spool(small_disk, start, save):
    path = save(contacts(8, 1000))
    objects = save([json.dumps({"email": f"p{n}@mail.example"}) for n in range(3000)], "feed.jsonl")
    # In turn: a process that starts while the disk is full takes another folder for its files.
    with path.open("rb") as file:
        messages = [
            one_line(start("import_file", "contacts", path, **small_disk)),
            one_line(start("import_file", "contacts", "-", stdin=file, **small_disk)),
            one_line(start("import_file", "contacts", objects, **small_disk)),
        ]
    for message in messages:
        assert message.removeprefix("feed.jsonl: ").startswith(
            f"Cannot write to {small_disk['env']['TMPDIR']}: "
        ), message
    assert messages[0].endswith("Set TMPDIR. Nothing was stored.")
    assert (state(), Run.objects.get().state) == (NOTHING, "failed")


@pytest.mark.parametrize("options", [(), pytest.param(("--atomic",), marks=pytest.mark.soak)])
def test_a_deadlock_with_a_writer_that_ignores_the_lock_is_tried_again(options, start, save):
    company, contact = Company.objects.create(name="Old"), Contact.objects.create(email="old@mail.example")
    path = save([*contacts(9, 40, messy=False), "old@mail.example,Last,,,Old,,"])
    wanted = clean("contacts", path)
    holds_company = (1, 'FROM "crm_contact" .* FOR NO KEY UPDATE')
    process = frozen(start("import_file", "contacts", path, *options, pause=holds_company))

    def write_the_other_way_round():
        with closing(connection), transaction.atomic():
            db.execute("SET LOCAL deadlock_timeout = '1h'")  # the import is to be the victim
            Contact.objects.select_for_update().get(pk=contact.pk)
            Company.objects.select_for_update().get(pk=company.pk)

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write_the_other_way_round)
        try:
            until(lambda: waiting() or writer.done())
            assert not writer.done()
        finally:
            thaw(process)
        writer.result()
    finish(process)
    assert (state(), books(Run.objects.get())) == wanted

"""Several importers and workers at once."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from django.db import IntegrityError, OperationalError, connection
from django.db.models import Count

from importer import runs
from importer.crm.models import Company, Contact, Tag
from importer.models import Checkpoint, Run
from linking import lock
from linking.merging import merge, unmerge
from tests.faults.feeds import FEEDS, books, clean, contacts, state
from tests.faults.support import (
    CHECKPOINT,
    CHUNK_BEGINS,
    MID_CHUNK,
    PATIENCE,
    deadlocks,
    finish,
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

REPEATABLE = {"TEST_ISOLATION": "repeatable read"}
RESOLVE = """
import random
import linking
from importer.crm.models import Company
for n in random.Random({}).sample(range({}), k={}):
    linking.resolve(Company, name=f"firm  {{n}}")
"""


def together(processes):
    """Let frozen processes go at one moment."""
    return [thaw(process) for process in [frozen(process) for process in processes]]


def doubles(model, field):
    return list(model.objects.values(field).annotate(n=Count("pk")).filter(n__gt=1))


@pytest.mark.parametrize(
    ("resource", "size"),
    [("contacts", 80), *(pytest.param(name, 1500, marks=pytest.mark.soak) for name in FEEDS)],
)
def test_a_nightly_job_that_fires_twice_where_the_default_is_repeatable_read(resource, size, start, save):
    path = save(FEEDS[resource](10, size))
    wanted, tally = clean(resource, path)
    words = ("import_file", resource, path, "--json")
    twins = together([start(*words, env=REPEATABLE, pause=(1, CHUNK_BEGINS)) for _ in range(2)])
    replies = [json.loads(finish(process, 3)[0]) for process in twins]
    assert state() == wanted
    assert sum(reply["created"] for reply in replies) == tally["counts"][1]["created"]


@pytest.mark.parametrize("size", [60, pytest.param(1000, marks=pytest.mark.soak)])
def test_six_processes_bring_the_same_new_companies_in_different_orders(size, start, save):
    before, processes = deadlocks(), []
    for seed in range(6):
        rows = [f"p{seed}-{n}@mail.example,Firm {n}" for n in random.Random(seed).sample(range(size), k=size)]
        words = ("import_file", "contacts", save(["email,company", *rows], f"{seed}.csv"))
        if seed >= 4:
            words = ("shell", "-c", RESOLVE.format(seed, size, size))
        processes.append(start(*words, pause=(1, CHUNK_BEGINS)))
    for process in together(processes):
        finish(process)
    assert (Company.objects.count(), Contact.objects.count()) == (size, 4 * size)
    for email, name in Contact.objects.values_list("email", "company__name"):
        assert email.endswith(f"-{name.split()[1]}@mail.example")
    assert deadlocks() == before


def go_about_business(dice, keep, lose):
    """The site's own writes. They take no lock, so one may lose to an import, as to any other writer."""
    done = merge(Company, keep, [lose], takes={"name": keep})
    with suppress(OperationalError, IntegrityError):
        Contact.objects.create(email=f"own{dice.random()}@site.example", company_id=keep)
        Contact.objects.filter(email__startswith=f"p{dice.randrange(50)}").update(phone="555")
        Company.objects.filter(name=f"Firm {dice.randrange(8)}").update(city="Lund")
        Contact.objects.filter(email__startswith=f"own0.{dice.randrange(10)}").delete()
        Company.objects.create(name="Brief").delete()
    unmerge(done)


@pytest.mark.parametrize("size", [40, pytest.param(1200, marks=pytest.mark.soak)])
def test_eight_importers_beside_merges_and_the_sites_own_writes(size, start, save):
    dice, (header, *rows) = random.Random(0), contacts(11, size, messy=False)
    keep, lose = (Company.objects.create(name=name).pk for name in ("Acme", "Tern"))
    rows += [f"acme{n}@mail.example,,,,Acme,," for n in range(10)]
    wanted, _ = clean("contacts", save([header, *rows]))
    paths = [save([header, *dice.sample(rows, k=len(rows))], f"{n}.csv") for n in range(8)]
    processes = together(
        [
            start("import_file", "contacts", path, *["--atomic"] * (n % 2), pause=(1, CHUNK_BEGINS))
            for n, path in enumerate(paths)
        ]
    )
    while any(process.poll() is None for process in processes):
        go_about_business(dice, keep, lose)
    for process in processes:
        finish(process)
    Contact.objects.filter(email__startswith="own").delete()
    Company.objects.update(city="")
    assert (state(), doubles(Tag, "name"), index_is_right()) == (wanted, [], True)


def test_two_workers_take_one_run_at_once(start, save):
    path = save(contacts(12, 60))
    wanted, run = clean("contacts", path), uploaded("contacts", path)
    claim = (1, 'UPDATE "importer_run"')
    workers = together([start(*worker(run), env=REPEATABLE, pause=claim) for _ in range(2)])
    assert sorted(finish(process)[0].strip() for process in workers) == ["False", "True"]
    assert (state(), books(run)) == wanted


@pytest.mark.parametrize("atomic", [False, pytest.param(True, marks=pytest.mark.soak)])
def test_a_worker_that_was_given_up_for_dead_wakes_in_the_middle_of_a_chunk(atomic, start, save):
    # With an open question, the heir would wait for the lock before it read the checkpoints.
    path = save(contacts(13, 60, messy=False))
    wanted, run = clean("contacts", path, atomic=atomic), uploaded("contacts", path, atomic=atomic)
    sleeper = frozen(start(*worker(run), pause=(3, "^SAVEPOINT")))
    Run.objects.update(state="queued", worker=None)  # as requeue() leaves a stalled run
    heir = start(*worker(run))
    until(waiting)
    assert one_line(thaw(sleeper)) == f"Run {run.pk} was taken over, cancelled or undone."
    assert finish(heir)[0] == "True\n"
    assert (state(), books(run)) == wanted


def test_others_wait_a_bounded_time_for_an_atomic_run_and_say_for_what(start, save):
    path = save(contacts(14, 60, messy=False))
    wanted, _ = clean("contacts", path)
    long = frozen(start("import_file", "contacts", path, "--atomic", pause=(2, MID_CHUNK)))
    holder = f"import run {Run.objects.get().pk} (contacts), which holds the write lock."
    hasty = start("import_file", "contacts", path, env={"TEST_LOCK_TIMEOUT": "0.5"})
    patient = start("import_file", "contacts", path, "--json")
    assert one_line(hasty) == (
        f"Gave up after waiting 0.5 s for {holder} Nothing was stored. Repeat the command."
    )
    assert patient.stderr.readline() == f"Waiting up to 120 s for {holder}\n"
    finish(thaw(long))
    assert json.loads(finish(patient)[0])["created"] == 0
    assert state() == wanted


def test_a_waiter_gets_in_after_the_present_chunk(start, save, monkeypatch):
    monkeypatch.setattr(lock, "QUIET_WAIT", PATIENCE)  # to say what it waits for, a waiter leaves the queue
    process = frozen(start("import_file", "contacts", save(contacts(15, 80)), pause=(2, CHECKPOINT)))

    def chunks_before_our_turn():
        with closing(connection):
            return lock.write("a test", Checkpoint.objects.count)

    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(chunks_before_our_turn)
        until(waiting)
        thaw(process)
    assert waiter.result() == 2
    finish(process, 3)


@pytest.mark.soak
def test_a_cancelled_run_stops_between_chunks_and_can_go_on(start, save):
    path = save(contacts(16, 60))
    wanted, run = clean("contacts", path), uploaded("contacts", path)
    process = frozen(start(*worker(run), pause=(3, CHUNK_BEGINS)))
    runs.cancel(run)
    assert one_line(thaw(process)) == f"Run {run.pk} was cancelled."
    assert (runs.requeue(run), runs.execute(run)) == (True, True)
    assert (state(), books(run)) == wanted

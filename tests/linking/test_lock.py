"""The write lock. Threads stand in for other processes: each has its own connection."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext

import pytest
from django.db import OperationalError, connection, transaction
from django.test.utils import CaptureQueriesContext

import linking
from importer.crm.models import Company, Contact
from linking import db, lock
from linking.errors import Busy, Refused
from tests.faults.support import PATIENCE, until, waiting
from tests.imports import load, stored

committing = pytest.mark.django_db(transaction=True)


def apart(work):
    with closing(connection):
        return work()


@contextmanager
def held_elsewhere(block):
    """Another connection stays inside ``block()``."""
    inside, over = threading.Event(), threading.Event()

    def hold():
        with block():
            inside.set()
            over.wait(PATIENCE)

    with ThreadPoolExecutor() as pool:
        holder = pool.submit(apart, hold)
        until(lambda: inside.is_set() or holder.done())
        try:
            yield
        finally:
            over.set()
    holder.result()


def deadlock():
    db.execute("DO $$ BEGIN RAISE deadlock_detected; END $$")


def show(name):
    return db.execute("SELECT current_setting(%s)", [name])[0][0]


@committing
def test_a_wait_is_announced_bounded_and_leaves_the_callers_transaction_usable(settings, monkeypatch, caplog):
    settings.LINKING_LOCK_TIMEOUT = 0.2
    monkeypatch.setattr(lock, "QUIET_WAIT", 0.1)
    with held_elsewhere(lambda: lock.writing("a slow job")), transaction.atomic():
        with pytest.raises(
            Busy, match=r"^Gave up after waiting 0.2 s for a slow job, which holds the write lock"
        ):
            linking.resolve(Company, name="Acme")
        assert (Company.objects.count(), show("lock_timeout")) == (0, "0")
    assert caplog.messages == ["Waiting up to 0.2 s for a slow job, which holds the write lock."]


@committing
def test_the_wait_for_a_record_is_bounded_too(settings):
    settings.LINKING_LOCK_TIMEOUT = 0.1
    Company.objects.create(name="Acme")

    @contextmanager
    def editing():
        with transaction.atomic():
            yield Company.objects.update(city="Oslo")

    with (
        held_elsewhere(editing),
        pytest.raises(Busy, match="has locked a row or table that a resolver needs"),
    ):
        linking.resolve(Company, name="Acme", website="acme.example")


@committing
def test_waiters_go_in_order_and_a_holder_that_comes_back_goes_last(monkeypatch):
    monkeypatch.setattr(lock, "QUIET_WAIT", PATIENCE)
    order = []
    with ThreadPoolExecutor(3) as pool:
        with lock.writing("the first"):
            for n in range(3):
                pool.submit(apart, lambda n=n: lock.write("a waiter", lambda: order.append(n)))
                until(lambda n=n: waiting() > n)
        lock.write("the first again", lambda: order.append(3))
    assert order == [0, 1, 2, 3]


def test_the_callers_timeout_comes_back(db):
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL lock_timeout = '7s'")
    assert lock.write("a test", lambda: show("lock_timeout")) == "1min"
    assert show("lock_timeout") == "7s"


@committing
def test_a_free_lock_takes_one_query():
    with CaptureQueriesContext(connection) as queries, lock.writing("a test", "1"):
        pass
    assert [query["sql"].split()[0] for query in queries] == ["BEGIN", "SET", "COMMIT"]


@committing
@pytest.mark.parametrize(
    ("held", "wanted", "waits"),
    [("1", "2", False), ("1", "1", True), ("1", None, True), ("1", "", True), (None, "1", True)],
)
def test_only_different_tenants_hold_it_together(held, wanted, waits, settings):
    settings.LINKING_LOCK_TIMEOUT = 0.05
    with (
        held_elsewhere(lambda: lock.writing("the first", held)),
        pytest.raises(Busy, match="for the first,") if waits else nullcontext(),
    ):
        lock.write("the second", lambda: None, wanted)


@committing
def test_a_deadlock_is_tried_again_only_in_our_own_transaction():
    attempts = []

    def work():
        attempts.append(Company.objects.create())
        deadlock()

    with pytest.raises(OperationalError):
        lock.write("a test", work)
    assert (len(attempts), Company.objects.count()) == (lock.ATTEMPTS, 0)
    with transaction.atomic(), pytest.raises(OperationalError):
        lock.write("a test", work)
    assert len(attempts) == lock.ATTEMPTS + 1


@committing
def test_repeatable_read_is_overridden_as_a_default_and_refused_in_a_callers_transaction():
    with closing(connection):
        db.execute("SET default_transaction_isolation = 'repeatable read'")
        assert lock.write("a test", lambda: show("transaction_isolation")) == "read committed"
        for work in (
            lambda: linking.resolve(Company, name="Acme"),
            lambda: load("companies", "name", "Acme"),
        ):
            with transaction.atomic():
                with pytest.raises(Refused, match="READ COMMITTED, but this transaction is REPEATABLE READ"):
                    work()
                assert not Company.objects.exists()


FAILS_ONCE_AT_COMMIT = """
CREATE TEMPORARY SEQUENCE tries;
CREATE FUNCTION pg_temp.fail() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN IF nextval('tries') = 1 THEN RAISE deadlock_detected; END IF; RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON crm_contact INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.email = 'c@mail.example') EXECUTE FUNCTION pg_temp.fail();
"""


@committing
@pytest.mark.parametrize("atomic", [False, True])
def test_a_failed_chunk_leaves_no_stale_id(atomic, settings):
    settings.IMPORTER_CHUNK_SIZE = 2
    rows = [f"{who}@mail.example,{firm}" for who, firm in zip("abcde", "AABAB", strict=True)]
    db.execute(FAILS_ONCE_AT_COMMIT)
    try:
        run = load("contacts", "email,company", *rows, atomic=atomic)
        assert db.execute("SELECT last_value FROM tries") == [(2,)]
    finally:
        db.execute("DROP FUNCTION pg_temp.fail CASCADE; DROP SEQUENCE tries")
    assert [name for _, name in stored(Contact, "email", "company__name")] == list("AABAB")
    assert (run.created, run.links["company"]["created"], Company.objects.count()) == (5, 2, 2)

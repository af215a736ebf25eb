"""An undo beside imports and the site's own writes, all of which want the companies that it deletes."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from django.db import IntegrityError, connection, transaction

from importer.crm.models import Company, Contact
from linking import db
from tests.faults.support import CHUNK_BEGINS, deadlocks, finish, frozen, thaw, until, waiting
from tests.faults.test_crowds import together
from tests.imports import index_is_right, load, stored

pytestmark = pytest.mark.django_db(transaction=True)

SIZE = 40  # two chunks
LOCKS_COMPANIES = r'FROM "crm_company" .* FOR UPDATE'
DELETES_COMPANIES = 'DELETE FROM "crm_company"'


def links(feed, numbers=range(SIZE)):
    return [(f"{feed}{n}@mail.example", f"Firm {n}") for n in numbers]


def lines(feed):
    return ["email,company", *map(",".join, links(feed))]


def insert(n, company):
    """As the site's own code would, without the write lock."""
    Contact.objects.create(email=f"own{n}@mail.example", company_id=company)


def pk_of(n):
    return Company.objects.get(name=f"Firm {n}").pk


def kept_by(process):
    return {(kept["model"], int(kept["record"])) for kept in json.loads(finish(process, 0, 3)[0])["kept"]}


def assert_stored(*wanted):
    """Just these contacts, each with its company, and each of those companies once."""
    assert set(stored(Contact, "email", "company__name")) == set(wanted)
    assert sorted(stored(Company, "name")) == sorted({name for _, name in wanted})
    assert (Contact.objects.count(), index_is_right(Company, Contact)) == (len(wanted), True)


@pytest.fixture
def undo(start):
    """Starts the undo of a run that created ``SIZE`` contacts, each with a new company."""
    run = load("contacts", *lines("first"))
    return lambda **options: start("undo_import", run.pk, "--json", **options)


@pytest.fixture
def aside():
    """Calls a function on a connection of its own."""

    def call(function, *arguments):
        with closing(connection):
            function(*arguments)

    with ThreadPoolExecutor() as pool:
        yield lambda *words: pool.submit(call, *words)


def test_writers_that_come_too_late_wait_and_get_no_deleted_company(aside, undo, start, save):
    before = deadlocks()
    undoing = frozen(undo(pause=(1, DELETES_COMPANIES)))
    importing = start("import_file", "contacts", save(lines("next")))
    inserting = aside(insert, 0, pk_of(0))
    until(lambda: waiting() + inserting.done() == 2)
    assert kept_by(thaw(undoing)) == set()
    finish(importing)
    assert isinstance(inserting.exception(), IntegrityError)
    assert_stored(*links("next"))
    assert deadlocks() == before


def test_an_insert_that_is_under_way_is_waited_for_and_keeps_its_company(undo):
    with transaction.atomic():
        insert(7, pk_of(7))
        connection.check_constraints()
        undoing = undo()
        until(lambda: waiting() or undoing.poll() is not None)
    assert kept_by(undoing) == {("crm.Company", pk_of(7))}
    assert_stored(*links("own", [7]))


def test_an_import_that_is_halfway_keeps_what_it_has_linked_and_creates_the_rest_anew(undo, start, save):
    path = save([*lines("next"), "last0@mail.example,Firm 0"])
    importing = frozen(start("import_file", "contacts", path, pause=(2, CHUNK_BEGINS)))
    linked = set(Contact.objects.filter(email__startswith="next").values_list("company", flat=True))
    assert 0 < len(linked) < SIZE
    assert kept_by(undo()) == {("crm.Company", pk) for pk in linked}
    finish(thaw(importing))
    assert_stored(*links("next"), *links("last", [0]))


def test_an_undo_that_loses_a_deadlock_to_the_site_starts_again(aside, undo):
    """The site locks a company and then a contact, and the undo does so the other way round."""
    edited = Contact.objects.get(email="first3@mail.example").pk

    def write():
        with transaction.atomic():
            db.execute("SET LOCAL deadlock_timeout = '1h'")  # so it is the undo that notices
            insert(7, pk_of(7))
            connection.check_constraints()
            Contact.objects.filter(pk=edited).update(city="Oslo")

    undoing = frozen(undo(pause=(1, LOCKS_COMPANIES)))
    writing = aside(write)
    until(lambda: waiting() or writing.done())
    kept = kept_by(thaw(undoing))
    writing.result()
    assert kept == {("crm.Contact", edited), ("crm.Company", pk_of(3)), ("crm.Company", pk_of(7))}
    assert_stored(*links("first", [3]), *links("own", [7]))


def test_all_at_once(undo, start, save):
    """Whoever wins, an insert is either refused or keeps its company."""
    before, companies, inserted = deadlocks(), [pk_of(n) for n in range(SIZE)], []
    paths = [save(lines(feed), f"{feed}.csv") for feed in "ab"]
    imports = [start("import_file", "contacts", path, pause=(1, CHUNK_BEGINS)) for path in paths]
    undoing, *_ = together([undo(pause=(1, LOCKS_COMPANIES)), *imports])
    for n, company in enumerate(companies):
        with suppress(IntegrityError):
            insert(n, company)
            inserted.append(n)
    assert kept_by(undoing) == {("crm.Company", companies[n]) for n in inserted}
    for process in imports:
        finish(process)
    assert_stored(*links("a"), *links("b"), *links("own", inserted))
    assert deadlocks() == before

"""An import beside the site's own writes. A thread stands in for the site: it has its own connection."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import transaction

from importer.crm.models import Company, Contact
from importer.runs.report import Report
from linking import db
from linking.resolving.locking import RowLocks
from tests.importer.undo.support import undo
from tests.imports import load, outcomes, stored
from tests.linking.test_lock import apart

pytestmark = pytest.mark.django_db(transaction=True)

HEADER = "email,city,company"
ROWS = ["a@x.example,Oslo,Acme", "b@x.example,Oslo,Acme"]


@pytest.fixture
def before(monkeypatch):
    """Has the site do some work before the first call of a method. Its wait for a lock is an error."""

    def patch(owner, name, work):
        original = getattr(owner, name)

        def impatiently():
            with transaction.atomic():
                db.execute("SET LOCAL lock_timeout = '1s'")
                work()

        def method(*arguments):
            monkeypatch.setattr(owner, name, original)
            with ThreadPoolExecutor() as pool:
                pool.submit(apart, impatiently).result()
            return original(*arguments)

        monkeypatch.setattr(owner, name, method)

    return patch


def test_the_site_updates_the_records_that_a_chunk_only_reads_or_links_to(before):
    load("contacts", HEADER, *ROWS)

    def edit():
        Contact.objects.filter(email="a@x.example").update(phone="1")
        Company.objects.update(city="Rome")

    before(Report, "write", edit)
    assert outcomes(load("contacts", HEADER, ROWS[0], "b@x.example,Bergen,Acme")) == {
        "unchanged": 1,
        "updated": 1,
    }
    assert stored(Contact, "phone", "city", "company__city") == [
        ("", "Bergen", "Rome"),
        ("1", "Oslo", "Rome"),
    ]


def test_an_edit_between_plan_and_write_is_seen(before):
    load("contacts", HEADER, "a@x.example,,Acme", "b@x.example,,Acme")
    before(RowLocks, "take", lambda: Contact.objects.filter(email="a@x.example").update(city="Rome"))
    run = load("contacts", HEADER, *ROWS, on_existing="fill")
    assert (outcomes(run), stored(Contact, "city")) == ({"unchanged": 1, "updated": 1}, ["Oslo", "Rome"])
    assert (undo(run), stored(Contact, "city")) == ([], ["", "Rome"])


@pytest.mark.parametrize("model", [Company, Contact])
def test_a_record_that_is_deleted_between_plan_and_write_is_made_again(before, model):
    load("contacts", HEADER, "a@x.example,Rome,")
    Company.objects.create(name="Acme")
    before(RowLocks, "take", lambda: model.objects.all().delete())
    load("contacts", HEADER, *ROWS)
    assert stored(Contact, "city", "company__name") == [("Oslo", "Acme")] * 2

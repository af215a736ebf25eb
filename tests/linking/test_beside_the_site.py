"""A site's replica is never trusted, and its writes are not held up by the triggers' installation."""

import threading
from contextlib import closing, nullcontext

import pytest
from django.apps import apps
from django.core.management import call_command
from django.db import connection, connections, router, transaction
from django.urls import reverse
from tablib import Dataset

import linking
from importer.crm.models import Company
from importer.crm.resources import ContactResource
from importer.undo import undo_import
from linking import db, index, lock, merging, review
from linking.entities import entity_for
from linking.index import entries, triggers
from linking.index.migrating import after_migrate
from linking.models import Change
from tests.factories import CompanyFactory
from tests.importer.admin.clerk import Clerk
from tests.imports import index_is_right, link, outcomes
from tests.linking.test_index import find, sync

INSERT = (
    "INSERT INTO crm_company (name, website, email, phone, address, city) VALUES ('A', '', '', '', '', '')"
)


class Replica:
    def db_for_read(self, model, **hints):
        return "replica" if model._meta.app_label in ("linking", "importer", "crm") else None

    def db_for_write(self, model, **hints):
        return "default"

    def allow_relation(self, *records, **hints):
        return True


@pytest.fixture
def empty_replica(db, monkeypatch):
    """Another connection sees nothing of the test's transaction."""
    connections["replica"] = connection.copy()
    monkeypatch.setattr(router, "routers", [Replica()])
    yield
    connections["replica"].close()
    del connections["replica"]


def test_imports_answers_merges_and_undo_work_with_an_empty_replica(empty_replica):
    one, two = CompanyFactory.create_batch(2, name="Acme")
    assert not Company.objects.exists()
    result = ContactResource().import_data(Dataset(["a@mail.example"], headers=["email"]), raise_errors=True)
    assert (outcomes(result.run), result.run.sources.count()) == ({"created": 1}, 1)
    run = link("Acme/")
    assert review.answer(review.open_questions().get().pk, "record", record=two.pk).rows == {"created": 1}
    merging.unmerge(merging.merge(Company, one.pk, [two.pk]))
    assert undo_import(run).deleted == {"crm.Contact": 1}


def test_the_import_pages_work_with_an_empty_replica(empty_replica, admin_user):
    clerk = Clerk(admin_user)
    assert outcomes(clerk.load(Company, "name", "Acme")) == {"created": 1}
    run = clerk.run
    assert "Acme" in clerk.open(reverse("admin:crm_company_changelist"), imported=f"{run.pk}-created").text
    assert "was undone" in clerk.do("undo", run).text


def test_none_of_our_models_is_read_from_the_replica(empty_replica):
    ours = [model for app in ("linking", "importer") for model in apps.get_app_config(app).get_models()]
    assert [m for m in ours if {m._base_manager.all().db, m._default_manager.all().db} != {"default"}] == []


@pytest.fixture
def site(transactional_db):
    """The triggers are yet to be installed. Gives a connection that waits for no lock for long."""
    triggers.remove_all()
    with closing(connection.copy()) as other:
        other.cursor().execute("SET lock_timeout = '5s'")
        yield other


def test_migrate_lets_writes_pass_while_it_waits_for_a_long_transaction(site):
    def migrate():
        with closing(db.connection()):
            after_migrate("default")

    migrating = threading.Thread(target=migrate)
    with closing(connection.copy()) as long:
        long.cursor().execute(f"BEGIN; {INSERT}")
        migrating.start()
        waiting = "SELECT 1 FROM pg_locks WHERE relation = 'crm_company'::regclass AND NOT granted"
        while migrating.is_alive() and not db.execute(waiting):
            pass
        site.cursor().execute(INSERT)
        assert migrating.is_alive()
        long.cursor().execute("COMMIT")
    migrating.join()
    assert Company.objects.count() == 2
    assert index_is_right(Company)


def test_migrate_gives_up_and_names_the_table(site, settings):
    settings.LINKING_LOCK_TIMEOUT = 0.3
    site.cursor().execute(f"BEGIN; {INSERT}")
    with pytest.raises(linking.Busy, match="crm_company"):
        after_migrate("default")


def test_migrate_heeds_a_shorter_timeout_of_the_sites(site):
    site.cursor().execute(f"BEGIN; {INSERT}")
    db.execute("SET lock_timeout = 50")
    with closing(connection), pytest.raises(linking.Busy, match=r"waiting 0\.05 s .* crm_company"):
        after_migrate("default")


def in_a_resolver(*_):
    with transaction.atomic(), linking.Resolver() as resolver:
        resolver.resolve(Company, name="C")


@pytest.mark.parametrize(
    "rebuild",
    [
        lambda *_: call_command("reindex", "crm.Company"),
        lambda *_: linking.resolve(Company, name="C"),
        lambda one, two: merging.merge(Company, one, [two]),
        in_a_resolver,
    ],
)
def test_the_site_writes_while_the_index_is_rebuilt(site, monkeypatch, rebuild):
    twins = [Company.objects.create(name="B") for _ in range(2)]
    read_all = entries.read_all

    def write_and_read(entity):
        site.cursor().execute(INSERT)
        return read_all(entity)

    with monkeypatch.context() as patch:
        patch.setattr(entries, "read_all", write_and_read)
        rebuild(*twins)
    assert Company.objects.filter(name="A").count() == 1
    assert index_is_right(Company)


@pytest.fixture
def queued(transactional_db):
    """A company that is in the queue, and a connection of the site's that waits for no lock for long."""
    with closing(connection.copy()) as other:
        other.cursor().execute("SET lock_timeout = '5s'")
        yield Company.objects.create(name="Old"), other.cursor()


def test_a_write_that_relies_on_an_earlier_queue_row_is_not_lost(queued):
    company, site = queued
    site.execute("BEGIN; UPDATE crm_company SET name = 'New'")
    assert list(lock.write("a test", lambda: index.sync(entity_for(Company)))["crm.company"].records) == [
        str(company.pk)
    ]
    site.execute("COMMIT")
    assert (Change.objects.count(), find(name="new"), find(name="old")) == (1, company, None)


@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
@pytest.mark.parametrize("is_committed", [False, True])
def test_the_site_neither_waits_nor_fails_while_the_queue_is_worked_off(queued, level, is_committed):
    company, site = queued
    site.execute(f"BEGIN ISOLATION LEVEL {level}; SELECT FROM crm_company")
    with nullcontext() if is_committed else transaction.atomic():
        sync()
        site.execute("UPDATE crm_company SET name = 'New'; COMMIT")
    assert find(name="new") == company

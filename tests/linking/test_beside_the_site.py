"""A site's replica is never trusted, and its writes are not held up by the triggers' installation."""

import threading
from contextlib import closing

import pytest
from django.apps import apps
from django.core.management import call_command
from django.db import connection, connections, router
from tablib import Dataset

import linking
from importer.crm.models import Company
from importer.crm.resources import ContactResource
from importer.undo import undo_import
from linking import db, merging, review
from linking.index import entries, triggers
from linking.index.following import after_migrate
from tests.factories import CompanyFactory
from tests.importer.admin.clerk import Clerk
from tests.imports import index_is_right, link, outcomes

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
    assert "was undone" in clerk.do("undo").text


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
    after_migrate("default")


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


@pytest.mark.parametrize(
    "rebuild", [lambda: call_command("reindex", "crm.Company"), lambda: linking.resolve(Company, name="B")]
)
def test_the_site_writes_while_the_index_is_rebuilt(site, monkeypatch, rebuild):
    read_all = entries.read_all

    def write_and_read(entity):
        site.cursor().execute(INSERT)
        return read_all(entity)

    with monkeypatch.context() as patch:
        patch.setattr(entries, "read_all", write_and_read)
        rebuild()
    assert Company.objects.filter(name="A").count() == 1
    assert index_is_right(Company)

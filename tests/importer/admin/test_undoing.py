"""What the pages say that an undo keeps, and whose permissions its worker applies."""

from datetime import timedelta

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.test import TestCase
from django.utils import timezone

from importer import tasks
from importer.crm.models import Company, Contact
from importer.undo import undo_import
from linking.models import BackgroundJob
from tests.factories import ContactFactory
from tests.importer.admin.clerk import Clerk, url
from tests.importer.undo.support import merge
from tests.imports import crm_state, load
from tests.tenantapp.factories import CustomerFactory, ShopFactory, StaffFactory, tenant_staff
from tests.tenantapp.models import Order
from tests.undoapp.imports import Students
from tests.undoapp.models import Student


@pytest.fixture
def run(clerk):
    """Its company has since gained another contact."""
    run = clerk.load(Contact, "email,company", "a@mail.example,Acme")
    ContactFactory(company=Company.objects.get())
    return run


def check(clerk, run):
    return clerk.post(url("undo", run), rehearse="1")


def test_a_check_lists_what_would_be_kept_and_changes_nothing(clerk, run):
    before = crm_state()
    assert "1 of these would be kept" in check(clerk, run).text
    assert f"Acme: contact “{Contact.objects.latest('pk')}” points at it" in clerk.text
    assert crm_state() == before
    assert "was undone" in clerk.do("undo", run).text
    assert not BackgroundJob.objects.exists()


def test_a_check_foretells_the_held_rows_that_would_be_released(clerk):
    run = load("companies", "name,website", "Acme,a.example", "Acme,b.example")
    assert "It would settle" not in check(clerk, run).text
    load("contacts", "email,company", "a@mail.example,Acme")
    assert "It would settle 1 question, and release its held rows." in check(clerk, run).text
    assert not Contact.objects.exists()


def test_a_check_does_not_count_another_tenants_questions(db):
    clerk, other = Clerk(tenant_staff()), ShopFactory()
    run = clerk.load(Order, "number,customer", "N-1,Ann")
    namesake, _ = CustomerFactory.create_batch(2, shop=other, name="Bob")
    load("shop-orders", "number,customer", "N-2,Bob", scope=other.pk)
    namesake.delete()
    assert undo_import(run, dry_run=True).would_settle == 1
    assert "It would settle" not in check(clerk, run).text


def test_a_check_is_left_to_a_worker_and_replaces_the_last(clerk, run):
    check(clerk, run)
    Contact.objects.latest("pk").delete()
    clerk.works = False
    assert "Checking what would be kept" in check(clerk, run).text
    assert "Acme" not in clerk.text
    tasks.check_undo.call(BackgroundJob.objects.get(subject=run.pk).pk)
    assert "nothing would be kept" in clerk.open(url("undo", run), checked="").text


def test_a_check_that_edits_may_have_outdated_is_not_shown(clerk, run):
    check(clerk, run)
    assert "of these would be kept" not in clerk.open(url("undo", run)).text
    BackgroundJob.objects.update(finished_at=timezone.now() - timedelta(minutes=2))
    assert "of these would be kept" not in clerk.open(url("undo", run), checked="").text


def test_a_kept_record_is_named_and_linked_only_for_who_may_view_it(clerk, run):
    link = f"/admin/crm/company/{Company.objects.get().pk}/change/"
    assert link in clerk.do("undo", run).page.content.decode()
    colleague = Clerk(StaffFactory(may=["add_contact", "change_contact"])).open(url("change", run))
    assert f"Company {Company.objects.get().pk}: contact" in colleague.text
    assert link not in colleague.page.content.decode()
    assert colleague.post(url("undo", run), rehearse="1").page.status_code == 403


def test_a_kept_record_that_was_merged_away_is_named(clerk):
    run = clerk.load(Contact, "email,company", "a@mail.example,Tern")
    merge(Company.objects.create(name="Acme"), Company.objects.get(name="Tern"))
    assert "Tern: merged since" in clerk.do("undo", run).text


def test_a_reason_names_fields_as_the_admin_does(clerk):
    run = clerk.load(Contact, "email,tags", "a@mail.example,red")
    Contact.objects.update(first_name="Al")
    assert "“First name” was edited since the import" in clerk.do("undo", run).text
    assert "red: it is among the “Tags” of a contact" in clerk.text


def ask_to_undo(clerk, run):
    """Returns what lets the worker begin."""
    with TestCase.captureOnCommitCallbacks() as queued:
        clerk.client.post(url("undo", run))
    [begin] = queued
    return begin


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda user: user.user_permissions.remove(user.user_permissions.get(codename="delete_order")),
            "mei may no longer undo this import.",
        ),
        (lambda user: user.shops.set([ShopFactory()]), "mei may no longer undo this import."),
        (lambda user: User.objects.filter(pk=user.pk).update(is_active=False), "mei may no longer undo"),
        (lambda user: user.delete(), "The account that asked for it is gone."),
    ],
    ids=["permission", "tenant", "inactive", "deleted"],
)
def test_an_undo_stops_if_who_asked_has_lost_the_right_meanwhile(db, change, cause):
    shop = ShopFactory()
    uploader, asker = Clerk(tenant_staff(shop)), Clerk(tenant_staff(shop, username="mei"))
    run = uploader.load(Order, "number", "N-1")
    begin = ask_to_undo(asker, run)
    change(asker.user)
    begin()
    assert Order.objects.exists()
    assert f"The undo failed, and changed nothing. {cause}" in uploader.open(url("change", run)).text
    assert "was undone" in uploader.do("undo", run).text


def test_an_undo_does_not_depend_on_the_uploader_and_gets_a_restored_request(db, monkeypatch):
    shop, order_admin = ShopFactory(), admin.site.get_model_admin(Order)
    uploader = Clerk(tenant_staff(shop))
    begin = ask_to_undo(Clerk(tenant_staff(shop)), uploader.load(Order, "number", "N-1"))
    uploader.user.delete()
    monkeypatch.setattr(order_admin, "get_linking_scope", lambda request: request.tenant)
    monkeypatch.setattr(order_admin, "restore_import_request", lambda r, run: setattr(r, "tenant", run.scope))
    begin()
    assert not Order.objects.exists()


def test_a_commands_run_of_a_model_that_has_no_admin_is_undone(clerk):
    assert "was undone" in clerk.do("undo", load(Students, "name,room", "Al,R1")).text
    assert not Student.objects.exists()

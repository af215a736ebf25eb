"""The values that a preview would write, and that a run has written."""

import pytest

from importer.crm.models import Company, Contact, Product
from importer.runs import report
from tests.factories import CompanyFactory, ContactFactory
from tests.importer.admin.clerk import Clerk, url
from tests.tenantapp.factories import StaffFactory
from tests.tenantapp.models import Lead

pytestmark = pytest.mark.django_db

HEADER = "email,city,company,tags"


def values(clerk):
    notes = clerk.page.context["notes"]
    return [(n["number"], c["label"], c["old"], c["new"]) for n in notes for c in n["changes"]]


def test_new_records_have_the_same_values_in_the_preview_and_the_result(clerk):
    clerk.upload(Contact, HEADER, "jo@mail.example,Oslo,Acme,vip").preview()
    expected = {"Email": "jo@mail.example", "City": "Oslo", "Company": "Acme", "Tags": "vip"}
    assert {label: new for _, label, _, new in values(clerk.follow("New records"))} == expected
    assert {label: new for _, label, _, new in values(clerk.confirm().follow("New records"))} == expected
    assert values(clerk.follow("Company: new records")) == [(2, "Name", "", "Acme")]


def test_a_preview_says_if_it_lists_only_the_first_new_records(clerk, monkeypatch, settings):
    monkeypatch.setattr(report, "MOST_NEW_LISTED", 3)
    settings.IMPORTER_CHUNK_SIZE = 2
    assert "The first new records 3" in clerk.upload(Product, "sku", *"ABCDEFG").preview().text


def test_a_run_shows_old_and_new_values_also_before_and_after_its_undo(clerk):
    ContactFactory(email="jo@mail.example", city="Bergen", company=CompanyFactory(name="Old Ltd"))
    CompanyFactory(name="Acme")
    run = clerk.load(Contact, HEADER, "jo@mail.example,Oslo,Acme,")
    expected = [(2, "City", "Bergen", "Oslo"), (2, "Company", "Old Ltd", "Acme")]
    assert values(clerk.follow("Undo this import").follow("see the values")) == expected
    assert values(clerk.do("undo", run).follow("Updates")) == expected


def test_a_result_does_not_name_linked_records_of_a_model_that_is_out_of_view():
    ContactFactory(email="jo@mail.example")
    CompanyFactory(name="Acme", website="a.example")
    clerk = Clerk(StaffFactory(may=["add_contact", "change_contact"]))
    clerk.load(Contact, "email,company_domain", "jo@mail.example,a.example")
    assert values(clerk.follow("Updates")) == [(2, "Company", "", "a company that you may not view")]


def test_the_values_are_paged_across_the_journals_pages(clerk, settings):
    settings.IMPORTER_CHUNK_SIZE = 35
    run = clerk.load(Product, "sku", *(f"P{n}" for n in range(120)))
    pages = [clerk.open(url("change", run), p=p).page.context["notes"] for p in (1, 2, 3)]
    assert [note["name"] for page in pages for note in page] == [f"P{n}" for n in range(120)]


def test_values_of_models_and_records_that_the_viewer_may_not_see_are_left_out():
    Company.objects.create(name="Acme")
    clerk = Clerk(StaffFactory(may=["add_contact", "change_contact", "add_tag", "tenantapp"]))
    clerk.load(Contact, HEADER, "jo@mail.example,,Acme,vip")
    assert [tab.title for tab in clerk.page.context["tabs"]] == ["New records"]

    run = clerk.load(Lead, "name,owner", f"Mine,{clerk.user.username}")
    Lead.objects.update(name="Secret", owner="other")
    assert "A record that you cannot see" in clerk.open(url("change", run)).text
    assert "Secret" not in clerk.text

"""No page of a run has a stored value that the viewer's change form leaves out."""

import pytest
from django.contrib import admin
from django.urls import reverse

from importer.crm.models import Company, Contact
from linking.models import Question
from tests.factories import CompanyFactory, ContactFactory
from tests.importer.admin.clerk import Clerk, url
from tests.imports import load
from tests.orderapp.imports import Directory
from tests.orderapp.models import Employee
from tests.tenantapp.factories import StaffFactory, tenant_staff
from tests.tenantapp.models import Customer

pytestmark = pytest.mark.django_db


@pytest.fixture
def hide(monkeypatch):
    """Only from the change form, and only for records that ``when`` picks."""

    def leave_out(model, *names, when=lambda record: True):
        def get_exclude(request, obj=None):
            return names if obj and when(obj) else ()

        monkeypatch.setattr(admin.site.get_model_admin(model), "get_exclude", get_exclude)

    return leave_out


def every_tab(clerk, run=None):
    path = url("change", run or clerk.run)
    return " ".join(clerk.open(path, show=tab.name).text for tab in clerk.open(path).page.context["tabs"])


def test_an_update_names_the_field_without_its_values(clerk, hide):
    hide(Contact, "city", when=lambda contact: contact.email.startswith("jo"))
    ContactFactory(email="al@mail.example", city="Bergen")
    ContactFactory(email="jo@mail.example", city="Secret")
    clerk.upload(Contact, "email,city", "al@mail.example,Oslo", "jo@mail.example,Ipoh").preview()
    for text in (every_tab(clerk), every_tab(clerk.confirm())):
        assert "City Bergen Oslo" in text
        assert "City (not shown in the admin)" in text
        assert "Secret" not in text


@pytest.mark.parametrize("is_hidden", [True, False])
@pytest.mark.parametrize(
    ("model", "name", "lines"),
    [
        (Company, "website", ["email,company", "jo@mail.example,Acme"]),
        (Contact, "company", ["email,company", "jo@mail.example,Tern"]),
    ],
)
def test_a_linked_records_name_that_is_made_of_its_keys(clerk, hide, model, name, lines, is_hidden):
    company = CompanyFactory(name="Secret Ltd") if name == "company" else None
    CompanyFactory(name="Acme", website="secret.example")
    CompanyFactory(name="Tern")
    ContactFactory(email="jo@mail.example", company=company)
    hide(model, *[name] * is_hidden)
    clerk.upload(Contact, *lines).preview()
    assert ("secret" in every_tab(clerk).lower()) != is_hidden


def test_what_a_linked_record_keeps(clerk, hide):
    CompanyFactory(name="Secret Ltd", website="acme.example")
    clerk.load(Contact, "email,company,company_domain", "jo@mail.example,Acme,acme.example")
    assert "Acme Secret Ltd" in clerk.follow("Not written").text
    hide(Company, "name")
    assert "Acme another value" in clerk.follow("Not written").text


def test_a_colleagues_conflicts(clerk, hide):
    lines = ("email,city", "jo@mail.example,Secret", "jo@mail.example,Oslo")
    run = load("contacts", *lines, on_duplicate=["first"])
    assert "Secret row 2, used" in every_tab(clerk, run)
    hide(Contact, "city")
    assert "Secret" not in every_tab(clerk, run)


def test_an_edit_that_a_feed_has_replaced(clerk, hide):
    load(Directory, "no,email,phone", "1,a@x.example,111")
    Employee.objects.update(phone="98765")
    run = load(Directory, "no,email,phone", "1,a@x.example,222")
    assert "edited to '98765'" in every_tab(clerk, run)
    hide(Employee, "phone")
    assert "98765" not in every_tab(clerk, run)


def test_what_an_answer_says_of_its_rows(clerk, hide):
    hide(Contact, "city")
    ContactFactory(email="jo@mail.example", city="Secret")
    lines = ("email,city,company", "jo@mail.example,Oslo,New")
    load("contacts", *lines, on_existing="fill", missing={"company": "hold"})
    clerk.post(reverse("admin:linking_question_answer", args=[Question.objects.get().pk]), action="create")
    assert "'Oslo' is not written" in clerk.text
    assert "Secret" not in clerk.text


def test_a_preview_has_no_ids_of_records_that_are_out_of_view():
    ContactFactory(email="jo@mail.example", company=CompanyFactory(name="Secret"))
    acme = CompanyFactory(name="Acme")
    clerk = Clerk(StaffFactory(may=["add_contact", "change_contact"]))
    clerk.upload(Contact, "email,company", "jo@mail.example,Acme", "al@mail.example,Acme").preview()
    text = every_tab(clerk)
    assert text.count("a company that you may not view") == 3
    assert f"company {acme.pk}" not in text


def test_a_result_names_the_viewers_own_tenant():
    clerk = Clerk(tenant_staff())
    clerk.user.user_permissions.remove(*clerk.user.user_permissions.filter(codename__endswith="_shop"))
    run = clerk.load(Customer, "name", "Ann")
    assert f"Shop {clerk.user.shops.get()}" in every_tab(clerk, run)


def test_a_result_tells_a_deleted_record_from_a_hidden_one(clerk, monkeypatch):
    run = clerk.load(Contact, "email,company", "jo@mail.example,Acme", "al@mail.example,Tern")
    Company.objects.filter(name="Acme").delete()
    monkeypatch.setattr(admin.site.get_model_admin(Company), "get_queryset", lambda _: Company.objects.none())
    notes = clerk.open(url("change", run), show="create").page.context["notes"]
    names = [change["new"] for note in notes for change in note["changes"] if change["label"] == "Company"]
    assert names == ["a company that is gone", "a company that you may not view"]

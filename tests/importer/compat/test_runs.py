"""``import_data`` as a run, and hooks in runs."""

import io
from datetime import date

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.db import transaction
from tablib import Dataset

from importer import import_file
from importer.crm.models import Company, Contact
from importer.crm.resources import ContactResource
from importer.models import Run
from linking.models import Question
from tests.compatapp.models import Book
from tests.compatapp.resources import SignedContactResource
from tests.factories import CompanyFactory, ContactFactory
from tests.importer.compat.both import dataset, resource, totals
from tests.imports import crm_state, load, outcomes, stored

pytestmark = pytest.mark.django_db

ROWS = ("email,company,tags", "a@x.example,Acme,vip", "b@x.example,ACME ,vip")


def test_a_dry_run_and_then_a_real_one():
    contacts, before = ContactResource(), crm_state()
    dry = contacts.import_data(dataset(*ROWS), dry_run=True)
    assert (totals(dry), dry.run, crm_state(), Run.objects.count()) == ({"new": 2}, None, before, 0)
    assert contacts.import_data(dataset(*ROWS)).run.created == 2
    assert stored(Contact, "company__name", "tags__name") == [("Acme", "vip")] * 2


def test_the_callers_rollback_leaves_no_stale_id():
    contacts = ContactResource()
    with transaction.atomic():
        contacts.import_data(dataset(*ROWS))
        transaction.set_rollback(True)
    assert totals(contacts.import_data(dataset(*ROWS))) == {"new": 2}
    assert Company.objects.get().contacts.count() == 2


def test_queries_grow_with_chunks(django_assert_max_num_queries):
    rows = ([f"c{n}@x.example", f"Company {n % 50}"] for n in range(10_000))
    data = Dataset(*rows, headers=["email", "company"])
    for expected in ("new", "skip"):
        with django_assert_max_num_queries(99):
            assert totals(ContactResource().import_data(data)) == {expected: 10_000}
    assert Company.objects.count() == 50


def test_a_str_that_follows_a_link_costs_no_query_for_each_row(book, django_assert_max_num_queries):
    data = dataset("isbn,title,author", *(f"n{n},T,{book.author_id}" for n in range(200)))
    with django_assert_max_num_queries(99):
        assert resource().import_data(data).rows[-1].object_repr == "T by Ann"


class Shouting(ContactResource):
    def before_import_row(self, row, **kwargs):
        Company.objects.create(name=f"side effect of dry_run={kwargs['dry_run']}")

    def skip_row(self, instance, original, row, import_validation_errors=None):
        return instance.company.name == "Skip"

    def before_save_instance(self, instance, row, **kwargs):
        if instance.city == "bad":
            raise ValidationError({"city": "No."})
        instance.city = instance.city.upper()

    def after_import_row(self, row, row_result, **kwargs):
        if row_result.is_new():
            Contact.objects.get(pk=row_result.object_id)


def test_a_preview_with_hooks_foresees_the_run_and_stores_nothing():
    ContactFactory(email="a@x.example", city="OSLO", company=CompanyFactory(name="Acme"))
    lines = ["email,city,company", "a@x.example,oslo,Acme", "b@x.example,bad,Acme"]
    lines += ["c@x.example,,Skip", "d@x.example,rome,New"]
    before, expected = crm_state(), {"unchanged": 1, "rejected": 1, "skipped": 1, "created": 1}
    assert outcomes(load(Shouting, *lines, dry_run=True)) == expected
    assert crm_state() == before
    assert outcomes(load(Shouting, *lines)) == expected
    assert not Company.objects.filter(name="Skip").exists()


def test_held_rows_are_released_through_the_hooks_with_their_arguments():
    acme, _ = CompanyFactory.create_batch(2, name="Acme")
    ann, bo = (User.objects.create(username=name) for name in ("ann", "bo"))
    data = dataset("email,company,city,source", "a@x.example,Acme,Oslo,fair", "b@x.example,Acme,Rome,web")
    result = SignedContactResource(owner=ann).import_data(data, user=bo, request=object())
    assert "Held for review" in result.invalid_rows[0].non_field_specific_errors[0]
    call_command("review", "answer", Question.objects.get().pk, "--record", acme.pk, stdout=io.StringIO())
    assert stored(Contact, "city", "last_name", "company") == [
        ("Oslo!", "ann/bo/fair", acme.pk),
        ("Rome!", "ann/bo/web", acme.pk),
    ]


def test_after_import_gets_a_files_dataset_and_result():
    seen = []

    class Reporting(ContactResource):
        def after_import(self, dataset, result, **kwargs):
            seen.append((dataset["email"], totals(result)))

    load(Reporting, *ROWS)
    assert seen == [(["a@x.example", "b@x.example"], {"new": 2})]


def test_a_date_widget_with_a_format_takes_a_workbooks_date():
    file = io.BytesIO(Dataset(["1", date(2026, 2, 1)], headers=["isbn", "published"]).xlsx)
    import_file(resource(widgets={"published": {"format": "%d/%m/%Y"}}), file)
    assert stored(Book, "published") == [date(2026, 2, 1)]

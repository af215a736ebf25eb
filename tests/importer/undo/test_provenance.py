import pytest
from django.core.management import CommandError
from django.db import connection
from django.test.utils import CaptureQueriesContext

from importer import import_file
from importer.crm.models import Company, Contact, Product
from importer.provenance import provenance
from linking import merging
from linking.entities import entity_for
from linking.errors import Refused
from linking.history import journal
from tests.factories import CompanyFactory, ContactFactory, TagFactory
from tests.importer.undo.support import command, merge, undo
from tests.imports import csv_file, link, load


def origins(record):
    return {origin.field: str(origin) for origin in provenance(type(record), record.pk)}


def test_a_to_many_value_names_the_first_row_that_gave_it():
    TagFactory(name="old")
    load("contacts", "email,tags", "a@x.example,", "a@x.example,x", "a@x.example,X;old", "a@x.example,y;old")
    contact = Contact.objects.get()
    rows = {origin.value: origin.row for origin in provenance(Contact, contact.pk) if origin.field == "tags"}
    assert {tag.name: rows[tag.pk] for tag in contact.tags.all()} == {"x": 3, "old": 4, "y": 5}


def test_each_field_names_its_run_file_and_row():
    files = (
        csv_file(["email,city", "a@x.example,Oslo"], "a.csv"),
        csv_file(["email,phone", "b@x.example,", "a@x.example,1"], "b.csv"),
    )
    first = import_file("contacts", *files)
    second = load("contacts", "email,city,first_name,last_name", "a@x.example,Oslo,Al,Berg")
    Contact.objects.update(last_name="")
    assert origins(Contact.objects.get(email="a@x.example")) == {
        "email": f"run {first.pk}, a.csv, row 2",
        "city": f"run {first.pk}, a.csv, row 2",
        "phone": f"run {first.pk}, b.csv, row 3",
        "first_name": f"run {second.pk}, rows.csv, row 2",
        "last_name": f"edited since run {second.pk}, rows.csv, row 2",
    }


def test_a_link_that_filled_a_blank_is_named():
    acme = CompanyFactory(name="Acme")
    run = link("Brio/", "Acme/acme.example")
    assert origins(acme) == {"name": "unknown", "website": f"run {run.pk}, rows.csv, row 3 (link company)"}


def test_each_tag_has_its_own_origin():
    runs = [load("contacts", "email,tags", f"a@x.example,{tag}") for tag in "xy"]
    contact = Contact.objects.get()
    contact.tags.add(TagFactory())
    assert [o.run for o in provenance(Contact, contact.pk) if o.field == "tags"] == [
        runs[0].pk,
        runs[1].pk,
        None,
    ]


def test_through_merges_to_the_row_that_gave_the_losers_value():
    run = load(
        "contacts", "email,city,phone,tags", "a@x.example,Oslo,,", "b@x.example,,,", "c@x.example,,1,x"
    )
    a, b, c = Contact.objects.order_by("email")
    inner, outer = merge(b, c), merge(a, b)
    found = origins(a)
    assert found["city"] == f"run {run.pk}, rows.csv, row 2"
    assert found["phone"] == f"merge {outer.pk}, from record {b.pk}: run {run.pk}, rows.csv, row 4"
    assert found["tags"] == f"merge {inner.pk}, from record {c.pk}: run {run.pk}, rows.csv, row 4"
    with pytest.raises(Refused, match=f"merged into {a.pk}"):
        origins(c)
    merging.unmerge(inner)
    assert (origins(c)["phone"], "phone" in origins(a)) == (f"run {run.pk}, rows.csv, row 4", False)


def test_what_follows_a_merge_outranks_it():
    survivor = ContactFactory(email="a@x.example")
    done = merge(survivor, ContactFactory(city="Oslo", phone="1", first_name="Al"))
    run = load("contacts", "email,city", "a@x.example,Rome")
    Contact.objects.update(first_name="Bo")
    found = origins(survivor)
    assert found["city"].startswith(f"run {run.pk}")
    assert found["phone"] == f"merge {done.pk}, from record {done.losers[0]}"
    assert found["first_name"] == f"edited since merge {done.pk}"


def test_a_link_that_a_merge_moved_is_not_edited():
    run = link("Acme/")
    merge(CompanyFactory(), Company.objects.get(name="Acme"))
    assert origins(Contact.objects.get())["company"] == f"run {run.pk}, rows.csv, row 2"


def test_an_undone_run_counts_only_for_what_was_kept():
    first = load("contacts", "email,city", "a@x.example,Oslo")
    second = load("contacts", "email,city", "a@x.example,Rome", "b@x.example,Lima")
    Contact.objects.filter(email="b@x.example").update(phone="1")
    undo(second)
    cities = [origins(contact)["city"] for contact in Contact.objects.order_by("email")]
    assert cities == [f"run {first.pk}, rows.csv, row 2", f"run {second.pk}, rows.csv, row 3"]


def test_queries_do_not_grow_with_the_history():
    def queries():
        with CaptureQueriesContext(connection) as captured:
            origins(Contact.objects.get())
        return len(captured)

    load("contacts", "email,tags", "a@x.example,x")
    few = queries()
    for n in range(4):
        load("contacts", "email,city,tags", f"a@x.example,{n},{n}")
        merge(Contact.objects.get(), ContactFactory())
    assert queries() == few


def test_the_command_names_a_linked_record():
    link("Acme/")
    contact = Contact.objects.get()
    assert f"company: “Acme” #{contact.company_id}" in command("provenance", "crm.Contact", contact.pk)[1]


def test_the_command():
    run = load("products", "sku,price", "A,1.50", by="mei")
    pk = Product.objects.get().pk
    price = next(o for o in command("provenance", "crm.Product", pk, "--json")[1] if o["field"] == "price")
    assert [price[name] for name in ("value", "kind", "run", "row", "by")] == [
        "1.50",
        "import",
        run.pk,
        2,
        "mei",
    ]
    assert f"run {run.pk}, rows.csv, row 2" in command("provenance", "crm.product", pk)[1]
    for model, record, message in [
        ("crm", 1, "no model"),
        ("crm.Product", "x", "no id"),
        ("crm.Product", 0, "no product 0"),
    ]:
        with pytest.raises(CommandError, match=message):
            command("provenance", model, record)


def test_a_value_that_no_row_gave_names_only_its_run():
    run = load("products", "sku", "A")
    product = Product.objects.get()
    Product.objects.update(active=False)
    change = journal.Change(product.pk, journal.NO_ROW, {"active": False}, {"active": True})
    journal.save(list(journal.to_pages(run.cause, entity_for(Product), [change])))
    [origin] = [origin for origin in provenance(Product, product.pk) if origin.field == "active"]
    assert (origin.file, origin.row, str(origin)) == (
        "",
        None,
        f"run {run.pk}, as its file no longer had the record",
    )

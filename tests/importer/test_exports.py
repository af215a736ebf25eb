import io
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest
from django.utils import translation
from import_export import widgets
from import_export.fields import Field
from import_export.formats import base_formats
from openpyxl import load_workbook
from tablib import Dataset

from importer import import_file
from importer.crm.models import Company, Contact, Product
from importer.crm.resources import CompanyResource, ContactResource, ProductResource
from linking.errors import Refused
from tests.compatapp.models import Author, Book, Genre, Shelf
from tests.compatapp.resources import BookResource, ShelfResource
from tests.factories import CompanyFactory, ContactFactory, ProductFactory, TagFactory
from tests.importer.compat.both import resource, totals
from tests.imports import crm_state, load, outcomes, stored

pytestmark = pytest.mark.django_db

AWKWARD = [
    "=1+1",
    "'=1",
    "-",
    "@x",
    "+47 22 00 00 00",
    "007",
    "#N/A",
    "'#N/A",
    "4.00638E+12",
    "a\r\nb",
    'say "hi"; ok',
    " x ",
    "Łódź",
]


@pytest.fixture(params=["CSV", "TSV", "XLSX", "JSON"])
def comes_back(request):
    """Asserts that an export, made as the admin makes it, changes nothing by either way in."""
    kind = getattr(base_formats, request.param)()

    def check(made):
        dataset, before = made.export(force_native_type=kind.is_binary()), crm_state()
        data, name = kind.export_data(dataset), f"export.{kind.get_extension()}"
        assert len(dataset)
        file = io.BytesIO(data if kind.is_binary() else data.encode())
        assert outcomes(import_file(made, file)) == {"unchanged": len(dataset)}
        assert totals(made.import_data(kind.create_dataset(data), file_name=name)) == {"skip": len(dataset)}
        assert crm_state() == before

    return check


def companies():
    acme = CompanyFactory(name="Acme", city="Ipoh")
    twin = CompanyFactory(name="Acme", city="Penang")
    return [
        acme,
        twin,
        CompanyFactory(name="Acme", city="Penang"),
        CompanyFactory(name="ACME", website="acme.example", parent=twin),
        CompanyFactory(name="Acme", email="hi@acme-two.example", parent=acme),
        CompanyFactory(name="Chain North", website="chain.example"),
        CompanyFactory(name="Chain South", website="https://www.chain.example/south"),
        CompanyFactory(name="", website="chain.example"),
        CompanyFactory(name="Social", website="facebook.com/social"),
        CompanyFactory(name="", phone="555"),
        *(CompanyFactory(name=text, address=text) for text in AWKWARD),
    ]


def test_companies_come_back(comes_back):
    companies()
    comes_back(CompanyResource())


def test_contacts_come_back(comes_back):
    tags = [TagFactory(name=name) for name in ("a, b", "c;d", "x ::: y", '12"', "[1]", "vip", "VIP", "=2")]
    for n, company in enumerate(companies()):
        contact = ContactFactory(company=company, city=AWKWARD[n % len(AWKWARD)])
        contact.tags.set(tags[n % 8 : n % 8 + n % 3])
    ContactFactory.create_batch(2, email="twice@x.example")
    ContactFactory(email="TWICE@x.example", city="Oslo")
    comes_back(ContactResource())


def test_records_with_no_key_come_back(comes_back, settings):
    settings.IMPORTER_CHUNK_SIZE = 2
    load("contacts", "first_name,city", "Edited,Oslo")
    Contact.objects.update(city="Rome")
    for company in (None, None, None, *CompanyFactory.create_batch(2, name="Acme")):
        ContactFactory(email="", first_name="Ann ", company=company)
    ContactFactory(email="", company=CompanyFactory())
    ContactFactory(email="", first_name="Bo", company=CompanyFactory(name="", phone="555"))
    ContactFactory(email="twice@x.example", company=CompanyFactory(name="", phone="556"))
    ContactFactory(email="twice@x.example", company=CompanyFactory())
    ContactFactory(email="", first_name="Ann").tags.add(TagFactory())
    comes_back(ContactResource())


@pytest.mark.parametrize("language", ["en", "de"])
def test_every_kind_of_value_comes_back(comes_back, settings, language):
    settings.USE_THOUSAND_SEPARATOR, settings.TIME_ZONE = True, "Europe/Oslo"
    settings.DATE_INPUT_FORMATS = ["%d/%m/%Y"]
    book = Book.objects.create(
        copies=1234,
        weight=Decimal("1.234"),
        rating=2.125,
        published=date(2026, 2, 1),
        sold_at=datetime(2026, 10, 25, 1, 30, 0, 123456, UTC),  # the second 02:30 of that night
        opens=time(9, 30, 0, 5),
        length=timedelta(days=-1, seconds=5),
        extra={"a": [1.5, "é"]},
        in_print=False,
        author=Author.objects.create(name="Ann"),
    )
    book.genres.add(Genre.objects.create(name="Crime"))
    Book.objects.create(published=date(1850, 1, 2), copies=-5000, weight=Decimal("-100.500"))
    with translation.override(language):
        comes_back(BookResource())


@pytest.mark.parametrize("value", [0, False, [], {}])
def test_empty_json_is_not_cleared(value):
    Book.objects.create(extra=value)
    file = io.BytesIO(BookResource().export().csv.encode())
    assert outcomes(import_file(BookResource(), file, blank="clear")) == {"unchanged": 1}


def test_long_numbers_come_back(comes_back):
    Book.objects.create(weight=Decimal("12345678901234567.891"), rating=0.1 + 0.2)
    Book.objects.create(rating=1e22)
    Book.objects.create(rating=1e-9)
    comes_back(BookResource())


def test_a_stock_widgets_separator_in_a_value_comes_back(comes_back):
    class Body:
        genres = Field("genres", widget=widgets.ManyToManyWidget(Genre, field="name"))

    Book.objects.create(isbn="1").genres.add(Genre.objects.create(name="Crime, true"))
    comes_back(resource(Body))


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("size", [1, 100])
def test_a_record_with_no_key_stands_for_one_equal_row(settings, size, dry_run):
    settings.IMPORTER_CHUNK_SIZE = size
    ContactFactory(email="", first_name="Ann")
    ContactFactory(email="", first_name="Bo", city="Oslo")
    ContactFactory(email="", first_name="Cy").tags.add(TagFactory())
    run = load("contacts", "first_name", "Ann", "Ann", "Ann", "ANN", "Bo", "Cy", dry_run=dry_run)
    assert outcomes(run) == {"unchanged": 1, "created": 5}


def test_a_row_remembers_the_record_that_it_equalled():
    ContactFactory(email="", first_name="Ann")
    load("contacts", "first_name", "Ann")
    assert outcomes(load("contacts", "first_name", "Ann", "Ann")) == {"unchanged": 1, "created": 1}
    Contact.objects.update(city="Oslo")
    assert outcomes(load("contacts", "first_name", "Ann", "Ann")) == {"unchanged": 2}


def test_every_way_to_a_text_file_is_guarded():
    ProductFactory(sku="=1+1", name="-", qty=-5)
    dataset = ProductResource().export()
    assert dataset[0][0] == "=1+1"
    for text in (dataset.csv, dataset.get_csv(), dataset.export("csv"), dataset.tsv.replace("\t", ",")):
        assert text.splitlines()[1].startswith("'=1+1,'-,-5,")
    assert "'=1+1;'-" in dataset.export("csv", delimiter=";")
    assert '"=1+1"' in dataset.json
    assert totals(ProductResource().import_data(dataset)) == {"skip": 1}


def test_a_dataset_from_csv_tells_an_error_from_guarded_text():
    dataset = Dataset().load("sku,name\nA,#N/A\nB,'#N/A\n", "csv")
    assert totals(ProductResource().import_data(dataset, file_name="in.csv")) == {"new": 1, "invalid": 1}
    assert stored(Product, "sku", "name") == [("B", "#N/A")]


def test_a_workbook_has_text_as_text_and_numbers_as_numbers():
    ProductFactory(sku="007", name="=1+1", qty=100, price=Decimal("10.50"), available_on=date(2026, 2, 1))
    ProductFactory(sku="#N/A")
    _, first, second = load_workbook(io.BytesIO(ProductResource().export(force_native_type=True).xlsx)).active
    assert [cell.value for cell in first] == ["007", "=1+1", 100, 10.5, datetime(2026, 2, 1), True]
    assert {first[1].data_type, second[0].data_type} == {"s"}


def test_queries_do_not_grow_with_the_records(django_assert_num_queries):
    load("contacts", "email,company,tags", *(f"c{n}@x.example,Company {n},t{n}" for n in range(300)))
    with django_assert_num_queries(4):
        assert ContactResource().export()[-1][-3:] == ("Company 299", "", "t299")
    with django_assert_num_queries(4):
        assert len(ContactResource().export(Contact.objects.order_by("-pk")[:200])) == 200


def test_export_hooks_and_selected_fields():
    class Hooked(CompanyResource):
        def filter_export(self, queryset, **kwargs):
            return queryset.filter(city=kwargs["city"])

        def dehydrate_name(self, company):
            return f"={company.name}"

        def after_export(self, queryset, dataset, **kwargs):
            dataset.append(["@end"])

    Company.objects.bulk_create([Company(name="A", city="Oslo"), Company(name="B")])
    assert Hooked().export(city="Oslo", export_fields=["name"]).csv.split() == ["name", "'=A", "'@end"]


def test_an_export_keeps_to_its_scope():
    shelves = [Shelf.objects.create(shop=shop, code=shop[0]) for shop in ("north", "south")]
    for records in (None, shelves, Shelf.objects.all()[:2]):
        assert ShelfResource().export(records, scope="south")["code"] == ["s"]
    with pytest.raises(Refused, match="give a scope"):
        ShelfResource().export(scope=None)
    with pytest.raises(Refused, match="has no scope"):
        ContactResource().export(scope="south")


def test_the_last_moment_of_a_day_and_an_offset_with_seconds_come_back(comes_back, settings):
    settings.TIME_ZONE = "Europe/Berlin"
    Book.objects.create(isbn="1", opens=time.max, sold_at=datetime(1880, 1, 1, tzinfo=UTC))
    comes_back(resource(fields=("isbn", "opens", "sold_at")))


def test_names_and_lists_of_linked_records_are_guarded_as_text():
    class Body:
        author = Field("author", widget=widgets.ForeignKeyWidget(Author, "name"))

    book = Book.objects.create(isbn="1", author=Author.objects.create(name="1.10"))
    book.genres.set([Genre.objects.create(pk=pk, name=str(pk)) for pk in (1, 20)])
    _, line = resource(Body, fields=("isbn", "author", "genres")).export().csv.splitlines()
    assert line == "1,'1.10,\"'1,20\""

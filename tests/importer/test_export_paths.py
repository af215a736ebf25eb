"""An export that is made from stored values equals one that is made from model instances."""

import io
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest
from asgiref.sync import async_to_sync
from django.contrib import admin
from django.contrib.auth import get_user_model
from django.core.management import call_command
from django.db.models import Count, Prefetch, signals
from django.test import AsyncRequestFactory, RequestFactory
from import_export import widgets
from import_export.fields import Field
from import_export.formats import base_formats
from openpyxl import load_workbook

from importer import Link
from importer.admin import exporting
from importer.crm.models import Company, Contact, Tag
from importer.crm.resources import CompanyResource, ContactResource
from importer.exports import records
from tests.compatapp.models import Author, Book, Genre, Shelf
from tests.compatapp.resources import BookResource, ShelfResource
from tests.factories import CompanyFactory, ContactFactory, TagFactory
from tests.importer.compat.both import resource
from tests.imports import load
from tests.mergeapp import models as merged
from tests.oddapp import models as odd
from tests.orderapp import imports, models

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def small_batches(settings, monkeypatch):
    settings.IMPORTER_CHUNK_SIZE = 2
    monkeypatch.setattr(records, "MOST_REMEMBERED", 2)


def compared(made, queryset=None, **kwargs):
    """The rows of an export. A list of records is exported by the resource's methods, one cell at a time."""
    queryset = made.get_queryset().order_by("pk") if queryset is None else queryset
    for native in (True, False):
        quick = made.export(queryset, force_native_type=native, **kwargs)
        slow = made.export(list(queryset.all()), force_native_type=native, **kwargs)
        assert len(quick)
        assert (quick.headers, repr(quick[:])) == (slow.headers, repr(slow[:]))
    return quick


@pytest.fixture
def contacts():
    tags = [TagFactory(name=name) for name in ("z", "a, b", "", "=2", "m")]
    companies = [None, *(CompanyFactory(name=f"Firm {n}") for n in range(4))]
    for n in range(9):
        ContactFactory(company=companies[n % 5], city=f"={n}").tags.set(tags[n % 5 :][: n % 4][::-1])


@pytest.fixture
def books():
    book = Book.objects.create(
        title="One",
        copies=1234,
        weight=Decimal("1.234"),
        rating=1.234e20,
        published=date(2026, 2, 1),
        sold_at=datetime(2026, 10, 25, 1, 30, 0, 123456, UTC),
        opens=time(9, 30),
        length=timedelta(days=-1, seconds=5),
        extra={"a": [1.5, "é"]},
        author=Author.objects.create(name="Ann"),
    )
    book.genres.set(Genre.objects.create(name=name) for name in ("Verse", "Crime, true"))
    Book.objects.bulk_create([Book(title="Two"), Book(title="Three", author=book.author)])


def test_links_and_to_many_links(contacts):
    assert compared(ContactResource())[2][-3:] == (
        "Firm 1",
        Company.objects.get(name="Firm 1").website,
        ",=2",
    )
    compared(ContactResource(), Contact.objects.filter(tags__name__gt="").distinct().order_by("-city")[1:])
    compared(ContactResource(), export_fields=["tags", "company_domain"], references=True)
    compared(ContactResource(), may_follow=lambda owner, model: model is not Company)
    compared(CompanyResource())
    compared(resource(type("Body", (), {"contacts": Link(email="who")}), model=Tag))


def test_a_to_many_cell_follows_the_models_ordering(contacts, monkeypatch):
    monkeypatch.setattr(Tag._meta, "ordering", ["-name"])
    assert compared(ContactResource())["tags"][3] == "m,=2"


def test_every_kind_of_value(books):
    assert float(compared(BookResource())["rating"][0]) == 1.234e20


def test_nested_links_and_paths():
    rows = (f"S{n // 2},2026-01-01,C1,Cy,Town {n // 4},NO,K{n},It,Art {n % 2},Al,1" for n in range(8))
    load(imports.Lines, imports.HEADER, *rows)
    load(imports.Articles, "sku,shelf,also_on", 'X,A > B > C,"A > B,D"', "Y,,")
    assert compared(imports.Lines())[7][-6:] == ("NO", "K7", "It", "Art 1", "Al", "1")
    assert compared(imports.Articles())[-2] == ("X", "A > B > C", "A > B,D")
    compared(imports.Shelves())


def test_a_feeds_ids_are_read_for_a_whole_batch(settings, django_assert_max_num_queries):
    settings.IMPORTER_CHUNK_SIZE = 100
    load(imports.Payroll, "no,email,manager", *(f"{n},e{n}@x.example,{n - 1 or ''}" for n in range(1, 21)))
    assert sorted(compared(imports.Payroll())["manager"]) == sorted(["", *map(str, range(1, 20))])
    with django_assert_max_num_queries(8):
        imports.Payroll().export()


def test_a_link_reaches_what_its_default_manager_hides():
    desk = models.Desk.objects.create(name="Gone", gone=True, user=models.Employee.objects.create(email="a"))
    assert compared(imports.Desks(), type(desk)._base_manager.all())[0] == ("Gone", "a", "")


def test_keys_and_models_of_every_kind():
    ann, bo = (odd.Writer.objects.create(email=f"{name}@x.example") for name in ("ann", "bo"))
    ann.friends.add(bo)
    atlas = odd.Atlas.objects.create(
        publisher=odd.Publisher.objects.create(name="Gone", deleted=True),
        shelf=odd.Shelf.objects.create(label="A1"),
        cover=odd.Cover.objects.create(title="Blue"),
    )
    atlas.writers.add(bo, ann)
    atlas.sold_in.set(odd.Country.objects.create(code=code) for code in ('"', "NO"))
    odd.Part.objects.create(code="a")
    links = {"publisher": "name", "shelf": "label", "cover": "title", "writers": "email", "sold_in": "code"}
    body = type("Body", (), {name: Link({field: name}) for name, field in links.items()})
    for model in (odd.Book, odd.Novel, odd.Atlas):
        found = compared(resource(body, model=model, fields=list(links)))
        assert found[0] == ("Gone", "A1", "Blue", "ann@x.example,bo@x.example", '"""",NO')
    for model in (odd.Atlas, odd.Writer, odd.Part):
        compared(resource(model=model))
    assert compared(resource(type("Body", (), {"book_set": Link(pk="it")}), model=odd.Writer))["it"][0]
    club = merged.Club.objects.create()
    merged.Membership.objects.create(club=club, player=merged.Player.objects.create(name="Cy"))
    merged.Booking.objects.create(ground=merged.Ground.objects.create(club=club))
    compared(resource(model=merged.Membership, fields=["player__name", "role"]))
    compared(resource(model=merged.Booking))


class Shouting(widgets.CharWidget):
    def render(self, value, obj=None, **kwargs):
        return f"{value}!{kwargs['mark']}"


class Backwards(Field):
    def get_value(self, instance):
        return instance.title[::-1]


@pytest.mark.parametrize(
    ("field", "first", "needs_instances"),
    [
        (Field("title", widget=Shouting()), "One!?", False),
        (Field("author__name"), "Ann", False),
        (Field("author", widget=widgets.ForeignKeyWidget(Author, "name")), "Ann", False),
        (Field("genres", widget=widgets.ManyToManyWidget(Genre, "|", "name")), 'Verse|"Crime, true"', False),
        (Field("how_many"), "2", False),
        (Field("author", widget=Shouting()), "Ann!?", True),
        (Field("extra__a"), "[1.5, 'é']", True),
        (Field("published__year"), "2026", True),
        (Backwards("title"), "enO", True),
        (Field(dehydrate_method=lambda book: book.author and book.author.name), "Ann", True),
    ],
)
def test_a_field_of_any_kind(books, monkeypatch, field, first, needs_instances):
    made = resource(type("Body", (), {"it": field}), fields=("it", "title", "author", "genres"))
    queryset = Book.objects.annotate(how_many=Count("genres")).order_by("pk")
    assert compared(made, queryset, mark="?")["it"][0] == first
    if not needs_instances:
        monkeypatch.delattr(records, "_from_instances")
        made.export(queryset, mark="?")


def test_dehydrate_methods_run_row_by_row(contacts):
    class Hooked(ContactResource):
        def dehydrate_email(self, contact):
            self.firm, contact.first_name = contact.company, "Edited"
            return contact.email

        def dehydrate_city(self, contact):
            return str(self.firm)

    assert compared(Hooked())[1][1:5:3] == ("Edited", "Firm 0")


@pytest.mark.parametrize("hook", ["export_field", "export_resource", "iter_queryset", "get_export_fields"])
def test_an_overridden_hook_is_called(contacts, hook):
    change = {
        "export_field": str.upper,
        "export_resource": lambda row: row[::-1],
        "iter_queryset": lambda found: list(found)[1:],
        "get_export_fields": lambda fields: [*fields, fields[0]],
    }[hook]
    method = lambda *args, **kwargs: change(getattr(ContactResource, hook)(*args, **kwargs))  # noqa: E731
    hooked = type(ContactResource)("Hooked", (ContactResource,), {hook: method})
    assert compared(hooked())[:] != ContactResource().export()[:]


def test_what_loading_a_record_does_is_kept(contacts):
    chosen = Contact.objects.prefetch_related(Prefetch("tags", Tag.objects.filter(name="m"))).order_by("pk")
    assert set(compared(ContactResource(), chosen)["tags"]) == {"", "m"}

    def hide(instance, **_):
        instance.city = "hidden"

    signals.post_init.connect(hide, Contact)
    try:
        assert set(compared(ContactResource())["city"]) == {"hidden"}
    finally:
        signals.post_init.disconnect(hide, Contact)


def test_a_scope():
    Shelf.objects.bulk_create(Shelf(shop=shop, code=shop[0]) for shop in ("north", "south"))
    assert compared(ShelfResource(), scope="south")["code"] == ["s"]


def test_the_export_command(contacts):
    out = io.TextIOWrapper(io.BytesIO())
    call_command("export", "CSV", "importer.crm.resources.ContactResource", stdout=out)
    assert out.buffer.getvalue().decode() == compared(ContactResource()).csv


def download(name, factory=RequestFactory):
    request = factory().get("/")
    request.user = get_user_model()(pk=1, is_staff=True, is_superuser=True)
    arguments = (getattr(base_formats, name)(), request, Contact.objects.all())
    model_admin = admin.site.get_model_admin(Contact)
    return model_admin._do_file_export(*arguments), model_admin.get_export_data(*arguments)


@pytest.mark.parametrize("name", ["CSV", "TSV", "JSON", "XLSX"])
def test_the_admin_streams_the_same_file(contacts, monkeypatch, name):
    monkeypatch.setattr(exporting, "MOST_IN_MEMORY", 100)
    response, whole = download(name)
    assert response.streaming
    assert response["Content-Disposition"].endswith(f'.{name.lower()}"')
    sent = response.getvalue()
    response.file_to_stream.close()
    if name == "XLSX":
        sent, whole = (list(load_workbook(io.BytesIO(data)).active.values) for data in (sent, whole))
    assert sent == (whole.encode() if name == "JSON" else whole)


def test_the_admin_streams_under_asgi(contacts, monkeypatch):
    monkeypatch.setattr(exporting, "MOST_IN_MEMORY", 100)
    response, whole = download("CSV", AsyncRequestFactory)

    async def read():
        return b"".join([block async for block in response])

    assert response.is_async
    assert async_to_sync(read)() == whole
    response._resource_closers[0]()

"""Models whose own code has a say: rewritten keys, proxies and their managers, and constraints' messages."""

import pytest
from django.db.models import Model
from import_export.fields import Field
from import_export.widgets import ForeignKeyWidget

import linking
from importer import Feed, Link
from importer.runs.summary import summarise
from importer.undo import undo_import
from linking import review
from linking.models import Alias, PassedOver
from tests.compatapp import models as shop
from tests.imports import errors, index_is_right, load, outcomes, stored
from tests.oddapp.models import (
    Atlas,
    Book,
    Client,
    Country,
    Credit,
    Fare,
    Order,
    Part,
    Party,
    Plate,
    Ticket,
    Writer,
)
from tests.orderapp.imports import resource
from tests.orderapp.models import Employee

pytestmark = pytest.mark.usefixtures("writer")


def found_by(name):
    return {"get_import_id_fields": lambda self: [name]}


@pytest.mark.parametrize(("model", "code"), [(Ticket, "T-a 1"), (Plate, "A1")])
def test_a_key_that_the_model_rewrites_still_finds_its_record(model, code):
    rows = resource("Rows", model, "code note")
    first = load(rows, "code,note", "a 1,x")
    for dry_run in (True, False):
        assert outcomes(load(rows, "code,note", "a 1,x", dry_run=dry_run)) == {"unchanged": 1}
    changed = load(rows, "code,note", "a 1,y")
    assert stored(model, "code", "note") == [(code, "y")]
    assert (Alias.objects.count(), index_is_right(model)) == (1, True)
    undo_import(changed)
    undo_import(first)
    assert (model.objects.count(), Alias.objects.count()) == (0, 0)


Fares = resource("Fares", Fare, "code price note")


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_rerun_does_not_save_a_record_whose_value_the_model_has_rewritten(is_stored):
    Fare.objects.bulk_create([Fare(code="A", price=125)] if is_stored else [])
    first = load(Fares, "code,price", "A,100")
    before = stored(Fare, "price", "saved")
    for dry_run in (True, False):
        assert outcomes(load(Fares, "code,price", "A,100", dry_run=dry_run)) == {"unchanged": 1}
    assert (stored(Fare, "price", "saved"), before[0][0]) == (before, 125)
    undo_import(first)
    assert not PassedOver.objects.exists()


def test_nor_does_a_link_that_replaces_values():
    link = Link(code="next", price="its_price", on_existing="update")
    file = resource("Linked", Fare, "code next", next=link), "code,next,its_price", "A,B,100"
    load(*file)
    before = stored(Fare, "code", "price", "saved")
    assert (load(*file).links["next"]["updated"], stored(Fare, "code", "price", "saved")) == (0, before)


def test_the_given_value_is_saved_again_after_an_edit_or_beside_news():
    load(Fares, "code,price", "A,100")
    Fare.objects.update(price=7)
    assert (outcomes(load(Fares, "code,price", "A,100")), stored(Fare, "price")) == ({"updated": 1}, [125])
    load(Fares, "code,price,note", "A,100,new")
    assert stored(Fare, "price", "note") == [(125, "new")]


def test_it_is_saved_again_once_another_field_has_changed(monkeypatch):
    def save(fare, **kwargs):
        fare.price = 0 if fare.note == "closed" else fare.price
        Model.save(fare, **kwargs)

    monkeypatch.setattr(Fare, "save", save)
    Fare.objects.create(code="A", note="closed")
    load(Fares, "code,price", "A,5")
    Fare.objects.update(note="open")
    assert (outcomes(load(Fares, "code,price", "A,5")), stored(Fare, "price")) == ({"updated": 1}, [5])


@pytest.mark.parametrize("writer", ["bulk"], indirect=True)
def test_a_key_that_clean_rewrites_costs_no_query_for_each_row(django_assert_max_num_queries, writer):
    plates, rows = resource("Plates", Plate, "code"), [f"a {n}" for n in range(200)]
    with django_assert_max_num_queries(100):
        load(plates, "code", *rows)
    assert (outcomes(load(plates, "code", *rows)), index_is_right(Plate)) == ({"unchanged": 200}, True)


def test_clean_may_rewrite_a_primary_key(monkeypatch):
    monkeypatch.setattr(Country, "clean", lambda self: setattr(self, "code", self.code.upper()))
    countries = resource("Countries", Country, "code name", **found_by("code"))
    runs = [outcomes(load(countries, "code,name", "no,Norway")) for _ in range(2)]
    assert (runs, stored(Country, "code")) == ([{"created": 1}, {"unchanged": 1}], ["NO"])


def test_clean_may_give_the_primary_key(monkeypatch):
    def clean(country):
        country.name = country.name.removeprefix("The ")
        country.code = country.name[:2].upper()

    monkeypatch.setattr(Country, "clean", clean)
    load(resource("Countries", Country, "name"), "name", "The Gambia", "Norway")
    assert stored(Country, "code", "name") == [("GA", "Gambia"), ("NO", "Norway")]


def test_a_placeholder_that_clean_replaces_finds_only_its_own_row_again(monkeypatch):
    def clean(plate):
        plate.code = plate.note.upper() if plate.code == "NEW" else plate.code

    monkeypatch.setattr(Plate, "clean", clean)
    plates = resource("Plates", Plate, "code note")
    runs = [outcomes(load(plates, "code,note", f"NEW,{note}")) for note in ("bus", "tram", "bus")]
    assert runs == [{"created": 1}, {"created": 1}, {"unchanged": 1}]
    assert (stored(Plate, "code"), Alias.objects.count()) == (["BUS", "TRAM"], 0)


def test_a_stored_record_is_found_by_the_new_key_that_clean_has_rewritten():
    plates = resource("Plates", Plate, "id code")
    load(plates, "id,code", f"{Plate.objects.create(code='A1').pk},b 2")
    assert (outcomes(load(plates, "code", "b 2")), stored(Plate, "code")) == ({"unchanged": 1}, ["B2"])


@pytest.mark.parametrize("blank", ["NEW", "?", "0"])
def test_a_placeholder_for_a_key_finds_only_its_own_row_again(monkeypatch, blank):
    def save(fare, **kwargs):
        fare.code = f"F{Fare.objects.count()}" if fare.code == blank else fare.code
        Model.save(fare, **kwargs)

    monkeypatch.setattr(Fare, "save", save)
    runs = [outcomes(load(Fares, "code,note", f"{blank},{note}")) for note in ("bus", "tram", "bus")]
    assert runs == [{"created": 1}, {"created": 1}, {"unchanged": 1}]
    assert (stored(Fare, "code", "note"), Alias.objects.count()) == ([("F0", "bus"), ("F1", "tram")], 0)


def test_a_rewritten_value_cannot_be_guessed_without_the_secret_key(settings):
    marks = set()
    for settings.SECRET_KEY in ("one", "other"):
        Fare.objects.all().delete()
        load(Fares, "code,price", "A,100")
        marks.add(PassedOver.objects.latest("pk").value[:32])
    assert len(marks) == 2


def test_a_feed_does_not_take_a_rewritten_value_for_an_edit():
    runs = [load(Fares, "code,price", f"A,{price}", feed="fares") for price in (100, 200)]
    assert (summarise(runs[1])["left_out"], stored(Fare, "price")) == ([], [250])


def test_a_key_that_is_only_spelt_in_another_way_leaves_no_alias():
    load(resource("Plates", Plate, "code"), "code", "a1")
    assert (stored(Plate, "code"), Alias.objects.count()) == (["A1"], 0)


def test_a_link_and_a_resolver_find_a_record_by_the_key_that_it_was_given():
    plates = resource("Plates", Plate, "code ticket", ticket=Link(code="ticket"))
    load(plates, "code,ticket", "A,1")
    load(plates, "code,ticket", "B,1")
    found = [linking.resolve(Ticket, code=code).code for code in "122"]
    assert (found, stored(Ticket, "code")) == (["T-1", "T-2", "T-2"], ["T-1", "T-2"])


def test_a_rewritten_key_is_remembered_for_its_tenant_alone(monkeypatch):
    monkeypatch.setattr(Order, "clean", lambda self: setattr(self, "number", "SO-1"), raising=False)
    tenants = [Country.objects.create(code=code) for code in ("NO", "SE")]
    for tenant in tenants * 2:
        load(resource("Orders", Order, "number"), "number", "1", scope=tenant)
    assert stored(Order, "tenant", "number") == [("NO", "SO-1"), ("SE", "SO-1")]


def test_a_rerun_finds_a_record_whose_import_id_field_a_hook_has_rewritten():
    def before_save_instance(self, instance, row, **kwargs):
        instance.isbn = instance.isbn.replace("-", "")

    books = resource(
        "Books", shop.Book, "isbn", before_save_instance=before_save_instance, **found_by("isbn")
    )
    runs = [outcomes(load(books, "isbn", "1-2")) for _ in range(2)]
    assert (runs, stored(shop.Book, "isbn")) == ([{"created": 1}, {"unchanged": 1}], ["12"])


def test_a_link_and_a_resolver_create_a_record_as_the_proxy_that_they_name():
    tickets = resource(
        "Tickets", Ticket, "code client agent", client=Link(name="client"), agent=Link(name="agent")
    )
    load(tickets, "code,client,agent", "1,Ann,Bo")
    linking.resolve(Client, name="Cy")
    assert stored(Party, "name", "kind") == [("Ann", "Client"), ("Bo", ""), ("Cy", "Client")]


def test_import_id_fields_change_no_record_outside_a_proxys_manager():
    Party.objects.bulk_create([Party(name="Ann"), Party(name="Bo"), Party(name="Bo", kind="Client")])
    run = load(
        resource("Clients", Client, "name city", **found_by("name")), "name,city", "Ann,Oslo", "Bo,Ipoh"
    )
    assert outcomes(run) == {"updated": 1, "held": 1}
    assert stored(Party, "name", "kind", "city") == [
        ("Ann", "", ""),
        ("Bo", "", ""),
        ("Bo", "Client", "Ipoh"),
    ]


def test_a_stock_widget_links_to_no_record_outside_a_proxys_manager():
    Party.objects.bulk_create([Party(name="Ann"), Party(name="Bo"), Party(name="Bo", kind="Client")])
    client = Field("client", widget=ForeignKeyWidget(Client, "name"))
    run = load(resource("Tickets", Ticket, "code client", client=client), "code,client", "1,Ann", "2,Bo")
    assert outcomes(run) == {"created": 1, "held": 1}
    assert stored(Ticket, "code", "client__kind") == [("T-2", "Client")]


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_broken_constraint_is_worded_alike_in_a_preview_and_a_run(dry_run):
    run = load(resource("Clients", Client, "name city"), "name,city", "Ann,Atlantis", dry_run=dry_run)
    assert errors(run) == [(2, "city", "It has sunk.")]
    run = load(resource("Atlases", Atlas, "isbn pages"), "isbn,pages", "1,9000", dry_run=dry_run)
    assert errors(run) == [(2, "pages", "It breaks the database rule odd_book_pages.")]


def test_a_clash_in_a_parents_table_names_the_parent():
    Book.objects.create(isbn="1", barcode="7")
    run = load(resource("Atlases", Atlas, "isbn barcode"), "isbn,barcode", "2,7")
    assert errors(run) == [(2, "barcode", "Another book has this barcode already; it must be unique.")]


def test_clearing_resets_a_field_to_its_database_default():
    parts = resource("Parts", Part, "code stock")
    load(parts, "code,stock", "a,2")
    runs = [outcomes(load(parts, "code,stock", "a,", blank="clear")) for _ in range(2)]
    assert (runs, stored(Part, "stock")) == ([{"updated": 1}, {"unchanged": 1}], [7])


def test_each_call_of_a_resolver_adds_members_through_their_manager():
    with linking.Resolver() as resolver:
        ann = resolver.resolve(Writer, email="ann@mail.example")
        for name in ("bo", "cy"):
            resolver.resolve(Writer, email=f"{name}@mail.example", friends=[ann])
            resolver.resolve(Book, isbn=name, writers=[ann])
    assert (ann.friends.count(), stored(Credit, "book__isbn")) == (2, ["bo", "cy"])


def test_a_row_that_the_resource_does_not_save_is_skipped_although_it_has_an_id():
    unsaved = resource("Countries", Country, "code name", save_instance=lambda *args, **kwargs: None)
    assert outcomes(load(unsaved, "code,name", "NO,Norway")) == {"skipped": 1}


@pytest.mark.parametrize("options", [{}, {"feed": "desk"}])
def test_a_skipped_row_gives_nothing_to_its_record_or_its_links(options):
    def skip_row(self, instance, original, row, errors=None):
        return instance.client.name == "Bo"

    tickets = resource("Tickets", Ticket, "code note client", client=Link(name="client"), skip_row=skip_row)
    lines = ["code,note,client", "1,x,Bo", "1,,Ann"]
    runs = [outcomes(load(tickets, *lines, dry_run=dry, **options)) for dry in (True, False, False)]
    assert runs == [{"created": 1, "skipped": 1}] * 2 + [{"unchanged": 1, "skipped": 1}]
    assert (stored(Ticket, "note", "client__name"), stored(Party, "name")) == ([("", "Ann")], ["Ann"])


def test_a_row_that_its_record_agrees_with_is_not_skipped_in_favour_of_another():
    Employee.objects.create(badge="1", name="Ann")
    rows = resource("Rows", Employee, "badge name", skip_row=lambda _, new, old, *__: new.name == old.name)
    assert outcomes(load(rows, "badge,name", "1,Ann", "1,Bo")) == {"held": 2}


def test_a_record_whose_rows_are_all_skipped_is_present_in_a_snapshot():
    feed = Feed("staff", id="no", retire={"active": False})
    rows = resource("Rows", Employee, "badge name", feed, skip_row=lambda _, new, *__: new.name == "skip")
    load(rows, "no,badge,name", "1,7,Ann", snapshot=True)
    load(rows, "no,badge,name", "2,7,skip", "2,7,skip", snapshot=True)
    assert stored(Employee, "name", "active") == [("Ann", True)]


Found = resource(
    "Found",
    Employee,
    "badge name",
    __module__=__name__,
    get_queryset=lambda _: Employee.objects.filter(active=True),
    **found_by("badge"),
)


def test_rows_that_a_hook_has_led_to_one_record_can_be_kept_separate():
    Employee.objects.create(badge="1", name="Old")
    load(Found, "badge,name", "1,Ann", "1,Bo")
    review.answer(review.open_questions().get().pk, "separate")
    assert stored(Employee, "name") == ["Ann", "Bo"]


def test_a_row_finds_the_record_that_it_has_taken_out_of_objects(monkeypatch):
    monkeypatch.setattr(Employee, "objects", Employee.objects.filter(active=True))
    rows = resource("Rows", Employee, "badge active", **found_by("badge"))
    assert [outcomes(load(rows, "badge,active", "1,no")) for _ in "12"] == [{"created": 1}, {"unchanged": 1}]


Skipping = resource(
    "Skipping", Employee, "badge name", __module__=__name__, skip_row=lambda _, new, *__: new.name == "skip"
)


def test_a_skipped_row_keeps_its_record_when_the_others_are_kept_separate():
    Employee.objects.create(badge="1", name="Old")
    file = Skipping, "badge,name", "1,skip", "1,Ann", "1,Bo"
    load(*file)
    review.answer(review.open_questions().get().pk, "separate")
    assert outcomes(load(*file)) == {"skipped": 1, "unchanged": 2}


def test_a_new_record_that_a_hook_has_copied_from_a_stored_one_keeps_its_values():
    def copied(*_):
        template = Employee.objects.get(badge="template")
        template.pk = None
        return template, True

    Employee.objects.create(badge="template", phone="555")
    load(resource("Rows", Employee, "badge name", get_or_init_instance=copied), "badge,name", "1,Ann")
    assert stored(Employee, "badge", "phone") == [("1", "555"), ("template", "555")]

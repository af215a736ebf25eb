import random
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from importer import Link
from linking import Entity, Key, Refused
from linking.entities import entity_for, registry
from linking.models import Question
from tests.imports import errors, index_is_right, load, outcomes, stored
from tests.mergeapp.models import Ground
from tests.oddapp import resources
from tests.oddapp.models import (
    Atlas,
    Book,
    Country,
    Credit,
    Line,
    Order,
    Part,
    Publisher,
    Seat,
    Shelf,
    Slogan,
    Stay,
    Writer,
)  # fmt: skip
from tests.oddapp.resources import BookResource
from tests.orderapp.imports import resource

pytestmark = pytest.mark.usefixtures("writer")


def test_typed_values_are_stored_and_a_rerun_writes_nothing():
    lines = [
        "isbn,price,binding,details,printed",
        '1,1.50,hardback,"{""a"": [1]}",2026-03-01T10:00+01:00',
        "2,,,,",
    ]
    assert outcomes(load(BookResource, *lines)) == {"created": 2}
    assert stored(Book, "isbn", "price", "binding", "details", "printed") == [
        ("1", Decimal("1.50"), "h", {"a": [1]}, datetime(2026, 3, 1, 9, tzinfo=UTC)),
        ("2", None, "p", {}, None),
    ]
    stamps = stored(Book, "added", "changed")
    assert outcomes(load(BookResource, *lines)) == {"unchanged": 2}
    assert stored(Book, "added", "changed") == stamps


def test_an_update_moves_auto_now_only():
    load(BookResource, "isbn,price,details", "1,1,[]")
    [(added, changed)] = stored(Book, "added", "changed")
    assert outcomes(load(BookResource, "isbn,price,details", "1,2.25,[2]")) == {"updated": 1}
    book = Book.objects.get()
    assert (book.added, book.price, book.details) == (added, Decimal("2.25"), [2])
    assert book.changed > changed


def test_uuid_keys_and_quoted_names():
    known = Publisher.objects.create(name="Tern Press")
    load(BookResource, "isbn,publisher,publisher_city", "1,tern press,Oslo", "2,Quill,", "3,QUILL,Leeds")
    assert stored(Publisher, "name", "city") == [("Quill", "Leeds"), ("Tern Press", "Oslo")]
    assert Book.objects.get(isbn="1").publisher == known
    assert index_is_right()


def test_a_soft_deleted_record_is_neither_linked_nor_made_again():
    gone = Publisher.objects.create(name="Quill", deleted=True)
    assert outcomes(load(BookResource, "isbn,publisher", "1,Quill")) == {"held": 1}
    assert outcomes(load(resources.PublisherResource, "name,city", "Quill,")) == {"held": 1}
    assert Question.objects.values_list("reason", "candidates").get() == ("hidden", [str(gone.pk)])
    assert stored(Publisher, "deleted") == [True]


def test_a_living_record_wins_over_a_deleted_namesake():
    Publisher.objects.create(name="Quill", deleted=True)
    living = Publisher.objects.create(name="Quill")
    load(BookResource, "isbn,publisher", "1,Quill")
    assert Book.objects.get().publisher == living


def test_a_text_primary_key_is_imported_and_linked_by_but_never_created_by():
    assert outcomes(load(resources.CountryResource, "code,name", "NO,Norway", "MY,")) == {"created": 2}
    assert outcomes(load(resources.CountryResource, "code,name", "NO,Norge")) == {"updated": 1}
    run = load(BookResource, "isbn,country_code,country", "1,NO,", "2,,norway", "3,XX,Norge", "4,MY,Malaysia")
    assert errors(run) == [(4, "country_code", "No country has the code 'XX'.")]
    assert stored(Book, "isbn", "country") == [("1", "NO"), ("2", "NO"), ("4", "MY")]
    assert stored(Country, "code", "name") == [("MY", "Malaysia"), ("NO", "Norge")]


def test_a_key_on_the_primary_key_finds_its_other_spellings(monkeypatch):
    monkeypatch.setitem(registry, "oddapp.country", type("ByCode", (Entity,), {"code": Key("code")})(Country))
    Country.objects.bulk_create(Country(code=code) for code in ("NO", "MY", "my"))
    lines = "code,name", "no,Norway", "my,Malaysia", "se,Sweden"
    assert outcomes(load(resources.CountryResource, *lines)) == {"updated": 2, "created": 1}
    assert dict(stored(Country, "code", "name")) == {
        "NO": "Norway",
        "MY": "",
        "my": "Malaysia",
        "se": "Sweden",
    }
    assert outcomes(load(resources.CountryResource, *lines)) == {"unchanged": 3}
    assert outcomes(load(resources.CountryResource, "code,name", "My,Which")) == {"held": 1}


def test_a_link_that_cannot_make_a_primary_key_rejects_its_row():
    assert outcomes(load(BookResource, "isbn,country", "1,Atlantis")) == {"rejected": 1}
    assert not Country.objects.exists()


def test_a_link_to_another_field_than_the_primary_key():
    Shelf.objects.create(label="A1")
    lines = ["isbn,shelf", "1,a1", "2,B2", "3,b2"]
    load(BookResource, *lines)
    assert stored(Book, "isbn", "shelf") == [("1", "A1"), ("2", "B2"), ("3", "B2")]
    assert outcomes(load(BookResource, *lines)) == {"unchanged": 3}


def test_a_one_to_one_link_is_given_to_one_row():
    run = load(BookResource, "isbn,cover", "1,Red", "2,red", "3,Blue")
    assert [(row, column) for row, column, _ in errors(run)] == [(3, "cover")]
    assert stored(Book, "isbn", "cover__title") == [("1", "Red"), ("3", "Blue")]


def test_replace_leaves_just_the_named_records():
    Country.objects.bulk_create(Country(code=code) for code in ("NO", "MY", "GB"))
    load(BookResource, "isbn,sold_in", "1,NO;MY")
    assert outcomes(load(BookResource, "isbn,sold_in", "1,MY;GB")) == {"updated": 1}
    assert outcomes(load(BookResource, "isbn,sold_in", "1,")) == {"unchanged": 1}
    assert stored(Book, "sold_in") == ["GB", "MY"]


@pytest.mark.parametrize(("is_exported", "left"), [(False, ["MY", "NO"]), (True, ["NO"])])
def test_replace_leaves_a_hidden_member_unless_an_export_would_list_it(monkeypatch, is_exported, left):
    Country.objects.bulk_create(Country(code=code) for code in ("NO", "MY", "GB"))
    load(BookResource, "isbn,sold_in", "1,NO;MY;GB")
    hiding = entity_for(Country) if is_exported else Country._default_manager
    monkeypatch.setattr(hiding, "get_queryset", lambda: Country._base_manager.exclude(code="MY"))
    assert outcomes(load(BookResource, "isbn,sold_in", "1,NO")) == {"updated": 1}
    assert outcomes(load(BookResource, "isbn,sold_in", "1,NO")) == {"unchanged": 1}
    assert stored(Book, "sold_in") == left


def test_a_through_model_gets_its_defaults_and_keeps_its_rows():
    load(resources.CreditedBookResource, "isbn,writers", "1,a@x.example;b@x.example")
    Credit.objects.filter(writer__email="a@x.example").update(role="editor")
    load(resources.CreditedBookResource, "isbn,writers", "1,A@x.example;c@x.example")
    assert stored(Credit, "writer__email", "role") == [("a@x.example", "editor"), ("c@x.example", "author")]


@pytest.mark.parametrize("size", [1, 2, 100])
def test_links_to_the_own_model_may_form_cycles(settings, size):
    settings.IMPORTER_CHUNK_SIZE = size
    lines = ["email,mentor,friends", "a@x.example,b@x.example,c@x.example", "b@x.example,a@x.example,"]
    lines += ["c@x.example,c@x.example,a@x.example", "d@x.example,e@x.example,"]
    assert outcomes(load(resources.WriterResource, *lines)) == {"created": 4}
    mentors = {writer.email[0]: writer.mentor and writer.mentor.email[0] for writer in Writer.objects.all()}
    assert mentors == {"a": "b", "b": "a", "c": "c", "d": "e", "e": None}
    assert stored(Writer.friends.through, "from_writer__email") == ["a@x.example", "c@x.example"]
    assert outcomes(load(resources.WriterResource, *lines)) == {"unchanged": 4}


def test_a_proxy_shares_its_models_keys():
    load(BookResource, "isbn", "A1")
    assert outcomes(load(resources.NovelResource, "isbn,title", "a1,Dune Roads")) == {"updated": 1}
    assert index_is_right()


def test_a_multi_table_model_is_found_by_its_parents_field():
    load(resources.AtlasResource, "isbn,scale,publisher", "A1,5000,Quill")
    Book.objects.update(isbn="B2")
    assert outcomes(load(resources.AtlasResource, "isbn,title,scale", "b2,Seas,100")) == {"updated": 1}
    assert stored(Atlas, "isbn", "title", "scale", "publisher__name") == [("B2", "Seas", 100, "Quill")]
    assert index_is_right()


def test_the_database_fills_its_defaults_and_generated_fields():
    lines = ["code,stock", "a,", "b,2"]
    load(resources.PartResource, *lines)
    assert stored(Part, "upper_code", "stock") == [("A", 7), ("B", 2)]
    assert outcomes(load(resources.PartResource, *lines)) == {"unchanged": 2}
    assert index_is_right()


def test_a_deferred_rule_rejects_its_row_alone():
    run = load(resources.PartResource, "code,place", "a,1", "b,1", "c,2")
    assert [(row, column) for row, column, _ in errors(run)] == [(3, "place")]
    assert stored(Part, "code") == ["a", "c"]


class TestScope:
    @pytest.fixture(autouse=True)
    def tenants(self, db):
        Country.objects.bulk_create([Country(code="NO"), Country(code="MY")])

    def test_nothing_matches_across_scopes_and_no_column_sets_one(self):
        for tenant in ("NO", "MY", Country(code="NO")):
            load(resources.OrderResource, "number,tenant", "7,MY", scope=tenant)
        assert stored(Order, "tenant", "number") == [("MY", "7"), ("NO", "7")]

    def test_an_import_without_its_scope_is_refused(self):
        with pytest.raises(Refused, match="scoped by 'tenant'"):
            load(resources.LineResource, "order,book", "7,1")

    def test_a_scope_that_does_not_exist_is_refused(self):
        with pytest.raises(Refused, match="There is no country 'XX'"):
            load(resources.OrderResource, "number", "7", scope="XX")

    @pytest.mark.parametrize("size", [1, 100])
    def test_a_key_may_be_made_of_links(self, settings, size):
        settings.IMPORTER_CHUNK_SIZE = size
        lines = ["order,book,qty", "o1,b1,2", "o1,b2,3", "o2,b1,4", "O1,B1,"]
        assert outcomes(load(resources.LineResource, *lines, scope="NO")) == {"created": 3, "duplicate": 1}
        assert outcomes(load(resources.LineResource, *lines, scope="NO")) == {"unchanged": 3, "duplicate": 1}
        assert outcomes(load(resources.LineResource, lines[0], "o1,b2,9", "o2,b2,1", scope="NO")) == {
            "updated": 1,
            "created": 1,
        }
        assert stored(Line, "qty") == [1, 2, 4, 9]
        assert index_is_right()


@pytest.mark.parametrize("dry_run", [False, True])
def test_clean_rejects_its_row_and_the_record_it_would_have_linked(dry_run):
    lines = ["code,first,last,host", "a,2026-01-02,2026-01-01,Lost", "b,2026-01-01,2026-01-02,Quill"]
    run = load(resources.StayResource, *lines, "c,2026-01-01,2026-01-02,Closed", dry_run=dry_run)
    assert errors(run) == [(2, "last", "It ends before it begins."), (4, "", "That host takes no guests.")]
    assert run.links["host"]["created"] == 1
    assert (stored(Stay, "code"), stored(Publisher, "name")) == (([], []) if dry_run else (["b"], ["Quill"]))


def test_clean_does_not_cost_a_query_for_each_row(writer):
    lines = [f"s{n},2026-01-01,2026-01-02,Host {n % 5}" for n in range(200)]
    with CaptureQueriesContext(connection) as queries:
        load(resources.StayResource, "code,first,last,host", *lines)
    assert (len(queries) < 100) == (writer == "bulk")


def test_a_clean_that_reads_the_table_sees_the_earlier_rows():
    run = load(resources.SeatResource, "code,guest", "1,x", "2,x", "3,y")
    assert errors(run) == [(3, "guest", "One seat each.")]
    assert stored(Seat, "code") == ["1", "3"]


def test_save_runs_and_its_failure_rejects_one_row():
    run = load(resources.SloganResource, "text,publisher", "explode,Lost", "explode too,Quill")
    assert errors(run) == [(2, "", "RuntimeError: boom")]
    assert stored(Slogan, "slug", "publisher__name") == [("explode-too", "Quill")]
    assert stored(Publisher, "name") == ["Quill"]


@pytest.mark.parametrize("writer", ["bulk"], indirect=True)
def test_many_rows_that_break_constraints_are_found_at_once_and_as_one_by_one(settings, writer):
    pick = random.Random(1).choice
    first = [f"{n},T{n},h,," for n in range(0, 300, 3)]
    rows = [f"{n},t{pick(range(300))},{pick('hp')},{pick([10, 9000])},P{pick(range(90))}" for n in range(300)]
    results = []
    for size in (1000, 10):
        with transaction.atomic():
            settings.IMPORTER_CHUNK_SIZE = 1000
            load(BookResource, "isbn,title,binding,pages,publisher", *first)
            settings.IMPORTER_CHUNK_SIZE = size
            with CaptureQueriesContext(connection) as queries:
                run = load(BookResource, "isbn,title,binding,pages,publisher", *rows)
            results.append((errors(run), stored(Book, "isbn", "title", "binding", "publisher__name")))
            results[-1] += (stored(Publisher, "name"), index_is_right(Book, Publisher))
            assert size == 10 or len(queries) < 3 * len(rows)
            transaction.set_rollback(True)
    assert results[0] == results[1]
    assert len({message for _, _, message in results[0][0]}) == 2


def test_a_value_that_rows_point_at_cannot_change():
    shelves = resource("Shelves", Shelf, "id label")
    used, free = Shelf.objects.create(label="A"), Shelf.objects.create(label="B")
    Book.objects.create(isbn="1", shelf=used)
    run = load(shelves, "id,label", f"{used.pk},C", f"{free.pk},D")
    assert (outcomes(run), stored(Shelf, "label")) == ({"updated": 1, "rejected": 1}, ["A", "D"])
    assert errors(run) == [(2, "label", "It cannot change while books point at its old value.")]


def test_a_link_creates_a_record_with_the_code_that_is_its_primary_key():
    books = resource("Books", Book, "isbn country", country=Link(code="code", name="country"))
    lines = "isbn,code,country", "1,NO,Norway", "2,NO,Norway"
    assert (outcomes(load(books, *lines)), stored(Country, "code", "name")) == (
        {"created": 2},
        [("NO", "Norway")],
    )
    by_id = resource("Books", Book, "isbn country", country=Link(pk="code", name="country"))
    assert outcomes(load(by_id, "isbn,code,country", "3,SE,Sweden")) == {"rejected": 1}


def test_a_primary_key_that_is_a_link_to_a_new_record():
    grounds = resource("Grounds", Ground, "club seats", club=Link(name="club"))
    for outcome in ("created", "unchanged"):
        assert outcomes(load(grounds, "club,seats", "Tern,5", "Brio,7")) == {outcome: 2}
    assert stored(Ground, "club__name", "seats") == [("Brio", 7), ("Tern", 5)]

"""A row gets a unique value that its run frees, whatever the order of the rows and the size of the chunks."""

from itertools import permutations

import pytest
from django.db import connection
from django.db.models import Model
from tablib import Dataset

from importer import Feed, Link
from linking import Refused
from tests.importer.undo.support import undo
from tests.imports import errors, foreseen, load, outcomes, stored
from tests.oddapp.models import Atlas, Book, Credit, Part, Plate
from tests.orderapp.imports import Articles, Payroll, Shelves, resource
from tests.orderapp.models import Employee, Shelf

pytestmark = pytest.mark.django_db

FIELDS = "isbn barcode title binding cover"


def books(feed=None, model=Book, **members):
    return resource("Books", model, FIELDS, feed, cover=Link(title="cover"), **members)


def shelf():
    return stored(Book, "isbn", "barcode", "title", "binding", "cover__title")


@pytest.fixture(params=[1, 100], ids=["chunks of one", "one chunk"], autouse=True)
def size(request, settings):
    settings.IMPORTER_CHUNK_SIZE = request.param


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_values_change_hands_in_any_order_but_are_not_swapped(order):
    load(books(), "isbn,barcode", "1,a", "2,b", "4,x", "5,y")
    rows = [["1,b", "2,c", "3,a"][n] for n in order]
    run = foreseen(books(), "isbn,barcode", *rows, "4,y", "5,x")
    assert outcomes(run) == {"created": 1, "updated": 2, "rejected": 2}
    assert [barcode for _, barcode in stored(Book, "isbn", "barcode")] == list("bcaxy")


@pytest.mark.parametrize("model", [Book, Atlas])
@pytest.mark.parametrize(
    ("header", "before", "after"),
    [
        ("barcode", ["a", "b"], ["a", "b", ""]),
        ("cover", ["Red", "Blue"], ["Red", "Blue", "Green"]),
        ("title,binding", ["A,h", "B,h"], ["a,h", "b,h", "B,p"]),
    ],
    ids=["cleared", "one-to-one", "expression and condition"],
)
def test_each_kind_of_rule(model, header, before, after):
    kind, header = books(model=model), f"isbn,{header}"
    load(kind, header, *(f"{n},{cells}" for n, cells in enumerate(before, 1)))
    start = shelf()
    run = foreseen(kind, header, *(f"{n},{cells}" for n, cells in enumerate(after)), blank="clear")
    assert outcomes(run) == {"created": 1, "updated": 2}
    assert (undo(run), shelf()) == ([], start)


def test_of_two_rows_that_want_a_freed_value_the_first_gets_it():
    load(books(), "isbn,barcode", "1,a")
    run = foreseen(books(), "isbn,barcode", "2,a", "1,b", "3,a")
    assert ([row for row, *_ in errors(run)], stored(Book, "isbn")) == ([4], ["1", "2"])


def test_a_deferred_rule_allows_a_swap():
    parts = resource("Parts", Part, "code place")
    load(parts, "code,place", "a,1", "b,2")
    assert outcomes(foreseen(parts, "code,place", "a,2", "b,1")) == {"updated": 2}


def test_a_row_gets_the_value_of_a_record_that_another_row_deletes():
    kind = books(for_delete=lambda self, row, _: row["gone"] == "y")
    load(kind, "isbn,barcode,gone", "1,a,")
    run = foreseen(kind, "isbn,barcode,gone", "2,a,", "1,a,y")
    assert (run.retired, stored(Book, "isbn", "barcode")) == (1, [("2", "a")])


@pytest.mark.parametrize(
    ("retire", "header", "cells"),
    [
        ("delete", "barcode", "{}"),
        ({"barcode": None}, "barcode", "{}"),
        ({"binding": "p"}, "title,binding", "{},h"),
    ],
    ids=["deleted", "emptied", "no longer covered"],
)
class TestALeaversValue:
    @pytest.fixture
    def night(self, retire, header, cells):
        def night(*rows, way=load, **options):
            lines = (f"{isbn},{cells.format(value)}" for isbn, value in rows)
            kind = books(Feed("shop", id="isbn", retire=retire))
            return way(kind, f"isbn,{header}", *lines, snapshot=True, **options)

        night("1a", "2b")
        return night

    def test_is_handed_on_in_the_same_run_and_back_by_an_undo(self, night, writer):
        start = shelf()
        run = night("3b", "2a", way=foreseen)
        assert (outcomes(run), run.retired) == ({"created": 1, "updated": 1}, 1)
        assert outcomes(night("3b", "2a")) == {"unchanged": 2}
        assert (undo(run), shelf()) == ([], start)

    def test_is_kept_if_the_run_does_not_finish(self, night):
        def fail(stage, share):
            if Book.objects.filter(isbn="3").exists():
                raise Refused("The disk is full.")

        start = shelf()
        with pytest.raises(Refused):
            night("2b", "3a", progress=fail)
        assert shelf() == start


def test_import_data_reports_the_rows_in_their_order():
    kind = books(Feed("shop", id="isbn", retire="delete"))
    load(kind, "isbn,barcode", "1,a", "2,b")
    rows = Dataset(("3", "a"), ("2", "c"), headers=["isbn", "barcode"])
    result = kind().import_data(rows, snapshot=True, raise_errors=True)
    assert [row.import_type for row in result.rows] == ["new", "update"]


def test_rows_wait_with_the_row_that_they_link_to():
    with connection.cursor() as cursor:
        cursor.execute("CREATE UNIQUE INDEX ON orderapp_employee (phone) WHERE active")
    header = "no,name,phone,manager"
    load(Payroll, header, "1,Old,100,", "2,Deputy,200,1")
    run = foreseen(Payroll, header, "4,Clerk,400,2", "2,Deputy,200,3", "3,New,100,", snapshot=True)
    assert (outcomes(run), run.retired) == ({"created": 2, "updated": 1}, 1)
    assert stored(Employee, "name", "manager__name") == [
        ("Clerk", "Deputy"),
        ("Deputy", "New"),
        ("New", None),
        ("Old", None),
    ]


def test_the_first_row_gets_a_value_although_a_rival_frees_another():
    load(books(), "isbn,barcode", "1,a", "2,b")
    run = foreseen(books(), "isbn,barcode", "3,a", "2,a", "4,b", "1,c")
    assert [row for row, *_ in errors(run)] == [3, 4]
    assert stored(Book, "isbn", "barcode") == [("1", "c"), ("2", "b"), ("3", "a")]


def test_a_row_that_waits_for_a_retirement_keeps_its_options():
    kind, header = books(Feed("shop", id="isbn", retire={"barcode": None})), "isbn,barcode,title"
    load(kind, header, "1,a,A", "2,,B")
    foreseen(kind, header, "2,a,Other", snapshot=True, on_existing="fill")
    assert stored(Book, "isbn", "barcode", "title") == [("1", None, "A"), ("2", "a", "B")]


def test_a_preview_knows_the_default_of_a_part_that_no_column_gives():
    with connection.cursor() as cursor:
        cursor.execute("CREATE UNIQUE INDEX ON orderapp_employee (phone, active) WHERE phone <> ''")
    load(Payroll, "no,name,phone", "1,A,100")
    assert outcomes(foreseen(Payroll, "no,name,phone", "2,B,100")) == {"rejected": 1}


def test_a_row_that_breaks_another_rule_neither_takes_nor_frees_a_value():
    kind, header = resource("Books", Book, "isbn barcode pages"), "isbn,barcode,pages"
    load(kind, header, "1,a,")
    rows = "1,b,9000", "2,a,", "3,c,9000", "4,c,", "5,c,9000"
    preview, run = (load(kind, header, *rows, dry_run=dry_run) for dry_run in (True, False))
    assert [row for row, *_ in errors(preview)] == [row for row, *_ in errors(run)] == [2, 3, 4, 6]
    assert [column for _, column, _ in errors(run)] == ["pages", "barcode", "pages", "pages"]


def test_a_waiting_rows_old_link_keeps_a_leaver_from_being_deleted():
    with connection.cursor() as cursor:
        cursor.execute("CREATE UNIQUE INDEX ON orderapp_employee (phone)")
    feed, header = Feed("hr", id="no", retire="delete"), "no,name,phone,manager"
    kind = resource("Staff", Employee, "name phone manager", feed, manager=Link(feed={"hr": "manager"}))
    load(kind, header, "1,Old,100,", "2,Deputy,200,1")
    run = load(kind, header, "2,Deputy,200,3", "3,New,100,", snapshot=True)
    assert (outcomes(run), run.retired) == ({"rejected": 2}, 0)
    assert stored(Employee, "name", "manager__name") == [("Deputy", "Old"), ("Old", None)]


def test_a_preview_knows_that_default_for_a_multi_table_child_too():
    with connection.cursor() as cursor:
        cursor.execute("CREATE UNIQUE INDEX ON oddapp_book (title, binding)")
    Book.objects.create(isbn="1", title="Seas")
    assert outcomes(foreseen(books(model=Atlas), "isbn,title", "2,Seas", "3,Lands")) == {
        "rejected": 1,
        "created": 1,
    }


def credited(*books, **options):
    book = Link(isbn="isbn", barcode="barcode", **options)
    kind = resource("Credits", Credit, "book writer role", book=book, writer=Link(email="by"))
    return foreseen(
        kind, "isbn,barcode,by,role", *(f"{b},{n}@mail.example,author" for n, b in enumerate(books))
    )


def test_a_preview_knows_that_a_new_linked_record_would_repeat_a_unique_value():
    Book.objects.create(isbn="1", barcode="7")
    run = credited("2,7", "3,8", "2,7", "1,7")
    assert ([error[:2] for error in errors(run)], stored(Book, "isbn")) == (
        [(2, "barcode"), (4, "barcode")],
        ["1", "3"],
    )


def test_only_the_row_that_gives_the_link_that_value_is_rejected():
    Book.objects.create(isbn="1", barcode="7")
    assert outcomes(credited("2,7", "2,")) == {"created": 1, "rejected": 1}


def test_a_link_may_free_a_value_for_a_new_linked_record():
    Book.objects.create(isbn="1", barcode="7")
    credited("1,8", "2,7", on_existing="update")
    assert stored(Book, "isbn", "barcode") == [("1", "8"), ("2", "7")]


def test_a_linked_records_save_may_make_its_value_unique(monkeypatch):
    def save(book, **kwargs):
        book.barcode += book.isbn
        Model.save(book, **kwargs)

    Book.objects.create(isbn="1", barcode="7")
    monkeypatch.setattr(Book, "save", save)
    credited("2,7")
    assert stored(Book, "barcode") == ["7", "72"]


def test_a_linked_record_below_a_new_one_is_not_taken_for_one_at_the_top():
    with connection.cursor() as cursor:
        cursor.execute("CREATE UNIQUE INDEX ON orderapp_shelf (name) WHERE parent_id IS NULL")
    Shelf.objects.create(name="Rock")
    assert outcomes(foreseen(Articles, "sku,shelf", "1,Music > Rock")) == {"created": 1}


@pytest.mark.parametrize("index", ["(name) WHERE parent_id IS NULL", "(coalesce(parent_id, 0), name)"])
def test_nor_is_a_rows_own_record(index):
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE UNIQUE INDEX ON orderapp_shelf {index}")
    Shelf.objects.create(name="Rock")
    assert outcomes(foreseen(Shelves, "name,parent", "Rock,Music")) == {"created": 1}


def test_a_unique_value_counts_as_clean_leaves_it(monkeypatch):
    def clean(plate):
        plate.code, plate.note = plate.code.removeprefix("No "), plate.note + plate.code[-1]

    with connection.cursor() as cursor:
        cursor.execute("CREATE UNIQUE INDEX ON oddapp_plate (note)")
    Plate.objects.bulk_create([Plate(code="1", note="x"), Plate(code="4", note="y3")])
    monkeypatch.setattr(Plate, "clean", clean)
    run = foreseen(resource("Plates", Plate, "code note"), "code,note", "No 2,x", "No 3,y")
    assert (outcomes(run), stored(Plate, "note")) == ({"created": 1, "rejected": 1}, ["x", "x2", "y3"])

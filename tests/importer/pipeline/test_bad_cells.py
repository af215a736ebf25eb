import pytest
from django.db import connection

from importer.crm.models import Company, Product, Tag
from importer.reading import load_cells
from tests.imports import errors, load, outcomes, stored
from tests.oddapp.models import Book, Publisher
from tests.oddapp.resources import BookResource
from tests.orderapp.imports import resource

pytestmark = pytest.mark.usefixtures("writer")


@pytest.mark.parametrize(
    ("row", "column", "cause"),
    [
        ("nonsense,,Lost,lost", "E-Mail", "valid email"),
        (f"b@x.example,{'x' * 256},Lost,lost", "city", "at most 255"),
        ("b@x.example,Os\0lo,Lost,lost", "city", "NUL"),
        (f"b@x.example,,{'x' * 256},lost", "company", "at most 255"),
        ("b@x.example,,Lost,lost;a\0b", "tags", "NUL"),
        ("b@x.example,,Lost,lost,surplus", "", "too many cells"),
    ],
)
def test_a_bad_cell_rejects_its_row_alone_and_leaves_nothing(row, column, cause):
    run = load("contacts", "E-Mail,city,company,tags", "a@x.example,,Acme,", row, "c@x.example,,,vip")
    [(number, named, message)] = errors(run)
    assert (number, named) == (3, column)
    assert cause in message
    assert outcomes(run) == {"created": 2, "rejected": 1}
    assert (stored(Company, "name"), stored(Tag, "name")) == (["Acme"], ["vip"])
    assert load_cells(run.notes.get().cells) == row.split(",")


def test_a_rejected_row_does_not_give_its_spelling():
    load("contacts", "email,company,tags", "a@x.example,ACME,\0", "b@x.example,Acme,")
    assert stored(Company, "name") == ["Acme"]


@pytest.mark.parametrize(
    ("cells", "column"),
    [("A,99999999999,", "qty"), ("A,,0.12345", "price"), ("A,1.5,", "qty"), (",1,", "sku")],
)
def test_a_value_is_not_bent_to_fit(cells, column):
    assert [error[:2] for error in errors(load("products", "sku,qty,price", cells))] == [(2, column)]
    assert not Product.objects.exists()


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("size", [2, 100])
def test_a_broken_unique_rule_names_row_column_and_cause(settings, size, dry_run):
    settings.IMPORTER_CHUNK_SIZE = size
    Book.objects.create(isbn="0", barcode="taken")
    lines = [
        "isbn,barcode,publisher",
        "1,taken,Lost",
        "2,new,Quill",
        "3,,Quill",
        "4,new,Lost too",
        "5,,quill",
    ]
    run = load(BookResource, *lines, dry_run=dry_run)
    message = "Another book has this barcode already; it must be unique."
    assert errors(run) == [(2, "barcode", message), (5, "barcode", message)]
    assert run.links["publisher"] == {"created": 1, "matched": 0, "updated": 0, "differing": 0}
    assert stored(Publisher, "name") == ([] if dry_run else ["Quill"])


def test_a_failed_row_leaves_no_stale_id_for_the_next_row_of_its_publisher():
    run = load(BookResource, "isbn,pages,publisher", "1,9000,Quill", "2,10,Quill")
    connection.check_constraints()
    assert errors(run) == [(2, "pages", "It breaks the database rule odd_book_pages.")]
    assert stored(Book, "isbn", "publisher__name") == [("2", "Quill")]


def test_a_preview_foresees_a_check_constraint():
    assert outcomes(
        load(BookResource, "isbn,pages,publisher", "1,9000,Quill", "2,1,Quill", dry_run=True)
    ) == {
        "created": 1,
        "rejected": 1,
    }


def test_a_conditional_unique_rule_on_an_expression():
    run = load(BookResource, "isbn,title,binding", "1,Seas,h", "2,SEAS,h", "3,seas,p")
    [(number, column, _)] = errors(run)
    assert (number, column) == (3, "title, binding")


def test_clearing_gives_null_or_the_default():
    load(BookResource, "isbn,binding,price", "1,h,2")
    load(BookResource, "isbn,binding,price", "1,,", blank="clear")
    assert stored(Book, "binding", "price") == [("p", None)]


@pytest.mark.parametrize("row", [",,call later", " ,N/A,call later"])
def test_a_row_with_values_only_in_ignored_columns_is_no_record(row):
    run = load("companies", "name,city,Notes", "Acme,,", row, ",Oslo,", empty=["n/a"])
    assert errors(run) == [(3, "", "It has no value in any column that is imported.")]
    assert stored(Company, "name", "city") == [("", "Oslo"), ("Acme", "")]


def test_a_hook_may_make_a_record_of_ignored_columns():
    def name(resource, company, row, **kwargs):
        company.name = row["Notes"]

    load(resource("Companies", Company, "city", before_save_instance=name), "city,Notes", ",Acme")
    assert stored(Company, "name") == ["Acme"]

"""Where ``LinkedResource`` differs from ``ModelResource`` on purpose."""

import pytest
from django.core.exceptions import ValidationError
from import_export import widgets
from import_export.fields import Field

from importer import LinkedResource
from importer.crm.models import Company
from importer.crm.resources import ContactResource
from importer.reading import ReadOptions
from tests.compatapp.models import Author, Book, Genre
from tests.compatapp.resources import BookResource
from tests.importer.compat.both import both, dataset, on, totals

pytestmark = pytest.mark.usefixtures("book")


@pytest.mark.parametrize(
    ("column", "cell", "theirs", "ours"),
    [("in_print", "yes", False, True), ("copies", "1.9", 1, 3), ("title", "", "", "Old")],
)
def test_values_are_not_guessed_or_erased(column, cell, theirs, ours):
    assert [o.books[0][column] for o in both([f"isbn,{column}", f"1,{cell}"])] == [theirs, ours]


def test_blank_cells_can_clear():
    assert on(LinkedResource, ["isbn,title", "1,"], blank="clear").books[0]["title"] == ""


def test_an_ambiguous_date_is_refused_until_its_order_is_given():
    lines = ["isbn,published", "1,01/02/2026"]
    assert "date order" in str(on(LinkedResource, lines).result.base_errors[0].error)
    ours = on(LinkedResource, lines, reading=ReadOptions(date_order="dmy"))
    assert str(ours.books[0]["published"]) == "2026-02-01"


@pytest.mark.parametrize(
    ("lines", "theirs", "ours"),
    [
        (["1,Old"], {"update": 1}, {"skip": 1}),
        ([",A", ",B"], {"new": 1, "update": 1}, {"new": 2}),
        (["2,A", "2,A"], {"new": 1, "update": 1}, {"new": 1, "skip": 1}),
        (["2,A", "2,B"], {"new": 1, "update": 1}, {"invalid": 2}),
        (["2," + "x" * 51], {"error": 1}, {"invalid": 1}),
    ],
    ids=["unchanged", "blank keys", "repeated", "conflicting", "too long"],
)
def test_totals(lines, theirs, ours):
    assert [o.totals for o in both(["isbn,title", *lines])] == [theirs, ours]


class ByName:
    author = Field("author", widget=widgets.ForeignKeyWidget(Author, "name"))
    genres = Field("genres", widget=widgets.ManyToManyWidget(Genre, field="name"))


def test_an_unknown_to_many_value_makes_its_row_invalid():
    assert [o.totals for o in both(["isbn,genres", "2,Nothing"], ByName)] == [{"new": 1}, {"invalid": 1}]


def test_use_bulk_keeps_to_many_values():
    outcomes = both(["isbn,genres", "2,Crime"], ByName, {"use_bulk": True})
    assert [o.books[1]["genres"] for o in outcomes] == [[], ["Crime"]]


def test_a_rejected_row_leaves_no_linked_record():
    class Picky(ContactResource):
        def after_save_instance(self, instance, row, **kwargs):
            raise ValidationError("No.")

    assert totals(Picky().import_data(dataset("email,company", "a@x.example,Acme"))) == {"invalid": 1}
    assert not Company.objects.exists()


def test_the_id_sequence_is_never_set_back():
    another_writers = Book.objects.create().pk + 10
    for _ in range(10):
        Book.objects.create().delete()
    BookResource().import_data(dataset("id,isbn", f"{another_writers - 5},2"))
    assert Book.objects.create().pk > another_writers


@pytest.mark.parametrize("hooks", [{}, {"before_save_instance": lambda *a, **k: None}], ids=["bulk", "rows"])
@pytest.mark.parametrize("size", [1, 100])
def test_the_id_sequence_stays_ahead_of_imported_ids(book, hooks, settings, size):
    settings.IMPORTER_CHUNK_SIZE = size
    result = type(BookResource)("Books", (BookResource,), dict(hooks))().import_data(
        dataset("id,isbn", ",2", f"{book.pk + 1},3", ",4", f"{book.pk + 50},5")
    )
    assert totals(result) == {"new": 4}
    assert Book.objects.get(isbn="3").pk == book.pk + 1
    assert Book.objects.create().pk > book.pk + 50


def test_a_time_stamp_is_not_imported(book):
    class Hooked(BookResource):
        def after_init_instance(self, *args, **kwargs):
            pass

    assert totals(Hooked().import_data(dataset("id,added", f"{book.pk},2001-01-01 00:00:00"))) == {"skip": 1}


def test_before_import_knows_of_a_dry_run_and_a_widget_cleans_once():
    calls = []

    class Noting(widgets.Widget):
        def clean(self, value, row=None, **kwargs):
            calls.append((value, kwargs["user"]))
            return value

    class Body:
        isbn = Field("isbn", widget=Noting())

        def before_import(self, dataset, dry_run, **kwargs):
            calls.append(dry_run)

    on(LinkedResource, ["isbn,title", "1,New"], Body, dry_run=True, user="ann")
    assert calls == [True, ("1", "ann")]

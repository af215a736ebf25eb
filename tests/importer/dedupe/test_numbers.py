"""Files that do not share a decimal mark."""

from decimal import Decimal

import pytest

from importer import import_file
from importer.crm.models import Product
from importer.dedupe.results import summary
from tests.imports import stored


def files(desk, *columns, header="sku;price"):
    """A file for each text of rows, which ``|`` parts."""
    return [desk.file(header, *rows.split("|"), name=f"{n}.csv") for n, rows in enumerate(columns)]


def imported(desk):
    import_file("products", desk.output)
    return [price for _, price in stored(Product, "sku", "price")]


def test_an_import_reads_the_output_as_it_would_each_file(desk, db):
    result = desk.run(*files(desk, "a;1.234,50|b;1.000", "c;2.50|d;1,000"), key="sku")
    assert imported(desk) == [Decimal("1234.5"), 1000, Decimal("2.5"), 1000]
    assert "Decimal commas become points in price." in summary(result)


def test_a_native_number_takes_the_mark_of_its_column(desk, db):
    desk.run(desk.file('[{"sku": "a", "price": 2.5}]', name="in.json"), *files(desk, "b;3,75"))
    assert imported(desk) == [Decimal("2.5"), Decimal("3.75")]


def test_numbers_of_opposite_marks_are_compared_as_numbers(desk):
    result = desk.run(*files(desk, "a;2,50|b;1.000", "a;2.50|b;1.000"))
    assert (result.groups, desk.lines()[1:]) == (1, ["a,2.50", 'b,"1,000"', "b,1.000"])


def test_they_are_sorted_as_numbers(desk):
    desk.run(*files(desk, "a;1.000|b;2,5", "a;3.5|b;1,000"), key="sku", sort="price", on_duplicate="first")
    assert desk.lines()[1:] == ["a,3.5", "b,2.5"]


def test_a_column_that_took_its_mark_from_another_follows_it(desk):
    german = desk.file("sku;price;stock;zip;note", "a;2,50 €;1.000;01234;1, 2 or 3.", name="de.csv")
    desk.run(german, *files(desk, "b;2.50 €"))
    assert desk.lines()[1] == 'a,2.50 €,"1,000",01234,"1, 2 or 3."'


@pytest.mark.parametrize(("other", "options"), [("b;3,5", {}), ("b;3", {}), ("b;3.5", {"decimal": ","})])
def test_other_files_keep_their_spelling(desk, other, options):
    desk.run(*files(desk, "a;2,50", other), **options)
    assert desk.lines()[1] == 'a,"2,50"'

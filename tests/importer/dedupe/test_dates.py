"""Files that do not share a date order."""

import pytest

from importer import import_file
from importer.crm.models import Product
from importer.dedupe.results import summary
from linking.errors import Refused
from tests.imports import stored


def files(desk, *columns):
    """A file for each text of ``sku,date`` rows."""
    return [
        desk.file("sku,available_on", *rows.split(";"), name=f"{n}.csv") for n, rows in enumerate(columns)
    ]


def test_an_import_reads_the_output_as_it_would_each_file(desk, db):
    result = desk.run(*files(desk, "a,13/02/2026;b,01/02/2026", "c,02/14/2026;d,01/02/2026"), key="sku")
    import_file("products", desk.output, set={"price": "1"})
    assert [str(day) for _, day in stored(Product, "sku", "available_on")] == [
        *("2026-02-13", "2026-02-01", "2026-02-14", "2026-01-02")
    ]
    assert "no common date order in available_on" in summary(result)


def test_dates_of_opposite_orders_are_compared_as_dates(desk):
    result = desk.run(*files(desk, "a,13.02.2026;b,01/02/2026", "a,2/13/26;b,01/02/2026"))
    assert (result.groups, desk.lines()[1:]) == (1, ["a,2026-02-13", "b,2026-02-01", "b,2026-01-02"])


def test_times_stay_and_so_does_what_is_no_date(desk):
    desk.run(*files(desk, "a,13/02/2026 10:30+01:00;b,14/02/2026 00:00;c,soon;d,", "e,2/13/2026 3 PM"))
    assert desk.lines()[1:] == [
        *("a,2026-02-13 10:30:00+01:00", "b,2026-02-14 00:00:00", "c,soon", "d,", "e,2026-02-13 15:00:00")
    ]


@pytest.mark.parametrize("step", [1, -1])
def test_a_file_in_doubt_does_not_take_the_order_of_another(desk, step):
    sources = files(desk, "a,13/02/2026;b,01/02/2026;c,05/06/2026", "a,;b,01/02/2026;d,03/04/2026")
    desk.run(*sources[::step], key="sku")
    first = "b,2026-02-01" if step == 1 else "b,01/02/2026"
    assert sorted(desk.lines()[1:]) == ["a,2026-02-13", first, "c,2026-06-05", "d,03/04/2026"]


def test_a_date_that_may_start_with_its_year_stays(desk):
    desk.run(*files(desk, "a,13/02/2026", "b,26-01-31"))
    assert desk.lines()[1:] == ["a,2026-02-13", "b,26-01-31"]


def test_columns_are_found_wherever_a_file_has_them(desk):
    other = desk.file("note,available_on,sku", "x,02/14/2026,b", name="other.csv")
    desk.run(*files(desk, "a,13/02/2026"), other, desk.file("sku,note", "c,01/02/2026"))
    assert desk.lines()[1:] == ["a,2026-02-13,", "b,2026-02-14,x", "c,,01/02/2026"]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (["a,13/02/2026;b,01/02/2026"], {}),
        (["a,13/02/2026", "b,14.02.2026;c,01.02.2026"], {}),
        (["a,13/02/2026", "b,2026-01-02;c,3 May 2026"], {}),
        (["a,03/02/2026", "b,01/02/2026"], {}),
        (["a,13/02/2026", "b,01/02/2026"], {"date_order": "dmy"}),
        (["a,13.1.10;b,2.0;c,2.1.3", "d,1.13.10;e,1.4.2;f,3"], {}),
    ],
)
def test_other_files_keep_their_spelling(desk, columns, options):
    result = desk.run(*files(desk, *columns), **options)
    assert (desk.lines()[1:], result.year_first) == (";".join(columns).split(";"), [])


def test_a_year_that_must_be_written_out_needs_its_century(desk):
    sources = files(desk, "a,13/02/65", "b,02/14/65")
    with pytest.raises(Refused, match="--century"):
        desk.run(*sources)
    desk.run(*sources, century="past")
    assert desk.lines()[1:] == ["a,1965-02-13", "b,1965-02-14"]

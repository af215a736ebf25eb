import io
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest

from importer.reading import (
    Broken,
    ReadOptions,
    Table,
    choice_parser,
    describe_conventions,
    open_table,
    parser,
    settle,
    to_cell,
)
from linking.errors import Refused
from tests.importer.reading.files import FORMATS

JANUARY_31 = date(2026, 1, 31)


def column(*cells):
    return Table.of(["x"], [(number, [cell]) for number, cell in enumerate(cells, 2)])


def values(kind, *cells, **options):
    parse = parser(kind, settle(column(*cells), {0: kind}, ReadOptions(**options)).get(0))
    return [parse(to_cell(cell).strip()) for cell in cells]


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        ("boolean", "ONWAAR", False),
        ("boolean", "1,00", True),
        ("time", "9:30 p. m.", time(21, 30)),
        ("time", "9:30 Uhr", time(9, 30)),
        ("integer", "007", 7),
        ("integer", "12.0", 12),
        ("integer", "−1 200", -1200),
        ("integer", "1,234,567", 1234567),
        ("integer", "1,500", 1500),
        ("integer", "200,00,000", 20_000_000),
        ("duration", "1:30:00", timedelta(minutes=90)),
        ("duration", "PT90M", timedelta(minutes=90)),
        ("integer", "1e3", 1000),
        ("integer", "12345678901234567890123456789012.0", 12345678901234567890123456789012),
        ("decimal", "1.234,50 €", Decimal("1234.5")),
        ("decimal", "($1,234.50)", Decimal("-1234.5")),
        ("decimal", "CHF 1’234.50", Decimal("1234.5")),
        ("decimal", "1\u202f234,5", Decimal("1234.5")),
        ("decimal", "12,34,567.8", Decimal("1234567.8")),
        ("decimal", "0,125", Decimal("0.125")),
        ("decimal", "12,5-", Decimal("-12.5")),
        ("decimal", "１２．５", Decimal("12.5")),
        ("float", ".5", 0.5),
        ("boolean", "Yes", True),
        ("boolean", "FALSE", False),
        ("time", "12:05 a.m.", time(0, 5)),
        ("time", "9pm", time(21)),
        ("date", "1/1/2026", date(2026, 1, 1)),
        ("date", "31/1/99", date(1999, 1, 31)),
        ("date", "3. März 2026", date(2026, 3, 3)),
        ("datetime", "1/31/2026 3:04 PM", datetime(2026, 1, 31, 15, 4)),
        ("datetime", "2026-01-31T10:00:00.250Z", datetime(2026, 1, 31, 10, 0, 0, 250_000, UTC)),
        ("datetime", "Sat, 31 Jan 2026 10:00:00 +0000", datetime(2026, 1, 31, 10, tzinfo=UTC)),
        (
            "datetime",
            "2026-01-31 10:00-05:30",
            datetime(2026, 1, 31, 10, tzinfo=timezone(-timedelta(hours=5.5))),
        ),
    ],
)
def test_spellings(kind, cell, value):
    assert values(kind, cell) == [value]
    assert type(values(kind, cell)[0]) is type(value)


@pytest.mark.parametrize(
    "cell",
    [
        "2026-01-31",
        "2026/1/31",
        "20260131",
        "31.01.2026",
        "01-31-2026",
        "31-Jan-26",
        "Saturday, January 31st, 2026",
        "31 janv. 2026",
        "31 de enero de 2026",
        "2026年1月31日",
        "2026-01-31T00:00:00",
    ],
)
def test_dates(cell):
    assert values("date", cell) == [JANUARY_31]


@pytest.mark.parametrize(
    ("kind", "cell", "cause"),
    [
        ("integer", "1.9", "whole"),
        ("integer", "1_000", "not a number"),
        ("integer", "1.23457E+15", "digits are lost"),
        ("integer", True, "not a number"),
        ("integer", Broken("5", "an error"), "an error"),
        ("decimal", "NaN", "not a number"),
        ("decimal", "1,23,4", "not a number"),
        ("decimal", "10²", "not a number"),
        ("decimal", "12%", "not a number"),
        ("decimal", "-", "not a number"),
        ("float", "1e999", "out of range"),
        ("boolean", "perhaps", "yes or no"),
        ("time", "13:00 pm", "not a time"),
        ("date", "31/02/2026", "not a date"),
        ("date", "January 2026", "not a date"),
        ("date", "46053", "not a date"),
        ("date", "2026-01-31 10:00", "time of day"),
        ("datetime", "2026-01-31 10:00 CST", "not a date"),
    ],
)
def test_nothing_is_bent_to_fit(kind, cell, cause):
    with pytest.raises(ValueError, match=cause):
        values(kind, cell)


def test_two_cells_settle_a_column_of_many_values():
    days = [f"01.{n:02}.2027" for n in range(1, 13)]
    with pytest.raises(Refused, match="--date-order"):
        values("date", *days, "01.13.2027", "01.13.2027")  # as each line of an order repeats its slip
    assert values("date", *days, "01.13.2027", "01.14.2027")[1] == date(2027, 1, 2)


def test_a_lone_cell_is_read_where_nothing_depends_on_it():
    assert values("decimal", *"123456", "7,5")[-1] == Decimal("7.5")
    assert values("integer", *"123456", "1,500")[-1] == 1500
    assert values("integer", "2,000", "1,500") == [2000, 1500]


def test_a_column_takes_the_decimal_mark_of_the_others():
    def marks(*rows):
        table = Table.of(["qty", "price", "cost"], enumerate(rows, 2))
        return settle(table, {0: "integer", 1: "decimal", 2: "decimal"}, ReadOptions())

    assert marks(["1.000", "3,50", ""], ["2.5", "", ""]) == {0: ",", 1: ","}
    assert marks(["1,500", "3,50", "1.234"]) == {0: ",", 1: ",", 2: ","}
    with pytest.raises(Refused, match=r"'qty'.*--decimal"):
        marks(["1.000", "3,50", "2.5"])


def test_the_century_and_the_form_of_a_duration_can_be_given():
    soon = date.today().year + 3
    cells = "23/10/64", f"23/10/{soon % 100}", "23/10/05", "23/10/99"
    assert [day.year for day in values("date", *cells[1:])] == [soon, 2005, 1999]
    assert [day.year for day in values("date", *cells, century="past")] == [1964, soon - 100, 2005, 1999]
    assert [day.year for day in values("date", *cells, century="future")] == [2064, soon, 2005, 2099]
    assert values("date", "23/10/2064") == [date(2064, 10, 23)]
    assert values("duration", "1:30", "0:01:30", duration="h:mm") == [
        timedelta(minutes=90),
        timedelta(seconds=90),
    ]
    assert values("duration", "1:30", duration="m:ss") == [timedelta(seconds=90)]
    with pytest.raises(Refused, match="--century"):
        values("date", "23/10/64", date_order="dmy")


def test_one_late_cell_settles_its_whole_column():
    assert values("decimal", *["1.234"] * 500, "12,5")[0] == 1234
    assert values("decimal", *["1.234"] * 500, "12.5")[0] == Decimal("1.234")
    assert values("date", *["01/02/2026"] * 500, "2026-03-04", "13/02/2026")[0] == date(2026, 2, 1)
    assert values("date", "01/02/2026", "02/13/2026")[0] == date(2026, 1, 2)


@pytest.mark.parametrize("form", FORMATS)
def test_each_column_has_its_own_convention(form):
    content = FORMATS[form]([["a", "b", "c"], ["1,5", "1.5", "31/01/2026"], ["junk", "1,2,3", "99/99/2026"]])
    with open_table(io.BytesIO(content.encode() if isinstance(content, str) else content)) as table:
        found = settle(table, {0: "decimal", 1: "float", 2: "date"}, ReadOptions())
    assert found == {0: ",", 1: ".", 2: "dmy"}
    assert describe_conventions(table, found) == {
        "decimal mark": "comma (a), point (b)",
        "date order": "day first (c)",
    }


@pytest.mark.parametrize(
    ("kind", "cells", "cause"),
    [
        ("date", ["2026-01-31", "01/02/2026", "31/31/2026"], "'x' has '01/02/2026' in row 3.*--date-order"),
        ("date", ["26-01-31"], "2031-01-26 .'dmy'. or 2026-01-31 .'ymd'.*--date-order"),
        ("date", ["31/01/2026", "01/31/2026"], "row 2 and '01/31/2026' in row 3.*--date-order"),
        ("date", [*(f"01.{n:02}.2027" for n in range(1, 7)), "01.13.2027"], "row 3.*--date-order"),
        ("date", ["23/10/64"], "1964-10-23 .* or 2064-10-23.*--century"),
        ("date", ["23-Oct-64"], "--century"),
        ("duration", ["0:45:00", "1:30"], "1:30:00 .* or 0:01:30.*--duration"),
        ("decimal", [*"12345", "1.234", "7,5"], "--decimal"),
        ("decimal", ["5", "1,234"], "'1,234' in row 3.*--decimal"),
        ("integer", ["1.000"], "--decimal"),
        ("decimal", ["1.5", "1,5"], "mixes two kinds of decimal mark"),
        ("decimal", ["$5", "7", "6 €"], "mixes currencies"),
    ],
)
def test_doubt_is_refused(kind, cells, cause):
    with pytest.raises(Refused, match=cause):
        values(kind, *cells)


def test_an_option_settles_it_without_a_pass():
    unreadable = Table("t", ["a", "b"], read=pytest.fail, progress=float)
    options = ReadOptions(decimal=",", date_order="ymd", century="past")
    assert settle(unreadable, {0: "decimal", 1: "date"}, options) == {0: ",", 1: "ymd past"}
    assert values("date", "26/01/31", date_order="ymd") == [JANUARY_31]
    with pytest.raises(ValueError, match="decimal mark"):
        values("decimal", "1.5", decimal=",")
    with pytest.raises(ValueError, match="month first"):
        values("date", "31/01/2026", date_order="mdy")


def test_native_values_neither_vote_nor_follow_the_convention():
    assert values("decimal", 1.234, "1,5") == [Decimal("1.234"), Decimal("1.5")]
    assert values("datetime", JANUARY_31) == [datetime(2026, 1, 31)]


def test_a_parser_with_no_convention_does_not_guess():
    for kind, cell in [
        ("decimal", "1,234"),
        ("date", "01/02/2026"),
        ("date", "23/10/64"),
        ("duration", "1:30"),
    ]:
        with pytest.raises(ValueError, match="two ways"):
            parser(kind, None)(cell)


def test_choices():
    parse = choice_parser([(1, "In stock"), ("m", "Metre"), ("M", "Mega")])
    assert [parse(cell) for cell in ("1", "IN  STOCK", "m", "M", "mega")] == [1, 1, "m", "M", "M"]
    with pytest.raises(ValueError, match="In stock, Metre, Mega"):
        parse("sold")
    with pytest.raises(ValueError, match="several"):
        choice_parser([(1, "Other"), (2, "Other")])("other")

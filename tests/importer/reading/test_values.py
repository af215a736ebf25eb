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
        ("integer", "007", 7),
        ("integer", "12.0", 12),
        ("integer", "−1 200", -1200),
        ("integer", "1,234,567", 1234567),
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
        ("date", ["26-01-31"], "--date-order dmy or --date-order ymd"),
        ("date", ["31/01/2026", "01/31/2026"], "row 2 and '01/31/2026' in row 3.*--date-order"),
        ("decimal", ["5", "1,234"], "'1,234' in row 3.*--decimal"),
        ("integer", ["1.000"], "--decimal"),
        ("decimal", ["1.5", "1,5"], "mixes two decimal marks"),
        ("decimal", ["$5", "7", "6 €"], "mixes currencies"),
    ],
)
def test_doubt_is_refused(kind, cells, cause):
    with pytest.raises(Refused, match=cause):
        values(kind, *cells)


def test_an_option_settles_it_without_a_pass():
    unreadable = Table("t", ["a", "b"], read=pytest.fail, progress=float)
    options = ReadOptions(decimal=",", date_order="ymd")
    assert settle(unreadable, {0: "decimal", 1: "date"}, options) == {0: ",", 1: "ymd"}
    assert values("date", "26/01/31", date_order="ymd") == [JANUARY_31]
    with pytest.raises(ValueError, match="decimal mark"):
        values("decimal", "1.5", decimal=",")
    with pytest.raises(ValueError, match="month first"):
        values("date", "31/01/2026", date_order="mdy")


def test_native_values_neither_vote_nor_follow_the_convention():
    assert values("decimal", 1.234, "1,5") == [Decimal("1.234"), Decimal("1.5")]
    assert values("datetime", JANUARY_31) == [datetime(2026, 1, 31)]


def test_a_parser_with_no_convention_does_not_guess():
    for kind, cell in [("decimal", "1,234"), ("date", "01/02/2026")]:
        with pytest.raises(ValueError, match="two ways"):
            parser(kind, None)(cell)


def test_choices():
    parse = choice_parser([(1, "In stock"), ("m", "Metre"), ("M", "Mega")])
    assert [parse(cell) for cell in ("1", "IN  STOCK", "m", "M", "mega")] == [1, 1, "m", "M", "M"]
    with pytest.raises(ValueError, match="In stock, Metre, Mega"):
        parse("sold")
    with pytest.raises(ValueError, match="several"):
        choice_parser([(1, "Other"), (2, "Other")])("other")

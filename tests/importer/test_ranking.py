from datetime import date, datetime
from decimal import Decimal

import pytest

from importer.ranking import check_columns, fact_reader
from importer.reading import ReadOptions, Table
from linking.errors import Refused
from linking.survivorship import Policies


def facts(values, policy, sort=(), **options):
    table = Table.of(["id", "Seen At"], [(n, [n, value]) for n, value in enumerate(values, 2)])
    read = fact_reader(table, Policies.parse([policy], sort), ReadOptions(**options))
    return [read(cells)["seen_at"] for _, cells, _ in table.rows()]


def test_one_date_shows_the_order_of_its_column():
    assert facts(["01/02/2026", " 13/02/2026"], "newest:seen_at") == [date(2026, 2, 1), date(2026, 2, 13)]


def test_an_ambiguous_or_invalid_date_is_no_date():
    assert facts(["01/02/2026", "soon", "", "2026-02-30"], "newest:seen_at") == [None] * 4
    assert facts(["01/02/2026"], "newest:seen_at", date_order="mdy") == [date(2026, 1, 2)]


def test_in_a_column_of_mixed_orders_only_clear_dates_count():
    found = facts(["13/02/2026", "02/14/2026", "01/02/2026"], "newest:seen_at")
    assert found == [date(2026, 2, 13), date(2026, 2, 14), None]


def test_a_day_is_not_its_midnight():
    day, midnight = date(2026, 1, 2), datetime(2026, 1, 2)
    assert facts(["2026-01-02", "2026-01-02 00:00", day], "newest:seen_at") == [day, midnight, day]


def test_a_source_is_text_whatever_it_looks_like():
    assert facts(["2026-01-02 ", "007", 7], "priority:seen_at=a") == ["2026-01-02", "007", "7"]


def test_sort_values_are_numbers_dates_or_text():
    found = facts(["1.234", "7,5", "2026-01-02", "pear", ""], "first", ["seen_at"])
    assert found == [Decimal(1234), Decimal("7.5"), date(2026, 1, 2), "pear", None]


@pytest.mark.parametrize(("value", "option"), [("01/02/2026", "--date-order"), ("1,234", "--decimal")])
def test_a_sort_is_never_guessed(value, option):
    with pytest.raises(Refused, match=option):
        facts([value], "first", ["seen_at"])


def test_a_sort_column_takes_the_decimal_mark_of_the_other_numbers():
    table = Table.of(["n", "price", "note"], [(2, ["1.000", "2,50", "1.5"]), (3, ["2", "3", "new"])])
    read = fact_reader(table, Policies.parse(["first"], ["n"]), ReadOptions())
    assert read(["1.000", "2,50", ""]) == {"n": 1000}


def test_the_file_name_and_a_column_that_this_table_lacks():
    table = Table.of(["File"], [(2, ["x"])], name="a.csv")
    read = fact_reader(table, Policies.parse(["priority:_file=a.csv", "a=newest:seen"]), ReadOptions())
    assert read(["x"]) == {"_file": "a.csv", "seen": None}


def test_some_table_must_have_the_column():
    tables = [Table.of(["id"], []), Table.of(["id", "Seen"], [])]
    check_columns(tables, Policies.parse(["newest:seen", "id=priority:_file=a"]))
    with pytest.raises(Refused, match=r"no column 'when'\. Choose from: id, Seen, _file"):
        check_columns(tables, Policies.parse(["newest:when"]))

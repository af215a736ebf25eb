"""An import stores what ``save()`` would, in every kind of field."""

import csv
import io
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from django.core.exceptions import ValidationError
from django.db.backends.postgresql.psycopg_any import NumericRange
from djmoney.money import Money

import importer
import linking
from importer.undo import undo_import
from linking.tables import saves_plainly
from linking.tables.text import Table
from tests.importer.undo.support import merge
from tests.imports import csv_file, errors, load, outcomes, row_by_row, stored
from tests.packagesapp import imports
from tests.packagesapp.models import Cinema, Defaults, Fancy, Plain, Sign

pytestmark = pytest.mark.django_db

ONE, TWO = UUID(int=1), UUID(int=2)

# For each field: a cell with its value, and then another.
PLAIN = {
    "text": [("tab\tand \\N", "tab\tand \\N"), ("ü", "ü")],
    "whole": [("1", 1), ("0", 0)],
    "fraction": [("0.1", 0.1), ("1e-7", 1e-7)],
    "amount": [("1.50", Decimal("1.5")), ("2", Decimal(2))],
    "flag": [("yes", True), ("no", False)],
    "day": [("2026-01-31", date(2026, 1, 31)), ("2026-02-01", date(2026, 2, 1))],
    "moment": [(f"2026-01-0{n}T10:00:00Z", datetime(2026, 1, n, 10, tzinfo=UTC)) for n in (1, 2)],
    "clock": [("10:00", time(10)), ("23:59:01", time(23, 59, 1))],
    "span": [("01:30:00", timedelta(minutes=90)), ("2 00:00:00", timedelta(2))],
    "token": [(ONE.hex, ONE), (str(TWO), TWO)],
    "address": [("2001:0DB8:0::1", "2001:0DB8:0::1"), ("192.0.2.1", "192.0.2.1")],
    "file": [("a/b.txt", "a/b.txt"), ("c.txt", "c.txt")],
    "settings": [('{"open": [1]}', {"open": [1]}), ('{"open": [true]}', {"open": [True]})],
    "blob": [("AP8=", b"\0\xff"), ("YQ==", b"a")],
    "numbers": [("1,,2,", [1, None, 2]), ("[null, 3]", [None, 3])],
    "days": [
        ("2026-01-31,2026-02-01", [date(2026, 1, 31), date(2026, 2, 1)]),
        ("2026-03-01", [date(2026, 3, 1)]),
    ],
    "words": [('a,"b, c"', ["a", "b, c"]), ('["d;e", "", " f"]', ["d;e", "", " f"])],
    "grid": [("[[1, 2], [3, 4]]", [[1, 2], [3, 4]]), ("[[5]]", [[5]])],
    "ages": [
        (f'{{"lower": "1", "upper": "9", "bounds": "{b}"}}', NumericRange(1, 9, b)) for b in ("[)", "(]")
    ],
    "fixed": [("DE", "DE"), ("FR", "FR")],
    "lower": [("ABC", "ABC"), ("Def", "Def")],
}
FANCY = {
    "price": [("9.50", Money("9.5", "EUR")), ("12", Money(12, "GBP"))],
    "price_currency": [("EUR", "EUR"), ("gbp", "GBP")],
    "country": [("Germany", "DE"), ("FR", "FR")],
    "countries": [("FR, Germany", ["FR", "DE"]), ("IT", ["IT"])],
    "phone": [("+44 20 7946 0000", "+44 20 7946 0000"), ("+442079460001", "+442079460001")],
}
CASES = [
    pytest.param(Plain, PLAIN, False, id="bulk"),
    pytest.param(Plain, PLAIN, True, id="row by row"),
    pytest.param(Fancy, FANCY, False, id="packages"),
    pytest.param(Sign, {"says": [("stop", "stop"), ("go", "go")]}, False, id="own SQL"),
]


def columns(model, name):
    """A record as the database's own text."""
    [row] = Table(model).read(f"name = '{name}'").values()
    return {column: text for column, text in row.items() if column not in ("id", "name")}


def file_of(fields, version):
    text = io.StringIO()
    csv.writer(text).writerows(
        [["name", *fields], ["imported", *(pairs[version][0] for pairs in fields.values())]]
    )
    return text.getvalue().splitlines()


@pytest.mark.parametrize(("model", "fields", "singly"), CASES)
def test_a_record_is_created_updated_and_restored_as_by_save(model, fields, singly):
    resource, saved, runs, states = getattr(imports, f"{model.__name__}Resource"), model(name="saved"), [], []
    with row_by_row(singly):
        assert saves_plainly(model) == (model is Plain and not singly)
        for version, outcome in enumerate(["created", "updated"]):
            for name, pairs in fields.items():
                setattr(saved, name, pairs[version][1])
            saved.save()
            lines = file_of(fields, version)
            assert outcomes(load(resource, *lines, dry_run=True)) == {outcome: 1}
            runs.append(load(resource, *lines))
            assert (errors(runs[-1]), outcomes(runs[-1])) == ([], {outcome: 1})
            states.append(columns(model, "saved"))
            assert columns(model, "imported") == states[-1]
            assert outcomes(load(resource, *lines)) == {"unchanged": 1}
            exported = load(resource, *resource().export().csv.splitlines())
            assert (errors(exported), outcomes(exported)) == ([], {"unchanged": 2})
        assert undo_import(runs[1]).kept == []
        assert columns(model, "imported") == states[0]
        assert undo_import(runs[0]).kept == []
    assert stored(model, "name") == ["saved"]


@pytest.mark.parametrize("singly", [False, True])
def test_defaults_are_stored_as_by_save(settings, singly):
    settings.TIME_ZONE = "Asia/Tokyo"
    Defaults.objects.create(name="saved")
    with row_by_row(singly):
        run = load(imports.DefaultsResource, "name", "imported")
        assert outcomes(load(imports.DefaultsResource, "name", "imported")) == {"unchanged": 1}
    assert columns(Defaults, "imported") == columns(Defaults, "saved")
    assert columns(Defaults, "imported")["day"] == "2026-03-02"
    assert [len(pk) for pk in stored(Defaults, "pk")] == [36, 36]
    assert undo_import(run).kept == []


@pytest.mark.parametrize("feed", [None, "doors"])
@pytest.mark.parametrize(("one", "true"), [("1", "true"), ('"{""open"": 1}"', '"{""open"": true}"')])
def test_json_true_is_news_after_one(one, true, feed):
    load(imports.PlainResource, "name,settings", f"A,{one}", feed=feed)
    before = columns(Plain, "A")
    run = load(imports.PlainResource, "name,settings", f"A,{true}", feed=feed)
    assert "true" in columns(Plain, "A")["settings"]
    undo_import(run)
    assert columns(Plain, "A") == before


@pytest.mark.parametrize("dry_run", [False, True])
def test_bad_values_reject_only_their_rows(dry_run):
    lines = "name,price,countries", "A,-1,", "B,€5,", "C,,Atlantis", "D,1234567,", "E,5,DE"
    run = load(imports.FancyResource, *lines, dry_run=dry_run)
    assert [error[:2] for error in errors(run)] == [
        (2, "price"),
        (3, "price"),
        (4, "countries"),
        (5, "price"),
    ]
    run = load(
        imports.PlainResource, "name,days,blob,fixed", "A,soon,,", "B,,a,", "C,,,DEU", "D,,,", dry_run=dry_run
    )
    assert [error[:2] for error in errors(run)] == [(2, "days"), (3, "blob"), (4, "fixed")]


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("clock", "10:00+02:00", "time zone"),
        ("days", '"2026-01-31,,2026-02-01"', "blank value"),
        ("ages", '"[1,9)"', "not a range"),
        ("settings", "NaN", "not valid JSON"),
        ("settings", "1e999", "not valid JSON"),
        ("settings", r'"[""\u0000""]"', "NUL character"),
        ("settings", r'"[""\ud800""]"', "half of a Unicode"),
    ],
)
def test_what_a_field_cannot_keep_is_rejected(column, cell, cause):
    [(_, name, message)] = errors(load(imports.PlainResource, f"name,{column}", f"A,{cell}"))
    assert name == column
    assert cause in message


def test_a_currency_goes_with_the_amount_that_fills_a_blank():
    a, _, c = (Fancy.objects.create(name=name, price=None) for name in "ABC")
    Fancy.objects.create(name="D", price=Money(5, "GBP"))
    load(imports.FancyResource, "name,price,price_currency", "A,1000,JPY", "D,7,JPY", on_existing="fill")
    linking.resolve(Fancy, name="B", price=Money(1000, "JPY"))
    merge(c, a)
    assert [one.price for one in Fancy.objects.order_by("name")] == [
        *[Money(1000, "JPY")] * 2,
        Money(5, "GBP"),
    ]


@pytest.mark.parametrize(
    ("given", "currency"),
    [
        ({"price": Money(5, "EUR")}, "EUR"),
        ({"price": "5", "price_currency": "EUR"}, "EUR"),
        ({"price": 5}, "USD"),
    ],
)
def test_money_keeps_its_currency_in_a_resolver(given, currency):
    linking.resolve(Fancy, name="A", **given)
    assert Fancy.objects.get().price == Money(5, currency)
    for bad in (-1, "five"):
        with pytest.raises(ValidationError):
            linking.resolve(Fancy, name="B", **given | {"price": bad})


def test_lists_come_from_json_and_python():
    importer.import_rows(imports.PlainResource, [{"name": "A", "days": [date(2026, 1, 2)], "numbers": [1]}])
    importer.import_file(imports.FancyResource, csv_file(['[{"name": "A", "countries": ["DE"]}]'], "a.json"))
    assert stored(Plain, "days", "numbers") == [([date(2026, 1, 2)], [1])]
    assert stored(Fancy, "countries") == ["DE"]


@pytest.mark.parametrize("name", ["Rex", "New"])
def test_the_id_of_another_record_overwrites_nothing(name):
    odeon = Cinema.objects.create(name="Odeon", screens=5)
    Cinema.objects.create(name="Rex")
    run = load(imports.CinemaResource, "id,name,screens", f"{odeon.pk},{name},9")
    assert outcomes(run) == {"rejected": 1}
    assert stored(Cinema, "name", "screens") == [("Odeon", 5), ("Rex", 1)]

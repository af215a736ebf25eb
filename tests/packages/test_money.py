"""An amount and its currency are one value: no price is stored that nobody gave."""

import pytest
from django.db import connection
from djmoney.money import Money

from importer import Feed
from importer.runs.summary import summarise
from linking import Refused, merging
from tests.importer.undo.support import answer, merge, undo
from tests.imports import load
from tests.orderapp.imports import resource
from tests.packagesapp.imports import FancyResource
from tests.packagesapp.models import Fancy

pytestmark = pytest.mark.django_db


class Ranked(FancyResource):
    class Meta:
        feed = Feed("erp", rank=-1, ranks={"price": 1})


def give(*prices, resource=FancyResource, **options):
    return load(resource, "name,price,price_currency", *(f"A,{one}" for one in prices), **options)


def edit(text):
    record = Fancy.objects.get()
    record.price = Money(*text.split(","))
    record.save()


def price():
    money = Fancy.objects.get().price
    return f"{money.amount:.0f},{money.currency}"


@pytest.mark.parametrize("edited", ["130,NOK", "13,NOK", "130,USD", "12,NOK"])
@pytest.mark.parametrize("news", ["13,USD", "12,EUR", "13,EUR", None])
def test_a_feeds_news_of_either_writes_both(edited, news):
    give("12,USD", feed="f")
    edit(edited)
    load(FancyResource, "name,price,price_currency,country", f"A,{news or '12,USD'},DE", feed="f")
    assert price() == (news or edited)


def test_the_amounts_rank_is_that_of_both():
    give("10,USD", feed="f")
    give("1500,JPY", resource=Ranked)
    assert price() == "1500,JPY"
    for lower in ("11,USD", "11,EUR"):
        give(lower, feed="f")
        assert price() == "1500,JPY"


@pytest.mark.parametrize("since", ["10,NOK", "11,USD"])
@pytest.mark.parametrize("way", [edit, give])
def test_a_released_row_leaves_both_if_either_was_set_since(way, since):
    give("10,USD")
    give("1500,JPY", "1600,JPY")
    way(since)
    answer("take", price="2")
    assert price() == since


def test_a_chosen_amount_has_the_currency_of_its_row():
    give("10,USD")
    give("1500,JPY", "20,EUR")
    answer("take", price="2", price_currency="2")
    assert price() == "1500,JPY"


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize(
    ("given", "expected"), [("1500,JPY", "10,USD"), ("1600,JPY", "1600,JPY"), ("1500,EUR", "1500,EUR")]
)
def test_only_a_whole_price_is_passed_over(given, expected, rows):
    merge(*(Fancy.objects.create(name="A", price=one) for one in (Money(10, "USD"), Money(1500, "JPY"))))
    give(*[given] * rows)
    assert price() == expected


def test_repeated_rows_fill_both():
    Fancy.objects.create(name="A", price=None)
    give("1500,JPY", "1500,JPY", on_existing="fill")
    assert price() == "1500,JPY"


def test_a_currency_beside_a_blank_amount_is_left_out():
    give("1500,JPY")
    [note] = summarise(give(",USD"))["left_out"]
    assert (price(), "'USD' is not written" in note["message"]) == ("1500,JPY", True)
    load(FancyResource, "name,price_currency", "A,EUR")
    assert price() == "1500,EUR"


@pytest.mark.parametrize("way", [edit, give])
@pytest.mark.parametrize(
    ("second", "third"),
    [("1500,JPY", "1600,JPY"), ("20,USD", "20,JPY"), ("10,EUR", "11,EUR"), ("5,JPY", "5,USD")],
)
def test_an_undo_keeps_both_if_either_was_set_since(second, third, way):
    give("10,USD")
    run = give(second)
    later = way(third)
    assert (len(undo(run)), price()) == (2, third)
    if later:
        assert (undo(later), price()) == ([], "10,USD")


def test_an_undo_keeps_both_if_the_database_refuses_either():
    give("10,USD")
    run = give("1500,JPY")
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE packagesapp_fancy ADD CHECK (price > 10)")
    assert (len(undo(run)), price()) == (2, "1500,JPY")
    assert summarise(run)["left_out"] == []


def test_an_unmerge_keeps_both_if_either_was_edited():
    kept, lost = (Fancy.objects.create(name="A", price=Money(n, "USD")) for n in (10, 20))
    merged = merge(kept, lost, price=lost)
    edit("20,NOK")
    merging.unmerge(merged)
    assert Fancy.objects.get(pk=kept.pk).price == Money(20, "NOK")


def retiring(values):
    return resource("Prices", Fancy, "name price price_currency", Feed("erp", retire=values))


@pytest.mark.parametrize("edited", [None, "7,NOK"])
@pytest.mark.parametrize(
    ("values", "retired"),
    [
        ({"price": Money(0, "EUR")}, Money(0, "EUR")),
        ({"price": Money(10, "EUR")}, Money(10, "EUR")),
        ({"price": 0, "price_currency": "EUR"}, Money(0, "EUR")),
        ({"price": 0}, Money(0, "GBP")),
    ],
)
def test_a_retired_record_gets_both_back(values, retired, edited):
    give("10,GBP", resource=retiring(values))
    load(retiring(values), "name,price", "B,1", snapshot=True)
    Fancy.objects.filter(name="B").delete()
    assert Fancy.objects.get().price == retired
    if edited:
        edit(edited)
    load(retiring(values), "name", "A")
    assert price() == "10,GBP"


def test_a_currency_alone_is_no_retire_value():
    with pytest.raises(Refused, match="price_currency"):
        give("10,GBP", resource=retiring({"price_currency": "EUR"}))

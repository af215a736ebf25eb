"""Records whose key has a link for a part, once their parents are merged or have namesakes."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from importer import Link
from linking import merging, review
from linking.entities import entity_for
from tests.importer.undo.support import answer, merge
from tests.imports import load, outcomes, stored
from tests.orderapp import imports as shop
from tests.orderapp.models import Article, Land, Sale, SaleLine, Shelf, State

pytestmark = pytest.mark.django_db


def with_borders(name, **options):
    borders = Link(name="borders", **options)
    return shop.resource(name, State, "name land borders", land=Link(name="land"), borders=borders)


Borders, OnlyBorders = with_borders("Borders"), with_borders("OnlyBorders", replace=True)
Shipping = shop.resource(
    "Shipping", Sale, "number ship_to", ship_to=Link(name="city", land=Link(name="land"))
)


@pytest.fixture(autouse=True, params=[1, 100], ids=["chunks of one", "one chunk"])
def any_chunk_size(request, settings):
    settings.IMPORTER_CHUNK_SIZE = request.param


def line(order="1", qty="1", city="", land="", item=""):
    return f"{order},2026-01-31,C,,{city},{land},T,{item},,,{qty}"


def sell(*rows, **options):
    return load(shop.Lines, shop.HEADER, *rows, **options)


def states(land, *names):
    land = Land.objects.create(name=land)
    return [State.objects.create(name=name, land=land) for name in names]


def shelves(*names, parent=None):
    """Each below the one before it."""
    return [parent := Shelf.objects.create(name=name, parent=parent) for name in names]


def merge_sales():
    return merge(*Sale.objects.order_by("number"))


def assert_quiet(resource, *lines, **options):
    before = shop.state(), list(review.open_questions())
    run = load(resource, *lines, **options)
    assert (shop.state(), list(review.open_questions())) == before
    return outcomes(run)


def test_an_answer_about_a_child_follows_its_parent_through_a_merge_and_back():
    [kept], (_, chosen) = states("New", "Y"), states("Old", "X", "X")
    sell(line(city="X", land="Old"))
    answer("record", chosen)
    done = merge(kept.land, chosen.land)
    assert outcomes(sell(line("2", city="X", land="Old"), line("3", city="X", land="New"))) == {"created": 2}
    merging.unmerge(done)
    assert outcomes(sell(line("4", city="X", land="Old"))) == {"created": 1}
    assert stored(Sale, "ship_to") == [chosen.pk] * 4


def test_an_open_question_about_a_child_is_not_asked_again():
    [kept], (_, chosen) = states("New", "Y"), states("Old", "X", "X")
    sell(line(city="X", land="Old"))
    merge(kept.land, chosen.land)
    assert assert_quiet(shop.Lines, shop.HEADER, line(city="X", land="Old")) == {"held": 1}
    answer("record", chosen)
    assert stored(Sale, "ship_to") == [chosen.pk]


def test_questions_that_a_merge_of_parents_makes_one_are_answered_once():
    (one, _), (other, _) = states("New", "X", "X"), states("Old", "X", "X")
    rows = line(city="X", land="New"), line("2", city="X", land="Old")
    sell(*rows)
    merge(one.land, other.land)
    assert assert_quiet(shop.Lines, shop.HEADER, *rows) == {"held": 2}
    assert len(review.open_questions().get().candidates) == 4
    answer("record", other)
    assert stored(Sale, "ship_to") == [other.pk] * 2


def test_neither_of_two_answers_wins_when_a_merge_of_parents_makes_them_disagree():
    [one, _], [other, _] = states("New", "X", "X"), states("Old", "X", "X")
    rows = line(city="X", land="New"), line("2", city="X", land="Old")
    sell(*rows)
    for question in review.open_questions():
        review.answer(question.pk, "record", record=min(map(int, question.candidates)))
    merge(one.land, other.land)
    assert assert_quiet(shop.Lines, shop.HEADER, *rows) == {"unchanged": 2}
    assert outcomes(sell(line("3", city="X", land="New"))) == {"held": 1}


def test_nor_if_they_chose_records_of_other_names():
    [one], [other] = states("New", "Y"), states("Old", "Z")
    for order, record in (("1", one), ("2", other)):
        sell(line(order, city="X", land=record.land), missing={"sale.ship_to": "hold"})
        answer("record", record)
    merge(one.land, other.land)
    assert outcomes(sell(line("3", city="X", land="New"))) == {"held": 1}


def test_a_merge_of_parents_releases_the_rows_that_missed_a_child():
    [state], _ = states("New", "X"), states("Old")
    sell(line(city="X", land="Old"), missing={"sale.ship_to": "hold"})
    assert merge(*Land.objects.order_by("name")).released.rows == {"created": 1}
    assert stored(Sale, "ship_to") == [state.pk]


def test_rows_that_an_answer_has_led_to_one_record_are_repeated_rows():
    sell(line(), line("8"), line("9"))
    Sale.objects.filter(number__in="89").update(number="2")
    sell(line("2").replace(",T,", ",U,"))
    answer("record", Sale.objects.get(number="1"))
    assert outcomes(sell(line("1", "5"), line("2", "6"))) == {"held": 2}


@pytest.mark.parametrize("action", ["take", "separate", "discard", None])
def test_a_conflict_between_children_is_not_asked_again(action):
    sell(line("1").replace(",T,", ",U,"), line("2", "5"))
    rows = line("2", "1"), line("2", "2")
    sell(*rows)
    if action:
        answer(action, **{"qty": 3} if action == "take" else {})
    merge_sales()
    assert_quiet(shop.Lines, shop.HEADER, *rows)


@pytest.mark.parametrize("options", [{"on_duplicate": "first"}, {"on_duplicate": "last"}])
def test_a_row_whose_value_was_not_written_keeps_its_record_among_namesakes(options):
    rows = line("1", "1"), line("1", "2"), line("2", "3")
    sell(*rows, **options)
    merge_sales()
    assert "held" not in assert_quiet(shop.Lines, shop.HEADER, *rows, **options)


@pytest.mark.parametrize("choice", ["fill", "skip"])
def test_so_does_a_row_that_was_not_to_replace_a_value(choice):
    sell(line("1", "1"), line("2", "2"))
    sell(line("1", "3"), on_existing=choice)
    merge_sales()
    assert "held" not in assert_quiet(shop.Lines, shop.HEADER, line("1", "3"), on_existing=choice)


def test_so_does_a_row_that_spells_its_key_in_another_way():
    [one], [other] = states("New", "X"), states("Old", "X")
    load(shop.States, "name,land", "x,Old")
    merge(one.land, other.land)
    assert assert_quiet(shop.States, "name,land", "x,Old") == {"unchanged": 1}


def test_so_does_a_row_whose_value_a_merge_has_passed_over():
    rows = line("1", "1"), line("2", "2"), line("3", "3")
    sell(*rows)
    first, second, _ = SaleLine.objects.order_by("qty")
    merge(first, second, qty=second)
    merge(*Sale.objects.filter(number__in="13").order_by("number"))
    assert "held" not in assert_quiet(shop.Lines, shop.HEADER, *rows)


@pytest.mark.parametrize(
    ("resource", "cell", "blank", "outcome"),
    [
        (Borders, "New", "keep", "unchanged"),
        (Borders, "", "keep", "unchanged"),
        (Borders, "", "clear", "held"),
        (OnlyBorders, "New", "keep", "held"),
    ],
)
def test_a_row_is_a_namesake_that_has_more_only_if_it_takes_nothing_away(resource, cell, blank, outcome):
    for state in (twins := states("New", "X", "X")):
        state.borders.add(state.land, Land.objects.create(name=state.pk))
    assert outcomes(load(resource, "name,land,borders", f"X,New,{cell}", blank=blank)) == {outcome: 1}
    assert [question.reason for question in review.open_questions()] in ([], ["several"])
    assert [state.borders.count() for state in twins] == [2, 2]


def test_an_answer_for_a_root_leaves_what_lies_deep_below_its_namesake():
    [chosen], (*_, deep) = shelves("A"), shelves("A", "B", "C", "D")
    Article.objects.create(sku="T", shelf=deep)
    load(shop.Articles, "sku,shelf", "U,A")
    answer("record", chosen)
    for resource, count in ((shop.Articles, 2), (shop.Shelves, 5)):
        assert assert_quiet(resource, resource().export().csv) == {"unchanged": count}


@pytest.mark.parametrize("land", ["S", "D"])
def test_a_row_follows_its_merged_record_when_its_parent_gets_a_namesake(land):
    load(shop.States, "name,land", "X,N", "Y,D")
    merge(*states("S", "Z"), State.objects.get(name="X"))
    merge(Land.objects.get(name=land), Land.objects.create(name="N"))
    assert assert_quiet(shop.States, "name,land", "X,N") == {"unchanged": 1}


def test_an_export_of_rows_below_namesakes_is_unchanged():
    for name in "XY":
        [state], (*_, shelf) = states("N", name), shelves("A", "B", name)
        Article.objects.create(sku=name, shelf=shelf).also_on.add(shelf)
        sell(line(name))
        Sale.objects.filter(number=name).update(ship_to=state)
    for resource, count in ((shop.States, 2), (shop.Shelves, 6), (shop.Articles, 3), (shop.Lines, 2)):
        assert assert_quiet(resource, resource().export().csv) == {"unchanged": count}


def test_a_link_stays_below_a_namesake_though_the_chosen_parent_has_several_such_children():
    (one, _), [other] = states("N", "X", "X"), states("N", "X")
    load(shop.States, "name,land", "Y,N")
    answer("record", one.land)
    sell(line())
    Sale.objects.update(ship_to=other)
    assert assert_quiet(Shipping, "number,city,land", "1,X,N") == {"unchanged": 1}


def test_a_new_child_of_namesakes_is_held_though_its_link_has_led_to_one_of_them():
    load(shop.Shelves, "name,parent", "North,Co > Sales")
    shelves("Sales", parent=Shelf.objects.get(name="Co"))
    run = load(shop.Shelves, "name,parent", "North,Co > Sales", "South,Co > Sales")
    assert outcomes(run) == {"unchanged": 1, "held": 1}


def test_a_path_in_a_rows_own_key_finds_its_record_after_a_merge():
    rows = "name,parent", "North,Co > Sales", "South,Corp > Sales", "Up,Corp > Sales > South"
    load(shop.Shelves, *rows)
    merge(Shelf.objects.get(name="Co"), Shelf.objects.get(name="Corp"))
    assert assert_quiet(shop.Shelves, *rows) == {"unchanged": 3}


def test_rows_that_name_one_child_by_both_merged_parents_are_repeated_rows():
    sell(line("1").replace(",T,", ",U,"), line("2"))
    merge_sales()
    assert outcomes(sell(line("1", "5"), line("2", "6"))) == {"held": 2}


def test_so_are_rows_that_name_it_and_a_child_that_was_merged_into_it():
    rows = line("1", "1"), line("1", "2").replace(",T,", ",U,")
    sell(*rows)
    merge(*SaleLine.objects.order_by("qty"))
    assert outcomes(sell(line("1", "5"), line("1", "6").replace(",T,", ",U,"))) == {"held": 2}


@pytest.mark.parametrize("names", [("XZ", ""), ("", "XZ")])
def test_also_below_a_parent_that_an_answer_has_chosen(names):
    children = [state for some in names for state in states("N", *some)]
    load(shop.States, "name,land", "Y,N")
    answer("record", children[0].land)
    merge(*children)
    assert outcomes(load(shop.States, "name,land", "X,N", "Z,N")).keys() == {"unchanged", "duplicate"}


@pytest.fixture
def weak_articles(monkeypatch):
    monkeypatch.setattr(entity_for(Article).keys[0], "weak", True)


@pytest.mark.parametrize(("action", "quantities"), [("record", [2]), ("create", [1, 2]), ("discard", [1])])
def test_a_row_asks_before_it_overwrites_if_its_parent_may_be_a_namesake(weak_articles, action, quantities):
    sell(line(item="Tea"))
    assert outcomes(sell(line(qty="2", item="Tin"))) == {"held": 1}
    assert (review.open_questions().get().reason, stored(SaleLine, "qty")) == ("overwrite", [1])
    answer(action, *SaleLine.objects.all() if action == "record" else ())
    assert stored(SaleLine, "qty") == quantities
    assert "held" not in assert_quiet(shop.Lines, shop.HEADER, line(qty="2", item="Tin"))


@pytest.mark.parametrize(("known", "given"), [("Tea", "Tea"), ("Tea", " TEA"), ("Tea", ""), ("", "Tin")])
def test_it_does_not_if_nothing_speaks_against_that_parent(weak_articles, known, given):
    sell(line(item=known))
    assert outcomes(sell(line(qty="2", item=given))) == {"updated": 1}


def test_nor_if_only_another_row_of_its_file_does(weak_articles):
    sell(line("1"), line("2"))
    assert outcomes(sell(line("1", "2", item="Tea"), line("2", "2", item="Tin"), on_duplicate="first")) == {
        "updated": 2
    }


def test_queries_do_not_grow_with_the_rows_below_namesakes(settings):
    def queries(count):
        for n in range(count):
            for name in "XY":
                shelves(f"{count}.{n}", "B", name)
                states(f"{count}.{n}", name, name)
        exports = [(resource, resource().export().csv) for resource in (shop.Shelves, shop.States)]
        with CaptureQueriesContext(connection) as captured:
            assert not any(load(*export).held for export in exports)
        return len(captured)

    settings.IMPORTER_CHUNK_SIZE = 1000
    merge(*shelves("One"), *shelves("Other"))
    queries(1)
    assert queries(2) + 2 >= queries(40)

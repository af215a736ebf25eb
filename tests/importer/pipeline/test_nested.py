"""One flat file fills several tables."""

import random
from collections import Counter
from datetime import date
from decimal import Decimal

import pytest
from django.db import connection, transaction
from django.test import override_settings
from django.test.utils import CaptureQueriesContext

import importer
import linking
from importer import Link, Path
from importer.checks import check_resource
from importer.crm.models import Contact, Product, Tag
from importer.provenance import provenance
from importer.runs.summary import summarise
from linking import Refused, review
from linking.merging import plan_merge
from linking.review.wording import title
from tests.importer.undo.support import answer, merge, undo
from tests.imports import errors, index_is_right, left_out, load, outcomes, stored
from tests.orderapp.imports import (
    HEADER,
    Articles,
    Buyers,
    Lines,
    Shelves,
    States,
    UpdatingLines,
    resource,
    sizes,
    state,
)
from tests.orderapp.models import Article, Buyer, Land, Sale, SaleLine, Shelf, State

pytestmark = pytest.mark.django_db


def line(order="1", customer="C1", sku="T1", qty="1", day="2026-01-31", name="Jo", city="Oslo", album="Live"):
    return f"{order},{day},{customer},{name},{city},Norway,{sku},Song,Band,{album},{qty}"


def sell(*rows, kind=Lines, **options):
    return load(kind, HEADER, *rows, **options)


def assert_quiet(*rows, **options):
    before = state(), review.open_questions().count()
    assert not {"created", "updated"} & set(outcomes(sell(*rows, **options)))
    assert (state(), review.open_questions().count()) == before


@pytest.fixture(params=[1, 100], ids=["chunks of one", "one chunk"])
def any_way(request, settings, writer):
    settings.IMPORTER_CHUNK_SIZE = request.param


@pytest.mark.usefixtures("any_way")
class TestLevels:
    def test_a_policy_for_a_linked_records_field(self):
        sell(line(day="2026-01-01"), line(sku="T2", day="2026-01-02"), on_duplicate=["last", "day=first"])
        assert Sale.objects.get().day.day == 1

    def test_cells_that_give_no_whole_key_are_listed(self):
        run = sell(line().replace("Norway", ""))
        assert [one["message"] for one in summarise(run)["left_out"]] == [
            "'Oslo' is left out: it gives no whole key of a state"
        ]

    def test_every_level_is_filled_counted_and_undone(self):
        rows = line(), line(sku="T2"), line("2", "C2")
        preview, run = sell(*rows, dry_run=True), sell(*rows)
        assert sizes() == {
            "Land": 1,
            "State": 1,
            "Shelf": 2,
            "Article": 2,
            "Buyer": 2,
            "Sale": 2,
            "SaleLine": 3,
        }
        assert preview.links == run.links
        created = {path: counts["created"] for path, counts in run.links.items()}
        assert created == {
            "sale": 2,
            "sale.buyer": 2,
            "sale.ship_to": 1,
            "sale.ship_to.land": 1,
            "article": 2,
            "article.shelf": 2,
        }
        [origin] = [one for one in provenance(Buyer, Buyer.objects.get(code="C2").pk) if one.field == "code"]
        assert (origin.row, origin.link, index_is_right()) == (4, "sale.buyer", True)
        assert (undo(run), sizes()) == ([], {})

    def test_a_rejected_row_and_a_link_without_a_key_leave_nothing_below(self):
        run = sell(line(qty="many"), line("2", day="", sku="T2"), line("3", sku="T3", city=""))
        assert errors(run)[1] == (3, "date", "A new sale needs a day.")
        assert (stored(Sale, "number"), stored(Article, "sku"), Land.objects.count()) == (["3"], ["T3"], 0)

    def test_a_required_value_may_stand_in_one_line_of_its_order(self):
        assert outcomes(sell(line(day="", customer=""), line(sku="T2"))) == {"created": 2}
        assert stored(Sale, "day", "buyer__code") == [(date(2026, 1, 31), "C1")]

    @pytest.mark.parametrize(
        ("action", "takes", "buyers"),
        [("take", {"buyer": 3}, ["C2"]), ("separate", {}, ["C1", "C2"]), ("discard", {}, [])],
    )
    def test_lines_that_disagree_about_their_order(self, action, takes, buyers):
        rows = line(), line(customer="C2", sku="T2")
        assert outcomes(sell(*rows)) == {"held": 2}
        assert title(review.open_questions().get()) == "The rows for “1” disagree on buyer"
        answer(action, **takes)
        assert (stored(Sale, "buyer__code"), stored(Buyer, "code")) == (buyers, buyers)
        assert_quiet(*rows)

    @pytest.mark.parametrize(("policy", "name"), [("first", "Al"), ("last", "Al"), ("newest:date", "Bo")])
    def test_a_policy_sees_every_row_of_a_link(self, policy, name):
        rows = line(name="Al"), line("2", name="Bo", day="2026-03-01"), line("3", name="Al")
        run = sell(*rows, on_duplicate=policy)
        assert (stored(Buyer, "name"), [one["field"] for one in summarise(run)["conflicts"]]) == (
            [name],
            ["name"],
        )
        assert_quiet(*rows, on_duplicate=policy)

    def test_a_cell_that_is_not_written_is_counted_and_listed(self):
        sell(line())
        run = sell(line(name="Joanna", city="Bergen"))
        assert [run.links[path]["differing"] for path in ("sale", "sale.buyer")] == [1, 1]
        assert sorted(note["message"] for note in summarise(run)["left_out"]) == [
            "city 'Norway / Bergen' is not written: the sale has 'Norway / Oslo'",
            "customer_name 'Joanna' is not written: the buyer has 'Jo'",
        ]
        assert stored(State, "name") == ["Oslo"]

    def test_a_link_below_one_that_fills_can_update(self):
        sell(line())
        run = sell(line(name="Joanna"), line(name="Joanna", sku="T2"), kind=UpdatingLines)
        assert (stored(Buyer, "name"), run.links["sale.buyer"]["updated"]) == (["Joanna"], 1)
        assert (undo(run), stored(Buyer, "name")) == ([], ["Jo"])

    def test_a_held_row_does_not_update_a_link_that_was_edited_since(self):
        sell(line())
        second = Article.objects.bulk_create([Article(sku="X"), Article(sku="X")])[1]
        sell(line(name="Joanna", sku="X"), kind=UpdatingLines)
        Buyer.objects.update(name="Mended")
        assert (answer("record", second).rows, stored(Buyer, "name")) == ({"created": 1}, ["Mended"])

    def test_a_missing_link_under_a_new_parent_is_asked_by_name(self):
        rows, options = (line(), line("2")), {"missing": {"sale.ship_to": "hold"}}
        assert outcomes(sell(*rows, **options)) == {"held": 2}
        assert title(review.open_questions().get()) == "There is no state “Norway / Oslo”"
        assert answer("create").rows == {"created": 2}
        assert stored(State, "land__name", "name") == [("Norway", "Oslo")]
        assert_quiet(*rows, **options)

    def test_children_that_a_merge_of_their_parents_has_made_namesakes(self):
        rows = line(), line("3", sku="T3").replace("Norway", "Norge").replace("Band", "Duo")
        sell(*rows)
        land, other = Land.objects.order_by("name")
        first, second = State.objects.order_by("pk").values_list("pk", flat=True)
        assert plan_merge(Land, land, [other], takes={"name": land}).notes == [
            f"These states will share a key, so merge them next: “Oslo” #{first}, “Oslo” #{second}."
        ]
        merge(land, other)
        merge(*Shelf.objects.filter(parent=None).order_by("name"))
        assert_quiet(*rows)
        assert outcomes(load(States, "name,land", "Oslo,Norway")) == {"unchanged": 1}
        assert outcomes(sell(line("4"))) == {"held": 1}
        assert title(review.open_questions().get()) == "“Norway / Oslo” matched 2 states"

    def test_optional_links_may_form_a_cycle_between_models(self):
        assert outcomes(load(Buyers, "code,name,sale,day", "C1,Jo,S1,2026-01-01")) == {"created": 1}
        assert stored(Buyer, "name", "favourite__number", "favourite__buyer__code") == [("Jo", "S1", "C1")]

    @pytest.mark.parametrize("step", [1, -1])
    def test_a_trees_own_rows(self, step):
        rows = ["Audio,", "Cables,Audio", "Cables,Power", "Long,Audio > Cables"][::step]
        run = load(Shelves, "name,parent", *rows)
        assert (outcomes(run), run.links["parent"]["created"], Shelf.objects.count()) == (
            {"created": 4},
            1,
            5,
        )
        assert outcomes(load(Shelves, "name,parent", *rows)) == {"unchanged": 4}
        assert (undo(run), sizes()) == ([], {})


def test_a_path_with_a_gap_or_without_end_is_rejected():
    assert errors(sell(line().replace("Band", ""))) == [
        (2, "artist", "It is blank, but a level below it is not.")
    ]
    assert (
        errors(load(Articles, "sku,shelf", "1," + ">".join("a" * 101)))[0][2]
        == "A path has at most 100 levels."
    )


def test_exports_import_again_unchanged():
    sell(line(), line("2", "C2", "T2", city="", album=""))
    load(Articles, "sku,shelf,also_on", 'T3,"""4 > 3"" > Sub, way > Deep",A > B; Band')
    for kind, count in ((Lines, 2), (Articles, 3), (Shelves, Shelf.objects.count())):
        run = load(kind, kind().export().csv)
        assert (outcomes(run), summarise(run)["left_out"]) == ({"unchanged": count}, [])
    assert Lines().export().headers == HEADER.split(",")


def test_queries_grow_with_levels_and_not_with_rows():
    def queries(count, work):
        with CaptureQueriesContext(connection) as captured:
            work(
                [
                    line(f"{count}.{n // 2}", f"C{count}.{n // 4}", f"T{count}.{n}", city=n // 2, album=n)
                    for n in range(count)
                ]
            )
        return len(captured)

    for work in (lambda rows: sell(*rows), lambda rows: Lines().export()):
        queries(4, work)
        assert queries(8, work) + 2 >= queries(400, work)


def random_lines(generator):
    def some(*choices):
        return generator.choice(choices)

    def one():
        order, sku = some(1, 2, 3), some(1, 2, 3, 4)
        buyer = some(order % 2, order % 2, order % 2, 1)
        place = [some(f"City {order % 2}", f"CITY {order % 2}", ""), f"Land {order // 2}"]
        path = some([f"A{sku % 2}", f"B{sku // 2}"], [f"a{sku % 2}", f"b{sku // 2}"], ["", ""])
        return ",".join(
            map(
                str, [order, "2026-01-31", buyer, some("Jo", "Jo", ""), *place, sku, "", *path, some(1, 1, 2)]
            )
        )

    return [one() for _ in range(generator.randint(2, 9))]


def contents():
    names = (
        "sale__number",
        "sale__buyer__code",
        "sale__buyer__name",
        "sale__ship_to__name",
        "article__sku",
        "qty",
    )
    rows = SaleLine.objects.values_list(*names, "sale__ship_to__land__name", "article__shelf__parent__name")
    return Counter(tuple(str(value).lower() for value in row) for row in rows), sizes()


def random_tree(generator):
    """A resource for the lines, in which each optional part may be missing, and each link may update."""

    def link(required, **optional):
        some = {name: part for name, part in optional.items() if generator.random() < 0.6}
        return Link(**required, **some, on_existing=generator.choice(["fill", "update"]))

    buyer = link({"code": "customer"}, name="customer_name")
    ship_to = link({"name": "city", "land": link({"name": "country"})})
    sale = link({"number": "order", "day": "date", "buyer": buyer}, ship_to=ship_to)
    shelf = Path(name=["artist", "album"][: generator.randint(1, 2)])
    article = link({"sku": "sku"}, name="item", shelf=shelf)
    return resource("RandomLines", SaleLine, "sale article qty", sale=sale, article=article)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("tree", ["whole", "random"])
def test_order_and_chunks_do_not_matter_a_rerun_is_quiet_and_undo_restores_the_start(tree, seed, monkeypatch):
    generator, results = random.Random(seed), []
    earlier, rows = random_lines(generator), random_lines(generator)
    kind = Lines if tree == "whole" else random_tree(generator)
    monkeypatch.setattr(f"{kind.__module__}.{kind.__name__}", kind, raising=False)  # answers load it by name
    sell(*earlier, kind=kind, on_duplicate="first")
    start = state()
    for size, order in ((100, rows), (1, rows), (2, generator.sample(rows, len(rows)))):
        with transaction.atomic(), override_settings(IMPORTER_CHUNK_SIZE=size):
            preview, run = sell(*order, kind=kind, dry_run=True), sell(*order, kind=kind)
            assert (preview.counts, preview.links) == (run.counts, run.links)
            results.append((run.counts, contents(), review.open_questions().count()))
            while question := review.open_questions().first():
                answer("take", **{name: sides[-1]["id"] for name, sides in question.detail["fields"].items()})
            assert_quiet(*order, kind=kind)
            assert (undo(run), state()) == ([], start)
            transaction.set_rollback(True)
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize(
    ("model", "link", "code", "words"),
    [
        (
            Sale,
            {"ship_to": Link(name="a", land="b")},
            "E010",
            'land=Link(name="b"), or for an id land=Link(pk="b")',
        ),
        (SaleLine, {"sale": Link(number="a")}, "E011", 'Add buyer=Link(code="buyer")'),
        (Sale, {"ship_to": Link(name="a", land=Link(title="b"))}, "E005", "'ship_to.land' names 'title'"),
        (Article, {"shelf": Link(name="a")}, "E007", "use Path"),
        (Sale, {"buyer": Path(name="a")}, "E006", "one link from orderapp.Buyer to itself"),
        (Sale, {"buyer": Link(code="a", on_existing="skip")}, "E006", "fill, update"),
        (Sale, {"ship_to": Link(pk="a")}, "W001", 'Add buyer = Link(code="buyer")'),
    ],
)
def test_a_declaration_that_cannot_work_shows_its_mend(model, link, code, words):
    [fault] = check_resource(resource("Declared", model, " ".join(link), **link))
    assert (fault.id, words in fault.msg) == (f"importer.{code}", True), fault.msg


def test_a_cycle_of_required_links_fails_a_check(monkeypatch):
    monkeypatch.setattr(Buyer._meta.get_field("favourite"), "blank", False)
    [fault] = check_resource(Buyers)
    assert (fault.id, "cycle" in fault.msg) == ("importer.E011", True)


def test_the_resolver_takes_a_dict_for_a_relation():
    with linking.Resolver() as resolver:
        first, second = resolver.resolve_many(
            State, [{"name": n, "land": {"name": "Norway"}} for n in ("a", "A")]
        )
        leaf = resolver.resolve(Shelf, name="Cables", parent={"name": "Audio", "parent": None})
    assert (first, first.land.name, leaf.parent.name) == (second, "Norway", "Audio")
    assert linking.resolve(State, name=" a", land=first.land) == first


@pytest.mark.parametrize(("choice", "outcome"), [("skip", "skipped"), ("reject", "rejected")])
def test_rows_that_have_no_record_can_be_left_out(choice, outcome):
    load("contacts", "email", "a@x.example")
    run = load("contacts", "email,company", "a@x.example,Acme", "b@x.example,Tern", on_new=choice)
    assert (outcomes(run), stored(Contact, "company__name")) == ({"updated": 1, outcome: 1}, ["Acme"])


def test_a_cell_for_every_row_replaces_the_files_own_and_outlasts_a_hold():
    run = load(
        "contacts",
        "email,Town,phone",
        "a@x.example,Rome,1",
        "a@x.example,Rome,2",
        set={"city": "Oslo", "tags": "a;b"},
    )
    assert run.sources.get().ignored == ["Town"]
    answer("take", phone=2)
    assert stored(Contact, "city", "tags__name") == [("Oslo", "a"), ("Oslo", "b")]
    with pytest.raises(Refused, match="no column 'colour'"):
        load("contacts", "email", "a@x.example", set={"colour": "red"})


def test_dicts_keep_their_numbers_and_dates_and_may_be_nested():
    rows = (
        {"sku": n, "price": Decimal("1.500"), "available_on": date(2026, 2, 1), "qty": 1000.0} for n in (7,)
    )
    assert importer.import_rows("products", rows).created == 1
    assert stored(Product, "sku", "price", "available_on", "qty") == [
        ("7", Decimal("1.5"), date(2026, 2, 1), 1000)
    ]
    rows = [
        {"email": "a@x.example", "org": {"name": "Acme"}, "tags": ["a, b"]},
        {"city": "Oslo", "email": "b@x.example"},
    ]
    importer.import_rows("contacts", rows, map={"org.name": "company"})
    assert stored(Contact, "city", "company__name", "tags__name") == [
        ("", "Acme", "a, b"),
        ("Oslo", None, None),
    ]
    with pytest.raises(Refused, match="Row 1 is a list"):
        importer.import_rows("contacts", [["a"]])


def test_a_stored_name_with_a_separator_is_not_split():
    Tag.objects.create(name="Bowls, cups")
    load("contacts", "email,tags", 'a@x.example,"bowls, cups"', 'b@x.example,"Pots, pans"')
    assert sorted(stored(Tag, "name")) == ["Bowls, cups", "Pots", "pans"]


def test_a_chosen_value_is_written_whichever_of_its_rows_are_released_first():
    rows = [
        line(sku="A", day="2026-01-01"),
        line(sku="B", day="2026-02-02"),
        line(order="2", sku="A", album="Demo"),
        line(order="3", sku="B", album="Demo"),
    ]
    assert outcomes(sell(*rows)) == {"held": 4}
    asked = {next(iter(question.values.values())): question.pk for question in review.open_questions()}

    review.answer(asked["1"], "take", takes={"day": 3})
    review.answer(asked["A"], "take", takes={"shelf": 2})
    assert stored(Sale, "number", "day")[0] == ("1", date(2026, 2, 2))
    review.answer(asked["B"], "take", takes={"shelf": 3})
    assert (SaleLine.objects.count(), review.open_questions().count()) == (4, 0)
    assert_quiet(*rows)


def test_lines_whose_articles_were_kept_separate_stay_two():
    rows = [line(album="Live"), line(album="Demo")]
    sell(*rows)
    review.answer(review.open_questions().get().pk, "separate")
    assert (Article.objects.count(), SaleLine.objects.count()) == (2, 2)
    assert_quiet(*rows)


@pytest.mark.parametrize("size", [1, 100])
def test_the_link_of_a_discarded_row_has_no_say(size, settings):
    settings.IMPORTER_CHUNK_SIZE, line = size, "{},2026-01-31,C1,{},Oslo,Norway,T1,,A,,{}".format
    discarded = line(2, "Brio", 1), line(2, "Brio", 2)
    load(UpdatingLines, HEADER, *discarded)
    answer("discard")
    run = load(UpdatingLines, HEADER, line(1, "Tern", 1), *discarded)
    assert (outcomes(run), stored(Buyer, "name")) == ({"created": 1, "skipped": 2}, ["Tern"])


def test_a_missing_link_below_another_is_listed(any_way):
    run = sell(line(), line(sku="T2"), missing={"sale.ship_to": "blank"})
    assert stored(Sale, "ship_to") == [None]
    assert left_out(run) == ["city 'Norway / Oslo' is not written: there is no such state"]

"""Tonight's file still lists both the survivor and the loser."""

import pytest

from importer.crm.models import Company, Contact
from linking import merging, review
from linking.models import Alias
from tests.importer.undo.support import answer, merge
from tests.imports import crm_state, load, outcomes, stored
from tests.oddapp.models import Writer
from tests.oddapp.resources import WriterResource
from tests.orderapp import imports as shop
from tests.orderapp.models import Article, Employee, Land, Shelf, State


@pytest.fixture(autouse=True, params=[1, 100], ids=["chunks of one", "one chunk"])
def any_chunk_size(request, settings, writer):
    settings.IMPORTER_CHUNK_SIZE = request.param


def merge_named(survivor, loser):
    merge(Company.objects.get(name=survivor), Company.objects.get(name=loser))


@pytest.mark.parametrize(
    ("policy", "city", "phone"), [("merge", "Lima", "1"), ("first", "Lima", ""), ("last", "Oslo", "1")]
)
def test_both_rows_bring_their_news_unless_the_policy_picks_one(policy, city, phone):
    load("companies", "name,website,city", "A,a.example,Oslo", "B,b.example,Rome")
    merge_named("A", "B")
    rows = ("A,a.example,Lima,", "B,b.example,Rome,1")
    load("companies", "name,website,city,phone", *rows, on_duplicate=[policy])
    assert stored(Company, "name", "city", "phone") == [("A", city, phone)]


def test_a_losers_row_writes_what_is_new_and_reports_what_was_passed_over():
    load("companies", "name,website,city,phone,parent", "A,a.example,Oslo,1,Top", "B,b.example,Rome,2,Other")
    merge_named("A", "B")
    run = load("companies", "name,website,city,phone,parent", "B,b.example,ROME,3,Other")
    assert stored(Company, "name", "city", "phone", "parent__name")[0] == ("A", "Oslo", "3", "Top")
    assert [note.worded["message"].split()[0] for note in run.notes.order_by("pk")] == ["city", "parent"]


def test_a_blank_cell_does_not_clear_what_the_losers_row_gives():
    lines = ("email,city,company,tags", "a@x.example,,,", "b@x.example,Rome,Acme,vip")
    load("contacts", *lines)
    merge(*Contact.objects.order_by("email"))
    merged = crm_state()
    assert outcomes(load("contacts", *lines, blank="clear")) == {"unchanged": 1, "duplicate": 1}
    assert crm_state() == merged
    load("contacts", *lines[:2], blank="clear")
    assert crm_state() == merged  # the merge has passed those blanks over


@pytest.mark.parametrize(("survivor", "loser"), [("Mid", "Kid"), ("Top", "Kid"), ("Top", "Mid")])
def test_the_survivor_does_not_become_its_own_ancestor(survivor, loser):
    lines = ("name,website,parent", "Kid,k.example,Mid", "Mid,m.example,Top", "Top,t.example,")
    load("companies", *lines)
    merge_named(survivor, loser)
    merged = crm_state()
    run = load("companies", *lines)
    assert (outcomes(run), crm_state()) == ({"unchanged": 2, "duplicate": 1}, merged)
    assert {note.worded["message"].split()[0] for note in run.notes.filter(kind="kept")} == {"parent"}


@pytest.mark.parametrize(("survivor", "loser"), [("Top", "Twin"), ("Twin", "Top")])
@pytest.mark.parametrize("parent", ["Top", "Kid"])
def test_nor_by_a_parent_that_is_new(survivor, loser, parent):
    load("companies", "name,website,parent", "Kid,k.example,Top", "Top,t.example,", "Twin,w.example,")
    merge_named(survivor, loser)
    merged = crm_state()
    row = f"Twin,w.example,{parent}" if loser == "Twin" or parent == "Top" else "Top,t.example,Kid"
    run = load("companies", "name,website,parent", row)
    assert crm_state() == merged
    assert "own ancestor" in run.notes.get().worded["message"]


def test_a_survivor_may_change_places_with_its_child():
    load("companies", "name,website,parent", "Kid,k.example,Top", "Top,t.example,", "Twin,w.example,")
    merge_named("Top", "Twin")
    load("companies", "name,website,parent", "Top,t.example,Kid", "Kid,k.example,New")
    assert stored(Company, "name", "parent__name") == [("Kid", "New"), ("New", None), ("Top", "Kid")]


def test_a_released_row_asks_about_a_survivors_value_at_once_and_not_on_the_rerun():
    Company.objects.bulk_create([Company(name="Acme"), Company(name="Brio", city="Oslo")])
    lines = ("name,website,city,parent", "Acme,a.example,,Brio", "Acme,a.example,Rome,Tern")
    load("companies", *lines)
    merge_named("Brio", "Acme")
    before = crm_state(), list(review.open_questions())
    load("companies", *lines)
    assert (crm_state(), list(review.open_questions())) == before


@pytest.mark.parametrize("policy", ["last", "company=last"])
def test_a_link_that_lost_fills_nothing_once_a_merge_makes_it_agree(policy):
    acme, brio = Company.objects.bulk_create([Company(name="Acme"), Company(name="Brio")])
    file = ("email,company,company_domain", "jo@x.example,Acme,a.example", "jo@x.example,Brio,")
    load("contacts", *file, on_duplicate=policy)
    merge(brio, acme)
    before = crm_state()

    assert outcomes(load("contacts", *file, on_duplicate=policy)) == {"unchanged": 1, "duplicate": 1}
    assert crm_state() == before


def test_a_link_that_was_not_written_fills_nothing_once_a_merge_makes_it_agree():
    acme, brio = Company.objects.bulk_create([Company(name="Acme"), Company(name="Brio")])
    Contact.objects.create(email="jo@x.example", company=brio)
    file = ("email,company,company_domain", "jo@x.example,Acme,a.example")
    load("contacts", *file, on_existing="fill")
    merge(brio, acme)
    before = crm_state()

    assert outcomes(load("contacts", *file, on_existing="fill")) == {"unchanged": 1}
    assert crm_state() == before
    load("contacts", "email,company,company_domain", "new@x.example,Acme,a.example")
    assert stored(Company, "website") == ["a.example"]


def test_a_path_does_not_guess_under_which_namesake_a_new_node_goes():
    load(shop.Articles, "sku,shelf", "p,Co > Sales > North", "q,Corp > Sales > South")
    merge(Shelf.objects.get(name="Co"), Shelf.objects.get(name="Corp"))
    before = shop.state()
    run = load(shop.Articles, "sku,shelf", "p,Co > Sales > North", "z,Co > Sales > South > Up")
    assert (outcomes(run), shop.state()) == ({"unchanged": 1, "held": 1}, before)
    answer("record", Shelf.objects.get(name="South").parent)
    assert Article.objects.get(sku="z").shelf.parent == Shelf.objects.get(name="South")
    assert outcomes(load(shop.Articles, "sku,shelf", "p,Co > Sales > North")) == {"unchanged": 1}


def test_a_merged_away_child_is_still_found_once_its_parent_is_merged_too():
    load(shop.States, "name,land", "One,Old", "Two,Old")
    merge(*State.objects.order_by("name"))
    done = merge(Land.objects.create(name="New"), Land.objects.get(name="Old"))
    assert outcomes(load(shop.States, "name,land", "Two,New")) == {"unchanged": 1}
    merging.unmerge(done)
    assert stored(Alias, "cause") == [f"merge:{done.pk - 1}"]


def test_an_address_that_a_merge_has_passed_over_is_not_written_to_the_other_field():
    survivor, loser = (Employee.objects.create(email=f"{name}@x.example") for name in "db")
    load(shop.Employees, "other_email", "b@x.example")
    merge(survivor, loser)
    assert outcomes(load(shop.Employees, "other_email", "b@x.example")) == {"unchanged": 1}


def test_a_row_that_an_alias_has_found_keeps_its_record_when_a_namesake_appears():
    load(shop.Employees, "email,badge", "a@x.example,1")
    load(shop.Employees, "email,badge", "a@x.example,2")
    load(shop.Employees, "badge,name", "1,Ann")
    Employee.objects.create(badge="1")
    assert outcomes(load(shop.Employees, "badge,name", "1,Ann")) == {"unchanged": 1}


@pytest.mark.parametrize("rows", [("a@x.example,b@x.example",), ("b@x.example,a@x.example", "a@x.example,")])
def test_a_link_between_the_merged_records_does_not_link_the_survivor_to_itself(rows):
    load(WriterResource, "email,friends", *rows)
    merge(*Writer.objects.order_by("email"))
    assert "updated" not in outcomes(load(WriterResource, "email,friends", *rows))
    assert stored(Writer, "email", "friends") == [("a@x.example", None)]
    load(WriterResource, "email,friends", "c@x.example,", "a@x.example,b@x.example;c@x.example")
    assert stored(Writer.friends.through, "to_writer__email") == ["a@x.example", "c@x.example"]
    load(WriterResource, "email,friends", "c@x.example,c@x.example")
    assert Writer.objects.filter(email="c@x.example", friends__email="c@x.example").exists()

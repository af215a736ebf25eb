"""Feeds whose nights meet links that update, held rows, merges and edits."""

import pytest
from django.utils import timezone

from importer import Feed, Link, Path
from importer.crm.models import Company, Contact
from importer.pruning import prune_imports
from importer.runs.summary import summarise
from linking import Refused, review
from linking.models import Binding
from tests.factories import CompanyFactory
from tests.importer.undo.support import answer, merge, undo
from tests.imports import load, outcomes, stored
from tests.orderapp import imports as shop
from tests.orderapp.models import Employee, Land, SaleLine, Shelf

pytestmark = pytest.mark.django_db


def resource(*described, **members):
    """A held row finds its resource again by the module's name."""
    return shop.resource(*described, __module__=__name__, **members)


def contacts(name, feed=None, key="website", **link):
    company = Link({key: "company"}, city="seat", **link)
    return resource(name, Contact, "email phone company", feed, company=company)


Sales = contacts("Sales", Feed("sales", id="no", rank=2), on_existing="update")
Support = contacts("Support", Feed("support", id="no", rank=1), on_existing="update")
Updating = contacts("Updating", on_existing="update")
Filling = contacts("Filling", Feed("filling", id="no"), "name")
Register = resource("Register", Company, "website city", Feed("register", id="no", rank=3))
Rumours = resource("Rumours", Company, "website city", Feed("rumours", id="no"))
Reports = resource("Reports", Employee, "email", Feed("reports", id="no", retire={"manager": None}))
Temps = resource(
    "Temps", Employee, "email active lands", Feed("t", id="no", retire="delete"), lands=Link(name="l")
)
Renamed = contacts("Renamed", key="name")


@pytest.fixture(autouse=True, params=[1, 100])
def _chunk_size(request, settings):
    settings.IMPORTER_CHUNK_SIZE = request.param


def night(kind, *seats, phone="1", company="acme.example"):
    rows = (f"{n},c{n}@x.example,{'1' if n else phone},{company},{seat}" for n, seat in enumerate(seats))
    return load(kind, "no,email,phone,company,seat", *rows)


def listed(run):
    return [one["message"] for one in summarise(run)["left_out"]]


def test_an_edit_of_a_linked_record_stays_until_the_feed_has_news_of_that_field():
    night(Sales, "Oslo", "Oslo")
    Company.objects.update(city="Bergen")
    assert listed(night(Sales, "Oslo", "Oslo", phone="2")) == [
        "seat 'Oslo' is not written: the company has 'Bergen'"
    ]
    assert listed(night(Sales, "Rome", "Rome")) == ["city had been edited to 'Bergen'; the feed replaced it"]
    assert listed(night(Sales, "Oslo", "Oslo")) == []
    assert stored(Company, "city") == ["Oslo"]


def test_ranks_hold_for_linked_records():
    night(Support, "Rome")
    night(Sales, "Oslo")
    night(Support, "Bern", phone="2")
    load(Rumours, "no,website,city", "1,acme.example,Graz")
    assert stored(Company, "city") == ["Oslo"]
    Company.objects.update(city="")
    load(Register, "no,website,city", "1,acme.example,Linz")
    night(Sales, "Kiel")
    assert stored(Company, "city") == ["Linz"]


def test_a_changed_rows_link_is_compared_with_those_of_unchanged_rows():
    night(Sales, "Oslo", "Oslo")
    assert outcomes(night(Sales, "Rome", "Oslo")) == {"held": 2}
    review.answer(review.open_questions().get().pk, "take", takes={"city": 2})
    assert outcomes(night(Sales, "Rome", "Oslo", phone="2")) == {"updated": 1, "unchanged": 1}
    assert stored(Company, "city") == ["Rome"]


def test_unchanged_rows_are_left_out_while_the_links_have_no_news():
    header, same = "no,email,phone,company,seat", "2,b@x.example,1,tern.example,Oslo"
    load(Sales, header, "1,a@x.example,1,acme.example,Oslo", same)
    assert load(Sales, header, "1,a@x.example,2,acme.example,Oslo", same).links["company"]["matched"] == 1
    assert load(Sales, header, "1,a@x.example,2,acme.example,Rome", same).links["company"]["matched"] == 2


@pytest.mark.parametrize(
    "winner", [None, "tern.example,Rome", "acme.example,"], ids=["gone", "moved", "blank"]
)
@pytest.mark.parametrize("nights", [[2], [2, 2], [1, 2]], ids=["at once", "twice", "one by one"])
@pytest.mark.parametrize("snapshot", [False, True])
def test_a_links_value_that_lost_is_written_once_the_winner_is_gone(winner, nights, snapshot):
    def seat(*links):
        rows = (f"{n},c{n}@x.example,{link}" for n, link in enumerate(links) if link)
        load(Sales, "no,email,company,seat", *rows, on_duplicate="last", snapshot=snapshot)
        return Company.objects.get(website__contains="acme").city

    links = "acme.example,Oslo", "acme.example,Rome"
    assert [seat(*links[:count]) for count in nights][-1] == "Rome"
    assert seat(links[0], winner) == "Oslo"
    assert seat(*links) == "Rome"


def test_links_that_go_on_disagreeing_leave_an_edit_and_the_other_rows_alone():
    rows = (
        "1,a@x.example,acme.example,Oslo",
        "2,b@x.example,acme.example,Rome",
        "3,c@x.example,t.example,Bern",
    )
    load(Sales, "no,email,company,seat", *rows, on_duplicate="last")
    Company.objects.update(city="Bergen")
    before = Binding.objects.filter(kind="feed").count()
    run = load(Sales, "no,email,company,seat", *rows, on_duplicate="last")
    assert (outcomes(run), run.links["company"]["matched"]) == ({"unchanged": 3}, 1)
    assert (stored(Company, "city"), Binding.objects.filter(kind="feed").count()) == (["Bergen"] * 2, before)


def test_what_a_link_has_said_is_undone_and_follows_a_merge():
    night(Sales, "Oslo")
    undo(night(Sales, "Rome"))
    night(Sales, "Rome")
    other = CompanyFactory(name="Other")
    merge(other, Company.objects.exclude(name="Other").get())
    assert stored(Company, "city") == ["Rome"]
    night(Sales, "Graz")
    Company.objects.update(city="Bergen")
    night(Sales, "Graz", phone="2")
    assert stored(Company, "city") == ["Bergen"]


@pytest.mark.parametrize("prunes", [False, True])
def test_a_released_row_yields_to_a_later_night_that_repeats_an_earlier_one(prunes):
    night(Filling, "", company="")
    twin = CompanyFactory.create_batch(2, name="Acme")[0]
    assert outcomes(night(Filling, "", phone="5", company="Acme")) == {"held": 1}
    assert outcomes(night(Filling, "", company="")) == {"unchanged": 1}
    if prunes:
        prune_imports(timezone.now())
    answer("record", twin)
    assert stored(Contact, "phone") == ["1"]


@pytest.mark.parametrize("later", [(Updating, "email,company,seat", "d@x.example,acme.example,Oslo"), None])
def test_a_released_link_yields_to_a_later_row_that_repeats_the_stored_value(later):
    CompanyFactory(name="Acme", city="Oslo", website="acme.example")
    load(
        Updating,
        "email,phone,company,seat",
        "c@x.example,1,acme.example,Rome",
        "c@x.example,2,acme.example,Rome",
    )
    load(*later or ("companies", "website,city", "acme.example,Oslo"))
    review.answer(review.open_questions().get().pk, "take", takes={"phone": 2})
    assert stored(Company, "city") == ["Oslo"]


@pytest.mark.parametrize("is_merged", [False, True])
def test_a_restored_link_follows_a_merge_or_stays_empty(is_merged):
    boss, heir = (Employee.objects.create(name="Boss") for _ in range(2))
    load(Reports, "no,email", "1,a@x.example", "2,b@x.example")
    Employee.objects.filter(email="a@x.example").update(manager=boss)
    load(Reports, "no,email", "2,b@x.example", snapshot=True)
    merge(heir, boss) if is_merged else boss.delete()
    assert load(Reports, "no,email", "1,a@x.example", "2,b@x.example", snapshot=True).restored == 1
    assert Employee.objects.get(email="a@x.example").manager == (heir if is_merged else None)


@pytest.mark.parametrize(("cells", "outcome"), [("perhaps,", "rejected"), ("yes,Twin", "held")])
def test_a_snapshot_keeps_the_record_of_a_row_with_a_new_id_that_is_not_stored(cells, outcome):
    def snapshot(row):
        return load(Temps, "no,email,active,l", row, snapshot=True)

    Land.objects.bulk_create([Land(name="Twin"), Land(name="Twin")])
    snapshot("1,a@x.example,yes,")
    pk = Employee.objects.get().pk
    for _ in range(2):
        run = snapshot(f"9,a@x.example,{cells}")
        assert (outcomes(run), run.retired) == ({outcome: 1}, 0)
    assert outcomes(snapshot("9,a@x.example,yes,")) == {"unchanged": 1}
    assert stored(Employee, "pk") == [pk]
    assert snapshot("7,b@x.example,yes,").retired == 1


def test_released_rows_list_their_cells_in_a_column_that_the_resource_has_lost(monkeypatch):
    twin = CompanyFactory.create_batch(2, name="Acme")[0]
    load(Renamed, "email,phone,company", "c@x.example,1,Acme")
    monkeypatch.delitem(globals(), "Renamed")
    with pytest.raises(Refused, match="Register it by that name, or undo the run"):
        answer("record", twin)
    without_phone = resource("Renamed", Contact, "email company", company=Link(name="company"))
    monkeypatch.setitem(globals(), "Renamed", without_phone)
    [kept] = answer("record", twin).kept
    assert "phone '1' is not written" in kept


def test_a_retire_value_may_be_a_function_and_must_fit_its_field():
    names = iter("abcdefghijklmnopqrstuvwxyz")
    stamped = resource("Stamped", Employee, "email", Feed("s", id="no", retire={"name": lambda: next(names)}))
    load(stamped, "no,email", "1,a@x.example", "2,b@x.example")
    assert load(stamped, "no,email", "2,b@x.example", snapshot=True).retired == 1
    assert len(Employee.objects.get(email="a@x.example").name) == 1
    for value in ("perhaps", None):
        with pytest.raises(Refused, match="does not fit the field 'active'"):
            load(resource("Bad", Employee, "email", Feed("b", retire={"active": value})), "email")


@pytest.mark.parametrize("order", [1, -1])
def test_rows_that_disagree_on_deleting_their_record_are_rejected(order):
    Employee.objects.create(email="a@x.example")
    rows = ["a@x.example,,y", "a@x.example,Ann,"][::order]
    assert outcomes(load(shop.Leavers, "email,name,left", *rows)) == {"rejected": 2}
    assert stored(Employee, "name") == [""]


def people(*rows, **options):
    return outcomes(load("contacts", "no,email,city", *rows, **options))


@pytest.mark.parametrize("action", ["separate", "discard"])
def test_what_is_decided_of_one_id_says_nothing_of_another_with_the_same_cells(action):
    rows = "1,,Oslo", "1,,Rome"
    people(*rows, feed="crm", id="no")
    answer(action)
    assert people(*rows, "2,,Oslo", feed="crm", id="no") == {
        "created": 1,
        "skipped" if action == "discard" else "unchanged": 2,
    }


@pytest.mark.parametrize(("action", "outcome"), [("separate", "unchanged"), ("discard", "skipped")])
def test_what_was_decided_before_a_file_became_a_feed_stays(action, outcome):
    rows = "1,jo@x.example,Oslo", "2,jo@x.example,Rome"
    people(*rows)
    answer(action)
    assert people(*rows, feed="crm", id="no") == {outcome: 2}


def test_an_edit_stays_on_each_record_that_the_rows_of_one_id_have_become():
    rows = "1,,Oslo", "1,,Rome"
    people(*rows, feed="crm", id="no")
    answer("separate")
    Contact.objects.update(city="Bern")
    assert (people(*rows, feed="crm", id="no"), stored(Contact, "city")) == ({"unchanged": 2}, ["Bern"] * 2)


def test_an_id_stays_with_its_record_when_its_older_rows_are_kept_separate():
    people("1,,Oslo", "1,,Rome", feed="crm", id="no")
    people("1,,Bern", feed="crm", id="no")
    first = Contact.objects.get()
    answer("separate")
    people("1,,Ipoh", feed="crm", id="no")
    assert Contact.objects.get(city="Ipoh") == first


def test_a_separate_row_has_no_news_when_its_record_is_merged_into_that_of_its_id():
    people("1,,Oslo", "1,,Rome", feed="crm", id="no")
    answer("separate")
    people("1,,Bern", feed="crm", id="no")
    apart = Contact.objects.exclude(city="Bern").get()
    merge(Contact.objects.get(city="Bern"), apart)
    for _ in range(2):
        assert people(f"1,,{apart.city}", feed="crm", id="no") == {"unchanged": 1}
    for city in ("Ipoh", apart.city):
        people(f"1,,{city}", feed="crm", id="no")
        assert stored(Contact, "city") == [city]


Numbered = resource(
    "Numbered",
    SaleLine,
    "sale article qty",
    Feed("numbered", id="no", retire="delete"),
    sale=Link(number="sale", day="day", buyer=Link(code="buyer")),
    article=Link(sku="sku"),
)


@pytest.mark.parametrize("bad", ["2026-01-01,many", "never,1"], ids=["its own cell", "its link's cell"])
def test_a_rejected_row_with_a_new_id_spares_the_record_that_its_links_lead_to(bad):
    header = "no,buyer,sale,sku,day,qty"
    load(Numbered, header, "1,b,1,s,2026-01-01,1", "2,b,1,t,2026-01-01,1", snapshot=True)
    rows = f"10,b,1,s,{bad}", f"11,b,2,NEW,{bad}", "12,b,2,new,2026-01-01,1"
    for dry_run in (True, False):
        run = load(Numbered, header, *rows, snapshot=True, dry_run=dry_run)
        assert (outcomes(run), run.retired) == ({"created": 1, "rejected": 2}, 1)
    assert stored(SaleLine, "article__sku") == ["new", "s"]


def test_a_rejected_row_with_a_new_id_spares_its_record_in_a_tree():
    shelves = resource("Tree", Shelf, "name parent", Feed("tree", id="no"), parent=Path(name="parent"))
    load(shelves, "no,name,parent", "1,A,", "2,B,A", "3,C,A > B", snapshot=True)

    def refuse(self, row, **kwargs):
        raise ValueError("no")

    refusing = type(shelves)("Refusing", (shelves,), {"before_import_row": refuse})
    run = load(refusing, "no,name,parent", "10,A,", "30,C,A > B", snapshot=True)
    assert [one["name"] for one in summarise(run)["retirements"]] == ["B"]


def test_all_rows_of_an_id_wait_while_one_asks_before_overwriting():
    Company.objects.create(name="Acme", city="Oslo")
    other = Company.objects.create(name="Other")
    file = "companies", "no,name,city,phone", "1,Acme,Rome,", "1,Acme,,123"
    assert outcomes(load(*file, feed="f", id="no")) == {"held": 2}
    answer("record", other)
    assert stored(Company, "city", "phone") == [("Oslo", ""), ("Rome", "123")]

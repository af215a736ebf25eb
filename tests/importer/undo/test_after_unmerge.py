"""A run overwrites what a merge wrote. Then the merge is undone, and then the run."""

from datetime import date

import pytest
from django.utils import timezone

from importer.crm.models import Company, Contact, Product
from linking import merging
from linking.models import JournalPage
from tests.factories import CompanyFactory, ContactFactory
from tests.importer.undo.support import answer, merge, undo
from tests.imports import crm_state, link, load, stored
from tests.undoapp.imports import Boarders, Students
from tests.undoapp.models import Boarder, Student


@pytest.fixture
def survivor():
    return ContactFactory(email="a@x.example", city="")


def move_to(city):
    return load("contacts", "email,city", f"a@x.example,{city}")


def test_the_survivor_gets_what_it_had_before_the_merge(survivor):
    loser = ContactFactory(city="Oslo")
    before = crm_state()
    done, run = merge(survivor, loser), move_to("Rome")
    assert [kept.field for kept in merging.unmerge(done).kept] == ["city"]
    assert (undo(run), crm_state()) == ([], before)


def test_through_several_merges_and_runs(survivor):
    losers = [ContactFactory(city=city) for city in ("Oslo", "Bern")]
    before = crm_state()
    first, _ = (merge(survivor, loser, city=loser) for loser in losers)
    runs = move_to("Rome"), move_to("Lima")
    merging.unmerge(first)
    assert (undo(runs[1]), Contact.objects.get(pk=survivor.pk).city) == ([], "Rome")
    assert (undo(runs[0]), crm_state()) == ([], before)


def test_typed_values():
    ours = Product.objects.create(sku="A", price="1.50", active=False)
    theirs = Product.objects.create(sku="B", price="2.00", qty=3, available_on=date(2026, 1, 31))
    before = crm_state()
    done = merge(ours, theirs, price=theirs, active=theirs)
    run = load("products", "sku,price,qty,available_on,active", "A,9,9,2026-09-09,no")
    merging.unmerge(done)
    assert (undo(run), crm_state()) == ([], before)


@pytest.mark.parametrize(("resource", "model"), [(Students, Student), (Boarders, Boarder)])
def test_a_unique_value_that_has_gone_back_to_the_loser(resource, model):
    load(resource, "name,room,locker", "Al,R,", "Bo,R,1")
    done = merge(*model.objects.order_by("name"))
    run = load(resource, "name,room,locker", "Al,R,2")
    merging.unmerge(done)
    assert (undo(run), stored(model, "name", "locker")) == ([], [("Al", None), ("Bo", "1")])


def test_a_link_that_the_merge_moved_returns_to_the_loser():
    link("Old/")
    survivor = CompanyFactory(name="Acme")
    before = crm_state()
    done, run = merge(survivor, Company.objects.get(name="Old")), link("New/")
    merging.unmerge(done)
    assert (undo(run), crm_state()) == ([], before)


def test_a_link_that_the_merge_gave_and_another_moved():
    acme, old, heir = (CompanyFactory(name=name, website=f"{name}.example") for name in ("a", "b", "c"))
    done = merge(acme, CompanyFactory(parent=old))
    merge(heir, old)
    run = load("companies", "website,parent", "a.example,New")
    merging.unmerge(done)
    assert (undo(run), Company.objects.get(pk=acme.pk).parent) == ([], None)


def test_the_same_value_comes_back_if_it_was_entered_after_the_unmerge(survivor):
    done = merge(survivor, ContactFactory(city="Oslo"))
    move_to("Rome")
    merging.unmerge(done)
    Contact.objects.update(city="Oslo")
    assert (undo(move_to("Lima")), stored(Contact, "city")) == ([], ["Oslo", "Oslo"])


def test_a_held_row_sees_no_edit(survivor):
    acme, _ = CompanyFactory.create_batch(2, name="Acme")
    done, run = merge(survivor, ContactFactory(city="Oslo")), move_to("Rome")
    load("contacts", "email,city,company", "a@x.example,Lima,Acme")
    merging.unmerge(done)
    undo(run)
    assert (answer("record", acme).kept, stored(Contact, "city")) == ([], ["Lima", "Oslo"])


def test_what_a_pruned_merge_wrote_is_final(survivor):
    done = merge(survivor, ContactFactory(city="Oslo"))
    run = move_to("Rome")
    merging.unmerge(done)
    assert (merging.prune(timezone.now()), set(stored(JournalPage, "cause"))) == (1, {run.cause})
    assert (undo(run), stored(Contact, "city")) == ([], ["Oslo", "Oslo"])

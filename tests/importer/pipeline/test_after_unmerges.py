"""Files that came while a merge stood must not lead a loser's row to the survivor afterwards."""

import pytest

from importer import Feed, Link
from importer.crm.models import Company, Contact
from linking import merging, review
from tests.importer.undo.support import answer, merge
from tests.imports import load, outcomes, stored
from tests.mergeapp.models import Club, Team
from tests.orderapp import imports as shop
from tests.orderapp.models import Employee

pytestmark = pytest.mark.django_db

Teams = shop.resource("Teams", Team, "club name colour", club=Link(name="club"), __module__=__name__)
Postings = shop.resource(
    "Postings", Employee, "email lands", Feed("postings", id="no"), lands=Link(name="lands", replace=True)
)


@pytest.mark.parametrize("kept_email", [0, 1])
def test_a_losers_row_finds_the_loser_again(kept_email):
    lines = ("email,first_name", "a@x.example,Tom", "b@x.example,Thomas")
    load("contacts", *lines)
    both = list(Contact.objects.order_by("email"))
    done = merge(*both, email=both[kept_email])
    load("contacts", *lines)
    merging.unmerge(done)
    assert outcomes(load("contacts", lines[0], lines[2])) == {"unchanged": 1}
    assert outcomes(load("contacts", *lines)) == {"unchanged": 2}


def test_a_link_that_led_to_the_survivor_leads_to_the_loser_again():
    load("companies", "name", "Acme", "Tern")
    done = merge(*Company.objects.order_by("name"))
    load("contacts", "email,company", "jo@x.example,Tern")
    merging.unmerge(done)
    load("contacts", "email,company", "jo@x.example,Tern")
    assert stored(Contact, "company__name") == ["Tern"]


@pytest.mark.parametrize(("edit", "phone"), [(None, "111"), ("999", "999")])
def test_what_the_losers_id_wrote_is_listed_and_the_survivors_feed_replaces_it(edit, phone):
    def night(second):
        return load(shop.Directory, "no,email,phone", "1,a@x.example,111", f"2,b@x.example,{second}")

    night("222")
    done = merge(*Employee.objects.order_by("email"))
    run = night("223")
    if edit:
        Employee.objects.update(phone=edit)
    kept = [(one.field, one.reason) for one in merging.unmerge(done).kept]
    assert kept == ([] if edit else [("phone", f"set since by run {run.pk}")])
    night("223")
    assert stored(Employee, "email", "phone") == [("a@x.example", phone), ("b@x.example", "223")]


def test_the_row_of_a_record_that_a_merge_dropped_changes_nothing():
    lines = ("club,name,colour", "A,Youth,red", "B,Youth,blue")
    load(Teams, *lines)
    first, second = Club.objects.order_by("name")
    dropped = f"mergeapp.Team:{Team.objects.get(club=first).pk}"
    done = merging.merge(Club, first.pk, [second.pk], takes={"name": first.pk}, drops=[dropped])
    assert outcomes(load(Teams, *lines)) == {"unchanged": 1, "duplicate": 1}
    assert stored(Team, "colour") == ["blue"]
    merging.unmerge(done)
    assert outcomes(load(Teams, *lines)) == {"unchanged": 2}
    assert not review.open_questions().exists()


def ann_and_bob_merged():
    load(shop.Employees, "email,name", "a@x.example,Ann", "b@x.example,Bob")
    return merge(*Employee.objects.order_by("email"))


def test_an_id_that_came_during_the_merge_is_matched_afresh():
    done = ann_and_bob_merged()
    load(shop.Directory, "no,email", "7,b@x.example")
    merging.unmerge(done)
    load(shop.Directory, "no,email,phone", "7,b@x.example,222")
    assert stored(Employee, "name", "phone") == [("Ann", ""), ("Bob", "222")]


def test_a_choice_between_the_rows_of_merged_records_ends_with_the_merge():
    done, lines = ann_and_bob_merged(), ("email,name", "a@x.example,Anna", "b@x.example,Bobby")
    load(shop.Employees, *lines)
    answer("take", name="3")
    merging.unmerge(done)
    load(shop.Employees, *lines)
    assert stored(Employee, "name") == ["Anna", "Bobby"]


@pytest.mark.parametrize("resource", [shop.Employees, shop.Directory])
def test_rows_that_only_the_merge_had_put_in_doubt_are_released(resource):
    done = ann_and_bob_merged()
    assert load(resource, "no,email,name", "1,a@x.example,Anna", "2,b@x.example,Bobby").held == 2
    assert not merging.unmerge(done, dry_run=True).released.rows
    released = merging.unmerge(done).released
    assert (released.kept, released.rows) == ([], {"updated": 2})
    assert stored(Employee, "name") == ["Anna", "Bobby"]
    assert not review.open_questions().exists()


def test_the_survivors_feed_gives_it_its_own_members_again():
    lines = ("no,email,lands", "1,a@x.example,X")
    load(Postings, *lines, "2,b@x.example,Y")
    done = merge(*Employee.objects.order_by("email"))
    load(Postings, *lines, "2,b@x.example,Z")
    assert "lands" in [one.field for one in merging.unmerge(done).kept]
    load(Postings, *lines, "2,b@x.example,Z")
    assert stored(Employee, "email", "lands__name") == [("a@x.example", "X"), ("b@x.example", "Z")]


def staff(*numbers):
    return load(shop.Badges, "no,email", *(f"{n},{n}@x.example" for n in numbers), snapshot=True)


@pytest.mark.parametrize("is_active", [True, False])
def test_a_retired_survivor_keeps_the_merges_choice_and_is_restored_after_the_unmerge(is_active):
    staff(1, 2)
    staff(1)
    present, retired = Employee.objects.order_by("email")
    done = merge(retired, present, active=present if is_active else retired)
    assert outcomes(staff(1)) == {"unchanged": 1}
    merging.unmerge(done)
    staff(1, 2)
    assert stored(Employee, "active") == [True, True]

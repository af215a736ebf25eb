from datetime import date

import pytest
from django.db import connection
from django.db.models import JSONField, Value
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from linking.merging import merge, plan_merge
from linking.survivorship import Policies
from tests.linking.merging.support import clubs, merged, refused
from tests.mergeapp.models import Academy, Club, Player, Region, Team

pytestmark = pytest.mark.django_db


def test_records_complete_each_other_and_stamps_do_not_conflict():
    keep = Club.objects.create(name="Ajax", extras=Value(None, JSONField()))
    second = Club.objects.create(name="AJAX ", city="O'Fallon \\ 100%s", extras=Value(None, JSONField()))
    third = Club.objects.create(checked_on=date(2020, 1, 2), extras={"a": [1.5, None]})
    created = keep.created
    with merged(keep, second, third, by="mei") as done:
        assert (keep.name, keep.city, keep.checked_on) == ("Ajax", second.city, third.checked_on)
        assert (keep.extras, keep.created) == (third.extras, created)
        done.refresh_from_db()
        ours, theirs = str(keep.pk), str(second.pk)
        assert done.merged_by == "mei"
        assert done.sources["name"] == {
            "records": [ours, theirs],
            "reason": "the values agree",
            "changed": False,
        }
        assert done.sources["city"] == {"records": [theirs], "reason": "the only value", "changed": True}


def test_a_default_is_a_value():
    keep, lose = Club.objects.create(), Club.objects.create(active=False)
    with refused("differ in active"):
        merge(Club, keep, [lose])
    with merged(keep, lose, takes={"active": lose}):
        assert keep.active is False


def test_a_person_may_take_a_spelling():
    keep, lose = clubs("AJAX", "Ajax")
    with merged(keep, lose, takes={"name": lose.pk}):
        assert keep.name == "Ajax"


def test_a_policy_settles_a_conflict_which_is_still_reported():
    keep = Club.objects.create(city="Oslo", checked_on=date(2020, 1, 1))
    lose = Club.objects.create(city="Rome", checked_on=date(2021, 1, 1))
    policies = Policies.parse(["newest:checked_on"])
    [city] = [f for f in plan_merge(Club, keep, [lose], policies=policies).fields if f.name == "city"]
    assert city.conflict.options == [("Oslo", [keep.pk]), ("Rome", [lose.pk])]
    with merged(keep, lose, policies=policies):
        assert keep.city == "Rome"


def test_the_last_record_does_not_erase_what_it_lacks():
    keep, lose = Club.objects.create(name="Ajax", city="Oslo"), Club.objects.create(name="Brann")
    with merged(keep, lose, policies=Policies.parse(["last"])):
        assert (keep.name, keep.city) == ("Brann", "Oslo")


def test_a_plan_only_reads():
    keep, lose = clubs("Ajax", "Brann")
    for club in (keep, lose):
        Team.objects.create(club=club, name="A")
    with CaptureQueriesContext(connection) as queries:
        plan = plan_merge(Club, keep, [lose])
    assert plan.folds
    assert all(
        q["sql"].lstrip().startswith(("SELECT", "DECLARE")) and "UPDATE" not in q["sql"] for q in queries
    )


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"takes": {"nope": 1}}, "'nope' is no merged field"),
        ({"takes": {"name": 0}}, "not among the records"),
        ({"takes": {"name": "x"}}, "'x' is no id"),
        ({"policies": Policies.parse(["distinct"])}, "files only"),
        ({"policies": Policies.parse(["newest:seen"])}, "'seen' is no field"),
        ({"drops": ["mergeapp.Team:1"]}, "clashes with nothing"),
    ],
)
def test_bad_choices(choices, message):
    keep, lose = clubs("Ajax", "Ajax")
    with refused(message):
        merge(Club, keep, [lose], **choices)


def test_bad_records():
    keep, lose, other = clubs("Ajax", "Ajax", "Ajax")
    merge(Club, keep, [lose])
    for losers, message in [
        ([], "at least one loser"),
        ([other], "each named once"),
        ([0], "0 does not exist"),
        ([10**30], "is no id"),
        ([lose], "was merged into “"),
        ([Team(pk=keep.pk)], "Team cannot be merged as"),
    ]:
        with refused(message):
            merge(Club, other, losers)


def test_nothing_is_merged_across_scopes():
    north, south = Player.objects.create(), Player.objects.create(league="south")
    with refused("across scopes"):
        merge(Player, north, [south], takes={"league": north})
    with merged(south, Player.objects.create(league="south")) as done:
        assert done.scope == "south"


def test_a_soft_deleted_loser_does_not_hide_the_survivor():
    keep, lose = Player.objects.create(), Player.objects.create(name="Jo", deleted_at=timezone.now())
    with refused("is hidden"):
        merge(Player, lose, [keep])
    with merged(keep, lose):
        assert Player.objects.get().name == "Jo"


def test_a_multi_table_record_is_merged_in_both_tables():
    keep, lose = Academy.objects.create(name="Ajax"), Academy.objects.create(motto="Up", city="Oslo")
    team = Team.objects.create(club=lose, name="A")
    with merged(keep, lose):
        assert (keep.motto, keep.city, Club.objects.count()) == ("Up", "Oslo", 1)
        assert list(keep.team_set.all()) == [team]


@pytest.mark.parametrize("depth", [0, 2])
@pytest.mark.parametrize("upwards", [True, False])
def test_a_record_never_becomes_its_own_ancestor(depth, upwards):
    line = clubs("root")
    for _ in range(depth + 2):
        line += clubs("", parent=line[-1])
    keep, lose = (line[1], line[-1]) if upwards else (line[-1], line[1])
    assert "its own ancestor" in plan_merge(Club, keep, [lose]).notes[0]
    with merged(keep, lose):
        assert keep.parent == line[0]
        assert list(keep.branches.all()) == line[2:-1][:1]


def test_a_parent_that_is_merged_away_is_cleared():
    [lose] = clubs("Ajax")
    [keep] = clubs("Ajax", parent=lose)
    with merged(keep, lose):
        assert keep.parent is None


def test_a_root_that_is_its_own_parent_stays_so():
    root = Region.objects.create(id='a,"b"', within_id='a,"b"')
    keep = Region.objects.create(id="{c}", within=root)
    with merged(keep, root):
        assert keep.within_id == keep.pk


def test_a_required_parent_cannot_be_cleared():
    keep, lose = Region.objects.create(id="a", within_id="b"), Region.objects.create(id="b", within_id="a")
    with refused("needs a within"):
        merge(Region, keep, [lose])

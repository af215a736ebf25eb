import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import User
from django.db import connections

from linking import aliases
from linking.entities import entity_for
from linking.merging import merge, plan_merge
from linking.models import Alias
from linking.relations import pointing_at
from tests.linking.merging.support import clubs, merged, refused, row, sql
from tests.mergeapp.models import (
    Academy,
    Booking,
    Club,
    Dancer,
    Fee,
    Friendship,
    Ground,
    Membership,
    Note,
    Partnership,
    Phone,
    Player,
    ProxyClub,
    Sticker,
    Team,
)


@pytest.fixture
def keep(db):
    return Club.objects.create(name="Ajax")


@pytest.fixture
def lose(keep):
    return Club.objects.create(name="Ajax")


def pointers(club):
    return sorted(
        pointer.relation.label.removeprefix("mergeapp.") for pointer in pointing_at(Club, [club.pk])
    )


def test_every_kind_of_relation_moves(keep, lose):
    Team.objects.create(club=lose, name="A")
    Booking.objects.create(host_id=lose.pk, ground=Ground.objects.create(club=lose))
    lose.members.add(Player.objects.create(), through_defaults={"role": "coach"})
    lose.rivals.add(*clubs("Brann"))
    clubs("Branch", parent=lose)
    Note.objects.create(about=lose)
    Note.objects.create(about=ProxyClub.objects.get(pk=lose.pk))
    lose.stickers.create(label="gold")
    LogEntry.objects.log_actions(User.objects.create(username="mei").pk, [lose], 1)
    before = pointers(lose)
    assert before == [
        *("Booking.host", "Club.parent", "Club_rivals.from_club", "Club_rivals.to_club", "Ground.club"),
        *("Membership.club", "Note.object_id", "Note.object_id", "Sticker.number", "Team.club"),
    ]
    plan = plan_merge(Club, keep, [lose])
    assert sum(move.rows for move in plan.moves) == len(before) + 1
    assert plan.changes == {Booking, Club, Ground, Membership, Note, Sticker, Team}
    assert plan.deletes == {Club}
    with merged(keep, lose):
        assert pointers(keep) == before
        assert Membership.objects.get().role == "coach"
        assert Booking.objects.get().ground.club == keep
        assert LogEntry.objects.get().object_id == str(lose.pk)


def test_a_generic_key_to_another_model_with_the_same_id_stays(keep, lose):
    team = Team.objects.create(pk=lose.pk, club=keep, name="A")
    Sticker.objects.create(on=team, label="gold")
    with merged(keep, lose):
        assert Sticker.objects.get().on == team


def test_a_generic_key_follows_a_uuid(db):
    keep, lose = Player.objects.create(), Player.objects.create()
    Note.objects.create(about=lose)
    with merged(keep, lose):
        assert Note.objects.get().about == keep


@pytest.mark.parametrize("code", ["K", "L"])
def test_to_field_rows_follow_whichever_unique_value_survives(db, code):
    both = {code: Club.objects.create(code=code) for code in "KL"}
    for club in both.values():
        Booking.objects.create(guest=club)
    with merged(*both.values(), takes={"code": both[code]}):
        assert [(b.guest_id, b.guest) for b in Booking.objects.all()] == [(code, both["K"])] * 2


def test_identical_rows_are_folded_with_what_points_at_them(keep, lose):
    ours, theirs = (Team.objects.create(club=club, name="A") for club in (keep, lose))
    player = Player.objects.create(team=theirs)
    Note.objects.create(about=theirs)
    [fold] = plan_merge(Club, keep, [lose]).folds
    assert (fold.row, fold.into, fold.reason) == (row(theirs), row(ours), "identical")
    with merged(keep, lose) as done:
        assert list(ours.player_set.all()) == [player]
        assert Note.objects.get().about == ours
        assert aliases.survivors(entity_for(Team), [theirs.pk]) == {theirs.pk: ours.pk}
        teams = done.parts.filter(entity="mergeapp.team")
        assert {part.record for part in teams} == {str(ours.pk), str(theirs.pk)}
        assert not Alias.objects.exists()


def test_folding_goes_on_down(keep, lose):
    for club in (keep, lose):
        Sticker.objects.create(on=Team.objects.create(club=club, name="A"), label="gold")
    with merged(keep, lose):
        assert Sticker.objects.get().on == Team.objects.get()


def test_values_that_point_at_folded_rows_agree(keep, lose):
    for club in (keep, lose):
        club.first_team = Team.objects.create(club=club, name="A")
        club.save()
    with merged(keep, lose):
        assert keep.first_team == Team.objects.get()


def test_a_taken_value_follows_its_folded_row(keep, lose):
    ours, lose.first_team = (Team.objects.create(club=club, name="A") for club in (keep, lose))
    lose.save()
    with merged(keep, lose):
        assert keep.first_team == ours


@pytest.mark.parametrize("dropped", [0, 1])
def test_rows_that_differ_wait_for_a_person(keep, lose, dropped):
    teams = [Team.objects.create(club=keep, name="a"), Team.objects.create(club=lose, name="A", colour="red")]
    Player.objects.create(team=teams[dropped])
    [clash] = plan_merge(Club, keep, [lose]).clashes
    assert clash.rows == {row(team): {"name": team.name, "colour": team.colour} for team in teams}
    for drops in ([], list(clash.rows)):
        with refused("would break the unique rule team_once"):
            merge(Club, keep, [lose], drops=drops)
    with merged(keep, lose, drops=[row(teams[dropped])]):
        assert keep.team_set.get() == Player.objects.get().team == teams[1 - dropped]


def test_two_losers_may_collide_with_each_other(keep, lose):
    [third] = clubs("Ajax")
    player = Player.objects.create()
    for club in (lose, third):
        club.members.add(player, through_defaults={"role": "coach"})
    with merged(keep, lose, third):
        assert Membership.objects.get().club == keep


def test_a_row_with_a_composite_key_can_be_dropped(keep, lose):
    player = Player.objects.create()
    keep.members.add(player, through_defaults={"role": "fan"})
    lose.members.add(player, through_defaults={"role": "coach"})
    with merged(keep, lose, drops=[f"mergeapp.Membership:{keep.pk},{player.pk}"]):
        assert Membership.objects.values_list("club", "role").get() == (keep.pk, "coach")


@pytest.mark.parametrize("dropped", [0, 1])
def test_one_to_ones_clash(keep, lose, dropped):
    grounds = [Ground.objects.create(club=club, seats=seats) for seats, club in enumerate((keep, lose))]
    for ground in grounds:
        Booking.objects.create(ground=ground)
    with merged(keep, lose, drops=[row(grounds[dropped])]):
        assert [booking.ground.seats for booking in Booking.objects.all()] == [1 - dropped] * 2


def test_a_condition_and_nulls_decide_what_collides(keep, lose):
    mains = []
    for club in (keep, lose):
        Phone.objects.create(club=club, number="1")
        mains.append(Phone.objects.create(club=club, number=str(club.pk), is_main=True))
        Fee.objects.create(club=club, year=None, amount=5)
    [clash] = plan_merge(Club, keep, [lose]).clashes
    assert set(clash.rows) == set(map(row, mains))
    with merged(keep, lose, drops=[row(mains[1])]):
        assert (keep.phone_set.count(), keep.fee_set.count()) == (3, 1)


def test_the_survivor_is_not_linked_to_itself(keep, lose):
    [other] = clubs("Brann")
    keep.rivals.add(lose, other)
    lose.rivals.add(other)
    deal = Partnership.objects.create(giver=keep, taker=lose, terms="half")
    with refused("would link the survivor to itself"):
        merge(Club, keep, [lose])
    with merged(keep, lose, drops=[row(deal)]):
        assert (list(keep.rivals.all()), list(other.rivals.all())) == ([other], [keep])
        assert not Partnership.objects.exists()


@pytest.mark.parametrize("directions", [[0], [1], [0, 1]])
@pytest.mark.parametrize("other_since", [1, 2])
def test_a_symmetrical_link_between_the_records_is_one_clash(db, directions, other_since):
    keep, lose = Dancer.objects.create(), Dancer.objects.create()
    keep.friends.add(lose, through_defaults={"since": 1})
    Friendship.objects.filter(one=lose).update(since=other_since)
    rows = list(map(row, Friendship.objects.order_by("pk")))
    plan = plan_merge(Dancer, keep, [lose])
    assert ([list(clash.rows) for clash in plan.clashes], plan.folds) == ([rows[:1]], [])
    with merged(keep, lose, drops=[rows[n] for n in directions]):
        assert not Friendship.objects.exists()


@pytest.mark.parametrize("dropped", [0, 1])
def test_a_symmetrical_link_is_dropped_in_both_directions(db, dropped):
    keep, lose, friend = (Dancer.objects.create() for _ in range(3))
    for since, dancer in enumerate((keep, lose)):
        dancer.friends.add(friend, through_defaults={"since": since})
    [clash] = plan_merge(Dancer, keep, [lose]).clashes
    with merged(keep, lose, drops=[list(clash.rows)[dropped]]):
        links = Friendship.objects.order_by("one").values_list("one", "other", "since")
        assert list(links) == [(keep.pk, friend.pk, 1 - dropped), (friend.pk, keep.pk, 1 - dropped)]


def test_each_direction_of_another_link_is_a_clash_of_its_own(keep, lose):
    deals = [row(Partnership.objects.create(giver=a, taker=b)) for a, b in ((keep, lose), (lose, keep))]
    [clash] = plan_merge(Club, keep, [lose], drops=deals[:1]).clashes
    assert list(clash.rows) == deals[1:]


def test_the_plan_foresees_a_row_that_moves_onto_the_survivors_one_to_one(db):
    keep, lose = Dancer.objects.create(), Dancer.objects.create()
    Dancer.objects.filter(pk=keep.pk).update(partner=keep)
    rival = Dancer.objects.create(partner=lose)
    [obstacle] = plan_merge(Dancer, keep, [lose]).obstacles
    assert obstacle.endswith(f"partner_id_key with “{rival}” #{rival.pk}.")
    with refused("would break the unique rule"):
        merge(Dancer, keep, [lose])


def test_a_multi_table_child_moves_to_the_survivor(keep):
    academy = Academy.objects.create(motto="Up")
    Note.objects.create(about=academy)
    with merged(keep, academy.club_ptr):
        assert keep.academy.motto == "Up"
        assert Note.objects.get().about == keep.academy
        assert aliases.survivors(entity_for(Academy), [academy.pk]) == {academy.pk: keep.pk}


def test_multi_table_children_clash_by_their_own_fields(db):
    keep, lose = Academy.objects.create(motto="Up"), Academy.objects.create(motto="On", city="Oslo")
    with merged(keep.club_ptr, lose.club_ptr, drops=[row(keep)]):
        assert Academy.objects.values_list("pk", "motto", "city").get() == (keep.pk, "On", "Oslo")


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("CASCADE", "would cascade into the table legacy"),
        ("NO ACTION", "nothing was changed: It breaks the database rule legacy_club_fkey"),
    ],
)
def test_a_table_without_a_model_stops_the_merge(keep, lose, action, message):
    Team.objects.create(club=lose, name="A")
    sql(f'CREATE TABLE legacy (club bigint REFERENCES "Merge Clubs" ON DELETE {action} INITIALLY DEFERRED)')
    sql(f"INSERT INTO legacy VALUES ({lose.pk})")
    with refused(message):
        merge(Club, keep, [lose])
    assert sql("SELECT club FROM legacy") == [(lose.pk,)]


def test_rows_move_before_the_database_can_cascade(keep, lose):
    sql('ALTER TABLE mergeapp_team ADD FOREIGN KEY (club_id) REFERENCES "Merge Clubs" ON DELETE CASCADE')
    Team.objects.create(club=lose, name="A")
    with merged(keep, lose):
        assert keep.team_set.count() == 1


def test_a_broken_check_changes_nothing(keep, lose):
    sql("ALTER TABLE mergeapp_booking ADD CONSTRAINT away CHECK (host_id <> ground_id)")
    Booking.objects.create(host_id=keep.pk, ground=Ground.objects.create(club=lose))
    with refused("It breaks the database rule away"):
        merge(Club, keep, [lose])


def test_rows_in_another_database_stop_the_merge(keep, lose, monkeypatch):
    Phone.objects.create(club=lose, number="1")
    # A second alias for the same connection is enough to tell the router's word from ours.
    monkeypatch.setattr(connections._connections, "other", connections["default"], raising=False)
    monkeypatch.setattr("django.db.router.routers", [PhonesElsewhere()])
    with refused("the club of some phones, from the database 'other'"):
        merge(Club, keep, [lose])


class PhonesElsewhere:
    def db_for_write(self, model, **hints):
        return "other" if model is Phone else None


def test_the_plan_foresees_a_unique_value_that_another_record_has(keep, lose):
    ours, rival = (Team.objects.create(club=keep, name=name) for name in "AB")
    theirs = Team.objects.create(club=lose, name="b")
    [obstacle] = plan_merge(Team, ours, [theirs], takes={"club": ours, "name": theirs}).obstacles
    assert obstacle == f"The merged values would break the unique rule team_once with “{rival}” #{rival.pk}."
    assert plan_merge(Team, ours, [theirs], takes={"club": theirs, "name": theirs}).obstacles == []


@pytest.mark.parametrize(
    "rule",
    [
        """("Home Town") WHERE NOT extras ? 'old'""",
        '(jsonb_array_length(extras), "Home Town")',
        '(shout, "Home Town")',
    ],
)
def test_the_plan_sees_no_rival_by_misreading_json_or_a_generated_field(db, rule):
    sql(f'CREATE UNIQUE INDEX odd ON "Merge Clubs" {rule}')
    clubs("A", city="Oslo", extras=[])
    [keep], [lose] = clubs("A", extras=["old"]), clubs("B", city="Oslo", extras=["old"])
    with merged(keep, lose, takes={"name": lose}):
        assert (keep.name, keep.city) == ("B", "Oslo")


def test_rows_that_clash_are_not_also_to_be_merged_next(keep, lose):
    teams = [Team.objects.create(club=club, name="A", colour=club.pk) for club in (keep, lose)]
    plan = plan_merge(Club, keep, [lose])
    assert ([set(clash.rows) for clash in plan.clashes], plan.notes) == ([set(map(row, teams))], [])
    third = Team.objects.create(club=lose, name=" A")  # the same to the key, and not to the database
    [note] = plan_merge(Club, keep, [lose], drops=[row(teams[1])]).notes
    assert note.endswith(f"next: “{teams[0]}” #{teams[0].pk}, “{third}” #{third.pk}.")

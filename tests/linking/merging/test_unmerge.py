import json

import pytest
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.django import TestCase

import linking
from linking import aliases
from linking.entities import entity_for
from linking.merging import Kept, merge, plan_merge, prune, unmerge
from linking.models import Alias, JournalPage, Merge
from linking.survivorship import Policies
from tests.linking.merging.support import assert_index_agrees, clubs, everything, merged, refused, sql
from tests.mergeapp.models import Booking, Club, Ground, Membership, Phone, Player, Region, Team

pytestmark = pytest.mark.django_db


def test_lost_keys_lead_to_the_survivor_until_the_unmerge():
    keep, lose, third = clubs("Ajax", "Brann", "Celtic")
    with merged(keep, lose, third, takes={"name": lose}):
        assert sorted(alias.values["name"] for alias in Alias.objects.all()) == ["Ajax", "Celtic"]
        assert {linking.resolve(Club, name=name) for name in ("ajax", "brann", "celtic")} == {keep}
    assert [linking.resolve(Club, name=name) for name in ("ajax", "brann", "celtic")] == [keep, lose, third]


def test_later_merges_of_the_same_records_are_undone_first():
    a, b, c, d, e, f = clubs(*[""] * 6)
    Team.objects.create(club=b, name="A")
    unrelated = merge(Club, e, [f])
    before = everything()
    merges = [merge(Club, survivor, [loser]).pk for survivor, loser in ((a, b), (c, a), (c, d))]
    assert unmerge(merges[0], by="mei").merges == merges[::-1]
    assert everything() == before
    assert list(Merge.objects.filter(undone_at=None)) == [unrelated]
    assert list(Merge.objects.filter(undone_by="mei").order_by("pk")) == [Merge(pk) for pk in merges]


def test_a_dry_run_reports_and_changes_nothing():
    keep, lose = clubs("", "")
    Team.objects.create(club=lose, name="A")
    done = merge(Club, keep, [lose])
    before = everything()
    report = unmerge(done, dry_run=True)
    assert (report.restored, report.models) == ({"mergeapp.Club": [lose.pk]}, {Club, Team})
    assert everything() == before
    assert unmerge(done) == report


def test_later_work_is_kept_and_listed():
    keep, other = clubs("Ajax", "Brann")
    lose = Club.objects.create(city="Oslo", code="L")
    moved, deleted, untouched = (Team.objects.create(club=lose, name=name).pk for name in "ABC")
    done = merge(Club, keep, [lose])
    Club.objects.filter(pk=keep.pk).update(city="Rome")
    Team.objects.filter(pk=moved).update(club=other)
    Team.objects.filter(pk=deleted).delete()
    new = Team.objects.create(club=keep, name="D").pk
    assert unmerge(done).kept == [
        Kept("mergeapp.Club", [str(keep.pk)], "city", "edited since the merge"),
        Kept("mergeapp.Team", [str(moved)], "club", "edited since the merge"),
        Kept("mergeapp.Team", [str(deleted)], "", "deleted since the merge"),
        Kept("mergeapp.Team", [str(new)], "club", "has pointed at the survivor only since the merge"),
    ]
    assert Club.objects.values_list("city", "code").get(pk=keep.pk) == ("Rome", None)
    assert dict(Team.objects.values_list("pk", "club")) == {moved: other.pk, untouched: lose.pk, new: keep.pk}


def test_a_row_is_listed_once_however_many_merges_are_undone():
    keep, *losers = clubs("", "", "")
    first, _ = (merge(Club, keep, [lose]) for lose in losers)
    new = Team.objects.create(club=keep, name="A").pk
    assert [(kept.rows, kept.field) for kept in unmerge(first).kept] == [([str(new)], "club")]


def test_a_row_with_two_reasons_is_listed_once():
    root = Region.objects.create(id="root", within_id="root")
    keep, lose = Region.objects.create(id="a", within=root), Region.objects.create(id="b", within_id="b")
    done = merge(Region, keep, [lose], takes={"within": keep})
    other = Region.objects.create(id="c", within=root)
    second = merge(Region, keep, [Region.objects.create(id="d", within=other)], takes={"within": "d"})
    Region.objects.filter(pk="a").update(within="a")
    report = unmerge(done)
    assert report.merges == [second.pk, done.pk]
    assert [(kept.rows, kept.field) for kept in report.kept] == [(["a"], "within")]


def loop_of(*records):
    return Kept("mergeapp.Club", sorted(str(one.pk) for one in records), "parent", "these links form a loop")


def test_a_loop_through_the_loser_is_listed():
    top, keep = clubs("", "")
    [lose] = clubs("", parent=top)
    [branch] = clubs("", parent=lose)
    done = merge(Club, keep, [lose])
    Club.objects.filter(pk=keep.pk).update(parent=None)
    Club.objects.filter(pk=top.pk).update(parent=branch)
    assert unmerge(done).kept == [loop_of(top, lose, branch)]
    assert Club.objects.get(pk=lose.pk).parent.parent.parent == lose


def test_a_loop_through_the_survivor_is_listed_in_place_of_its_new_link():
    old, new = clubs("", "")
    [keep], [lose] = clubs("", parent=old), clubs("", parent=new)
    done = merge(Club, keep, [lose], takes={"parent": lose})
    Club.objects.filter(pk=old.pk).update(parent=keep)
    assert unmerge(done).kept == [loop_of(old, keep)]


@pytest.mark.parametrize(("size", "taken"), [(2, 0), (2, 1), (4, 0)])
def test_a_loop_from_before_the_merge_is_not_listed(size, taken):
    ring = clubs(*[""] * size)
    for n, club in enumerate(ring):
        Club.objects.filter(pk=club.pk).update(parent=ring[n - 1])
    both = [ring[0], *clubs("", parent=clubs("")[0])]
    assert unmerge(merge(Club, both[0], both[1:], takes={"parent": both[taken]})).kept == []


def test_a_new_to_field_row_stays_with_the_survivor():
    keep, lose = Club.objects.create(code="K"), Club.objects.create(code="L")
    old = Booking.objects.create(guest=lose)
    done = merge(Club, keep, [lose], takes={"code": lose})
    new = Booking.objects.create(guest_id="L")
    unmerge(done)
    assert dict(Booking.objects.values_list("pk", "guest")) == {old.pk: "L", new.pk: "K"}


def test_a_restored_row_follows_a_target_that_was_merged_since_and_goes_back_with_it():
    parent, heir = clubs("", "")
    keep, lose = clubs("", "", parent=parent)
    before = everything()
    first, second = merge(Club, keep, [lose]), merge(Club, heir, [parent])
    assert unmerge(first).kept == []
    assert Club.objects.get(pk=lose.pk).parent == heir
    assert unmerge(second).kept == []
    assert everything() == before


def test_a_target_that_was_deleted_since():
    parent, keep = clubs("", "")
    [lose], player = clubs("", parent=parent), Player.objects.create()
    player.club_set.add(keep, lose)
    done = merge(Club, keep, [lose])
    Club.objects.update(parent=None)
    Club.objects.filter(pk=parent.pk).delete()
    Player.objects.all().delete()
    assert [kept.reason for kept in unmerge(done).kept] == [
        f"left blank: its parent, {parent.pk}, is gone",
        f"not restored: its player, {player.pk}, is gone",
    ]
    assert (Club.objects.count(), Membership.objects.count()) == (2, 0)


def test_what_cannot_be_undone():
    keep, lose = Club.objects.create(code="K"), Club.objects.create(code="L")
    done = merge(Club, keep, [lose], takes={"code": keep})
    usurper = Club.objects.create(code="L")
    with refused("it cannot come back: Another club has this code already; it must be unique.$"):
        unmerge(done)
    usurper.delete()
    keep.delete()
    with refused("was deleted"):
        unmerge(done)
    with refused("There is no merge 0"):
        unmerge(0)
    with merged(*clubs("", "")) as done:
        pass
    with refused("undone already"):
        unmerge(done)


def test_a_text_id_may_be_used_and_merged_again():
    root = Region.objects.create(id="root", within_id="root")
    a, b, x = (Region.objects.create(id=name, within=root) for name in "abx")
    first = merge(Region, a, [x])
    again = Region.objects.create(id="x", within=root)
    with merged(b, again):
        assert aliases.survivors(entity_for(Region), ["x"]) == {"x": "b"}
    with refused("another row has its id"):
        unmerge(first)


def test_the_journal_outlives_changes_to_the_models():
    keep, lose = Club.objects.create(), Club.objects.create(city="Oslo")
    sql("ALTER TABLE \"Merge Clubs\" ADD old text DEFAULT 'x'")
    done = merge(Club, keep, [lose])
    sql('ALTER TABLE "Merge Clubs" DROP old')
    page = JournalPage.objects.get(cause=done.cause, kind="deleted")
    data = json.loads(page.entries)
    for added in ("city", "active", "created"):
        del data["before"][page.fields.index(added)]
        page.fields.remove(added)
    page.entries = json.dumps(data)
    page.save()
    page.pk, page.entity = None, "mergeapp.gone"
    page.save()
    assert [kept.reason for kept in unmerge(done).kept] == [
        "the field no longer exists",
        "the model no longer exists",
    ]
    assert Club.objects.values_list("city", "active").get(pk=lose.pk) == ("", True)


def test_pruning_keeps_aliases_ids_and_provenance():
    keep, lose = clubs("Ajax", "Brann")
    done = merge(Club, keep, [lose], takes={"name": keep})
    assert prune(done.merged_at) == 0
    assert [prune(timezone.now(), dry_run) for dry_run in (True, False, False)] == [1, 1, 0]
    assert "Brann" not in str([*Merge.objects.values(), *JournalPage.objects.values()])
    with refused("journal was pruned"):
        unmerge(done)
    assert linking.resolve(Club, name="Brann") == keep
    assert aliases.survivors(entity_for(Club), [lose.pk]) == {lose.pk: keep.pk}
    assert Merge.objects.get().sources["name"]["reason"] == "chosen by a person"


N = 5
a_club = st.integers(0, N - 1)


class TestAnyClubs(TestCase):
    @settings(max_examples=25)
    @given(
        teams=st.sets(st.tuples(a_club, st.sampled_from("AB")), max_size=8),
        grounds=st.dictionaries(a_club, st.integers(0, 1)),
        rivals=st.lists(st.tuples(a_club, a_club), max_size=5),
        parents=st.lists(st.integers(0, N), min_size=N, max_size=N),
        order=st.permutations(range(N)),
        rng=st.randoms(),
    )
    def test_nothing_is_lost_and_all_comes_back(self, teams, grounds, rivals, parents, order, rng):
        made = []
        for n, parent in enumerate(parents):
            made += clubs(f"club {n}", code=str(n), parent=made[parent] if parent < n else None)
            Booking.objects.create(guest=made[n])
            Phone.objects.create(
                club=made[n], number=rng.choice("12"), is_main=True, slot=rng.choice([None, 1])
            )
        for n, name in sorted(teams):
            Player.objects.create(team=Team.objects.create(club=made[n], name=name, colour=rng.choice("rg")))
        for n, seats in grounds.items():
            Booking.objects.create(ground=Ground.objects.create(club=made[n], seats=seats))
        for a, b in rivals:
            made[a].rivals.add(made[b])
        before, bookings = everything(), Booking.objects.count()

        a, b, c, d, _ = (made[n] for n in order)
        merges = []
        for survivor, losers in ((a, [b, c]), (d, [a])):
            choices = {"policies": Policies.parse([rng.choice(["first", "last"])]), "drops": []}
            while clashes := plan_merge(Club, survivor, losers, **choices).clashes:
                choices["drops"].append(rng.choice(sorted(clashes[0].rows.keys() - choices["drops"])))
            merges.append(merge(Club, survivor, losers, **choices))

        assert (Club.objects.count(), Player.objects.count(), Booking.objects.count()) == (
            2,
            len(teams),
            bookings,
        )
        assert not any(club.parent and club.parent.parent for club in Club.objects.all())
        assert unmerge(merges[0]).kept == []
        assert everything() == before
        assert_index_agrees()

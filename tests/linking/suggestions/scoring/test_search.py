import random
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linking.suggestions import KINDS
from linking.suggestions.scoring import search as searching
from linking.suggestions.scoring.blocking import candidates
from linking.suggestions.scoring.census import Census
from linking.suggestions.scoring.profiles import read_profile
from linking.suggestions.scoring.search import search
from tests.benchmarks import labelled

COMPANY = {"name": "name", "website": "website", "address": "address", "phone": "phone", "city": "place"}
CONTACT = {"name": "person", "email": "email", "phone": "phone"}


def read(lines, kinds=COMPANY):
    return [read_profile(dict(zip(kinds, line.split("|"), strict=False)), kinds) for line in lines]


def pairs(profiles):
    return {(found.left, found.right): found for found in search(profiles)}


def test_a_name_resembles_a_domain():
    found = pairs(read(["Kopi Corner Ltd", "|shop.kopi-corner.example", "Tern", "www.tern.example", "Roti"]))
    assert set(found) == {(0, 1), (2, 3)}
    assert found[0, 1].reasons == ("one's name resembles the other's domain",)


def test_the_branches_of_a_chain_are_no_duplicates_but_a_branch_has_some():
    streets = ["1 Oak St", "22 Elm Rd", "35 Mill Lane", "4 High St", "1 Oak Street"]
    assert set(pairs(read(f"Kopi Corner|kopi.example|{s}|212-555-0143|Ipoh" for s in streets))) == {(0, 4)}


def test_a_place_tells_which_branch_is_meant():
    branches = [
        f"Kopi Corner||{where}" for where in ("1 Oak St||Ipoh", "2 Elm Rd||Melaka", "3 Ash Way||Kuching")
    ]
    assert set(pairs(read([*branches, "Kopi Corner||||Melaka", "Kopi Corner"]))) == {(1, 3)}


@pytest.mark.parametrize("others", [("||Melaka", "||Kuching"), ("|310-555-0177", "|415-555-0199")])
def test_a_chain_shows_in_whichever_field_its_records_fill(others):
    branches = ["1 Oak St|212-555-0143|Ipoh", "2 Elm Rd", *others]
    assert not pairs(read(f"Kopi Corner||{where}" for where in branches))


def test_one_address_is_one_location_whatever_its_places_and_phones():
    rest = ["1 Oak St||New York", "1 Oak St||NYC", "1 Oak St||Manhattan", "|212-555-0143", "|310-555-0177"]
    found = pairs(read(f"Acme||{where}" for where in [*rest, "|415-555-0199", ""]))
    assert found[0, 6].reasons[0] == "same name"


def test_a_chains_domain_counts_for_less_though_few_branches_give_it():
    branches = [f"Kopi Corner||{street}" for street in ("1 Oak St", "2 Elm Rd", "3 Ash Way")]
    assert not pairs(read([*branches, "Kopi Corner|kopi.example||212-555-0143", "Kopi Corner|kopi.example"]))


def test_a_domain_tells_namesakes_apart():
    namesakes = ["Summit|a.example|1 Oak St", "Summit|b.example|2 Elm Rd", "Summit|c.example|3 Ash Way"]
    assert set(pairs(read([*namesakes, "Summit|b.example"]))) == {(1, 3)}


def test_a_chain_is_known_by_the_domain_that_its_name_spells():
    branches = [f"|kopicorner.example|{street}" for street in ("1 Oak St", "2 Elm Rd", "3 Ash Way")]
    assert not pairs(read([*branches, "Kopi Corner|kopicorner.example", "Kopi Corner"]))


def test_a_name_of_its_own_keeps_its_weight_on_a_chains_domain():
    branches = [f"|kopicorner.example|{street}" for street in ("1 Oak St", "2 Elm Rd", "3 Ash Way")]
    assert set(pairs(read([*branches, "Roti House|kopicorner.example", "Roti House"]))) == {(3, 4)}


def test_many_copies_are_no_chain():
    assert len(pairs(read(["Acme||1 Oak St|212-555-0143"] * 20 + ["Acme"]))) == 21 * 20 // 2


def test_a_firm_that_moved_is_suggested():
    found = pairs(read(["Acme||1 Oak St|212-555-0143", "Acme Inc||9 Elm Rd|(212) 555 0143"]))
    assert found[0, 1].reasons == ("same name apart from the legal form", "same phone", "different address")


def test_neighbours_with_one_switchboard_are_suggested_only_among_many_copies():
    neighbours = ["Tern||1 Oak St|212-555-0143", "Acme||1 Oak St|212-555-0143"]
    others = [f"Firm {n}" for n in range(100)]
    assert (0, 1) not in pairs(read(neighbours + others))
    assert (0, 1) in pairs(
        read(neighbours + [f"{name}|f{n}.example|{n} Elm Rd" for n, name in enumerate(others)] * 2)
    )


def test_two_halves_meet_through_a_whole_record():
    halves = ["Acme||1 Oak St", "|tern.example||212-555-0143"]
    assert not pairs(read(halves))
    found = pairs(read([*halves, "Acme|tern.example|1 Oak St|212-555-0143"]))
    assert found[0, 1].reasons == ("both closely match a third record",)


def test_a_bare_name_meets_the_sure_matches_of_its_namesake():
    found = pairs(read(["Acme", "|tern.example||212-555-0143", "Acme|tern.example||212-555-0143"]))
    assert found[0, 1].reasons == ("both closely match a third record",)


def test_a_bare_name_does_not_join_two_namesakes():
    found = pairs(read(["Acme", "Acme|||212-555-0143|Ipoh", "Acme|||310-555-0177|Melaka"]))
    assert set(found) == {(0, 1), (0, 2)}


@pytest.mark.parametrize(
    ("other", "suggested"),
    [
        ("Ann Lee", True),
        ("A. Lee|ann@home.example|212-555-0143", True),
        ("Anne Lee|ann+news@acme.example", True),
        ("Ann Lee|lee@tern.example", False),
        ("Bob Lee|bob@acme.example|212-555-0143", False),
    ],
)
def test_people(other, suggested):
    assert bool(pairs(read(["Ann Lee|ann@acme.example|212-555-0143", other], CONTACT))) == suggested


@pytest.mark.parametrize(
    "line", ["Acme|acme.example|1 Oak St|212-555-0143", "Firm {n}|f{n}.example||212-555-0143"]
)
def test_a_value_shared_by_thousands_costs_a_few_comparisons_each(line):
    profiles = read(line.format(n=n) for n in range(2000))
    compared = set(candidates(profiles, Census(profiles), []))
    assert len(compared) < 20 * len(profiles)
    assert len({n for couple in compared for n in couple}) == len(profiles)


def test_blocking_finds_nearly_all_that_comparing_every_pair_does(monkeypatch):
    rows = labelled.copied(labelled.invented(100, seed=7), copies=(1, 2, 4), missing=0.3, seed=7)
    profiles = [read_profile(row, COMPANY) for row in rows]
    blocked = set(pairs(profiles))
    monkeypatch.setattr(searching, "candidates", lambda *_: combinations(range(len(rows)), 2))
    every = set(pairs(profiles))
    assert blocked <= every
    assert len(blocked) >= 0.99 * len(every) > 100


def test_the_order_of_records_changes_no_score():
    rows = labelled.copied(labelled.invented(100, seed=8), copies=(1, 2, 4), missing=0.3, seed=8)

    def scores(order):
        found = search([read_profile(rows[n], COMPANY) for n in order])
        return {frozenset((order[one.left], order[one.right])): one.score for one in found}

    assert scores(range(len(rows))) == scores(random.Random(1).sample(range(len(rows)), len(rows)))


@settings(max_examples=150)
@given(st.lists(st.text() | st.text("ab1 0,.#@/-"), min_size=2, max_size=4), st.sampled_from(KINDS))
def test_any_text_can_be_scored(values, kind):
    found = search([read_profile({"f": value}, {"f": kind}) for value in values * 2], min_score=0)
    assert all(0 <= one.score <= 1 for one in found)


def f1(rows):
    return labelled.quality(rows, pairs([read_profile(row, COMPANY) for row in rows]))[2]


def test_quality_on_invented_companies():
    assert f1(labelled.copied(labelled.invented(400, seed=9), copies=(1, 2, 5), missing=0.2, seed=9)) >= 0.93


@pytest.mark.skipif(not labelled.DATA.exists(), reason="needs ../shared/data")
def test_quality_on_the_restaurant_guides():
    assert f1(labelled.restaurants()) >= 0.95


def test_a_person_with_several_phones_is_no_chain():
    assert len(pairs(read((f"Ann Lee|ann@acme.example|212-555-0{n}{n}{n}" for n in range(5)), CONTACT))) == 10

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linking import reasons
from linking.suggestions import KINDS
from linking.suggestions.scoring import search as searching
from linking.suggestions.scoring.blocking import candidates, pack, unpack
from linking.suggestions.scoring.names import read_name
from linking.suggestions.scoring.search import Known, Search
from linking.suggestions.scoring.table import Record, Table
from tests.benchmarks import labelled

COMPANY = {"name": "name", "website": "website", "address": "address", "phone": "phone", "city": "place"}
CONTACT = {"name": "person", "email": "email", "phone": "phone"}


def read(lines, kinds=COMPANY):
    return of_rows([dict(zip(kinds, line.split("|"), strict=False)) for line in lines], kinds)


def of_rows(rows, kinds=COMPANY):
    return {n: Record(tuple(row.get(field, "") for field in kinds)) for n, row in enumerate(rows)}, kinds


def pairs(table, **known):
    every = Search(*table, Known(**known)).pairs()
    return {found.records: found._replace(reasons=tuple(reasons.load(found.reasons))) for found in every}


def groups(table, **known):
    return sorted(found.records for found in Search(*table, Known(**known)).groups())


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


def test_a_chains_name_and_switchboard_do_not_make_two_branches_one():
    branches = [f"Kopi Corner||{street}|212-555-0143" for street in ("1 Oak St", "2 Elm Rd", "3 Ash Way", "")]
    assert not pairs(read(branches))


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
        read(neighbours + [f"{name}|f{n}.example|{n} Elm Rd" for n, name in enumerate(others)] * 4)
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
    records, kinds = read(line.format(n=n) for n in range(2000))
    compared = candidates(Table(list(records.values()), kinds, keys={}, size=2000))
    assert len(compared) < 20 * 2000
    assert len(np.unique(unpack(compared))) == 2000


def test_blocking_finds_nearly_all_that_comparing_every_pair_does(monkeypatch):
    rows = labelled.copied(labelled.invented(100, seed=7), copies=(1, 2, 4), missing=0.3, seed=7)
    profiles = of_rows(rows)
    blocked = set(pairs(profiles))
    monkeypatch.setattr(searching, "candidates", lambda _: pack(*np.triu_indices(len(rows), 1)))
    every = set(pairs(profiles))
    assert len(blocked & every) >= 0.99 * len(every) > 100


def test_the_order_of_records_changes_no_score():
    rows = labelled.copied(labelled.invented(100, seed=8), copies=(1, 2, 4), missing=0.3, seed=8)

    def scores(order):
        found = pairs(of_rows(rows[n] for n in order))
        return {frozenset((order[a], order[b])): one.score for (a, b), one in found.items()}

    assert scores(range(len(rows))) == scores(random.Random(1).sample(range(len(rows)), len(rows)))


@settings(max_examples=40)
@given(st.lists(st.text() | st.text("ab1 0,.#@/-"), min_size=2, max_size=4), st.sampled_from(KINDS))
def test_any_text_can_be_scored(values, kind):
    records = {n: Record((value,)) for n, value in enumerate(values * 2)}
    found = Search(records, {"f": kind}, min_score=0).pairs()
    assert all(0 <= one.score <= 1 for one in found)


def f1(rows, kinds=COMPANY):
    return labelled.quality(rows, groups(of_rows(rows, kinds)))[2]


def test_quality_on_invented_companies():
    assert f1(labelled.copied(labelled.invented(400, seed=9), copies=(1, 2, 5), missing=0.2, seed=9)) >= 0.93


@pytest.mark.skipif(not labelled.DATA.exists(), reason="needs ../shared/data")
def test_quality_on_the_restaurant_guides():
    assert f1(labelled.restaurants()) >= 0.95


def test_a_person_with_several_phones_is_no_chain():
    assert len(pairs(read((f"Ann Lee|ann@acme.example|212-555-0{n}{n}{n}" for n in range(5)), CONTACT))) == 10


def test_quality_on_sparse_people():
    assert f1(labelled.sparse_people(150, seed=9), labelled.PERSON) >= 0.94


def test_quality_on_people_with_many_blanks_and_relatives():
    rows = labelled.sparse_people(200, blank=0.3, family=0.2, locale="fr_FR", seed=9)
    assert f1(rows, labelled.PERSON) >= 0.92


def test_a_poor_copy_joins_the_one_group_that_it_fits():
    rows = labelled.register_people(60, seed=9)
    people = [
        ("Ximena", "Quill", "1971-06-24"),
        ("Ottokar", "Zwick", "1950-02-11"),
        ("Ilse", "Zwick", "1983-09-02"),
    ]
    start = len(rows)
    rows += [dict(zip(labelled.PERSON, person, strict=False)) for person in people for _ in range(14)]
    for row in rows[start : start + 14]:
        row["postcode"] = "zq9 4xw"
    strays = [{"first": "X", "postcode": "zq9 4xv"}, {"last": "Zwick"}]
    found = groups(of_rows([*rows, *strays], labelled.PERSON))
    assert (*range(start, start + 14), len(rows)) in found
    assert not any(len(rows) + 1 in group for group in found)


def test_a_brand_that_is_cut_short_is_that_brand():
    rows = labelled.name_variants(["Hendriksen Optics"] * 30, seed=9)
    rows += labelled.name_variants(labelled.organisation_names(30, seed=9), most=40, seed=9)
    cut = [{"name": f"Hendr. Opt. {end}"} for end in ("Ltd", "Europe", "Finance", "Licensing")]
    assert any({0, len(rows)} <= set(group) for group in groups(of_rows([*rows, *cut], {"name": "name"})))


def test_quality_on_names_with_many_variants():
    rows = labelled.name_variants(labelled.organisation_names(60, seed=9), most=100, seed=9)
    assert f1(rows, {"name": "name"}) >= 0.85


@pytest.mark.skipif(not labelled.DATA.exists(), reason="needs ../shared/data")
def test_quality_on_published_people():
    assert f1(labelled.published_people("splink-fake"), labelled.PERSON) >= 0.96


def test_a_leading_word_joins_nothing_in_a_table_without_many_variants():
    names = [*labelled.organisation_names(200, seed=9), "Tern Freight", "Tern Bakery"]
    assert (200, 201) not in pairs(read(names, {"name": "name"}))


def among_variants(*names):
    """The groups that these names are in, by their positions, in a table full of variants."""
    rows = [{"name": name} for name in names]
    rows += labelled.name_variants(labelled.organisation_names(60, seed=9), most=100, seed=9)
    found = Search(*of_rows(rows, {"name": "name"})).groups()
    return sorted(one.records for one in found if one.records[0] < len(names))


def variants(name):
    return [f"{name} {form}" for form in ("Ltd", "Inc", "GmbH", "AG")]


def test_a_word_joins_no_names_that_have_one_spelling_each():
    assert not among_variants("Star Joinery", "Star Catering", "Pine Island Ales", "Bull Island Cider")


def test_a_word_with_variants_of_one_name_joins_its_divisions():
    assert among_variants(*variants("Tern"), "Tern Lighting", "Royal Tern Medical") == [tuple(range(6))]


@pytest.mark.parametrize(
    "names",
    [
        ("General Electric", "Schneider Electric"),
        ("University of Texas", "Texas Instruments"),
        ("University of North Carolina", "University of South Carolina"),
    ],
)
def test_a_word_that_is_no_name_by_itself_joins_nothing_from_further_on(names):
    assert among_variants(*variants(names[0]), *variants(names[1])) == [(0, 1, 2, 3), (4, 5, 6, 7)]


def test_a_small_firm_is_no_division_of_its_namesake():
    plumbers = [
        f"{name} Plumbing"
        for name in ["Ash", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple", "Oak", "Pine", "Yew"]
    ]
    assert (0, 1, 2, 3) in among_variants(*variants("Tern Optics"), "Tern Plumbing", *plumbers)


def test_the_same_leading_word_is_said_only_of_names_that_begin_with_it():
    records, kinds = of_rows(labelled.mixed_register(60, 500, seed=9), {"name": "name"})
    said = [one.records for one in Search(records, kinds).pairs() if one.reasons[0].code == "same_brand"]
    assert said
    assert all(len({read_name(records[n].values[0]).words[0] for n in pair}) == 1 for pair in said)


def test_quality_on_many_subsidiaries_with_few_spellings():
    assert f1(labelled.subsidiaries(40, most=200, seed=9), {"name": "name"}) >= 0.92


@pytest.mark.parametrize("other", ["Brasdhaw Farms AG", "Bradshaw Fars", "Bradshaw Farms Power Systems"])
def test_a_slip_or_a_division_is_found_among_namesakes(other):
    namesakes = [f"Bradshaw {trade}" for trade in labelled.TRADES.split()]
    farms = [f"{name} Farms" for name in labelled.organisation_names(100, seed=9)]
    assert (0, 1) in groups(read(["Bradshaw Farms Ltd", other, *namesakes, *farms], {"name": "name"}))


def test_a_name_that_others_have_too_is_no_slip():
    assert not groups(read(["Hall Motors", "Hill Motors", "Hall Dental", "Hill Roofing"], {"name": "name"}))


def test_a_rare_name_counts_for_more_than_a_common_one():
    rows = labelled.sparse_people(300, copies=(1, 2), wrong=0, seed=9)
    for row in rows[:40]:
        row.update(first="John", last="Smith")
    rows += [{"first": "John", "last": "Smith"}] * 2 + [{"first": "Ximena", "last": "Quill"}] * 2
    found, end = pairs(of_rows(rows, labelled.PERSON)), len(rows)
    assert (end - 2, end - 1) in found
    assert (end - 4, end - 3) not in found


def test_a_household_is_no_group():
    home = "1 Oak St|Ipoh|30450"
    rows = [f"Ann|Lee|1971-06-24|{home}", f"Bob|Lee|1969-01-30|{home}", f"Robert|Lee|1969-01-30|{home}"]
    assert groups(read(rows, labelled.PERSON)) == [(1, 2)]


def test_twins_are_too_doubtful_for_a_batch():
    rows = [f"{first}|Roe|1971-06-24|||30450" for first in ("Daniel", "Danielle", "Dan")]
    kinds = labelled.PERSON | {"postcode": "postcode"}
    assert all(one.score < 0.9 for one in pairs(read(rows[:2], kinds)).values())
    assert pairs(read(rows[::2], kinds))[0, 1].score > 0.9


def test_a_group_never_holds_a_dismissed_pair():
    copies = read(["Acme||1 Oak St|212-555-0143"] * 4)
    assert groups(copies) == [(0, 1, 2, 3)]
    found = groups(copies, dismissed=[(0, 3)])
    assert found
    assert not any({0, 3} <= set(group) for group in found)


def test_one_weak_pair_does_not_chain_two_groups():
    one, other = "Acme|a.example||212-555-0143|Ipoh", "Acme|b.example||310-555-0177|Melaka"
    table = read([one, one, other, other, "Acme"])
    assert {(0, 4), (2, 4)} <= set(pairs(table))
    assert groups(table) in ([(0, 1, 4), (2, 3)], [(0, 1), (2, 3, 4)])


def test_the_weights_learn_from_dismissals_and_merges():
    names = labelled.organisation_names(30, seed=9)
    table = read(f"{name}|{side}{n}.example" for n, name in enumerate(names) for side in "ab")
    assert (0, 1) in pairs(table)
    assert (0, 1) not in pairs(table, dismissed=[(n, n + 1) for n in range(2, 22, 2)])
    merged = [(table[0][n], table[0][n + 1]) for n in range(2, 22, 2)]
    assert pairs(table, merged=merged)[0, 1].score > pairs(table)[0, 1].score + 0.1


def test_taking_one_record_out_of_a_large_group_does_not_empty_the_list():
    table = read(["Acme"] * 40 + ["Tern", "Tern Inc"])
    assert pairs(table, dismissed=[(0, n) for n in range(1, 40)])[1, 2].score > 0.8

"""A cell that differs from its record and is not written is listed, once and at its row."""

from unittest import mock

import pytest
from django.core.exceptions import ValidationError

from importer import Link
from importer.crm.models import Company, Contact
from importer.provenance import provenance
from importer.runs.summary import summarise
from linking.resolving import planning
from tests.importer.undo.support import merge
from tests.imports import foreseen, left_out, load, outcomes, row_by_row, stored
from tests.orderapp.imports import HEADER, Directory, Lines, Payroll, UpdatingReports, resource
from tests.orderapp.models import Employee

Staff = resource(
    "Staff",
    Contact,
    "email company",
    company=Link(name="co", city="city", parent=Link(name="top", city="seat")),
)
Firms, UpdatingFirms = (
    resource(name, Company, "name city parent", parent=Link(name="top", city="seat", on_existing=way))
    for name, way in (("Firms", "fill"), ("UpdatingFirms", "update"))
)


@pytest.fixture(autouse=True, params=[1, 100])
def _chunk_size(request, settings, db):
    settings.IMPORTER_CHUNK_SIZE = request.param


def listed(run):
    return [(line["row"], line["message"]) for line in summarise(run)["left_out"]]


@pytest.mark.parametrize("rows", [1, 2])
def test_the_cells_that_may_only_fill_blanks(rows):
    header = "email,city,company,tags"
    load("contacts", header, "jo@x.example,Oslo,Acme,a")
    assert left_out(load("contacts", header, *["JO@x.example,OSLO,acme,b"] * rows, on_existing="fill")) == []
    run = load("contacts", header, *["jo@x.example,Rome,Tern,a"] * rows, on_existing="fill")
    assert outcomes(run)["unchanged"] == 1
    assert left_out(run) == [
        "city 'Rome' is not written: the contact has 'Oslo'",
        "company 'Tern' is not written: the contact has another",
    ]


def test_the_cells_of_a_feed_of_lower_rank():
    load(Payroll, "no,email,name", "1,jo@x.example,Joanna")
    run = load(Directory, "no,email,name", "j,jo@x.example,Jo")
    assert left_out(run) == ["name 'Jo' is not written: the employee has 'Joanna'"]


def test_of_repeated_rows_the_one_with_the_cell_is_named():
    load("contacts", "email,city", "jo@x.example,Oslo")
    run = load("contacts", "email,city", "jo@x.example,Oslo", "jo@x.example,Rome", on_existing="fill")
    assert listed(run) == [(3, "city 'Rome' is not written: the contact has 'Oslo'")]


def test_a_value_that_loops_is_listed_at_its_row():
    load("companies", "name,parent", "Low,Top", "Other,")
    merge(Company.objects.get(name="Low"), Company.objects.get(name="Other"))
    run = load("companies", "name,parent", "Top,", "Top,Other")
    assert [row for row, _ in listed(run)] == [3]


@pytest.mark.parametrize("policy", ["first", "tags=first"])
def test_the_members_of_a_row_that_a_policy_passes_over(policy):
    lines = ("email,tags", "jo@x.example,a", "jo@x.example,a;b")
    for _ in ("new", "stored"):
        run = load("contacts", *lines, on_duplicate=[policy])
        assert stored(Contact, "tags__name") == ["a"]
        assert listed(run) == [(3, "tags 'b' is not written: the contact has another")]


def test_each_row_whose_link_gives_no_key():
    Contact.objects.create(email="a@x.example")
    rows = (f"{name}@x.example,,Oslo,Acme,Rome" for name in "abc")
    run = load(Staff, "email,co,city,top,seat", *rows, on_existing="skip")
    message = "'Acme / Rome / Oslo' is left out: it gives no whole key of a company"
    assert listed(run) == [(3, message), (4, message)]


def test_a_blank_that_a_link_does_not_fill_again():
    lines = ("email,co,city,top", "a@x.example,Acme,Oslo,Top")
    load(Staff, *lines)
    Company.objects.update(city="", parent=None)
    run = load(Staff, *lines)
    assert left_out(run) == [
        "city 'Oslo' is not written: the company has ''",
        "top 'Top' is not written: the company has ''",
    ]
    assert run.links["company"]["differing"] == 1


def test_a_nested_links_cell_is_listed_once():
    Company.objects.create(name="Top", city="Oslo")
    run = load(Staff, "email,co,top,seat", "a@x.example,A,Top,Rome", "b@x.example,B,Top,Rome")
    assert listed(run) == [(2, "seat 'Rome' is not written: the company has 'Oslo'")]


@pytest.mark.parametrize("name", ["Bo", "Robert"])
def test_a_links_cell_that_gives_way_to_the_records_own_row(name):
    Employee.objects.create(email="b@x.example", name=name)
    lines = ("email,name,manager,boss", "a@x.example,Al,b@x.example,Bob", "b@x.example,Bo,,")
    assert listed(load(UpdatingReports, *lines)) == [(2, "boss 'Bob' is not written: the employee has 'Bo'")]


@pytest.mark.parametrize("firms", [Firms, UpdatingFirms])
@pytest.mark.parametrize("city", [None, "", "Oslo"])
@pytest.mark.parametrize("seats", [["Rome"], ["Rome", "Bern"]])
def test_links_ask_nothing_about_a_field_that_the_records_own_row_gives(firms, city, seats):
    if city is not None:
        Company.objects.create(name="Top", city=city)
    run = load(firms, "name,city,top,seat", "Top,Oslo,,", *(f"In {seat},,Top,{seat}" for seat in seats))
    assert left_out(run) == [f"seat '{seat}' is not written: the company has 'Oslo'" for seat in seats]


def test_links_have_their_say_where_the_records_own_rows_are_held():
    Company.objects.create(name="Top")
    run = load(Firms, "name,city,top,seat", "Top,Oslo,,", "Top,Bern,,", "Low,,Top,Rome")
    assert outcomes(run) == {"created": 1, "held": 2}
    assert stored(Company, "name", "city") == [("Low", ""), ("Top", "Rome")]


def test_a_link_that_loses_to_the_records_own_row_creates_nothing_below_it():
    chain = resource("Chain", Company, "name parent", parent=Link(name="top", parent=Link(name="above")))
    run = load(chain, "name,top,above", "Mid,Top,", "Low,Mid,Other")
    assert stored(Company, "name") == ["Low", "Mid", "Top"]
    assert listed(run) == [(3, "above 'Other' is not written: the company has 'Top'")]


def test_a_links_cells_are_not_credited_to_a_row_that_is_left_out():
    Contact.objects.create(email="a@x.example")
    Company.objects.create(name="Top", city="Oslo")
    rows = (f"{name}@x.example,Acme,Top,Rome" for name in "ab")
    run = load(Staff, "email,co,top,seat", *rows, on_existing="skip")
    assert listed(run) == [(3, "seat 'Rome' is not written: the company has 'Oslo'")]
    assert {origin.row for origin in provenance(Company, Company.objects.get(name="Acme").pk)} == {3}


def test_a_link_that_a_merge_has_passed_over_is_listed_although_another_is_written():
    load("contacts", "email,company", "a@x.example,Acme", "b@x.example,Tern")
    merge(*Contact.objects.order_by("email"))
    run = load("contacts", "email,company", "a@x.example,Kopi", "b@x.example,Tern")
    assert listed(run) == [(3, "company keeps its value, which was chosen over this row's")]


def test_a_stored_node_is_named_by_its_path():
    rows = (f"{n},2020-01-01,c,,,,s,,{artist},Live,1" for n, artist in enumerate(["Abba", "Queen"]))
    run = load(Lines, HEADER, *rows, on_duplicate=["first"])
    assert left_out(run) == ["artist 'Queen / Live' is not written: the article has 'Abba / Live'"]


def test_another_spelling_in_a_feed_of_lower_rank_is_no_difference():
    load(Payroll, "no,email,name", "1,jo@x.example,Jo")
    assert left_out(load(Directory, "no,email,name", "j,JO@x.example,JO")) == []


@pytest.fixture
def _bad_city(monkeypatch):
    def clean(company):
        if company.city == "Bad":
            raise ValidationError("No such city.")

    monkeypatch.setattr(Company, "clean", clean)


@pytest.mark.usefixtures("_bad_city")
@pytest.mark.parametrize("one_by_one", [False, True])
def test_a_link_creates_the_record_of_a_rejected_row_with_its_own_cells(one_by_one):
    with row_by_row(one_by_one):
        run = foreseen(Firms, "name,city,top,seat", "Top,Bad,,", "Low,,Top,Rome")
    assert (outcomes(run), left_out(run)) == ({"created": 1, "rejected": 1}, [])
    assert stored(Company, "name", "city") == [("Low", ""), ("Top", "Rome")]


@pytest.mark.usefixtures("_bad_city")
@pytest.mark.parametrize("one_by_one", [False, True])
def test_the_value_of_a_rejected_row_is_not_named_as_stored(one_by_one):
    Company.objects.create(name="Top")
    with row_by_row(one_by_one):
        run = foreseen(Firms, "name,city,top,seat", "Top,Bad,,", "Low,,Top,Rome")
    notes = {"Rome": [], "": ["seat 'Rome' is not written: the company has ''"]}
    assert left_out(run) == notes[Company.objects.get(name="Top").city]


@pytest.mark.parametrize("one_by_one", [False, True])
def test_a_row_sees_the_values_of_its_new_parents_own_row(monkeypatch, one_by_one):
    seen = set()
    monkeypatch.setattr(Company, "clean", lambda company: company.parent and seen.add(company.parent.city))
    with row_by_row(one_by_one):
        run = load(Firms, "name,city,top,seat", "Low,,Top,Rome", "Top,Oslo,,")
    assert (seen, listed(run)) == ({"Oslo"}, [(2, "seat 'Rome' is not written: the company has 'Oslo'")])


@pytest.mark.parametrize("are_stored", [False, True])
def test_rows_that_hold_each_other_down_a_tree_are_not_planned_again_for_each_level(are_stored, settings):
    settings.IMPORTER_CHUNK_SIZE = 100
    Company.objects.bulk_create(Company(name=f"A{n}") for n in range(20) if are_stored)
    rows = (f"{name}{n + 1},Oslo,A{n},{name}" for n in range(20) for name in "AB")
    with mock.patch.object(planning, "identify", wraps=planning.identify) as identify:
        run = load(Firms, "name,city,top,seat", "A0,Oslo,,", "A0,Bern,,", *rows)
    assert outcomes(run) == {"held": 42}
    assert identify.call_count <= 2  # the disputed links are tried first


def test_each_row_whose_value_was_passed_over():
    for name, city in (("a", "Oslo"), ("b", "Rome"), ("c", "Bern")):
        Contact.objects.create(email=f"{name}@x.example", city=city)
    survivor, *losers = Contact.objects.order_by("email")
    for loser in losers:
        merge(survivor, loser)
    run = load("contacts", "email,city", "b@x.example,Rome", "c@x.example,Bern")
    assert listed(run) == [(row, "city keeps its value, which was chosen over this row's") for row in (2, 3)]


def test_a_missing_member_of_a_row_that_a_policy_passes_over_is_listed_once():
    rows = ["jo@x.example,a"] * 2
    run = load("contacts", "email,tags", *rows, on_duplicate=["first"], missing={"tags": "blank"})
    assert listed(run) == [(row, "tags 'a' is not written: there is no such tag") for row in (2, 3)]

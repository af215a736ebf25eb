"""Questions about rows of one record that disagree."""

import pytest

from importer import import_file
from importer.crm.models import Company, Contact
from importer.runs.summary import summarise
from linking import review
from linking.errors import Refused
from linking.review.wording import title
from tests.factories import CompanyFactory, ContactFactory
from tests.importer.undo.support import answer, merge
from tests.imports import csv_file, load, outcomes, stored

HEADER = "email,city,phone,first_name"
ROWS = ("a@x.example,Oslo,1,", "a@x.example,Rome,2,", "a@x.example,,,Al")


def test_the_title_quotes_what_the_rows_share():
    load("companies", "name,website,city", "A,https://www.a.example/x?y,Oslo", "A,a.example/z,Rome")
    load("companies", "name,city", "Big  Co,Oslo", "BIG CO,Rome")
    assert [title(question) for question in review.open_questions().order_by("pk")] == [
        "The rows for “a.example” disagree on city",
        "The rows for “Big  Co” disagree on city",
    ]


def test_take_is_remembered_by_value():
    assert outcomes(load("contacts", HEADER, *ROWS)) == {"held": 3}
    assert answer("take", city="3", phone="2").rows == {"created": 1, "duplicate": 2}
    assert outcomes(load("contacts", HEADER, *ROWS[::-1])) == {"unchanged": 1, "duplicate": 2}
    assert stored(Contact, "city", "phone", "first_name") == [("Rome", "1", "Al")]
    assert outcomes(load("contacts", HEADER, *ROWS, "a@x.example,Lima,,")) == {"held": 4}


def test_take_names_the_file_where_rows_share_a_number():
    import_file(
        "contacts", *(csv_file(["email,city", f"a@x.example,{c}"], f"{c}.csv") for c in ("Oslo", "Rome"))
    )
    with pytest.raises(Refused, match=r"one of: Oslo\.csv:2, Rome\.csv:2"):
        answer("take", city="2")
    answer("take", city="Rome.csv:2")
    assert stored(Contact, "city") == ["Rome"]


def test_a_link_that_was_not_taken_creates_nothing():
    load("contacts", "email,company", "a@x.example,Acme", "a@x.example,Brio")
    answer("take", company="3")
    assert stored(Contact, "company__name") == stored(Company, "name") == ["Brio"]


@pytest.mark.parametrize(
    "takes", [{"city": "2"}, {"city": "2", "phone": "4"}, {"city": "2", "phone": "2", "x": "2"}]
)
def test_take_needs_a_row_for_each_field(takes):
    load("contacts", HEADER, *ROWS)
    with pytest.raises(Refused, match="Take"):
        answer("take", **takes)
    assert review.open_questions().count() == 1


@pytest.mark.parametrize("runs", [1, 2])
def test_separate_rows_with_equal_keys_are_never_regrouped(runs):
    for _ in range(runs):
        load("contacts", HEADER, *ROWS[:2])
    answer("separate")
    assert outcomes(load("contacts", HEADER, ROWS[1], ROWS[0])) == {"unchanged": 2}
    assert outcomes(load("contacts", HEADER, ROWS[1])) == {"unchanged": 1}
    assert (stored(Contact, "city"), review.open_questions().count()) == (["Oslo", "Rome"], 0)


def test_separate_rows_with_other_keys_follow_later_changes():
    header = "name,website,city"
    load("companies", header, "North,a.example,Oslo", "South,a.example,Rome")
    answer("separate")
    assert outcomes(load("companies", header, "North,a.example,Bergen", "South,a.example,Rome")) == {
        "updated": 1,
        "unchanged": 1,
    }
    assert stored(Company, "name", "city") == [("North", "Bergen"), ("South", "Rome")]


def test_the_row_most_like_the_stored_record_keeps_it():
    known = ContactFactory(email="a@x.example", city="Rome")
    load("contacts", HEADER, *ROWS[:2])
    answer("separate")
    assert stored(Contact, "pk", "city", "phone")[0] == (known.pk, "Rome", "2")


def test_separate_rows_that_wait_for_a_link_stay_separate():
    acme, _ = CompanyFactory.create_batch(2, name="Acme")
    rows = ("contacts", "email,city,company", "a@x.example,Oslo,Acme", "a@x.example,Rome,")
    load(*rows)
    answer("separate")
    answer("record", acme)
    assert stored(Contact, "city", "company") == [("Oslo", acme.pk), ("Rome", None)]
    assert outcomes(load(*rows)) == {"unchanged": 2}


def test_separated_records_that_are_merged_stay_merged():
    load("contacts", HEADER, *ROWS[:2])
    answer("separate")
    merge(*Contact.objects.order_by("city"))
    assert outcomes(load("contacts", HEADER, *ROWS[:2])) == {"unchanged": 1, "duplicate": 1}
    assert stored(Contact, "city") == ["Oslo"]


def test_a_separated_row_whose_record_is_deleted_does_not_overwrite_the_other():
    load("contacts", HEADER, *ROWS[:2])
    answer("separate")
    Contact.objects.filter(city="Oslo").delete()
    load("contacts", HEADER, *ROWS[:2])
    assert "Rome" in stored(Contact, "city")


def test_discarded_rows_are_skipped_until_the_answer_is_withdrawn():
    load("contacts", HEADER, *ROWS)
    question = answer("discard").answer.question_id
    assert outcomes(load("contacts", HEADER, *ROWS)) == {"skipped": 3}
    review.withdraw(question)
    assert outcomes(load("contacts", HEADER, *ROWS)) == {"held": 3}


def test_rows_whose_links_are_in_doubt_ask_about_those_first():
    acme = CompanyFactory(name="Acme", website="a.example")
    CompanyFactory(name="Acme")
    load("contacts", "email,company,company_domain", "a@x.example,Acme,", "a@x.example,,a.example")
    assert answer("record", acme).rows == {"created": 1, "duplicate": 1}


@pytest.mark.parametrize("missing", ["create", "hold"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_subsidiary_kept_separate_from_its_parent_links_to_it(step, missing):
    lines = ("name,website,parent", *["Group,one.example,", "Brand,one.example,Group"][::step])
    load("companies", *lines, missing={"parent": missing})
    assert answer("separate").rows == {"created": 2}
    assert stored(Company, "name", "parent__name") == [("Brand", "Group"), ("Group", None)]
    assert outcomes(load("companies", *lines)) == {"unchanged": 2}


@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.parametrize("size", [1, 100])
def test_a_released_row_links_as_it_would_have_among_the_other_rows(settings, size, is_stored):
    settings.IMPORTER_CHUNK_SIZE = size
    if is_stored:
        CompanyFactory(name="Acme Corp", website="acme.example")
    load(
        "contacts",
        "email,city,company,company_domain,tags",
        "b@x.example,,Acme Corp,acme.example,",
        "a@x.example,Oslo,Acme Inc,,vip",
        "a@x.example,Rome,Acme Inc,,",
        "c@x.example,,Acme Inc,acme.example,",
        missing={"tags": "hold"},
    )
    assert answer("take", city="3").rows == {"held": 2}
    assert answer("create").rows == {"created": 1, "duplicate": 1}
    assert stored(Contact, "company") == [Company.objects.get().pk] * 3


def test_a_preview_lists_the_runs_conflicts_and_those_of_the_rows_that_it_would_hold():
    rows = ["a@x.example,Oslo,1", "a@x.example,Rome,2", "b@x.example,Oslo,1", "b@x.example,Oslo,2"]
    preview, real = (
        summarise(load("contacts", "email,city,phone", *rows, on_duplicate=["phone=last"], dry_run=dry_run))
        for dry_run in (True, False)
    )
    held = [(one["field"], bool(one["settled_by"])) for one in preview["conflicts"][:2]]
    assert (sorted(held), preview["conflicts"][2:]) == ([("city", False), ("phone", True)], real["conflicts"])
    assert [(one["name"], one["field"]) for one in real["conflicts"]] == [("b@x.example", "phone")]
    assert preview["would_ask"] == [one["title"] for one in real["asked"]]


def test_a_link_that_was_not_taken_is_passed_over_though_it_has_no_record():
    load("contacts", "email,company", "a@x.example,Acme", "a@x.example,Brio")
    answer("take", company="3")
    assert outcomes(load("contacts", "email,company,city", "a@x.example,Acme,Oslo")) == {"updated": 1}
    assert stored(Contact, "company__name") == stored(Company, "name") == ["Brio"]

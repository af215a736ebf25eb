"""Shared keys, identifying keys, and keys with several values."""

import pytest

import linking
from importer.crm.models import Company
from importer.runs.summary import summarise
from linking import Key, normalise, review
from linking.review.wording import title
from tests.importer.undo.support import answer
from tests.imports import index_is_right, link, load, outcomes, stored
from tests.orderapp.imports import Desks, DesksAndBadges, Directory, Employees
from tests.orderapp.models import Desk, Employee

pytestmark = pytest.mark.usefixtures("writer")


@pytest.mark.parametrize(
    ("key", "shared"),
    [
        (Key("sku"), False),
        (Key(email=normalise.email), False),
        (Key(site=normalise.domain, shared=False), False),
        (Key("sku", shared=True), True),
        (Key("name").otherwise(mail=normalise.email_domain), True),
        (Key(phone=normalise.chain(normalise.text, normalise.phone_in("MY"))), True),
    ],
)
def test_which_keys_are_shared(key, shared):
    assert key.shared == shared


def test_a_shared_domain_links_but_asks_before_it_turns_one_company_into_another():
    load("companies", "name,email,city", "Tern Bank,ir@group.example,Oslo")
    assert outcomes(link("Gull Leasing/group.example")) == {"created": 1}
    rows = "companies", "name,email,city", "Gull Leasing,hr@group.example,Bergen"
    assert outcomes(load(*rows)) == {"held": 1}
    answer("create")
    assert (outcomes(load(*rows)), stored(Company, "name")) == (
        {"unchanged": 1},
        ["Gull Leasing", "Tern Bank"],
    )


@pytest.mark.parametrize("chosen", [0, 1])
def test_keys_of_two_records_ask_and_no_answer_gives_one_the_others_value(chosen):
    records = Employee.objects.bulk_create([Employee(email="a@x.example"), Employee(badge="B7")])
    rows = Employees, "email,badge,name", "a@x.example,B7,Jo"
    assert outcomes(load(*rows)) == {"held": 1}
    assert title(review.open_questions().get()).endswith("has the keys of more than one employee")
    assert "is left out: another employee has" in answer("record", records[chosen]).kept[0]
    assert (stored(Employee, "email"), stored(Employee, "badge")) == (["", "a@x.example"], ["", "B7"])
    assert (Employee.objects.get(name="Jo"), outcomes(load(*rows))) == (records[chosen], {"unchanged": 1})


@pytest.mark.parametrize("size", [1, 100])
def test_two_new_records_do_not_get_one_badge(settings, size):
    settings.IMPORTER_CHUNK_SIZE = size
    assert outcomes(load(Employees, "email,badge", "a@x.example,B7", "b@x.example,B7")) == {"held": 2}
    answer("create")
    answer("create")
    assert stored(Employee, "email", "badge") == [("a@x.example", "B7"), ("b@x.example", "")]


def test_a_link_follows_the_stronger_key_and_reports_the_other():
    by_mail, _ = Employee.objects.bulk_create([Employee(email="a@x.example"), Employee(badge="B7")])
    run = load(Desks, "name,email,badge", "D1,a@x.example,B7")
    assert (Desk.objects.get().user, stored(Employee, "badge")) == (by_mail, ["", "B7"])
    assert [note["message"] for note in summarise(run)["left_out"]] == [
        "badge is left out: another employee has 'b7'"
    ]


@pytest.mark.parametrize("freed_by", ["answer", "edit", "later run"])
@pytest.mark.parametrize("resource", [Employees, DesksAndBadges])
def test_a_rerun_writes_a_value_that_was_another_records_unless_an_answer_freed_it(resource, freed_by):
    given = ("a@x.example", ""), ("b@x.example", "B7"), ("b@x.example", "")
    ann, holder, _ = (Employee.objects.create(email=email, badge=badge) for email, badge in given)
    rows = resource, "name,email,badge", "Ann,a@x.example,B7"
    freeing = Employees, "email,badge", "b@x.example,B8"
    if freed_by == "answer":
        load(*freeing)
    waiting = list(review.open_questions())
    load(*rows)
    for question in set(review.open_questions()).difference(waiting):
        review.answer(question.pk, "record", record=ann.pk)
    if freed_by == "edit":
        Employee.objects.filter(pk=holder.pk).update(badge="B8")
    else:
        if freed_by == "later run":
            load(*freeing)
        answer("record", holder)
    for _ in range(2):
        notes = [note["message"] for note in summarise(load(*rows))["left_out"]]
        assert Employee.objects.get(pk=ann.pk).badge == ("" if freed_by == "answer" else "B7")
        assert notes == (["badge 'B7' is not written: the employee has ''"] if freed_by == "answer" else [])


@pytest.mark.parametrize("step", [1, -1])
def test_either_address_in_either_column_finds_a_person(step):
    rows = (
        Employees,
        "email,other_email,name",
        *["a@x.example,b@x.example,", "b@x.example,,Jo", ",a@x.example,"][::step],
    )
    assert outcomes(load(*rows)) == {"created": 1, "duplicate": 2}
    assert outcomes(load(*rows)) == {"unchanged": 1, "duplicate": 2}
    assert outcomes(load(*rows[:2], "B@x.example,a@x.example,")) == {"unchanged": 1}
    assert stored(Employee, "email", "other_email", "name") == [("a@x.example", "b@x.example", "Jo")]
    assert (linking.resolve(Employee, email="b@x.example").name, index_is_right()) == ("Jo", True)


def test_two_addresses_of_two_people_ask():
    Employee.objects.bulk_create([Employee(email="a@x.example"), Employee(other_email="b@x.example")])
    assert outcomes(load(Employees, "email,other_email", "a@x.example,b@x.example")) == {"held": 1}


@pytest.mark.parametrize(("badge", "outcome"), [("1", "updated"), ("", "updated"), ("2", "held")])
def test_a_row_with_a_former_address_asks_if_another_key_disagrees(db, badge, outcome):
    for email in ("head@x.example", "ann@x.example"):
        load(Directory, "no,email,name", f"1,{email},Ann")
    Employee.objects.update(badge="1")
    run = load(Employees, "email,badge,name", f"head@x.example,{badge},Zed")
    assert outcomes(run) == {outcome: 1}


def test_rows_of_one_id_conflict_if_one_has_the_stored_address_and_one_another(db):
    load(Directory, "no,email", "1,a@x.example")
    assert outcomes(load(Directory, "no,email", "1,a@x.example", "1,b@x.example")) == {"held": 2}
    assert title(review.open_questions().get()) == "The rows for “a@x.example / 1” disagree on email"


def test_an_answer_about_a_link_does_not_let_a_row_overwrite_that_record(db):
    ann = Employee.objects.create(email="a@x.example", name="Ann")
    load(Desks, "name,email", "d,z@x.example", missing={"user": "hold"})
    answer("record", ann)
    assert outcomes(load(Employees, "email,name", "z@x.example,Zed")) == {"held": 1}
    answer("create")
    assert stored(Employee, "email", "name") == [("a@x.example", "Ann"), ("z@x.example", "Zed")]

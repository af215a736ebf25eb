"""An answer that is withdrawn or changed after later runs of its feed."""

import pytest

from importer.crm.models import Company, Contact
from importer.undo import undo_import
from linking import review
from linking.models import Binding
from tests.factories import ContactFactory
from tests.importer.undo.support import answer
from tests.imports import load, outcomes, stored

FEED = {"feed": "crm", "id": "no"}
ROWS = ("companies", "no,name,city", "1,Acme,Oslo")


@pytest.fixture
def acmes():
    return [Company.objects.create(name="Acme", address=address) for address in "AB"]


@pytest.mark.parametrize("undoes_first", [False, True])
@pytest.mark.parametrize("options", [{}, {"blank": "clear"}], ids=["same options", "other options"])
def test_a_withdrawn_answer_does_not_outlive_the_undo(acmes, options, undoes_first):
    first = load(*ROWS, **FEED)
    question = answer("record", acmes[0]).answer.question_id
    load(*ROWS, **FEED, **options)
    steps = [lambda: review.withdraw(question), lambda: undo_import(first)]
    for step in reversed(steps) if undoes_first else steps:
        step()
    assert (outcomes(load(*ROWS, **FEED)), stored(Company, "city")) == ({"held": 1}, ["", ""])


@pytest.mark.parametrize("action", ["record", "create"])
def test_an_id_whose_answer_is_withdrawn_is_asked_about_again(acmes, action):
    load(*ROWS, **FEED)
    review.withdraw(answer(action, acmes[0]).answer.question_id)
    assert outcomes(load("companies", "no,name,city", "1,Acme,Rome", **FEED)) == {"held": 1}
    assert stored(Company, "city")[-1] == "Oslo"


def test_a_changed_answer_about_a_link_is_written_although_a_later_run_has_repeated_it(acmes):
    ContactFactory(email="a@x.example", company=None)
    load("contacts", "no,email,city,company", "1,a@x.example,,Acme", **FEED)
    question = answer("record", acmes[0]).answer.question_id
    load("contacts", "no,email,city,company", "1,a@x.example,Oslo,Acme", **FEED)
    review.reopen(question)
    answer("record", acmes[1])
    assert stored(Contact, "city", "company") == [("Oslo", acmes[1].pk)]


def test_a_rerun_gives_no_id_to_a_record_that_an_answer_has_kept_separate():
    rows = ["4,Acme,c.example,Oslo", "4,,a.example,", "2,Tern,a.example,Bern", "2,Acme,c.example,Rome"]
    file, options = ("companies", "no,name,website,city", *rows), FEED | {"on_existing": "skip"}
    first = load(*file, **options)
    for question in review.open_questions().order_by("values__@crm"):
        review.answer(question.pk, "separate")
    again = load(*file, **options)
    assert not Binding.objects.filter(cause=again.cause).exists()
    assert (undo_import(first).kept, Company.objects.count()) == ([], 0)

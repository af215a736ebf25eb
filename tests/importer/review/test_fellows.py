"""An answer reaches other rows than its own only as far as their links' conflicts need it."""

import pytest

from importer.crm.models import Company, Contact
from importer.models import HeldRow, Release, Run
from linking import review
from tests.importer.pipeline.test_disputes import Filling, choose, seats
from tests.importer.undo.support import answer
from tests.imports import load, outcomes, stored
from tests.orderapp.imports import HEADER, Lines
from tests.orderapp.models import Article, Buyer, Sale

pytestmark = pytest.mark.django_db


def twice(model, **values):
    return model.objects.bulk_create(model(**values) for _ in range(2))[0]


@pytest.fixture
def twin():
    return twice(Contact, email="twin@x.example")


def own_question():
    return review.open_questions().get(entity="crm.contact").pk


def test_a_shared_doubt_does_not_make_each_answer_plan_all_rows(twin):
    twice(Company, website="acme.example")
    seats(Filling, "jo Oslo", "twin Rome")
    other = HeldRow.objects.get(number=2)
    choose(twin)
    assert HeldRow.objects.get(number=2) == other


def test_a_row_that_is_held_again_still_waits_for_the_doubt_about_its_disputed_link():
    buyer, article = twice(Buyer, code="C1"), twice(Article, sku="K2")
    twice(Sale, number="2", day="2026-01-01", buyer=Buyer.objects.create(code="C0"))
    load(Lines, HEADER, "1,2026-01-01,C1,Al,,,K1,,,,1", "2,2026-01-01,C1,Bo,,,K2,,,,1")
    choose(article)
    choose(buyer)
    assert list(review.open_questions().get(kind="conflict").detail["fields"]) == ["name"]


def test_rows_that_stay_held_for_other_questions_are_not_counted_as_an_answers(twin):
    run = seats(Filling, "jo Oslo", "al Bern", "twin Rome")
    assert review.answer(own_question(), "record", record=twin.pk).rows == {"held": 1}
    run.refresh_from_db()
    assert outcomes(run) == {"held": 3}


def test_a_discard_needs_no_resource(twin):
    seats(Filling, "jo Oslo", "twin Rome")
    Run.objects.update(resource="gone.Resource")
    assert review.answer(own_question(), "discard").rows == {"skipped": 1}


def test_a_discard_that_is_changed_and_given_again_skips_only_its_own_rows(twin):
    run = seats(Filling, "jo Oslo", "twin Rome")
    review.answer(asked := own_question(), "discard")
    review.reopen(asked)
    review.answer(asked, "discard")
    run.refresh_from_db()
    assert run.skipped == 1


def test_changing_an_answer_of_an_earlier_version_closes_the_questions_that_it_raised(twin):
    twice(Company, website="acme.example")
    seats(Filling, "twin Rome")
    asked = choose(twin)
    for release in Release.objects.all():
        del release.data["asked"], release.data["rows"][0]["conflicts"]
        release.save()
    review.reopen(asked)
    assert list(review.open_questions().values_list("pk", flat=True)) == [asked]


def test_a_choice_among_plain_values_is_heeded_without_the_other_rows(twin):
    pair = twice(Contact, email="pair@x.example")
    seats(Filling, "twin Oslo", "pair Rome")
    review.answer(review.open_questions().get(kind="conflict").pk, "take", takes={"city": "3"})
    other = HeldRow.objects.get(number=3)
    answer("record", twin)
    assert (HeldRow.objects.get(), stored(Company, "city")) == (other, ["Rome"])
    answer("record", pair)
    assert stored(Company, "city") == ["Rome"]


def test_a_choice_is_heeded_by_a_row_that_lacks_a_required_value():
    article = twice(Article, sku="K1")
    twice(Article, sku="K2")
    load(Lines, HEADER, "1,,C1,,,,K1,,,,1", "1,2026-01-01,C1,,,,K2,,,,1", "1,2026-01-02,C1,,,,K2,,,,2")
    review.answer(
        review.open_questions().get(kind="conflict", entity="orderapp.sale").pk, "take", takes={"day": "4"}
    )
    answer("record", article)
    assert stored(Sale, "day__day") == [2]

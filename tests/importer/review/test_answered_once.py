"""What one answer has decided stays so, whatever is answered or changed after it."""

from datetime import timedelta

import pytest
from django.utils import timezone

from importer.crm.models import Company, Contact, Tag
from importer.models import RowTrace
from importer.pruning import prune_imports
from importer.undo import undo_import
from linking import review
from tests.importer.pipeline.test_disputes import Filling, choose
from tests.importer.review.test_fellows import twice
from tests.imports import load, outcomes, stored
from tests.orderapp.imports import HEADER, Lines
from tests.orderapp.models import Article, Buyer, Sale

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True, params=[1, 100])
def chunk_size(request, settings):
    settings.IMPORTER_CHUNK_SIZE = request.param


def about(model, action, **takes):
    question = review.open_questions().get(entity=model._meta.label_lower)
    return review.answer(question.pk, action, takes=takes).answer.question_id


def offered(model):
    fields = review.open_questions().get(entity=model._meta.label_lower).detail["fields"]
    return {name: [side["value"] for side in sides] for name, sides in fields.items()}


def assert_is_settled(*file):
    run = load(*file)
    assert (run.created, run.updated, run.held, review.open_questions().count()) == (0, 0, 0, 0)


def test_a_link_that_is_to_be_created_outlasts_a_change_of_the_answer_that_let_it():
    acme = twice(Company, name="Acme")
    load(*(file := ("contacts", "email,company,tags", "jo@x.example,Acme,vip")), missing={"tags": "hold"})
    about(Tag, "create")
    review.reopen(choose(acme))
    assert Tag.objects.count() == 0
    choose(acme)
    assert stored(Contact, "company", "tags__name") == [(acme.pk, "vip")]
    assert_is_settled(*file)


def test_so_does_a_row_that_is_to_be_created():
    acme = twice(Company, name="Acme")
    twice(Contact, email="twin@x.example")
    load(*(file := ("contacts", "email,company", "twin@x.example,Acme")))
    about(Contact, "create")
    review.reopen(choose(acme))
    assert Contact.objects.count() == 2
    choose(acme)
    assert stored(Contact, "company") == [acme.pk, None, None]
    assert_is_settled(*file)


def test_a_create_still_leads_to_a_record_that_the_changed_answer_has_not_made():
    twice(Company, name="Acme")
    twin = twice(Contact, email="twin@x.example")
    load("contacts", "email,company", "twin@x.example,Acme", "jo@x.example,Acme")
    about(Company, "create")
    review.reopen(choose(twin))
    choose(twin)
    assert stored(Contact, "company") == [stored(Company, "pk")[2]] * 2 + [None]


@pytest.mark.parametrize("step", [1, -1])
def test_a_passed_over_link_is_asked_about_if_the_chosen_ones_row_is_discarded(step):
    article, _ = twice(Article, sku="K1"), twice(Article, sku="K2")
    load(*(file := (Lines, HEADER, "1,2026-01-01,C1,,,,K1,,,,1", "1,2026-01-02,C2,,,,K2,,,,1")))
    second = review.open_questions().get(values__sku="K2").pk
    for give in (lambda: review.answer(second, "discard"), lambda: about(Sale, "take", day="3", buyer="3"))[
        ::step
    ]:
        give()
    choose(article)
    assert (offered(Sale), Sale.objects.count()) == ({"buyer": ["C1"]}, 0)
    about(Sale, "take", buyer="2")
    assert stored(Sale, "day__day", "buyer__code") == [(2, "C1")]
    assert_is_settled(*file)


def test_a_link_that_is_separated_asks_only_which_one_its_parent_has():
    run = load(*(file := (Lines, HEADER, "1,2026-01-01,C1,Al,,,K1,,,,1", "1,2026-01-02,C1,Bo,,,K2,,,,1")))
    about(Sale, "take", day="3")
    about(Buyer, "separate")
    assert list(offered(Sale)) == ["buyer"]
    about(Sale, "take", buyer="2")
    assert stored(Sale, "day__day", "buyer__name") == [(2, "Al")]
    assert_is_settled(*file)
    undo_import(run)
    assert outcomes(load(*file)) == {"created": 2}
    assert stored(Sale, "day__day", "buyer__name") == [(2, "Al")]


def test_nor_is_a_choice_among_a_records_own_rows_asked_again():
    rows = "jo@x.example,Jo,acme.example,Oslo", "jo@x.example,Joe,acme.example,Rome"
    load(*(file := (Filling, "email,first_name,company,seat", *rows)))
    about(Contact, "take", first_name="3")
    about(Company, "separate")
    assert list(offered(Contact)) == ["company"]
    about(Contact, "take", company="2")
    assert stored(Contact, "first_name", "company__city") == [("Joe", "Oslo")]
    assert_is_settled(*file)


def test_separating_a_link_that_was_passed_over_asks_nothing():
    article = twice(Article, sku="K1")
    rows = (f"1,2026-01-01,{buyer},,,K1,,,,1" for buyer in ("C1,Al", "C1,Bo", "C2,"))
    load(*(file := (Lines, HEADER, *rows)))
    about(Sale, "take", buyer="4")
    about(Buyer, "separate")
    choose(article)
    assert stored(Sale, "buyer__code") == ["C2"]
    assert_is_settled(*file)


def test_the_last_answer_is_still_planned_with_the_rest_of_its_file_once_it_is_changed():
    acme = twice(Company, name="Acme")
    Company.objects.filter(pk=acme.pk).update(website="acme.example")
    load("companies", "name,website,city", "Acme,,Oslo", "Acme,acme.example,Rome", on_duplicate="last")
    review.reopen(choose(acme))
    choose(acme)
    assert stored(Company, "city") == ["", "Rome"]
    prune_imports(timezone.now() + timedelta(days=1))
    assert not RowTrace.objects.exists()

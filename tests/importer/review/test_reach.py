"""An answer settles what was asked, and disturbs no row that was never in doubt."""

import pytest

from importer.crm.models import Company, Contact
from linking import review
from tests.factories import CompanyFactory, ContactFactory, TagFactory
from tests.importer.undo.support import answer
from tests.imports import crm_state, link, load, outcomes, stored


@pytest.fixture
def kopis():
    return [
        CompanyFactory(name="Kopi", website=site, city=city)
        for site, city in (("a.example", "Ipoh"), ("b.example", "Muar"))
    ]


@pytest.mark.parametrize("chunk_size", [1, 100])
@pytest.mark.parametrize("action", ["record", "create"])
def test_a_link_to_another_candidate_stays(kopis, action, chunk_size, settings):
    settings.IMPORTER_CHUNK_SIZE = chunk_size
    ContactFactory(email="c1@mail.example", company=kopis[1])
    ContactFactory(email="c2@mail.example", company=CompanyFactory(name="Tern"))
    assert outcomes(link("Kopi/", "Kopi/")) == {"held": 1, "unchanged": 1}
    answer(action, *kopis[: action == "record"])
    named = Contact.objects.get(email="c0@mail.example").company_id
    assert outcomes(link("Kopi/", "Kopi/", "Kopi/")) == {"unchanged": 2, "updated": 1}
    assert [pk for _, pk in stored(Contact, "email", "company")] == [named, kopis[1].pk, named]


def test_two_rows_that_both_mean_the_present_link_do_not_disagree(kopis):
    ContactFactory(email="a@x.example", company=kopis[1])
    link("Kopi/")
    answer("record", kopis[0])
    run = load("contacts", "email,company,company_domain", "a@x.example,Kopi,", "a@x.example,,b.example")
    assert outcomes(run) == {"unchanged": 1, "duplicate": 1}


def test_a_to_many_link_to_another_candidate_gets_no_second_one():
    first, second = TagFactory.create_batch(2, name="vip")
    ContactFactory(email="b@x.example").tags.add(second)
    lines = ("contacts", "email,tags", "a@x.example,vip", "b@x.example,vip")
    load(*lines)
    answer("record", first)
    assert outcomes(load(*lines)) == {"unchanged": 2}


@pytest.mark.parametrize("question", [("contacts", "company", "Kopi"), ("companies", "name,phone", "Kopi,5")])
def test_a_row_that_equals_another_candidate_stays_unchanged(kopis, question):
    load(*question)
    answer("record", kopis[0])
    before = crm_state()
    assert outcomes(load("companies", "name,city", "Kopi,Muar")) == {"unchanged": 1}
    assert crm_state() == before


def test_a_keyless_copy_that_links_to_another_candidate_is_not_doubled(kopis):
    ContactFactory(email="", first_name="Al", last_name="", phone="", city="", company=kopis[1])
    link("Kopi/")
    answer("record", kopis[0])
    assert outcomes(load("contacts", "first_name,company", "Al,Kopi")) == {"unchanged": 1}


def test_an_answer_about_a_link_says_nothing_of_a_row_of_that_name(kopis):
    link("Kopi/")
    answer("record", kopis[0])
    assert outcomes(load("companies", "name,phone", "Kopi,555")) == {"held": 1}
    answer("record", kopis[1])
    assert stored(Company, "city", "phone") == [("Ipoh", ""), ("Muar", "555")]


def test_an_answer_about_a_missing_link_does_not_rename_its_record():
    stone = CompanyFactory(name="Stone Co")
    link("Stone/", missing={"company": "hold"})
    answer("record", stone)
    assert outcomes(load("companies", "name", "Stone")) == {"held": 1}


@pytest.mark.parametrize("link_first", [True, False])
def test_a_link_and_a_row_of_one_name_are_asked_about_apart(kopis, link_first):
    steps = [lambda: link("Kopi/"), lambda: load("companies", "name,city", "Kopi,Kluang")]
    for step in steps if link_first else reversed(steps):
        step()
    assert [answer("record", kopis[0]).rows.total() for _ in steps] == [1, 1]
    assert (stored(Company, "city"), review.open_questions().count()) == (["Kluang", "Muar"], 0)


def test_skip_does_not_drop_held_rows_for_a_record_that_their_own_run_created():
    lines = ("name,city,parent", "Beta,,Acme", "Acme,Ipoh,", "Acme,Muar,")
    assert outcomes(load("companies", *lines, on_existing="skip")) == {"created": 1, "held": 2}
    assert review.answer(review.open_questions().get().pk, "take", takes={"city": "3"}).rows == {
        "updated": 1,
        "duplicate": 1,
    }
    assert stored(Company, "name", "city") == [("Acme", "Ipoh"), ("Beta", "")]


def test_skip_still_spares_a_record_that_another_made_meanwhile():
    load("companies", "name,city", "Acme,Ipoh", "Acme,Muar", on_existing="skip")
    load("companies", "name", "Acme")
    assert review.answer(review.open_questions().get().pk, "take", takes={"city": "2"}).rows == {"skipped": 2}


@pytest.mark.parametrize("action", ["record", "create"])
def test_values_that_were_taken_outlast_a_further_question_about_overwriting(action):
    beta = CompanyFactory(name="Beta", city="Ipoh")
    lines = ("companies", "name,website,city", "Gam,a.example,Muar", "Beta,a.example,Ipoh")
    load(*lines)
    assert answer("take", city="2", name="3").rows == {"held": 2}
    answer(action, beta if action == "record" else None)
    wanted = [("Beta", "Muar")] if action == "record" else [("Beta", "Ipoh"), ("Beta", "Muar")]
    assert (stored(Company, "name", "city"), review.open_questions().count()) == (wanted, 0)
    before = crm_state()
    assert (load(*lines).held, crm_state()) == (0, before)

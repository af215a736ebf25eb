"""Questions about a match in doubt, and about a missing link."""

import pytest

from importer.crm.models import Company, Contact, Tag
from importer.models import HeldRow
from linking import review
from linking.errors import Refused
from linking.merging import unmerge
from linking.models import Answer
from tests.factories import CompanyFactory, ContactFactory, TagFactory
from tests.importer.undo.support import answer, merge
from tests.imports import crm_state, link, load, outcomes, stored
from tests.oddapp.models import Book
from tests.oddapp.resources import BookResource
from tests.undoapp.imports import Teachers
from tests.undoapp.models import Teacher

HOLD = {"company": "hold"}


@pytest.fixture
def acmes():
    return CompanyFactory.create_batch(3, name="Acme")


def later(reference="Acme", **options):
    """What becomes of a contact that no file had before."""
    email = f"later{Contact.objects.count()}.{HeldRow.objects.count()}@x.example"
    run = load("contacts", "email,company", f"{email},{reference}", **options)
    return "held" if run.held else Contact.objects.get(email=email).company


def test_asked_once_and_never_answered_by_a_rerun(acmes):
    runs = [link("Acme/", " ACME/") for _ in range(2)]
    [question] = review.open_questions()
    assert (review.count_rows([question]), stored(Contact, "pk")) == ({question.pk: 2}, [])
    done = review.answer(question.pk, "record", record=acmes[1].pk, by="mei")
    assert (done.rows, done.answer.answered_by) == ({"created": 2}, "mei")
    assert done.answer.answered_at > question.asked_at
    for run in runs:
        run.refresh_from_db()
    assert list(map(outcomes, runs)) == [{"unchanged": 2}, {"created": 2}]
    assert (later("acme"), HeldRow.objects.count()) == (acmes[1], 0)


def test_a_rerun_stays_held_when_its_file_would_now_settle_it():
    CompanyFactory(name="Acme")
    link("Acme/a.example", "Acme/b.example")
    assert outcomes(link("Acme/a.example")) == {"held": 1}


def test_create_makes_one_record_for_all_rows_and_later_files(acmes):
    link("Acme/", "Acme/")
    load("contacts", "email,company", "other@x.example,Acme")
    answer("create")
    new = Company.objects.latest("pk")
    assert (later(), Company.objects.count(), stored(Contact, "company")) == (new, 4, [new.pk] * 4)


def test_a_record_that_was_no_candidate_can_be_named(acmes):
    link("Acme/")
    other = CompanyFactory(name="Acme Holdings")
    answer("record", other)
    assert (later(), stored(Company, "name")[-1]) == (other, "Acme Holdings")


def test_contested_references_are_answered_one_by_one():
    acme = CompanyFactory(name="Acme")
    link("Acme/a.example", "Acme/b.example")
    answer("record", acme)
    if review.open_questions().exists():
        answer("create")
    assert stored(Contact, "email", "company__website") == [
        ("c0@mail.example", "a.example"),
        ("c1@mail.example", "b.example"),
    ]


def test_discarded_rows_stay_out_and_other_rows_ask_again(acmes):
    run = link("Acme/")
    assert answer("discard").rows == {"skipped": 1}
    run.refresh_from_db()
    assert (outcomes(run), run.notes.get().kind) == ({"skipped": 1}, "discarded")
    assert (outcomes(link("Acme/")), later()) == ({"skipped": 1}, "held")


@pytest.mark.parametrize("action", ["record", "create", "discard"])
def test_a_withdrawn_answer_is_asked_again_and_its_rows_stay(acmes, action):
    link("Acme/")
    question = answer(action, acmes[0]).answer.question_id
    before = crm_state()
    review.withdraw(question, by="mei")
    assert (later(), crm_state(), Answer.objects.get().withdrawn_by) == ("held", before, "mei")
    with pytest.raises(Refused, match="no remembered answer"):
        review.withdraw(question)


@pytest.mark.parametrize("action", ["record", "create"])
def test_an_answer_lapses_with_its_record(acmes, action):
    link("Acme/")
    Company.objects.filter(pk=answer(action, acmes[0]).answer.record).delete()
    assert later() == "held"


@pytest.mark.parametrize("action", ["record", "create"])
def test_an_answer_lapses_when_a_new_candidate_appears(acmes, action):
    link("Acme/")
    answer(action, acmes[0])
    newcomer = CompanyFactory(name="Acme")
    assert (later(), outcomes(link("Acme/"))) == ("held", {"unchanged": 1})
    answer("record", newcomer)
    assert later() == newcomer


def test_an_answer_follows_merges_and_unmerges(acmes):
    link("Acme/")
    answer("record", acmes[0])
    done = merge(acmes[1], acmes[0])
    assert later() == acmes[1]
    unmerge(done)
    assert later() == acmes[0]


def test_merges_settle_a_question_once_one_record_is_left(acmes):
    link("Acme/")
    merge(acmes[0], acmes[1])
    assert review.open_questions().get().candidates == [str(acmes[0].pk), str(acmes[2].pk)]
    merge(acmes[2], acmes[0])
    assert (stored(Contact, "company"), review.open_questions().count()) == ([acmes[2].pk], 0)


@pytest.mark.parametrize("left", [0, 1])
def test_deletions_settle_a_question(acmes, left):
    link("Acme/")
    Company.objects.filter(pk__in=[acme.pk for acme in acmes[left:]]).delete()
    assert review.sweep().rows == {"created": 1}
    assert stored(Contact, "company") == stored(Company, "pk")


def test_answering_what_a_deletion_has_just_settled_still_counts(acmes):
    link("Acme/")
    Company.objects.exclude(pk=acmes[0].pk).delete()
    answer("create")
    assert Contact.objects.get().company == Company.objects.exclude(pk=acmes[0].pk).get()


@pytest.mark.parametrize(
    "arrive",
    [lambda: load("companies", "name", "Acme"), lambda: (CompanyFactory(name="Acme"), review.sweep())],
)
def test_the_missing_record_arrives(arrive):
    link("Acme/", missing=HOLD)
    assert review.open_questions().get().kind == "missing"
    arrive()
    assert (stored(Contact, "company__name"), review.open_questions().count()) == (["Acme"], 0)


def test_two_missing_records_arrive_and_it_asks_which():
    link("Acme/", missing=HOLD)
    CompanyFactory.create_batch(2, name="Acme")
    review.sweep()
    assert (review.open_questions().get().kind, HeldRow.objects.count()) == ("ambiguous", 1)


def test_a_missing_link_is_created_with_all_that_its_rows_say():
    link("Acme/", "Acme/acme.example", missing=HOLD)
    answer("create")
    assert stored(Contact, "company__name", "company__website") == [("Acme", "acme.example")] * 2
    assert (Company.objects.count(), review.open_questions().count()) == (1, 0)


def test_a_misspelt_link_is_remembered():
    acme = CompanyFactory(name="Acme")
    link("Amce/", missing=HOLD)
    answer("record", acme)
    assert (later("amce"), later("Amce", missing=HOLD), stored(Company, "name")) == (acme, acme, ["Acme"])


@pytest.mark.parametrize("order", [1, -1])
def test_a_row_waits_for_all_of_its_questions(acmes, order):
    tags = TagFactory.create_batch(2, name="vip")
    run = load("contacts", "email,company,tags", "a@x.example,Acme,vip")
    choices = {"crm.company": acmes[1], "crm.tag": tags[1]}
    done = [
        review.answer(q.pk, "record", record=choices[q.entity].pk).rows
        for q in list(review.open_questions())[::order]
    ]
    run.refresh_from_db()
    assert (done, outcomes(run)) == ([{"held": 1}, {"created": 1}], {"created": 1})
    assert stored(Contact, "company", "tags") == [(acmes[1].pk, tags[1].pk)]


def test_create_is_kept_for_a_row_that_waits_for_another_question(acmes):
    TagFactory.create_batch(2, name="vip")
    load("contacts", "email,company,tags", "a@x.example,Acme,vip")
    answer("create")
    answer("create")
    assert stored(Contact, "company", "tags") == [
        (Company.objects.latest("pk").pk, Tag.objects.latest("pk").pk)
    ]
    assert (Company.objects.count(), Tag.objects.count()) == (4, 3)


def test_discarding_a_row_takes_its_other_questions_along(acmes):
    TagFactory.create_batch(2, name="vip")
    load("contacts", "email,company,tags", "a@x.example,Acme,vip")
    answer("discard")
    assert (review.open_questions().count(), HeldRow.objects.count()) == (0, 0)


def test_keyless_rows_are_released_once_each(acmes):
    rows = ("contacts", "first_name,company", "Al,Acme", "Al,Acme", "Bo,Acme")
    load(*rows)
    load(*rows)
    assert answer("record", acmes[0]).rows == {"created": 3}
    assert (outcomes(load(*rows)), stored(Contact, "first_name")) == ({"unchanged": 3}, ["Al", "Al", "Bo"])


def test_a_rows_own_record_in_doubt():
    twins = [ContactFactory(email="a@x.example", city=city) for city in ("Oslo", "Rome")]
    load("contacts", "email,city", "a@x.example,Lima")
    answer("record", twins[1])
    assert outcomes(load("contacts", "email,phone", "a@x.example,1")) == {"held": 1}
    assert stored(Contact, "city", "phone") == [("Lima", ""), ("Oslo", "")]


def test_a_weak_key_overwrites_once_a_person_says_so():
    kopi = CompanyFactory(name="Kopi", city="Ipoh")
    assert outcomes(load("companies", "name,city", "Kopi,Penang")) == {"held": 1}
    assert answer("record", kopi).rows == {"updated": 1}
    assert outcomes(load("companies", "name,city", "Kopi,Melaka")) == {"updated": 1}


def test_a_weak_keys_row_becomes_a_record_of_its_own():
    CompanyFactory(name="Kopi", city="Ipoh")
    for _ in range(2):
        load("companies", "name,city", "Kopi,Penang")
    assert answer("create").rows == {"created": 1}
    assert outcomes(load("companies", "name,city", "Kopi,Penang", "Kopi,Ipoh")) == {"unchanged": 2}
    assert stored(Company, "city") == ["Ipoh", "Penang"]


def test_each_scope_has_its_own_questions_and_answers():
    north, south = (
        [Teacher.objects.create(school=s, name="Al") for _ in range(2)] for s in ("north", "south")
    )
    for school in ("north", "south"):
        load(Teachers, "name,subject", f"Al,{school} art", scope=school)
    with pytest.raises(Refused, match="in this scope"):
        answer("record", south[0])
    answer("record", north[0])
    assert outcomes(load(Teachers, "name,subject", "Al,law", scope="south")) == {"held": 1}
    assert stored(Teacher, "school", "subject") == [
        ("north", ""),
        ("north", "north art"),
        ("south", ""),
        ("south", ""),
    ]


def test_a_hidden_record_is_neither_revived_nor_linked():
    hidden = Teacher.objects.create(school="north", name="Al")
    hidden.delete()
    load(Teachers, "name,subject", "Al,art", scope="north")
    with pytest.raises(Refused, match="hidden"):
        answer("record", hidden)
    answer("create")
    assert (Teacher.objects.get().subject, stored(Teacher, "subject")) == ("art", ["", "art"])


def test_a_record_that_cannot_be_created_leaves_its_question_open():
    first, _ = Book.objects.bulk_create([Book(isbn="1", barcode="b"), Book(isbn="1")])
    load(BookResource, "isbn,barcode,title", "1,b,Emma")
    with pytest.raises(Refused, match=r"stays open. rows.csv, row 2: rejected. barcode: .* unique"):
        answer("create")
    assert (Answer.objects.count(), answer("record", first).rows) == (0, {"updated": 1})


def test_wrong_answers_change_nothing(acmes):
    link("Acme/")
    question, gone, loser = review.open_questions().get().pk, CompanyFactory().pk, CompanyFactory()
    Company.objects.filter(pk=gone).delete()
    merge(CompanyFactory(), loser)

    def refused(message, *given, **more):
        before = crm_state(), list(HeldRow.objects.values()), Answer.objects.count()
        with pytest.raises(Refused, match=message):
            review.answer(*given, **more)
        assert (crm_state(), list(HeldRow.objects.values()), Answer.objects.count()) == before

    refused("There is no question 0", 0, "create")
    refused("takes: record, create, discard", question, "separate")
    refused(f"There is no company {gone}", question, "record", record=gone)
    refused("has been merged", question, "record", record=loser.pk)
    refused("no id of a company", question, "record", record="x")
    refused("no id of a company", question, "record", record=10**30)
    answer("record", acmes[0])
    refused("answered already", question, "record", record=acmes[1].pk)


def test_a_held_row_that_is_itself_a_candidate_does_not_undo_the_answer():
    head = CompanyFactory(name="Acme", website="acme.example")
    lines = ("name,website,parent", "Acme,branch.example,Acme")
    assert outcomes(load("companies", *lines)) == {"held": 1}
    assert answer("record", head).rows == {"created": 1}
    assert Company.objects.get(website="branch.example").parent == head
    assert outcomes(load("companies", *lines)) == {"unchanged": 1}
    assert not review.open_questions().exists()


def test_a_row_in_doubt_follows_an_equal_row_that_another_file_stores(db):
    acme, _ = CompanyFactory(name="Acme", website=""), CompanyFactory(name="Brio", website="")
    first = load("companies", "name,website", "Acme,c.example", "Brio,c.example")
    assert outcomes(first) == {"held": 2}
    assert outcomes(load("companies", "website,name", "c.example,Acme")) == {"updated": 1}
    first.refresh_from_db()
    assert outcomes(first) == {"unchanged": 1, "held": 1}
    assert [question.values["name"] for question in review.open_questions()] == ["Brio"]
    assert Company.objects.get(website="c.example") == acme

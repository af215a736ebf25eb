"""Released rows, against what has happened since they were held."""

import pytest

from importer.crm.models import Company, Contact
from importer.models import HeldRow, Run
from importer.runs.summary import summarise
from importer.runs.wording import as_text
from linking import review
from linking.errors import Refused
from tests.factories import CompanyFactory, ContactFactory
from tests.importer.undo.support import answer, command, merge
from tests.imports import link, load, outcomes, stored

HEADER = "email,city,phone,company"


@pytest.fixture
def acme():
    return CompanyFactory.create_batch(2, name="Acme")[0]


@pytest.fixture(params=["stored", "new"])
def _contact(request):
    if request.param == "stored":
        ContactFactory(email="a@x.example", city="Bern", phone="0")


def test_they_have_the_options_of_their_run(acme):
    ContactFactory(email="a@x.example", city="Bern")
    load(
        "contacts",
        "Mail,city,phone,company",
        "a@x.example,Oslo,-,Acme",
        on_existing="fill",
        empty=["-"],
        map={"Mail": "email"},
    )
    answer("record", acme)
    assert stored(Contact, "city", "phone", "company") == [("Bern", "", acme.pk)]


@pytest.mark.usefixtures("_contact")
def test_a_later_row_wins_and_the_rest_is_written(acme):
    run = load("contacts", HEADER, "a@x.example,Oslo,1,Acme")
    load("contacts", "email,city", "a@x.example,Bern")
    assert answer("record", acme).kept == [
        "rows.csv, row 2: city was set since the row was held, and keeps its value."
    ]
    assert (stored(Contact, "city", "phone", "company"), run.notes.get().kind) == (
        [("Bern", "1", acme.pk)],
        "kept",
    )


@pytest.mark.usefixtures("_contact")
def test_an_edit_wins(acme):
    load("contacts", HEADER, "a@x.example,Oslo,1,Acme")
    Contact.objects.update_or_create(email="a@x.example", defaults={"city": "Rome"})
    answer("record", acme)
    assert stored(Contact, "city", "phone") == [("Rome", "1")]


@pytest.mark.usefixtures("_contact")
@pytest.mark.parametrize(("cell", "tags", "kept"), [("new", ["new", "old"], 0), ("", [None], 1)])
def test_tags_are_added_unless_a_later_row_has_cleared_them(acme, cell, tags, kept):
    load("contacts", "email,company,tags", "a@x.example,Acme,old")
    load("contacts", "email,tags", f"a@x.example,{cell}", blank="clear")
    assert (len(answer("record", acme).kept), stored(Contact, "tags__name")) == (kept, tags)


def test_a_field_that_was_cleared_stays_blank(acme):
    ContactFactory(email="a@x.example", city="Bern")
    load("contacts", HEADER, "a@x.example,Oslo,1,Acme")
    Contact.objects.update(city="")
    answer("record", acme)
    assert stored(Contact, "city", "phone") == [("", "1")]


@pytest.mark.usefixtures("_contact")
@pytest.mark.parametrize("order", [1, -1])
def test_the_later_of_two_held_rows_wins_in_either_order(acme, order):
    brio, _ = CompanyFactory.create_batch(2, name="Brio")
    load("contacts", HEADER, "a@x.example,Oslo,1,Acme")
    load("contacts", HEADER, "a@x.example,Rome,,Brio")
    for question, record in list(zip(review.open_questions().order_by("pk"), (acme, brio), strict=True))[
        ::order
    ]:
        review.answer(question.pk, "record", record=record.pk)
    assert stored(Contact, "city", "phone", "company") == [("Rome", "1", brio.pk)]


@pytest.mark.usefixtures("_contact")
def test_the_later_of_two_rows_for_one_question_wins(acme):
    for city in ("Oslo", "Rome", "Lima"):
        load("contacts", HEADER, f"a@x.example,{city},,Acme")
    answer("record", acme)
    assert stored(Contact, "city") == ["Lima"]


@pytest.mark.parametrize("order", ["pk", "-pk"])
def test_the_later_of_two_rows_wins_on_a_record_that_was_in_doubt(order):
    twins = ContactFactory.create_batch(2, email="a@x.example")
    for city in ("Oslo", "Rome"):
        load("contacts", "email,city", f"a@x.example,{city}")
    for question in review.open_questions().order_by(order):
        review.answer(question.pk, "record", record=twins[0].pk)
    assert stored(Contact, "city") == ["", "Rome"]


@pytest.mark.parametrize("options", [{}, {"feed": "crm"}], ids=["file", "feed"])
class TestAfterACorrectedFile:
    @pytest.mark.parametrize(("action", "takes"), [("take", {"city": "3"}), ("separate", {})])
    def test_the_answer_to_a_conflict_changes_nothing(self, options, action, takes):
        load("contacts", "email,city", "a@x.example,Oslo", "a@x.example,Rome", **options)
        load("contacts", "email,city", "a@x.example,Bern", **options)
        [kept] = answer(action, **takes).kept
        assert "city was set since the row was held" in kept
        assert (stored(Contact, "city"), review.open_questions().count()) == (["Bern"], 0)

    def test_rows_that_say_more_than_it_are_still_kept_separate(self, options):
        load("contacts", "email,city,phone", "a@x.example,Oslo,", "a@x.example,Rome,2", **options)
        load("contacts", "email,city", "a@x.example,Oslo", **options)
        answer("separate")
        assert stored(Contact, "city", "phone") == [("Oslo", ""), ("Rome", "2")]

    def test_a_misspelt_link_is_not_created(self, options):
        CompanyFactory(name="Acme")
        for row in ("a@x.example,Oslo,,Acmee", "a@x.example,Rome,,Acme"):
            load("contacts", HEADER, row, missing={"company": "hold"}, **options)
        answer("create")
        assert (stored(Contact, "city", "company__name"), Company.objects.count()) == ([("Rome", "Acme")], 1)


def test_a_later_row_that_came_by_another_key_wins():
    CompanyFactory(name="Brio", website="b.example", city="Bern")
    acme, _ = CompanyFactory.create_batch(2, name="Acme")
    load("companies", "name,city,parent", "Brio,,Acme")
    load("companies", "website,parent", "b.example,Tern")
    answer("record", acme)
    assert Company.objects.get(name="Brio").parent.name == "Tern"


def test_a_merge_that_settles_the_rows_own_question_is_no_edit():
    twins = ContactFactory(email="a@x.example"), ContactFactory(email="a@x.example", city="Bern")
    load("contacts", "email,city", "a@x.example,Oslo")
    merge(*twins)
    assert stored(Contact, "city") == ["Oslo"]


def test_a_link_that_a_merge_moved_is_no_edit(acme):
    ContactFactory(email="a@x.example", company=CompanyFactory(name="Old"))
    load("contacts", HEADER, "a@x.example,,,Acme")
    merge(CompanyFactory(), Company.objects.get(name="Old"))
    answer("record", acme)
    assert stored(Contact, "company") == [acme.pk]


def test_an_answer_whose_rows_cannot_be_imported_changes_nothing(acme):
    link("Acme/")
    Run.objects.update(resource="gone")
    with pytest.raises(Refused, match="resource gone of run"):
        answer("record", acme)
    assert (review.open_questions().count(), HeldRow.objects.count()) == (1, 1)


@pytest.mark.parametrize("chunks_before", [0, 1])
def test_two_simultaneous_runs_store_a_held_row_once(acme, settings, chunks_before):
    def overtake(stage, share):
        if stage == ("writing" if chunks_before else "reading") and len(runs) == 0:
            runs.append(load("contacts", *lines))

    settings.IMPORTER_CHUNK_SIZE, runs = 1, []
    lines = [HEADER, *(f"{name}@x.example,,,Acme" for name in "abc")]
    runs.append(load("contacts", *lines, progress=overtake))
    assert ([run.held for run in runs], HeldRow.objects.count()) == ([3, 3], 3)
    assert answer("record", acme).rows == {"created": 3}
    assert stored(Run, "held") == [0, 0]


def test_an_answer_settles_the_other_questions_that_miss_its_record(db):
    for row in ("a@x.example,Tern,tern.example", "b@x.example,Tern,"):
        load("contacts", "email,company,company_domain", row, missing={"company": "hold"})
    asked = list(review.open_questions().order_by("pk"))
    assert [review.answer(question.pk, "create").rows for question in asked] == [{"created": 2}, {}]
    assert (stored(Contact, "company__website"), Company.objects.count()) == (["tern.example"] * 2, 1)
    assert outcomes(link("Tern/")) == {"created": 1}
    assert Company.objects.count() == 1


def test_a_sweep_takes_models():
    load("contacts", "email,company", "jo@mail.example,Acme", missing={"company": "hold"})
    Company.objects.create(name="Acme")
    assert review.sweep(Company).rows == {"created": 1}


@pytest.mark.parametrize("options", [[], ["--atomic"]])
def test_an_import_says_which_rows_of_other_runs_it_has_released(tmp_path, admin_client, options):
    (file := tmp_path / "companies.csv").write_text("name\nAcme\nBrio\n")
    link("Acme/", "Acme/", missing={"company": "hold"})
    _, data = command("import_file", "companies", file, "--json", *options)
    line = "Held rows that this has released: 2 created."
    assert (data["created"], data["released_rows"]) == (2, {"created": 2})
    assert line in as_text(data)
    assert line in admin_client.get(f"/admin/importer/run/{data['run']}/").text
    assert command("import_file", "companies", file, "--json")[1]["released_rows"] == {}


def test_its_own_released_rows_are_not_counted_twice():
    def add_company(stage, share):
        if stage == "writing" and HeldRow.objects.count() == 2:
            Company.objects.get_or_create(name="Acme")

    load("contacts", "email,company", "a@x.example,Acme", missing={"company": "hold"})
    run = load(
        "contacts", "email,company", "b@x.example,Acme", missing={"company": "hold"}, progress=add_company
    )
    assert (outcomes(run), summarise(run)["released_rows"]) == ({"created": 1}, {"created": 1})

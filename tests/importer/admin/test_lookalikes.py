"""New records that resemble another: counted, shown in the preview, joined, and listed afterwards."""

from unittest import mock

import pytest
from django.utils import translation

from importer import Link
from importer.crm.models import Company, Contact
from importer.runs import lookalikes
from importer.runs.summary import summarise
from importer.runs.wording import as_text
from linking import Refused, index, lock, normalise, review, suggestions
from linking.entities import entity_for
from tests.factories import CompanyFactory, ContactFactory
from tests.importer.admin.clerk import url
from tests.importer.undo.support import answer
from tests.imports import link, load, outcomes, stored
from tests.orderapp.imports import resource

pytestmark = pytest.mark.django_db

HEADER = "email,company,company_domain"


def rows(*references):
    return [HEADER, *(f"c{n}@mail.example,{one.replace('/', ',')}" for n, one in enumerate(references))]


def shown(clerk):
    clerk.open(url("change", clerk.run), show="resembling")
    notes = clerk.page.context["notes"] if clerk.page.context["tab"].kind == "resembling" else []
    return {note["name"]: note for note in notes}


def join(clerk, name, other):
    listed = ((note, one) for note in shown(clerk).values() for one in note["others"])
    [(note, one)] = [(note, one) for note, one in listed if {note["name"], one["name"]} == {name, other}]
    clerk.post(url("join", clerk.run), note=note["pk"], other=one["place"])


def pairs(clerk):
    return sorted(
        sorted([name, one["name"]]) for name, note in shown(clerk).items() for one in note["others"]
    )


@pytest.mark.parametrize("dry_run", [True, False])
def test_they_are_counted(dry_run):
    CompanyFactory(name="Tern Freight Ltd", website="")
    summary = summarise(link("Tern Freight/", "Quill Books/", "Acme/", "/acme.example", dry_run=dry_run))
    assert (summary["resembling"], summary["links"]["company"]["resembling"]) == (0, 3)
    assert summarise(load("companies", "name", "Tern Freigth Ltd", dry_run=dry_run))["resembling"] == 1


def test_a_dry_run_names_them():
    tern = CompanyFactory(name="Tern Freight Ltd", website="")
    text = as_text(summarise(link("Tern Freight/", "Acme/", "/acme.example", dry_run=True)))
    assert f"row 2: “Tern Freight” and the stored record “Tern Freight Ltd” #{tern.pk}" in text
    assert "row 3: “Acme” and “acme.example”" in text
    assert "“acme.example” and “Acme”" not in text


def test_a_large_import_leaves_them_uncounted_and_says_so(clerk, monkeypatch):
    monkeypatch.setattr(lookalikes, "MOST_PREVIEWED", 1)
    monkeypatch.setattr(lookalikes, "MOST_ROWS", 1)
    assert "too many new" in clerk.upload(Contact, *rows("Acme/", "Acme Inc/")).preview().text
    summary = summarise(clerk.confirm().run)
    assert summary["links"]["company"]["resembling"] is None
    assert summary["lookalikes_unchecked"] == ["crm.Contact", "crm.Company"]
    assert "this lists them: find_duplicates crm.Company --groups" in as_text(summary)
    assert "See any that this import added" in clerk.text


def test_a_new_record_is_joined_to_a_stored_one_for_good(clerk):
    tern = CompanyFactory(name="Tern Freight Ltd", website="")
    file = rows("Tern Freight/", "/ternfreight.example")
    assert "2 new records resemble another" in clerk.upload(Contact, *file).preview().text
    join(clerk, "Tern Freight", "Tern Freight Ltd")
    join(clerk, "ternfreight.example", "Tern Freight Ltd")
    assert not shown(clerk)
    assert f"Tern Freight → “Tern Freight Ltd” #{tern.pk}" in clerk.text
    clerk.confirm()
    assert stored(Company, "name", "website") == [("Tern Freight Ltd", "ternfreight.example")]
    load("contacts", HEADER, "later@mail.example,TERN FREIGHT,")
    assert tern.contacts.count() == 3


@pytest.mark.parametrize("chunk_size", [1, 100])
def test_new_records_are_joined_to_each_other(clerk, settings, chunk_size):
    settings.IMPORTER_CHUNK_SIZE = chunk_size
    file = rows("Acme Corp/", "Acme Corp./", "/acme.example", "Acme/", "Quill/")
    clerk.upload(Contact, *file).preview()
    assert pairs(clerk) == [["Acme", "Acme Corp"], ["Acme", "acme.example"], ["Acme Corp", "acme.example"]]
    join(clerk, "acme.example", "Acme Corp")
    join(clerk, "Acme", "Acme Corp")
    assert clerk.run.links["company"]["created"] == 2
    assert outcomes(clerk.confirm().run) == {"created": 5}
    assert stored(Company, "name", "website") == [("Acme Corp", "acme.example"), ("Quill", "")]
    assert outcomes(load("contacts", *file)) == {"unchanged": 5}
    assert link("Acme/").links["company"]["created"] == 0


def test_a_rerun_names_the_joined_row_whose_value_was_passed_over(clerk):
    file = "name,website,city", "Acme,,Ipoh", "Acme Ltd,,Ipoh City"
    clerk.upload(Company, *file).preview()
    join(clerk, "Acme", "Acme Ltd")
    clerk.confirm()
    answer("take", city="2")
    assert summarise(load("companies", *file))["left_out"] == [
        {"file": "rows.csv", "row": 3, "message": "city keeps its value, which was chosen over this row's"}
    ]


@pytest.mark.parametrize("chunk_size", [1, 100])
def test_joined_rows_are_one_record_whatever_the_chunk_size(clerk, settings, chunk_size):
    settings.IMPORTER_CHUNK_SIZE = chunk_size
    clerk.upload(Company, "name,website,city", "Acme,,Ipoh", "Quill,,", ",acme.example,").preview()
    join(clerk, "Acme", "acme.example")
    assert outcomes(clerk.confirm().run) == {"created": 2, "duplicate": 1}
    assert stored(Company, "name", "website", "city")[0] == ("Acme", "acme.example", "Ipoh")


def test_a_row_without_a_key_is_joined_to_a_stored_record(clerk):
    ContactFactory(email="", first_name="Robert", last_name="Lee", phone="212-555-0143", city="")
    clerk.upload(Contact, "first_name,last_name,phone,city", "Bob,Lee,212-555-0143,Ipoh").preview()
    join(clerk, "Bob Lee", "Robert Lee")
    assert outcomes(clerk.confirm().run) == {"updated": 1}
    assert stored(Contact, "city") == ["Ipoh"]


def test_a_new_record_is_named_as_the_admin_will_name_it(clerk):
    rows = "Kate,Moss,k@x.example,212-555-0143", "Katherine,Moss,kmoss@y.example,212-555-0143"
    clerk.upload(Contact, "first_name,last_name,email,phone", *rows).preview()
    assert pairs(clerk) == [["Kate Moss", "Katherine Moss"]]
    assert "k@x.example" in shown(clerk)["Kate Moss"]["details"]


@pytest.mark.parametrize(
    "name", [lambda self: f"Company {self.pk}", lambda self: self.contacts.get(), lambda self: " - "]
)
def test_one_that_cannot_be_named_before_it_is_stored_goes_by_its_keys(clerk, monkeypatch, name):
    monkeypatch.setattr(Company, "__str__", name)
    assert pairs(clerk.upload(Company, "name", "Acme", "Acme Inc").preview()) == [["Acme", "Acme Inc"]]


def test_a_record_that_is_deleted_since_the_preview(clerk):
    tern = CompanyFactory(name="Tern Freight Ltd", website="")
    note = shown(clerk.upload(Company, "name", "Tern Freight").preview())["Tern Freight"]
    tern.delete()
    shown(clerk)
    assert ("gone since this preview" in clerk.text, "They are one" in clerk.text) == (True, False)
    clerk.post(url("join", clerk.run), note=note["pk"], other=0)
    assert ("resembled is gone" in clerk.text, "resembles another" in clerk.text) == (True, False)


def test_joined_rows_keep_the_first_name_and_ask_nothing(clerk):
    file = "name,phone,website", "Acme Ltd,,", "Acme,+47 22 11 11 11,", ",,acme.example"
    join(clerk.upload(Company, *file).preview(), "Acme Ltd", "Acme")
    join(clerk, "acme.example", "Acme Ltd")
    assert outcomes(clerk.confirm().run) == {"created": 1, "duplicate": 2}
    assert stored(Company, "name", "website") == [("Acme Ltd", "acme.example")]
    assert outcomes(load("companies", *file)) == {"unchanged": 1, "duplicate": 2}


def test_a_join_says_which_stored_values_it_replaces(clerk):
    CompanyFactory(name="Tern Freight Ltd", website="", city="Ipoh", phone="", address="")
    file = "name,city,phone", "Tern Freight,Ipoh,+47 22 11 11 11"
    [other] = shown(clerk.upload(Company, *file).preview())["Tern Freight"]["others"]
    assert (other["replaces"], "Replaces its name" in clerk.text) == (["name"], True)
    shown(clerk.upload(Contact, *rows("Tern Freight/")).preview())
    assert "Replaces its" not in clerk.text  # a link only fills blanks


def test_a_join_is_taken_back_in_the_preview_or_with_the_upload(clerk):
    clerk.upload(Contact, *rows("Acme/", "Acme Inc/", "Tern/", "Tern Inc/")).preview()
    join(clerk, "Acme", "Acme Inc")
    join(clerk, "Tern", "Tern Inc")
    acme, tern = dict(clerk.page.context["joins"])
    clerk.post(url("unjoin", clerk.run), question=acme)
    assert pairs(clerk) == [["Acme", "Acme Inc"]]
    assert "The preview has changed" in clerk.post(url("unjoin", clerk.run), question=acme).text
    assert {answer.question_id for answer in review.standing_answers()} == {tern}
    clerk.post(url("discard", clerk.run))
    assert not review.standing_answers()


def test_a_join_can_be_withdrawn(clerk):
    clerk.upload(Contact, *rows("Acme/", "Acme Inc/")).preview()
    join(clerk, "Acme", "Acme Inc")
    assert "Acme or Acme Inc" in clerk.open("/admin/linking/answer/").text
    german = clerk.client.get("/admin/linking/answer/", headers={"accept-language": "de"})
    assert "Acme oder Acme Inc" in german.content.decode()
    translation.deactivate()
    with pytest.raises(Refused, match="A join cannot be changed"):
        review.reopen(review.standing_answers().first().question_id)
    review.withdraw(review.standing_answers().first().question_id)
    assert link("Acme/", "Acme Inc/").links["company"]["created"] == 2


def test_a_click_on_an_old_preview_joins_nothing(clerk):
    note = shown(clerk.upload(Contact, *rows("Acme/", "Acme Inc/")).preview())["Acme"]
    clerk.open(url("columns", clerk.run)).preview()
    assert "The preview has changed" in clerk.post(url("join", clerk.run), note=note["pk"], other=0).text
    assert not review.standing_answers()


def test_the_result_links_to_the_duplicates_that_it_added(clerk):
    for name in ("Tern Freight Ltd", "Roti", "Roti Inc"):
        CompanyFactory(name=name, website="")
    suggestions.refresh(Company)
    clerk.load(Contact, *rows("Tern Freight/"))
    [group] = clerk.follow("1 new one resembles another").page.context["groups"]
    assert [str(side["record"]) for side in group["sides"]] == ["Tern Freight Ltd", "Tern Freight"]


def test_a_keyless_row_is_known_again_after_its_links_key_became_an_organisation(monkeypatch):
    entity, file = entity_for(Company), ("first_name,company", "Al,Acme Corp.", "Bo,Acme Corporation")
    CompanyFactory(name="Acme Corp.", website="")
    with monkeypatch.context() as earlier:
        earlier.setitem(entity.keys[-1].parts, "name", normalise.text)
        lock.write("test", lambda: index.rebuild(entity))
        load("contacts", *file)
    Company.objects.filter(name="Acme Corporation").delete()
    Contact.objects.update(first_name="Edited")
    lock.write("test", lambda: index.rebuild(entity))
    assert "created" not in outcomes(load("contacts", file[0], *reversed(file[1:])))


def test_a_later_join_of_the_same_records_is_taken_back_with_the_first(clerk):
    clerk.upload(Contact, *rows("Acme Corp/", "Acme Ltd/", "Acme/")).preview()
    join(clerk, "Acme Corp", "Acme Ltd")
    join(clerk, "Acme Corp", "Acme")
    clerk.post(url("unjoin", clerk.run), question=min(dict(clerk.page.context["joins"])))
    assert not review.standing_answers()
    assert link("Acme Corp/", "Acme Ltd/").links["company"]["created"] == 2


def test_the_name_that_a_join_passed_over_is_not_written_back(clerk):
    clerk.upload(Company, "name,city", "Acme Corp,Oslo", "Acme,Oslo").preview()
    join(clerk, "Acme Corp", "Acme")
    clerk.confirm()
    assert outcomes(load("companies", "name,city", "Acme,Rome")) == {"updated": 1}
    assert stored(Company, "name", "city") == [("Acme Corp", "Rome")]


def test_a_join_holds_for_a_link_that_updates():
    acme = CompanyFactory(name="Acme Corp", website="")
    updating = resource(
        "Updating", Contact, "email company", company=Link(name="company", on_existing="update")
    )
    lines = "email,company", "a@x.example,Acme"
    with mock.patch.object(lookalikes.review, "topics_of", wraps=review.topics_of) as topics_of:
        load(updating, *lines, dry_run=True)
    review.join(
        entity_for(Company), "", review.topics_of(*topics_of.call_args.args), name="Acme", record=acme.pk
    )
    assert (outcomes(load(updating, *lines)), stored(Contact, "company")) == ({"created": 1}, [acme.pk])

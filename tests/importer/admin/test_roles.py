"""Staff who have only what one job needs."""

import re
from html import unescape
from urllib.parse import urljoin

import pytest

from importer.crm.models import Company, Contact
from linking.merging import merge
from tests.factories import CompanyFactory, ContactFactory
from tests.importer.admin.clerk import Clerk, url
from tests.tenantapp.factories import StaffFactory

IMPORTING = ["add_contact", "change_contact"]
MERGING = ["change_company", "delete_company"]


def statuses(client):
    """Follows every link from the first page, but for those that sort or filter a list."""
    found, waiting = {}, ["/admin/"]
    while waiting:
        if (path := waiting.pop()) in found:
            continue
        page = client.get(path, follow=True)
        found[path] = page.status_code
        links = [] if page.streaming else re.findall(r'<a [^>]*href="([^"#]+)', page.content.decode())
        waiting += [urljoin(path, unescape(link)) for link in links if not re.match(r"\?(?!show)", link)]
    return found


@pytest.mark.parametrize(
    ("may", "reached"),
    [
        (IMPORTING, "/rejects/"),
        ([*IMPORTING, "view_company"], "/linking/question/?run="),
        (MERGING, "/linking/merge/"),
        (["view_contact", "view_company"], "/export/"),  # Django links a read-only foreign key
    ],
)
def test_no_page_links_to_one_that_is_closed(clerk, may, reached):
    CompanyFactory.create_batch(2, name="Twin")
    undone = clerk.load(Contact, "email,company", "a@mail.example,Acme")
    ContactFactory(company=Company.objects.get(name="Acme"))
    clerk.do("undo", undone).load(Contact, "email,company", "b@mail.example,Twin", "nonsense,")
    found = statuses(Clerk(StaffFactory(may=may)).client)
    assert {path: status for path, status in found.items() if status != 200} == {}
    assert any(reached in path for path in found)


def test_a_result_says_if_its_questions_are_for_someone_else(db):
    clerk = Clerk(StaffFactory(may=IMPORTING))
    clerk.load(Contact, "email,company", "a@mail.example,Acme")
    assert "ask a colleague with wider access" in clerk.text


def test_a_record_is_not_called_unused_to_someone_who_cannot_view_its_users(db):
    pair = [ContactFactory(company=CompanyFactory()).company_id for _ in range(2)]
    clerk = Clerk(StaffFactory(may=MERGING))
    clerk.open("/admin/linking/storedsuggestion/crm.company/merge/", record=pair)
    assert "nothing that you may view" in clerk.text


def test_the_first_page_has_no_list_of_tasks(clerk):
    assert "Task Results" not in clerk.open("/admin/").text


def test_a_page_says_why_a_button_is_missing(clerk):
    CompanyFactory.create_batch(2, name="Twin")
    run = clerk.load(Contact, "email,company", "a@mail.example,", "b@mail.example,Twin")
    assert "you need permission" not in clerk.text
    clerk.post("/admin/linking/storedsuggestion/crm.company/scan/")
    other = Clerk(StaffFactory(may=[*IMPORTING, "view_company"]))
    assert (
        "To undo this import, you need permission to delete contacts" in other.open(url("change", run)).text
    )
    assert "You may not add one" in other.follow("Answer 1 question").follow("Start answering").text
    other.open("/admin/linking/storedsuggestion/", model="crm.company")
    assert "To merge companies, you need permission" in other.text


def test_a_merged_away_record_is_named_on_the_survivors_page_and_the_merges(clerk):
    stays, goes = CompanyFactory(name="Acme", city=""), CompanyFactory(name="Acme Oslo", city="Oslo")
    done = merge(Company, stays, [goes], takes={"name": stays.pk})
    assert "Merged from “Acme Oslo”" in clerk.open(f"/admin/crm/company/{stays.pk}/change/").text
    assert f"CityAcme Oslo #{goes.pk}" in clerk.open(f"/admin/linking/merge/{done.pk}/").text


def test_a_clerk_whose_rows_are_all_held_is_told_so(db):
    clerk = Clerk(StaffFactory(may=["add_contact", "change_contact"]))
    clerk.upload(Contact, "email,company", "jo@mail.example,Acme").preview()
    assert "No row can be stored yet" in clerk.text
    assert "other rows" not in clerk.text
    assert "1 row of your imports is held" in clerk.confirm().open("/admin/linking/question/").text

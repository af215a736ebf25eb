"""Staff who have only what one job needs."""

import re
from html import unescape
from urllib.parse import urljoin

import pytest

from importer.crm.models import Company, Contact
from tests.factories import CompanyFactory, ContactFactory
from tests.importer.admin.clerk import Clerk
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

"""What the pages say that an undo keeps, before it and after."""

import pytest

from importer import tasks
from importer.crm.models import Company, Contact
from linking.models import Chore
from tests.factories import ContactFactory
from tests.importer.admin.clerk import Clerk, url
from tests.imports import crm_state
from tests.tenantapp.factories import StaffFactory


@pytest.fixture
def run(clerk):
    """Its company has since gained another contact."""
    run = clerk.load(Contact, "email,company", "a@mail.example,Acme")
    ContactFactory(company=Company.objects.get())
    return run


def check(clerk, run):
    return clerk.post(url("undo", run), rehearse="1")


def test_a_check_lists_what_would_be_kept_and_changes_nothing(clerk, run):
    before = crm_state()
    assert "1 of these would be kept" in check(clerk, run).text
    assert f"Acme: contact {Contact.objects.latest('pk').pk} points at it" in clerk.text
    assert crm_state() == before
    assert "was undone" in clerk.do("undo", run).text
    assert not Chore.objects.exists()


def test_a_check_is_left_to_a_worker_and_replaces_the_last(clerk, run):
    check(clerk, run)
    Contact.objects.latest("pk").delete()
    clerk.works = False
    assert "Checking what would be kept" in check(clerk, run).text
    assert "Acme" not in clerk.text
    tasks.rehearse_undo.call(run.pk)
    assert "nothing would be kept" in clerk.open(url("undo", run)).text


def test_a_kept_record_is_named_and_linked_only_for_who_may_view_it(clerk, run):
    link = f"/admin/crm/company/{Company.objects.get().pk}/change/"
    assert link in clerk.do("undo", run).page.content.decode()
    colleague = Clerk(StaffFactory(may=["add_contact", "change_contact"])).open(url("change", run))
    assert f"Company {Company.objects.get().pk}: contact" in colleague.text
    assert link not in colleague.page.content.decode()
    assert colleague.post(url("undo", run), rehearse="1").page.status_code == 403

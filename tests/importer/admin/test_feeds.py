"""Feeds and snapshots, through the import pages."""

from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from importer import Feed
from importer.admin.pages import retiring
from importer.crm.models import Contact
from importer.models import Run
from linking import Refused
from linking.models import FeedState
from tests.importer.admin.clerk import Clerk, url
from tests.imports import load, outcomes, stored
from tests.orderapp.imports import Directory, Payroll, Temps
from tests.orderapp.models import Employee
from tests.tenantapp.factories import StaffFactory, tenant_staff
from tests.tenantapp.models import Customer, Lead

pytestmark = pytest.mark.django_db

PAYROLL, TEMPS, PLAIN = range(3)
FEEDS = "/admin/importer/run/feeds/"


def roster(count):
    return ["no,email,name", *(f"E{n},p{n}@staff.example,Person {n}" for n in range(count))]


def snapshot(clerk, count, resource=PAYROLL):
    return clerk.upload(Employee, *roster(count), resource=resource).preview(snapshot="on")


def confirm(clerk, **data):
    path = reverse("admin:importer_run_confirm", args=[clerk.run.pk])
    return clerk.post(path, seen=clerk.page.context["token"], **data)


def inactive():
    return Employee.objects.filter(active=False).count()


def test_staff_name_a_feed_and_its_ids_and_both_are_remembered(clerk):
    clerk.load(Contact, "ref,email", "7,old@acme.example", feed="crm", id="ref", snapshot="on")
    clerk.upload(Contact, "ref,email", "7,new@acme.example")
    assert [clerk.form[name].value() for name in ("feed", "id", "snapshot")] == ["crm", "ref", False]
    assert outcomes(clerk.preview().confirm().run) == {"updated": 1}
    assert stored(Contact, "email") == ["new@acme.example"]


@pytest.mark.parametrize("given", [{"id": "ref"}, {"snapshot": "on"}])
def test_ids_and_snapshots_need_a_feeds_name(clerk, given):
    assert "Name the system" in clerk.upload(Contact, "ref,email", "7,a@b.example").preview(**given).text


def test_the_name_of_a_declared_feed_cannot_be_borrowed(clerk):
    load(Payroll, *roster(1))
    clerk.upload(Employee, *roster(1), resource=PLAIN).preview(feed="payroll", id="no")
    assert "Another kind of file has a feed of this name" in clerk.text


def test_a_field_that_retiring_empties_becomes_blank():
    assert retiring(Contact, Feed("crm", retire={"company": None})) == "Company becomes blank."


def test_the_preview_lists_what_would_be_retired_and_the_result_what_was(clerk):
    load(Payroll, *roster(20))
    snapshot(clerk, 19)
    for words in ("1 To retire", "Person 19 The file lacks its id, E19", "Active becomes No"):
        assert words in clerk.text
    assert "unusually many" not in clerk.text
    assert inactive() == 0
    assert "1 Retired" in clerk.confirm().text
    assert "Person 19" in clerk.text
    assert inactive() == 1
    assert "1 retired record is back" in snapshot(clerk, 20).text


def test_a_large_retirement_is_listed_and_has_to_be_allowed(clerk):
    load(Payroll, *roster(20))
    assert "lacks 12 of the feed's 20 records" in snapshot(clerk, 8).text
    assert [(tab.title, tab.count) for tab in clerk.page.context["tabs"]] == [("To retire", 12)]
    assert "have to be allowed first" in confirm(clerk).text
    assert inactive() == 0
    assert "allowed it to retire 12 records" in confirm(clerk, retire="on").text
    assert inactive() == 12
    assert "unusually many" in snapshot(clerk, 1).text


def test_no_more_is_retired_than_was_allowed(clerk):
    load(Payroll, *roster(20))
    snapshot(clerk, 8)
    load(Payroll, *roster(25))
    assert "would retire 17 of the feed's 25 records" in confirm(clerk, retire="on").text
    assert "--max-retire" not in clerk.text
    assert inactive() == 0
    assert "lacks 17 of the feed's 25 records" in clerk.do("retry").preview().text


def test_deleting_what_a_snapshot_lacks_takes_delete_permission():
    load(Temps, *roster(3))
    may = ["add_employee", "change_employee"]
    assert "takes permission to delete" in snapshot(Clerk(StaffFactory(may=may)), 2, TEMPS).text
    assert Employee.objects.count() == 3
    snapshot(Clerk(StaffFactory(may=[*may, "delete_employee"])), 2, TEMPS).confirm()
    assert Employee.objects.count() == 2


def test_who_sees_only_some_records_has_no_feeds():
    load("shop-leads", "name,owner", "Theirs,other", feed="web")
    clerk = Clerk(StaffFactory(may=["tenantapp"])).upload(Lead, "name", "Mine")
    assert "snapshot" not in clerk.form.fields
    run = clerk.preview(feed="web", snapshot="on").confirm().run
    assert (run.feed, run.retired) == ("", 0)


def test_the_feeds_page_and_the_dashboard_show_failures_and_delays(clerk):
    assert "No feed has run yet" in clerk.open(FEEDS).text
    for count in range(1, 10):
        load(Payroll, *roster(count), snapshot=True)
    load(Directory, *roster(2))
    assert "0 Feeds to check" in clerk.open("/admin/").text
    _, payroll = clerk.follow("Feeds to check").page.context["feeds"]
    assert [run.rows for run, _, _ in payroll["runs"]] == [9, 8, 7, 6, 5, 4, 3]

    with pytest.raises(Refused):
        load(Payroll, "no,email,name", snapshot=True)
    FeedState.objects.filter(name="directory").update(every=timedelta(days=1))
    assert "Overdue" not in clerk.open(FEEDS).text
    Run.objects.filter(feed="directory").update(finished_at=timezone.now() - timedelta(hours=25))
    text = clerk.open(FEEDS).text
    for words in (
        "directory employees Overdue",
        "due every 1 day",
        "payroll employees Failed",
        "has no rows",
    ):
        assert words in text
    assert "2 Feeds to check" in clerk.open("/admin/").text
    assert [run.feed for run in clerk.follow("Failed run").listed] == ["payroll"]


def test_a_tenant_sees_its_own_feeds_and_a_superuser_whose_they_are(clerk):
    ours, theirs = Clerk(tenant_staff()), Clerk(tenant_staff())
    ours.load(Customer, "ref,name", "1,Ann", feed="till", id="ref", snapshot="on")
    run = theirs.load(Customer, "ref,name", "2,Bo", feed="till", id="ref", snapshot="on")
    assert run.retired == 0
    load(Payroll, *roster(1))
    [feed] = theirs.open(FEEDS).page.context["feeds"]
    assert [one for one, _, _ in feed["runs"]] == [run]
    assert f"till customers of {ours.user.shops.get()}" in clerk.open(FEEDS).text


def test_a_records_page_has_its_ids_and_what_the_feeds_disagree_on(clerk):
    load(Payroll, "no,email,name,phone", "E1,jo@staff.example,Jo Lee,111")
    load(Directory, "no,email,name,phone", "D9,jo@staff.example,Joanna Lee,222")
    path = reverse("admin:orderapp_employee_change", args=[Employee.objects.get().pk])
    table = "payroll directory Here Id E1 D9 Name Jo Lee Joanna Lee Jo Lee Phone 111 222 222 Where the values"
    assert table.replace(" ", "") in clerk.open(path).text.replace(" ", "")
    load(Payroll, "no,email", "E2,bo@staff.example", snapshot=True)
    assert "E1 No longer in the feed" in clerk.open(path).text


def test_retired_records_are_not_listed_as_updates(clerk):
    load(Payroll, *roster(20))
    run = load(Payroll, *roster(17), "E17,p17@staff.example,Renamed", snapshot=True)
    tabs = clerk.open(url("change", run)).page.context["tabs"]
    assert {tab.title: tab.count for tab in tabs} == {"Retired": 2, "Updates": 1, "Retired: values": 2}
    assert "Restore the old values of 1 employee" in clerk.follow("Undo this import").text
    assert "Restore the 2 employees that it retired" in clerk.text


def test_a_feed_that_has_just_finished(clerk):
    load(Payroll, *roster(1))
    assert "Last finished less than a minute ago" in clerk.open(FEEDS).text

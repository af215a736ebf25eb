from datetime import timedelta
from itertools import count

import pytest
from django.contrib.auth.models import Permission
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from importer.crm.models import Company
from importer.undo import undo_import
from linking import suggestions
from linking.checks import check_entities
from linking.entities import entity_for
from linking.merging import merge
from linking.models import Pair, Scan, StoredSuggestion
from linking.suggestions import stored
from tests.imports import load
from tests.linking.admin.support import hidden, said, text_of, url
from tests.tenantapp.factories import CustomerFactory, ShopFactory, tenant_staff
from tests.tenantapp.models import Customer, Lead

LABEL = "tenantapp.customer"
LIST = f"{url('storedsuggestion_changelist')}?model={LABEL}"


@pytest.fixture
def pair(shop):
    return CustomerFactory.create_batch(2, shop=shop, name="Ann", email="ann@mail.example")


def withdraw(staff):
    """The latest dismissal."""
    number = hidden(staff.get(url("storedsuggestion_dismissed", LABEL)))["dismissal"][0]
    return staff.post(url("storedsuggestion_restore", LABEL), {"dismissal": number})


def listed(staff):
    return sorted(group["row"].records for group in staff.get(LIST).context["groups"])


def opened_as_the_work_ends(staff, path, work, look):
    """The page's text, if the worker finishes just before the page's nth look at the jobs."""
    looks = count(1)

    def finish_first(execute, sql, *rest):
        if 'FROM "linking_backgroundjob"' in sql and next(looks) == look:
            work()
        return execute(sql, *rest)

    with connection.execute_wrapper(finish_first):
        return text_of(staff.get(path))


def test_a_scan_that_ends_while_the_list_is_made_is_not_missed(staff, pair, work):
    staff.get(LIST)
    text = opened_as_the_work_ends(staff, LIST, work, look=2)
    assert ("Same email" in text, "and up to date" in text) == (True, True)


def test_a_worker_scans_once_when_the_list_is_stale(staff, pair, work):
    for _ in range(2):
        assert "A scan is under way" in text_of(staff.get(LIST))
    assert not Scan.objects.exists()
    assert work() == 1
    assert "Same email" in text_of(staff.get(LIST))
    assert work() == 0


def test_a_large_tables_list_is_not_called_up_to_date_after_a_change(staff, shop, pair, monkeypatch):
    monkeypatch.setattr(suggestions.stored, "MOST_COMPARED_AFRESH", 1)
    suggestions.refresh(Customer)
    assert "and up to date" in text_of(staff.get(LIST))
    CustomerFactory(shop=shop)
    assert "up to date" not in text_of(staff.get(LIST))


def test_the_list_follows_changes_and_is_scanned_again_when_old(staff, shop, pair, work):
    suggestions.refresh(Customer)
    Scan.objects.update(started_at=timezone.now() - timedelta(hours=2))
    assert "and up to date" in text_of(staff.get(LIST))
    assert work() == 0
    CustomerFactory.create_batch(2, shop=shop, name="Bea", email="bea@mail.example")
    assert len(staff.get(LIST).context["groups"]) == 2
    assert work() == 1


def test_a_list_that_cannot_follow_says_that_it_is_out_of_date(staff, shop, pair, work, monkeypatch):
    suggestions.refresh(Customer)
    monkeypatch.setattr(stored, "MOST_FOLLOWED", 0)
    load("shop-customers", "name", "Bea", scope=shop.pk)
    text = text_of(staff.get(LIST))
    assert "This list is out of date" in text
    assert "up to date" not in text
    assert work() == 1
    assert "and up to date" in text_of(staff.get(LIST))


def test_one_record_is_taken_out_of_its_group(staff, shop, pair):
    third = CustomerFactory(shop=shop, name="Ann", email="ann@mail.example")
    suggestions.refresh(Customer)
    staff.post(url("storedsuggestion_dismiss", LABEL), {"record": third.pk, "group": ""})
    [group] = staff.get(LIST).context["groups"]
    assert [side["record"] for side in group["sides"]] == pair


def test_the_merge_of_a_dismissed_pair_says_so(staff, pair):
    page = url("storedsuggestion_merge", LABEL), {"record": [record.pk for record in pair]}
    assert "marked as not duplicates" not in text_of(staff.get(*page))
    suggestions.not_duplicates(Customer, *pair)
    assert "were marked as not duplicates on" in text_of(staff.get(*page))


class TestGroups:
    DISMISS, DISMISSED = url("storedsuggestion_dismiss", LABEL), url("storedsuggestion_dismissed", LABEL)

    @pytest.fixture
    def group(self, shop):
        def make(size):
            made = [
                CustomerFactory(shop=shop, name="Ann", email="ann@mail.example", city=f"Town {n}")
                for n in range(size)
            ]
            suggestions.refresh(Customer)
            return tuple(record.pk for record in made)

        return make

    @pytest.mark.parametrize("size", [3, 30])
    def test_a_whole_group_is_dismissed_and_withdrawn(self, staff, group, size):
        pks = group(size)
        form = hidden(staff.get(LIST))
        with CaptureQueriesContext(connection) as queries:
            staff.post(
                self.DISMISS, {"record": form["record"][min(size, 20) :], "whole": form.get("whole", "")}
            )
        assert len(queries) < 40
        assert listed(staff) == suggestions.find_duplicates(Customer) == []
        text = text_of(staff.get(self.DISMISSED))
        assert (text.count("No two of these"), text.count("ann@mail.example")) == (1, size)
        merging = staff.get(url("storedsuggestion_merge", LABEL), {"record": pks[:3]})
        assert text_of(merging).count("were marked as not duplicates") == 1
        withdraw(staff)
        assert (listed(staff), Pair.objects.count()) == ([pks], 0)

    def test_a_group_that_has_grown_unseen_is_not_dismissed(self, staff, group):
        reply = staff.post(self.DISMISS, {"record": group(4)[0], "whole": 3})
        assert ("have changed" in said(reply), Pair.objects.count()) == (True, 0)

    def test_withdrawing_leaves_an_earlier_dismissal(self, staff, group):
        a, b, c = group(3)
        suggestions.not_duplicates(Customer, a, b)
        staff.post(self.DISMISS, {"record": [a, b, c]})
        withdraw(staff)
        assert {one.records for one in suggestions.find_duplicates(Customer)} == {(a, c), (b, c)}

    def test_records_of_two_tenants_are_refused(self, admin_client, pair):
        reply = admin_client.post(self.DISMISS, {"record": [one.pk for one in (*pair, CustomerFactory())]})
        assert ("different scopes" in said(reply), Pair.objects.count()) == (True, 0)

    def test_all_its_records_are_shown_and_any_are_taken_out(self, staff, group):
        pks = group(25)
        assert "See all 25" in text_of(staff.get(LIST))
        page = staff.get(url("storedsuggestion_group", LABEL), {"record": pks[0]})
        assert text_of(page).count("ann@mail.example") == 25
        form = {"group": "", "stay": "", "next": LIST}
        assert "Tick the records" in said(staff.post(self.DISMISS, form))
        page = staff.post(self.DISMISS, form | {"record": [pks[0], pks[24]]}, follow=True)
        assert page.context["title"] == "A group of 23 customers"
        assert pks[1:24] in listed(staff)
        [(_, sides)] = staff.get(self.DISMISSED).context["dismissals"]
        assert [len(side) for side in sides] == [2, 23]

    def test_its_plan_has_every_record_and_every_lost_value(self, staff, group):
        group(12)
        form = {"policy": "first", "min_score": 0}
        text = text_of(staff.post(url("storedsuggestion_plan", LABEL), form, follow=True))
        assert (text.count("Ann #"), text.count("not Town"), text.count("and 6 more")) == (12, 11, 2)


class TestBatches:
    @pytest.fixture
    def planned(self, staff, shop, pair, work):
        CustomerFactory(shop=shop, name="Bea", email="bea@mail.example")
        CustomerFactory(shop=shop, name="Beatrice", email="bea@mail.example")
        CustomerFactory.create_batch(2, name="Cy", email="cy@mail.example")  # another tenant's
        suggestions.refresh(Customer)

        def plan(policy="first", **form):
            page = staff.post(
                url("storedsuggestion_plan", LABEL), {"policy": policy, "min_score": 50, **form}
            )
            work()
            return page.url

        return plan

    def test_plan_merge_and_unmerge(self, staff, planned, work):
        before, page = list(Customer.objects.order_by("pk").values()), planned()
        assert "Name: Bea not Beatrice" in text_of(staff.get(page))
        assert Customer.objects.count() == 6
        staff.post(page, {"step": "merge"})
        assert Customer.objects.count() == 6
        work()
        assert sorted(Customer.objects.values_list("name", flat=True)) == ["Ann", "Bea", "Cy", "Cy"]
        assert "2 groups are merged" in text_of(staff.get(page))
        assert all(
            side["record"] or side["name"] for g in staff.get(page).context["groups"] for side in g["sides"]
        )
        staff.post(page, {"step": "unmerge"})
        work()
        assert list(Customer.objects.order_by("pk").values()) == before
        assert len(staff.get(LIST).context["groups"]) == 2

    def test_an_unmerge_asks_first(self, staff, planned, work, pair):
        staff.post(page := planned(group=pair[0].pk), {"step": "merge"})
        work()
        assert "Unmerge 1 group…" in text_of(shown := staff.get(page))
        assert b'value="unmerge"' not in shown.content
        assert "Yes, unmerge" in text_of(staff.get(page, {"unmerge": "ask"}))

    def test_an_unmerge_says_what_it_has_kept(self, staff, planned, work):
        Customer.objects.filter(name="Beatrice").update(city="Oslo")
        staff.post(page := planned(), {"step": "merge"})
        work()
        Customer.objects.filter(name="Bea").update(city="Bergen")
        staff.post(page, {"step": "unmerge"})
        work()
        assert "Kept 1 customer, city: edited since the merge." in text_of(staff.get(page))

    def test_a_step_that_ends_while_the_page_is_made_is_not_missed(self, staff, planned, work):
        staff.post(page := planned(), {"step": "merge"})
        text = opened_as_the_work_ends(staff, page, work, look=1)
        assert ("2 groups are merged" in text, "Carry on" in text) == (True, False)

    def test_a_plan_says_which_group_has_changed_since(self, staff, planned, pair):
        page = planned()
        assert "have changed since the plan" not in text_of(staff.get(page))
        Customer.objects.filter(pk=pair[0].pk).update(name="Anne")
        assert text_of(staff.get(page)).count("have changed since the plan") == 1

    def test_a_group_that_has_been_merged_by_hand_needs_nobody(self, staff, planned, pair, work):
        page = planned()
        merge(Customer, pair[0], pair[1:])
        text = text_of(staff.get(page))
        assert ("Merge 1 group" in text, text.count("Nothing is left to merge")) == (True, 1)
        assert f"{pair[1]} #{pair[1].pk}" in text
        Customer.objects.filter(pk=pair[0].pk).delete()
        assert f"customer #{pair[0].pk} (deleted since)" in text_of(staff.get(page))
        staff.post(page, {"step": "merge"})
        work()
        text = text_of(staff.get(page))
        assert ("1 group is merged" in text, "needs a person" in text) == (True, False)

    def test_it_warns_that_unmerging_finishes_an_undo(self, staff, shop, planned, pair, work):
        run = load("shop-customers", "name,email", "Di,", scope=shop.pk)
        Customer.objects.filter(name="Di").update(email=pair[0].email)
        suggestions.refresh(Customer)
        staff.post(page := planned(), {"step": "merge"})
        work()
        assert "Unmerging removes them" not in text_of(staff.get(page))
        undo_import(run)
        assert "Unmerging removes them" in text_of(staff.get(page))

    def test_the_worker_does_not_merge_for_someone_who_has_lost_the_right(self, staff, planned, work):
        staff.post(planned(), {"step": "merge"})
        Permission.objects.filter(codename="delete_customer").delete()
        work()
        assert Customer.objects.count() == 6

    @pytest.mark.django_db(transaction=True)
    def test_the_worker_does_not_merge_for_someone_who_has_left_the_tenant(self, staff, planned, work):
        staff.post(planned(), {"step": "merge"})
        staff.user.shops.set([ShopFactory()])
        work()
        assert Customer.objects.count() == 6

    @pytest.mark.parametrize(("lost", "left"), [("add", 4), ("delete", 6)])
    def test_the_worker_asks_only_for_what_a_merge_needs(self, staff, planned, work, lost, left):
        staff.post(page := planned(), {"step": "merge"})
        Permission.objects.filter(codename=f"{lost}_customer").delete()
        work()
        assert Customer.objects.count() == left
        assert ("no longer has permission to delete customers" in text_of(staff.get(page))) == (left == 6)

    def test_only_the_ticked_groups(self, staff, planned, pair):
        assert "1 group will be merged" in text_of(staff.get(planned(group=pair[0].pk)))

    def test_a_conflict_that_the_policy_leaves_open_is_left_out(self, staff, planned):
        assert "Left out The policy does not settle: name." in text_of(staff.get(planned("merge")))

    def test_it_is_closed_to_others(self, client, planned):
        page = planned()
        client.force_login(tenant_staff(ShopFactory()))
        assert client.get(page).status_code == client.post(page, {"step": "merge"}).status_code == 404

    def test_it_needs_the_permissions_of_its_merges(self, staff, planned, work):
        page = planned()
        staff.user.user_permissions.remove(Permission.objects.get(codename="delete_customer"))
        assert "needs permission to delete" in text_of(staff.post(page, {"step": "merge"}, follow=True))
        work()
        assert Customer.objects.count() == 6


class TestAddForm:
    ADD = "/admin/crm/company/add/"

    @pytest.mark.parametrize(
        "form",
        [
            {"name": "Tern Freight"},
            {"website": "ternfreight.example"},
            {"name": "Tern Freight Limited", "address": "9 Elm Rd", "phone": "310-555-0177"},
        ],
    )
    def test_it_warns_links_and_saves_anyway(self, admin_client, form):
        tern = Company.objects.create(
            name="Tern <b>Freight</b> Ltd", address="1 Oak St", phone="212-555-0143"
        )
        form = {name: value.replace("Freight", "<b>Freight</b>") for name, value in form.items()}
        if "website" in form:
            Company.objects.update(name="Tern Freight Ltd")
        page = admin_client.post(self.ADD, form).content.decode()
        assert f'href="/admin/crm/company/{tern.pk}/change/"' in page
        assert "<b>" not in page
        assert admin_client.post(self.ADD, form | {"_add_anyway": "on"}).status_code == 302
        assert Company.objects.count() == 2

    def test_saving_anyway_covers_only_what_was_shown(self, admin_client):
        Company.objects.bulk_create(Company(name=name) for name in ("Tern Freight Ltd", "Roti Studio"))
        page = admin_client.post(self.ADD, {"name": "Tern Freight"}).content.decode()
        ticked = {"_add_anyway": page.partition('name="_add_anyway" value="')[2].partition('"')[0]}
        assert "may exist already" in text_of(admin_client.post(self.ADD, ticked | {"name": "Roti Studio"}))
        assert admin_client.post(self.ADD, ticked | {"name": "Tern Freight"}).status_code == 302

    def test_an_unlike_record_is_saved_at_once(self, admin_client):
        Company.objects.create(name="Tern Freight Ltd")
        assert admin_client.post(self.ADD, {"name": "Quill Books"}).status_code == 302

    def test_another_tenants_record_is_not_shown(self, staff, shop):
        CustomerFactory(name="Ann", email="ann@mail.example")
        form = {"shop": shop.pk, "name": "Ann", "email": "ann@mail.example"}
        assert staff.post("/admin/tenantapp/customer/add/", form).status_code == 302
        assert "may exist already" in text_of(staff.post("/admin/tenantapp/customer/add/", form))


def test_with_the_immediate_backend_only_the_button_scans(staff, pair):
    assert "have not been scanned yet" in text_of(staff.get(LIST))
    assert "Same email" in text_of(staff.post(url("storedsuggestion_scan", LABEL), follow=True))


def test_a_failed_scan_is_shown_and_not_repeated_unasked(staff, work, monkeypatch, caplog):
    monkeypatch.setattr(suggestions, "refresh", lambda model: 1 / 0)
    staff.get(LIST)
    work()
    assert "The last scan did not finish" in text_of(staff.get(LIST))
    assert "ZeroDivisionError" in caplog.text
    assert work() == 0


def test_not_duplicates_can_be_withdrawn(staff, pair):
    suggestions.refresh(Customer)
    form = {"record": [record.pk for record in pair]}
    staff.post(url("storedsuggestion_dismiss", LABEL), form)
    assert "No duplicate customers were found" in text_of(staff.get(LIST))
    assert f"by {staff.user}" in text_of(staff.get(url("storedsuggestion_dismissed", LABEL)))
    withdraw(staff)
    assert len(staff.get(LIST).context["groups"]) == 1


def test_truncate_clears_only_that_entitys_scan(pair):
    Lead.objects.bulk_create([Lead(name="Ann"), Lead(name="Ann")])
    for model in (Customer, Lead):
        suggestions.refresh(model)
    assert StoredSuggestion.objects.count() == 2
    with connection.cursor() as cursor:
        cursor.execute("TRUNCATE tenantapp_lead")
    assert [one.scan_id for one in StoredSuggestion.objects.all()] == [Scan.objects.get().pk] == [LABEL]


def test_an_unknown_lookalike_kind_fails_a_check(monkeypatch):
    monkeypatch.setattr(type(entity_for(Customer)), "lookalikes", {"city": "town", "name": "person"})
    [error] = check_entities()
    assert error.id == "linking.E007"
    assert "'town'" in error.msg


def test_the_dashboard_starts_a_first_scan_and_says_what_its_count_lacks(staff, shop, pair, work):
    assert "? Possible duplicates Not scanned yet: customers" in text_of(staff.get("/admin/"))
    assert work() == 1
    assert "1 Possible duplicate Up to date" in text_of(staff.get("/admin/"))
    CustomerFactory(shop=shop)
    assert "include newer changes" in text_of(staff.get("/admin/"))
    assert work() == 0


def test_opening_the_list_scans_for_its_other_tabs_too(staff, pair, work):
    Lead.objects.create(name="Ann", owner=staff.user.username)
    staff.get(LIST)
    work()
    assert set(Scan.objects.values_list("entity", flat=True)) == {LABEL, "tenantapp.lead"}

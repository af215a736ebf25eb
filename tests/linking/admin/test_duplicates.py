from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from linking import suggestions
from linking.checks import check_entities
from linking.entities import entity_for
from linking.models import Scan, StoredSuggestion
from tests.imports import load
from tests.linking.admin.support import text_of, url
from tests.tenantapp.factories import CustomerFactory
from tests.tenantapp.models import Customer, Lead

LABEL = "tenantapp.customer"
LIST = f"{url('storedsuggestion_changelist')}?model={LABEL}"


@pytest.fixture
def pair(shop):
    return CustomerFactory.create_batch(2, shop=shop, name="Ann", email="ann@mail.example")


def test_a_worker_scans_once_when_the_list_is_stale(staff, pair, work):
    for _ in range(2):
        assert "A scan is under way" in text_of(staff.get(LIST))
    assert not Scan.objects.exists()
    assert work() == 1
    assert "Same email" in text_of(staff.get(LIST))
    assert work() == 0


def test_age_and_imports_make_it_stale(staff, shop, pair, work):
    suggestions.refresh(Customer)
    Scan.objects.update(started_at=timezone.now() - timedelta(hours=2))
    assert "newer changes are missing" in text_of(staff.get(LIST))
    assert work() == 1
    load("shop-customers", "name", "Bea", scope=shop.pk)
    staff.get(LIST)
    assert work() == 1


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
    staff.post(url("storedsuggestion_restore", LABEL), form)
    assert len(staff.get(LIST).context["pairs"]) == 1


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
    assert "1 Possible duplicate As of the last scan" in text_of(staff.get("/admin/"))
    Scan.objects.update(started_at=timezone.now() - timedelta(days=1))
    assert "scan newer changes" in text_of(staff.get("/admin/"))
    assert work() == 0


def test_opening_the_list_scans_for_its_other_tabs_too(staff, pair, work):
    Lead.objects.create(name="Ann", owner=staff.user.username)
    staff.get(LIST)
    work()
    assert set(Scan.objects.values_list("entity", flat=True)) == {LABEL, "tenantapp.lead"}

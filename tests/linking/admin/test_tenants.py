"""The pages say whose a run, a question or an answer is, and whom an answer binds."""

import pytest
from django.test import Client

from linking import review
from linking.models import Answer
from tests.importer.admin.clerk import Clerk
from tests.imports import load
from tests.linking.admin.support import latest, missing, said, text_of, url
from tests.tenantapp.factories import CustomerFactory, ShopFactory, tenant_staff
from tests.tenantapp.models import Label, Order

pytestmark = pytest.mark.django_db

SHARED = "Labels are shared, so the answer holds for the imports of all tenants."


def test_a_superuser_is_told_the_tenant_and_its_staff_are_not(admin_client, staff, shop):
    shop.name = "<b>North</b>"
    shop.save()
    answer = review.answer(missing(shop, "Ann").pk, "create").answer
    question = missing(shop, "Bo")
    run = question.held_rows.get().run_id
    pages = [url("question_changelist"), url("question_change", question.pk), url("answer_changelist")]
    pages += [url("answer_change", answer.pk), "/admin/importer/run/", f"/admin/importer/run/{run}/"]
    for page in pages:
        assert "<b>North</b>" in text_of(admin_client.get(page)), page
        assert "North" not in text_of(staff.get(page)), page


def test_a_preview_and_its_button_name_the_tenant(admin_user):
    clerk = Clerk(admin_user).upload(Order, "number", "A", scope=ShopFactory(name='"N"').pk).preview()
    assert 'Shop: "N"' in clerk.text
    assert 'value="Confirm import for &quot;N&quot;"' in clerk.page.content.decode()


def test_an_answer_about_a_shared_record_says_so_and_others_can_find_it(staff, shop):
    vip = Label.objects.create(name="vip")
    load("shop-orders", "number,label", "N-1,premium", scope=shop.pk, missing={"label": "hold"})
    assert SHARED in text_of(staff.get(url("question_change", latest().pk)))
    assert SHARED in text_of(staff.post(url("question_together"), {"action": "create", "all": "on"}))
    staff.post(url("question_answer", latest().pk), {"record": vip.pk})
    assert SHARED in text_of(staff.get(url("answer_change", Answer.objects.get().pk)))
    review.answer(missing(shop, "Secret Ltd").pk, "create")

    (other := Client()).force_login(tenant_staff())
    found = text_of(other.get(url("answer_changelist"), {"q": "Premium"}))
    assert "Link to vip" in found
    assert staff.user.username not in found
    for text in ("", "prem", "Secret Ltd"):
        assert "Someone else" not in text_of(other.get(url("answer_changelist"), {"q": text}))


def test_records_of_two_tenants_are_refused_in_the_sites_own_words(admin_client):
    query = {"record": [customer.pk for customer in CustomerFactory.create_batch(2)]}
    page = admin_client.get(url("storedsuggestion_merge", "tenantapp.customer"), query)
    assert said(page) == "These belong to more than one shop, so they cannot be merged."

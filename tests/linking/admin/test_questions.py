from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.db import connection
from django.utils import timezone

from importer.models import HeldRow
from linking import review
from linking.admin import waiting
from linking.errors import Refused
from linking.models import Answer, BackgroundJob, Merge
from tests.imports import load, stored
from tests.linking.admin.support import (
    hidden,
    in_conflict,
    in_doubt,
    latest,
    missing,
    orders,
    said,
    text_of,
    url,
)
from tests.tenantapp.factories import CustomerFactory, OrderFactory
from tests.tenantapp.models import Customer, Order

QUEUE = url("question_changelist")


def answer(client, question, query="", **data):
    return client.post(url("question_answer", question.pk) + query, data)


def listed(response):
    return [one.question.pk for one in response.context["listed"]]


def test_the_queue_has_most_rows_first_and_filters_by_run_and_kind(staff, shop):
    few, _ = in_doubt(shop, "Ann", rows=1)
    many, _ = in_doubt(shop, "Bea", rows=3)
    conflict = in_conflict(shop)
    page = staff.get(QUEUE)
    assert listed(page) == [many.pk, conflict.pk, few.pk]
    assert "3 questions hold back 6 rows" in text_of(page)
    assert listed(staff.get(QUEUE, {"run": few.held_rows.get().run_id})) == [few.pk]
    assert listed(staff.get(QUEUE, {"kind": "conflict"})) == [conflict.pk]
    assert len(listed(staff.get(QUEUE, {"kind": "missing"}, follow=True))) == 3
    found = waiting(page.wsgi_request)
    assert (found.questions, found.rows, found.questions_url) == (3, 6, QUEUE)


def test_the_queue_is_paged(staff, shop):
    missing(shop, *(f"Name {n}" for n in range(53)))
    assert [len(listed(staff.get(QUEUE, {"p": p}))) for p in (1, 2, "x")] == [50, 3, 50]


def test_a_question_shows_candidates_their_use_and_its_rows(staff, shop):
    question, (_, penang) = in_doubt(shop)
    OrderFactory.create_batch(2, shop=shop, customer=penang)
    text = text_of(staff.get(url("question_change", question.pk)))
    assert "“Ann Lee” matched 2 customers" in text
    assert "Ipoh nothing" in text
    assert "Penang 2 orders" in text
    assert "From rows.csv Row number customer 2 N" in text


def test_a_row_that_would_overwrite_shows_its_own_values(staff, shop):
    CustomerFactory(shop=shop, name="Ann", city="Ipoh")
    load("shop-customers", "name,city", "Ann,Penang", scope=shop.pk)
    assert "In the file Ann Penang" in text_of(staff.get(url("question_change", latest().pk)))


def test_linking_imports_the_rows_and_leads_to_the_next_question(staff, shop):
    first, _ = in_doubt(shop, "Ann", rows=3)
    second, (_, penang) = in_doubt(shop, "Bea", rows=2)
    third, _ = in_doubt(shop, "Cy")
    reply = answer(staff, second, record=penang.pk)
    assert reply.url == url("question_change", third.pk)
    assert "Rows: 2 created" in said(reply)
    assert penang.orders.count() == 2
    assert Answer.objects.get().answered_by == staff.user.username
    assert LogEntry.objects.get().change_message == f"Answered: link to “Bea” #{penang.pk}."
    assert answer(staff, third, action="discard").url == url("question_change", first.pk)
    assert answer(staff, first, action="create").url == QUEUE
    assert Customer.objects.filter(name="Ann").count() == 3
    assert Order.objects.count() == 5


def test_answering_twice_answers_once(staff, shop):
    question, _ = in_doubt(shop)
    answer(staff, question, action="create")
    assert "no open question" in said(answer(staff, question, action="create"))
    assert Customer.objects.count() == 3


def test_the_run_filter_goes_along(staff, shop):
    in_doubt(shop, rows=5)
    question = missing(shop, "Xi")
    query = f"?run={question.held_rows.get().run_id}"
    assert answer(staff, question, query, action="create").url == QUEUE + query


def test_a_missing_link_searches_within_its_scope(admin_client, shop):
    own, _ = CustomerFactory(shop=shop, name="Ann Lee-Tan"), CustomerFactory(name="Ann Other")
    question = missing(shop, "Ann L")
    for query in ({}, {"q": "tan ann"}):
        page = admin_client.get(url("question_change", question.pk), query)
        assert [row["record"] for row in page.context["found"]["rows"]] == [own]
    answer(admin_client, question, record=own.pk)
    assert own.orders.count() == 1


def test_a_search_puts_the_likest_first(staff, shop):
    for name in [*(f"Joanna {n}" for n in range(10)), "Annie Ong", "Ann Lee"]:
        CustomerFactory(shop=shop, name=name)
    page = staff.get(url("question_change", missing(shop, "Ann Leigh").pk))
    assert page.context["found"]["rows"][0]["record"].name == "Ann Lee"
    assert "More match" in text_of(page)


def test_a_value_late_in_many_rows_is_on_offer(staff, shop):
    load("shop-customers", "email,name", *["bo@mail.example,Bo"] * 150, "bo@mail.example,Bob", scope=shop.pk)
    assert "2 Name: Bo 152 Name: Bob" in text_of(staff.get(url("question_change", latest().pk)))


def test_a_conflict_takes_a_value_for_each_field(staff, shop):
    question = in_conflict(shop)
    assert "3 Name: Bob City: Penang" in text_of(staff.get(url("question_change", question.pk)))
    ids = {o["value"]: o["id"] for options in question.detail["fields"].values() for o in options}
    assert "each field" in said(answer(staff, question, action="take", **{"take:name": ids["Bob"]}))
    answer(staff, question, action="take", **{"take:name": ids["Bob"], "take:city": ids["Ipoh"]})
    assert stored(Customer, "name", "city") == [("Bob", "Ipoh")]


def test_rows_in_conflict_can_be_kept_separate_and_are_listed_as_one_answer(staff, shop):
    answer(staff, in_conflict(shop), action="separate")
    assert stored(Customer, "name") == ["Bo", "Bob"]
    assert text_of(staff.get(url("answer_changelist"))).count("Keep the rows separate") == 1


@pytest.mark.parametrize(
    "data",
    [
        {},
        {"action": "separate"},
        {"action": "record"},
        {"action": "take"},
        {"record": "x\0"},
        {"record": "9" * 30},
    ],
)
def test_a_bad_answer_changes_nothing(staff, shop, data):
    question, _ = in_doubt(shop)
    reply = answer(staff, question, **data)
    assert reply.url == url("question_change", question.pk)
    assert said(reply)
    assert not Answer.objects.exists()


def test_one_click_merges_candidates_that_agree(staff, shop):
    question, (idle, used) = in_doubt(shop, cities=("Ipoh", ""))
    OrderFactory(shop=shop, customer=used)
    reply = answer(staff, question, action="merge", candidate=[idle.pk, used.pk])
    assert reply.url == QUEUE
    assert stored(Customer, "pk", "city") == [(used.pk, "Ipoh")]
    assert used.orders.count() == 2


def test_candidates_that_differ_go_to_the_merge_page_and_then_on(staff, shop):
    question, pair = in_doubt(shop, rows=2)
    following = missing(shop, "Xi")
    reply = answer(staff, question, action="merge", candidate=[c.pk for c in pair])
    assert not Merge.objects.exists()
    form = hidden(staff.get(reply.url)) | {"take:city": pair[1].pk, "confirm": ""}
    assert staff.post(reply.url, form).url == url("question_change", following.pk)
    assert stored(Order, "customer__city") == ["Penang", "Penang"]


def test_candidates_that_the_person_has_not_seen_are_not_merged(staff, shop):
    question, (one, two, _) = in_doubt(shop, cities=("", "", ""))
    assert "have changed" in said(answer(staff, question, action="merge", candidate=[one.pk, two.pk]))
    assert Customer.objects.count() == 3


def test_a_settled_question_is_released_by_a_post_and_not_by_a_get(staff, shop):
    question, (gone, left) = in_doubt(shop)
    gone.delete()
    assert "No choice is left" in text_of(staff.get(QUEUE))
    assert "Import its rows" in text_of(staff.get(url("question_change", question.pk)))
    assert not Order.objects.exists()
    staff.post(url("question_sweep"))
    assert left.orders.count() == 1


def test_deleting_in_the_admin_releases_rows(staff, shop, django_capture_on_commit_callbacks):
    _, (gone, left) = in_doubt(shop)
    with django_capture_on_commit_callbacks(execute=True):
        staff.post(f"/admin/tenantapp/customer/{gone.pk}/delete/", {"post": "yes"})
    assert left.orders.count() == 1


class TestTogether:
    def test_it_is_shown_first_and_leaves_out_what_cannot_take_it(self, staff, shop):
        chosen = [missing(shop, "Xi").pk, missing(shop, "Yu").pk, in_conflict(shop).pk]
        missing(shop, "Zed")
        page = staff.post(url("question_together"), {"action": "create", "question": chosen})
        assert "Left out: 1 question" in text_of(page)
        assert not Customer.objects.exists()
        staff.post(url("question_together"), hidden(page) | {"confirm": ""})
        assert stored(Customer, "name") == ["Xi", "Yu"]
        assert LogEntry.objects.count() == 2

    def test_all_can_be_linked_to_one_record(self, staff, shop):
        ann = CustomerFactory(shop=shop, name="Ann Lee")
        missing(shop, "A. Lee", "Lee, Ann")
        page = staff.post(url("question_together"), {"action": "record", "all": "on", "q": "ann"})
        assert f"Link to #{ann.pk}" in text_of(page)
        staff.post(url("question_together"), hidden(page) | {"record": ann.pk})
        assert ann.orders.count() == 2

    def test_rows_that_are_linked_to_one_record_are_planned_together(self, staff, shop):
        *_, target = (CustomerFactory(shop=shop, name=name, city="Oslo") for name in ("Xi", "Yu", "Ann"))
        load("shop-customers", "name,city", "Xi,Paris", "Yu,Nice", scope=shop.pk)
        page = staff.post(url("question_together"), {"action": "record", "all": "on", "q": "ann"})
        staff.post(url("question_together"), hidden(page) | {"record": target.pk})
        assert (review.open_questions().get().kind, stored(Customer, "city")) == ("conflict", ["Oslo"] * 3)

    def test_a_question_that_came_later_is_not_covered(self, staff, shop):
        missing(shop, "Xi")
        page = staff.post(url("question_together"), {"action": "discard", "all": "on"})
        later = missing(shop, "Yu")
        staff.post(url("question_together"), hidden(page) | {"confirm": ""})
        assert list(review.open_questions()) == [later]

    def test_many_go_to_a_worker(self, staff, shop, work):
        missing(shop, *(f"Name {n}" for n in range(11)))
        reply = staff.post(url("question_together"), {"action": "create", "all": "on", "confirm": ""})
        assert "background" in said(reply)
        assert not Order.objects.exists()
        assert work() == 1
        assert Order.objects.count() == 11


class TestManyRows:
    @pytest.fixture(autouse=True)
    def _few_are_many(self, settings):
        settings.LINKING_ROWS_IN_REQUEST = 2

    def test_a_worker_imports_them(self, staff, shop, work):
        question, (ipoh, penang) = in_doubt(shop, rows=3)
        assert "A background task sees to the 3 rows" in said(answer(staff, question, record=ipoh.pk))
        assert not Order.objects.exists()
        assert "Answered, in progress" in text_of(staff.get(QUEUE))
        assert "given already" in said(answer(staff, question, record=penang.pk))
        assert work() == 1
        assert ipoh.orders.count() == 3
        assert not BackgroundJob.objects.exists()

    def test_the_immediate_backend_needs_no_worker(self, staff, shop):
        question, (ipoh, _) = in_doubt(shop, rows=3)
        assert "background" not in said(answer(staff, question, record=ipoh.pk))
        assert ipoh.orders.count() == 3

    def test_a_failure_is_shown_and_the_question_can_be_answered_again(self, staff, shop, work):
        question, (gone, left, _) = in_doubt(shop, rows=3, cities="abc")
        answer(staff, question, record=gone.pk)
        gone.delete()
        work()
        assert "not carried out. There is no customer" in text_of(
            staff.get(url("question_change", question.pk))
        )
        answer(staff, question, record=left.pk)
        work()
        assert left.orders.count() == 3

    def test_an_answer_that_no_worker_takes_can_be_given_again(self, staff, shop, work):
        question, _ = in_doubt(shop, rows=3)
        answer(staff, question, action="create")
        BackgroundJob.objects.update(created_at=timezone.now() - timedelta(minutes=1))
        assert "No worker has taken this yet" in text_of(staff.get(QUEUE))
        BackgroundJob.objects.update(created_at=timezone.now() - BackgroundJob.LOST_AFTER)
        assert "Try again" in text_of(staff.get(url("question_change", question.pk)))
        answer(staff, question, action="create")
        assert work() == 2
        assert Customer.objects.count() == 3

    def test_a_merge_leaves_them_to_a_worker_too(self, staff, shop, work):
        question, pair = in_doubt(shop, rows=3, cities=("", ""))
        assert "background" in said(answer(staff, question, action="merge", candidate=[c.pk for c in pair]))
        assert (Customer.objects.count(), Order.objects.count()) == (1, 0)
        work()
        assert (Order.objects.count(), HeldRow.objects.count()) == (3, 0)


def test_a_busy_lock_is_a_message(staff, shop, monkeypatch):
    def busy(*args, **kwargs):
        raise Refused("Gave up after waiting.")

    question, _ = in_doubt(shop)
    monkeypatch.setattr(review, "answer_all", busy)
    assert said(answer(staff, question, action="create")) == "Gave up after waiting."
    assert not LogEntry.objects.exists()


def test_a_withdrawn_answer_is_asked_again(staff, shop):
    question, (ipoh, _) = in_doubt(shop)
    answer(staff, question, record=ipoh.pk)
    assert orders(shop, "Ann Lee").held == 0
    assert f"Link to Ann Lee #{ipoh.pk}" in text_of(staff.get(url("answer_changelist"), {"q": "ann"}))
    assert not staff.get(url("answer_changelist"), {"q": "bea"}).context["listed"]
    staff.post(url("answer_withdraw", Answer.objects.get().pk))
    assert LogEntry.objects.latest("pk").change_message == "Withdrew the answer."
    assert orders(shop, "Ann Lee").held == 1


def test_rows_whose_questions_a_truncate_has_settled_can_be_imported(staff, shop):
    in_doubt(shop, rows=2)
    with connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE; TRUNCATE tenantapp_customer CASCADE")
    assert "2 held rows need no answer any more. Import them" in text_of(
        staff.get(url("question_changelist"))
    )
    result = staff.get(f"/admin/importer/run/{HeldRow.objects.first().run_id}/")
    assert "import them from the queue" in text_of(result)
    assert "held row" not in text_of(staff.post(url("question_sweep"), follow=True))
    assert not HeldRow.objects.exists()

"""What an answer will change, and changing the answer afterwards."""

from datetime import timedelta

import pytest
from django.db import connection
from django.db.models.signals import post_delete
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from importer.models import HeldRow, Release, Run
from importer.pruning import prune_imports
from importer.undo import undo_import
from linking import review
from linking.models import Answer, JournalPage
from tests.imports import index_is_right, load, outcomes, stored
from tests.linking.admin.support import in_conflict, in_doubt, latest, missing, said, text_of, url
from tests.tenantapp.factories import CustomerFactory, OrderFactory, StaffFactory
from tests.tenantapp.models import Customer, Label, Order


def answer(client, question, **data):
    return client.post(url("question_answer", question.pk), data)


def change(client, question):
    return client.post(url("answer_reopen", review.standing_answers().get(question=question).pk))


def page_of(client, question):
    return text_of(client.get(url("answer_change", review.standing_answers().get(question=question).pk)))


def is_refused(client, question, why):
    """The answer's page says why in place of the button, and so does a post from an older page."""
    page = page_of(client, question)
    return why in page and "asks again now" not in page and why in said(change(client, question))


def customers(shop, *lines, **options):
    return load("shop-customers", *lines, scope=shop.pk, **options)


def conflicts(shop, numbers):
    customers(shop, "email,name", *(f"c{n}@mail.example,{name} {n}" for n in numbers for name in ("A", "B")))


@pytest.mark.parametrize(
    ("options", "replaced"),
    [({}, ["city"]), ({"blank": "clear"}, ["email", "city"]), ({"on_existing": "fill"}, [])],
)
def test_a_question_says_what_linking_replaces_and_that_is_what_it_replaces(staff, shop, options, replaced):
    ann = CustomerFactory(shop=shop, name="Ann", city="Ipoh", email="ann@mail.example")
    CustomerFactory(shop=shop, name="Ann", city="Kluang")
    customers(shop, "name,town,email", "Ann,Penang,", map={"town": "city"}, **options)
    page = staff.get(url("question_change", latest().pk))
    assert next(row["replaces"] for row in page.context["table"]["rows"] if row["record"] == ann) == replaced
    assert ("Replaces its" in text_of(page)) == bool(replaced)
    answer(staff, latest(), record=ann.pk)
    now = Customer.objects.get(pk=ann.pk)
    assert [name for name in ("email", "city") if getattr(now, name) != getattr(ann, name)] == replaced


def test_a_link_replaces_nothing(staff, shop):
    question, _ = in_doubt(shop)
    assert "Replaces its" not in text_of(staff.get(url("question_change", question.pk)))


def test_linking_many_rows_to_one_record_says_what_they_replace(staff, shop):
    for name in ("Ann", "Bea"):
        CustomerFactory(shop=shop, name=name, city="Ipoh")
    customers(shop, "name,city", "Ann,Penang", "Bea,Kluang")
    page = staff.post(url("question_together"), {"action": "record", "all": "on", "q": "Ann"})
    assert "Replaces its name, city" in text_of(page)


def test_candidates_that_agree_with_the_row_come_first(staff, shop):
    for city in ("Ipoh", "Pahang", "Penang Hill"):
        CustomerFactory(shop=shop, name="Ann", city=city)
    customers(shop, "name,city", "Ann,Penang Hills")
    rows = staff.get(url("question_change", latest().pk)).context["table"]["rows"]
    assert [row["record"].city for row in rows] == ["Penang Hill", "Pahang", "Ipoh"]


def test_a_title_follows_its_candidates(staff, shop):
    _, namesakes = in_doubt(shop, cities=("Ipoh", "Penang", "Kluang"))
    for title in ("matched 3 customers", "matched 2 customers", "is no longer in doubt"):
        assert f"“Ann Lee” {title}" in text_of(staff.get(url("question_changelist")))
        namesakes.pop().delete()


def test_a_question_follows_candidates_that_are_added_or_renamed(staff, shop):
    question, (ipoh, penang) = in_doubt(shop)
    Customer.objects.filter(pk=ipoh.pk).update(name="Other")
    added = CustomerFactory.create_batch(2, shop=shop, name="Ann Lee")
    assert "“Ann Lee” matched 3 customers" in text_of(staff.get(url("question_changelist")))
    shown = staff.get(url("question_change", question.pk)).context["asked"].candidates
    assert shown == [penang.pk, *(one.pk for one in added)]


def test_changing_an_answer_moves_its_rows(staff, shop):
    question, (ipoh, penang) = in_doubt(shop, rows=2)
    answer(staff, question, record=ipoh.pk)
    assert "Change Takes back" in page_of(staff, question)
    assert (ipoh.orders.count(), review.open_questions().count()) == (2, 0)
    assert change(staff, question).url == url("question_change", question.pk)
    assert (Order.objects.count(), outcomes(Run.objects.get())) == (0, {"held": 2})
    answer(staff, question, record=penang.pk)
    assert (penang.orders.count(), outcomes(Run.objects.get())) == (2, {"created": 2})
    assert review.standing_answers().get().record == str(penang.pk)
    assert not undo_import(Run.objects.get()).kept
    assert not Order.objects.exists()


def test_changing_an_answer_brings_back_what_it_overwrote(staff, shop):
    CustomerFactory(shop=shop, name="Ann", city="Ipoh")
    lines = ("name,city", "Ann,Penang", "Bo,Kluang")
    customers(shop, *lines)
    question, pages = latest(), JournalPage.objects.count()
    answer(staff, question, record=Customer.objects.get(name="Ann").pk)
    change(staff, question)
    assert (stored(Customer, "city"), JournalPage.objects.count()) == (["Ipoh", "Kluang"], pages)
    answer(staff, question, action="create")
    assert stored(Customer, "city") == ["Ipoh", "Kluang", "Penang"]
    assert outcomes(customers(shop, *lines)) == {"unchanged": 2}
    assert index_is_right(Customer)


@pytest.mark.parametrize("action", ["create", "discard"])
def test_a_new_record_or_a_discard_can_be_taken_back(staff, shop, action):
    question = missing(shop, "Xi")
    before = list(Run.objects.values()), list(HeldRow.objects.values())
    answer(staff, question, action=action)
    change(staff, question)
    assert (list(Run.objects.values()), list(HeldRow.objects.values())) == before
    assert [Customer.objects.count(), Run.objects.get().notes.count()] == [0, 0]
    answer(staff, question, record=CustomerFactory(shop=shop, name="Xi Ong").pk)
    assert stored(Order, "customer__name") == ["Xi Ong"]


def test_chosen_values_are_shown_and_can_be_chosen_again(staff, shop):
    question = in_conflict(shop)
    ids = {o["value"]: o["id"] for options in question.detail["fields"].values() for o in options}
    answer(staff, question, action="take", **{"take:name": ids["Bob"], "take:city": ids["Ipoh"]})
    text = text_of(staff.get(url("answer_changelist")))
    assert "Name: Bob" in text
    assert "City: Ipoh" in text
    change(staff, question)
    answer(staff, question, action="take", **{"take:name": ids["Bo"], "take:city": ids["Penang"]})
    assert stored(Customer, "name", "city") == [("Bo", "Penang")]


def test_an_answer_that_has_been_built_on_stays(staff, shop):
    question = missing(shop, "Xi")
    answer(staff, question, action="create")
    OrderFactory(shop=shop, number="Later", customer=Customer.objects.get())
    assert is_refused(staff, question, "cannot be changed. Xi: order “Later” points at it")
    assert (Order.objects.count(), review.standing_answers().count(), HeldRow.objects.count()) == (2, 1, 0)
    assert set(JournalPage.objects.values_list("cause", flat=True)) == {Run.objects.get().cause}


def test_change_is_not_offered_once_a_record_is_edited_and_looking_sends_no_signal(staff, shop):
    question, heard = missing(shop, "Xi"), []
    answer(staff, question, action="create")

    def listen(instance, **_):
        heard.append(instance)

    post_delete.connect(listen, Customer)
    assert "Change Takes back" in page_of(staff, question)
    post_delete.disconnect(listen, Customer)
    assert not heard
    Order.objects.update(number="Edited")
    assert is_refused(staff, question, "Edited: “Number” was edited since the import")


def test_the_answer_to_an_undone_import_cannot_be_changed(staff, shop):
    question, (ipoh, _) = in_doubt(shop)
    answer(staff, question, record=ipoh.pk)
    undo_import(Run.objects.get())
    assert is_refused(staff, question, "has been undone")


def test_a_row_with_two_questions_goes_back_by_its_last_answer(staff, shop):
    hold = {"customer": "hold", "label": "hold"}
    run = load("shop-orders", "number,customer,label", "N-1,Xi,Rush", scope=shop.pk, missing=hold)
    first, second = review.open_questions().order_by("pk")
    for question in (first, second):
        answer(staff, question, action="create")
    assert is_refused(staff, first, "Change that answer first")
    change(staff, second)
    assert [model.objects.count() for model in (Order, Customer, Label)] == [0, 0, 0]
    answer(staff, review.open_questions().get(), action="create")
    assert stored(Order, "customer__name", "label__name") == [("Xi", "Rush")]
    assert outcomes(Run.objects.get(pk=run.pk)) == {"created": 1}


def test_changing_an_answer_takes_the_permissions_of_an_undo(staff, client, shop):
    question, (ipoh, _) = in_doubt(shop)
    answer(staff, question, record=ipoh.pk)
    client.force_login(StaffFactory(shop=shop, may=["change_customer", "add_order", "change_order"]))
    assert is_refused(client, question, "needs permission to delete orders")
    client.force_login(StaffFactory(shop=shop, may=["change_customer", "delete_order"]))
    assert is_refused(client, question, "an import that you may not see")
    assert Order.objects.count() == 1


def test_many_answers_take_about_as_many_queries_as_few_and_go_back_together(staff, shop):
    def queries(numbers):
        conflicts(shop, numbers)
        with CaptureQueriesContext(connection) as captured:
            staff.post(url("question_together"), {"action": "separate", "all": "on", "confirm": ""})
        return len(captured)

    assert queries(range(12)) + 10 > queries(range(12, 72))
    assert Customer.objects.count() == 144
    assert "Change all 60" in page_of(staff, Answer.objects.latest("pk").question)
    assert "the 59 that were given along" in said(change(staff, Answer.objects.latest("pk").question))
    assert (Customer.objects.count(), review.open_questions().count()) == (24, 60)


def test_a_discard_that_dropped_the_rows_other_question_can_be_changed(staff, shop):
    hold = {"customer": "hold", "label": "hold"}
    load("shop-orders", "number,customer,label", "N-1,Xi,Rush", scope=shop.pk, missing=hold)
    answer(staff, first := review.open_questions().first(), action="discard")
    change(staff, first)
    connection.check_constraints()
    for _ in range(2):
        answer(staff, review.open_questions().get(), action="create")
    assert stored(Order, "customer__name", "label__name") == [("Xi", "Rush")]


@pytest.mark.parametrize("as_link", [True, False])
def test_a_changed_answer_holds_although_the_file_was_imported_again_meanwhile(staff, shop, as_link):
    ipoh, penang = (CustomerFactory(shop=shop, name="Ann", city=city) for city in ("Ipoh", "Penang"))
    file = (
        ("shop-orders", "number,customer", "N-1,Ann")
        if as_link
        else ("shop-customers", "name,city", "Ann,Kluang")
    )
    load(*file, scope=shop.pk)
    answer(staff, question := latest(), record=ipoh.pk)
    load(*file, scope=shop.pk)
    change(staff, question)
    answer(staff, question, record=penang.pk)
    assert outcomes(load(*file, scope=shop.pk)) == {"unchanged": 1}
    if as_link:
        assert Order.objects.get().customer == penang
    else:
        assert stored(Customer, "pk", "city") == [(ipoh.pk, "Ipoh"), (penang.pk, "Kluang")]


def test_pruning_drops_the_rows_that_an_answer_has_kept(staff, shop):
    question, (ipoh, _) = in_doubt(shop)
    answer(staff, question, record=ipoh.pk)
    prune_imports(timezone.now() + timedelta(days=1))
    assert not Release.objects.exists()
    assert is_refused(staff, question, "no longer kept")


def test_an_answer_says_if_one_that_was_given_with_it_is_in_the_way(staff, shop):
    conflicts(shop, range(11))
    staff.post(url("question_together"), {"action": "separate", "all": "on", "confirm": ""})
    Customer.objects.filter(name="A 3").update(city="Ipoh")
    assert "one of them cannot be changed. A 3:" in page_of(staff, Answer.objects.earliest("pk").question)


def test_a_message_keeps_the_spelling_of_a_files_name(staff, shop, monkeypatch):
    question, (ipoh, _) = in_doubt(shop)
    done = review.Answered(answer=None, kept=["k.csv, row 5: <b> is not written"])
    monkeypatch.setattr(review, "answer_all", lambda *_, **__: done)
    page = staff.post(url("question_answer", question.pk), {"record": ipoh.pk}, follow=True)
    assert "k.csv, row 5: <b> is not written" in text_of(page)

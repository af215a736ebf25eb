from types import SimpleNamespace

import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.db.models.signals import post_delete
from django.utils import timezone

from importer.crm.models import Contact, Tag
from linking import history
from linking.admin import Viewer
from linking.admin.kept import describe
from linking.history import reasons
from linking.merging import merge, prune, unmerge
from linking.models import Merge, Pair
from tests.imports import load, stored
from tests.linking.admin.support import hidden, said, text_of, url
from tests.linking.history.support import create
from tests.linking.merging.support import sql
from tests.mergeapp.models import Club, Dancer
from tests.tenantapp.factories import CustomerFactory, OrderFactory, StaffFactory
from tests.tenantapp.models import Card, Customer, Order

NEW = url("storedsuggestion_merge", "tenantapp.customer")


@pytest.fixture
def pair(shop):
    """The second has more pointing at it."""
    one = CustomerFactory(shop=shop, name="Ann", city="Ipoh", email="ann@mail.example")
    two = CustomerFactory(shop=shop, name="Ann", city="Penang")
    for customer in (one, two, two):
        OrderFactory(shop=shop, customer=customer)
    return one, two


def page_of(client, records, **query):
    return client.get(NEW, {"record": [record.pk for record in records], **query})


def confirm(client, page, **choices):
    return client.post(NEW, hidden(page) | {"confirm": "", **choices})


def test_merge_selected_leads_to_the_page_and_back(staff, pair):
    changelist = "/admin/tenantapp/customer/"
    assert "Merge selected customers" in text_of(staff.get(changelist))
    action = {"action": "merge_selected", "_selected_action": [record.pk for record in pair]}
    page = staff.post(changelist, action, follow=True)
    assert f"1 order will move to “Ann” #{pair[1].pk}" in text_of(page)
    assert confirm(staff, page, **{"take:city": pair[0].pk}).url == changelist
    assert stored(Customer, "pk", "city", "email") == [(pair[1].pk, "Ipoh", "ann@mail.example")]
    assert Merge.objects.get().merged_by == staff.user.username
    assert set(LogEntry.objects.values_list("object_id", "action_flag")) == {
        (str(pair[0].pk), 3),
        (str(pair[1].pk), 2),
    }


def test_one_record_is_too_few(staff, pair):
    action = {"action": "merge_selected", "_selected_action": pair[0].pk}
    assert "between 2 and 20" in said(staff.post("/admin/tenantapp/customer/", action))
    assert "between 2 and 20" in said(page_of(staff, pair[:1]))


def test_an_open_conflict_stops_it(staff, pair):
    assert "Make a choice" in text_of(confirm(staff, page_of(staff, pair)))
    assert Customer.objects.count() == 2


def test_a_choice_that_breaks_a_unique_rule_can_be_changed(staff, shop, pair):
    CustomerFactory(shop=shop, name="Al", city="Ipoh", email="ann@mail.example")
    Customer.objects.filter(pk=pair[0].pk).update(email="")
    Customer.objects.filter(pk=pair[1].pk).update(email="ann@mail.example")
    sql("CREATE UNIQUE INDEX once ON tenantapp_customer (email, city)")
    page = confirm(staff, page_of(staff, pair), **{"take:city": pair[0].pk})
    assert "would break the unique rule once with “Al”" in text_of(page)
    assert '<button class="button default" name="confirm">' in page.content.decode()


def test_another_survivor_keeps_the_choices(staff, pair):
    page = staff.post(NEW, hidden(page_of(staff, pair)) | {"stays": pair[0].pk, "take:city": pair[1].pk})
    assert "2 orders will move" in text_of(page)
    assert f'value="{pair[1].pk}" required checked' in page.content.decode()
    confirm(staff, page, **{"take:city": pair[1].pk})
    assert stored(Customer, "pk", "city") == [(pair[0].pk, "Penang")]


def test_a_record_can_be_left_out(staff, shop, pair):
    third = CustomerFactory(shop=shop)
    page = staff.post(NEW, hidden(page_of(staff, [*pair, third])) | {"without": third.pk})
    assert hidden(page)["record"] == [str(record.pk) for record in pair]


def test_a_clash_needs_a_choice(staff, pair):
    rich, _ = (Card.objects.create(customer=c, points=n) for c, n in zip(pair, (90, 5), strict=True))
    page, city = page_of(staff, pair), {"take:city": pair[0].pk}
    assert f"Keep card #{rich.pk} Points: 90" in text_of(page)
    assert "Make a choice" in text_of(confirm(staff, page, **city))
    confirm(staff, page, **city, **{page.context["clashes"][0]["name"]: f"tenantapp.Card:{rich.pk}"})
    assert stored(Card, "customer", "points") == [(pair[1].pk, 90)]


def test_records_that_changed_since_the_page_are_shown_again(staff, pair):
    page = page_of(staff, pair)
    Customer.objects.filter(pk=pair[0].pk).update(city="Muar")
    text = text_of(confirm(staff, page, **{"take:city": pair[0].pk}))
    assert "have changed" in text
    assert "Muar" in text
    assert not Merge.objects.exists()


def test_confirming_twice_merges_once(staff, pair):
    page = page_of(staff, pair)
    replies = [confirm(staff, page, **{"take:city": pair[0].pk}) for _ in range(2)]
    assert "may have been merged" in said(replies[1])
    assert Merge.objects.count() == 1


def test_not_duplicates_is_beside_it_and_next_stays_on_the_site(staff, pair):
    page = page_of(staff, pair, next="//elsewhere.example/")
    assert "Not duplicates" in text_of(page)
    form = hidden(page) | {"next": "https://elsewhere.example/"}
    reply = staff.post(url("storedsuggestion_dismiss", "tenantapp.customer"), form)
    assert reply.url == url("storedsuggestion_changelist")
    assert Pair.objects.get().dismissed_by == staff.user.username


class TestUnmerge:
    @pytest.fixture
    def done(self, pair):
        return merge(Customer, pair[1], pair[:1], takes={"city": pair[0]})

    def test_the_trial_comes_first_and_changes_nothing(self, staff, shop, pair, done):
        OrderFactory(shop=shop, customer=pair[1], number="Later")
        assert "Unmerge…" in text_of(staff.get(url("merge_changelist")))
        assert f"City Ann #{pair[0].pk}" in text_of(staff.get(url("merge_change", done.pk)))
        trial = staff.post(url("merge_unmerge", done.pk))
        assert f"Ann #{pair[0].pk}" in text_of(trial)
        assert "1 order (Later), Customer: has pointed at" in text_of(trial)
        assert Customer.objects.count() == 1
        staff.post(url("merge_unmerge", done.pk), hidden(trial) | {"confirm": ""})
        assert stored(Customer, "pk", "city") == [(pair[0].pk, "Ipoh"), (pair[1].pk, "Penang")]
        assert LogEntry.objects.count() == 2
        assert "Undone" in text_of(staff.get(url("merge_changelist")))
        assert "undone already" in said(staff.post(url("merge_unmerge", done.pk)))

    def test_the_trial_warns_of_an_undo_that_it_finishes_and_sends_no_signal(self, staff, shop, pair):
        new = create("run:1", Customer, shop=shop.pk, name="Ann")
        done, heard = merge(Customer, pair[0], [new]), []
        history.revert("run:1")

        def listen(instance, **_):
            heard.append(instance.pk)

        post_delete.connect(listen, Customer)
        trial = staff.post(url("merge_unmerge", done.pk))
        assert ("They go now" in text_of(trial), heard) == (True, [])
        staff.post(url("merge_unmerge", done.pk), hidden(trial) | {"confirm": ""})
        post_delete.disconnect(listen, Customer)
        assert (heard, Customer.objects.count()) == ([new.pk], 2)

    def test_a_merge_since_the_trial_is_not_undone_unseen(self, staff, shop, pair, done):
        trial = staff.post(url("merge_unmerge", done.pk))
        merge(Customer, pair[1], [CustomerFactory(shop=shop, name="Ann")])
        assert "afresh" in said(staff.post(url("merge_unmerge", done.pk), hidden(trial) | {"confirm": ""}))
        assert Customer.objects.count() == 1
        assert "merged again later" in text_of(staff.post(url("merge_unmerge", done.pk)))

    def test_an_undone_merge_has_no_button_though_it_left_an_edit(self, staff, done):
        Customer.objects.update(city="Muar")
        assert unmerge(done).kept
        assert "Unmerge…" not in text_of(staff.get(url("merge_changelist")))

    def test_a_merge_whose_survivor_is_deleted_has_no_button(self, staff, done):
        Order.objects.all().delete()
        Customer.objects.all().delete()
        for page in (url("merge_changelist"), url("merge_change", done.pk)):
            assert "without the record that stayed" in text_of(staff.get(page))
            assert "Unmerge…" not in text_of(staff.get(page))

    def test_a_refusal_names_the_record_that_cannot_come_back(self, staff, shop, pair, done):
        CustomerFactory(shop=shop, pk=pair[0].pk, name="Another")
        assert "because of the customer “Ann”" in said(staff.post(url("merge_unmerge", done.pk)))

    def test_a_pruned_merge_has_no_button(self, staff, done):
        prune(timezone.now())
        assert "Unmerge…" not in text_of(staff.get(url("merge_changelist")))
        assert "pruned" in said(staff.post(url("merge_unmerge", done.pk)))


def test_many_to_many_rows_are_named_by_their_ends(admin_client):
    contacts = [Contact.objects.create(first_name="Ann") for _ in range(2)]
    for contact, names in zip(contacts, ("ab", "c"), strict=True):
        contact.tags.set(Tag.objects.create(name=name) for name in names)
    page = admin_client.get(
        url("storedsuggestion_merge", "crm.contact"), {"record": [c.pk for c in contacts]}
    )
    assert "2 tags" in text_of(page)
    assert "1 link between contacts and tags will move" in text_of(page)


def test_staff_can_unmerge_records_that_had_the_same_tag(client, db):
    contacts, tag = [Contact.objects.create(first_name="Ann") for _ in range(2)], Tag.objects.create(name="a")
    tag.contacts.set(contacts)
    done = merge(Contact, contacts[0], contacts[1:])
    client.force_login(StaffFactory(may=["crm"]))
    client.post(url("merge_unmerge", done.pk), {"merge": done.pk, "confirm": ""})
    assert tag.contacts.count() == 2


def test_the_reasons_for_keeping_something_name_records_and_give_no_ids(admin_user):
    ann, tag = Contact.objects.create(first_name="Ann"), Tag.objects.create(name="Partner")
    why = [
        ("tags", reasons.LINK_FOLDED(target=str(tag.pk))),
        ("company", reasons.LEFT_BLANK(field="company", target="77")),
        ("", reasons.POINTED_AT(model="crm.Tag", record=str(tag.pk))),
    ]
    kept = [history.Kept("crm.Contact", str(ann.pk), *one).dump() for one in why]
    assert [one["reason"] for one in describe(Viewer(SimpleNamespace(user=admin_user)), kept)] == [
        "a merged record was linked to Partner too",
        "left blank: its “Company” is gone",
        "tag “Partner” points at it",
    ]
    outsider = Viewer(SimpleNamespace(user=StaffFactory(may=["view_contact"])))
    assert "Partner" not in str(describe(outsider, kept))


def test_a_merged_away_record_keeps_its_name_until_it_is_pruned(staff, shop):
    ann, anne = (CustomerFactory(shop=shop, name=name) for name in ("Ann", "Anne Lee"))
    done = merge(Customer, ann.pk, [anne.pk], takes={"name": ann.pk})
    for page in (url("merge_changelist"), url("merge_change", done.pk)):
        assert f"Anne Lee #{anne.pk}" in text_of(staff.get(page))
    prune(timezone.now())
    assert f"customer #{anne.pk}" in text_of(staff.get(url("merge_changelist")))


def test_an_unmerge_foretells_and_reports_the_rows_that_it_releases(staff, shop):
    ann, bob = (CustomerFactory(shop=shop, name=name, email=f"{name}@mail.example") for name in ("a", "b"))
    done = merge(Customer, ann.pk, [bob.pk], takes={"name": ann.pk, "email": ann.pk})
    assert "It would settle" not in text_of(staff.post(url("merge_unmerge", done.pk)))
    load("shop-customers", "email,city", "a@mail.example,Oslo", "b@mail.example,Ipoh", scope=shop.pk)
    trial = text_of(staff.post(url("merge_unmerge", done.pk)))
    assert "It would settle 1 question, and release its held rows." in trial
    reply = staff.post(url("merge_unmerge", done.pk), {"confirm": "", "merge": done.pk})
    assert "Rows: 2 updated." in said(reply)


def test_a_clash_has_no_value_that_its_own_form_leaves_out(staff, pair, monkeypatch):
    Card.objects.bulk_create(Card(customer=one, points=98760 + n) for n, one in enumerate(pair))
    assert "98761" in text_of(page_of(staff, pair))
    monkeypatch.setitem(admin.site._registry, Card, its_admin := admin.ModelAdmin(Card, admin.site))
    its_admin.exclude = ["points"]
    assert "98761" not in text_of(page_of(staff, pair))


@pytest.mark.parametrize(
    ("model", "field", "through", "one"),
    [(Club, "rivals", {}, "1 link between clubs"), (Dancer, "friends", {"since": 1}, "1 friendship")],
)
def test_a_symmetrical_link_counts_once(admin_client, monkeypatch, model, field, through, one):
    monkeypatch.setitem(admin.site._registry, model, admin.ModelAdmin(model, admin.site))
    monkeypatch.setattr(admin.site, "get_app_list", lambda _: [])  # the URLs do not have this app
    keep, lose, common, own = (model.objects.create() for _ in range(4))
    getattr(keep, field).add(common, through_defaults=through)
    getattr(lose, field).add(common, own, through_defaults=through)
    query = {"record": [keep.pk, lose.pk], "survivor": keep.pk}
    page = admin_client.get(url("storedsuggestion_merge", model._meta.label_lower), query)
    assert [[use.rows for use in column["uses"]] for column in page.context["columns"]] == [[1], [2]]
    assert [text.partition(" will ")[0] for text in page.context["effects"][:-1]] == [one, one]

"""Every review URL, against everyone who must not get through."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.contrib import admin
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from importer.admin.access import AdminAccess
from importer.models import Run
from linking import lock, review, suggestions
from linking.admin import Viewer, waiting
from linking.merging import merge
from linking.models import Answer, Merge, Pair
from linking.suggestions import batches
from tests.imports import load
from tests.linking.admin.support import hidden, in_conflict, in_doubt, latest, missing, said, text_of, url
from tests.tenantapp.factories import CustomerFactory, OrderFactory, ShopFactory, StaffFactory, tenant_staff
from tests.tenantapp.models import Card, Customer, Label, Lead, Order, Voucher

LABEL = "tenantapp.customer"
SECRET = "Zanzibar"
HOSTILE = "<img src=x onerror=alert(1)>\"'{{7*7}}"
NAMES = sorted(
    pattern.name.removeprefix("linking_")
    for model in apps.get_app_config("linking").get_models()
    if admin.site.is_registered(model)
    for pattern in admin.site.get_model_admin(model).urls
)
WRITTEN = ("linking", "importer", "tenantapp", "admin")


def build(shop, name):
    """Something for every page to show or change, all of it called ``name``."""
    answered, (chosen, _) = in_doubt(shop, f"{name} answered")
    answer = review.answer(answered.pk, "record", record=chosen.pk, by=name).answer
    question, pair = in_doubt(shop, f"{name} asked", cities=(name, name))
    survivor, loser = CustomerFactory.create_batch(2, shop=shop, name=f"{name} merged")
    dismissed = CustomerFactory.create_batch(2, shop=shop, name=f"{name} dismissed")
    suggestions.not_duplicates(Customer, *dismissed, by=name)
    done = merge(Customer, survivor, [loser], by=name)
    suggestions.refresh(Customer)
    group = suggestions.Suggestion(tuple(record.pk for record in pair), 1, ())
    batches.plan(batch := batches.create(Customer, [group], scope=str(shop.pk), by=name))
    ids = {"question": question.pk, "answer": answer.pk, "merge": done.pk, "batch": batch.pk}
    dismissal = Pair.objects.filter(dismissed_by=name).latest("pk").pk
    return SimpleNamespace(**ids, pair=[record.pk for record in pair], dismissal=dismissal)


def requests(world, name):
    """Method, path and data of the requests that do a URL's work. A new URL fails here until it is listed."""
    table = {
        "question_changelist": [("get", [], {})],
        "question_change": [("get", [world.question], {"q": "a"})],
        "question_answer": [
            ("post", [world.question], {"record": world.pair[0]}),
            ("post", [world.question], {"action": "merge", "candidate": world.pair}),
        ],
        "question_together": [
            ("post", [], {"action": "record", "question": world.question, "q": "a"}),
            ("post", [], {"action": "discard", "all": "on", "confirm": ""}),
        ],
        "question_sweep": [("post", [], {})],
        "answer_changelist": [("get", [], {})],
        "answer_change": [("get", [world.answer], {})],
        "answer_reopen": [("post", [world.answer], {})],
        "answer_withdraw": [("post", [world.answer], {})],
        "storedsuggestion_changelist": [("get", [], {"model": LABEL})],
        "storedsuggestion_scan": [("post", [LABEL], {})],
        "storedsuggestion_dismiss": [("post", [LABEL], {"record": world.pair})],
        "storedsuggestion_dismissed": [("get", [LABEL], {})],
        "storedsuggestion_restore": [("post", [LABEL], {"dismissal": world.dismissal})],
        "storedsuggestion_group": [("get", [LABEL], {"record": world.pair[0]})],
        "storedsuggestion_plan": [("post", [LABEL], {"policy": "first", "min_score": 0})],
        "storedsuggestion_batch": [("get", [world.batch], {}), ("post", [world.batch], {"step": "merge"})],
        "merge_changelist": [("get", [], {})],
        "storedsuggestion_merge": [
            ("get", [LABEL], {"record": world.pair}),
            ("post", [LABEL], {"record": world.pair, "confirm": ""}),
        ],
        "merge_change": [("get", [world.merge], {})],
        "merge_unmerge": [
            ("post", [world.merge], {}),
            ("post", [world.merge], {"merge": world.merge, "confirm": ""}),
        ],
    }
    return [(method, url(name, *args), data) for method, args, data in table[name]]


def replies(client, world, names=NAMES, **more):
    for name in names:
        for method, path, data in requests(world, name):
            yield name, method, getattr(client, method)(path, data, **more)


def state():
    """All that a page could change, but for what is only derived from the records."""
    derived = (
        "Scan",
        "StoredSuggestion",
        "Change",
        "KeyEntry",
        "IndexState",
        "DigestKey",
    )
    models = [
        m for app in WRITTEN for m in apps.get_app_config(app).get_models() if m.__name__ not in derived
    ]
    return [list(model._base_manager.order_by("pk").values()) for model in models]


def logged_in(user, **options):
    client = Client(**options)
    client.force_login(user)
    return client


def staff_without(shop, *codenames):
    user = tenant_staff(shop)
    user.user_permissions.remove(*user.user_permissions.filter(codename__in=codenames))
    return logged_in(user)


@pytest.fixture
def world(shop):
    return build(shop, SECRET)


@pytest.mark.parametrize("name", NAMES)
def test_a_url_is_closed_to_all_but_the_tenants_own_staff(world, shop, name):
    outsider, other = logged_in(StaffFactory(shop=shop)), logged_in(tenant_staff())
    shopless, owner = logged_in(StaffFactory(may=["tenantapp"])), logged_in(tenant_staff(shop))
    before = state()
    for *_, reply in replies(Client(), world, [name]):
        assert reply.url.startswith("/admin/login/")
    for *_, reply in replies(outsider, world, [name]):
        assert reply.status_code == 403
    for client in (other, shopless):
        for *_, reply in replies(client, world, [name], follow=True):
            assert SECRET not in reply.content.decode()
    assert state() == before
    # The same requests do get somewhere for the right person.
    pages = [reply for *_, reply in replies(owner, world, [name], follow=True)]
    assert SECRET in text_of(pages[0])


def test_changes_are_posts_with_a_csrf_token(world, shop):
    strict, before = logged_in(tenant_staff(shop), enforce_csrf_checks=True), state()
    for name in NAMES:
        for method, path, data in requests(world, name):
            if method == "post":
                assert strict.post(path, data).status_code == 403
            page = strict.get(path, data, follow=True)
            is_button = method == "post" and name not in ("storedsuggestion_merge", "storedsuggestion_batch")
            assert (page.status_code, "opens only from its button" in text_of(page)) == (200, is_button)
    assert state() == before


@pytest.mark.django_db(transaction=True)
def test_no_page_waits_for_the_write_lock(world, shop, monkeypatch):
    client = logged_in(tenant_staff(shop))
    CustomerFactory(shop=shop, name=f"{SECRET} asked")
    monkeypatch.setattr(review.questions, "MOST_PENDING", 0)  # so that the index has to catch up
    monkeypatch.setattr(lock, "within", lambda *_: pytest.fail("It waits."))
    with closing(connection.copy()) as importing, importing.cursor() as cursor:
        cursor.execute(f"SELECT pg_advisory_lock({lock.ALONE.key})")
        pages = {name: client.get(*request[1:]) for name in NAMES for request in requests(world, name)}
        assert client.get("/admin/").status_code == 200
        cursor.execute("SELECT pg_advisory_unlock_all()")
    assert "Change Takes back" in text_of(pages["answer_change"])
    assert "matched 2 customers" in text_of(pages["question_changelist"])
    assert "matched 3 customers" in text_of(client.get(url("question_changelist")))


def test_a_page_asks_for_the_tenant_and_a_permission_once(world, staff, monkeypatch):
    orders, asked = admin.site.get_model_admin(Order), []
    for hook in (orders.get_linking_scope, orders.has_import_permission):
        monkeypatch.setattr(orders, hook.__name__, lambda r, hook=hook: asked.append(hook) or hook(r))
    staff.get(url("question_change", world.question))
    assert sorted(hook.__name__ for hook in asked) == ["get_linking_scope", "has_import_permission"]


def test_view_permission_changes_nothing_and_offers_no_buttons(world, shop):
    client = logged_in(StaffFactory(shop=shop, may=["view_customer", "view_order"]))
    before = state()
    for name, method, reply in replies(client, world):
        if name in ("question_change", "question_answer", "question_together"):
            assert reply.url == url("question_changelist")
        elif name == "storedsuggestion_merge" or (method == "post" and name != "storedsuggestion_scan"):
            assert reply.status_code == 403, name
        elif method == "get":
            buttons = (
                "Link to #",
                "Withdraw</button>",
                "Change</button>",
                "Unmerge…",
                "Merge…",
                "Not duplicates</button>",
                "Discard",
                "See the plan",
                "Merge 1 group",
            )
            assert not [button for button in buttons if button in reply.content.decode()], name
    assert state() == before
    assert "Only those who may import see held rows" in text_of(client.get(url("question_changelist")))
    assert "Merge selected" not in text_of(client.get("/admin/tenantapp/customer/"))


@pytest.mark.parametrize(
    ("lacks", "action"),
    [
        ("add_customer", "create"),
        ("change_customer", "merge"),
        ("delete_customer", "merge"),
    ],
)
def test_an_answer_needs_what_its_work_needs(shop, lacks, action):
    question, pair = in_doubt(shop, cities=("", ""))
    data = {"action": action, "candidate": [record.pk for record in pair]}
    assert staff_without(shop, lacks).post(url("question_answer", question.pk), data).status_code == 403
    assert not Order.objects.exists()


def test_a_link_that_fills_a_record_needs_change_permission(shop):
    blank, full = CustomerFactory(shop=shop), CustomerFactory(shop=shop, email="other@mail.example")
    lines = ("number,customer,customer_email", "1,Ann,ann@mail.example")
    load("shop-orders", *lines, scope=shop.pk, missing={"customer": "hold"})
    client, path = staff_without(shop, "change_customer"), url("question_answer", latest().pk)
    assert client.post(path, {"record": blank.pk}).status_code == 403
    client.post(path, {"record": full.pk})
    assert full.orders.count() == 1


@pytest.mark.parametrize("lacks", ["add_order", "change_order"])
def test_a_question_needs_what_importing_its_rows_needs(shop, lacks):
    question, _ = in_doubt(shop)
    client = staff_without(shop, lacks)
    assert not client.get(url("question_changelist")).context["listed"]
    assert "no open question" in said(client.post(url("question_answer", question.pk), {"action": "discard"}))


def test_an_admin_that_forbids_adding_stops_a_superuser_too(admin_client, shop, monkeypatch):
    question, _ = in_doubt(shop)
    monkeypatch.setattr(admin.site.get_model_admin(Order), "has_add_permission", lambda request: False)
    assert "add and change orders" in text_of(admin_client.get(url("question_change", question.pk)))
    assert admin_client.post(url("question_answer", question.pk), {"action": "discard"}).status_code == 403


def test_another_tenants_record_is_no_answer(staff, shop):
    question, _ = in_doubt(shop)
    reply = staff.post(url("question_answer", question.pk), {"record": CustomerFactory(name=SECRET).pk})
    assert "There is no customer" in said(reply)
    assert not Answer.objects.exists()


def test_merge_and_unmerge_need_permissions_on_related_models(shop):
    pair = CustomerFactory.create_batch(2, shop=shop, name="Ann")
    for customer in pair:
        OrderFactory(shop=shop, customer=customer)
        Card.objects.create(customer=customer)
    path, query = url("storedsuggestion_merge", LABEL), {"record": [record.pk for record in pair]}
    for lacks, text in (("change_order", "change orders"), ("delete_card", "delete cards")):
        client = staff_without(shop, lacks)
        page = client.get(path, query)
        assert f"needs permission to {text}" in text_of(page)
        assert client.post(path, hidden(page) | {"confirm": ""}).status_code == 403
    done = merge(Customer, pair[0], pair[1:])
    for lacks, text in (("change_order", "change orders"), ("add_card", "add cards")):
        client = staff_without(shop, lacks)
        assert "Unmerge…" not in text_of(client.get(url("merge_changelist")))
        assert f"needs permission to {text}" in text_of(client.get(url("merge_change", done.pk)))
        reply = client.post(url("merge_unmerge", done.pk), {"merge": done.pk, "confirm": ""})
        assert f"needs permission to {text}" in said(reply)
    assert Customer.objects.count() == 1


def test_a_scoped_entity_without_the_hook_is_for_superusers(staff, admin_client, shop):
    Voucher.objects.bulk_create([Voucher(shop=shop, code=SECRET), Voucher(shop=shop, code=SECRET)])
    load("shop-vouchers", "code", SECRET, scope=shop.pk)
    for path in (url("question_changelist"), "/admin/tenantapp/voucher/"):
        assert SECRET not in text_of(staff.get(path))
        assert SECRET in text_of(admin_client.get(path))


class TestSharedEntity:
    """Labels have no scope, but the orders that name them do."""

    @pytest.fixture
    def labels(self, db):
        return Label.objects.bulk_create([Label(name="Rush"), Label(name="Rush")])

    def test_a_question_that_holds_another_tenants_rows_is_hidden(self, staff, admin_client, shop, labels):
        load("shop-orders", "number,label", "1,Rush", scope=shop.pk)
        assert waiting(staff.get("/admin/").wsgi_request).questions == 1
        load("shop-orders", "number,label", f"{SECRET},Rush", scope=ShopFactory().pk)
        assert waiting(staff.get("/admin/").wsgi_request).rows == 0
        staff.post(url("question_answer", latest().pk), {"action": "discard"})
        assert SECRET in text_of(admin_client.get(url("question_change", latest().pk)))

    def test_another_tenants_use_is_not_counted_and_not_moved(self, staff, shop, labels):
        OrderFactory(shop=shop, label=labels[0])
        OrderFactory.create_batch(2, label=labels[1])
        path = url("storedsuggestion_merge", "tenantapp.label")
        page = staff.get(path, {"record": [label.pk for label in labels]})
        assert "Used by 1 order nothing that you may view Records that you cannot see" in text_of(page)
        assert staff.post(path, hidden(page) | {"confirm": ""}).status_code == 403
        assert not Merge.objects.exists()

    def test_another_tenants_answer_is_hidden(self, staff, labels):
        load("shop-orders", "number,label", f"1,{SECRET}", scope=ShopFactory().pk, missing={"label": "hold"})
        review.answer(latest().pk, "discard", by="someone else")
        assert not staff.get(url("answer_changelist")).context["listed"]


class TestNarrowQueryset:
    """Each person's admin shows only the leads that they own."""

    @pytest.fixture
    def mine(self, db):
        user = StaffFactory(username="mei", may=["tenantapp"])
        self.leads = Lead.objects.bulk_create(Lead(name="Ann", owner=o) for o in ("mei", SECRET, SECRET))
        self.viewer = Viewer(SimpleNamespace(user=user))
        return logged_in(user)

    def test_other_candidates_are_not_shown_counted_or_linked(self, mine):
        run = load("shop-leads", "name", "Ann")
        Run.objects.filter(pk=run.pk).update(access=AdminAccess.describe(self.viewer, Lead))
        page = mine.get(url("question_change", latest().pk), {"q": "Ann"})
        assert "“Ann” also fits a lead that you cannot see" in text_of(page)
        assert SECRET not in page.content.decode()
        assert "There is no lead" in said(
            mine.post(url("question_answer", latest().pk), {"record": self.leads[1].pk})
        )

    def test_other_peoples_runs_duplicates_and_merges_are_hidden(self, mine):
        load("shop-leads", "name", "Ann", by="someone else")
        suggestions.refresh(Lead)
        found = waiting(mine.get("/admin/").wsgi_request)
        assert (found.questions, found.duplicates) == (0, 0)
        merge(Lead, self.leads[0], self.leads[1:2], takes={"owner": self.leads[0]}, by="someone else")
        assert not mine.get(url("merge_changelist")).context["listed"]


def test_hostile_text_stays_text(staff, shop):
    world = build(shop, HOSTILE)
    for name, _, reply in replies(
        staff, world, sorted(NAMES, key=lambda name: name == "question_answer"), follow=True
    ):
        assert "<img src=x" not in reply.content.decode(), name
    cell = HOSTILE.replace('"', '""')
    load(
        "shop-customers",
        f'name,email,"{cell}"',
        f'"{cell}",a@mail.example,',
        f'"{cell}2",a@mail.example,',
        scope=shop.pk,
    )
    page = staff.get(url("question_change", latest().pk), {"q": HOSTILE, "kind": HOSTILE})
    assert "<img src=x" not in page.content.decode()
    assert text_of(page).count(HOSTILE) >= 5


def test_queries_do_not_grow_with_the_data(staff, shop, world):
    def counts():
        found = {}
        for name in NAMES:
            for method, path, data in requests(world, name):
                if method == "get":
                    with CaptureQueriesContext(connection) as queries:
                        assert staff.get(path, data).status_code == 200
                    found[name] = len(queries)
        return found

    in_conflict(shop)
    before = counts()
    for n in range(2):
        build(shop, f"More {n}")
        OrderFactory(shop=shop, customer_id=world.pair[1])
    missing(shop, *(f"Name {n}" for n in range(60)))
    in_doubt(shop, f"{SECRET} asked", rows=30, cities="abcdefgh")
    suggestions.refresh(Customer)
    assert not {name: count for name, count in counts().items() if count > before[name]}


@pytest.mark.urls("tests.linking.admin.office")
def test_the_pages_work_on_a_projects_own_site(staff, shop):
    question, pair = in_doubt(shop, cities=("", ""))
    for path in ("", "question/", f"question/{question.pk}/", "answer/", "storedsuggestion/", "merge/"):
        assert staff.get(f"/office/linking/{path}").status_code == 200
    data = {"action": "merge", "candidate": [record.pk for record in pair]}
    page = staff.post(f"/office/linking/question/{question.pk}/answer/", data, follow=True)
    assert f'href="/office/linking/merge/{Merge.objects.get().pk}/"' in page.content.decode()

"""Closed by default."""

import pytest
from django.contrib import admin
from django.test import Client
from django.urls import NoReverseMatch, reverse
from import_export.admin import ImportExportModelAdmin
from import_export.forms import ExportForm, SelectableFieldsExportForm

from importer import LinkedImportMixin
from importer.crm.models import Company, Contact, Tag
from importer.models import HeldRow, Run
from importer.tasks import work
from linking import Refused, review
from linking.models import BackgroundJob
from tests.factories import CompanyFactory
from tests.importer.admin.clerk import Clerk, text, url
from tests.imports import load, outcomes, stored
from tests.tenantapp.factories import CustomerFactory, OrderFactory, ShopFactory, StaffFactory, tenant_staff
from tests.tenantapp.models import Customer, Lead, Order, Voucher
from tests.tenantapp.resources import OrderResource

pytestmark = pytest.mark.django_db

ORDERS = ("number,customer,customer_email", "N-1,Secret Ltd,", "N-2,Other,secret-and-bad")
IMPORT_CONTACTS = ["add_contact", "change_contact"]


def names(model_admin):
    return {pattern.name for pattern in model_admin.get_urls()}


# Read from the admins, so that a new URL is tested from the start.
LISTS = {"importer_run_changelist", "importer_run_feeds"}
RUN_URLS = sorted(names(admin.site.get_model_admin(Run)) - LISTS)
MIXIN_URLS = sorted(names(admin.site.get_model_admin(Order)) - names(admin.ModelAdmin(Order, admin.site)))
BUTTONS = {name for _, name, _, methods in admin.site.get_model_admin(Run).routes if methods == ["POST"]}
OPEN_URLS = [*sorted(LISTS), *MIXIN_URLS]


@pytest.fixture
def owner():
    return Clerk(tenant_staff())


@pytest.fixture
def runs(owner):
    """A result, a preview and a queued run."""
    done = owner.load(Order, *ORDERS, name="secret.csv")
    preview = owner.upload(Order, *ORDERS, name="secret.csv").preview().run
    owner.upload(Order, *ORDERS, name="secret.csv").preview().works = False
    return done, preview, owner.confirm().run


def state():
    return [list(model.objects.order_by("pk").values()) for model in (Run, BackgroundJob, Order, Customer)]


def answers(client, paths):
    """To each method that a path takes."""
    before, found = state(), []
    for path in paths:
        both = (
            [client.post(path)] if path.split("/")[-2] in BUTTONS else [client.get(path), client.post(path)]
        )
        taken = [answer for answer in both if answer.status_code != 405]
        assert taken
        found += taken
    assert state() == before
    return found


def run_paths(runs):
    return [reverse(f"admin:{name}", args=[run.pk]) for name in RUN_URLS for run in runs]


def all_paths(runs):
    return [*run_paths(runs), *(reverse(f"admin:{name}") for name in OPEN_URLS)]


def test_the_urls_are_found_and_open_to_their_owner(owner, runs):
    assert {"importer_run_undo", "importer_run_rejects"} < set(RUN_URLS)
    assert {"tenantapp_order_import", "tenantapp_order_export"} < set(MIXIN_URLS)
    before = state()
    assert {owner.client.get(path).status_code for path in all_paths(runs)} == {200, 302}
    assert "opens only from its button" in owner.open(url("cancel", runs[2])).text
    assert state() == before


def test_every_url_sends_an_anonymous_user_to_log_in(runs):
    assert {answer.url.split("?")[0] for answer in answers(Client(), all_paths(runs))} == {"/admin/login/"}


def test_every_url_refuses_staff_without_permission(owner, runs):
    colleague = Clerk(StaffFactory(shop=owner.user.shops.get()))
    assert {answer.status_code for answer in answers(colleague.client, all_paths(runs))} == {403}
    assert "Waiting for you" not in colleague.open("/admin/").text


@pytest.mark.parametrize("may", [["view_order", "delete_order"], ["add_order"], ["change_order"]])
def test_importing_needs_add_and_change(owner, runs, may):
    colleague = Clerk(StaffFactory(shop=owner.user.shops.get(), may=may))
    paths = [path for path in all_paths(runs) if not path.endswith("/export/")]
    assert {answer.status_code for answer in answers(colleague.client, paths)} == {403}


def test_every_url_hides_another_tenants_runs(runs):
    other = Clerk(tenant_staff())
    assert {answer.status_code for answer in answers(other.client, run_paths(runs))} == {404}
    filtered = f"/admin/tenantapp/order/?imported={runs[0].pk}-created"
    for path in ("/admin/", filtered, *(reverse(f"admin:{name}") for name in OPEN_URLS)):
        page = other.client.get(path)
        assert page.status_code == 200
        assert b"secret" not in page.getvalue().lower()
    assert other.open("/admin/").page.context["runs"] == {
        "active_runs": 0,
        "stalled_runs": 0,
        "draft_runs": 0,
        "failed_runs": 0,
    }


def test_permission_on_one_model_opens_no_run_of_another(runs):
    other = Clerk(StaffFactory(may=["crm"]))
    assert {answer.status_code for answer in answers(other.client, run_paths(runs))} == {404}


def test_every_change_needs_a_post_with_the_csrf_token(owner, runs):
    strict = Clerk(owner.user, enforce_csrf_checks=True)
    assert {strict.client.post(path).status_code for path in all_paths(runs)} == {403}
    answers(strict.client, all_paths(runs))


def test_colleagues_share_runs_but_not_previews(owner, runs):
    done, preview, queued = runs
    nightly = load("shop-orders", "number", "N-9", scope=owner.user.shops.get())
    load("shop-orders", "number", "N-9", scope=ShopFactory())
    colleague = Clerk(tenant_staff(owner.user.shops.get()))
    assert colleague.open("/admin/importer/run/").listed == [nightly, queued, done]
    assert colleague.client.post(url("confirm", preview)).status_code == 404


def test_a_tenants_file_meets_only_their_records(owner):
    theirs = CustomerFactory(name="Secret Ltd", email="theirs@mail.example")
    assert "theirs@" not in owner.upload(Order, *ORDERS).preview().text
    owner.confirm()
    order = Order.objects.get()
    assert order.shop == order.customer.shop == owner.user.shops.get() != theirs.shop


def test_mappings_are_remembered_per_tenant(owner):
    owner.load(Order, "Ref,x", "N-1,y", column_0="number")
    assert owner.upload(Order, "Ref,x", "N-2,y").mapping == ["number", ""]
    assert Clerk(tenant_staff()).upload(Order, "Ref,x", "N-2,y").mapping == ["", ""]


def test_only_a_superuser_chooses_the_tenant(clerk, owner):
    shop = ShopFactory()
    assert "scope" in clerk.upload(Order, "number", "A").form.errors
    clerk.upload(Order, "number", "A", scope=shop.pk).preview().confirm()
    owner.upload(Order, "number", "B", scope=shop.pk).preview().confirm()
    assert stored(Order, "number", "shop") == [("A", shop.pk), ("B", owner.user.shops.get().pk)]
    assert owner.upload(Voucher, "code", "V", scope=shop.pk).page.status_code == 403


def test_the_admins_queryset_limits_rows_and_runs():
    ann, bob = (Clerk(StaffFactory(username=name, may=["tenantapp"])) for name in ("ann", "bob"))
    his = bob.load(Lead, "name,owner", "Acme,bob")
    hers = ann.load(Lead, "name,owner", "Acme,ann", "Tern,ann")
    assert outcomes(hers) == {"created": 1, "held": 1}
    assert stored(Lead, "name", "owner") == [("Acme", "bob"), ("Tern", "ann")]
    assert ann.open("/admin/importer/run/").listed == [hers]
    Lead.objects.update(owner="ann")
    ann.open(f"/admin/tenantapp/lead/{Lead.objects.get(name='Acme').pk}/change/")
    assert "An import" in ann.text
    assert url("change", his) not in ann.page.content.decode()


def test_a_linked_models_queryset_limits_links(clerk, monkeypatch):
    CompanyFactory(name="Acme", website="hidden.example", city="Oslo")
    shown = Company.objects.exclude(city="Oslo")
    monkeypatch.setattr(admin.site.get_model_admin(Company), "get_queryset", lambda request: shown.all())
    assert (
        "hidden.example" not in clerk.upload(Contact, "email,company", "a@mail.example,Acme").preview().text
    )
    assert outcomes(clerk.confirm().run) == {"held": 1}


def test_creating_or_filling_a_linked_record_needs_its_permission():
    CompanyFactory(name="Acme")
    clerk = Clerk(StaffFactory(may=IMPORT_CONTACTS))
    clerk.upload(
        Contact, "email,company,company_domain", "a@mail.example,Acme,acme.example", "b@mail.example,New,"
    )
    assert "missing_company" in clerk.preview(missing_company="create").form.errors
    assert outcomes(clerk.preview(missing_company="hold").confirm().run) == {"created": 1, "held": 1}
    assert stored(Company, "name", "website") == [("Acme", "")]


def test_the_worker_applies_the_permissions_of_its_own_moment():
    clerk = Clerk(StaffFactory(may=[*IMPORT_CONTACTS, "add_tag"]))
    clerk.upload(Contact, "email,tags", "a@mail.example,vip").preview().works = False
    run = clerk.confirm().run
    clerk.user.user_permissions.remove(clerk.user.user_permissions.get(codename="add_tag"))
    work.call(run.pk)
    assert Run.objects.get(pk=run.pk).state == "done"
    assert not Tag.objects.exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda user: user.user_permissions.clear(),
        lambda user: user.shops.set([ShopFactory()]),
        lambda user: type(user).objects.update(is_active=False),
        lambda user: user.delete(),
    ],
    ids=["permission", "tenant", "inactive", "deleted"],
)
def test_a_run_fails_if_its_user_may_no_longer_import(owner, change):
    owner.upload(Order, *ORDERS).preview().works = False
    run = owner.confirm().run
    change(owner.user)
    work.call(run.pk)
    run.refresh_from_db()
    assert run.state == "failed"
    assert "may no longer import" in run.error or "is gone" in run.error
    assert not Order.objects.exists()


def test_rows_of_an_account_that_is_gone_can_be_answered_once_the_file_is_imported_again(clerk):
    CompanyFactory(name="Twin", website="one.example")
    chosen = CompanyFactory(name="Twin", website="other.example")
    lines, leaver = ("email,company", "a@mail.example,Twin"), Clerk(StaffFactory(may=["crm"]))
    leaver.load(Contact, *lines)
    leaver.user.delete()
    question = review.open_questions().get()
    with pytest.raises(Refused, match="Import the file again"):
        review.answer(question.pk, "record", record=chosen.pk)
    clerk.load(Contact, *lines)
    assert review.answer(question.pk, "record", record=chosen.pk).rows == {"created": 1}
    assert stored(Contact, "company") == [chosen.pk]


def test_a_run_fails_if_the_model_of_its_admin_is_gone(clerk):
    clerk.upload(Contact, "email", "a@mail.example").preview().works = False
    run = clerk.confirm().run
    Run.objects.filter(pk=run.pk).update(access=run.access | {"model": "crm.removedproxy"})
    work.call(run.pk)
    run.refresh_from_db()
    assert (run.state, run.error.startswith("The admin page that started run")) == ("failed", True)


def test_they_are_released_within_the_limits_of_whoever_took_them_over():
    chosen, _ = CompanyFactory.create_batch(2, name="Twin", website="")
    lines = "email,company,company_domain", "a@mail.example,Twin,new.example"
    leaver = Clerk(StaffFactory(may=["crm"]))
    leaver.load(Contact, *lines)
    leaver.user.delete()
    later = Clerk(StaffFactory(may=[*IMPORT_CONTACTS, "add_tag", "view_company", "add_company"])).load(
        Contact, *lines
    )
    assert stored(HeldRow, "run") == [later.pk]
    review.answer(review.open_questions().get().pk, "record", record=chosen.pk)
    assert stored(Company, "website") == ["", ""]


def test_they_do_not_pass_to_another_tenant(owner):
    CustomerFactory.create_batch(2, name="Twin", shop=owner.user.shops.get())
    lines = "number,customer", "N-1,Twin"
    left = owner.load(Order, *lines)
    owner.user.delete()
    assert outcomes(Clerk(tenant_staff()).load(Order, *lines)) == {"created": 1}
    assert stored(HeldRow, "run") == [left.pk]


def test_hooks_get_the_user_and_admins_a_restored_request(owner, monkeypatch):
    users, shop, order_admin = [], owner.user.shops.get(), admin.site.get_model_admin(Order)
    owner.upload(Order, "number", "A").preview().works = False
    run = owner.confirm().run
    monkeypatch.setattr(OrderResource, "before_import_row", lambda _, row, **more: users.append(more["user"]))
    monkeypatch.setattr(order_admin, "get_linking_scope", lambda request: request.tenant)
    monkeypatch.setattr(order_admin, "restore_import_request", lambda r, run: setattr(r, "tenant", run.scope))
    work.call(run.pk)
    assert users == [owner.user]
    assert Order.objects.get().shop == shop


@pytest.mark.parametrize(("model", "column"), [(Order, "number"), (Contact, "first_name")])
def test_the_request_is_restored_with_the_runs_scope_from_the_upload_on(clerk, monkeypatch, model, column):
    shop, scopes = ShopFactory(), set()
    hook = "restore_import_request"
    monkeypatch.setattr(admin.site.get_model_admin(model), hook, lambda _, run: scopes.add(run.scope))
    assert clerk.upload(model, column, "A", scope=shop.pk).preview().confirm().run.created == 1
    assert scopes == {str(shop.pk) if model is Order else ""}


@pytest.mark.parametrize(("more", "status"), [([], 403), (["delete_contact"], 403), (["crm"], 200)])
def test_undo_needs_what_its_changes_need(more, status):
    clerk = Clerk(StaffFactory(may=[*IMPORT_CONTACTS, "add_company", *more]))
    run = clerk.load(Contact, "email,company", "a@mail.example,Acme")
    assert ("Undo this" in clerk.text) == (status == 200)
    assert clerk.do("undo", run).page.status_code == status
    assert Contact.objects.exists() == (status == 403)


@pytest.mark.parametrize("form", [ExportForm, SelectableFieldsExportForm])
@pytest.mark.parametrize("may_view", [True, False])
def test_the_export_form_has_only_the_columns_of_the_file(monkeypatch, form, may_view):
    monkeypatch.setattr(admin.site.get_model_admin(Contact), "export_form_class", form)
    reader = Clerk(StaffFactory(may=["view_contact", "view_tag", *["view_company"] * may_view]))
    listed = reader.open("/admin/crm/contact/export/").text.lower().partition("the following fields")[2]
    assert "tags" in listed
    assert ("company" in listed) == may_view


def test_export_needs_view_and_keeps_to_the_queryset(settings):
    del settings.IMPORT_EXPORT_EXPORT_PERMISSION_CODE, settings.IMPORT_EXPORT_IMPORT_PERMISSION_CODE
    ours, theirs = OrderFactory(), OrderFactory()
    path, data = "/admin/tenantapp/order/export/", {"format": 0, "resource": 0, "orderresource_number": "on"}
    assert Clerk(StaffFactory(shop=ours.shop, may=["add_order"])).post(path, **data).page.status_code == 403
    reader = Clerk(StaffFactory(shop=ours.shop, may=["view_order"]))
    assert [row.split(",")[0] for row in text(reader.post(path, **data).page).split()[1:]] == [ours.number]
    assert "export_items" in reader.post(path, export_items=[theirs.pk], **data).form.errors
    assert reader.upload(Order, "number", "A").page.status_code == 403


def test_django_import_exports_own_import_is_closed():
    class Both(LinkedImportMixin, ImportExportModelAdmin):
        pass

    assert names(Both(Order, admin.site)) == names(admin.site.get_model_admin(Order))
    with pytest.raises(NoReverseMatch):
        reverse("admin:tenantapp_order_process_import")


def test_mistakes_in_an_admin_are_system_checks():
    class Bare(LinkedImportMixin, admin.ModelAdmin):
        pass

    assert [error.id for error in Bare(Order, admin.AdminSite("other")).check()] == [
        "importer.E020",
        "importer.E021",
    ]
    assert admin.site.get_model_admin(Order).check() == []


def test_a_blank_that_the_user_may_not_fill_is_listed():
    CompanyFactory(name="Acme", website="", email="")
    clerk = Clerk(StaffFactory(may=IMPORT_CONTACTS))
    run = clerk.load(Contact, "email,company,company_domain", "jo@x.example,Acme,acme.example")
    assert [note.worded["message"] for note in run.notes.all()] == [
        "company_domain 'acme.example' is not written: that takes permission to change the company"
    ]

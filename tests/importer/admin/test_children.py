"""A record with no tenant field belongs to its parent's tenant. And a link shows only what may be viewed."""

import pytest
from django.contrib import admin
from django.db import models
from django.test.utils import isolate_apps
from django.urls import reverse

import linking
from importer import Feed, Link
from importer.admin import LinkedImportMixin
from importer.crm.models import Contact
from importer.models import Note
from linking import entities, merging, review, suggestions
from linking.checks import scope_faults
from linking.entities import entity_or_plain
from linking.models import Question
from tests.factories import CompanyFactory
from tests.importer.admin.clerk import Clerk
from tests.imports import index_is_right, load, outcomes, stored
from tests.orderapp.imports import resource
from tests.tenantapp.factories import CustomerFactory, ShopFactory, StaffFactory, tenant_staff
from tests.tenantapp.models import Customer, Fair, Memo, Shop, Voucher
from tests.tenantapp.resources import CustomerResource, FairResource, MemoResource

pytestmark = pytest.mark.django_db

CONFLICT = "title,text,customer", "Call,today,Ann", "Call,tomorrow,Ann"


@pytest.fixture
def ours():
    return ShopFactory()


@pytest.fixture
def theirs():
    return Memo.objects.create(customer=CustomerFactory(name="Secret Ltd"), title="Call", text="secret")


def test_an_import_leaves_another_tenants_child_alone(ours, theirs):
    lines = "title,text,customer", "Call,ours,Ann"
    assert outcomes(load(MemoResource, *lines, scope=ours.pk)) == {"created": 1}
    assert outcomes(load(MemoResource, *lines, scope=ours.pk)) == {"unchanged": 1}
    by_id = load(MemoResource, "id,title,text,customer", f"{theirs.pk},Other,taken,Ann", scope=ours.pk)
    assert outcomes(by_id) == {"rejected": 1}
    assert stored(Memo, "text", "customer__name") == [("ours", "Ann"), ("secret", "Secret Ltd")]
    with pytest.raises(linking.Refused, match="give a scope"):
        load(MemoResource, *lines)
    assert index_is_right(Memo)


def test_a_child_moves_with_its_parent(ours, theirs):
    load(MemoResource, "title,text", "Call,first", scope=theirs.customer.shop_id)
    Customer.objects.update(shop=ours)
    assert outcomes(load(MemoResource, "title,text", "Call,second", scope=ours.pk)) == {"updated": 1}


def test_an_answer_holds_for_its_own_tenant(ours):
    load(MemoResource, *CONFLICT, scope=ours.pk)
    review.answer(Question.objects.get().pk, "take", takes={"text": "2"})
    assert outcomes(load(MemoResource, *CONFLICT, scope=ShopFactory().pk)) == {"held": 2}
    assert "held" not in outcomes(load(MemoResource, *CONFLICT, scope=ours.pk))


def test_a_resolver_takes_no_parent_of_another_tenant(ours, theirs):
    with pytest.raises(linking.Refused, match="no such customer in this scope"):
        linking.resolve(Memo, scope=ours, title="Call", customer=theirs.customer)
    assert linking.resolve(Memo, scope=ours, title="Call", customer={"name": "Ann"}) != theirs


def test_duplicates_merges_and_exports_stay_within_a_tenant(ours, theirs):
    customer = CustomerFactory(shop=ours)
    one, two = (Memo.objects.create(customer=customer, title="Call", text="secret") for _ in range(2))
    assert [found.records for found in suggestions.find_duplicates(Memo)] == [(one.pk, two.pk)]
    with pytest.raises(linking.Refused, match="across scopes"):
        merging.merge(Memo, one, [theirs])
    assert merging.merge(Memo, one, [two]).scope == str(ours.pk)
    for records in (None, list(Memo.objects.all())):
        assert MemoResource().export(records, scope=ours)["id"] == [str(one.pk)]


def test_staff_see_their_own_children_runs_and_questions(ours, theirs):
    clerk, other = Clerk(tenant_staff(ours)), Clerk(tenant_staff(theirs.customer.shop))
    run = clerk.load(Memo, *CONFLICT, "Write,soon,Ann")
    assert (run.scope, outcomes(run)) == (str(ours.pk), {"created": 1, "held": 2})
    assert [memo.title for memo in clerk.open(reverse("admin:tenantapp_memo_changelist")).listed] == ["Write"]
    form = clerk.open(reverse("admin:tenantapp_memo_add")).page.context["adminform"].form
    assert [str(one) for name in ("customer", "follows") for one in form.fields[name].queryset] == [
        "Ann",
        "Write",
    ]
    assert "Secret" not in exported(clerk, "tenantapp_memo", "memoresource", "title", "customer")
    colleague = Clerk(tenant_staff(ours))
    for page, words in (("importer_run", "rows.csv"), ("linking_question", "disagree on text")):
        assert words in colleague.open(reverse(f"admin:{page}_changelist")).text
        assert words not in other.open(reverse(f"admin:{page}_changelist")).text


@pytest.mark.parametrize("model", ["customer", "memo"])
def test_staff_without_a_tenant_can_add_nothing(theirs, model):
    clerk, path = Clerk(StaffFactory(may=["tenantapp"])), reverse(f"admin:tenantapp_{model}_add")
    assert clerk.open(path).page.status_code == 403
    given = {"shop": theirs.customer.shop_id, "name": "New", "customer": theirs.customer_id, "title": "New"}
    assert clerk.post(path, **given).page.status_code == 403


def test_a_snapshot_leaves_a_record_that_has_moved_to_another_tenant(ours, monkeypatch):
    monkeypatch.setattr(CustomerResource._meta, "feed", Feed("till", retire="delete"), raising=False)
    load(CustomerResource, "name", "Ann", "Bo", "Cy", scope=ours.pk)
    Customer.objects.filter(name="Bo").update(shop=ShopFactory())
    assert load(CustomerResource, "name", "Ann", scope=ours.pk, snapshot=True).retired == 1
    assert stored(Customer, "name") == ["Ann", "Bo"]


def test_an_unchanged_row_gets_a_record_if_its_own_has_moved_to_another_tenant(ours):
    load(CustomerResource, "name", "Ann", "Bo", scope=ours.pk, feed="till")
    Customer.objects.filter(name="Bo").update(shop=ShopFactory())
    run = load(CustomerResource, "name", "Ann", "Bo", scope=ours.pk, feed="till")
    assert outcomes(run) == {"unchanged": 1, "created": 1}


def admin_of(model, **attributes):
    return type("Admin", (LinkedImportMixin, admin.ModelAdmin), attributes)(model, admin.site)


def test_a_raw_id_names_no_other_tenants_record(ours, theirs, rf):
    request, ann = rf.get("/"), CustomerFactory(name="Ann", shop=ours)
    request.user = tenant_staff(ours)
    form = admin_of(Memo, raw_id_fields=["customer"]).get_form(request)
    assert "Ann" in str(form(initial={"customer": ann.pk})["customer"])
    for value in (theirs.customer_id, "x"):
        assert "Secret" not in str(form({"customer": value})["customer"])


def test_a_shared_record_keeps_and_hides_other_tenants_members(ours, theirs, rf):
    fair, request, fairs = Fair.objects.create(name="May"), rf.get("/"), admin_of(Fair)
    fair.customers.add(theirs.customer, ann := CustomerFactory(name="Ann", shop=ours))
    load(FairResource, "name,customers", "May,Bo", scope=ours.pk)
    assert sorted(map(str, fair.customers.all())) == ["Bo", "Secret Ltd"]
    request.user = tenant_staff(ours)
    form = fairs.get_form(request, fair)({"name": "May", "customers": [ann.pk]}, instance=fair)
    form.save(commit=False)
    fairs.save_related(request, form, [], change=True)
    assert sorted(map(str, fair.customers.all())) == ["Ann", "Secret Ltd"]
    assert "Secret" not in FairResource().export(**fairs._export_options(request)).csv


def test_a_link_to_a_shared_record_keeps_and_hides_other_tenants_members(ours, theirs, rf):
    fair, request = Fair.objects.create(name="May"), rf.get("/")
    fair.customers.add(theirs.customer)
    link = Link(pk="fair", customers=Link(name="customers"))
    vouchers = resource("FairVouchers", Voucher, "code fair", fair=link)
    load(vouchers, "code,fair,customers", f"V1,{fair.pk},Secret Ltd", scope=ours.pk)
    assert set(fair.customers.values_list("shop", flat=True)) == {ours.pk, theirs.customer.shop_id}
    request.user = tenant_staff(ours)
    assert vouchers().export(**admin_of(Voucher)._export_options(request)).headers[:-1] == ["code", "fair"]


def exported(clerk, model, resource, *columns):
    chosen = {f"{resource}_{column}": "on" for column in columns}
    return clerk.post(reverse(f"admin:{model}_export"), format=0, resource=0, **chosen).page.content.decode(
        "utf-8-sig"
    )


@pytest.mark.parametrize("may_view", [False, True])
def test_a_link_shows_its_record_only_to_those_who_may_view_it(may_view):
    CompanyFactory(name="Secret Ltd", website="https://acme.example/secret")
    Contact.objects.create(email="jo@mail.example", company=CompanyFactory(name="Secret Past", website=""))
    clerk = Clerk(
        StaffFactory(may=["add_contact", "change_contact", "view_contact", *["view_company"] * may_view])
    )
    lines = "email,company,company_domain", "jo@mail.example,Guess,acme.example"
    clerk.upload(Contact, *lines).preview()
    notes = {note.kind: str(note.worded) for note in Note.objects.all()}
    assert {kind: "Secret" in text for kind, text in notes.items()} == dict.fromkeys(
        ["link", "update", "kept"], may_view
    )
    clerk.confirm()
    text = exported(clerk, "crm_contact", "contactresource", "email", "company", "company_domain")
    assert "jo@mail.example" in text
    assert ("Secret" in text, "/secret" in text) == (may_view, may_view)


@isolate_apps("tests.tenantapp")
def test_which_scope_is_derived(monkeypatch):
    def model(name, scope=..., **targets):
        fields = {
            field: models.ForeignKey(to, models.CASCADE, null=field.startswith("maybe"))
            for field, to in targets.items()
        }
        made = type(name, (models.Model,), {"__module__": "tests.tenantapp.models", **fields})
        if scope is not ...:
            entity = type("Declared", (linking.Entity,), {"scope": scope})(made)
            monkeypatch.setitem(entities.registry, entity.label, entity)
        return made

    def verdict(made):
        entity = entity_or_plain(made)
        return next((text for _, text in scope_faults(entity)), entity.scope)

    line = model("Line", memo=Memo, maybe_buyer=Customer)
    assert verdict(line) == "memo__customer__shop"
    assert verdict(type("Vip", (Customer,), {"__module__": "tests.tenantapp.models"})) == "shop"
    assert 'scope = "maybe_buyer__shop", or scope = None' in verdict(model("Hint", maybe_buyer=Customer))
    assert '"a__shop" or scope = "b__shop"' in verdict(model("Deal", a=Customer, b=Customer))
    assert verdict(model("Said", "b__shop", a=Customer, b=Customer)) == "b__shop"
    assert verdict(shared := model("Shared", None, a=Customer)) is None
    assert verdict(model("Below", above=shared)) is None
    assert verdict(model("Mark", shop=Shop, customer=Customer)) == "shop"
    assert verdict(model("Move", to=Shop, customer=Customer)) == "customer__shop"
    assert 'scope = "shop", or scope = None' in verdict(model("Room", shop=Shop))
    assert "must be a field" in verdict(model("Wrong", "a__city", a=Customer))

"""What ``LinkedAdminMixin`` does to a project's own forms."""

from django.contrib import admin

from tests.tenantapp.admin import LabelAdmin, OrderAdmin
from tests.tenantapp.factories import CustomerFactory, OrderFactory, ShopFactory
from tests.tenantapp.models import Label, Order

ADD = "/admin/tenantapp/order/add/"


def test_a_form_offers_and_accepts_nothing_of_another_tenant(staff, shop):
    mine, theirs = CustomerFactory(shop=shop), CustomerFactory()
    fields = staff.get(ADD).context["adminform"].form.fields
    assert (list(fields["shop"].queryset), list(fields["customer"].queryset)) == ([shop], [mine])
    refused = staff.post(ADD, {"number": "1", "shop": theirs.shop_id, "customer": theirs.pk})
    assert set(refused.context["adminform"].form.errors) == {"shop", "customer"}
    staff.post(ADD, {"number": "1", "shop": shop.pk, "customer": mine.pk})
    assert Order.objects.get().customer == mine


def test_a_list_filter_offers_nothing_of_another_tenant(staff, shop, monkeypatch):
    for name, its_shop in (("Ann", shop), ("Bea", shop), ("Stranger", ShopFactory(name="Stranger's"))):
        customer = CustomerFactory(shop=its_shop, name=name, city=f"{name}ton")
        OrderFactory(shop=its_shop, customer=customer)
    monkeypatch.setattr(OrderAdmin, "list_filter", ["shop", "customer", "customer__city"], raising=False)
    page = staff.get("/admin/tenantapp/order/").content.decode()
    assert ("Ann<" in page, "Beaton<" in page, "Stranger" in page) == (True, True, False)


def test_a_superuser_with_no_tenant_is_offered_all(admin_client):
    CustomerFactory.create_batch(2)
    fields = admin_client.get(ADD).context["adminform"].form.fields
    assert (fields["shop"].queryset.count(), fields["customer"].queryset.count()) == (2, 2)


def test_an_inline_lists_and_offers_nothing_of_another_tenant(staff, shop, monkeypatch):
    label, inline = (
        Label.objects.create(name="Rush"),
        type("Orders", (admin.TabularInline,), {"model": Order}),
    )
    for name, its_shop in (("Ann", shop), ("Stranger", ShopFactory(name="Stranger's"))):
        OrderFactory(
            shop=its_shop, number=f"{name}-1", label=label, customer=CustomerFactory(shop=its_shop, name=name)
        )
    monkeypatch.setattr(LabelAdmin, "inlines", [inline])
    page = staff.get(f"/admin/tenantapp/label/{label.pk}/change/").content.decode()
    assert "Ann-1" in page
    assert "Stranger" not in page

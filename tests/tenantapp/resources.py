import importer
from tests.tenantapp.models import Customer, Fair, Lead, Memo, Order, Parcel, Voucher


@importer.register("shop-customers")
class CustomerResource(importer.LinkedResource):
    class Meta:
        model = Customer
        fields = ("name", "email", "city")


@importer.register("shop-orders")
class OrderResource(importer.LinkedResource):
    customer = importer.Link(name="customer", email="customer_email")
    label = importer.Link(name="label")

    class Meta:
        model = Order
        fields = ("number", "note", "customer", "label")


class ParcelResource(importer.LinkedResource):
    delivery = importer.Link(number="delivery", customer=importer.Link(email="email", name="name"))

    class Meta:
        model = Parcel
        fields = ("code", "delivery")


@importer.register("shop-leads")
class LeadResource(importer.LinkedResource):
    class Meta:
        model = Lead
        fields = ("name", "owner")


@importer.register("shop-vouchers")
class VoucherResource(importer.LinkedResource):
    class Meta:
        model = Voucher
        fields = ("code",)


class MemoResource(importer.LinkedResource):
    customer = importer.Link(name="customer")

    class Meta:
        model = Memo
        fields = ("id", "title", "text", "customer")


class FairResource(importer.LinkedResource):
    customers = importer.Link(name="customers", replace=True)

    class Meta:
        model = Fair
        fields = ("name", "customers")
        import_id_fields = ("name",)

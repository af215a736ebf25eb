import linking
from linking import normalise
from tests.tenantapp.models import Customer, Delivery, Label, Lead, Memo, Order, Voucher


@linking.register(Customer)
class CustomerEntity(linking.Entity):
    scope = "shop"
    email = linking.Key(email=normalise.email, priority=80)
    name = linking.Key("name", priority=10, weak=True)


@linking.register(Order)
class OrderEntity(linking.Entity):
    scope = "shop"
    number = linking.Key("number")


@linking.register(Delivery)
class DeliveryEntity(linking.Entity):
    number = linking.Key("customer", "number")


@linking.register(Label)
class LabelEntity(linking.Entity):
    name = linking.Key("name")


@linking.register(Lead)
class LeadEntity(linking.Entity):
    name = linking.Key("name")


@linking.register(Voucher)
class VoucherEntity(linking.Entity):
    scope = "shop"
    code = linking.Key("code")


@linking.register(Memo)
class MemoEntity(linking.Entity):
    title = linking.Key("title")
    lookalikes = {"text": "text"}

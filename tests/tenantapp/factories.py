import factory
from django.contrib.auth.models import Permission, User

from tests.tenantapp.models import Customer, Order, Shop

PASSWORD = "correct horse"


class ShopFactory(factory.django.DjangoModelFactory):
    name = factory.Sequence("Shop {}".format)

    class Meta:
        model = Shop


class CustomerFactory(factory.django.DjangoModelFactory):
    shop = factory.SubFactory(ShopFactory)
    name = factory.Sequence("Customer {}".format)

    class Meta:
        model = Customer


class OrderFactory(factory.django.DjangoModelFactory):
    shop = factory.SubFactory(ShopFactory)
    number = factory.Sequence("N-{}".format)

    class Meta:
        model = Order


class StaffFactory(factory.django.DjangoModelFactory):
    """``StaffFactory(shop=shop, may=["view_order"])``. An app label stands for all its permissions."""

    username = factory.Sequence("staff{}".format)
    password = factory.django.Password(PASSWORD)
    is_staff = True

    class Meta:
        model = User
        skip_postgeneration_save = True

    @factory.post_generation
    def shop(user, create, shop):
        if shop:
            shop.staff.add(user)

    @factory.post_generation
    def may(user, create, names):
        named = Permission.objects.filter(codename__in=names or ())
        user.user_permissions.set(named | Permission.objects.filter(content_type__app_label__in=names or ()))


def tenant_staff(shop=None, **more):
    """Staff of a shop, with every permission of this app."""
    return StaffFactory(shop=shop or ShopFactory(), may=["tenantapp"], **more)

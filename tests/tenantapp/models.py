"""Shops are tenants. Customers and orders are scoped; labels are shared; leads have owners, not scopes."""

from django.conf import settings
from django.db import models


class Shop(models.Model):
    name = models.CharField(max_length=100)
    staff = models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="shops", blank=True)

    def __str__(self):
        return self.name


class Customer(models.Model):
    shop = models.ForeignKey(Shop, models.CASCADE)
    name = models.CharField(max_length=200)
    email = models.EmailField(blank=True)
    city = models.CharField(max_length=200, blank=True)

    def __str__(self):
        return self.name


class Label(models.Model):
    name = models.CharField(max_length=200)

    def __str__(self):
        return self.name


class Order(models.Model):
    shop = models.ForeignKey(Shop, models.CASCADE)
    number = models.CharField(max_length=200)
    note = models.CharField(max_length=200, blank=True)
    customer = models.ForeignKey(Customer, models.SET_NULL, null=True, blank=True, related_name="orders")
    label = models.ForeignKey(Label, models.SET_NULL, null=True, blank=True, related_name="orders")

    def __str__(self):
        return self.number


class Parcel(models.Model):
    """It has no scope of its own, and reaches one only through two links."""

    code = models.CharField(max_length=200)
    delivery = models.ForeignKey("Delivery", models.CASCADE)

    def __str__(self):
        return self.code


class Delivery(models.Model):
    number = models.CharField(max_length=200)
    customer = models.ForeignKey(Customer, models.CASCADE)

    def __str__(self):
        return self.number


class Card(models.Model):
    """A customer has one, so two can clash in a merge."""

    customer = models.OneToOneField(Customer, models.CASCADE)
    points = models.IntegerField(default=0)

    def __str__(self):
        return f"{self.points} points"


class Lead(models.Model):
    name = models.CharField(max_length=200)
    owner = models.CharField(max_length=200, blank=True)

    def __str__(self):
        return self.name


class Voucher(models.Model):
    """Scoped, and its admin forgets the hook."""

    shop = models.ForeignKey(Shop, models.CASCADE)
    code = models.CharField(max_length=200)
    fair = models.ForeignKey("Fair", models.SET_NULL, null=True, blank=True)

    def __str__(self):
        return self.code


class Memo(models.Model):
    """It belongs to the shop of its customer, and nothing declares that."""

    customer = models.ForeignKey(Customer, models.CASCADE)
    title = models.CharField(max_length=200)
    text = models.CharField(max_length=200, blank=True)
    follows = models.ForeignKey("self", models.SET_NULL, null=True, blank=True)

    def __str__(self):
        return self.title


class Fair(models.Model):
    """All shops share it, and send their own customers."""

    name = models.CharField(max_length=200)
    customers = models.ManyToManyField(Customer, blank=True)

    def __str__(self):
        return self.name

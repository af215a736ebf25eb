"""A shop whose order file fills many tables, and a staff list that several systems feed."""

from django.db import models


def text(**options):
    return models.CharField(max_length=60, **options)


class Named(models.Model):
    name = text(blank=True)

    class Meta:
        abstract = True

    def __str__(self):
        return self.name


class Land(Named):
    pass


class State(Named):
    land = models.ForeignKey(Land, models.PROTECT)
    borders = models.ManyToManyField(Land, blank=True, related_name="+")


class Shelf(Named):
    parent = models.ForeignKey("self", models.PROTECT, null=True, blank=True)


class Article(Named):
    sku = text()
    shelf = models.ForeignKey(Shelf, models.PROTECT, null=True, blank=True)
    also_on = models.ManyToManyField(Shelf, blank=True, related_name="+")


class Buyer(Named):
    code = text()
    favourite = models.ForeignKey("Sale", models.SET_NULL, null=True, blank=True, related_name="+")


class Sale(models.Model):
    number = text()
    day = models.DateField()
    buyer = models.ForeignKey(Buyer, models.PROTECT)
    ship_to = models.ForeignKey(State, models.PROTECT, null=True, blank=True)

    def __str__(self):
        return self.number


class SaleLine(models.Model):
    sale = models.ForeignKey(Sale, models.CASCADE)
    article = models.ForeignKey(Article, models.PROTECT)
    qty = models.IntegerField()


class Employee(Named):
    email = text(blank=True)
    other_email = text(blank=True)
    badge = text(blank=True)
    phone = text(blank=True)
    active = models.BooleanField(default=True)
    manager = models.ForeignKey("self", models.SET_NULL, null=True, blank=True)
    lands = models.ManyToManyField(Land, blank=True)


class Present(models.Manager):
    def get_queryset(self):
        return super().get_queryset().filter(gone=False)


class Desk(Named):
    gone = models.BooleanField(default=False)
    user = models.ForeignKey(Employee, models.CASCADE, null=True, blank=True)

    objects = Present()

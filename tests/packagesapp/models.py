"""Models with every kind of field, and with the machinery of popular packages."""

from datetime import UTC, datetime
from decimal import Decimal

from auditlog.models import AuditlogHistoryField
from auditlog.registry import auditlog
from django.contrib.postgres.fields import ArrayField, IntegerRangeField
from django.db import models
from django.db.models.functions import Upper
from django.utils.translation import gettext_lazy
from django_countries.fields import CountryField
from djmoney.models.fields import MoneyField
from djmoney.models.validators import MinMoneyValidator
from encrypted_fields.fields import EncryptedCharField, EncryptedIntegerField
from mptt.models import MPTTModel, TreeForeignKey
from phonenumber_field.modelfields import PhoneNumberField
from simple_history.models import HistoricalRecords
from treebeard.al_tree import AL_Node
from treebeard.mp_tree import MP_Node
from treebeard.ns_tree import NS_Node

from tests import seeded

OPTIONAL = {"null": True, "blank": True}


class Named(models.Model):
    name = models.CharField(max_length=100)

    class Meta:
        abstract = True

    def __str__(self):
        return self.name


class FixedField(models.CharField):
    def db_type(self, connection):
        return f"char({self.max_length})"


class LowerField(models.CharField):
    def get_prep_value(self, value):
        return value and value.lower()


class ShoutingField(models.CharField):
    def get_placeholder(self, value, compiler, connection):
        return "upper(%s)"


class Size(models.TextChoices):
    SMALL = "s"
    LARGE = "l"


def late_evening():
    return datetime(2026, 3, 1, 23, 30, tzinfo=UTC)


class Plain(Named):
    """It is written in bulk."""

    text = models.TextField(blank=True)
    whole = models.SmallIntegerField(**OPTIONAL)
    fraction = models.FloatField(**OPTIONAL)
    amount = models.DecimalField(max_digits=8, decimal_places=2, **OPTIONAL)
    flag = models.BooleanField(**OPTIONAL)
    day = models.DateField(**OPTIONAL)
    moment = models.DateTimeField(**OPTIONAL)
    clock = models.TimeField(**OPTIONAL)
    span = models.DurationField(**OPTIONAL)
    token = models.UUIDField(**OPTIONAL)
    address = models.GenericIPAddressField(**OPTIONAL)
    file = models.FileField(blank=True)
    settings = models.JSONField(**OPTIONAL)
    blob = models.BinaryField(**OPTIONAL)
    numbers = ArrayField(models.IntegerField(null=True), **OPTIONAL)
    days = ArrayField(models.DateField(), **OPTIONAL)
    words = ArrayField(models.CharField(max_length=20, blank=True), **OPTIONAL)
    grid = ArrayField(ArrayField(models.IntegerField()), **OPTIONAL)
    ages = IntegerRangeField(**OPTIONAL)
    fixed = FixedField(max_length=2, blank=True)
    lower = LowerField(max_length=20, blank=True)


class Defaults(Named):
    id = models.CharField(primary_key=True, max_length=36, default=seeded.uuid4)
    day = models.DateField(default=late_evening)
    lazy = models.CharField(max_length=20, default=gettext_lazy("unknown"))
    worked_out = models.CharField(max_length=20, default=Upper(models.Value("sql")))
    size = models.CharField(max_length=1, choices=Size, default=Size.LARGE)
    number = models.CharField(max_length=20, default=7)
    amount = models.DecimalField(max_digits=8, decimal_places=2, default=0.1)


class Fancy(Named):
    """It is written by ``save()``."""

    price = MoneyField(
        max_digits=8,
        decimal_places=2,
        default_currency="USD",
        validators=[MinMoneyValidator(Decimal(0))],
        **OPTIONAL,
    )
    country = CountryField(blank=True)
    countries = CountryField(multiple=True, blank=True)
    phone = PhoneNumberField(blank=True)


class Sign(Named):
    says = ShoutingField(max_length=20, blank=True)


class Patient(Named):
    ssn = EncryptedCharField(max_length=20, **OPTIONAL)
    diagnosis = EncryptedCharField(max_length=100, **OPTIONAL)
    salary = EncryptedIntegerField(**OPTIONAL)


class Visit(Named):
    patient = models.ForeignKey(Patient, models.CASCADE)


class Venue(Named):
    pass


class Cinema(Venue):
    screens = models.IntegerField(default=1)


class Genre(MPTTModel, Named):
    parent = TreeForeignKey("self", models.CASCADE, related_name="children", **OPTIONAL)


class Shelf(MP_Node, Named):
    pass


class Room(NS_Node, Named):
    pass


class Aisle(AL_Node, Named):
    parent = models.ForeignKey("self", models.CASCADE, **OPTIONAL)
    sib_order = models.PositiveIntegerField()


class Studio(Named):
    city = models.CharField(max_length=100, blank=True)
    history = HistoricalRecords()
    log = AuditlogHistoryField()


class Actor(Named):
    pass


class Film(Named):
    studio = models.ForeignKey(Studio, models.PROTECT, **OPTIONAL)
    cast = models.ManyToManyField(Actor, blank=True)
    history = HistoricalRecords(m2m_fields=[cast])


class Tape(Named):
    genre = models.ForeignKey(Genre, models.PROTECT, **OPTIONAL)
    shelf = models.ForeignKey(Shelf, models.PROTECT, **OPTIONAL)
    aisle = models.ForeignKey(Aisle, models.PROTECT, **OPTIONAL)
    room = models.ForeignKey(Room, models.PROTECT, **OPTIONAL)


auditlog.register(Studio)
auditlog.register(Film, m2m_fields={"cast"})

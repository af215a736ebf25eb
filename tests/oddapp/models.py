"""Models unlike the crm's."""

from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.functions import Lower, Now, Upper

from tests import seeded


class Living(models.Manager):
    def get_queryset(self):
        return super().get_queryset().filter(deleted=False)


class Publisher(models.Model):
    """A UUID key, awkward names in SQL, and soft deletion."""

    id = models.UUIDField(primary_key=True, default=seeded.uuid4, db_column="Publisher Id")
    name = models.CharField(max_length=40, db_column="select")
    city = models.CharField(max_length=40, blank=True)
    deleted = models.BooleanField(default=False)

    objects = Living()

    class Meta:
        db_table = '"Odd Publishers"'


class Country(models.Model):
    code = models.CharField(max_length=2, primary_key=True)
    name = models.CharField(max_length=40, blank=True)


class Shelf(models.Model):
    label = models.CharField(max_length=10, unique=True)


class Writer(AbstractBaseUser):
    email = models.EmailField(unique=True)
    mentor = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="+")
    friends = models.ManyToManyField("self", blank=True)

    USERNAME_FIELD = "email"


class Cover(models.Model):
    title = models.CharField(max_length=40)


class Book(models.Model):
    isbn = models.CharField(max_length=20)
    title = models.CharField(max_length=40, blank=True)
    barcode = models.CharField(max_length=20, null=True, blank=True, unique=True)
    pages = models.PositiveIntegerField(null=True, blank=True)
    price = models.DecimalField(max_digits=6, decimal_places=2, null=True, blank=True)
    binding = models.CharField(max_length=1, choices={"h": "Hardback", "p": "Paperback"}, default="p")
    details = models.JSONField(default=dict, blank=True)
    printed = models.DateTimeField(null=True, blank=True)
    publisher = models.ForeignKey(Publisher, models.PROTECT, null=True, blank=True)
    country = models.ForeignKey(Country, models.PROTECT, null=True, blank=True)
    shelf = models.ForeignKey(Shelf, models.PROTECT, null=True, blank=True, to_field="label")
    cover = models.OneToOneField(Cover, models.SET_NULL, null=True, blank=True)
    writers = models.ManyToManyField(Writer, through="Credit", blank=True)
    sold_in = models.ManyToManyField(Country, related_name="+", blank=True)
    added = models.DateTimeField(auto_now_add=True)
    changed = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [
            models.CheckConstraint(condition=models.Q(pages__lt=5000), name="odd_book_pages"),
            models.UniqueConstraint(Lower("title"), condition=models.Q(binding="h"), name="odd_one_hardback"),
        ]


class Novel(Book):
    class Meta:
        proxy = True


class Atlas(Book):
    scale = models.IntegerField(null=True, blank=True)


class Credit(models.Model):
    book = models.ForeignKey(Book, models.CASCADE)
    writer = models.ForeignKey(Writer, models.CASCADE)
    role = models.CharField(max_length=20)


class Part(models.Model):
    """The database works its key out."""

    code = models.CharField(max_length=20)
    upper_code = models.GeneratedField(
        expression=Upper("code"), output_field=models.TextField(), db_persist=True
    )
    stock = models.IntegerField(db_default=7)
    seen = models.DateTimeField(db_default=Now())
    place = models.IntegerField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["place"], name="odd_part_place", deferrable=models.Deferrable.DEFERRED
            )
        ]


class Order(models.Model):
    tenant = models.ForeignKey(Country, models.CASCADE)
    number = models.CharField(max_length=20)


class Line(models.Model):
    """Its key is two links."""

    order = models.ForeignKey(Order, models.CASCADE)
    book = models.ForeignKey(Book, models.CASCADE)
    qty = models.IntegerField(default=1)


class Ware(models.Model):
    """Its weaker key has a link as a part."""

    code = models.CharField(max_length=10)
    name = models.CharField(max_length=40, blank=True)
    maker = models.ForeignKey(Publisher, models.CASCADE, null=True, blank=True)


class Stay(models.Model):
    code = models.CharField(max_length=10)
    first = models.DateField()
    last = models.DateField()
    host = models.ForeignKey(Publisher, models.CASCADE, null=True, blank=True)

    def clean(self):
        if self.last < self.first:
            raise ValidationError({"last": "It ends before it begins."})
        if self.host_id and self.host.name == "Closed":
            raise ValidationError("That host takes no guests.")


class Seat(models.Model):
    """Its clean() must see the earlier rows."""

    code = models.CharField(max_length=10)
    guest = models.CharField(max_length=10)

    def clean(self):
        if Seat.objects.filter(guest=self.guest).exclude(pk=self.pk).exists():
            raise ValidationError({"guest": "One seat each."})


class Party(models.Model):
    name = models.CharField(max_length=40)
    kind = models.CharField(max_length=10, blank=True)
    city = models.CharField(max_length=40, blank=True)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=~models.Q(city="Atlantis"),
                name="odd_party_city",
                violation_error_message="It has sunk.",
            )
        ]


class OfKind(models.Manager):
    def get_queryset(self):
        return super().get_queryset().filter(kind=self.model.__name__)


class Client(Party):
    objects = OfKind()

    class Meta:
        proxy = True

    def save(self, **kwargs):
        self.kind = "Client"
        super().save(**kwargs)


class Ticket(models.Model):
    """Its save() rewrites its key, and its delete() is soft."""

    code = models.CharField(max_length=10)
    note = models.CharField(max_length=10, blank=True)
    client = models.ForeignKey(Client, models.CASCADE, null=True, blank=True, related_name="+")
    agent = models.ForeignKey(Party, models.CASCADE, null=True, blank=True, related_name="+")

    def save(self, **kwargs):
        self.code = "T-" + self.code.removeprefix("T-")
        super().save(**kwargs)

    def delete(self):
        self.note = "gone"
        self.save()


class Plate(models.Model):
    """Its clean() rewrites its key."""

    code = models.CharField(max_length=10)
    note = models.CharField(max_length=10, blank=True)
    ticket = models.ForeignKey(Ticket, models.CASCADE, null=True, blank=True)

    def clean(self):
        self.code = self.code.replace(" ", "").upper()


class Fare(models.Model):
    """Its save() adds the tax to the price that it is given."""

    code = models.CharField(max_length=10)
    price = models.IntegerField(default=0)
    note = models.CharField(max_length=10, blank=True)
    saved = models.DateTimeField(auto_now=True)
    next = models.ForeignKey("self", models.SET_NULL, null=True, blank=True)

    def save(self, **kwargs):
        self.price += self.price // 4
        super().save(**kwargs)


class Slogan(models.Model):
    text = models.CharField(max_length=40)
    slug = models.CharField(max_length=40, blank=True)
    publisher = models.ForeignKey(Publisher, models.CASCADE, null=True, blank=True)

    def save(self, **kwargs):
        if self.text == "explode":
            raise RuntimeError("boom")
        self.slug = self.text.lower().replace(" ", "-")
        super().save(**kwargs)

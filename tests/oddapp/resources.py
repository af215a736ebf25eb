from importer import Link, LinkedResource
from tests.oddapp import models


class BookResource(LinkedResource):
    publisher = Link(name="publisher", city="publisher_city")
    country = Link(pk="country_code", name="country")
    shelf = Link(label="shelf")
    cover = Link(title="cover")
    sold_in = Link(pk="sold_in", replace=True)

    class Meta:
        model = models.Book
        exclude = ("id", "writers")


class CreditedBookResource(LinkedResource):
    writers = Link(email="writers", through_defaults={"role": "author"}, replace=True)

    class Meta:
        model = models.Book
        fields = ("isbn", "writers")


class NovelResource(LinkedResource):
    class Meta:
        model = models.Novel
        fields = ("isbn", "title")


class AtlasResource(LinkedResource):
    publisher = Link(name="publisher")

    class Meta:
        model = models.Atlas
        fields = ("isbn", "title", "scale", "publisher")


class WriterResource(LinkedResource):
    mentor = Link(email="mentor")
    friends = Link(email="friends")

    class Meta:
        model = models.Writer
        fields = ("email", "mentor", "friends")


class LineResource(LinkedResource):
    order = Link(number="order")
    book = Link(isbn="book")

    class Meta:
        model = models.Line
        fields = ("order", "book", "qty")


class WareResource(LinkedResource):
    maker = Link(name="maker")

    class Meta:
        model = models.Ware
        fields = ("code", "name", "maker")


class StayResource(LinkedResource):
    host = Link(name="host")

    class Meta:
        model = models.Stay
        fields = ("code", "first", "last", "host")


class SloganResource(LinkedResource):
    publisher = Link(name="publisher")

    class Meta:
        model = models.Slogan
        fields = ("text", "publisher")


def plain(model, *fields):
    meta = type("Meta", (), {"model": model, "fields": fields})
    return type(f"{model.__name__}Resource", (LinkedResource,), {"Meta": meta, "__module__": __name__})


PublisherResource = plain(models.Publisher, "name", "city")
CountryResource = plain(models.Country, "code", "name")
PartResource = plain(models.Part, "code", "upper_code", "stock", "place")
OrderResource = plain(models.Order, "tenant", "number")
SeatResource = plain(models.Seat, "code", "guest")

import linking
from linking import Key, normalise
from tests.orderapp import models


def by(model, **keys):
    linking.register(model)(type(f"{model.__name__}Entity", (linking.Entity,), keys))


by(models.Land, name=Key("name"))
by(models.State, name=Key("land", "name"))
by(models.Shelf, name=Key("parent", "name"))
by(models.Article, sku=Key("sku"))
by(models.Buyer, code=Key("code"))
by(models.Sale, number=Key("number"))
by(models.SaleLine, line=Key("sale", "article"))
by(
    models.Employee,
    email=Key(email=normalise.email, priority=80).also(other_email=normalise.email),
    badge=Key("badge", priority=70),
)
by(models.Desk, name=Key("name"))

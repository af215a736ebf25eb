import linking
from linking import Key, normalise
from tests.oddapp import models


def by(model, **attributes):
    linking.register(model)(type(f"{model.__name__}Entity", (linking.Entity,), attributes))


by(models.Publisher, name=Key("name"))
by(models.Country, name=Key("name"))
by(models.Shelf, label_=Key("label"))
by(models.Writer, email=Key(email=normalise.email))
by(models.Cover, title=Key("title"))
by(models.Book, isbn=Key("isbn"))
by(models.Atlas, isbn=Key("isbn"))
by(models.Part, code=Key("code", priority=60), upper=Key(upper_code=normalise.exact))
by(models.Order, scope="tenant", number=Key("number"))
by(models.Line, line=Key("order", "book"))
by(models.Ware, code=Key("code"), name=Key("maker", "name", priority=10))
by(models.Stay, code=Key("code"))
by(models.Seat, code=Key("code"))
by(models.Fare, code=Key("code"))
by(models.Slogan, text=Key("text"))
by(models.Party, name=Key("name"))
by(models.Ticket, code=Key("code"))
by(models.Plate, code=Key("code"))

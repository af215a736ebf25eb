from importer import Feed, Link, LinkedResource, Path
from tests.orderapp import models
from tests.orderapp.models import Article, Buyer, Land, Sale, SaleLine, Shelf, State

HEADER = "order,date,customer,customer_name,city,country,sku,item,artist,album,qty"
TABLES = (Land, State, Shelf, Article, Buyer, Sale, SaleLine)


def resource(name, model, fields, feed=None, **members):
    meta = type("Meta", (), {"model": model, "fields": fields.split(), "feed": feed})
    return type(LinkedResource)(name, (LinkedResource,), {"Meta": meta, "__module__": __name__, **members})


def lines(name, **buyer):
    sale = Link(
        number="order",
        day="date",
        buyer=Link(code="customer", name="customer_name", **buyer),
        ship_to=Link(name="city", land=Link(name="country")),
    )
    article = Link(sku="sku", name="item", shelf=Path(name=["artist", "album"]))
    return resource(name, SaleLine, "sale article qty", sale=sale, article=article)


Lines = lines("Lines")
UpdatingLines = lines("UpdatingLines", on_existing="update")
Articles = resource(
    "Articles", Article, "sku shelf also_on", shelf=Path(name="shelf"), also_on=Path(name="also_on")
)
Shelves = resource("Shelves", Shelf, "name parent", parent=Path(name="parent"))
States = resource("States", State, "name land", land=Link(name="land"))
Buyers = resource(
    "Buyers", Buyer, "code name favourite", favourite=Link(number="sale", day="day", buyer=Link(code="code"))
)
Employees = resource("Employees", models.Employee, "email other_email badge name")
Desks = resource("Desks", models.Desk, "name user", user=Link(email="email", badge="badge"))
DesksAndBadges = resource(
    "DesksAndBadges", models.Desk, "name user", user=Link(email="email", badge="badge", on_existing="update")
)
DesksAndLands = resource(
    "DesksAndLands", models.Desk, "name user", user=Link(email="email", lands=Link(name="lands"))
)
DesksAndNames, UpdatingDesks = (
    resource(name, models.Desk, "name user", user=Link(email="email", name="who", on_existing=way))
    for name, way in (("DesksAndNames", "fill"), ("UpdatingDesks", "update"))
)
Reports, UpdatingReports = (
    resource(
        name,
        models.Employee,
        "email name manager",
        manager=Link(email="manager", name="boss", on_existing=way),
    )
    for name, way in (("Reports", "fill"), ("UpdatingReports", "update"))
)

STAFF = "email name phone"
Payroll = resource(
    "Payroll",
    models.Employee,
    f"{STAFF} manager",
    Feed("payroll", id="no", rank=3, retire={"active": False}),
    manager=Link(feed={"payroll": "manager"}),
)
Directory = resource(
    "Directory", models.Employee, STAFF, Feed("directory", id="no", rank=2, ranks={"phone": 4})
)
Badges = resource("Badges", models.Employee, STAFF, Feed("badges", id="no", rank=1, retire={"active": False}))
Temps = resource(
    "Temps",
    models.Employee,
    f"{STAFF} lands",
    Feed("temps", id="no", retire="delete"),
    lands=Link(name="lands"),
)
Facilities = resource("Facilities", models.Desk, "name", Feed("facilities", retire={"gone": True}))
Leavers = resource(
    "Leavers", models.Employee, "email name", for_delete=lambda self, row, _: row["left"] == "y"
)


def state():
    """Everything in the app's tables, ids included."""
    tables = (*TABLES, models.Employee, models.Desk, Article.also_on.through, models.Employee.lands.through)
    return [list(model._base_manager.order_by("pk").values()) for model in tables]


def sizes():
    return {model.__name__: count for model in TABLES if (count := model.objects.count())}

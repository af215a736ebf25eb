"""The files of a small project with its own user model, and what its tests say about it."""

from tests.dropin.sites import server

FILES = {
    "manage.py": """
        import os
        from django.core.management import execute_from_command_line

        os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
        execute_from_command_line()
    """,
    "shop/__init__.py": "",
    "shop/migrations/__init__.py": "",
    "shop/models.py": """
        from django.contrib.auth.base_user import AbstractBaseUser
        from django.db import models

        class Member(AbstractBaseUser):
            email = models.EmailField(primary_key=True)
            USERNAME_FIELD = "email"

        class Maker(models.Model):
            id = models.BigAutoField(primary_key=True)
            name = models.CharField(max_length=50)
            code = models.CharField(max_length=50, null=True, blank=True)

        class Item(models.Model):
            sku = models.CharField(max_length=50)
            maker = models.ForeignKey("Maker", models.SET_NULL, null=True, blank=True)
            sellers = models.ManyToManyField("Maker", blank=True, related_name="+")
    """,
    "shop/entities.py": """
        import linking
        from shop import models

        @linking.register(models.Maker)
        class MakerEntity(linking.Entity):
            by_name = linking.Key("name")
            by_code = linking.Key("code", priority=80)

        @linking.register(models.Item)
        class ItemEntity(linking.Entity):
            sku = linking.Key("sku")
    """,
    "shop/resources.py": """
        import importer
        from shop.models import Item

        @importer.register("items")
        class ItemResource(importer.LinkedResource):
            maker = importer.Link(name="maker")

            class Meta:
                model = Item
                fields = ("sku", "maker")
    """,
    "items.csv": "sku,maker\nA,Acme\nB,Twin\nC,Pair\nD,Fresh",
}

SETTINGS = """
import os

SECRET_KEY = "for tests"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
AUTH_USER_MODEL = "shop.Member"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "shop", "linking", "importer"]
DATABASES = {"default": {**%r, "NAME": os.environ["PGDATABASE"]}}
"""

PRELUDE = """
import linking
from django.core.management import call_command
from django.db import connection
from importer import import_file
from linking import merging, review
from shop import models

Maker, Item, NAME = getattr(models, "Maker", None) or getattr(models, "Brand", None), models.Item, "name"

def find(name):
    with linking.Resolver() as resolver:
        found = resolver.find(Maker, **{NAME: name})
    return found and found.pk
"""

# It leaves a merge, an answer, an open question, and rows in the queue.
HISTORY = """
for name, code in [("Acme", None), ("Old", "x7"), *[("Twin", None)] * 2, *[("Pair", None)] * 2]:
    Maker.objects.create(name=name, code=code)
Item.objects.create(sku="Z", maker_id=2).sellers.add(2)
merging.merge(Maker, 1, [2], takes={"name": 1})
import_file("items", "items.csv")
review.answer(review.open_questions().get(values__name="Twin").pk, "record", record=4)
assert Maker.objects.create(name="Queued").pk == 8
"""

STILL_RIGHT = """
assert [find(name) for name in ("ACME", "old", "twin", "fresh", "queued")] == [1, 1, 4, 7, 8]
late = Maker.objects.create(**{NAME: "Late"})
assert find("late") == late.pk
call_command("reindex", "--check")
call_command("review", "list")
review.answer(review.open_questions().get().pk, "record", record=6)
assert Item.objects.get(sku="C").maker_id == 6
"""


def lay_out(site):
    for path, text in {**FILES, "settings.py": SETTINGS % server()}.items():
        site.write(path, text)


def add_migration(site, *operations):
    text = f"""
        from django.db import migrations, models

        class Migration(migrations.Migration):
            dependencies = [("shop", "0001_initial")]
            operations = [{", ".join(f"migrations.{operation}" for operation in operations)}]
    """
    site.write("shop/migrations/0002_change.py", text)

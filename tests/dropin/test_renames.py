"""What was decided about rows outlasts a new name for their model or their fields."""

import shutil

import pytest

from tests.dropin import shop
from tests.dropin.sites import Site, database

MODELS = """
from django.contrib.auth.base_user import AbstractBaseUser
from django.db import models

class Member(AbstractBaseUser):
    email = models.EmailField(primary_key=True)
    USERNAME_FIELD = "email"

class Maker(models.Model):
    name = models.CharField(max_length=50)
    code = models.CharField(max_length=50, blank=True)

class Item(models.Model):
    sku = models.CharField(max_length=50, blank=True)
    colour = models.CharField(max_length=50, blank=True)
    size = models.CharField(max_length=50, blank=True)
    maker = models.ForeignKey("Maker", models.SET_NULL, null=True, blank=True)
"""
RESOURCES = """
import importer
from import_export.fields import Field
from shop.models import Item

@importer.register("items")
class ItemResource(importer.LinkedResource):
    colour = Field(attribute="colour", column_name="Paint")
    maker = importer.Link(name="Firm", code="Firm ID")

    class Meta:
        model = Item
        fields = ("sku", "colour", "size", "maker")
"""
RENAMES = {
    "colour": ("item", "hue"),
    "size": ("item", "fit"),
    "maker": ("item", "producer"),
    "code": ("maker", "number"),
}
HEADER = "sku,Paint,size,Firm,Firm ID"
FILES = {
    "keyless": [",red,S,Acme,1", ",red,S,Acme,1"],
    "taken": ["A,red,S,,", "A,blue,S,,"],
    "parted": ["B,red,S,,", "B,blue,S,,"],
    "discarded": ["C,red,S,Twin,"],
    "open": ["D,red,L,,", "D,blue,L,,"],
    "older": ["E,blue,L,Pair,"],
    "newer": ["E,grey,,,"],
    "tied": ["F,,,Other Name,", "F,red,,Other Name,", "F,blue,,Other Name,", "G,,,Other Name,1"],
}
PRELUDE = """
from django.core.management import call_command
from importer import import_file
from linking import review
from shop import models

Item, Maker = getattr(models, "Item", None) or models.Article, getattr(models, "Maker", None) or models.Brand

def load(name, **options):
    return import_file("items", name + ".csv", **options)

def items():
    return list(Item.objects.order_by("pk").values_list())
"""
HISTORY = """
for name in ("Twin", "Twin", "Pair", "Pair"):
    Maker.objects.create(name=name)
load("keyless")
Item.objects.update(colour="edited")
for name, action, more in [
    ("taken", "take", {"takes": {"colour": 2}}), ("parted", "separate", {}), ("discarded", "discard", {})
]:
    load(name)
    review.answer(review.open_questions().get().pk, action, **more)
Item.objects.filter(sku="B").update(size="edited")
Item.objects.create(sku="E", colour="grey", size="S")
load("open")
load("older", on_duplicate=["size=last"], missing={"maker": "create"})
load("newer")
load("tied")
"""
QUIET = """
asked = list(review.open_questions())
for name in ("keyless", "taken", "discarded", "open", "parted"):
    run = load(name)
    assert (run.created, list(review.open_questions())) == (0, asked), name
rows = ["".join(row[1:4]) for row in items()]
assert rows == ["redS", "redS", "AredS", "BredS", "BblueS", "EgreyS", "G"], rows
"""
RELEASED = """
conflict, among, tied = review.open_questions().order_by("pk")
review.answer(conflict.pk, "take", takes={COLOUR: 3})
review.answer(among.pk, "record", record=3)
review.answer(tied.pk, "take", takes={COLOUR: 3})
stored = {row[1]: row[2:] for row in items()}
assert [stored[sku] for sku in "DEF"] == [("blue", "L", None), ("grey", "L", 3), ("red", "", 5)], stored
"""


@pytest.fixture(scope="module")
def decided(running, tmp_path_factory):
    with database() as name:
        site = Site(tmp_path_factory.mktemp("decided"), name)
        shop.lay_out(site)
        site.write("shop/models.py", MODELS)
        site.write("shop/resources.py", RESOURCES)
        for file, rows in FILES.items():
            site.write(f"{file}.csv", "\n".join([HEADER, *rows]))
        site.manage("makemigrations", "shop")
        site.shell(PRELUDE, "call_command('migrate')", HISTORY)
        yield site


@pytest.fixture
def site(decided, new_database, tmp_path):
    return Site(shutil.copytree(decided.folder, tmp_path / "site"), new_database(decided.database))


def test_renaming_fields(site):
    shop.add_migration(site, *(f"RenameField{model, old, new}" for old, (model, new) in RENAMES.items()))
    for old, (_, new) in RENAMES.items():
        site.replace(f"{old} = ", f"{new} = ", "shop/models.py")
        site.replace(old, new, "shop/resources.py")
    site.replace('"code"', '"number"', "shop/entities.py")
    site.replace(",size,", ",fit,", *(f"{file}.csv" for file in FILES))
    site.shell(PRELUDE, "call_command('migrate'); COLOUR = 'hue'", QUIET, RELEASED)


def test_renaming_models(site):
    shop.add_migration(site, 'RenameModel("Item", "Article")', 'RenameModel("Maker", "Brand")')
    site.replace("Item", "Article", "shop/models.py", "shop/entities.py", "shop/resources.py")
    site.replace("Maker", "Brand", "shop/models.py", "shop/entities.py")
    site.shell(PRELUDE, "call_command('migrate'); COLOUR = 'colour'", QUIET, RELEASED)


def test_two_fields_that_swap_their_names_there_and_back(site):
    steps = [("colour", "spare"), ("size", "colour"), ("spare", "size")]
    shop.add_migration(site, *(f"RenameField{'item', old, new}" for old, new in steps))
    back = "call_command('migrate'); call_command('migrate', 'shop', '0001'); COLOUR = 'colour'"
    site.shell(PRELUDE, back, QUIET, RELEASED)

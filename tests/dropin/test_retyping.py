"""No page, command or undo fails on a value that was journalled when its field had another type."""

from itertools import permutations

import pytest

from tests.dropin import shop
from tests.dropin.sites import Site

OPTIONAL = "null=True, blank=True"
# Each with two cells.
TYPES = {
    "text": (f"models.CharField(max_length=50, {OPTIONAL})", "x5", "99999999999999999999"),
    "whole": (f"models.IntegerField({OPTIONAL})", "70000", "80000"),
    "amount": (f"models.DecimalField(max_digits=30, decimal_places=2, {OPTIONAL})", "1.5", "2.5"),
    "moment": (f"models.DateTimeField({OPTIONAL})", "2026-01-01T10:00Z", "2026-01-02T10:00Z"),
    "flag": (f"models.BooleanField({OPTIONAL})", "yes", "no"),
    "data": (f"models.JSONField({OPTIONAL})", '["a", {"b": 1}]', '{"c": []}'),
    "list": (f"ArrayField(models.CharField(max_length=9), {OPTIONAL})", "a,b", "c"),
    "one": (
        f"models.ForeignKey(Maker, models.SET_NULL, related_name='+', {OPTIONAL})",
        "Acme",
        "Tern",
    ),
    "many": ("models.ManyToManyField(Maker, related_name='+', blank=True)", "Acme", "Tern"),
}
PAIRS = {f"{old}_{new}": (old, new) for old, new in permutations(TYPES, 2)}

SETTINGS = """
INSTALLED_APPS += ["django.contrib." + app for app in "admin sessions messages staticfiles postgres".split()]
AUTH_USER_MODEL, ROOT_URLCONF, STATIC_URL = "auth.User", "urls", "/static/"
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [{
    "BACKEND": "django.template.backends.django.DjangoTemplates",
    "APP_DIRS": True,
    "OPTIONS": {"context_processors": [
        "django.template.context_processors.request",
        "django.contrib.auth.context_processors.auth",
        "django.contrib.messages.context_processors.messages",
    ]},
}]
"""
URLS = """
from django.contrib import admin
from django.urls import path
from importer import LinkedImportMixin
from shop import models, resources

admin.site.register(models.Maker)

@admin.register(models.Item)
class ItemAdmin(LinkedImportMixin, admin.ModelAdmin):
    resource_classes = [resources.ItemResource]

urlpatterns = [path("admin/", admin.site.urls)]
"""
MODELS = """
from django.contrib.postgres.fields import ArrayField
from django.db import models

class Maker(models.Model):
    name = models.CharField(max_length=50)
    code = models.CharField(max_length=50, blank=True)

class Item(models.Model):
    sku = models.CharField(max_length=50, unique=True)
    note = models.CharField(max_length=50, blank=True)
"""
RESOURCES = """
import importer
from shop.models import Item

links = {f.name: importer.Link(name=f.name) for f in Item._meta.get_fields() if f.is_relation}
for name in links.keys() & {f.name for f in Item._meta.many_to_many}:
    links[name] = importer.Link(name=name, replace=True)
meta = type("Meta", (), {"model": Item, "exclude": ["id"]})
ItemResource = type("ItemResource", (importer.LinkedResource,), {"Meta": meta, **links})
importer.register("items")(ItemResource)
"""
PRELUDE = """
import importer
from django.core.management import call_command
from importer.undo import undo_import
from linking import merging
from shop.models import Item, Maker

call_command("migrate")
"""
HISTORY = """
def load(skus, n, **options):
    rows = [{"sku": sku, "note": f"note {n}", **CELLS[n]} for sku in skus]
    run = importer.import_rows("items", rows, **options)
    assert run.created + run.updated == len(skus), run.counts

load("ABCD", 0)
load("AB", 1, feed="erp")
load("D", 1)
undo_import(3)
merging.merge(Item, 3, [2], takes={f.name: 2 for f in Item._meta.concrete_fields if not f.primary_key})
"""
AFTERWARDS = """
from django.contrib.auth.models import User
from django.test import Client
from django.test.utils import setup_test_environment

setup_test_environment()
client = Client()
client.force_login(User.objects.create_superuser("admin"))

def visit():
    paths = [f"/admin/shop/item/{item.pk}/change/" for item in Item.objects.all()]
    paths += [f"/admin/importer/run/{n}/{page}" for n in (1, 2, 3) for page in ("", "?show=update", "undo/")]
    for path in (*paths, "/admin/linking/merge/", "/admin/linking/merge/1/"):
        assert client.get(path, follow=True).status_code == 200, path
    for item in Item.objects.all():
        call_command("provenance", "shop.Item", item.pk, "--json")
    call_command("find_duplicates", "shop.Item")

visit()
assert "x5" in client.get("/admin/importer/run/2/?show=update").content.decode()
UNDO
visit()
assert set(Item.objects.values_list("note", flat=True)) <= {"note 0"}
assert not Item.objects.filter(text_one__isnull=False).exists()
"""
UNMERGE = """
kept = merging.unmerge(1).kept
assert Item.objects.count() == 4 and "no longer fits" in " ".join(one.reason for one in kept)
"""


def declare(site, side):
    fields = (f"    {name} = {TYPES[pair[side]][0]}" for name, pair in PAIRS.items())
    site.write("shop/models.py", MODELS + "\n".join(fields))


@pytest.mark.parametrize("steps", [[UNMERGE, 2, 1], [2, 1, "merging.unmerge(1)"]], ids=["back", "merge last"])
def test_fields_that_were_added_again_as_another_type(new_database, tmp_path, steps):
    site = Site(tmp_path, new_database())
    shop.lay_out(site)
    site.write("settings.py", SETTINGS, "a")
    site.write("urls.py", URLS)
    site.write("shop/resources.py", RESOURCES)
    declare(site, 0)
    site.manage("makemigrations", "shop")
    cells = [{name: TYPES[old][n] for name, (old, _) in PAIRS.items()} for n in (1, 2)]
    site.shell(PRELUDE, f"CELLS = {cells!r}", HISTORY)
    site.write("shop/models.py", MODELS)
    site.manage("makemigrations", "shop", "--noinput")
    declare(site, 1)
    site.manage("makemigrations", "shop", "--noinput")
    undoing = "\n".join(f"undo_import({step})" if isinstance(step, int) else step for step in steps)
    site.shell(PRELUDE, AFTERWARDS.replace("UNDO", undoing))

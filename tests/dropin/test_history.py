"""Runs and their held rows outlast the site's migrations."""

import shutil

import pytest

from tests.dropin import shop
from tests.dropin.sites import Site, database
from tests.dropin.test_retyping import SETTINGS, URLS

MODELS = """
from django.db import models

class Maker(models.Model):
    name = models.CharField(max_length=50)
    code = models.CharField(max_length=50, blank=True)

class Stock(models.Model):
    ware = models.ForeignKey("Item", models.CASCADE, related_name="+")
    depot = models.ForeignKey("Maker", models.CASCADE, related_name="+")
    shelf = models.CharField(max_length=50, blank=True)

class Item(models.Model):
    sku = models.CharField(max_length=50)
    note = models.CharField(max_length=50, blank=True)
    maker = models.ForeignKey("Maker", models.SET_NULL, null=True, blank=True)
    sellers = models.ManyToManyField("Maker", blank=True, related_name="+")
    depots = models.ManyToManyField("Maker", blank=True, related_name="+", through="Stock")
"""
RESOURCES = """
import importer
from shop.models import Item

@importer.register("items")
class ItemResource(importer.LinkedResource):
    maker = importer.Link(name="maker")
    sellers = importer.Link(name="sellers", replace=True)
    depots = importer.Link(name="depots", replace=True, through_defaults={"shelf": "top"})

    class Meta:
        model = Item
        exclude = ("id",)
"""
CODE = ("shop/models.py", "shop/entities.py", "shop/resources.py", "urls.py")
PRELUDE = """
import importer, tablib
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test.utils import setup_test_environment
from importer.undo import undo_import
from linking import merging, review
from shop import models, resources
from tests.importer.admin.clerk import Clerk

setup_test_environment()
call_command("migrate")
clerk = Clerk(User.objects.first() or User.objects.create_superuser("admin"))
Item = getattr(models, "Item", None) or getattr(models, "Article", None)
"""
HISTORY = """
makers = [models.Maker.objects.create(name=name) for name in ("Twin", "Twin", "Acme", "Tern")]
for note, maker in (("old", "Acme"), ("new", "Tern")):
    importer.import_rows("items", [{"sku": "A", "note": note, "sellers": maker, "depots": maker}])
assert clerk.load(Item, "sku,note,maker", "B,held,Twin").held == 1
data = tablib.Dataset(["C", "Twin"], headers=["sku", "maker"])
assert resources.ItemResource().import_data(data, supplier=makers[2]).run.held == 1
"""
ANSWER = """
assert review.answer(review.open_questions().get().pk, "record", record=2).rows == {"created": 2}
assert list(Item.objects.filter(maker=2).order_by("sku").values_list("sku", flat=True)) == ["B", "C"]
"""
UNDO = """
assert undo_import(2).kept == []
item = Item.objects.get(sku="A")
assert (item.sellers.get().name, item.depots.get().name) == ("Acme", "Acme")
assert models.Stock.objects.values_list().get() == (1, 1, 3, "top")
assert undo_import(1).kept == []
assert not Item.objects.filter(sku="A").exists()
"""
THERE_AND_BACK = "call_command('migrate', 'shop', '0001'); call_command('migrate')"


@pytest.fixture(scope="module")
def used(running, tmp_path_factory):
    with database() as name:
        site = Site(tmp_path_factory.mktemp("used"), name)
        shop.lay_out(site)
        site.write("settings.py", SETTINGS, "a")
        for path, text in {"shop/models.py": MODELS, "shop/resources.py": RESOURCES, "urls.py": URLS}.items():
            site.write(path, text)
        site.manage("makemigrations", "shop")
        site.shell(PRELUDE, HISTORY)
        yield site


@pytest.fixture
def site(used, new_database, tmp_path):
    return Site(shutil.copytree(used.folder, tmp_path / "site"), new_database(used.database))


def test_renaming_both_ends_of_to_many_fields(site):
    shop.add_migration(site, 'RenameModel("Item", "Article")', 'RenameModel("Maker", "Brand")')
    site.replace("Item", "Article", *CODE)
    site.replace("Maker", "Brand", "shop/models.py", "shop/entities.py", "urls.py")
    site.shell(PRELUDE, THERE_AND_BACK, ANSWER, UNDO)


def test_renaming_the_fields_of_a_through_model(site):
    renames = {"ware": "good", "depot": "store", "shelf": "rack"}
    shop.add_migration(site, *(f"RenameField{'stock', old, new}" for old, new in renames.items()))
    for old, new in renames.items():
        site.replace(f"{old} = ", f"{new} = ", "shop/models.py")
    site.replace("shelf", "rack", "shop/resources.py")
    site.shell(PRELUDE, THERE_AND_BACK, UNDO)


def test_renaming_a_field_but_not_its_column(site):
    field = "CharField(db_column='note', max_length=50, blank=True)"
    steps = (
        "migrations.RenameField('item', 'note', 'memo')",
        f"migrations.AlterField('item', 'memo', models.{field})",
    )
    shop.add_migration(site, f"SeparateDatabaseAndState(state_operations=[{', '.join(steps)}])")
    site.replace("note = models.CharField(", "memo = models.CharField(db_column='note', ", "shop/models.py")
    site.shell(PRELUDE, THERE_AND_BACK, ANSWER, UNDO, "assert Item.objects.get(sku='B').memo == 'held'")


def test_a_removed_field_keeps_no_record(site):
    site.shell(PRELUDE, "merging.merge(Item, 1, [Item.objects.create(note='x').pk], takes={'note': 2})")
    shop.add_migration(site, 'RemoveField("item", "note")')
    site.replace("note = ", "# ", "shop/models.py")
    site.shell(PRELUDE, ANSWER, "merging.unmerge(1)", UNDO)


def test_a_one_off_default_is_no_edit(site):
    more = "importer.import_rows('items', [{'sku': 'D'}, {'sku': 'E'}])"
    site.shell(PRELUDE, more, "merging.merge(Item, 1, [Item.objects.create(pk=50).pk])")
    added = {
        "points": "IntegerField(default=7)",
        "grade": "CharField(max_length=5, default='B')",
        "seen": "DateTimeField(default=models.functions.datetime.timezone.now)",
    }
    steps = (f"AddField('item', '{name}', models.{field}, False)" for name, field in added.items())
    shop.add_migration(site, *steps, "RenameField('item', 'points', 'score')")
    new = (
        "score = models.IntegerField()",
        "grade = models.CharField(max_length=5)",
        "seen = models.DateTimeField()",
    )
    site.replace("note = ", "\n    ".join([*new, "note = "]), "shop/models.py")
    checks = """
merging.unmerge(1)
gained = Item.objects.values_list("score", "grade", "seen")
assert gained.get(pk=50) == (7, "B", Item.objects.get(pk=1).seen)
Item.objects.filter(sku="E").update(score=8)
reasons = [kept.reason for kept in undo_import(6).kept]
assert reasons == ["score was edited since the import"], reasons
assert not Item.objects.filter(sku="D").exists()
"""
    site.shell(PRELUDE, checks, UNDO)


def test_a_question_about_a_model_that_has_moved_is_asked_again(site):
    maker = MODELS[MODELS.index("class Maker") : MODELS.index("class Stock")]
    site.replace(maker, "from trade.models import Maker\n", "shop/models.py")
    site.replace('"Maker"', "Maker", "shop/models.py")
    site.write("trade/__init__.py", "")
    site.write(
        "trade/models.py", f"from django.db import models\n{maker}    class Meta: db_table = 'shop_maker'"
    )
    site.write("settings.py", "INSTALLED_APPS += ['trade']", "a")
    site.shell("""
        from django.core.management import call_command
        from importer import import_rows
        call_command("review", "list")
        assert import_rows("items", [{"sku": "A"}]).unchanged == 1
    """)
    links = {"item": ("maker", "sellers", "depots"), "stock": ("depot",)}
    steps = [f"migrations.RemoveField{model, name}" for model in links for name in links[model]]
    shop.add_migration(
        site, f"SeparateDatabaseAndState([], [{', '.join(steps)}, migrations.DeleteModel('Maker')])"
    )
    check = """
        review.sweep()
        assert review.answer(review.open_questions().get().pk, "record", record=2).rows == {"created": 1}
        assert Item.objects.get(sku="B").maker_id == 2
    """
    said = site.shell(PRELUDE, check)
    assert "cannot be made again" in said  # of the run that was given a record of that model


def test_the_rows_of_a_deleted_model_can_be_seen_and_discarded(site):
    shop.add_migration(site, 'RemoveField("item", "depots")', 'DeleteModel("Stock")', 'DeleteModel("Item")')
    site.write("shop/models.py", MODELS[: MODELS.index("class Stock")])
    site.write("shop/resources.py", "")
    site.write("urls.py", URLS[: URLS.index("@admin")] + URLS[URLS.index("urlpatterns") :])
    site.replace("@linking.register(models.Item)", "", "shop/entities.py")
    check = """
        assert clerk.open("/admin/linking/question/1/").page.status_code == 200
        assert review.answer(1, "discard").rows == {"skipped": 2}
    """
    site.shell(PRELUDE, check)


def test_a_one_off_default_that_no_longer_fits_keeps_no_record_away(site):
    site.shell(PRELUDE, "merging.merge(Item, 1, [Item.objects.create(pk=50).pk])")
    shop.add_migration(
        site,
        "AddField('item', 'grade', models.CharField(max_length=5, default='B'), False)",
        "RemoveField('item', 'grade')",
        "AddField('item', 'grade', models.IntegerField(null=True))",
    )
    site.replace("note = ", "grade = models.IntegerField(null=True)\n    note = ", "shop/models.py")
    site.shell(PRELUDE, "merging.unmerge(1)", "assert Item.objects.get(pk=50).grade is None")


def test_migrate_goes_on_if_a_field_cannot_read_its_one_off_default(site):
    field = """
        from django.db import models

        class Grade(models.TextField):
            def from_db_value(self, value, *_):
                return {"A": "good", "B": "fair"}[value]
    """
    site.write("shop/fields.py", field)
    shop.add_migration(
        site,
        "AddField('item', 'grade', __import__('shop.fields').fields.Grade(default=''), False)",
        "RunSQL(\"UPDATE shop_item SET grade = 'B'\")",
    )
    site.manage("migrate")


def test_migrate_goes_on_if_the_models_do_not_fit_together_at_a_rename(site):
    steps = "DeleteModel('Stock')", "RenameField('maker', 'code', 'mark')", "RemoveField('item', 'depots')"
    shop.add_migration(site, f"SeparateDatabaseAndState([], [migrations.{', migrations.'.join(steps)}])")
    site.manage("migrate")

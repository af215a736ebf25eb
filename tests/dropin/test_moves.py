"""A model that moves to another app takes its journal, aliases and answers along."""

import pytest

from tests.dropin.shop import PRELUDE, STILL_RIGHT
from tests.dropin.sites import Site
from tests.dropin.test_migrations import MIGRATE, UNMERGE

MIGRATION = """
from django.db import models
from django.db.migrations import *

class Migration(Migration):
    dependencies = {}
    operations = [{}]
"""
MAKER = """
from django.db import models

class Maker(models.Model):
    name = models.CharField(max_length=50)
    code = models.CharField(max_length=50, null=True, blank=True)
"""
FIELDS = """[
    ("id", models.BigAutoField(primary_key=True)),
    ("name", models.CharField(max_length=50)),
    ("code", models.CharField(max_length=50, null=True, blank=True)),
]"""
CREATE = f"SeparateDatabaseAndState([], [CreateModel('Maker', {FIELDS})])"
SHARE = f"SeparateDatabaseAndState([], [CreateModel('Maker', {FIELDS}, {{'db_table': 'shop_maker'}})])"
OWN_NAME = "AlterModelTable('Maker', None)"
RELINK = """SeparateDatabaseAndState([], [
    AlterField("item", "maker", models.ForeignKey("trade.Maker", models.SET_NULL, null=True, blank=True)),
    AlterField("item", "sellers", models.ManyToManyField("trade.Maker", blank=True, related_name="+")),
])"""
LEAVE = "SeparateDatabaseAndState([{}], [DeleteModel('Maker')])".format
RENAME = "AlterModelTable('Maker', 'trade_maker')"
BY_SQL = (
    "RunSQL('ALTER TABLE shop_maker RENAME TO trade_maker', 'ALTER TABLE trade_maker RENAME TO shop_maker')"
)
RECIPES = {
    "the new app first": [("trade", CREATE), ("shop", RELINK, LEAVE(RENAME))],
    "the old app first": [("shop", RENAME), ("trade", CREATE), ("shop", RELINK, LEAVE(""))],
    "a shared table": [("trade", SHARE), ("shop", RELINK, LEAVE("")), ("trade", OWN_NAME)],
    "renamed in SQL": [("trade", CREATE), ("shop", RELINK, LEAVE(BY_SQL))],
}
UNDO = "call_command('undo_import', 1); assert find('fresh') is None"
LABELS = "SELECT DISTINCT entity FROM linking_alias"


def move(site, *migrations):
    """Each migration is an app and its operations, and depends on all before it."""
    site.write("trade/__init__.py", "")
    site.write("trade/migrations/__init__.py", "")
    site.write("trade/models.py", MAKER)
    site.write("settings.py", "INSTALLED_APPS += ['trade']", "a")
    site.replace("class Maker(models.Model)", "from trade.models import Maker\nclass Gone", "shop/models.py")
    site.replace('"Maker"', "Maker", "shop/models.py")
    earlier = [("shop", "0001_initial")]
    for number, (app, *operations) in enumerate(migrations, 2):
        site.write(f"{app}/migrations/000{number}_move.py", MIGRATION.format(earlier, ", ".join(operations)))
        earlier.append((app, f"000{number}_move"))


@pytest.mark.parametrize("recipe", RECIPES)
def test_there_and_back_and_there(site, recipe):
    move(site, *RECIPES[recipe])
    site.shell(
        PRELUDE, MIGRATE, "call_command('migrate', 'trade', 'zero'); call_command('migrate', 'shop', '0001')"
    )
    assert site.sql(LABELS) == [("shop.maker",)]
    site.shell(PRELUDE, MIGRATE, "review.sweep()", STILL_RIGHT, UNMERGE, UNDO)


def test_an_heir_that_comes_in_a_later_migrate(site):
    unlink = "SeparateDatabaseAndState([], [RemoveField('item', 'maker'), RemoveField('item', 'sellers')])"
    relink = RELINK.replace("AlterField", "AddField")
    move(site, ("shop", unlink, LEAVE("")), ("trade", SHARE, OWN_NAME), ("shop", relink))
    site.manage("migrate", "shop", "0002")
    site.shell(PRELUDE, MIGRATE, "review.sweep()", STILL_RIGHT, UNMERGE, UNDO)
    assert site.sql("SELECT entity FROM linking_firstnames ORDER BY 1") == [("shop.maker",), ("trade.maker",)]


def test_a_field_that_is_renamed_before_the_old_model_goes(site):
    move(
        site,
        ("trade", SHARE, "RenameField('maker', 'name', 'title')"),
        ("shop", RELINK, LEAVE("")),
        ("trade", OWN_NAME),
    )
    site.replace("name = ", "title = ", "trade/models.py")
    site.replace('"name"', '"title"', "shop/entities.py")
    site.replace("name=", "title=", "shop/resources.py")
    site.shell(PRELUDE, "NAME = 'title'", MIGRATE, STILL_RIGHT, UNMERGE, UNDO)


def test_a_model_takes_its_many_to_many_table_along(site):
    fields = """[
        ("id", models.BigAutoField(primary_key=True)),
        ("sku", models.CharField(max_length=50)),
        ("maker", models.ForeignKey("trade.Maker", models.SET_NULL, null=True, blank=True)),
        ("sellers", models.ManyToManyField("trade.Maker", blank=True, related_name="+")),
    ]"""
    come = f"SeparateDatabaseAndState([], [CreateModel('Item', {fields}, {{'db_table': 'shop_item'}})])"
    go = "SeparateDatabaseAndState([], [DeleteModel('Item')])"
    move(site, ("trade", SHARE, come), ("shop", go, LEAVE("")), ("trade", OWN_NAME))
    meta = "class Meta: app_label, db_table = 'trade', 'shop_item'"
    site.replace("sku = ", f"{meta}\n    sku = ", "shop/models.py")
    site.shell(PRELUDE, MIGRATE, STILL_RIGHT, UNMERGE, UNDO)


def test_a_namesake_with_another_table_inherits_nothing(site):
    other = f"CreateModel('Maker', {FIELDS})"
    move(site, ("trade", f"SeparateDatabaseAndState([{other}], [{other}])"), ("shop", RELINK, LEAVE("")))
    site.manage("migrate")
    assert site.sql(LABELS) == [("shop.maker",)]
    assert "shop.maker is no longer an entity" in site.manage("unmerge", "1", status=1)


def test_a_table_in_another_database_is_not_looked_for(site):
    table = {"db_table": '"erp"."dbo"."order"'}
    far = f"CreateModel('Order', [('id', models.AutoField(primary_key=True))], {table})"
    move(site, ("trade", SHARE, far), ("shop", RELINK, LEAVE("")))
    router = """
    class Router:
        def allow_migrate(self, db, app_label, model_name=None, **hints):
            return model_name != "order"

    DATABASE_ROUTERS = [Router()]
    """
    site.write("settings.py", router, "a")
    site.manage("migrate")
    assert site.sql(LABELS) == [("trade.maker",)]


def test_a_new_database_gets_no_steps_for_a_move(site, new_database):
    move(site, *RECIPES["a shared table"])
    refuse = "from linking.index.moving import FollowMoves; FollowMoves.database_forwards = None"
    Site(site.folder, new_database()).shell(PRELUDE, refuse, MIGRATE)

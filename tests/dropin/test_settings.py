"""Projects that are set up unlike ours. The shop has its own user model, no admin and no task backend."""

import pytest

from tests.dropin.shop import HISTORY, PRELUDE, STILL_RIGHT
from tests.dropin.sites import sql

ALL_OF_IT = (PRELUDE, "call_command('migrate')", HISTORY, STILL_RIGHT)

OWN_TESTS = """
import linking
from django.test import TestCase, TransactionTestCase
from importer import import_file
from shop.models import Item, Maker

class Both:
    def test_one(self):
        with self.assertNumQueries(1):
            acme = Maker.objects.create(name="Acme")
        self.assertEqual(linking.resolve(Maker, name="ACME"), acme)
        self.assertEqual(import_file("items", "items.csv").counts["created"], 4)
        self.assertEqual(Item.objects.get(sku="A").maker, acme)
        self.assertEqual(Maker.objects.count(), 4)

    test_again = test_one

class RolledBack(Both, TestCase):
    pass

class Flushed(Both, TransactionTestCase):
    serialized_rollback = True

class Partly(Both, TransactionTestCase):
    available_apps = ["shop", "linking", "importer"]
    reset_sequences = True
"""

ROUTER = """
DATABASES["other"] = {**DATABASES["default"], "NAME": %r}

class Router:
    def db_for_read(self, model, **hints):
        return "other" if model._meta.app_label in %r else "default"

    db_for_write = db_for_read

    def allow_migrate(self, db, app_label, **hints):
        return (db == "other") == (app_label in %r)

DATABASE_ROUTERS = [Router()]
"""


@pytest.mark.parametrize("migrate", [True, False])
def test_the_sites_own_tests(site, migrate):
    site.write("shop/tests.py", OWN_TESTS)
    site.write("settings.py", f"DATABASES['default']['TEST'] = {{'MIGRATE': {migrate}}}", "a")
    assert "Ran 6 tests" in site.manage("test", "--noinput")


def test_a_schema_of_its_own_which_is_then_renamed(site, new_database):
    site.database = new_database()
    site.sql('CREATE SCHEMA "Our Shop"; DROP SCHEMA public')
    site.sql(f'ALTER DATABASE {site.database} SET search_path = "Our Shop", moved')
    site.shell(*ALL_OF_IT)
    site.sql("""SET search_path = ''; INSERT INTO "Our Shop".shop_maker (name) VALUES ('Before')""")
    site.sql("""ALTER SCHEMA "Our Shop" RENAME TO moved; INSERT INTO shop_maker (name) VALUES ('After')""")
    site.shell(
        PRELUDE, "assert find('before') and find('after') and find(Maker.objects.create(name='x').name)"
    )


def test_a_second_database_behind_a_router(site, new_database):
    site.database, other, apps = new_database(), new_database(), ("shop", "linking", "importer")
    site.write("settings.py", ROUTER % (other, apps, apps), "a")
    undo = "merging.unmerge(1); call_command('undo_import', 1); call_command('find_duplicates', 'shop.Item')"
    site.shell(PRELUDE, "call_command('migrate', database='other')", *ALL_OF_IT[1:], undo)
    assert site.sql("SELECT relname FROM pg_class WHERE relname ~ '^(shop|linking|importer)_'") == []
    assert sql(other, "SELECT sku FROM shop_item") == [("Z",)]


def test_entities_routed_apart_from_linking_get_a_check(site):
    site.write("settings.py", ROUTER % (site.database, ("shop",), ("shop",)), "a")
    assert "(linking.E002) shop.Maker is in the database 'other'" in site.manage("check", status=1)


def test_sqlite_gets_one_clear_check(site):
    site.write(
        "settings.py", "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3', 'NAME': 'db'}}", "a"
    )
    for command in (["migrate"], ["import_file", "items", "items.csv"]):
        said = site.manage(*command, status=1)
        assert "django-import-linking needs PostgreSQL, not sqlite." in said
        assert (said.count(".E0"), "Traceback" in said) == (1, False)


def test_a_swapped_user_model_can_be_an_entity(site):
    entity = "linking.register(models.Member)(type('E', (linking.Entity,), {'key': linking.Key('email')}))"
    site.write("shop/entities.py", entity, "a")
    same = """
        call_command("makemigrations", "--check", "--dry-run")
        models.Member.objects.create(email="mei@shop.example")
        assert linking.resolve(models.Member, email="MEI@shop.example").pk == "mei@shop.example"
    """
    site.shell(PRELUDE, same)


def test_server_side_binding_a_stricter_isolation_level_and_naive_times(site):
    settings = """
        from psycopg import IsolationLevel
        OPTIONS = {"server_side_binding": True, "isolation_level": IsolationLevel.SERIALIZABLE}
        DATABASES["default"]["OPTIONS"] = OPTIONS
        USE_TZ = False
    """
    site.write("settings.py", settings, "a")
    more = """
        import_file("items", "more.csv")
        assert Item.objects.get(sku="A").maker.name == "Another"
        merging.unmerge(1)
        merging.merge(Maker, 1, [2], takes={"name": 1})
        call_command("reindex")
        for command in ("undo_import 2", "find_duplicates shop.Maker", "prune_imports --older-than 0"):
            call_command(*command.split())
    """
    site.write("more.csv", "sku,maker\nA,Another\nE,Acme")
    site.shell(PRELUDE, "call_command('migrate')", STILL_RIGHT, more)


TENANTS = """
DATABASES["default"]["ENGINE"] = "django_tenants.postgresql_backend"
DATABASE_ROUTERS = ["django_tenants.routers.TenantSyncRouter"]
TENANT_APPS = INSTALLED_APPS
SHARED_APPS = ["django_tenants", "clients", "django_tasks_db"]
INSTALLED_APPS = SHARED_APPS + TENANT_APPS
TENANT_MODEL, TENANT_DOMAIN_MODEL = "clients.Client", "clients.Domain"
TASKS = {"default": {"BACKEND": "django_tasks_db.DatabaseBackend", "QUEUES": ["slow"]}}
IMPORTER_STALLED_AFTER = 0.2
"""

CLIENTS = """
from django_tenants.models import DomainMixin, TenantMixin

class Client(TenantMixin):
    pass

class Domain(DomainMixin):
    pass
"""

IN_A_SCHEMA = """
import time
from clients.models import Client
from django.core.files import File
from django_tenants.utils import tenant_context
from importer import tasks
from importer.models import Run
from importer.runs import drafts
from linking import suggestions
from linking.entities import entity_for
from linking.tasks import request_scan
from shop.resources import ItemResource

call_command("makemigrations", "clients", verbosity=0)
call_command("check")
call_command("migrate_schemas", "--shared", verbosity=0)
north = Client(schema_name="north")
north.save(verbosity=0)

def wait_for_a_beat(stage, share):
    deadline = time.monotonic() + 30
    while stage == "reading" and not Run.objects.filter(stage=stage, progress=share).exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)

with tenant_context(north), open("items.csv", "rb") as file:
    assert import_file("items", "items.csv", progress=wait_for_a_beat).created == 4
    preview = drafts.start(ItemResource(), [File(file)], None, "", {})
    tasks.enqueue(preview)
    request_scan(entity_for(Maker))
call_command("db_worker", "--batch", "--queue-name=slow", "--no-startup-delay", "--no-reload")
assert connection.schema_name == "public"
with tenant_context(north):
    assert Run.objects.get(pk=preview.pk).draft.sample["header"] == ["sku", "maker"]
    assert suggestions.last_scan(Maker)
"""


def test_django_tenants_and_a_task_backend_without_a_default_queue(site, new_database):
    site.database = new_database()
    site.write("settings.py", TENANTS, "a")
    site.write("clients/models.py", CLIENTS)
    site.write("clients/__init__.py", "")
    site.shell(PRELUDE, IN_A_SCHEMA)

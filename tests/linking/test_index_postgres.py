"""Roles, row-level security, views, partitions and unusual primary keys. Every change is rolled back."""

import os
from datetime import UTC, date, datetime

import pytest
from django.core.management import call_command
from django.db import ProgrammingError, models, transaction
from django.test.utils import isolate_apps

import importer
import linking
from importer.crm.models import Company, Contact, Product
from linking import db
from linking.checks import check_tables
from linking.entities import registry
from linking.index.migrating import after_migrate
from linking.models import Change, KeyEntry
from tests.factories import CompanyFactory, ProductFactory
from tests.imports import index_is_right, link, load, outcomes, stored
from tests.linking.test_index import alter, find, merge, sync

pytestmark = pytest.mark.django_db


@pytest.fixture
def superuser():
    if db.execute("SHOW is_superuser") != [("on",)]:
        pytest.skip("Only a superuser may do this.")


@pytest.fixture
def role(superuser):
    name = f"app_{os.getpid()}"
    db.execute(f"CREATE ROLE {name}")
    return name


@pytest.fixture
def app_role(role):
    """With the grants of docs/deployment.md."""
    db.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}")
    db.execute(f"GRANT USAGE, UPDATE ON ALL SEQUENCES IN SCHEMA public TO {role}")
    return role


@pytest.fixture
def declare(monkeypatch):
    """Makes a model of a table that the test creates, with a key on ``sku``."""

    def make(table, keyed=True, **fields):
        meta = type("Meta", (), {"app_label": "crm", "db_table": table, "managed": False})
        fields = {"__module__": __name__, "Meta": meta, "sku": models.TextField(), **fields}
        model = type("Thing", (models.Model,), fields)
        if keyed:
            entity = type("ThingEntity", (linking.Entity,), {"sku": linking.Key("sku")})(model)
            monkeypatch.setitem(registry, entity.label, entity)
        return model

    with isolate_apps("importer.crm"):
        yield make


def test_a_role_with_rights_on_one_table_alone_can_write_it(role):
    db.execute(f"GRANT INSERT, UPDATE, DELETE, TRUNCATE ON crm_product TO {role}")
    db.execute(f"SET LOCAL ROLE {role}; SET LOCAL search_path = ''")
    db.execute("TRUNCATE public.crm_product")
    db.execute("INSERT INTO public.crm_product (sku, name, active) VALUES ('a', '', true)")
    db.execute("UPDATE public.crm_product SET sku = 'b'")
    with pytest.raises(ProgrammingError, match="permission denied"), transaction.atomic():
        db.execute("SELECT FROM public.linking_change")
    db.execute("RESET ROLE; RESET search_path")
    assert find(Product, sku="B")


def test_a_role_that_owns_nothing_imports_merges_migrates_and_reindexes(app_role):
    db.execute(f"SET LOCAL ROLE {app_role}")
    assert outcomes(link("Acme/", "ACME/", "Other/")) == {"created": 3}
    acme, other = Company.objects.order_by("name")
    merge(acme, other)
    call_command("reindex", "crm.Company")
    after_migrate("default")
    assert find(name="other") == acme
    assert index_is_right(Company)


def test_a_role_that_cannot_put_triggers_back_says_who_can(app_role):
    db.execute(f"ALTER TABLE crm_product DISABLE TRIGGER USER; SET LOCAL ROLE {app_role}")
    with pytest.raises(linking.Refused, match="run migrate as the table's owner"):
        find(Product, sku="a")


def test_a_load_in_replica_mode_is_seen(superuser):
    db.execute("SET LOCAL session_replication_role = replica")
    product = ProductFactory(sku="a")
    assert find(Product, sku="A") == product


def test_a_role_that_sees_only_some_rows_writes_them_but_leaves_the_index_alone(app_role):
    db.execute("ALTER TABLE crm_company ENABLE ROW LEVEL SECURITY")
    db.execute("CREATE POLICY ours ON crm_company USING (city = 'Oslo')")
    hidden = CompanyFactory(name="Hidden", city="Rome")
    assert check_tables(["default"]) == []
    db.execute(f"SET LOCAL ROLE {app_role}")
    own = CompanyFactory(name="Own", city="Oslo")
    with pytest.raises(linking.Refused, match="row-level security"):
        linking.resolve(Company, name="Hidden")
    assert [(w.id, "BYPASSRLS" in w.msg) for w in check_tables(["default"])] == [("linking.W001", True)]
    db.execute(f"RESET ROLE; ALTER ROLE {app_role} BYPASSRLS; SET LOCAL ROLE {app_role}")
    assert (find(name="hidden"), find(name="own")) == (hidden, own)


def test_links_are_added_to_a_through_table_under_row_level_security(app_role):
    db.execute("ALTER TABLE crm_contact_tags ENABLE ROW LEVEL SECURITY")
    db.execute(f"CREATE POLICY anyone ON crm_contact_tags USING (true); SET LOCAL ROLE {app_role}")
    assert outcomes(load("contacts", "email,tags", "a@mail.example,vip")) == {"created": 1}
    assert stored(Contact, "tags__name") == ["vip"]


def resource_for(model):
    meta = type("Meta", (), {"model": model, "fields": ("sku",)})
    return type("Things", (importer.LinkedResource,), {"Meta": meta})


def test_a_view_without_keys_is_imported_row_by_row(declare):
    db.execute("CREATE TABLE behind (id bigserial PRIMARY KEY, sku text); CREATE VIEW thing AS TABLE behind")
    thing = declare("thing", keyed=False)
    assert outcomes(load(resource_for(thing), "sku", "a", "b")) == {"created": 2}
    assert stored(thing, "sku") == ["a", "b"]


def test_a_view_with_keys_is_refused_and_stops_no_migration(declare):
    db.execute("CREATE VIEW thing AS SELECT id, sku FROM crm_product")
    thing = declare("thing")
    after_migrate("default")
    [warning] = check_tables(["default"])
    assert (warning.id, "is a view" in warning.msg) == ("linking.W001", True)
    with pytest.raises(linking.Refused, match="is a view"):
        find(thing, sku="a")
    assert check_tables([]) == []


def test_partitions_are_followed_one_by_one(declare):
    db.execute(
        "CREATE TABLE thing (year int, id int, sku text, PRIMARY KEY (year, id)) PARTITION BY LIST (year)"
    )
    db.execute("CREATE TABLE thing_1 PARTITION OF thing FOR VALUES IN (1)")
    thing = declare("thing")
    after_migrate("default")
    db.execute("INSERT INTO thing VALUES (1, 7, 'a'); INSERT INTO thing_1 VALUES (1, 8, 'b')")
    assert [find(thing, sku=sku).pk for sku in "AB"] == [7, 8]
    db.execute("CREATE TABLE thing_2 AS SELECT 2 AS year, 9 AS id, 'c' AS sku")
    db.execute("ALTER TABLE thing_2 ALTER year SET NOT NULL, ALTER id SET NOT NULL")
    db.execute("ALTER TABLE thing ATTACH PARTITION thing_2 FOR VALUES IN (2)")
    assert find(thing, sku="C").pk == 9
    db.execute("TRUNCATE thing_1")
    assert (find(thing, sku="A"), find(thing, sku="C").pk) == (None, 9)
    assert index_is_right(thing)


def test_a_legacy_table_needs_no_primary_key_constraint(declare):
    db.execute("CREATE TABLE thing (id int, sku text)")
    thing = declare("thing")
    after_migrate("default")
    db.execute("INSERT INTO thing VALUES (1, 'a'), (NULL, 'b')")
    assert stored(Change, "record") == ["1"]
    assert find(thing, sku="A").pk == 1


@pytest.mark.parametrize(
    ("column", "field", "pk"),
    [
        ("date", models.DateField, date(2020, 1, 2)),
        ("timestamptz", models.DateTimeField, datetime(2020, 1, 2, tzinfo=UTC)),
        ("inet", models.GenericIPAddressField, "192.0.2.1"),
        ("text", models.TextField, 'it\'s "a\\b", 100%'),
    ],
)
def test_an_id_is_the_same_in_sql_and_in_python(declare, column, field, pk):
    db.execute(f'CREATE TABLE thing ("the id\'s" {column} PRIMARY KEY, sku text)')
    thing = declare("thing", id=field(primary_key=True, db_column="the id's"))
    thing.objects.create(pk=pk, sku="a")
    after_migrate("default")
    db.execute("SET LOCAL DateStyle = German; UPDATE thing SET sku = 'b'; SET LOCAL DateStyle = ISO")
    assert linking.resolve(thing, sku="B").pk == pk
    assert find(thing, sku="A") is None
    assert KeyEntry.objects.count() == 1


def test_a_retyped_id_does_not_choke_on_what_was_queued_before(declare):
    db.execute("CREATE TABLE thing (id int PRIMARY KEY, sku text)")
    declare("thing")
    after_migrate("default")
    db.execute("INSERT INTO thing VALUES (1, 'a')")
    alter("ALTER TABLE thing ALTER id TYPE uuid USING gen_random_uuid()")
    with isolate_apps("importer.crm"):
        thing = declare("thing", id=models.UUIDField(primary_key=True))
    assert sync(thing)
    assert find(thing, sku="A")

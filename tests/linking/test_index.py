"""The index under whatever else writes to the tables."""

import json
from contextlib import contextmanager
from io import StringIO
from uuid import uuid4

import pytest
from django.core.management import call_command

import linking
from importer.crm.models import Company, Product
from linking import Key, db, history, index, lock, merging, normalise, review
from linking.entities import entity_for, registry
from linking.index import entries
from linking.index.migrating import after_migrate
from linking.models import Alias, Answer, Binding, Change, IndexState, KeyEntry, Question
from tests.factories import CompanyFactory, ProductFactory
from tests.imports import index_is_right, link, load, outcomes, stored
from tests.mergeapp.models import Player

pytestmark = pytest.mark.django_db


def find(model=Company, **values):
    with linking.Resolver() as resolver:
        return resolver.find(model, **values)


def sync(model=Company):
    """Returns whether it had to rebuild the index."""
    signatures = set(stored(IndexState, "signature"))
    lock.write("a test", lambda: index.sync(entity_for(model)))
    return signatures != set(stored(IndexState, "signature"))


def merge(survivor, loser):
    merging.merge(type(survivor), survivor.pk, [loser.pk], takes={"name": survivor.pk})


def alter(sql):
    db.execute("SET CONSTRAINTS ALL IMMEDIATE")  # as if the test's earlier writes were committed
    db.execute(sql)


@contextmanager
def declared(**attributes):
    """Company with other keys, as after a deployment."""
    entity = type("Changed", (linking.Entity,), attributes)(Company)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(registry, entity.label, entity)
        yield


def reindex(*args):
    out = StringIO()
    try:
        call_command("reindex", *args, "--json", stdout=out)
    except SystemExit as end:
        return end.code, json.loads(out.getvalue())
    return 0, json.loads(out.getvalue())


WRITES = {
    "update": lambda pk: Product.objects.update(sku="new"),
    "bulk_update": lambda pk: Product.objects.bulk_update([Product(pk=pk, sku="new")], ["sku"]),
    "upsert": lambda pk: Product.objects.bulk_create(
        [Product(pk=pk, sku="new")], update_conflicts=True, unique_fields=["id"], update_fields=["sku"]
    ),
    "new id": lambda pk: db.execute("UPDATE crm_product SET id = id + 1000, sku = 'new'"),
    "merge": lambda pk: db.execute(
        "MERGE INTO crm_product USING (VALUES (1)) AS one ON true WHEN MATCHED THEN UPDATE SET sku = 'new'"
    ),
    "with": lambda pk: db.execute(
        "WITH gone AS (DELETE FROM crm_product RETURNING *)"
        " INSERT INTO crm_product (sku, name, active) SELECT 'new', name, active FROM gone"
    ),
    "bulk_create": lambda pk: (
        Product.objects.all().delete(),
        Product.objects.bulk_create([Product(sku="new")]),
    ),
    "copy": lambda pk: (
        db.execute("TRUNCATE crm_product"),
        db.copy("crm_product", ["sku", "name", "active"], [("new", "", True)]),
    ),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_any_write_is_seen(write):
    pk = ProductFactory(sku="old").pk
    sync(Product)
    write(pk)
    assert linking.resolve(Product, sku=" NEW") == Product.objects.get()
    assert find(Product, sku="old") is None
    assert index_is_right(Product)
    assert not Change.objects.exists()


def test_only_a_changed_key_is_queued_and_each_record_once():
    one, two, _ = CompanyFactory.create_batch(3)
    sync()
    Company.objects.update(city="Oslo")
    one.save()
    assert not Change.objects.exists()
    for name in ("Acme", "ACME", "Acme Ltd"):
        Company.objects.filter(pk__in=[one.pk, two.pk]).update(name=name)
    Company.objects.filter(pk=two.pk).delete()
    assert sorted(map(int, stored(Change, "record"))) == [one.pk, two.pk]
    assert find(name="acme ltd") == one


def test_a_field_is_followed_once_it_has_become_a_key():
    acme = CompanyFactory(city="Oslo")
    with declared(name=Key("city")):
        assert find(city="oslo") == acme
        Company.objects.update(city="Rome")
        assert find(city="rome") == acme


def test_truncate_forgets_what_led_to_the_old_ids():
    one, two, twin, _ = (CompanyFactory(name=name) for name in ("One", "Two", "Twin", "Twin"))
    merge(one, two)
    link("Twin/")
    review.answer(Question.objects.get().pk, "record", record=twin.pk)
    alter("TRUNCATE crm_company CASCADE")
    CompanyFactory(pk=one.pk, name="Stranger")
    CompanyFactory(pk=twin.pk, name="Other")
    assert (find(name="Two"), find(name="Twin"), find(name="One")) == (None, None, None)
    assert index_is_right()


@pytest.mark.parametrize("work", [index.sync, index.rebuild])
def test_a_deleted_records_aliases_do_not_pass_to_the_next_holder_of_its_id(work):
    one, two = CompanyFactory(name="One"), CompanyFactory(name="Two")
    merge(one, two)
    Company.objects.all().delete()
    lock.write("a test", lambda: work(entity_for(Company)))
    CompanyFactory(pk=one.pk, name="Stranger")
    assert find(name="Two") is None


@pytest.mark.parametrize(("model", "scope"), [(Company, None), (Player, "north")], ids=["serial", "UUID"])
def test_a_record_that_a_run_has_deleted_comes_back_with_its_aliases(model, scope):
    def found():
        sync(model)
        with linking.Resolver(scope=scope) as resolver:
            return resolver.find(model, name="Two")

    one, two = (model.objects.create(name=name) for name in ("One", "Two"))
    merge(one, two)
    lock.write("a test", lambda: history.delete("run:0", entity_for(model), [one.pk]))
    assert found() is None
    lock.write("a test", lambda: history.revert("run:0"))
    assert found() == one


@pytest.mark.parametrize("work", [index.sync, index.rebuild])
def test_a_long_queue_is_worked_off_in_batches(work, monkeypatch):
    monkeypatch.setattr(entries, "BATCH", 300)
    monkeypatch.setattr(entries, "TAKEN", 1000)
    db.execute(
        "INSERT INTO crm_product (sku, name, active) SELECT n, '', true FROM generate_series(1, 2500) n"
    )
    db.execute("UPDATE crm_product SET sku = 'p' || sku")
    db.execute("DELETE FROM crm_product WHERE sku LIKE '%0'")
    lock.write("a test", lambda: work(entity_for(Product)))
    assert (Change.objects.count(), KeyEntry.objects.count()) == (0, 2250)
    assert find(Product, sku="P2499").sku == "p2499"
    assert index_is_right(Product)


def test_a_column_that_is_rewritten_to_the_same_type_is_noticed():
    acme = CompanyFactory(name="Acme")
    sync()
    alter("ALTER TABLE crm_company ALTER name TYPE varchar(255) USING name || ' Ltd'")
    assert (find(name="acme ltd"), find(name="acme")) == (acme, None)


def test_a_change_to_another_column_costs_no_rebuild():
    alter("ALTER TABLE crm_company ALTER city TYPE text, ADD extra int")
    db.execute("ANALYZE crm_company")
    assert not sync()


@pytest.mark.parametrize("then", ["ALTER TABLE crm_company ENABLE TRIGGER USER", "SELECT 1"])
def test_a_load_with_disabled_triggers_is_noticed(then):
    alter("ALTER TABLE crm_company DISABLE TRIGGER USER")
    acme = CompanyFactory(name="Acme")
    alter(then)
    assert linking.resolve(Company, name="acme") == acme
    later = CompanyFactory(name="Later")
    assert find(name="later") == later


def test_a_table_that_is_swapped_for_a_new_one_is_followed():
    db.execute("CREATE TABLE fresh (LIKE crm_product INCLUDING ALL)")
    db.execute("INSERT INTO fresh (sku, name, active) VALUES ('a', '', true)")
    db.execute("ALTER TABLE crm_product RENAME TO retired; ALTER TABLE fresh RENAME TO crm_product")
    assert find(Product, sku="A")
    db.execute("TRUNCATE retired")
    assert find(Product, sku="A")


def test_writes_go_on_while_the_id_column_has_another_name():
    alter("ALTER TABLE crm_product RENAME id TO number")
    db.execute("INSERT INTO crm_product (sku, name, active) VALUES ('a', '', true)")
    alter("ALTER TABLE crm_product RENAME number TO id")
    assert find(Product, sku="A")


@pytest.mark.parametrize("table", ["linking_change", "linking_alias"])
def test_writes_go_on_when_the_apps_tables_are_dropped_by_hand(table):
    db.execute(f"DROP TABLE {table}")
    db.execute("TRUNCATE crm_product")
    ProductFactory(sku="a")
    assert stored(Product, "sku") == ["a"]


def squeezed(text):
    return "".join(text.lower().split())


@pytest.mark.parametrize("key", ["name", "title"])
def test_aliases_answers_and_held_rows_outlive_a_new_normaliser_and_key_name(key):
    names = ("Acme Corp", "Old Name", "Twin Co", "Twin Co", "Open Co", "Open Co")
    acme, old, _, twin, chosen, _ = (CompanyFactory(name=name) for name in names)
    merge(acme, old)
    link("Twin Co/", "Open Co/")
    review.answer(Question.objects.get(values__name="Twin Co").pk, "record", record=twin.pk)
    domain = Key(website=normalise.domain, priority=80)
    with declared(domain=domain, **{key: Key(name=squeezed, priority=10, weak=True)}):
        assert [find(name=name) for name in ("AcmeCorp", "OldName", "TwinCo")] == [acme, acme, twin]
        review.answer(review.open_questions().get().pk, "record", record=chosen.pk)
        assert chosen.contacts.count() == 1
        assert index_is_right()
    assert (find(name="AcmeCorp"), find(name="old name")) == (None, acme)


def test_migrate_files_a_feeds_ids_again():
    load("companies", "name,phone", "Acme,7", feed="books", id="phone")
    Binding.objects.update(digest=uuid4())  # as after the model was renamed
    after_migrate("default")
    assert outcomes(load("companies", "name,phone", "Other,7", feed="books", id="phone")) == {"updated": 1}


def test_an_alias_rests_while_its_key_is_about_another_field():
    acme, old = CompanyFactory(name="Acme"), CompanyFactory(name="Paris")
    merge(acme, old)
    with declared(name=Key("city")):
        assert find(city="Paris") is None
    assert find(name="Paris") == acme


def test_a_changed_setting_reindexes(settings):
    shop = CompanyFactory(website="shop.example")
    assert find(website="shop.example") == shop
    settings.LINKING_SHARED_HOSTS_ADD = ["shop.example"]
    assert sync()
    assert not KeyEntry.objects.filter(key="domain").exists()


def test_a_fixture_with_queue_rows_loses_no_change(tmp_path):
    ProductFactory(sku="dumped")
    call_command("dumpdata", "linking", "crm", output=tmp_path / "all.json", verbosity=0)
    Change.objects.all().delete()
    Product.objects.all().delete()
    ProductFactory(sku="queued")
    call_command("loaddata", tmp_path / "all.json", verbosity=0)
    assert find(Product, sku="DUMPED")
    assert find(Product, sku="QUEUED")
    assert index_is_right()


def test_reindex_check_counts_wrong_entries_and_reindex_mends_them():
    kept, lost, changed, gone = ProductFactory.create_batch(4)
    assert reindex("crm.Product", "--check") == (0, {"wrong": {"crm.Product": 0}})
    with index.keyed_by_caller(entity_for(Product)):
        Product.objects.filter(pk=changed.pk).update(sku="other")
        gone.delete()
    KeyEntry.objects.filter(record=lost.pk).delete()
    assert reindex("crm.Product", "--check") == (1, {"wrong": {"crm.Product": 3}})
    assert reindex("crm.Product") == (0, {"indexed": {"crm.Product": 3}})
    assert reindex("--check")[0] == 0
    assert (find(Product, sku=kept.sku), find(Product, sku="OTHER")) == (kept, changed)


def test_reindex_check_does_not_count_what_is_written_while_it_runs(monkeypatch):
    ProductFactory()
    monkeypatch.setattr(entries, "sync", lambda entity: (index.sync(entity), Product.objects.update(sku="x")))
    assert reindex("crm.Product", "--check")[0] == 0


def test_reindex_keeps_aliases_and_answers():
    one, two, twin, _ = (CompanyFactory(name=name) for name in ("One", "Two", "Twin", "Twin"))
    merge(one, two)
    assert outcomes(link("Twin/")) == {"held": 1}
    review.answer(Question.objects.get().pk, "record", record=twin.pk)
    before = list(Alias.objects.values()), list(Answer.objects.values())
    reindex("crm.Company")
    assert (list(Alias.objects.values()), list(Answer.objects.values())) == before
    assert (find(name="two"), find(name="twin")) == (one, twin)

"""linking.W001 needs tables: test_index_postgres.py has it."""

from types import SimpleNamespace

import pytest
from django.core import checks
from django.db import models
from django.test.utils import isolate_apps
from django.utils import translation

import linking
from importer import LinkedResource
from importer.checks import check_resource, check_resources
from importer.crm.models import Company
from linking import Key, db
from linking.checks import check_driver, check_entities


@pytest.fixture
def faults(monkeypatch):
    def check(model=Company, **attributes):
        entity = type("Declared", (linking.Entity,), attributes)(model)
        monkeypatch.setattr("linking.checks.registry", {entity.label: entity})
        return [f"{error.id} {error.msg}" for error in check_entities()]

    return check


class Elsewhere:
    def __init__(self, app):
        self.app = app

    def db_for_write(self, model, **hints):
        return "other" if model._meta.app_label == self.app else None


@pytest.mark.django_db  # Django 6.1 asks the server what a generated field may be
def test_the_project_passes():
    assert checks.run_checks(tags=[checks.Tags.models]) == []


def test_another_database_gets_one_error_whatever_else_is_wrong(faults, monkeypatch):
    monkeypatch.setattr(db, "connection", lambda: SimpleNamespace(vendor="mysql"))
    assert faults(key=Key("nothing")) == ["linking.E001 django-import-linking needs PostgreSQL, not mysql."]


def test_an_entity_in_another_database(faults, settings):
    settings.DATABASE_ROUTERS = [Elsewhere("crm")]
    [fault] = faults()
    assert fault.startswith(
        "linking.E002 crm.Company is in the database 'other', but linking is in 'default'."
    )


def test_importer_in_another_database(settings):
    settings.DATABASE_ROUTERS = [Elsewhere("importer")]
    assert [error.id for error in check_resources()] == ["importer.E001"]


@isolate_apps("importer.crm")
def test_a_record_must_have_one_id(faults):
    class Composite(models.Model):
        pk = models.CompositePrimaryKey("a", "b")
        a, b = models.IntegerField(), models.IntegerField()

        class Meta:
            app_label = "crm"

    class Parent(models.Model):
        class Meta:
            app_label = "crm"

    class Child(Parent):
        code = models.TextField(primary_key=True)

        class Meta:
            app_label = "crm"

    assert faults(Composite)[0].startswith("linking.E003 crm.Composite has a composite primary key")
    assert faults(Child)[0].startswith("linking.E003 crm.Child has another primary key than its parent")


@pytest.mark.parametrize(
    ("attributes", "start"),
    [
        ({"key": Key("nmae")}, "E004 'nmae' is no column of the model. Choose from: address, city,"),
        ({"key": Key("name").otherwise("contacts")}, "E004 'contacts' is no column"),
        ({"key": Key("name"), "scope": "tenant"}, "E004 'tenant' is no column"),
        ({"normalisers": {"fax": str}}, "E004 'fax' is no column"),
        ({"lookalikes": {"fax": "phone"}}, "E004 'fax' is no column"),
        ({"key": Key()}, "E005 The key 'key' has no field."),
        ({"key": Key(name="text")}, "E005 The key 'key' has a normaliser that is no function."),
        ({"a": Key("name"), "b": Key("city")}, "E006 2 keys have priority 50"),
        ({"lookalikes": {"name": "title"}}, "E007 lookalikes['name'] is 'title', which is no kind."),
    ],
)
def test_a_mistaken_declaration(faults, attributes, start):
    [fault] = faults(**attributes)
    assert fault.startswith(f"linking.{start}")


def test_a_check_speaks_the_active_language(faults):
    with translation.override("de"):
        assert faults(key=Key()) == ["linking.E005 Der Schlüssel 'key' hat kein Feld."]
        [error] = check_resource(type("Bare", (LinkedResource,), {}))
    assert error.msg == "Meta.model ist nicht gesetzt."


def test_a_site_is_told_that_its_psycopg2_is_not_used(monkeypatch, tmp_path):
    assert check_driver() == []
    (tmp_path / "psycopg2.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert [message.id for message in check_driver()] == ["linking.W002"]

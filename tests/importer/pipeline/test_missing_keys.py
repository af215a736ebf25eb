"""A key that a JSON object lacks is a missing column for that row, and no blank cell."""

import json

import pytest
from import_export.fields import Field

from importer import LinkedResource, import_file
from importer.crm.models import Contact
from importer.crm.resources import ContactResource
from importer.runs.rejects import rejected_rows
from importer.writing import write_table
from tests.factories import CompanyFactory
from tests.importer.undo.support import answer
from tests.imports import csv_file, load, outcomes, stored

A, B = {"email": "a@x.example"}, {"email": "b@x.example"}


class RowHook(ContactResource):
    def before_import_row(self, row, **kwargs):
        row["email"] = row["email"].lower()


class FileHook(ContactResource):
    def before_import(self, dataset, **kwargs):
        pass


class OwnSave(Field):
    def save(self, instance, row, is_m2m=False, **kwargs):
        instance.city = row["city"]


class Loose(LinkedResource):
    city = OwnSave(attribute="city", column_name="city")

    class Meta:
        model = Contact
        fields = ("email", "city", "phone")


@pytest.fixture(autouse=True)
def contacts(db):
    rows = "a@x.example,Oslo,1,Acme,vip", "b@x.example,Rome,2,Acme,vip"
    load("contacts", "email,city,phone,company,tags", *rows)


def jsonl(*objects):
    return csv_file(map(json.dumps, objects), "rows.jsonl")


@pytest.mark.parametrize("resource", [ContactResource, RowHook, FileHook, Loose])
@pytest.mark.parametrize("blank", [None, ""])
def test_only_a_key_that_is_there_clears_its_field(resource, blank):
    import_file(resource, jsonl(A | {"city": blank}, B | {"phone": "3"}), blank="clear")
    assert stored(Contact, "phone", "city") == [("1", ""), ("3", "Rome")]


@pytest.mark.parametrize("blank", [None, ""])
def test_only_a_key_that_is_there_clears_its_link(writer, blank):
    import_file("contacts", jsonl(A | {"company": blank}, B | {"tags": blank}), blank="clear")
    assert [row[1:] for row in stored(Contact, "email", "company__name", "tags__name")] == [
        (None, "vip"),
        ("Acme", None),
    ]


def test_a_released_row_still_lacks_its_keys():
    beta, _ = CompanyFactory.create_batch(2, name="Beta")
    file = jsonl(A | {"company": "Beta", "city": None}, B | {"phone": "3", "tags": "vip"})
    assert outcomes(import_file("contacts", file, blank="clear")) == {"held": 1, "updated": 1}
    answer("record", beta)
    assert stored(Contact, "phone", "city", "company__name", "tags__name")[0] == ("1", "", "Beta", "vip")


@pytest.mark.parametrize("name", ["rejects.csv", "rejects.jsonl"])
def test_a_rejected_row_still_lacks_its_keys(tmp_path, name):
    run = import_file("contacts", jsonl({"email": "oops", "city": None}, B | {"phone": "3"}), blank="clear")
    write_table(path := tmp_path / name, *rejected_rows(run))
    path.write_text(path.read_text().replace("oops", A["email"]))
    import_file("contacts", path, blank="clear")
    assert stored(Contact, "phone", "city") == [("1", ""), ("3", "Rome")]

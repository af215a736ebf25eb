import pytest
from django.core.checks import run_checks

from importer import Link, LinkedResource, registry
from importer.checks import check_resource
from importer.crm.models import Company, Contact
from linking import entities
from linking.errors import Refused
from tests.compatapp.models import Book
from tests.importer.compat.both import dataset
from tests.oddapp.models import Atlas


def declare(model=Contact, meta=None, **members):
    members["Meta"] = type("Meta", (), {"model": model, **(meta or {})})
    return type(LinkedResource)("Declared", (LinkedResource,), members)


def hook(*args, **kwargs):
    return False


@pytest.mark.parametrize(
    ("kind", "code", "words"),
    [
        (declare(meta={"using_db": "other"}), 1, "database"),
        (declare(None), 2, "Meta.model"),
        (declare(import_row=hook), 3, "import_row()"),
        (declare(import_data_inner=hook), 3, "import_data_inner()"),
        (declare(delete_instance=hook), 3, "soft deletion"),
        (declare(get_bulk_update_fields=hook), 3, "readonly"),
        (declare(city=Link(name="city")), 4, "no foreign key"),
        (declare(company=Link(title="company")), 5, "'title'"),
        (declare(company=Link(name="company", defaults={"size": 1})), 5, "'size'"),
        (declare(company=Link(name="company", missing="guess")), 6, "guess"),
        (declare(tags=Link(name="tags", id="ids")), 6, "exactly one column"),
        (declare(company=Link(city="town")), 7, "no whole key"),
        (declare(Book, author=Link(name="author")), 7, "entities.py"),
        (declare(meta={"import_id_fields": ["mail"]}), 8, "'mail'"),
        (declare(Company, {"import_id_fields": ["name", "parent"]}), 9, "its own model"),
    ],
)
def test_a_mistake_is_named(kind, code, words):
    [error] = check_resource(kind)
    assert error.id == f"importer.E{code:03}"
    assert words in error.msg


def test_registered_resources_are_checked(monkeypatch):
    monkeypatch.setitem(registry.registered(), "odd", declare(import_row=hook))
    assert [e.id for e in run_checks(tags=["models"]) if e.id.startswith("importer.")] == ["importer.E003"]


def test_a_resource_that_needs_arguments_is_checked_by_its_first_import(db):
    class Needy(declare(import_row=hook)):
        def __init__(self, **kwargs):
            super().__init__()
            self.user = kwargs["user"]

    assert check_resource(Needy) == []
    with pytest.raises(Refused, match="import_row"):
        Needy(user="ann").import_data(dataset("email"))


def test_a_child_of_an_entity_is_told_to_declare_its_keys(monkeypatch):
    assert check_resource(declare(Atlas, {"fields": ["isbn"]})) == []
    monkeypatch.delitem(entities.registry, "oddapp.atlas")
    [warning] = check_resource(declare(Atlas, {"fields": ["isbn"]}))
    assert (warning.id, "the keys of oddapp.Book" in warning.msg) == ("importer.W002", True)
    assert check_resource(declare(Atlas, {"import_id_fields": ["isbn"], "fields": ["isbn"]})) == []

"""A feed with no column of ids goes by each row's strongest key value."""

import pytest

from linking import Key, index
from linking.entities import Entity, registry
from tests.imports import load, outcomes, stored
from tests.orderapp.imports import resource
from tests.orderapp.models import Employee

pytestmark = pytest.mark.django_db


@pytest.fixture
def night(monkeypatch):
    def with_keys(names, *lines):
        keys = {name: Key(name, priority=90 - n) for n, name in enumerate(names)}
        entity = type("Staff", (Entity,), keys)(Employee)
        monkeypatch.setitem(registry, entity.label, entity)
        index.update(entity)
        return outcomes(load(resource("Staff", Employee, "badge name phone"), *lines, feed="staff"))

    return with_keys


@pytest.mark.parametrize(("before", "after"), [(["name"], ["badge", "name"]), (["badge", "name"], ["name"])])
def test_its_ids_outlast_a_stronger_key_that_comes_or_goes(night, before, after):
    night(before, "name,phone", "Ann,1")
    Employee.objects.update(phone="edited")
    assert night(after, "name,phone", "Ann,1") == {"unchanged": 1}
    assert stored(Employee, "phone") == ["edited"]


def test_the_same_text_for_two_keys_is_two_ids(night):
    night(["badge", "name"], "badge,name", "7,Ann")
    assert night(["badge", "name"], "badge,name", ",7") == {"created": 1}

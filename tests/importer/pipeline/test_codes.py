"""A text primary key that is also a key is found in any spelling that the key allows."""

import pytest

from importer import Feed
from linking import Key, index
from linking.entities import Entity, registry
from tests.importer.undo.support import merge
from tests.imports import load, outcomes, stored
from tests.oddapp.models import Country
from tests.orderapp.imports import resource

WAYS = {"no feed": None, "feed": Feed("atlas"), "feed with ids": Feed("atlas", id="no")}


@pytest.fixture(params=[90, 10], ids=["strongest", "weakest"], autouse=True)
def _code_is_a_key(request, monkeypatch, db):
    keys = {"code": Key("code", priority=request.param), "name": Key("name")}
    entity = type("Coded", (Entity,), keys)(Country)
    monkeypatch.setitem(registry, entity.label, entity)
    index.update(entity)


@pytest.fixture(params=WAYS)
def countries(request):
    kind = resource("Countries", Country, "code name", WAYS[request.param])
    return lambda *rows, **options: outcomes(load(kind, "no,code,name", *rows, **options))


def test_another_spelling_finds_the_record(countries):
    Country.objects.create(code="NO", name="Norway")
    assert countries("1,no,Norge", dry_run=True) == countries("1,no,Norge") == {"updated": 1}
    assert countries("1,No,Noreg") == {"updated": 1}
    assert stored(Country, "code", "name") == [("NO", "Noreg")]


def test_two_spellings_of_a_new_code_are_one_record(countries):
    assert countries("1,SE,Sweden", "1,se,") == {"created": 1, "duplicate": 1}
    assert stored(Country, "code") == ["SE"]


def test_of_two_stored_spellings_each_finds_its_own(countries):
    Country.objects.bulk_create([Country(code="NO"), Country(code="no")])
    countries("1,no,Lower", "2,NO,Upper")
    assert dict(stored(Country, "code", "name")) == {"no": "Lower", "NO": "Upper"}


def test_another_spelling_follows_a_merge(countries):
    loser, survivor = Country.objects.create(code="UK"), Country.objects.create(code="GB")
    countries("1,uk,Britain")
    merge(survivor, loser)
    assert countries("1,uk,Britain") == {"unchanged": 1}
    assert stored(Country, "code", "name") == [("GB", "Britain")]

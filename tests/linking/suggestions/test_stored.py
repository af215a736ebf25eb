from datetime import timedelta

import pytest
from django.core.paginator import Paginator

from importer.crm.models import Company
from linking.models import Scan
from linking.suggestions import (
    catch_up,
    find_duplicates,
    is_current,
    last_scan,
    not_duplicates,
    refresh,
    stored_duplicates,
    withdraw_dismissal,
)
from linking.suggestions.scan import Scanner
from linking.suggestions.stored import group_numbers, read_groups
from tests.benchmarks import labelled
from tests.suggestapp.models import Shop

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def as_a_large_table(monkeypatch):
    monkeypatch.setattr("linking.suggestions.stored.MOST_COMPARED_AFRESH", 0)


def stored(model=Company, **options):
    return [one.records for one in stored_duplicates(model, **options)]


def test_it_is_the_scan_page_by_page(companies):
    companies("Index|a.example", "Index|b.example", *["Acme"] * 4)
    assert (last_scan(Company), stored()) == (None, [])
    refresh(Company)
    assert refresh(Company) == last_scan(Company)
    pages = Paginator(stored_duplicates(Company), 3)
    assert pages.count == 7
    assert [(one.records, one.score, tuple(one.reasons)) for page in pages for one in page] == [
        (one.records, one.score, one.reasons) for one in find_duplicates(Company)
    ]
    assert len(stored(min_score=0.8)) == 6


def test_it_hides_what_was_settled_since(companies, merge_away):
    a, b, c, d, e = companies(*["Acme"] * 5)
    refresh(Company)
    not_duplicates(Company, a, d)
    Company.objects.filter(pk=e).delete()
    unmerge = merge_away(d, b)
    assert stored() == [(a, c), (b, c)]
    assert stored(queryset=Company.objects.exclude(pk=a)) == [(b, c)]
    unmerge()
    assert stored() == [(a, b), (a, c), (b, c), (b, d), (c, d)]


def test_it_keeps_to_scopes_as_they_are_now(companies):
    a, b, c, d = sorted(Shop.objects.create(name="Acme").pk for _ in range(4))
    company_pair = tuple(companies("Acme", "Acme"))
    refresh(Shop)
    refresh(Company)
    Shop.objects.filter(pk=c).update(tenant=2)
    Shop.objects.filter(pk=d).update(closed=True)
    assert stored(Shop) == stored(Shop, scope=1) == [(a, b)]
    assert stored(Shop, scope=2) == []
    assert stored() == [company_pair]


def test_a_slow_scan_does_not_replace_a_later_one(companies):
    later = refresh(Company).started_at + timedelta(hours=1)
    Scan.objects.update(started_at=later)
    companies("Acme", "Acme")
    assert refresh(Company).started_at == later
    assert stored() == []


def groups():
    pairs = stored_duplicates(Company)
    return sorted(one.records for one in read_groups(pairs, group_numbers(pairs)).values())


def test_it_follows_any_change_without_a_scan(companies, monkeypatch):
    a, b, c, d = companies("Acme", "Acme Inc", "Tern Freight", "Quill Books")
    refresh(Company)
    monkeypatch.setattr(Scanner, "scan", None)

    def followed():
        assert not is_current(Company)
        assert catch_up(Company)
        assert is_current(Company)
        return groups()

    e, f = companies("Tern Freigth Ltd", "|acme.example")
    assert followed() == [(a, b, f), (c, e)]
    Company.objects.filter(pk=b).update(name="Quill Books")
    assert followed() == [(a, f), (b, d), (c, e)]
    Company.objects.filter(pk=e).delete()
    assert followed() == [(a, f), (b, d)]
    not_duplicates(Company, b, d)
    assert followed() == [(a, f)]
    withdraw_dismissal(Company, b, d)
    assert followed() == [(a, f), (b, d)]


def test_a_dismissal_splits_a_stored_group(companies):
    a, _, c = companies(*["Acme"] * 3)
    refresh(Company)
    not_duplicates(Company, a, c)
    catch_up(Company)
    [group] = groups()
    assert len(group) == 2
    assert group != (a, c)


def test_following_finds_nearly_what_a_scan_does(companies):
    rows = labelled.copied(labelled.invented(400, seed=5), copies=(1, 1, 2, 3), missing=0.2, seed=5)
    fields = ("name", "website", "address", "phone", "city")
    lines = ["|".join(row.get(field, "") for field in fields) for row in rows]
    first = companies(*lines[:500])[0]
    refresh(Company)
    companies(*lines[500:])
    catch_up(Company)
    followed = labelled.quality(rows, [[pk - first for pk in group] for group in groups()])[2]
    refresh(Company)
    assert followed >= labelled.quality(rows, [[pk - first for pk in group] for group in groups()])[2] - 0.03


def test_a_small_table_catches_up_to_just_what_a_scan_finds(companies, monkeypatch):
    monkeypatch.undo()
    names = [row["name"] for row in labelled.subsidiaries(20, most=100, seed=9)]
    companies(*names[30:])
    refresh(Company)
    companies(*names[:30])
    assert catch_up(Company)
    assert is_current(Company)
    followed = {(one.records, one.score) for one in stored_duplicates(Company)}
    assert followed == {(one.records, one.score) for one in find_duplicates(Company)}

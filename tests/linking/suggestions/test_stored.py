from datetime import timedelta

import pytest
from django.core.paginator import Paginator

from importer.crm.models import Company
from linking.models import Scan
from linking.suggestions import find_duplicates, last_scan, not_duplicates, refresh, stored_duplicates
from tests.suggestapp.models import Shop

pytestmark = pytest.mark.django_db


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

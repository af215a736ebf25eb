"""Same input, same result."""

from collections import Counter
from contextlib import contextmanager

import pytest
from django.core.validators import validate_email
from django.db import transaction
from django.test import override_settings
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from importer.crm.models import Company, Contact
from importer.runs.cleaning import is_usual_address
from linking import normalise
from tests.imports import crm_state, index_is_right, load, row_by_row

pytestmark = pytest.mark.django_db
quickly = settings(max_examples=30)

names = st.sampled_from(["", "Acme", "ACME", "Tern", "Index"])
sites = st.sampled_from(["", "", "a.example", "www.a.example", "b.example", "c.example"])
cities = st.sampled_from(["", "", "Oslo", "Rome"])
emails = st.sampled_from(["", "bad", "A@x.example", *(f"{name}@x.example" for name in "abcdef")])
tags = st.sampled_from(["", "one", "ONE;two"])


def files(resource, header, *columns):
    rows = st.lists(st.tuples(*columns).filter(any).map(",".join), min_size=1, max_size=8)
    return st.tuples(st.just(resource), st.just(header), rows)


inputs = files(
    "contacts", "email,city,company,company_domain,tags", emails, cities, names, sites, tags
) | files("companies", "name,website,city,parent", names, sites, cities, names)
companies = st.lists(st.tuples(names, sites, cities), max_size=3)


@contextmanager
def starting_with(rows):
    with transaction.atomic():
        Company.objects.bulk_create(Company(name=name, website=site, city=city) for name, site, city in rows)
        yield
        transaction.set_rollback(True)


def contents():
    """The crm's records without their ids."""
    firms = Company.objects.values_list("name", "website", "city", "parent__name", "parent__website")
    people = Contact.objects.values_list("email", "city", "company__name", "company__website", "tags__name")
    return Counter(firms), Counter(people)


def groups():
    """Which contacts share a company, and which domains have one. No spelling shows in it."""
    staff = [
        Counter((c.email.lower(), c.city) for c in firm.contacts.all()) for firm in Company.objects.all()
    ]
    domains = Counter(normalise.domain(site) for site in Company.objects.values_list("website", flat=True))
    return Counter(frozenset(one.items()) for one in staff), domains


def result(before, file, look, size=100, **options):
    resource, header, rows = file
    with starting_with(before), override_settings(IMPORTER_CHUNK_SIZE=size):
        run = load(resource, header, *rows, **options)
        assert run.rows == len(rows)
        return run.counts, run.links, look()


@quickly
@given(companies, inputs, st.randoms(use_true_random=False))
def test_row_order_changes_no_group(before, file, random):
    shuffled = (*file[:2], random.sample(file[2], len(file[2])))
    assert result(before, shuffled, groups) == result(before, file, groups)


@quickly
@given(companies, inputs, st.integers(1, 3))
def test_chunk_size_changes_no_group(before, file, size):
    assert result(before, file, groups, size) == result(before, file, groups)


@quickly
@given(companies, inputs, st.sampled_from(["merge", "last"]))
def test_both_writers_store_the_same(before, file, policy):
    in_bulk = result(before, file, contents, on_duplicate=policy)
    with row_by_row():
        assert result(before, file, contents, on_duplicate=policy) == in_bulk


@quickly
@given(companies, inputs, st.sampled_from([2, 100]))
def test_a_preview_predicts_the_run(before, file, size):
    assert result(before, file, tuple, size, dry_run=True) == result(before, file, tuple, size)


@quickly
@given(companies, inputs, st.sampled_from(["merge", "last"]))
def test_a_rerun_changes_no_record(before, file, policy):
    resource, header, rows = file
    with starting_with(before):
        load(resource, header, *rows, on_duplicate=policy)
        once = crm_state()
        again = load(resource, header, *rows, on_duplicate=policy)
        assert (again.created, again.updated) == (0, 0)
        assert crm_state() == once
        assert index_is_right(Company, Contact)


@settings(max_examples=60)
@given(
    st.from_regex(
        is_usual_address.__self__.pattern.removeprefix(r"(?=.{1,254}\Z)"), fullmatch=True, alphabet="aZ9_+-.@"
    )
)
def test_django_accepts_every_address_that_skips_its_validator(address):
    assume(is_usual_address(address))
    validate_email(address)

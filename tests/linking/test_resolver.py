from contextlib import suppress

import pytest
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

import linking
from importer.crm.models import Company, Contact
from tests.factories import CompanyFactory
from tests.imports import index_is_right, stored
from tests.oddapp.models import Book, Country, Line, Order, Slogan

pytestmark = pytest.mark.django_db


class Oops(Exception):
    pass


def test_it_finds_creates_and_fills():
    with linking.Resolver() as resolver:
        made = resolver.resolve(Company, name=" Acme Corp ")
        filled = resolver.resolve(Company, name="ACME  corp", website="acme.example")
        by_domain = resolver.resolve(Company, name="Other", website="https://www.acme.example/")
    assert made == filled == by_domain
    assert filled.website == "acme.example"
    assert stored(Company, "name", "website") == [("Acme Corp", "acme.example")]
    assert index_is_right(Company)


def test_a_cached_value_costs_no_query(django_assert_num_queries):
    with linking.Resolver() as resolver:
        for _ in range(2):
            acme = resolver.resolve(Company, name="Acme")
        with django_assert_num_queries(20):
            for n in range(20):
                Contact.objects.create(email=f"{n}@x.example", company=resolver.resolve(Company, name="ACME"))
    assert acme.contacts.count() == 20


def test_many_are_looked_up_together_and_settled_as_a_file_is(django_assert_max_num_queries):
    references = [
        {"website": "f0.example"},
        *({"name": f"F{n}", "website": f"f{n}.example"} for n in range(500)),
    ]
    with django_assert_max_num_queries(30), linking.Resolver() as resolver:
        found = resolver.resolve_many(Company, references)
    assert found[0] == found[1]
    assert Company.objects.count() == 500


def test_doubt_names_the_candidates_and_writes_nothing():
    acmes = CompanyFactory.create_batch(3, name="Acme")
    with linking.Resolver() as resolver, pytest.raises(linking.InDoubt, match="matched 3 records") as caught:
        resolver.resolve_many(Company, [{"name": "Tern"}, {"name": "acme"}])
    assert caught.value.candidates == [acme.pk for acme in acmes]
    assert Company.objects.count() == 3


def test_find_creates_nothing():
    with linking.Resolver() as resolver:
        assert resolver.find(Company, name="Acme") is None
        made = resolver.resolve(Company, name="Acme")
        assert resolver.find(Company, name="acme") == made


@pytest.mark.parametrize("kind", ["the resolver's savepoint", "the caller's atomic", "set_rollback"])
def test_a_rollback_leaves_no_stale_id(kind):
    with linking.Resolver() as resolver:
        with suppress(Oops), resolver.savepoint() if "savepoint" in kind else transaction.atomic():
            lost = [resolver.resolve(Company, name="Acme") for _ in range(2)][-1]
            if kind != "set_rollback":
                raise Oops
            transaction.set_rollback(True)
        contact = Contact.objects.create(company=resolver.resolve(Company, name="Acme"))
    connection.check_constraints()
    assert contact.company_id == Company.objects.get().pk != lost.pk


def test_a_resolver_starts_afresh_after_its_transaction_failed():
    resolver = linking.Resolver()
    with suppress(Oops), resolver:
        resolver.resolve(Company, name="Acme")
        raise Oops
    with resolver:
        assert resolver.resolve(Company, name="Acme") == Company.objects.get()


def test_it_sees_what_the_caller_writes_meanwhile():
    with linking.Resolver() as resolver:
        assert resolver.find(Company, name="Tern") is None
        first = [resolver.resolve(Company, name="Acme") for _ in range(2)][-1]
        Company.objects.update(name="Tern")
        assert resolver.find(Company, name="Acme") is None
        assert resolver.find(Company, name="Tern") == first
        Company.objects.all().delete()
        assert resolver.find(Company, name="Tern") is None


def test_a_lone_resolve_locks_only_to_write():
    acme = CompanyFactory(name="Acme")
    for values, locks in (({"name": "acme"}, False), ({"name": "acme", "city": "Oslo"}, True)):
        with CaptureQueriesContext(connection) as queries:
            assert linking.resolve(Company, **values) == acme
        assert any("advisory_xact_lock" in query["sql"] for query in queries) == locks


def test_scopes_and_link_parts():
    norway, malaysia = Country.objects.create(code="NO"), Country.objects.create(code="MY")
    order = linking.resolve(Order, scope=norway, number="7")
    assert linking.resolve(Order, scope=malaysia, number="7") != order
    book = linking.resolve(Book, isbn="1")
    assert linking.resolve(Line, order=order, book=book) == linking.resolve(
        Line, order=order.pk, book=book.pk
    )


def test_save_runs():
    assert linking.resolve(Slogan, text="Go Far").slug == "go-far"


def test_bad_input_is_refused():
    with pytest.raises(linking.Refused, match="no key"):
        linking.resolve(Company, website="facebook.com/acme")
    with pytest.raises(ValidationError, match="at most 255"):
        linking.resolve(Company, name="x" * 256)
    with pytest.raises(linking.Refused, match="scope"):
        linking.resolve(Order, number="7")
    with pytest.raises(RuntimeError, match="with statement"):
        linking.Resolver().resolve(Company, name="Acme")


def test_a_keys_parts_keep_their_boundaries_and_are_all_needed():
    key = linking.Key("a", "b")
    assert key.value({"a": "a:b", "b": "c"}) != key.value({"a": "a", "b": "b:c"})
    assert key.value({"a": "a", "b": " "}) is None

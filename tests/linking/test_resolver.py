from contextlib import suppress
from itertools import permutations

import pytest
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

import linking
from importer.crm.models import Company, Contact, Product, Tag
from tests.factories import CompanyFactory
from tests.importer.undo.support import merge
from tests.imports import index_is_right, stored
from tests.oddapp import models as oddapp
from tests.oddapp.models import Book, Country, Line, Order, Slogan
from tests.orderapp.models import Land, Shelf, State
from tests.tenantapp import models as tenantapp
from tests.tenantapp.factories import CustomerFactory, ShopFactory
from tests.tenantapp.models import Memo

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


@pytest.mark.parametrize(
    ("model", "values", "field"),
    [
        (Company, {"name": "x" * 256}, "name"),
        (Product, {"sku": "A", "qty": "many"}, "qty"),
        (Contact, {"email": "jo@x.example", "company": "x"}, "company"),
        (Contact, {"email": "jo@x.example", "company": {"name": "x" * 256}}, "company.name"),
        (Contact, {"email": "jo@x.example", "company": {"name": "A", "parent": "x"}}, "company.parent"),
        (oddapp.Stay, {"code": "1", "first": None, "last": "2026-01-01"}, "first"),
    ],
)
def test_a_validation_error_names_its_field(model, values, field):
    with pytest.raises(ValidationError) as raised, linking.Resolver() as resolver:
        resolver.resolve(model, **values)
    assert list(raised.value.message_dict) == [field]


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


@pytest.mark.parametrize("order", list(permutations(range(4)))[::5])
def test_each_input_has_its_result_whatever_form_its_relation_has(order):
    norway = linking.resolve(Land, name="Norway")
    lands = [
        {"land": {"name": "NORWAY"}},
        {"land": {"name": "Peru"}},
        {"land": norway},
        {"land_id": norway.pk},
    ]
    given = [{"name": "AABB"[n], **lands[n]} for n in order] + [{"name": "a", "land": str(norway.pk)}]
    with linking.Resolver() as resolver:
        found = resolver.resolve_many(State, given)
    expected = [("AABB"[n], "Peru" if n == 1 else "Norway") for n in (*order, 0)]
    assert [(one.name, one.land.name) for one in found] == expected
    assert (State.objects.count(), Land.objects.count(), index_is_right(State)) == (3, 2, True)


def test_mixed_forms_of_a_link_to_another_field_than_the_id():
    top = oddapp.Shelf.objects.create(label="top")
    shelves = [top, "top", {"label": "TOP"}, {"label": "low"}, None]
    with linking.Resolver() as resolver:
        found = resolver.resolve_many(Book, [{"isbn": str(n), "shelf": one} for n, one in enumerate(shelves)])
    assert [book.shelf_id for book in found] == ["top", "top", "top", "low", None]


def test_a_node_without_a_parent_is_a_root():
    leaf = linking.resolve(Shelf, name="Cables", parent={"name": "Audio"})
    parents = [{}, {"parent": None}, {"parent": leaf.parent}, {"parent": {"name": "audio", "parent": ""}}]
    with linking.Resolver() as resolver:
        found = resolver.resolve_many(Shelf, [{"name": "Cables", **parent} for parent in parents])
        assert resolver.find(Shelf, name="AUDIO") == leaf.parent
    assert found == [Shelf.objects.get(name="Cables", parent=None)] * 2 + [leaf] * 2
    assert Shelf.objects.count() == 3


@pytest.mark.parametrize("form", [lambda record: record, lambda record: record.pk])
def test_another_tenants_record_is_refused_at_every_level(form):
    ours, theirs = CustomerFactory(), CustomerFactory()
    memo = Memo.objects.create(customer=theirs, title="Theirs")
    own, other = {"title": "A", "customer": form(ours)}, {"title": "B", "customer": form(ours)}
    for model, given in [
        (tenantapp.Order, [{"number": "1", "customer": form(theirs)}]),
        (
            tenantapp.Order,
            [{"number": "1", "customer": {"name": "Jo"}}, {"number": "2", "customer": form(theirs)}],
        ),
        (Memo, [own | {"follows": form(memo)}]),
        (Memo, [own | {"follows": other | {"follows": form(memo)}}]),
    ]:
        with linking.Resolver(ours.shop) as resolver, pytest.raises(linking.Refused, match="in this scope"):
            resolver.resolve_many(model, given)
    with pytest.raises(linking.Refused, match="in this scope"):
        linking.resolve(Memo, **own, follows=form(memo))  # its parent gives the scope
    assert (Memo.objects.count(), tenantapp.Order.objects.count()) == (1, 0)


def test_what_is_no_record_of_the_relation_is_refused():
    land = Land.objects.create(name="Norway")
    for wrong in (Shelf.objects.create(pk=land.pk, name="Audio"), Land(name="Unsaved"), land.pk + 1):
        with pytest.raises(linking.Refused, match="is no land"):
            linking.resolve(State, name="A", land=wrong)
    for wrong in ("x", 10**30, [land.pk]):
        with pytest.raises(ValidationError):
            linking.resolve(State, name="A", land=wrong)
    with pytest.raises(linking.Refused, match="is no name"):
        linking.resolve(Land, name=land)
    for wrong in (land, ShopFactory().pk + 1):
        with pytest.raises(linking.Refused, match="is no shop"):
            linking.resolve(tenantapp.Order, scope=wrong, number="1")


def test_an_id_follows_a_merge_and_is_checked_once(django_assert_num_queries):
    kept, lost = (Land.objects.create(name=name) for name in ("Norway", "Norge"))
    merge(kept, lost)
    with linking.Resolver() as resolver:
        state = [resolver.resolve(State, name="A", land=lost.pk) for _ in range(2)][-1]
        with django_assert_num_queries(0):
            assert resolver.resolve(State, name="A", land=lost.pk) == state
        assert state.land == kept
        state.delete()
        Land.objects.all().delete()
        with pytest.raises(linking.Refused, match="is no land"):
            resolver.resolve(State, name="A", land=lost.pk)


def test_a_to_many_field_gains_a_member_in_any_form():
    tags = [Tag.objects.create(name=name) for name in "ab"]
    for tag in (tags[0], tags[1].pk, {"name": "c"}, None, tags[0]):
        contact = linking.resolve(Contact, email="jo@x.example", tags=tag)
    assert sorted(tag.name for tag in contact.tags.all()) == ["a", "b", "c"]


@pytest.mark.parametrize("is_stored", [False, True])
def test_lists_of_members_add_up(is_stored):
    a, b = (Tag.objects.create(name=name) for name in "ab")
    if is_stored:
        Contact.objects.create(email="jo@x.example")
    lists = [[a, {"name": "c"}], [a, b.pk, {"name": "A"}], [], Tag.objects.filter(name="b")]
    with linking.Resolver() as resolver:
        [contact] = set(resolver.resolve_many(Contact, [{"email": "jo@x.example", "tags": t} for t in lists]))
        assert sorted(tag.name for tag in contact.tags.all()) == ["a", "b", "c"]
        for more in "ade":
            resolver.resolve(Contact, email="jo@x.example", tags=[a, {"name": more}])
    assert sorted(tag.name for tag in contact.tags.all()) == list("abcde")


def test_a_float_is_taken_for_the_decimal_that_it_reads_as():
    assert str(linking.resolve(Product, sku="A", price=19.99).price) == "19.99"

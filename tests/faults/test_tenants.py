"""Imports of different tenants at once. Shops have their own customers and orders, and share labels."""

import random
import time
from contextlib import contextmanager

import pytest
from django.db import transaction

import linking
from importer.models import HeldRow
from linking import review
from linking.models import Question
from tests.faults.support import (
    CHECKPOINT,
    CHUNK_BEGINS,
    deadlocks,
    finish,
    frozen,
    gone,
    thaw,
    until,
    waiting,
)
from tests.faults.test_crowds import REPEATABLE, doubles, together
from tests.imports import index_is_right, load, outcomes, stored
from tests.linking.test_lock import held_elsewhere
from tests.tenantapp.models import Customer, Label, Order, Shop

pytestmark = pytest.mark.django_db(transaction=True)

HEADER = "number,customer,label"


@pytest.fixture
def shops(settings):
    settings.LINKING_LOCK_TIMEOUT = 0.2  # of this process, which must not have to wait
    return [Shop.objects.create(name=name) for name in "ABC"]


def orders(shop, *rows, **options):
    return load("shop-orders", HEADER, *rows, scope=shop.pk, **options)


def open_import(shop, *rows, **options):
    """While the block lasts, another connection has imported the rows and not committed."""

    @contextmanager
    def importing():
        with transaction.atomic():
            yield orders(shop, *rows, **options)

    return held_elsewhere(importing)


def test_a_tenant_waits_only_to_create_a_shared_record_and_takes_over_from_a_killed_one(shops, start, save):
    one, two, _ = shops
    Label.objects.create(name="old")
    Customer.objects.create(shop=two, name="Jo")  # both are in the queue, which the first run works off
    rows = [f"{n},Jo,{'old' if n % 2 else 'new'}" for n in range(10)]
    words = ("import_file", "shop-orders", save([HEADER, *rows]), "--scope")
    first = frozen(start(*words, one.pk, pause=(1, CHECKPOINT)))
    assert outcomes(orders(two, "a,jo,OLD", "b,Kim,old")) == {"created": 2}
    with pytest.raises(linking.Busy, match="shop-orders"):
        orders(two, "c,Jo,new")
    second = start(*words, two.pk)
    until(waiting)
    first.kill()
    finish(second)
    until(gone)
    assert (Order.objects.filter(shop=one).count(), Order.objects.filter(shop=two).count()) == (0, 12)
    assert outcomes(orders(one, *rows)) == {"created": 10}
    assert (sorted(stored(Label, "name")), Customer.objects.count()) == (["new", "old"], 3)
    assert index_is_right(Customer, Label, Order)


@pytest.mark.parametrize("size", [45, pytest.param(800, marks=pytest.mark.soak)])
def test_tenants_bring_the_same_new_labels_in_different_orders_beside_the_site(size, shops, start, save):
    before, processes = deadlocks(), []
    for seed, shop in enumerate([*shops, shops[0]]):
        rows = [f"{n},C{n % 7},L{n}" for n in random.Random(seed).sample(range(size), k=size)]
        words = ("import_file", "shop-orders", save([HEADER, *rows], f"{seed}.csv"), "--scope", shop.pk)
        processes.append(start(*words, *["--atomic"] * (seed % 2), env=REPEATABLE, pause=(1, CHUNK_BEGINS)))
    own = [Customer.objects.create(shop=shop, name="Own").pk for shop in shops]
    together(processes)
    while any(process.poll() is None for process in processes):
        Customer.objects.filter(pk__in=own).update(name=f"Own {time.monotonic()}")
        time.sleep(0.02)
    for process in processes:
        finish(process)
    assert (Order.objects.count(), Customer.objects.count()) == (3 * size, 3 * 8)
    assert all(label == f"L{number}" for number, label in stored(Order, "number", "label__name"))
    assert (doubles(Label, "name"), index_is_right(Customer, Label, Order), deadlocks()) == ([], True, before)


def test_a_shared_record_that_the_site_deletes_meanwhile_is_made_again(shops, start, save):
    Label.objects.create(name="brief")
    words = ("import_file", "shop-orders", save([HEADER, "1,Jo,brief"]), "--scope", shops[0].pk)
    process = frozen(start(*words, pause=(1, "^SAVEPOINT import_attempt")))
    Label.objects.all().delete()
    finish(thaw(process))
    assert stored(Order, "label__name") == ["brief"]


def test_a_tenants_questions_are_asked_and_settled_beside_another_tenants_import(shops):
    one, two, _ = shops
    with open_import(one, "1,Jo,new"):
        assert outcomes(orders(two, "1,Kim,", missing={"customer": "hold"})) == {"held": 1}
        load("shop-customers", "name", "Kim", scope=two.pk)
        assert (stored(Order, "customer__name"), review.open_questions().count()) == (["Kim"], 0)


def test_a_question_about_a_shared_record_is_asked_once_and_settled_for_every_tenant(shops):
    one, two, three = shops
    with open_import(one, "1,Jo,vip", missing={"label": "hold"}), pytest.raises(linking.Busy):
        orders(two, "1,Kim,vip", missing={"label": "hold"})
    orders(two, "1,Kim,vip", missing={"label": "hold"})
    assert (Question.objects.count(), HeldRow.objects.count()) == (1, 2)
    with transaction.atomic(), open_import(one, "2,Jo,"):
        Label.objects.create(name="vip")
        orders(three, "1,Lu,vip")
        assert HeldRow.objects.count() == 2  # releasing them excludes everyone, so it waits for the commit
    assert sorted(Order.objects.filter(label__name="vip").values_list("shop", flat=True)) == [
        one.pk,
        two.pk,
        three.pk,
    ]


def test_resolvers_of_different_tenants_work_side_by_side(shops):
    one, two, _ = shops
    with open_import(one, "1,Jo,"):
        with linking.Resolver(two) as resolver:
            resolver.resolve(Customer, name="Jo")
            linking.resolve(Label, name="from a hook")
        with pytest.raises(linking.Busy):
            linking.resolve(Customer, scope=f"0{one.pk}", name="Jo")
    assert (Customer.objects.count(), Label.objects.count()) == (2, 1)

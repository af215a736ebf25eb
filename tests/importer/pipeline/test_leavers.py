"""A row is held, its id leaves the feed, and only then is its question answered."""

import pytest
from django.utils import timezone

from importer.models import Run
from importer.pruning import prune_imports
from linking import review
from tests.importer.undo.support import answer, undo
from tests.imports import load, stored
from tests.orderapp.imports import Badges, Temps
from tests.orderapp.models import Employee

pytestmark = pytest.mark.django_db

STAYING = "2,b@x.example,Bo"


def night(*rows, kind=Badges):
    return load(kind, "no,email,name", STAYING, *rows, snapshot=True)


def held_then_gone(kind=Badges):
    first = night("1,a@x.example,Al", "1,a@x.example,Alf", kind=kind)
    return first, night(kind=kind)


def test_its_record_is_retired_at_once_and_restored_when_the_id_returns():
    first, _ = held_then_gone()
    assert answer("take", name="3").kept == ["Al has left the feed since, and is retired."]
    assert stored(Employee, "name", "active") == [("Al", False), ("Bo", True)]
    assert Run.objects.get(pk=first.pk).retired == 1
    assert night().retired == 0
    assert night("1,a@x.example,Al").restored == 1
    assert stored(Employee, "active") == [True, True]


def test_a_feed_that_deletes_leaves_no_record():
    held_then_gone(Temps)
    answer("take", name="3")
    assert stored(Employee, "name") == ["Bo"]


@pytest.mark.parametrize("since", ["undone", "stored", "rejected", "held"])
def test_it_is_not_retired_if_its_id_is_present_after_all(since):
    _, second = held_then_gone()
    rows = {
        "stored": ["1,a@x.example,Al"],
        "rejected": [f"1,a@x.example,{'x' * 99}"],
        "held": ["1,a@x.example,Al", "1,a@x.example,Alf"],
    }
    undo(second) if since == "undone" else night(*rows[since])
    answer("take", name="3")
    assert stored(Employee, "active") == [True, True]


def test_changing_the_answer_takes_the_retirement_back():
    first, _ = held_then_gone()
    review.reopen(answer("take", name="3").answer.question_id)
    assert (stored(Employee, "name"), Run.objects.get(pk=first.pk).retired) == (["Bo"], 0)
    answer("take", name="4")
    assert stored(Employee, "name", "active") == [("Alf", False), ("Bo", True)]


@pytest.mark.parametrize(("action", "is_active"), [("record", True), ("create", False), ("discard", False)])
def test_a_record_is_spared_only_while_a_held_row_may_be_it(action, is_active):
    night("1,a@x.example,Al")
    al = Employee.objects.get(name="Al")
    Employee.objects.create(email="a@x.example")
    assert (night("3,a@x.example,Al").held, Employee.objects.get(pk=al.pk).active) == (1, True)
    answer(action, al)
    assert Employee.objects.get(pk=al.pk).active == is_active
    assert night("3,a@x.example,Al").retired == 0


@pytest.mark.parametrize("is_undone", [False, True])
def test_a_late_row_of_a_known_id_leaves_its_retirement_whole(is_undone):
    night("1,a@x.example,Al")
    _, second = held_then_gone()
    assert answer("take", name="4").kept == []
    assert stored(Employee, "name", "active") == [("Alf", False), ("Bo", True)]
    if is_undone:
        undo(second)
    assert night("1,a@x.example,Alfred").restored == (not is_undone)
    assert stored(Employee, "name", "active") == [("Alfred", True), ("Bo", True)]


@pytest.mark.parametrize(("email", "is_active"), [("a@x.example", True), ("z@x.example", False)])
def test_a_rejected_row_goes_on_sparing_only_the_records_that_it_may_be(email, is_active):
    night("1,a@x.example,Al")
    Employee.objects.create(email="a@x.example")
    assert night("3,a@x.example,Alf", f"4,{email},{'x' * 99}").rejected == 1
    answer("create")
    assert Employee.objects.get(name="Al").active == is_active


def test_a_rejected_row_with_a_known_id_spares_no_other_record():
    night("1,a@x.example,Al", "4,z@x.example,Zed")
    Employee.objects.create(email="a@x.example")
    night("3,a@x.example,Alf", f"4,a@x.example,{'x' * 99}")
    answer("create")
    assert stored(Employee, "name", "active")[1:] == [
        ("Al", False),
        ("Alf", True),
        ("Bo", True),
        ("Zed", True),
    ]


def test_what_is_spared_waits_once_the_rejected_rows_are_pruned():
    night("1,a@x.example,Al")
    Employee.objects.create(email="a@x.example")
    night("3,a@x.example,Alf", f"4,a@x.example,{'x' * 99}")
    prune_imports(timezone.now())
    answer("create")
    assert Employee.objects.get(name="Al").active

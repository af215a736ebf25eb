"""A link's cell that a file gave in vain stays unwritten when that file comes again, and only then."""

import pytest

from linking.models import Binding
from tests.importer.undo.support import answer, merge, undo
from tests.imports import load, outcomes, stored
from tests.orderapp.imports import DesksAndNames, UpdatingDesks
from tests.orderapp.models import Desk, Employee

HEADER = "name,email,who"


@pytest.fixture(autouse=True, params=[1, 100])
def _chunk_size(request, settings, db):
    settings.IMPORTER_CHUNK_SIZE = request.param


def two_for_one_desk():
    """The second row loses, so its link is not followed. Then its employee is merged into the winner."""
    lines = (HEADER, "d,a@x.example,", "d,b@x.example,Bo")
    Employee.objects.create(email="b@x.example")
    load(UpdatingDesks, *lines, on_duplicate=["user=first"])
    merge(*Employee.objects.order_by("email"))
    return lines


def test_a_merge_does_not_give_a_lost_link_a_say():
    load(UpdatingDesks, *two_for_one_desk(), on_duplicate=["user=first"])
    assert stored(Employee, "email", "name") == [("a@x.example", "")]


def test_the_lost_link_has_its_say_in_another_file():
    load(UpdatingDesks, *two_for_one_desk()[::2], on_duplicate=["user=first"])
    assert stored(Employee, "name") == ["Bo"]


def test_a_value_that_lost_to_a_policy_does_not_win_once_the_winner_is_passed_over():
    lines = (HEADER, "d,a@x.example,Al", "e,a@x.example,Alf", "f,b@x.example,Bo")
    load(UpdatingDesks, *lines, on_duplicate=["first"])
    merge(*Employee.objects.order_by("-email"))
    assert outcomes(load(UpdatingDesks, *lines, on_duplicate=["first"])) == {"unchanged": 3}
    assert stored(Employee, "name") == ["Bo"]


@pytest.mark.parametrize(("policy", "name"), [("first", "Al"), ("last", "Alf")])
def test_an_edit_by_hand_is_replaced_by_the_winner(policy, name):
    lines = (HEADER, "d,a@x.example,Al", "e,a@x.example,Alf")
    load(UpdatingDesks, *lines, on_duplicate=["first"])
    Employee.objects.update(name="Edited")
    load(UpdatingDesks, *lines, on_duplicate=[policy])
    assert stored(Employee, "name") == [name]


def test_a_link_that_is_written_at_last_fills_its_record():
    Employee.objects.create(email="b@x.example")
    Desk.objects.create(name="d", user=Employee.objects.create(email="a@x.example"))
    lines = (HEADER, "d,b@x.example,Bo")
    load(DesksAndNames, *lines, on_existing="fill")
    Desk.objects.update(user=None)
    load(DesksAndNames, *lines, on_existing="fill")
    assert stored(Desk, "user__email", "user__name") == [("b@x.example", "Bo")]


def test_nightly_files_do_not_pile_up_notes_and_an_undo_takes_them_along():
    for night in range(3):
        lines = (HEADER, "d,a@x.example,Al", "e,a@x.example,Alf", f"new {night},,")
        run = load(UpdatingDesks, *lines, on_duplicate=["first"])
    assert Binding.objects.filter(kind="left").count() == 1
    undo(run)
    assert not Binding.objects.filter(kind="left").exists()


@pytest.mark.parametrize(("row", "name"), [("2", "Al"), ("3", "Alf")])
def test_a_chosen_value_is_written_even_if_its_row_was_discarded(row, name):
    Desk.objects.bulk_create([Desk(name="d"), Desk(name="d")])
    lines = (HEADER, "d,a@x.example,Al", "e,a@x.example,Alf")
    assert outcomes(load(UpdatingDesks, *lines)) == {"held": 2}
    answer("discard")
    answer("take", name=row)
    assert stored(Employee, "name") == [name]
    assert outcomes(load(UpdatingDesks, *lines)) == {"skipped": 1, "unchanged": 1}
    assert stored(Employee, "name") == [name]

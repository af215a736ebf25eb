"""A snapshot that is killed, or fired twice at once."""

import json
import signal

import pytest

from importer import import_file
from importer.models import Run
from tests.faults.support import CHECKPOINT, CHUNK_BEGINS, finish, frozen, gone, thaw, until
from tests.orderapp.imports import Badges
from tests.orderapp.models import Employee

pytestmark = pytest.mark.django_db(transaction=True)

COMMAND = ("import_file", "tests.orderapp.imports.Badges")
LEAVERS = {"P7", "P33", "P58"}


def roster(people, phone):
    return ["no,email,name,phone", *(f"{n},p{n}@x.example,P{n},{phone}" for n in people)]


@pytest.fixture
def tonight(save):
    """Three of sixty have left, five have come, and everyone has a new phone."""
    import_file(Badges, save(roster(range(60), "1"), "before.csv"), snapshot=True)
    return save(roster((n for n in range(65) if f"P{n}" not in LEAVERS), "2"))


def retired():
    return set(Employee.objects.filter(active=False).values_list("name", flat=True))


def assert_finished():
    assert retired() == LEAVERS == set(Employee.objects.filter(phone="1").values_list("name", flat=True))
    assert Employee.objects.count() == 65


@pytest.mark.parametrize(
    "pause",
    [(1, CHECKPOINT), (4, CHECKPOINT), (1, r'UPDATE "orderapp_employee".*"active"'), (1, '"finished_at" = ')],
    ids=["first chunk", "last chunk", "retiring", "ending"],
)
def test_a_killed_snapshot_retires_nothing_and_a_rerun_finishes_it(pause, tonight, start):
    frozen(start(*COMMAND, tonight, "--snapshot", pause=pause)).send_signal(signal.SIGKILL)
    until(gone)
    assert retired() == set()
    assert import_file(Badges, tonight, snapshot=True).retired == 3
    assert_finished()


def test_fired_twice_at_once_it_retires_each_record_once(tonight, start):
    both = [start(*COMMAND, tonight, "--snapshot", "--json", pause=(1, CHUNK_BEGINS)) for _ in range(2)]
    replies = [json.loads(finish(process)[0]) for process in [thaw(p) for p in [frozen(p) for p in both]]]
    assert [sum(reply[name] for reply in replies) for name in ("created", "updated", "retired")] == [5, 57, 3]
    assert set(Run.objects.values_list("state", flat=True)) == {"done"}
    assert_finished()

"""A link to the model's own kind that goes back may close a loop."""

import pytest

from linking import Refused, review
from linking.merging import unmerge
from linking.models import Alias
from tests.importer.undo.support import answer, command, merge, undo
from tests.imports import load, stored
from tests.orderapp.imports import Reports
from tests.orderapp.models import Employee

pytestmark = pytest.mark.usefixtures("any_batch")

LOOP = "Employee manager: these links form a loop"


def put(*pairs):
    """Import ``ab`` as: a's manager is b."""
    return load(Reports, "email,manager", *(f"{one}@x.example,{boss}@x.example" for one, boss in pairs))


def person(name):
    return Employee.objects.get(email=f"{name}@x.example")


def put_by_hand(one, boss):
    Employee.objects.filter(pk=person(one).pk).update(manager=person(boss))


def managers():
    return [one[0] + boss[0] for one, boss in stored(Employee, "email", "manager__email") if boss]


@pytest.fixture(autouse=True)
def staff(db):
    Employee.objects.bulk_create(Employee(email=f"{name}@x.example") for name in "abcd")


def test_a_loop_with_a_later_edit_is_listed_by_the_dry_run_the_undo_and_the_report():
    put("ab")
    run = put("ac")
    put_by_hand("b", "d")
    put_by_hand("d", "a")
    assert undo(run, dry_run=True) == [LOOP] * 3
    status, done = command("undo_import", run.pk, "--json")
    assert (status, {kept["record"] for kept in done["kept"]}) == (3, {str(person(n).pk) for n in "abd"})
    assert (managers(), run.notes.filter(kind="kept").count()) == (["ab", "bd", "da"], 3)
    assert not Alias.objects.exists()


def test_a_loop_with_a_later_run_goes_when_that_is_undone():
    put("ab")
    first, second = put("ac"), put("ba")
    assert (undo(first), undo(second), managers()) == ([LOOP] * 2, [], ["ab"])


def test_an_undo_lists_the_loop_of_an_earlier_undo_that_it_finishes():
    put("ab")
    first, second = put("ac"), put("ad")
    put("ba")
    assert LOOP not in undo(first)
    assert (undo(second), managers()) == ([LOOP] * 2, ["ab", "ba"])


def test_a_loop_that_a_merge_of_old_targets_makes_is_listed():
    put("ab", "ca")
    run = put("ad", "cd")
    done = merge(person("c"), person("b"))
    assert (undo(run), managers()) == ([LOOP] * 2, ["ac", "ca"])
    assert (unmerge(done).kept, managers()) == ([], ["ab", "ca"])


@pytest.mark.parametrize("start", [["aa"], ["ab", "ba"]])
def test_a_loop_that_comes_back_whole_is_not_listed(start):
    for pair in start:
        put_by_hand(*pair)
    assert (undo(put(*(f"{one}c" for one, _ in start))), managers()) == ([], start)


def test_nor_is_one_that_an_earlier_import_has_made():
    put("ab", "bc", "ca")
    assert (undo(put("ad")), managers()) == ([], ["ab", "bc", "ca"])


def test_a_loop_in_which_the_undo_has_no_part_is_not_listed():
    run = load(Reports, "email,name", "a@x.example,Al")
    put("ab", "ba")
    assert (undo(run), managers()) == ([], ["ab", "ba"])


def test_an_answer_is_not_taken_back_into_a_loop():
    put("ab")
    load(Reports, "email,manager", "a@x.example,z@x.example", missing={"manager": "hold"})
    question = answer("record", person("c")).answer.question_id
    put("ba")
    with pytest.raises(Refused, match="form a loop"):
        review.reopen(question)
    assert managers() == ["ac", "ba"]


@pytest.mark.parametrize("is_imported", [True, False])
def test_two_that_pointed_at_each_other_do_so_again_without_a_word(is_imported):
    put_by_hand("a", "b")
    put("ba") if is_imported else put_by_hand("b", "a")
    first, second = put("ac"), put("bd")
    assert (undo(second), undo(first), managers()) == ([], [], ["ab", "ba"])
    load(Reports, "email,manager", "a@x.example,z@x.example", missing={"manager": "hold"})
    review.reopen(answer("record", person("c")).answer.question_id)
    assert managers() == ["ab", "ba"]

"""Undo on models with constraints, through rows and behaviour of their own."""

from itertools import permutations

import pytest
from django.db import connection
from django.db.models import signals
from django.utils import translation

from importer.crm.models import Company, Contact
from importer.undo import undo_import
from linking import merging, messages
from linking.errors import Refused
from linking.history import journal
from tests.importer.undo.support import merge, undo
from tests.imports import link, load, outcomes, stored
from tests.undoapp.imports import Boarders, Students, Teachers
from tests.undoapp.models import Boarder, Course, Enrolment, Exam, Remark, Room, Student, Teacher

pytestmark = pytest.mark.usefixtures("any_batch")


def everything():
    tables = [list(m.objects.order_by("pk").values()) for m in (Boarder, Student, Room, Course, Enrolment)]
    return tables, stored(Student.friends.through, "from_student", "to_student")


def test_stamps_json_and_defaults_are_no_edits_and_come_back():
    load(Students, "name,room,fee,extras", 'Al,R1,1.5,"{""a"": [1]}"')
    before = everything()
    run = load(Students, "name,room,fee,extras", 'Al,R2,2,"{""b"": 2}"', "Bo,R2,3.1,[1]")
    assert outcomes(run) == {"updated": 1, "created": 1}
    Student.objects.get(name="Bo").save()
    assert (undo(run), everything()) == ([], before)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_stamps_come_back_in_any_order(order):
    load(Students, "name,room,fee", "Al,R1,1")
    before = everything()
    runs = [load(Students, f"name,{name}", f"Al,{n}") for n, name in enumerate(["fee", "locker", "fee"], 2)]
    for n in order:
        undo(runs[n])
    assert everything() == before


@pytest.mark.parametrize("order", [(1, 2, 3, 0), (0, 1, 2, 3), (1, 0, 2, 3), (1, 2, 0, 3)])
def test_the_stamp_of_an_undone_run_keeps_no_record(order):
    runs = [load(Students, "name,room,fee", "Al,R1,1")]
    runs += [load(Students, f"name,{name}", f"Al,{n}") for n, name in enumerate(["fee", "locker", "fee"], 2)]
    for n in order:
        undo(runs[n])
    assert (stored(Student, "name"), stored(Room, "name")) == ([], [])


def test_a_kept_record_is_explained_by_a_field_that_is_no_stamp():
    first, second = load(Students, "name,room", "Al,R1"), load(Students, "name,room", "Al,R2")
    assert undo(first)[0] == f"Student: room was set since by run {second.pk}"


def test_a_multi_table_model():
    load(Boarders, "name,room,locker,bed", "Al,R1,1,low")
    before = everything()
    run = load(Boarders, "name,room,locker,bed", "Al,R2,2,high", "Bo,R2,3,low")
    assert outcomes(run) == {"updated": 1, "created": 1}
    assert (undo(run), everything()) == ([], before)


def test_a_generic_key_too_small_for_the_new_ids_is_no_obstacle():
    with connection.cursor() as cursor:
        cursor.execute("ALTER SEQUENCE undoapp_room_id_seq RESTART WITH 3000000000")
    assert (undo(load(Students, "name,room", "Al,R1")), stored(Room, "pk")) == ([], [])


def test_a_child_row_keeps_its_parent():
    run = load(Students, "name,room", "Al,R1")
    Boarder(student_ptr=Student.objects.get()).save_base(raw=True)
    assert (len(undo(run)), stored(Boarder, "name")) == (2, ["Al"])


def test_a_unique_value_that_the_run_passed_on_comes_back(settings):
    settings.IMPORTER_CHUNK_SIZE = 1
    load(Students, "name,room,locker", "Al,R,1", "Bo,R,2")
    before = everything()
    run = load(Students, "name,room,locker", "Al,R,3", "Bo,R,1", "Cy,R,2")
    assert outcomes(run) == {"updated": 2, "created": 1}
    assert (undo(run), everything()) == ([], before)


def test_a_unique_value_that_was_taken_since_stops_only_its_field():
    load(Students, "name,room,locker", "Al,R1,1", "Bo,R1,2")
    run = load(Students, "name,room,locker", "Al,R2,3", "Bo,R2,4")
    load(Students, "name,room,locker", "Cy,R1,1")
    [kept] = undo(run)
    assert kept == (
        "Student locker: its old value cannot come back: "
        "Another student has this locker already; it must be unique."
    )
    with translation.override("de"):
        assert "eindeutig" in messages.load(run.notes.get(kind="kept").data["reason"])
    assert stored(Student, "name", "locker") == [("Al", "3"), ("Bo", "2"), ("Cy", "1")]
    assert stored(Room, "name") == ["R1"]


def test_a_required_link_whose_old_target_is_gone_keeps_the_new_one():
    load(Students, "name,room", "Al,R1")
    run = load(Students, "name,room", "Al,R2")
    Room.objects.filter(name="R1").delete()
    assert undo(run)[0] == "Student room: its old target is gone"
    assert stored(Student, "room__name") == ["R2"]


def test_it_never_cascades():
    run = load(Students, "name,room", "Al,R1", "Bo,R2", "Cy,R3")
    Student.objects.create(name="Own", room=Room.objects.get(name="R1"))
    Remark.objects.create(about=Student.objects.get(name="Bo"))
    assert len(undo(run)) == 3
    assert (stored(Student, "name", "room__name"), Remark.objects.count()) == (
        [("Bo", "R2"), ("Own", "R1")],
        1,
    )


@pytest.mark.parametrize("action", ["CASCADE", "NO ACTION"])
def test_a_table_that_django_does_not_know_stops_it(action):
    run = link("Acme/")
    with connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")
        cursor.execute(f"CREATE TABLE deals (company bigint REFERENCES crm_company ON DELETE {action})")
        cursor.execute("INSERT INTO deals SELECT id FROM crm_company")
    with pytest.raises(Refused, match="deals"):
        undo(run)
    assert (stored(Contact, "company__name"), journal.pages_of(run.cause).exists()) == (["Acme"], True)


def test_symmetrical_links_go_and_come_back_both_ways():
    load(Students, "name,room,friends", "Al,R,Bo", "Bo,R,", "Cy,R,")
    before = everything()
    run = load(Students, "name,room,friends", 'Al,R,"Cy,Di"', "Di,R,Al")
    assert len(everything()[1]) == 4
    assert (undo(run), everything()) == ([], before)


@pytest.mark.parametrize("used", ["Al", "Bo"])
def test_a_record_that_stays_keeps_its_symmetrical_link_and_the_other_end(used):
    run = load(Students, "name,room,friends", "Al,R,Bo", "Bo,R,Al", "Cy,R,")
    Remark.objects.create(about=Student.objects.get(name=used))
    undo(run)
    assert stored(Student, "name", "friends__name") == [("Al", "Bo"), ("Bo", "Al")]


def test_a_symmetrical_link_that_one_row_removed_and_the_other_added_again_stays(settings):
    settings.IMPORTER_CHUNK_SIZE = 1
    load(Students, "name,room,friends", "Al,R,Bo", "Bo,R,", "Cy,R,")
    before = everything()
    run = load(Students, "name,room,friends", "Al,R,Cy", "Bo,R,Al")
    assert (undo(run), everything()) == ([], before)


def test_a_removed_through_row_comes_back_with_its_data():
    load(Students, "name,room,courses", "Al,R,Art")
    Enrolment.objects.update(grade=5, role="tutor")
    before = everything()
    run = load(Students, "name,room,courses", "Al,R,Law", "Bo,R,Law")
    assert stored(Enrolment, "course__name") == ["Law", "Law"]
    assert (undo(run), everything()) == ([], before)


def test_a_through_row_that_was_edited_or_is_pointed_at_stays():
    load(Students, "name,room", "Al,R")
    run = load(Students, "name,room,courses", 'Al,R,"Art,Law,Maths"', "Bo,R,Music", "Cy,R,Music")
    Enrolment.objects.filter(course__name="Art").update(grade=1)
    Enrolment.objects.filter(student__name="Bo").update(role="tutor")
    Exam.objects.create(enrolment=Enrolment.objects.get(course__name="Law"))
    undo(run)
    assert stored(Enrolment, "student__name", "course__name") == [
        ("Al", "Art"),
        ("Al", "Law"),
        ("Bo", "Music"),
    ]
    assert (stored(Course, "name"), Exam.objects.count()) == (["Art", "Law", "Music"], 1)


def test_a_model_that_deletes_softly_is_really_deleted_unless_it_was_hidden_since():
    run = load(Teachers, "name", "Al", "Bo", scope="north")
    Teacher.objects.get(name="Bo").delete()
    assert undo(run) == ["Teacher: deleted_at was edited since the import"]
    assert stored(Teacher, "name") == ["Bo"]
    assert outcomes(load(Teachers, "name", "Al", scope="north")) == {"created": 1}


@pytest.mark.parametrize("dry_run", [False, True])
def test_signals_are_sent_but_not_by_a_dry_run(dry_run):
    link("Old/")
    run, heard = link("New/"), []

    def listen(signal, instance, **more):
        heard.append((signal, str(instance), more.get("update_fields")))

    wanted = [(signals.pre_delete, Company), (signals.post_delete, Company), (signals.post_save, Contact)]
    for signal, model in wanted:
        signal.connect(listen, model)
    try:
        undo_import(run, dry_run=dry_run)
    finally:
        for signal, model in wanted:
            signal.disconnect(listen, model)
    deleted = [(signal, "New", None) for signal, _ in wanted[:2]]
    assert heard == ([] if dry_run else [*deleted, (signals.post_save, "c0@mail.example", {"company"})])


def test_a_symmetrical_link_that_a_merge_moved_and_a_run_removed_goes_back_both_ways():
    load(Students, "name,room,friends", "Al,R,Bo", "Bo,R,", "Cy,R,", "Di,R,")
    before = everything()
    done = merge(*(Student.objects.get(name=name) for name in ("Cy", "Bo")))
    run = load(Students, "name,room,friends", "Al,R,Di")
    merging.unmerge(done)
    assert (undo(run), everything()) == ([], before)

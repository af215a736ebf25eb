"""A model with a ``delete()`` of its own decides what ``for_delete`` and ``retire="delete"`` do."""

import pytest
from django.core.exceptions import ValidationError
from django.db.models import Model
from django.db.models.signals import post_delete

from importer import Feed
from linking.models import Binding, JournalPage, PassedOver
from tests.importer.undo.support import undo
from tests.imports import index_is_right, left_out, load, outcomes, stored
from tests.linking.merging.support import everything
from tests.mergeapp.models import Club, Membership, Player
from tests.oddapp.models import Client, Fare, Party, Ticket
from tests.orderapp.imports import resource
from tests.packagesapp.models import Patient
from tests.undoapp.models import Boarder, Course, Enrolment, Exam, Room, Student, Teacher

DELETING = Feed("desk", id="no", retire="delete")


def deleting(model, fields, **members):
    return resource("Rows", model, fields, for_delete=lambda self, row, _: row["gone"] == "y", **members)


def school():
    models = Boarder, Student, Enrolment, Exam, Student.friends.through
    return [list(model.objects.order_by("pk").values()) for model in models]


def boarder(name):
    student = Boarder.objects.create(name=name, room=Room.objects.create(name="R"), extras={"a": [1]})
    student.courses.add(Course.objects.create(name="C"), through_defaults={"role": "pupil"})
    student.friends.add(Student.objects.create(name="Friend", room=student.room))
    return student


def test_a_soft_deletion_is_left_alone_by_a_rerun_and_is_undone():
    Teacher.objects.create(school="s", name="Al")
    file = deleting(Teacher, "name subject"), "name,subject,gone", "Al,Art,y"
    assert load(*file, scope="s", dry_run=True).retired == Teacher.objects.count() == 1
    run = load(*file, scope="s")
    [(subject, at)] = stored(Teacher, "subject", "deleted_at")
    assert (run.retired, subject, bool(at)) == (1, "", True)
    for dry_run in (True, False):
        again = load(*file, scope="s", dry_run=dry_run)
        assert (outcomes(again), again.retired, stored(Teacher, "deleted_at")) == ({"skipped": 1}, 0, [at])
    assert outcomes(load(*file[:2], "Al,Art,", scope="s")) == {"held": 1}
    assert (undo(run), stored(Teacher, "deleted_at"), PassedOver.objects.count()) == ([], [None], 0)


def test_a_record_that_stays_in_sight_is_deleted_once(monkeypatch):
    def delete(fare):
        fare.note += "x"
        Model.save(fare)

    monkeypatch.setattr(Fare, "delete", delete)
    Fare.objects.create(code="A")
    file = deleting(Fare, "code"), "code,gone", "A,y"
    assert [load(*file, dry_run=dry_run).retired for dry_run in (False, True, False)] == [1, 0, 0]
    assert stored(Fare, "note") == ["x"]
    Fare.objects.update(note="back")
    assert (load(*file).retired, stored(Fare, "note")) == (1, ["backx"])


def test_a_delete_that_leaves_the_record_as_it_is_is_called_once(monkeypatch):
    called, tickets = [], resource("Tickets", Ticket, "code", DELETING)
    monkeypatch.setattr(Ticket, "delete", lambda ticket: called.append(ticket.code))
    load(tickets, "no,code", "1,T-1", "2,T-2", snapshot=True)
    runs = [load(tickets, "no,code", "1,T-1", snapshot=True) for _ in range(2)]
    assert ([run.retired for run in runs], called) == ([1, 0], ["T-2"])


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_creation_and_a_soft_deletion_are_undone_in_any_order(order):
    runs = [load(deleting(Ticket, "code note"), "code,note,gone", f"T-1,new,{gone}") for gone in ("", "y")]
    assert stored(Ticket, "note") == ["gone"]
    for n in order:
        undo(runs[n])
    assert stored(Ticket, "note") == []


def test_what_it_does_to_its_many_to_many_rows_is_undone_too(monkeypatch):
    def delete(student):
        student.name, student.bed, student.extras = "deleted", "none", {"b": 2}
        student.save()
        student.friends.clear()
        student.enrolment_set.update(role="former")

    monkeypatch.setattr(Boarder, "delete", delete)
    boarder("Al")
    before = school()
    run = load(deleting(Boarder, "name"), "name,gone", "Al,y")
    assert (stored(Boarder, "name"), stored(Enrolment, "role")) == (["deleted"], ["former"])
    assert (Student.friends.through.objects.count(), index_is_right(Boarder)) == (0, True)
    assert (undo(run), school(), index_is_right(Boarder)) == ([], before, True)


def test_a_real_deletion_is_undone_and_spares_a_record_in_use(monkeypatch):
    def delete(student):
        called.append(student.name)
        Model.delete(student)

    def announced(instance, **kwargs):
        told.append(instance.name)

    called, told = [], []
    monkeypatch.setattr(Boarder, "delete", delete)
    boarder("Al")
    exam = Exam.objects.create(enrolment=boarder("Bo").enrolment_set.get())
    before, file = school(), (deleting(Boarder, "name"), "name,gone", "Al,y", "Bo,y")
    post_delete.connect(announced, Boarder)
    assert load(*file, dry_run=True).retired == 1
    run = load(*file)
    assert (run.retired, stored(Boarder, "name"), Exam.objects.get(), told[0]) == (1, ["Bo"], exam, "Al")
    assert told.count("Al") == 1
    assert left_out(run) == left_out(load(*file)) != []
    assert "another record points at it" in left_out(run)[0]
    assert (called, undo(run), school()) == (["Al"], [], before)
    exam.delete()
    assert (load(*file).retired, stored(Boarder, "name")) == (2, [])


def test_children_make_way_for_their_parent(monkeypatch):
    monkeypatch.setattr(Fare, "delete", lambda fare: Model.delete(fare))
    Fare.objects.create(code="B", next=Fare.objects.create(code="A"))
    run = load(deleting(Fare, "code"), "code,gone", "A,y", "B,y")
    assert (run.retired, stored(Fare, "code")) == (2, [])
    assert (undo(run), stored(Fare, "code", "next__code")) == ([], [("A", None), ("B", "A")])


def test_a_proxys_refusal_keeps_only_that_record(monkeypatch):
    def delete(client):
        client.city = client.by
        client.save()
        if client.name == "Al":
            raise ValidationError("Al owes us money.")

    def before_delete_instance(self, instance, row, **kwargs):
        instance.by = "hook"

    monkeypatch.setattr(Client, "delete", delete)
    for name in ("Al", "Bo"):
        Client.objects.create(name=name)
    rows = deleting(Client, "name", before_delete_instance=before_delete_instance)
    run = load(rows, "name,gone", "Al,y", "Bo,y")
    assert (run.retired, stored(Party, "name", "city")) == (1, [("Al", ""), ("Bo", "hook")])
    assert left_out(run)[0].endswith("is not retired: Al owes us money.")


def test_a_snapshot_deletes_softly_and_restores_a_record_whose_id_returns():
    tickets, both = resource("Tickets", Ticket, "code", DELETING), ("no,code", "1,T-1", "2,T-2")
    load(tickets, *both, snapshot=True)
    Ticket.objects.update(note="open")
    runs = [load(tickets, *both[:2], snapshot=True, dry_run=dry_run) for dry_run in (True, False, False)]
    assert ([run.retired for run in runs], stored(Ticket, "note")) == ([1, 1, 0], ["gone", "open"])
    back = load(tickets, *both, snapshot=True)
    assert (back.restored, stored(Ticket, "note")) == (1, ["open", "open"])
    assert (undo(back), stored(Ticket, "note")) == ([], ["gone", "open"])
    assert (undo(runs[1]), stored(Ticket, "note")) == ([], ["open", "open"])
    assert load(tickets, *both[:2], snapshot=True).retired == 1


def test_a_snapshot_deletes_a_record_once_and_restores_it_although_it_is_hidden():
    teachers = resource("Teachers", Teacher, "name", DELETING)
    load(teachers, "no,name", "1,Al", "2,Bo", snapshot=True, scope="s")
    runs = [load(teachers, "no,name", "1,Al", snapshot=True, scope="s") for _ in range(2)]
    assert ([run.retired for run in runs], Teacher.objects.count()) == ([1, 0], 1)
    assert (undo(runs[0]), Teacher.objects.count()) == ([], 2)
    load(teachers, "no,name", "1,Al", snapshot=True, scope="s")
    back = load(teachers, "no,name", "2,Bo", scope="s")
    assert (outcomes(back), back.restored, stored(Teacher, "deleted_at")) == ({"updated": 1}, 1, [None, None])


def test_rows_below_may_have_a_composite_key(monkeypatch):
    def delete(club):
        Membership.objects.filter(club=club, role="coach").update(role="former")
        Membership.objects.filter(club=club, role="guest").delete()

    monkeypatch.setattr(Club, "delete", delete)
    club = Club.objects.create(name="Ajax")
    for role in ("coach", "guest"):
        Membership.objects.create(club=club, player=Player.objects.create(name=role), role=role)
    before = everything()
    run = load(deleting(Club, "name"), "name,gone", "Ajax,y")
    assert (stored(Membership, "role"), undo(run), everything()) == (["former"], [], before)


def test_an_encrypted_value_that_it_wipes_is_remembered_in_secret(monkeypatch):
    monkeypatch.setattr(
        Patient, "delete", lambda one: Patient.objects.filter(pk=one.pk).update(diagnosis="-")
    )
    patients, lines = (
        resource("Patients", Patient, "name diagnosis", DELETING),
        ("no,name,diagnosis", "1,Al,flu"),
    )
    load(patients, *lines, "2,Bo,the measles", snapshot=True)
    run = load(patients, *lines, snapshot=True)
    remembered = [list(model.objects.values()) for model in (Binding, JournalPage, PassedOver)]
    assert ("the measles" in str(remembered), Patient.objects.get(name="Bo").diagnosis) == (False, "-")
    assert (undo(run), Patient.objects.get(name="Bo").diagnosis) == ([], "the measles")


def test_the_model_may_be_ordered_by_an_optional_link(monkeypatch):
    monkeypatch.setattr(Ticket._meta, "ordering", ["agent__name"])
    Ticket.objects.create(code="1")
    run = load(deleting(Ticket, "code"), "code,gone", "T-1,y")
    assert (run.retired, stored(Ticket, "note")) == (1, ["gone"])

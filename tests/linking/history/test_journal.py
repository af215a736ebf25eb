"""What the journal says, deleting for a cause, and reverts that finish by themselves."""

from itertools import permutations

import pytest
from django.utils import timezone

from importer.crm.models import Company, Contact, Tag
from linking import history, merging, signals
from linking.entities import entity_or_plain
from linking.history import journal
from linking.models import Leftover
from tests.imports import crm_state, stored
from tests.linking.history.support import change, create, toggle
from tests.linking.merging.support import sql
from tests.undoapp.models import Boarder, Course, Enrolment, Exam, Remark, Room, Student

pytestmark = pytest.mark.django_db


def told(record, **options):
    entries = journal.entries(entity_or_plain(type(record)), [record.pk], **options)
    return [(entry.cause, entry.change.after, entry.stands) for entry in entries]


def delete(cause, *records):
    return history.delete(cause, entity_or_plain(type(records[0])), [record.pk for record in records])


def kept(cause):
    return [one.reason for one in history.revert(cause)[cause].kept]


def test_imports_merges_and_reverts_are_all_entries():
    ours, theirs = Contact.objects.create(), Contact.objects.create(last_name="Berg")
    change("run:1", ours, city="Oslo", phone="1")
    done, line = merging.merge(Contact, ours, [theirs]), timezone.now()
    Contact.objects.update(phone="2")
    history.revert("run:1")
    assert told(ours) == [
        ("run:1", {"city": "Oslo"}, False),
        ("run:1", {"phone": "1"}, True),
        (done.cause, {"last_name": "Berg"}, True),
        ("revert:run:1", {"city": ""}, True),
    ]
    assert told(ours, since=line) == told(ours)[3:]


def test_a_moved_link_and_a_removed_member_are_entries():
    old, new, tag = Company.objects.create(), Company.objects.create(), Tag.objects.create()
    contact = Contact.objects.create(company=old)
    contact.tags.add(tag)
    done = merging.merge(Company, new, [old])
    toggle("run:1", contact, "tags", tag.pk)
    history.revert("run:1")
    assert told(contact) == [
        (done.cause, {"company": new.pk}, True),
        ("run:1", {"tags": []}, False),
        ("revert:run:1", {"tags": [tag.pk]}, True),
    ]


@pytest.mark.parametrize("count", [2, journal.FEW + 1])
def test_any_number_of_records_take_one_query(django_assert_num_queries, count):
    entity, tags = entity_or_plain(Tag), [create("run:1", Tag, name="a") for _ in range(count + 1)]
    with django_assert_num_queries(1):
        found = journal.entries(entity, [tag.pk for tag in tags[1:]])
    assert [entry.change.record for entry in found] == [str(tag.pk) for tag in tags[1:]]
    assert journal.created_by("run:1", entity) == {tag.pk for tag in tags}


def test_deleted_records_come_back_with_their_ids_and_links():
    room, course = Room.objects.create(), Course.objects.create()
    free, friend, remarked, examined = (Boarder.objects.create(room=room, bed="low") for _ in range(4))
    free.friends.add(friend)
    for student in (free, examined):
        student.courses.add(course, through_defaults={"role": "tutor"})
    Remark.objects.create(about=remarked)
    Exam.objects.create(enrolment=examined.enrolment_set.get())

    def state():
        return [
            list(m.objects.order_by("pk").values()) for m in (Boarder, Enrolment, Student.friends.through)
        ]

    before = state()
    assert (delete("run:1", room), delete("run:1", free, remarked, examined)) == (set(), {free.pk})
    assert (Student.objects.count(), friend.friends.count(), Enrolment.objects.count()) == (3, 0, 1)
    assert (kept("run:1"), state()) == ([], before)


def test_a_link_whose_old_target_a_run_has_deleted_gets_it_back_with_that_runs_undo():
    old = Company.objects.create()
    contact = Contact.objects.create(company=old)
    before = crm_state()
    change("run:1", contact, company=None)
    delete("run:2", old)
    assert kept("run:1") == [f"left blank: its company, {old.pk}, is gone"]
    assert (kept("run:2"), crm_state()) == ([], before)


def test_a_unique_value_that_a_loser_had_waits_for_the_unmerge():
    room = Room.objects.create()
    first, survivor = (Student.objects.create(room=room, locker=locker) for locker in "12")
    change("run:1", first, locker="3")
    loser = create("run:1", Student, room=room.pk, locker="1")
    done = merging.merge(Student, survivor, [loser], takes={"locker": survivor})
    assert f"its old value cannot come back: undoing merge {done.pk} would need it" in kept("run:1")
    merging.unmerge(done)
    assert stored(Student, "pk", "locker") == [(first.pk, "1"), (survivor.pk, "2")]


@pytest.mark.parametrize("order", list(permutations("123")))
def test_swapped_unique_values_go_back_in_any_order(order):
    room = Room.objects.create()
    a, b = (Student.objects.create(room=room, locker=locker) for locker in "ab")
    for number, student, locker in [(1, a, "spare"), (2, b, "a"), (3, a, "b")]:
        change(f"run:{number}", student, locker=locker)
    for number in order:
        history.revert(f"run:{number}")
    assert stored(Student, "pk", "locker") == [(a.pk, "a"), (b.pk, "b")]


def test_a_deferred_unique_rule_stops_only_its_field():
    sql("ALTER TABLE crm_contact ADD UNIQUE (phone) INITIALLY DEFERRED")
    contact = Contact.objects.create(phone="1")
    change("run:1", contact, phone="2", city="Oslo")
    Contact.objects.create(phone="1")
    [reason] = kept("run:1")
    assert ("Another contact has this phone already" in reason, stored(Contact, "phone", "city")) == (
        True,
        [("1", ""), ("2", "")],
    )


def test_a_deep_chain_of_required_links_goes_together():
    room = create("run:1", Room)
    student, course = create("run:1", Student, room=room.pk), create("run:1", Course)
    create("run:1", Exam, enrolment=create("run:1", Enrolment, student=student.pk, course=course.pk).pk)
    assert sum(history.revert("run:1")["run:1"].deleted.values()) == 5
    assert (Room.objects.count(), Leftover.objects.count()) == (0, 0)


def test_the_undo_of_a_newer_run_leaves_what_an_older_undo_kept():
    company = create("run:1", Company)
    contact = Contact.objects.create(company=company)
    assert kept("run:1") == [f"crm.Contact {contact.pk} points at it"]
    contact.delete()
    create("run:2", Company)
    assert (list(history.revert("run:2")), stored(Company, "pk")) == (["run:2"], [company.pk])


def test_a_reason_is_put_into_words_when_it_is_shown():
    contact = Contact.objects.create()
    change("run:1", contact, city="Oslo")
    change("run:2", contact, city="Rome")
    [one] = history.revert("run:1")["run:1"].kept
    assert one.why.dump() == {"code": "kept.set_since", "params": {"number": "2"}}
    assert one.reason == "set since by run 2"


def test_merges_and_unmerges_are_announced_once_they_are_committed(django_capture_on_commit_callbacks):
    ours, theirs, tag = Contact.objects.create(), Contact.objects.create(city="Oslo"), Tag.objects.create()
    theirs.tags.add(tag)
    heard = []

    def listen(signal, sender, merge, before=None):
        heard.append(
            (signal, sender, merge.pk, before and {pk: (v["city"], v["tags"]) for pk, v in before.items()})
        )

    for signal in (signals.merged, signals.unmerged):
        signal.connect(lambda **sent: listen(**sent), weak=False, dispatch_uid="test")
    try:
        with django_capture_on_commit_callbacks(execute=True):
            done = merging.merge(Contact, ours, [theirs])
            merging.unmerge(done, dry_run=True)
            merging.unmerge(done)
            assert heard == []
    finally:
        for signal in (signals.merged, signals.unmerged):
            signal.disconnect(dispatch_uid="test")
    assert heard == [
        (signals.merged, Contact, done.pk, {ours.pk: ("", []), theirs.pk: ("Oslo", [tag.pk])}),
        (signals.unmerged, Contact, done.pk, None),
    ]

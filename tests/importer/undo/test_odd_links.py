"""Undo, unmerge and provenance with ``to_field`` links, generic keys and multi-table inheritance."""

import pytest
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

import importer
from importer.provenance import provenance
from linking import history
from linking.entities import entity_or_plain
from linking.merging import merge, prune, unmerge
from tests.importer.undo.support import undo
from tests.imports import load, stored
from tests.linking.merging.support import clubs, everything, row, sql
from tests.mergeapp.models import Academy, Booking, Club, Fee, Ground, Note, Player, Sticker

pytestmark = pytest.mark.django_db


class Clubs(importer.LinkedResource):
    class Meta:
        model = Club
        fields = ("name", "code", "city")


class Academies(importer.LinkedResource):
    class Meta:
        model = Academy
        fields = ("name", "city", "motto")
        import_id_fields = ("name",)


class Bookings(importer.LinkedResource):
    guest = importer.Link(name="guest")

    class Meta:
        model = Booking
        fields = ("guest",)


@pytest.fixture(autouse=True)
def optional_fields(monkeypatch):
    for field in (*Club._meta.fields, *Booking._meta.fields):
        monkeypatch.setattr(field, "blank", field.blank or field.null)


def coded(*codes):
    return [Club.objects.create(name=code, code=code) for code in codes]


def taking(keep, lose, donor):
    return merge(Club, keep, [lose], takes={"name": donor, "code": donor})


def delete(cause, record):
    assert history.delete(cause, entity_or_plain(type(record)), [record.pk]) == {record.pk}


def test_a_code_that_a_link_holds_is_kept_until_the_link_is_undone():
    clubs("Ajax")
    before = everything()
    first, second = load(Clubs, "name,code,city", "Ajax,A,Oslo"), load(Bookings, "guest", "Ajax")
    pointer = f"mergeapp.Booking {Booking.objects.get().pk} points at it"
    assert undo(first) == [f"Club code: its old value cannot come back: {pointer}"]
    assert stored(Club, "code", "city") == [("A", "")]
    assert (undo(second), everything()) == ([], before)


def test_an_imported_link_that_an_unmerge_gave_the_old_code_is_no_edit():
    keep, lose = coded("K", "L")
    before = everything()
    done, run = taking(keep, lose, lose), load(Bookings, "guest", "L")
    unmerge(done)
    assert stored(Booking, "guest") == ["K"]
    assert (undo(run), everything()) == ([], before)


def test_a_new_link_that_cannot_have_the_old_code_follows_the_loser():
    sql("CREATE UNIQUE INDEX one_visit ON mergeapp_booking (guest_id, host_id)")
    keep, lose, host = coded("K", "L", "H")
    ours, _ = (Booking.objects.create(guest=club, host=host) for club in (keep, lose))
    done = taking(keep, lose, lose)
    Booking.objects.all().delete()
    new = Booking.objects.create(guest_id="L", host=host)
    [kept] = unmerge(done).kept
    assert (kept.rows, kept.reason.endswith("follows its code to the loser")) == ([str(new.pk)], True)
    assert stored(Booking, "guest", "pk") == [("K", ours.pk), ("L", new.pk)]


@pytest.mark.parametrize("donors", ["KK", "LK", "KM", "LM"])
def test_a_restored_link_follows_its_code_through_merges_and_back(donors):
    keep, lose, more = coded("K", "L", "M")
    bookings = [Booking.objects.create(guest=club) for club in (keep, lose)]
    before, by_code = everything(), {"K": keep, "L": lose, "M": more}
    for booking in bookings:
        delete("run:1", booking)
    merges = [taking(keep, loser, by_code[code]) for loser, code in zip((lose, more), donors, strict=True)]
    assert history.revert("run:1")["run:1"].kept == []
    assert stored(Booking, "guest") == stored(Club, "code") * 2
    assert [unmerge(done).kept for done in merges[::-1]] == [[], []]
    assert everything() == before


def test_a_restored_generic_key_follows_a_merge_and_goes_back():
    keep, lose, gone = clubs("", "", "")
    rows = [Sticker.objects.create(on=lose), Note.objects.create(about=lose), Note.objects.create(about=gone)]
    Club.objects.filter(pk=gone.pk).delete()  # its note leads nowhere, and comes back as it was
    before = everything()
    for one in rows:
        delete("run:1", one)
    done = merge(Club, keep, [lose])
    assert history.revert("run:1")["run:1"].kept == []
    assert (Sticker.objects.get().on, Note.objects.earliest("pk").about) == (keep, keep)
    assert (unmerge(done).kept, everything()) == ([], before)


def test_an_imported_child_that_survived_a_merge_of_parents_is_kept():
    [old] = clubs("")
    before = everything()
    run = load(Academies, "name", "Ajax")
    done = merge(Club, Academy.objects.get().pk, [old])
    assert undo(run) == [f"Academy: it takes part in merge {done.pk}"]
    unmerge(done)
    assert everything() == before


def test_what_has_come_to_point_at_a_losers_child_goes_back_with_it():
    [keep], lose = clubs(""), Academy.objects.create()
    Ground.objects.create(club=lose)
    done = merge(Club, keep, [lose])
    booking, note = (
        Booking.objects.create(ground_id=keep.pk),
        Note.objects.create(about=Academy.objects.get()),
    )
    assert {(kept.model, *kept.rows) for kept in unmerge(done).kept} == {
        ("mergeapp.Booking", str(booking.pk)),
        ("mergeapp.Note", str(note.pk)),
    }
    assert (Booking.objects.get().ground_id, Note.objects.get().about) == (lose.pk, lose)


def test_the_links_to_a_dropped_child_stay_when_the_other_goes_back():
    keep, lose = clubs("", "")
    ours, _ = (Ground.objects.create(club=club, seats=n) for n, club in enumerate((keep, lose)))
    Booking.objects.create(ground=ours)
    before = everything()
    assert unmerge(merge(Club, keep, [lose], drops=[row(ours)])).kept == []
    assert everything() == before


def test_a_run_on_a_losers_child_is_undone_after_the_unmerge():
    [keep], lose = clubs("Ajax"), Academy.objects.create(motto="old")
    before = everything()
    done, run = merge(Club, keep, [lose]), load(Academies, "name,city,motto", "Ajax,Oslo,new")
    unmerge(done)
    assert (stored(Academy, "pk", "motto"), stored(Club, "city")) == ([(lose.pk, "new")], ["", "Oslo"])
    assert (undo(run), everything()) == ([], before)


def test_provenance_knows_what_was_imported_as_a_parent_or_a_child():
    first, second = load(Academies, "name,city", "Ajax,Oslo"), load(Clubs, "name,city", "Ajax,Rome")
    for model in (Club, Academy):
        origins = {one.field: (one.kind, one.run) for one in provenance(model, Club.objects.get().pk)}
        assert (origins["name"], origins["city"]) == (("import", first.pk), ("import", second.pk))


def test_provenance_takes_a_link_that_followed_its_code_for_no_edit():
    keep, lose = coded("K", "L")
    run = load(Bookings, "guest", "L")
    taking(keep, lose, keep)
    [origin] = provenance(Booking, Booking.objects.get().pk)
    assert (origin.value, origin.kind, origin.run) == ("K", "import", run.pk)


def test_a_required_link_goes_back_to_a_code_whose_undo_has_waited(monkeypatch):
    clubs("Ajax")
    [lose], run = coded("L"), load(Clubs, "name,code", "Ajax,A")
    keep = Club.objects.get(name="Ajax")
    Booking.objects.create(guest=keep)
    monkeypatch.setattr(Booking._meta.get_field("guest"), "null", False)
    done = taking(keep, lose, lose)
    undo(run)
    assert (unmerge(done).kept, stored(Booking, "guest")) == ([], ["A"])


def test_an_undo_keeps_the_survivor_of_a_pruned_merge():
    [old], run = clubs(""), load(Clubs, "name", "Ajax")
    done = merge(Club, Club.objects.get(name="Ajax"), [old])
    assert prune(timezone.now()) == 1
    assert undo(run) == [f"Club: it takes part in merge {done.pk}"]
    assert stored(Club, "name") == ["Ajax"]


@pytest.mark.parametrize("model", [Club, Player])
@pytest.mark.parametrize("text", ["", "abc", "9" * 30])
def test_a_generic_key_that_holds_no_id_comes_back_as_it_was(model, text):
    delete(
        "run:1", Note.objects.create(content_type=ContentType.objects.get_for_model(model), object_id=text)
    )
    assert (history.revert("run:1")["run:1"].kept, stored(Note, "object_id")) == ([], [text])


def test_a_generic_key_to_a_model_with_no_table_stops_no_undo():
    Note.objects.create(content_type=ContentType.objects.get_for_model(Fee), object_id="1")
    delete("run:1", Note.objects.create(about=clubs("")[0]))
    sql("ALTER TABLE mergeapp_fee RENAME TO elsewhere")
    assert (history.revert("run:1")["run:1"].kept, Note.objects.count()) == ([], 2)


def test_codes_that_links_hold_are_kept_without_a_query_for_each():
    counts = []
    for names in ("ab", "cdefghij"):
        clubs(*names)
        run = load(Clubs, "name,code", *(f"{name},{name}" for name in names))
        Booking.objects.bulk_create(Booking(guest_id=name) for name in names)
        with CaptureQueriesContext(connection) as queries:
            assert len(undo(run)) == len(names)
        counts.append(len(queries))
    assert counts[1] <= counts[0]

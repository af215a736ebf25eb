"""What an undo deletes, restores and keeps."""

import pytest

from importer.crm.models import Company, Contact, Product, Tag
from importer.undo import needs, undo_import
from linking import merging
from linking.models import Alias, Binding
from tests.factories import CompanyFactory, ContactFactory, TagFactory
from tests.importer.undo.support import answer, merge, undo
from tests.imports import crm_state, link, load, outcomes, stored
from tests.undoapp.imports import Retagging

pytestmark = pytest.mark.usefixtures("any_batch")

HEADER = "email,city,phone,company,company_domain,tags"


def test_deletes_what_it_created_and_restores_what_it_changed():
    CompanyFactory(name="Acme")
    load("contacts", HEADER, "a@x.example,Oslo,,Brio,,old")
    before = crm_state()
    run = load("contacts", HEADER, "a@x.example,Rome,1,Acme,acme.example,new", "b@x.example,,,Tern,,old")
    assert needs(run) == {(m, "delete") for m in (Contact, Company, Tag)} | {
        (Contact, "change"),
        (Company, "change"),
    }
    undone = undo_import(run, by="mei")
    assert crm_state() == before
    assert undone.deleted == {"crm.Contact": 1, "crm.Company": 1, "crm.Tag": 1}
    assert (undone.restored, undone.kept) == ({"crm.Contact": 1, "crm.Company": 1}, [])
    assert (run.state, run.undone_by) == ("undone", "mei")


def test_typed_values_come_back():
    header = "sku,qty,price,available_on,active"
    load("products", header, "A,1,1.50,2026-01-31,no", "B,,,,")
    before = crm_state()
    run = load("products", header, "A,,,,yes", "B,2,2.5,2026-02-28,no", "C,3,7.1,2026-03-30,", blank="clear")
    assert (undo(run), crm_state()) == ([], before)


def test_edits_are_kept_field_by_field():
    ContactFactory(email="a@x.example", city="Oslo", phone="1", first_name="Al")
    run = load("contacts", "email,city,phone,first_name", "a@x.example,Rome,2,Bo")
    Contact.objects.update(city="Lima", first_name="Al", last_name="Berg")
    assert undo(run) == ["Contact city: edited since the import"]
    assert stored(Contact, "city", "phone", "first_name", "last_name") == [("Lima", "1", "Al", "Berg")]
    [note] = run.notes.filter(kind="kept")
    assert (note.number, note.data["field"]) == (2, "city")


def test_a_later_run_that_set_the_same_value_keeps_it():
    ContactFactory(email="a@x.example", city="Oslo")
    first, _, last = (load("contacts", "email,city", f"a@x.example,{c}") for c in ("Rome", "Lima", "Rome"))
    assert undo(first) == [f"Contact city: set since by run {last.pk}"]
    assert stored(Contact, "city") == ["Rome"]


def test_an_edited_record_stays_whole_with_all_that_it_points_at():
    run = load("companies", "name,parent", "Leaf,Branch", "Branch,Root", "Root,", "Other,Root")
    Company.objects.filter(name="Leaf").update(city="Oslo")
    assert len(undo(run)) == 3
    assert stored(Company, "name", "parent__name") == [("Branch", "Root"), ("Leaf", "Branch"), ("Root", None)]


def test_a_cycle_goes_as_a_whole(settings):
    settings.IMPORTER_CHUNK_SIZE = 1
    run = load("companies", "name,parent", "A,B", "B,C", "C,A")
    assert (len(stored(Company, "parent")), undo(run), stored(Company, "name")) == (3, [], [])


def test_what_another_record_points_at_stays():
    run = load("contacts", HEADER, 'a@x.example,,,Acme,,"used,unused"')
    later = ContactFactory(company=Company.objects.get())
    later.tags.add(Tag.objects.get(name="used"))
    assert sorted(undo(run)) == [
        f"Company: crm.Contact {later.pk} points at it",
        "Tag: it is among the tags of a crm.Contact",
    ]
    assert stored(Contact, "pk", "company__name", "tags__name") == [(later.pk, "Acme", "used")]


def test_adding_or_removing_a_tag_is_an_edit():
    run = load("contacts", "email,tags", 'a@x.example,"x,y"', 'b@x.example,"x,y"', "c@x.example,z")
    Contact.objects.get(email="a@x.example").tags.add(TagFactory(name="mine"))
    Contact.objects.get(email="b@x.example").tags.remove(Tag.objects.get(name="y"))
    undo(run)
    assert [(email[0], tag) for email, tag in stored(Contact, "email", "tags__name")] == [
        ("a", "mine"), ("a", "x"), ("a", "y"), ("b", "x"),
    ]  # fmt: skip
    assert stored(Tag, "name") == ["mine", "x", "y"]


def test_replaced_tags_come_back_beside_later_ones():
    load("contacts", "email,tags", 'a@x.example,"stays,goes,deleted"')
    run = load(Retagging, "email,tags", 'a@x.example,"stays,new"')
    Contact.objects.get().tags.add(TagFactory(name="mine"))
    gone = Tag.objects.get(name="deleted").pk
    Tag.objects.filter(pk=gone).delete()
    assert undo(run) == [f"Contact tags: not restored: its tag, {gone}, is gone"]
    assert stored(Contact, "tags__name") == stored(Tag, "name") == ["goes", "mine", "stays"]


def test_deletions_since_are_no_edits():
    run = load("contacts", HEADER, "a@x.example,,,Acme,,x", "b@x.example,,,,,")
    for rows in (Company.objects, Tag.objects, Contact.objects.filter(email="b@x.example")):
        rows.all().delete()
    assert (undo(run), stored(Contact, "email")) == ([], [])


def test_a_link_whose_old_target_is_gone_is_left_blank():
    link("Old/")
    gone, run = Company.objects.get().pk, link("New/")
    Company.objects.filter(name="Old").delete()
    assert undo(run) == [f"Contact company: left blank: its company, {gone}, is gone"]
    assert (stored(Contact, "company"), stored(Company, "name")) == ([None], [])


def test_a_link_follows_its_old_target_into_a_merge_and_out_again():
    load("contacts", "email,company,tags", "a@x.example,Old,old")
    survivors = CompanyFactory(), TagFactory()
    before = crm_state()
    runs = [
        load("contacts", "email,company", "a@x.example,New"),
        load(Retagging, "email,tags", "a@x.example,new"),
    ]
    merges = [
        merge(survivors[0], Company.objects.get(name="Old")),
        merge(survivors[1], Tag.objects.get(name="old")),
    ]
    assert [undo(run) for run in runs] == [[], []]
    assert stored(Contact, "company", "tags") == [tuple(record.pk for record in survivors)]
    assert [merging.unmerge(one).kept for one in merges] == [[], []]
    assert crm_state() == before


def test_an_unmerge_does_not_bring_an_undone_link_back():
    link("Old/")
    old, new = Company.objects.get(), CompanyFactory(name="New")
    before = crm_state()
    run = link("New/")
    done = merge(old, new)
    assert undo(run) == []
    merging.unmerge(done)
    assert crm_state() == before


def test_the_records_of_a_standing_merge_stay_until_it_is_undone():
    run = load("contacts", "email,company", "a@x.example,Acme", "b@x.example,Brio", "c@x.example,Tern")
    a, b, _ = Contact.objects.order_by("email")
    done = merge(a, b)
    kept = undo(run)
    assert kept == [
        f"Contact: it takes part in merge {done.pk}",
        f"Company: crm.Contact {a.pk} points at it",
        f"Contact: merged since: it goes back when merge {done.pk} is undone",
        f"Company: undoing merge {done.pk} would need it",
    ]
    assert merging.unmerge(done).finished == [run.cause]
    assert (run.notes.count(), stored(Contact, "pk"), stored(Company, "pk")) == (0, [], [])


def test_what_a_loser_had_too_stays_on_the_survivor():
    survivor, loser = ContactFactory(email="a@x.example"), ContactFactory(city="Oslo")
    loser.tags.add(TagFactory(name="both"))
    run = load("contacts", "email,city,phone,tags", 'a@x.example,Oslo,1,"both,own"')
    merge(survivor, loser)
    assert [kept.split(":")[0] for kept in undo(run)] == ["Contact city"]
    assert stored(Contact, "city", "phone", "tags__name") == [("Oslo", "", "both")]


def test_what_a_released_row_set_after_a_merge_goes_back():
    twins = ContactFactory(email="a@x.example"), ContactFactory(email="a@x.example", city="Bern")
    run = load("contacts", "email,city", "a@x.example,Oslo")
    merge(*twins)
    assert (stored(Contact, "city"), undo(run), stored(Contact, "city")) == (["Oslo"], [], ["Bern"])


def test_what_a_later_run_has_put_back_is_not_lost_by_undoing_both():
    rows = ("contacts", "email,city,tags", "a@x.example,Oslo,old")
    load(*rows)
    before = crm_state()
    first, second = load(*rows[:2], "a@x.example,,", blank="clear"), load(*rows)
    assert (len(undo(first)), undo_import(second).finished) == (2, [first.cause])
    assert crm_state() == before


def test_a_later_try_touches_only_what_was_kept():
    ContactFactory(email="a@x.example", city="Oslo", phone="1")
    first = load("contacts", "email,city,phone", "a@x.example,Rome,2")
    second = load("contacts", "email,city", "a@x.example,Lima")
    assert len(undo(first)) == 1
    Contact.objects.update(phone="2")
    assert (len(undo(first, again=True)), undo(second)) == (1, [])
    assert (stored(Contact, "city", "phone"), first.notes.count()) == ([("Oslo", "2")], 0)


def test_an_old_name_stays_an_alias_only_while_the_rename_stands():
    load("companies", "name,website", "A,a.example", "B,b.example")
    run = load("companies", "name,website", "A2,a.example", "B2,b.example")
    for company in Company.objects.order_by("name"):
        answer("record", company)
    Company.objects.filter(name="B2").update(name="B3")
    undo(run)
    assert stored(Alias, "values") == [{"name": "B"}]
    assert link("A/", "B/").links["company"] == {"created": 0, "matched": 2, "updated": 0, "differing": 1}


def test_a_kept_keyless_record_keeps_its_fingerprint():
    rows = ("contacts", "first_name", "Al", "Bo")
    run = load(*rows)
    Contact.objects.filter(first_name="Al").update(city="Oslo")
    undo(run)
    assert Binding.objects.count() == 1
    assert outcomes(load(*rows)) == {"unchanged": 1, "created": 1}


def test_names_the_later_runs_that_found_its_rows_unchanged():
    first, second = (load("products", "sku", "A") for _ in range(2))
    load("products", "sku", "A", dry_run=True)
    assert (undo_import(first).later_runs, stored(Product, "sku")) == ([second.pk], [])

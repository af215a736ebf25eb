"""Another system's file, night after night."""

import random
from itertools import permutations

import pytest
from django.apps import apps
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from tablib import Dataset

import importer
from importer import Feed, Link
from importer.crm.models import Company
from importer.models import Run
from importer.pruning import prune_imports
from importer.registry import registered
from importer.runs.summary import summarise
from importer.signals import run_finished
from linking import Refused, merging, review
from linking.models import Binding, FeedState, Leftover
from tests.importer.undo.support import answer, merge, undo
from tests.imports import csv_file, errors, index_is_right, left_out, load, outcomes, stored
from tests.orderapp.imports import (
    HEADER,
    Badges,
    Directory,
    Facilities,
    Leavers,
    Lines,
    Payroll,
    Temps,
    resource,
    state,
)
from tests.orderapp.models import Desk, Employee, SaleLine

pytestmark = pytest.mark.django_db


def feed(kind, *rows, header="no,email,name,phone", **options):
    return load(kind, header, *rows, **options)


def staff(*numbers):
    return [f"{n},m{n}@x.example,M{n}," for n in numbers]


def active():
    return sorted(Employee.objects.filter(active=True).values_list("name", flat=True))


@pytest.fixture(params=[1, 100], ids=["chunks of one", "one chunk"])
def any_way(request, settings, writer):
    settings.IMPORTER_CHUNK_SIZE = request.param


@pytest.mark.usefixtures("any_way")
class TestIdentity:
    def test_ids_tell_records_apart_and_outlive_their_keys(self):
        assert outcomes(feed(Payroll, "1,home@x.example,A,", "2,home@x.example,B,")) == {"created": 2}
        assert outcomes(feed(Payroll, "2,b@x.example,B,", "3,home@x.example,C,")) == {
            "created": 1,
            "updated": 1,
        }
        assert (stored(Employee, "name", "email")[1], index_is_right()) == (("B", "b@x.example"), True)

    def test_a_new_id_takes_over_from_one_that_is_missing_or_retired(self):
        feed(Payroll, *staff(1, 2, 3), snapshot=True)
        assert feed(Payroll, *staff(1), "20,m2@x.example,M2,", snapshot=True).retired == 1
        run = feed(Payroll, "30,m3@x.example,M3,")
        assert (run.restored, active(), Employee.objects.count()) == (1, ["M1", "M2", "M3"], 3)
        assert feed(Payroll, "30,m3@x.example,M3,1").restored == 0

    @pytest.mark.parametrize("between", [[], [staff(1)]], ids=["at once", "after both were gone"])
    @pytest.mark.parametrize("step", [1, -1])
    def test_an_id_that_returns_beside_its_successor_is_another_record(self, between, step):
        both = ["9,sales@x.example,Alf,", "2,bo@x.example,Bo,"][::step]
        nights = [["2,sales@x.example,Bo,"], ["9,sales@x.example,Alf,"], *between, both]
        for rows in nights:
            feed(Payroll, *rows, snapshot=True)
        people = stored(Employee, "name", "email")
        assert people[:2] == [("Alf", "sales@x.example"), ("Bo", "bo@x.example")]
        assert (active(), outcomes(feed(Payroll, *both, snapshot=True))) == (["Alf", "Bo"], {"unchanged": 2})

    def test_an_id_that_returns_in_place_of_its_successor_finds_its_record(self):
        for row in ("2,a@x.example,Bo,", "9,a@x.example,Bo,", "2,b@x.example,Bo,"):
            feed(Payroll, row, snapshot=True)
        assert stored(Employee, "email", "active") == [("b@x.example", True)]

    def test_two_new_ids_that_fit_one_record_ask_and_stay_answered(self):
        typed = Employee.objects.create(email="home@x.example")
        assert outcomes(feed(Payroll, "1,home@x.example,A,", "2,home@x.example,B,")) == {"held": 2}
        answer("record", typed)
        answer("create")
        assert outcomes(feed(Payroll, "1,home@x.example,A,", "2,home@x.example,C,")) == {
            "unchanged": 1,
            "updated": 1,
        }
        assert (stored(Employee, "name"), review.open_questions().count()) == (["A", "C"], 0)

    def test_a_link_names_a_record_by_its_id(self):
        rows = "1,A,2", "2,B,", "3,C,99"
        run = feed(Payroll, *rows, header="no,name,manager")
        assert errors(run) == [(4, "manager", "No employee has the id '99'.")]
        assert stored(Employee, "name", "manager__name") == [("A", "B"), ("B", None)]

    def test_ids_follow_merges_and_unmerges(self):
        feed(Payroll, *staff(1, 2))
        done = merge(*Employee.objects.order_by("name"))
        assert not {"created", "updated", "held"} & set(outcomes(feed(Payroll, *staff(1, 2))))
        feed(Payroll, *staff(1), "2,m2@x.example,M2,555")
        assert stored(Employee, "name", "phone") == [("M1", "555")]
        merging.unmerge(done)
        feed(Payroll, "2,m2@x.example,Second,555")
        assert stored(Employee, "name") == ["M1", "Second"]

    def test_a_second_row_for_an_id_is_folded_with_the_unchanged_one(self):
        feed(Payroll, *staff(1, 2))
        assert outcomes(feed(Payroll, *staff(1, 2, 2))) == {"unchanged": 2, "duplicate": 1}
        assert outcomes(feed(Payroll, *staff(1, 2), "1,m1@x.example,Other,")) == {"unchanged": 1, "held": 2}


def test_a_row_without_an_id_is_rejected():
    assert errors(feed(Payroll, ",a@x.example,A,")) == [(2, "no", "A row of this feed needs an id.")]
    with pytest.raises(Refused, match="lacks the feed's ids"):
        feed(Payroll, "a@x.example", header="email")


def test_a_feed_needs_no_code():
    rows = "id,name,website", "1,Inn,inn.example", "2,Inn,inn.example"
    assert outcomes(load("companies", *rows, feed="guide", id="id")) == {"created": 2}
    run = load("companies", *rows[:2], feed="guide", id="id", snapshot=True)
    assert (run.retired, summarise(run)["ignored_columns"], Company.objects.count()) == (1, [], 2)
    with pytest.raises(Refused, match="needs a feed"):
        load("companies", *rows, snapshot=True)


def test_without_a_column_the_key_is_the_id_also_if_it_is_made_of_links():
    rows = [f"1,2026-01-31,C1,Jo,,,{sku},,,,{{}}" for sku in "AB"]
    load(Lines, HEADER, *(row.format(1) for row in rows), feed="shop", snapshot=True)
    SaleLine.objects.filter(article__sku="A").update(qty=5)
    run = load(Lines, HEADER, rows[0].format(1), rows[1].format("many"), feed="shop", snapshot=True)
    assert (outcomes(run), run.retired, stored(SaleLine, "qty")) == (
        {"unchanged": 1, "rejected": 1},
        0,
        [1, 5],
    )


def test_an_edit_stays_until_there_is_news_and_is_then_listed():
    feed(Payroll, "1,a@x.example,A,1")
    Employee.objects.update(phone="mended")
    assert (left_out(feed(Payroll, "1,a@x.example,B,1")), stored(Employee, "phone")) == ([], ["mended"])
    assert left_out(feed(Payroll, "1,a@x.example,C,2")) == [
        "phone had been edited to 'mended'; the feed replaced it"
    ]


def test_an_unchanged_row_is_not_looked_at_unless_the_options_have_changed():
    feed(Payroll, *staff(*range(50)))
    with CaptureQueriesContext(connection) as queries:
        assert outcomes(feed(Payroll, *staff(*range(50)))) == {"unchanged": 50}
    assert not any('"orderapp_employee"."email"' in query["sql"] for query in queries)
    Employee.objects.update(phone="1")
    assert outcomes(feed(Payroll, *staff(*range(50)), blank="clear")) == {"updated": 50}


def test_identical_nights_add_nothing_but_their_runs_and_pruning_breaks_nothing():
    def counts():
        tables = (*apps.get_app_config("linking").get_models(), *apps.get_app_config("importer").get_models())
        return {
            model.__name__: model.objects.count()
            for model in tables
            if model.__name__ not in ("Run", "Source")
        }

    Employee.objects.bulk_create([Employee(email="m9@x.example") for _ in range(2)])
    feed(Payroll, *staff(1, 2, 3, 9), snapshot=True)
    feed(Payroll, *staff(1, 2, 9), snapshot=True)
    before = counts()
    for _ in range(3):
        assert outcomes(feed(Payroll, *staff(1, 2, 9), snapshot=True)) == {"unchanged": 2, "held": 1}
    assert counts() == before
    Employee.objects.filter(name="M1").update(name="Edited")
    prune_imports(timezone.now())
    assert feed(Payroll, *staff(1, 2, 3, 9), snapshot=True).restored == 1
    assert active() == ["", "", "Edited", "M2", "M3"]


class TestSnapshots:
    def test_a_preview_lists_what_would_be_retired(self):
        feed(Payroll, *staff(1, 2))
        summary = summarise(feed(Payroll, *staff(1), snapshot=True, dry_run=True))
        assert ([(one["name"], one["id"]) for one in summary["retirements"]], active()) == (
            [("M2", "2")],
            ["M1", "M2"],
        )

    @pytest.mark.parametrize(
        ("rows", "message"),
        [
            ([], "no rows"),
            ([*staff(*range(20)), ",a@x.example,,"], "row 22: its id"),
            (staff(*range(14)), "retire 6 of the feed's 20"),
        ],
    )
    def test_a_refusal_stores_nothing_but_a_failed_run(self, rows, message):
        feed(Payroll, *staff(*range(20)))
        before = state()
        with pytest.raises(Refused, match=message):
            feed(Payroll, *(row.replace("M", "Changed") for row in rows), snapshot=True)
        assert (state(), Run.objects.latest("pk").state) == (before, "failed")

    @pytest.mark.parametrize(("left", "most"), [(15, "0"), (14, 6), (10, "50%")])
    def test_what_the_limit_allows(self, left, most):
        feed(Payroll, *staff(*range(20)))
        assert feed(Payroll, *staff(*range(left)), snapshot=True, max_retire=most).retired == 20 - left

    def test_a_run_that_does_not_finish_retires_nothing(self, settings):
        def fail(stage, share):
            if stage == "writing" and share == 1:
                raise Refused("The disk is full.")

        feed(Payroll, *staff(1, 2))
        with pytest.raises(Refused):
            feed(Payroll, *staff(1, 3), snapshot=True, progress=fail)
        assert active() == ["M1", "M2", "M3"]

    def test_a_record_that_was_inactive_before_stays_so_when_its_id_returns(self):
        feed(Payroll, *staff(1, 2))
        Employee.objects.filter(name="M2").update(active=False)
        feed(Payroll, *staff(1), snapshot=True)
        assert (feed(Payroll, *staff(1, 2)).restored, active()) == (1, ["M1"])

    def test_a_record_that_retiring_has_hidden_comes_back(self):
        load(Facilities, "name", "A", "B")
        load(Facilities, "name", "A", snapshot=True)
        assert Desk.objects.count() == 1
        assert (load(Facilities, "name", "A", "b").restored, Desk.objects.count()) == (1, 2)

    def test_deleting_spares_what_is_in_use_or_in_another_feed_and_can_be_undone(self):
        rows = [f"{row},Norway" for row in staff(1, 2, 3, 4)]
        feed(Temps, *rows, header="no,email,name,phone,lands")
        feed(Directory, *staff(2))
        Desk.objects.create(user=Employee.objects.get(name="M3"))
        before = state()
        for dry_run in (True, False):
            run = feed(Temps, rows[0], header="no,email,name,phone,lands", snapshot=True, dry_run=dry_run)
            assert (run.retired, [text.split()[0] for text in left_out(run)]) == (1, ["M2", "M3"])
        assert (active(), undo(run), state()) == (["M1", "M2", "M3"], [], before)
        assert outcomes(feed(Temps, "4,new@x.example,M4,")) == {"updated": 1}


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_an_undo_keeps_a_record_for_as_long_as_another_feed_gives_it(order):
    start = state()
    runs = [feed(Payroll, *staff(1, 2)), feed(Directory, *staff(2)), feed(Badges, *staff(2))]
    assert [outcomes(run) for run in runs[1:]] == [{"unchanged": 1}] * 2
    for n in order:
        assert "M2" in active()
        standing = [run.pk for run in runs[1:] if not run.undone_at]
        reasons = [f"Employee: the feed of run {pk} gives it too" for pk in standing[-1:] if n == 0]
        assert (undo(runs[n]), "M1" in active()) == (reasons, not runs[0].undone_at)
    assert (state(), Binding.objects.count(), Leftover.objects.count()) == (start, 0, 0)


def test_an_undo_deletes_what_its_own_feed_has_repeated_or_another_has_dropped():
    first = feed(Payroll, *staff(1, 2))
    feed(Payroll, *staff(1, 2))
    feed(Directory, *staff(2))
    feed(Directory, *staff(3), snapshot=True)
    assert (undo(first), active()) == ([], ["M3"])


@pytest.mark.parametrize("kind", [Payroll, Directory])
def test_a_feed_that_agreed_with_an_undone_value_writes_it_next_time(kind):
    feed(Payroll, "1,a@x.example,A,1")
    wrong = feed(Payroll, "1,a@x.example,A,2")
    feed(kind, "1,a@x.example,B,2")
    assert (undo(wrong), stored(Employee, "phone")) == ([], ["1"])
    feed(kind, "1,a@x.example,B,2")
    assert stored(Employee, "phone") == ["2"]


def test_an_edit_that_an_undo_brings_back_stays():
    feed(Directory, "1,a@x.example,A,1")
    Employee.objects.update(phone="9")
    other = load(resource("Plain", Employee, "email phone"), "email,phone", "a@x.example,1")
    feed(Directory, "1,a@x.example,B,1")
    undo(other)
    feed(Directory, "1,a@x.example,B,1")
    assert stored(Employee, "name", "phone") == [("B", "9")]


def test_a_link_with_an_unknown_id_shares_the_record_that_another_link_creates():
    desks = resource("Desks", Desk, "name user", user=Link(feed={"payroll": "no"}, email="email"))
    lines = "name,no,email", "A,7,a@x.example", "B,,a@x.example", "C,8,c@x.example"
    run = load(desks, *lines)
    assert (outcomes(run), errors(run)) == (
        {"created": 2, "rejected": 1},
        [(4, "no", "No employee has the id '8'.")],
    )
    assert outcomes(load(desks, *lines)) == {"unchanged": 2, "rejected": 1}


def test_an_export_has_the_feeds_ids_and_imports_again():
    feed(Directory, *staff(1, 2))
    lines = Directory().export().csv.splitlines()
    assert lines == ["email,name,phone,no", "m1@x.example,M1,,1", "m2@x.example,M2,,2"]
    assert outcomes(load(Directory, *lines)) == {"unchanged": 2}


def test_after_an_unmerge_a_link_by_id_goes_to_the_record_that_is_back():
    feed(Payroll, *staff(1, 2))
    merged = merge(*Employee.objects.order_by("pk"))
    desks = resource("Desks", Desk, "name user", Feed("desks"), user=Link(feed={"payroll": "no"}))
    load(desks, "name,no", "A,2")
    assert stored(Desk, "user__name") == ["M1"]
    merging.unmerge(merged)
    assert (outcomes(load(desks, "name,no", "A,2")), stored(Desk, "user__name")) == ({"updated": 1}, ["M2"])


def test_for_delete():
    load(Leavers, "email,name,left", "a@x.example,A,", "b@x.example,B,")
    Desk.objects.create(user=Employee.objects.get(name="B"))
    rows = [(f"{name}@x.example", "y") for name in "abc"]
    result = Leavers().import_data(Dataset(*rows, headers=["email", "left"]))
    assert ([row.import_type for row in result.rows], active()) == (["delete", "skip", "skip"], ["B"])
    assert (result.run.retired, undo(result.run), active()) == (1, [], ["A", "B"])


def test_the_delete_hooks_are_told_of_what_is_deleted(monkeypatch):
    def note(self, instance, row, **kwargs):
        told.append((instance.name, row["left"], kwargs["row_number"], active()))

    told = []
    for hook in ("before_delete_instance", "after_delete_instance"):
        monkeypatch.setattr(Leavers, hook, note, raising=False)
    load(Leavers, "email,name,left", "a@x.example,A,")
    load(Leavers, "email,name,left", "a@x.example,A,y")
    assert told == [("A", "y", 1, ["A"]), ("A", "y", 1, [])]


def test_naming_a_declared_feed_by_option_keeps_its_rank():
    feed(Payroll, *staff(1))
    load(Directory, "no,email,name,phone", *staff(1), feed="payroll", id="no")
    assert stored(FeedState, "name", "rank") == [("payroll", 3)]


def test_each_finished_or_failed_run_is_announced(django_capture_on_commit_callbacks, tmp_path):
    def receiver(run, **_):
        heard.append((run.feed, run.state))

    heard = []
    run_finished.connect(receiver)
    with django_capture_on_commit_callbacks(execute=True):
        feed(Payroll, *staff(1))
        feed(Payroll, *staff(1), dry_run=True)
        with pytest.raises(Refused):
            importer.import_file(Payroll, tmp_path / "never-sent.csv")
    run_finished.disconnect(receiver)
    assert heard == [("payroll", "done"), ("payroll", "failed")]


@pytest.mark.parametrize("seed", range(8))
def test_any_order_of_the_same_nights_ends_alike_and_undo_restores_the_start(seed):
    generator, ends = random.Random(seed), []

    def night(kind):
        def some(*values):
            return generator.choice([*values, ""])

        people = generator.sample(range(4), generator.randint(1, 4))
        return kind, [f"{n},m{n}@x.example,{some('A', 'B', 'C')},{some('1', '2')}" for n in people]

    nights = {kind: [night(kind) for _ in range(3)] for kind in (Payroll, Directory, Badges)}
    start = state()
    for _ in range(3):
        waiting = {kind: iter(files) for kind, files in nights.items()}
        with transaction.atomic():
            turns = generator.sample([*nights] * 3, 9)
            runs = [feed(kind, *next(waiting[kind])[1], snapshot=True) for kind in turns]
            ends.append(stored(Employee, "email", "name", "phone", "active"))
            for run in generator.sample(runs, len(runs)):
                undo(run)
            assert state() == start
            transaction.set_rollback(True)
    assert ends[0] == ends[1] == ends[2]


def test_a_feed_keeps_its_column_of_ids_unless_that_is_renamed():
    plain = resource("Plain", Employee, "email name")
    options = {"header": "no,alt,email,name", "feed": "hr"}
    feed(plain, "1,2,a@x.example,A", "2,1,b@x.example,B", id="no", **options)
    with pytest.raises(Refused, match="has its ids in the column 'no', not in 'alt'"):
        feed(plain, "1,2,a@x.example,A", "2,1,b@x.example,B", id="alt", **options)
    renamed = feed(plain, "1,c@x.example,A", header="number,email,name", feed="hr", id="number")
    assert (outcomes(renamed), stored(Employee, "email")) == ({"updated": 1}, ["b@x.example", "c@x.example"])


def test_a_whole_number_is_one_id_with_or_without_a_point():
    feed(Payroll, *staff(1))
    run = importer.import_file(Payroll, csv_file(['[{"no": 1.0, "name": "New"}]'], "a.json"), snapshot=True)
    assert (outcomes(run), active()) == ({"updated": 1}, ["New"])


def test_the_option_names_a_feed_that_another_resource_declares(monkeypatch):
    monkeypatch.setitem(registered(), "payroll", Payroll)
    feed(Payroll, *staff(1, 2))
    feed(resource("Plain", Employee, "email name"), *staff(1), feed="payroll", snapshot=True)
    assert active() == ["M1"]


def test_retire_values_that_are_declared_later_reach_those_who_have_left():
    for numbers in [(1, 2), (1,)]:
        feed(
            resource("Plain", Employee, "email name"),
            *staff(*numbers),
            feed="payroll",
            id="no",
            snapshot=True,
        )
    assert [feed(Payroll, *staff(1), snapshot=True).retired for _ in range(2)] == [1, 0]
    assert active() == ["M1"]
    assert (feed(Payroll, *staff(1, 2), snapshot=True).restored, active()) == (1, ["M1", "M2"])


@pytest.mark.parametrize("kind", [Payroll, Temps])
def test_an_id_that_left_while_its_record_was_merged_is_retired_after_the_unmerge(kind):
    feed(kind, *staff(1, 2))
    done = merge(*Employee.objects.order_by("name"))
    assert feed(kind, *staff(2), snapshot=True).retired == 0
    before = Binding.objects.count()
    assert (feed(kind, *staff(2), snapshot=True).retired, Binding.objects.count()) == (0, before)
    merging.unmerge(done)
    assert [feed(kind, *staff(2), snapshot=True).retired for _ in range(2)] == [1, 0]
    assert active() == ["M2"]


@pytest.mark.parametrize("is_left", [False, True])
def test_a_record_that_an_unmerge_brings_back_gets_what_it_has_missed(is_left):
    feed(Payroll, *staff(1, 2, 3))
    done = merge(*Employee.objects.order_by("name")[:2])
    rows = staff(3) if is_left else [*staff(1, 3), "2,m2@x.example,M2,555"]
    feed(Payroll, *rows, snapshot=True)
    merging.unmerge(done)
    feed(Payroll, *rows, snapshot=True)
    back = Employee.objects.get(name="M2")
    assert (back.active, back.phone) == ((False, "") if is_left else (True, "555"))


@pytest.mark.parametrize(("meanwhile", "phone"), [(["2,m2@x.example,M2,busy"], "busy"), ([], "off")])
def test_a_restored_record_gets_what_another_feed_has_said_meanwhile(meanwhile, phone):
    high = resource("High", Employee, "email", importer.Feed("hr", id="no", rank=2, retire={"phone": "gone"}))
    low = resource("Low", Employee, "email phone", importer.Feed("dir", id="no", retire={"phone": "off"}))
    feed(low, *staff(1), "2,m2@x.example,M2,on")
    for numbers in [(1, 2), (1,)]:
        feed(high, *staff(*numbers), snapshot=True)
    feed(low, *staff(1), *meanwhile, snapshot=True)
    assert Employee.objects.get(email="m2@x.example").phone == "gone"
    feed(high, *staff(1, 2), snapshot=True)
    assert Employee.objects.get(email="m2@x.example").phone == phone


def test_a_refused_snapshot_says_what_is_wrong_with_the_row():
    with pytest.raises(Refused, match=r"row 3: its id cannot be read \(too many cells"):
        feed(Payroll, *staff(1), "2,b@x.example,B,1,surplus", snapshot=True)

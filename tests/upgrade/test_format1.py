"""What commit 9732448 stored can be read and taken further. ``fill.py`` tells the story behind each name."""

import io
import json
from contextlib import suppress
from pathlib import Path

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.urls import reverse
from django.utils import timezone
from django_tasks_db.models import DBTaskResult

from importer import import_file, runs
from importer.crm.models import Company, Contact, Product
from importer.models import Run
from importer.provenance import provenance
from importer.pruning import prune_imports
from importer.undo import obstacle, undo_import
from linking import Refused, merging, review, suggestions
from tests.importer.admin.clerk import Clerk, downloaded, url
from tests.imports import crm_state, csv_file, index_is_right, load, outcomes, stored
from tests.tenantapp.models import Lead, Order

pytestmark = pytest.mark.usefixtures("format1")

MADE = json.loads(Path(__file__).with_name("format1.json").read_text())
QUESTIONS, MERGES, RECORDS = MADE["questions"], MADE["merges"], MADE["records"]


def run_of(name):
    return Run.objects.get(pk=MADE["runs"][name])


def rerun(name):
    file = MADE["files"][name]
    return import_file(file["resource"], csv_file(file["lines"], f"{name}.csv"), **file["options"])


def command(*words):
    out = io.StringIO()
    with suppress(SystemExit):  # status 3: something is left for a person
        call_command(*map(str, words), "--json", stdout=out)
    return json.loads(out.getvalue())


def asked():
    return set(review.open_questions().values_list("pk", flat=True))


def answer(name, action, **choice):
    return review.answer(QUESTIONS[name], action, by="mei", **choice)


def contact(email):
    return Contact.objects.get(email=email)


def products(prefix, field="qty"):
    return sorted(Product.objects.filter(sku__startswith=f"{prefix}-").values_list(field, flat=True))


def staff_of(name):
    staff = Contact.objects.filter(email__endswith=f"@{name}.example").order_by("email")
    return list(staff.values_list("company__name", flat=True))


def changes_nothing(name):
    before = crm_state(), asked()
    run = rerun(name)
    return (run.created, run.updated, run.held) == (0, 0, 0) and (crm_state(), asked()) == before


class TestReading:
    def test_the_index_is_right(self):
        assert index_is_right()

    def test_runs_keep_their_states_and_counts(self):
        assert {name: run_of(name).state for name in MADE["runs"]} == MADE["states"]
        assert {name: run_of(name).counts for name in MADE["runs"]} == MADE["counts"]

    def test_every_run_has_its_page(self, clerk):
        for name in set(MADE["runs"]) - {"dry run"}:  # a preview outside the admin has none
            assert clerk.open(url("change", run_of(name))).page.status_code == 200, name
        assert "created.csv" in clerk.open(reverse("admin:importer_run_changelist"), q="created").text

    @pytest.mark.parametrize(
        ("name", "words"),
        [
            ("created", "no address"),
            ("policy", "POL-1"),
            ("rolled back", "Nothing was stored"),
            ("undone but kept", "points at it"),
            ("preview", "Not a number"),
            ("refused", "date order"),
            ("failed", "The disk is full."),
            ("stalled", "Stalled"),
        ],
    )
    def test_a_report_still_says_what_happened(self, clerk, name, words):
        assert words in clerk.open(url("change", run_of(name))).text

    def test_rejected_rows_can_be_downloaded(self, clerk):
        assert "no address,Cy" in downloaded(clerk.client.get(url("rejects", run_of("created"))))

    def test_questions_are_listed_with_their_rows(self):
        listed = {one["id"]: (one["kind"], one["rows"]) for one in command("review", "list")}
        wanted = {
            "several": ("ambiguous", 2),
            "contested": ("ambiguous", 1),
            "overwrite": ("ambiguous", 1),
            "hidden": ("ambiguous", 1),
            "pruned held": ("ambiguous", 1),
            "missing": ("missing", 1),
            "conflict": ("conflict", 2),
        }
        assert {name: listed[QUESTIONS[name]] for name in wanted} == wanted
        assert len(listed) == 15

    def test_every_review_page_opens(self, clerk):
        pages = [reverse("admin:linking_question_change", args=[pk]) for pk in asked()]
        pages += [reverse("admin:linking_merge_change", args=[pk]) for pk in MERGES.values()]
        lists = ("question", "answer", "merge", "storedsuggestion")
        pages += [reverse(f"admin:linking_{name}_changelist") for name in lists]
        for page in pages:
            assert clerk.open(page).page.status_code == 200, page

    def test_a_failed_background_answer_says_why(self, clerk):
        page = reverse("admin:linking_question_change", args=[QUESTIONS["answer failed"]])
        assert "Take qty from one of" in clerk.open(page).text

    def test_answers_are_remembered(self):
        standing = {one["question"] for one in command("review", "answers")}
        names = ("record", "create", "discard", "take", "separate", "own record", "found", "pruned answer")
        assert standing >= {QUESTIONS[name] for name in names}
        assert QUESTIONS["withdrawn"] not in standing

    def test_values_keep_their_origins(self):
        def origin(record, field):
            [found] = [one for one in provenance(type(record), record.pk) if one.field == field]
            return found.kind, found.run, found.file, found.row

        di = contact("di@home.example")
        assert origin(di, "city") == origin(di.company, "name")
        assert origin(di, "city") == ("import", MADE["runs"]["updated"], "updated.csv", 2)
        assert origin(Company.objects.get(name="Standing 1"), "phone")[0] == "merge"
        assert origin(contact("pia@pruned.example"), "city")[0] == "unknown"

    def test_a_dismissed_pair_stays_dismissed(self):
        pair = {RECORDS["Dismissed a"], RECORDS["Dismissed b"]}

        def is_suggested():
            return any(set(one["records"]) == pair for one in command("find_duplicates", "crm.Company"))

        assert not is_suggested()
        suggestions.withdraw_dismissal(Company, *pair)
        assert is_suggested()


class TestReruns:
    @pytest.mark.parametrize(
        "name",
        [
            *("pruned", "pruned answer", "pruned merge", "created", "updated", "filled", "keyless"),
            *("renamed", "parents", "policy", "import_data", "mapped", "scoped done"),
            *("record", "create", "discard", "take", "separate", "discarded conflict"),
            *("own record", "own create", "found", "settled"),
            *("standing", "standing staff", "chained", "chained staff", "unmerged", "unmerged staff"),
        ],
    )
    def test_a_finished_file_creates_changes_and_asks_nothing(self, name):
        assert changes_nothing(name)

    @pytest.mark.parametrize("name", ["several", "contested", "overwrite", "missing", "conflict", "scoped"])
    def test_an_open_question_is_not_asked_twice(self, name):
        before = asked(), review.count_rows(review.open_questions())
        assert rerun(name).held == MADE["counts"][name]["held"]
        assert (asked(), review.count_rows(review.open_questions())) == before

    def test_new_rows_follow_old_answers_renames_and_merges(self):
        names = ("Record", "Ancient", "Founded", "Old Name", "Standing 2", "Chained 3", "Elder Inc")
        run = load("contacts", "email,company", *(f"{n}@new.example,{name}" for n, name in enumerate(names)))
        assert outcomes(run) == {"created": 7}
        assert staff_of("new") == [
            "Record",
            "Ancient",
            "Found",
            "New Name",
            "Standing 1",
            "Chained 1",
            "Elder",
        ]
        assert contact("0@new.example").company_id == RECORDS["Record Oslo"]

    def test_a_withdrawn_answer_is_not_followed(self):
        review.withdraw(QUESTIONS["record"])
        run = load("contacts", "email,company", "a@new.example,Withdrawn", "b@new.example,Record")
        assert outcomes(run) == {"held": 2}

    def test_a_mapping_is_offered_again(self, clerk):
        assert clerk.upload(Product, "Menge,Artikel", "5,MAP-2").mapping == ["qty", "sku"]


class TestAnswering:
    def test_rows_that_two_runs_hold_are_stored_once(self):
        command("review", "answer", QUESTIONS["several"], "--record", RECORDS["Several Oslo"])
        assert Company.objects.get(pk=RECORDS["Several Oslo"]).contacts.count() == 2
        assert outcomes(run_of("several")) == {"created": 2}
        assert outcomes(run_of("several again")) == {"unchanged": 2}
        assert changes_nothing("several")

    def test_contested(self):
        answer("contested", "record", record=RECORDS["Contested"])
        for question in review.open_questions().filter(reason="contested"):
            review.answer(question.pk, "create")
        sites = [contact(f"{n}@con.example").company.website for n in "ab"]
        assert sites == ["con-a.example", "con-b.example"]
        assert changes_nothing("contested")

    @pytest.mark.parametrize(
        ("action", "cities"), [("record", ["Oslo"]), ("create", ["Ipoh", "Oslo"]), ("discard", ["Ipoh"])]
    )
    def test_overwrite(self, action, cities):
        answer("overwrite", action, **({"record": RECORDS["Weak"]} if action == "record" else {}))
        assert sorted(Company.objects.filter(name="Weak").values_list("city", flat=True)) == cities
        assert changes_nothing("overwrite")

    def test_hidden_keeps_the_limits_of_its_uploader(self):
        answer("hidden", "create")
        assert stored(Lead, "owner") == ["another", "rep"]

    def test_missing(self):
        answer("missing", "create")
        assert staff_of("missing") == ["Missing"]
        assert changes_nothing("missing")

    def test_a_missing_record_that_arrives_releases_its_row(self):
        load("companies", "name", "Missing")
        assert staff_of("missing") == ["Missing"]

    @pytest.mark.parametrize(
        ("action", "takes", "wanted"),
        [("take", {"qty": "3"}, [2]), ("separate", {}, [1, 2]), ("discard", {}, [])],
    )
    def test_conflict(self, action, takes, wanted):
        answer("conflict", action, takes=takes)
        assert products("CON") == wanted
        assert changes_nothing("conflict")

    def test_rows_with_a_second_question(self):
        before = asked()
        answer("two questions", "take", takes={"city": "3"})
        [question] = asked() - before
        review.answer(question, "record", record=RECORDS["Twice Ipoh"])
        found = contact("tw@twice.example")
        assert (found.city, found.company_id) == ("Oslo", RECORDS["Twice Ipoh"])

    def test_a_late_row_leaves_what_was_set_meanwhile(self):
        answer("late", "record", record=RECORDS["Late Ipoh"])
        found = [contact(f"{name}@late.example") for name in ("ed", "su")]
        assert [(one.first_name, one.city) for one in found] == [("Ed", "Edited"), ("Su", "Newer")]

    def test_a_link_that_another_row_settled_still_leads_there(self):
        answer("tied", "create")
        assert staff_of("tied") == ["Tied Corp", "Tied Corp"]

    def test_a_scoped_row_stays_in_its_scope(self):
        answer("scoped", "record", record=RECORDS["Lee North"])
        assert Order.objects.get(shop=RECORDS["North"]).customer_id == RECORDS["Lee North"]

    def test_a_pruned_run_still_has_its_held_row(self):
        answer("pruned held", "create")
        assert staff_of("patient") == ["Patient"]

    def test_in_the_admin(self, clerk):
        page = reverse("admin:linking_question_answer", args=[QUESTIONS["uploaded"]])
        clerk.post(page, record=RECORDS["Uploaded Oslo"])
        assert contact("up@uploaded.example").company_id == RECORDS["Uploaded Oslo"]

    def test_a_merge_settles_an_old_question(self):
        ipoh, oslo = RECORDS["Several Ipoh"], RECORDS["Several Oslo"]
        merging.merge(Company, ipoh, [oslo], takes={"city": ipoh})
        assert staff_of("several") == ["Several", "Several"]


class TestResuming:
    @pytest.mark.parametrize("name", ["stopped", "failed", "stalled"])
    def test_a_half_done_run_finishes(self, name):
        assert runs.requeue(run_of(name))
        assert runs.execute(run_of(name))
        assert (run_of(name).state, outcomes(run_of(name))) == ("done", {"created": 6})
        assert products(name.upper()) == [1, 2, 3, 4, 5, 6]
        undo_import(run_of(name))
        assert products(name.upper()) == []

    def test_in_the_admin(self, clerk):
        assert outcomes(clerk.do("resume", run_of("stopped")).run) == {"created": 6}

    def test_a_draft_is_previewed_and_confirmed(self, clerk):
        clerk.open(url("change", run_of("draft"))).preview().confirm()
        assert products("DRAFT") == [1, 2, 3, 4, 5, 6]

    def test_a_preview_is_confirmed(self, clerk):
        run = clerk.open(url("change", run_of("preview"))).confirm().run
        assert outcomes(run) == {"created": 5, "updated": 1, "rejected": 1}

    def test_a_refused_file_gets_its_option(self, clerk):
        clerk.open(url("change", run_of("refused"))).preview(date_order="dmy").confirm()
        assert [day.month for day in products("REFUSED", "available_on")] == [2]

    def test_runs_that_were_waiting_for_a_worker_are_done(self):
        for one in DBTaskResult.objects.filter(task_path="importer.tasks.work"):
            one.task.call(*one.args_kwargs["args"])
        assert (products("QUEUED"), run_of("unread").state) == ([1, 2, 3, 4, 5, 6], "draft")

    def test_an_undo_that_was_waiting_can_be_asked_for_again(self, clerk):
        assert "Ask again" in clerk.open(url("change", run_of("undo queued"))).text
        clerk.do("undo")
        assert products("DOOMED") == []

    def test_an_answer_that_was_waiting_can_be_given_again(self, clerk):
        question = QUESTIONS["answer queued"]
        assert "Ask again" in clerk.open(reverse("admin:linking_question_change", args=[question])).text
        clerk.post(reverse("admin:linking_question_answer", args=[question]), action="separate")
        assert products("WAIT") == [1, 2]

    def test_an_uploader_still_sees_their_run(self):
        clerk = Clerk(User.objects.get(username="rep"))
        assert clerk.open(url("change", run_of("hidden"))).page.status_code == 200


class TestUndoing:
    def test_created_records_go(self):
        undone = command("undo_import", MADE["runs"]["created"])
        assert undone["deleted"] == {"crm.Contact": 2, "crm.Company": 1, "crm.Tag": 2}
        assert (undone["kept"], staff_of("first")) == ([], [])

    def test_fields_links_and_members_come_back(self):
        undo_import(run_of("updated"))
        di = contact("di@home.example")
        assert (di.first_name, di.city, di.company.name) == ("", "Ipoh", "Home")
        assert [tag.name for tag in di.tags.all()] == ["old"]
        assert not Company.objects.filter(name="Away").exists()

    def test_a_blank_that_a_link_filled_is_blank_again(self):
        undo_import(run_of("filled"))
        assert Company.objects.get(name="Blank").website == ""

    def test_keyless_rows_can_be_imported_anew(self):
        undo_import(run_of("keyless"))
        assert outcomes(rerun("keyless")) == {"created": 2}

    def test_a_rename_is_taken_back(self):
        undo_import(run_of("renamed"))
        assert Company.objects.get(website="renamed.example").name == "Old Name"

    @pytest.mark.parametrize(
        ("name", "prefix"),
        [("import_data", "DATA"), ("separate", "SEP"), ("take", "TAKE"), ("stalled", "STALLED")],
    )
    def test_products_go(self, name, prefix):
        assert products(prefix, "sku")
        undo_import(run_of(name))
        assert not products(prefix, "sku")

    def test_a_question_goes_with_the_last_run_that_holds_its_rows(self):
        undo_import(run_of("several"))
        assert QUESTIONS["several"] in asked()
        undo_import(run_of("several again"))
        assert QUESTIONS["several"] not in asked()

    def test_what_an_old_undo_kept_goes_in_the_end(self):
        undo_import(run_of("keeper"))
        with suppress(Refused):  # nothing may be left to retry
            undo_import(run_of("undone but kept"), again=True)
        assert not Company.objects.filter(name="Kept").exists()

    def test_in_the_admin(self, clerk):
        clerk.do("undo", run_of("mapped"))
        assert (products("MAP"), run_of("mapped").state) == ([], "undone")

    @pytest.mark.parametrize("name", ["pruned", "undone", "rolled back", "dry run"])
    def test_some_runs_are_final(self, name):
        assert obstacle(run_of(name))
        with pytest.raises(Refused):
            undo_import(run_of(name))

    def test_pruning_spares_what_is_unfinished(self):
        pruned = prune_imports(timezone.now())
        assert set(pruned.unfinished) == {MADE["runs"][n] for n in ("stopped", "failed", "stalled", "queued")}
        assert obstacle(run_of("created"))
        assert changes_nothing("keyless")
        answer("several", "create")
        assert staff_of("several") == ["Several", "Several"]


class TestUnmerging:
    def test_a_loser_comes_back_with_its_rows(self):
        command("unmerge", MERGES["standing"])
        assert staff_of("standing") == ["Standing 1", "Standing 2", "Standing 3"]
        assert [contact(f"p{n}@standing.example").company.phone for n in (1, 2)] == ["", "555-0102"]
        assert changes_nothing("standing")

    def test_a_chain_is_taken_back_newest_first(self):
        report = merging.unmerge(MERGES["chained first"])
        assert list(report.merges) == [MERGES["chained second"], MERGES["chained first"]]
        assert staff_of("chained") == ["Chained 1", "Chained 2", "Chained 3"]

    def test_folded_and_moved_members_come_back(self):
        merging.unmerge(MERGES["to-many"])
        tags = [sorted(tag.name for tag in contact(f"{n}@twins.example").tags.all()) for n in "ab"]
        assert tags == [["both"], ["both", "one"]]

    def test_a_new_merge_on_top_goes_first(self):
        one, three = (Company.objects.get(name=f"Standing {n}").pk for n in (1, 3))
        merging.merge(Company, three, [one], takes=dict.fromkeys(("name", "website", "city"), three))
        merging.unmerge(MERGES["standing"])
        assert staff_of("standing") == ["Standing 1", "Standing 2", "Standing 3"]

    def test_the_imports_before_it_can_then_be_undone(self):
        merging.unmerge(MERGES["chained first"])
        for name in ("chained staff", "chained"):
            assert not undo_import(run_of(name)).kept
        assert not Company.objects.filter(name__startswith="Chained").exists()

    @pytest.mark.parametrize("name", ["pruned", "undone"])
    def test_some_merges_are_final(self, name):
        with pytest.raises(CommandError):
            command("unmerge", MERGES[name])

"""Which runs can be undone, what becomes of their held rows, and the command."""

import gc
import tracemalloc
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from importer.crm.models import Company, Contact
from importer.models import Checkpoint, HeldRow, Note, Run
from importer.runs import requeue
from importer.signals import undone
from importer.undo import undo_import
from linking import review
from linking.errors import Refused
from tests.factories import CompanyFactory, ContactFactory, TagFactory
from tests.importer.undo.support import answer, command, undo
from tests.imports import crm_state, link, load, outcomes, stored


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"state": "running", "heartbeat_at": timezone.now() + timedelta(days=1)}, "still running"),
        ({"state": "undone", "undone_at": timezone.now()}, "undone already"),
        ({"pruned_at": timezone.now()}, "pruned"),
        ({"options": {"dry_run": True}}, "only a preview"),
        ({"state": "draft"}, "only a draft"),
        ({"state": "failed", "rolled_back": True}, "rolled back"),
    ],
)
@pytest.mark.parametrize("again", [False, True])
def test_refusals_change_nothing(state, message, again):
    run = link("Acme/")
    Run.objects.update(**state)
    before = crm_state()
    with pytest.raises(Refused, match=message):
        undo(run, again=again)
    assert crm_state() == before


@pytest.mark.parametrize("state", ["failed", "stopped", "queued", "running"])
def test_a_run_that_ended_halfway_is_undone_and_never_resumes(settings, state):
    settings.IMPORTER_CHUNK_SIZE = 1

    def fail(stage, share):
        if stage == "writing" and share:
            raise Refused("The disk is full.")

    with pytest.raises(Refused):
        link("Acme/", "Brio/", progress=fail)
    Run.objects.update(state=state, heartbeat_at=timezone.now() - timedelta(hours=1))
    run = Run.objects.get()
    assert undo_import(run).deleted == {"crm.Contact": 1, "crm.Company": 1}
    assert (Checkpoint.objects.count(), requeue(run)) == (0, False)


def test_its_held_rows_are_discarded_and_other_runs_keep_theirs():
    CompanyFactory.create_batch(2, name="Acme")
    first, second = link("Acme/"), link("Acme/")
    assert undo_import(first).held == 1
    assert (stored(HeldRow, "run"), review.open_questions().count()) == ([second.pk], 1)
    undo(second)
    assert review.open_questions().count() == 0


def test_released_rows_and_the_record_that_an_answer_created_go_with_their_run():
    CompanyFactory.create_batch(2, name="Acme")
    before, run = crm_state(), link("Acme/")
    answer("create")
    assert (undo(run), crm_state(), review.standing_answers().count()) == ([], before, 0)
    assert outcomes(link("Acme/")) == {"held": 1}


def test_an_answer_that_names_a_stored_record_is_still_remembered():
    acme, _ = CompanyFactory.create_batch(2, name="Acme")
    run = link("Acme/")
    answer("record", acme)
    undo(run)
    assert (outcomes(link("Acme/")), stored(Contact, "company")) == ({"created": 1}, [acme.pk])


def test_it_settles_the_questions_that_its_records_caused():
    acme = CompanyFactory(name="Acme", website="a.example")
    run = load("companies", "name,website", "Acme,b.example")
    assert outcomes(link("Acme/")) == {"held": 1}
    undo(run)
    assert stored(Contact, "company") == [acme.pk]


@pytest.mark.parametrize("held_first", [True, False])
def test_an_undone_run_no_longer_stands_in_the_way_of_a_held_row(held_first):
    acme, _ = CompanyFactory.create_batch(2, name="Acme")
    ContactFactory(email="a@x.example", city="Oslo")
    files = [("email,city,company", "a@x.example,Lima,Acme"), ("email,city", "a@x.example,Rome")]
    runs = [load("contacts", *file) for file in (files if held_first else files[::-1])]
    undo(runs[held_first])
    assert answer("record", acme).kept == []
    assert stored(Contact, "city") == ["Lima"]


def test_an_edit_counts_even_if_a_released_row_has_covered_it():
    tag, _ = TagFactory.create_batch(2, name="vip")
    rows = "a@x.example,Acme,acme.example,", "b@x.example,Acme,acme.example,vip"
    run = load("contacts", "email,company,company_domain,tags", *rows)
    Company.objects.update(website="")
    answer("record", tag)
    assert undo(run) == ["Company: website was edited since the import"]


def test_queries_do_not_grow_with_the_rows():
    def queries(count):
        rows = [f"{count}.{n}@x.example,{{0}},{{0}} {count} {n},{{0}} {count} {n}" for n in range(count)]
        load("contacts", "email,city,company,tags", *(row.format("old") for row in rows[::2]))
        run = load("contacts", "email,city,company,tags", *(row.format("new") for row in rows))
        with CaptureQueriesContext(connection) as captured:
            assert undo_import(run).deleted["crm.Company"] == count
        return len(captured)

    assert queries(4) == queries(300)


def test_the_journal_is_not_held_in_memory(monkeypatch):
    def peak(count):
        rows = [f"{count}.{n}@x.example,{{0}},{{0}} {count} {n // 20},{{0}} {count}" for n in range(count)]
        load("contacts", "email,city,company,tags", *(row.format("old") for row in rows[::2]))
        run = load("contacts", "email,city,company,tags", *(row.format("new") for row in rows))
        gc.collect()  # or the earlier tests decide when the next collection comes
        tracemalloc.start()
        try:
            assert undo_import(run).restored == {"crm.Contact": count // 2}
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.setattr("linking.history.reverting.BATCH", 100)
    monkeypatch.setattr("linking.history.journal.PAGE", 100)
    peak(2)  # loads the modules
    few, many = peak(200), peak(1200)
    assert many - few < 1000 * 1200  # bytes: a whole journal takes 3,000 a row, the index's own batch 500


def test_the_command():
    run = link("Acme/", "Tern/")
    Contact.objects.filter(company__name="Acme").update(city="Oslo")
    before = crm_state()
    status, planned = command("undo_import", run.pk, "--dry-run", "--json")
    assert (status, planned["deleted"], crm_state()) == (3, {"crm.Contact": 1, "crm.Company": 1}, before)
    assert not run.notes.exists()
    status, text = command("undo_import", run.pk)
    assert (status, len(planned["kept"])) == (3, 2)
    assert all(kept["message"] in text for kept in planned["kept"])
    Contact.objects.update(city="")
    assert command("undo_import", run.pk, "--again")[0] == 0
    with pytest.raises(CommandError, match="There is no run 0"):
        command("undo_import", 0)


@pytest.mark.parametrize("order", [1, -1])
def test_runs_are_undone_in_any_order_and_each_undo_is_announced(django_capture_on_commit_callbacks, order):
    link("Acme/")
    before, heard = crm_state(), []
    runs = [link(f"{name}/") for name in ("Brio", "Tern")][::order]

    def listen(run, kept, **_):
        heard.append((run.pk, len(kept)))

    undone.connect(listen)
    with django_capture_on_commit_callbacks(execute=True):
        undo_import(runs[0], dry_run=True)
        texts = [command("undo_import", run.pk)[1] for run in runs]
    undone.disconnect(listen)
    assert (crm_state(), Note.objects.count()) == (before, 0)
    assert (f"kept of run {runs[0].pk}." in texts[1]) == (order == 1)
    finished = [(run.pk, 0) for run in runs]
    assert sorted(heard) == sorted(finished + [(runs[0].pk, 1)] * (order == 1))

"""Waiting, cancelling, stalling and resuming; where uploads are kept; what a request costs."""

import os
from datetime import timedelta

import pytest
from django.core.files.base import ContentFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django_tasks_db.models import DBTaskResult

from importer import tasks
from importer.crm.models import Contact, Product
from importer.models import Run, Source
from importer.models.uploads import PART, DatabaseStorage, UploadPart, upload_storage
from importer.runs import inputs
from linking.errors import Busy
from linking.tasks import MOST_REVIVALS
from tests.importer.admin.clerk import url
from tests.imports import load, outcomes, stored

HOSTILE = "<img src=x onerror=alert(1)>\"'{{ 7|add:7 }}"


@pytest.fixture
def queued(clerk):
    clerk.upload(Product, "sku", "A").preview().works = False
    run = clerk.confirm().run
    clerk.works = True
    return run


@pytest.fixture
def queue(settings):
    return lambda: setattr(settings, "TASKS", {"default": {"BACKEND": "django_tasks_db.DatabaseBackend"}})


def silent_for(run, seconds):
    Run.objects.filter(pk=run.pk).update(
        state="running", heartbeat_at=timezone.now() - timedelta(seconds=seconds)
    )


def test_a_run_that_no_worker_has_taken_says_so_and_can_be_cancelled_and_resumed(clerk, queued):
    assert "No worker has taken this yet" in clerk.text
    assert "was cancelled. Nothing was stored." in clerk.do("cancel").text
    assert "You have cancelled it. Nothing was stored." in clerk.text
    tasks.work.call(queued.pk)
    assert not Product.objects.exists()
    assert outcomes(clerk.do("resume").run) == {"created": 1}
    assert [text.split()[0] for _, text in clerk.page.context["history"]] == [
        "Confirmed",
        "Cancelled",
        "Resumed",
    ]


def test_only_a_silent_run_is_stalled_and_resumes(clerk, queued):
    silent_for(queued, 0)
    assert "cannot be resumed" in clerk.do("resume").text
    silent_for(queued, 600)
    assert clerk.open("/admin/").follow("1 Stalled run").listed == [queued]
    assert "has stalled" in clerk.open(url("change", queued)).text
    assert outcomes(clerk.do("resume").run) == {"created": 1}


def test_a_commands_run_has_no_file_to_resume_from(clerk):
    run = load("products", "sku", "A")
    silent_for(run, 600)
    assert "run the same command again" in clerk.open(url("change", run)).text
    assert "cannot be resumed" in clerk.do("resume").text


def test_the_watch_waits_for_a_live_run_and_revives_a_dead_one(queued, queue):
    queue()
    silent_for(queued, 0)
    tasks.work.call(queued.pk, 0)
    assert (DBTaskResult.objects.count(), Product.objects.count()) == (1, 0)
    silent_for(queued, 600)
    tasks.work.call(queued.pk, MOST_REVIVALS)
    assert (DBTaskResult.objects.count(), Product.objects.count()) == (1, 1)  # and no further watch


def test_tasks_are_queued_on_commit(clerk, queue):
    queue()
    clerk.works = False
    clerk.upload(Product, "sku", "A")
    assert not DBTaskResult.objects.exists()
    clerk.works = True
    clerk.upload(Product, "sku", "A")
    assert DBTaskResult.objects.count() == 1


def test_it_works_with_atomic_requests_and_no_worker(transactional_db, clerk, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    assert outcomes(clerk.load(Product, "sku", "A")) == {"created": 1}
    assert "was undone" in clerk.do("undo").text


def test_no_request_opens_the_file(clerk, queue, monkeypatch):
    def then_work():
        monkeypatch.undo()
        tasks.work.call(clerk.run.pk)
        monkeypatch.delattr(inputs, "open_table")
        return clerk.open(url("change", clerk.run))

    queue()
    monkeypatch.delattr(inputs, "open_table")
    clerk.upload(Product, "sku", "A")
    then_work().preview()
    then_work().confirm()
    assert not Product.objects.exists()
    assert "Being undone" in then_work().do("undo").text
    assert Product.objects.exists()


def test_an_undo_that_fails_says_why_and_can_be_tried_again(clerk, monkeypatch):
    def busy(*_, **__):
        raise Busy("Another import has the lock.")

    clerk.load(Product, "sku", "A")
    monkeypatch.setattr(tasks.undo, "undo_import", busy)
    assert "changed nothing. Another import has the lock." in clerk.do("undo").text
    monkeypatch.undo()
    assert "failed" not in clerk.do("undo").text
    assert not Product.objects.exists()


def test_by_default_uploads_stay_out_of_the_media_folder(clerk, settings, tmp_path, monkeypatch):
    del settings.IMPORTER_STORAGE
    settings.MEDIA_ROOT = tmp_path
    monkeypatch.setattr(Source._meta.get_field("upload"), "storage", upload_storage())
    assert outcomes(clerk.load(Product, "sku", "A")) == {"created": 1}
    assert UploadPart.objects.exists()
    assert not list(tmp_path.iterdir())


def test_the_database_storage_gives_back_every_byte(db):
    storage, content = DatabaseStorage(), os.urandom(2 * PART + 1)
    name = storage.save("imports/a", ContentFile(content))
    with storage.open(name) as file:
        assert file.read() == content
    assert storage.size(name) == len(content)
    storage.delete(name)
    with pytest.raises(FileNotFoundError):
        storage.open(name)


def pages_of(clerk, rows, name="rows.csv"):
    """Every page of an import that has something on each tab."""
    run = clerk.upload(Contact, *rows, name=name).run
    yield url("columns", run)
    clerk.open(url("columns", run)).preview()
    # Only the longer file has look-alikes.
    tabs = [tab.name for tab in clerk.page.context["tabs"] if tab.name != "resembling"]
    assert tabs == ["link-company", "rejected", "held", "update", "create", "repeat"]
    yield from (f"{url('change', run)}?show={tab}" for tab in tabs)
    run = clerk.open(url("change", run)).confirm().run
    yield from (f"{url('change', run)}?show={tab}" for tab in ("update", "create", "create-company"))
    yield from (url(page, run) for page in ("change", "progress", "rejects", "undo"))
    yield from (
        "/admin/",
        "/admin/importer/run/",
        f"/admin/crm/contact/?imported={run.pk}-created",
    )
    yield f"/admin/crm/contact/{Contact.objects.exclude(company=None).latest('pk').pk}/change/"


def messy(count, word):
    rows = ["email,city,company"]
    load("contacts", "email", *(f"old{count}.{n}@mail.example" for n in range(count)))
    for n in range(count):
        new, old, twice = (f"{kind}{count}.{n}@mail.example" for kind in ("new", "old", "twice"))
        rows += [
            f"{new},{word},{word}{n}",
            f"{old},{word},",
            f"{twice},{word},",
            f"{twice},Ipoh,",
            f"{word}{n},,",
        ]
    return rows


def test_no_page_makes_more_queries_for_more_rows(clerk):
    def queries(path):
        clerk.client.get(path).getvalue()  # fills the caches of the process
        with CaptureQueriesContext(connection) as made:
            page = clerk.client.get(path)
            page.getvalue()
        assert page.status_code == 200
        return len(made)

    few, many = ([queries(path) for path in pages_of(clerk, messy(count, f"w{count}"))] for count in (2, 60))
    assert many == few
    assert max(many) < 40


def test_notes_are_paged(clerk):
    clerk.upload(Contact, "email", *(f"bad{n}" for n in range(120))).preview()
    assert "1–50 of 120" in clerk.text
    assert [note["number"] for note in clerk.open(url("change", clerk.run), p=3).page.context["notes"]] == [
        *range(102, 122)
    ]
    assert "1–50" in clerk.open(url("change", clerk.run), p="x", show="\0").text


def test_a_files_text_and_name_are_only_ever_text(clerk):
    cell = HOSTILE.replace('"', "")
    header, *rows = messy(2, cell)
    rows = [f"{header},{cell}", *(f"{row},{cell}" for row in rows)]
    for path in pages_of(clerk, rows, name=f"{HOSTILE}.csv"):
        page = clerk.client.get(path)
        body = page.getvalue().decode()
        assert "img" not in str(page.headers)
        if page["Content-Type"].startswith("text/html"):
            assert "<img src=x" not in body
            assert "&lt;img src=x" in body
    assert cell in stored(Contact, "city")


def test_nul_and_formulas_do_no_harm(clerk):
    run = clerk.load(Contact, "email,city,no\0te", "=cmd(),a\0b,c\0")
    assert outcomes(run) == {"rejected": 1}
    assert b"\n'=cmd()" in clerk.client.get(url("rejects", run)).getvalue()


def test_the_percentage_keeps_step_with_the_count(clerk, settings):
    settings.IMPORTER_CHUNK_SIZE, seen = 10, []

    def look(stage, share):
        status = clerk.client.get(url("progress", Run.objects.get())).json()
        seen.extend([(status["percent"], status["counts"])] if status["counts"] else [])

    load("products", "sku", *(f"P{n}" for n in range(40)), progress=look)
    assert seen == [(25 * n, f"{10 * n} created") for n in (1, 2, 3, 4)]

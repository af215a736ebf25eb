from datetime import timedelta

import pytest
from django.core.files.base import ContentFile
from django.core.management import CommandError
from django.utils import timezone

from importer import tasks
from importer.crm.models import Company, Contact
from importer.models import Checkpoint, HeldRow, Note, Run, Source
from importer.pruning import prune_imports
from linking import merging, review
from linking.errors import Refused
from linking.models import Answer, BackgroundJob, Change, JournalPage, Question
from linking.review import wording
from tests.factories import CompanyFactory
from tests.importer.undo.support import answer, command, merge, undo
from tests.imports import crm_state, link, load, outcomes, stored


def upload(run):
    source = run.sources.get()
    source.upload.save("rows.csv", ContentFile(b"email\n"))
    return lambda: source.upload.storage.exists(source.upload.name)


def prune():
    return prune_imports(timezone.now() + timedelta(seconds=1))


def test_old_things_go_and_young_ones_stay():
    rows = ("contacts", "email,first_name", "broken,Al", ",Bo")
    old, preview = load(*rows), load(*rows, dry_run=True)
    files = [upload(old), upload(preview)]
    merged = merge(*CompanyFactory.create_batch(2))
    line = timezone.now()
    Run.objects.update(created_at=old.created_at, finished_at=old.created_at, heartbeat_at=None)
    young = load("contacts", "email", "broken", "a@x.example")
    files.append(upload(young))
    before, planned = crm_state(), prune_imports(line, dry_run=True)
    assert (Run.objects.filter(pruned_at=None).count(), all(exists() for exists in files)) == (3, True)
    assert prune_imports(line) == planned
    assert (planned.uploads, planned.journals, planned.previews, planned.snapshots) == (2, 1, 1, 1)
    assert [exists() for exists in files] == [False, False, True]
    assert (stored(Note, "run"), stored(JournalPage, "cause")) == ([young.pk], [young.cause])
    assert (stored(Run, "pk"), crm_state()) == ([old.pk, young.pk], before)
    for take_back in (lambda: undo(old), lambda: merging.unmerge(merged)):
        with pytest.raises(Refused, match="pruned"):
            take_back()
    assert not any(vars(prune_imports(line)).values())


def test_a_stored_undo_check_goes_with_its_run():
    old = load("contacts", "email", "a@x.example")
    line = timezone.now()
    Run.objects.update(created_at=old.created_at, finished_at=old.created_at, heartbeat_at=None)
    young = load("contacts", "email", "b@x.example")
    Contact.objects.update(city="Oslo")
    for run in (old, young):
        tasks.enqueue_rehearsal(run)
        tasks.check_undo.call(BackgroundJob.objects.get(subject=run.pk).pk)
    prune_imports(line, dry_run=True)
    assert [result["count"] for result in stored(BackgroundJob, "result")] == [1, 1]
    prune_imports(line)
    assert stored(BackgroundJob, "subject") == [str(young.pk)]


def test_fingerprints_and_aliases_outlive_it():
    load("contacts", "first_name", "Al")
    merge(CompanyFactory(name="Acme"), CompanyFactory(name="Acme Ltd"))
    prune()
    assert outcomes(load("contacts", "first_name", "Al")) == {"unchanged": 1}
    assert link("Acme Ltd/").links["company"] == {"created": 0, "matched": 1, "updated": 0, "differing": 1}


def test_it_works_off_the_index_queue():
    CompanyFactory()
    assert Change.objects.exists()
    prune()
    assert not Change.objects.exists()


def test_a_run_that_may_resume_is_spared():
    runs = [link(f"C{n}/") for n in range(3)]
    files = list(map(upload, runs))
    for run, state in zip(runs, ("queued", "stopped", "failed"), strict=True):
        Run.objects.filter(pk=run.pk).update(state=state)
    Checkpoint.objects.create(run=runs[1], spans=[[0, 1]], links={})
    assert prune().unfinished == [runs[0].pk, runs[1].pk]
    assert [exists() for exists in files] == [True, True, False]


def test_a_file_that_two_runs_share_goes_with_the_last():
    preview, run = link("Acme/", dry_run=True), link("Acme/")
    exists = upload(preview)
    Source.objects.update(upload=preview.sources.get().upload.name)
    Run.objects.filter(pk=run.pk).update(state="queued")
    assert (prune().previews, exists()) == (1, True)


def test_a_row_that_is_held_every_night_is_kept_once_and_can_still_be_answered():
    acme, _ = CompanyFactory.create_batch(2, name="Acme")
    first, second, other = link("Acme/", "Acme/"), link("Acme/"), link("Acme/", on_existing="fill")
    assert prune().held_rows == 1
    assert stored(HeldRow, "run", "number") == [(first.pk, 3), (second.pk, 2), (other.pk, 2)]
    first.refresh_from_db()
    assert outcomes(first) == {"held": 1, "skipped": 1}
    answer("record", acme)
    assert stored(Contact, "company") == [acme.pk] * 2
    assert (prune().journals, JournalPage.objects.count()) == (2, 0)


def test_rows_in_conflict_go_together_or_not_at_all():
    rows = ["a@x.example,Oslo,", "a@x.example,Rome,"]
    for more in ([], ["a@x.example,Rome,1"], []):
        load("contacts", "email,city,phone", *rows, *more)
    assert (prune().held_rows, HeldRow.objects.count()) == (2, 5)


def test_answers_are_remembered_without_the_rest_of_their_rows():
    CompanyFactory(name="Kopi", city="Ipoh")
    files = [
        ("contacts", "email,city", "a@x.example,Oslo", "a@x.example,Rome"),
        ("companies", "name,city", "Kopi,Penang"),
    ]
    for file in files:
        load(*file)
    answer("take", city="3")
    answer("create")
    assert prune().questions == 2
    remains = str([list(model.objects.values()) for model in (Question, Answer)])
    assert not any(city in remains for city in ("Oslo", "Rome", "Penang"))
    assert wording.title(Question.objects.earliest("pk")).endswith("disagree on city")
    assert [load(*file).held for file in files] == [0, 0]
    assert (stored(Contact, "city"), stored(Company, "city")) == (["Rome"], ["Ipoh", "Penang"])


def test_a_question_with_nothing_to_remember_goes():
    acme, _ = CompanyFactory.create_batch(2, name="Acme")
    link("Acme/")
    review.withdraw(answer("record", acme).answer.question_id)
    assert (prune().questions, Question.objects.count(), Answer.objects.count()) == (1, 0, 0)


def test_the_command():
    link("Acme/")
    assert command("prune_imports", "--older-than", 1) == (0, "Nothing to delete.\n")
    assert command("prune_imports", "--older-than", 0, "--dry-run") == (
        0,
        "Would delete:\n  Journals of runs: 1\n",
    )
    assert command("prune_imports", "--older-than", 0, "--json")[1]["journals"] == 1
    for words in ([], ["--older-than=-1"], ["--older-than", "9" * 12]):
        with pytest.raises(CommandError, match="--older-than"):
            command("prune_imports", *words)

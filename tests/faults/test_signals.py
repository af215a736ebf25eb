"""kill -9, SIGTERM and Ctrl-C, and then a plain rerun or a worker's resume."""

import random
import signal
import time

import pytest
from django.utils import timezone

from importer import import_file, runs
from importer.crm.models import Contact
from importer.models import Run
from importer.pruning import prune_imports
from linking.models import JournalPage
from tests.faults.feeds import FEEDS, NOTHING, books, clean, companies, contacts, state
from tests.faults.support import (
    CHECKPOINT,
    MID_CHUNK,
    finish,
    freezes,
    frozen,
    gone,
    let_time_pass,
    one_line,
    thaw,
    until,
    uploaded,
    worker,
)
from tests.imports import index_is_right

pytestmark = pytest.mark.django_db(transaction=True)


def strike(process, number):
    process.send_signal(number)
    return thaw(process)


@pytest.mark.parametrize(("resource", "number"), [("contacts", signal.SIGINT), ("companies", signal.SIGTERM)])
def test_an_interrupt_says_what_is_stored_and_a_rerun_finishes(resource, number, start, save):
    path = save(FEEDS[resource](1, 80))
    wanted, _ = clean(resource, path)
    process = frozen(start("import_file", resource, path, "--json", pause=(3, CHECKPOINT)))
    message = one_line(strike(process, number))
    run = Run.objects.get()
    assert (run.state, run.error, run.checkpoints.count()) == ("stopped", "Interrupted.", 2)
    assert message == (
        f"Interrupted. Run {run.pk} is stored as far as it got: {run.rows} rows."
        " Repeat the command to finish."
    )
    import_file(resource, path)
    assert state() == wanted


@pytest.mark.parametrize(("option", "runs_left"), [("--atomic", 1), ("--dry-run", 0)])
def test_an_interrupted_atomic_run_or_preview_stores_nothing(option, runs_left, start, save):
    path = save(contacts(2, 80, messy=False))
    process = frozen(start("import_file", "contacts", path, option, pause=(3, MID_CHUNK)))
    assert one_line(strike(process, signal.SIGHUP)).startswith("Interrupted. Nothing was stored.")
    assert (state(), Run.objects.count()) == (NOTHING, runs_left)


def test_an_interrupt_after_the_commit_does_not_ask_for_a_rerun(start, save):
    path = save(["email", "a@mail.example"])
    words = ("import_file", "contacts", path, "--on-existing", "create")
    process = frozen(start(*words, pause=(1, 'FROM "importer_note"')))
    message = one_line(strike(process, signal.SIGINT))
    assert message == f"Interrupted. Run {Run.objects.get().pk} had finished, and is stored."
    assert Contact.objects.count() == 1


def test_a_killed_command_shows_as_stalled_cannot_be_resumed_and_is_pruned(start, save):
    path = save(contacts(3, 80))
    wanted, _ = clean("contacts", path)
    process = frozen(start("import_file", "contacts", path, pause=(4, CHECKPOINT)))
    finish(strike(process, signal.SIGKILL), -signal.SIGKILL)
    killed = Run.objects.get()
    assert (killed.state, killed.checkpoints.count(), runs.is_stalled(killed)) == ("running", 3, False)
    assert prune_imports(timezone.now()).unfinished == [killed.pk]  # it might be alive
    import_file("contacts", path)
    assert state() == wanted
    let_time_pass()
    assert (runs.is_stalled(killed), runs.requeue(killed)) == (True, False)
    assert prune_imports(timezone.now()).unfinished == []
    assert not JournalPage.objects.exists()


@pytest.mark.parametrize("atomic", [False, True])
def test_a_killed_workers_run_is_resumed(atomic, start, save):
    path = save(companies(4, 80, messy=not atomic))
    wanted, run = clean("companies", path, atomic=atomic), uploaded("companies", path, atomic=atomic)
    process = frozen(start(*worker(run), pause=(3, MID_CHUNK if atomic else CHECKPOINT)))
    finish(strike(process, signal.SIGKILL), -signal.SIGKILL)
    assert (state() == NOTHING) is atomic
    assert (runs.requeue(run), runs.execute(run)) == (False, False)  # it might be alive
    let_time_pass()
    assert (runs.requeue(run), runs.execute(run)) == (True, True)
    assert (state(), books(run)) == wanted


def strike_anywhere(process, dice, number):
    """The delay spreads the blow over the code between two statements."""
    if freezes(process):
        thaw(process)
        time.sleep(dice.random() * 0.03)
        process.send_signal(number)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(6))
def test_a_command_that_is_struck_again_and_again(seed, start, save):
    dice, resource, atomic = random.Random(seed), list(FEEDS)[seed % 2], seed % 3 == 0
    path = save(FEEDS[resource](seed, 200, messy=not atomic))
    wanted, _ = clean(resource, path)
    for number in dice.sample([signal.SIGKILL, signal.SIGTERM, signal.SIGINT], 3):
        pause = (dice.randint(1, 6), MID_CHUNK)
        process = start("import_file", resource, path, *["--atomic"] * atomic, pause=pause)
        strike_anywhere(process, dice, number)
        _, err = finish(process, 0, 1, 3, -number)
        until(gone)
        if process.returncode == 1:
            assert (err.count("\n"), "Interrupted." in err) == (1, True), err
            assert Run.objects.latest("pk").state in ("stopped", "done")
        assert not atomic or state() in (NOTHING, wanted)
    finish(start("import_file", resource, path), 0, 3)
    assert (state(), index_is_right()) == (wanted, True)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(2))
def test_a_run_whose_workers_are_killed_again_and_again(seed, start, save):
    dice, resource = random.Random(seed), list(FEEDS)[seed % 2]
    path = save(FEEDS[resource](seed, 200))
    wanted, run = clean(resource, path), uploaded(resource, path)
    for _ in range(4):
        process = start(*worker(run), pause=(dice.randint(1, 90), "."))
        strike_anywhere(process, dice, signal.SIGKILL)
        finish(process, 0, -signal.SIGKILL)
        let_time_pass()
        runs.requeue(run)
    finish(start(*worker(run)))
    assert (state(), books(run), index_is_right()) == (*wanted, True)

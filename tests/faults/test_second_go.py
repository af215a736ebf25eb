"""A run that is stopped after any chunk, and then resumed or run again, ends as a clean one does."""

import pytest
from django.db import transaction

from importer import import_file, runs
from importer.models import HeldRow
from linking import review
from tests.faults.feeds import FEEDS, books, clean, state
from tests.faults.support import uploaded

pytestmark = [pytest.mark.django_db, pytest.mark.parametrize("resource", FEEDS)]

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 7))]


def stop_after_one_chunk(run):
    """False once the run is done."""
    before = run.checkpoints.count()

    def watch(stage, share):
        if run.checkpoints.count() > before:
            raise KeyboardInterrupt

    try:
        runs.execute(run, progress=watch)
    except KeyboardInterrupt:
        return True
    return False


def answer_all():
    """In a way that does not depend on ids."""
    while question := review.open_questions().order_by("anchor", "content").first():
        review.answer(question.pk, "separate" if question.kind == "conflict" else "create")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_run_that_is_resumed_after_every_chunk(resource, seed, save):
    path = save(FEEDS[resource](seed, 60))
    wanted, run, stops = clean(resource, path), uploaded(resource, path), 0
    while stop_after_one_chunk(run):
        assert runs.requeue(run)
        stops += 1
    assert stops > 3
    assert all([run.created, run.duplicate, run.held, run.rejected, run.keyless])
    assert (state(), books(run)) == wanted


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rerun_after_some_chunks_and_then_the_answers(resource, seed, save):
    path = save(FEEDS[resource](seed, 60))

    def outcome(chunks):
        with transaction.atomic():
            run = uploaded(resource, path)
            for _ in range(chunks):
                assert stop_after_one_chunk(run)
                runs.requeue(run)
            import_file(resource, path)
            asked = state()
            answer_all()
            answered = state()
            assert not HeldRow.objects.exists()
            transaction.set_rollback(True)
        return asked, answered

    assert outcome(1 + (seed + 1) % 3) == outcome(0)

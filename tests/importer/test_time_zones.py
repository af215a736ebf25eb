"""A file's local times are in the zone of whoever started the run, wherever and whenever they are read."""

from datetime import UTC, datetime

import pytest
from django.core.files import File
from django.utils import timezone

from importer.models import Run
from importer.options import Options
from importer.runs import drafts
from importer.tasks import work
from linking import review
from tests.imports import csv_file, load, outcomes, stored
from tests.oddapp.models import Book
from tests.oddapp.resources import BookResource

pytestmark = pytest.mark.django_db

DISPUTED = ("isbn,title,printed", "1,One,2026-03-01 10:00", "1,Other,2026-03-01 10:00")
TOKYO, TEN_IN_TOKYO = "Asia/Tokyo", datetime(2026, 3, 1, 1, tzinfo=UTC)


def answer():
    return review.answer(review.open_questions().get().pk, "take", takes={"title": "2"})


def test_a_worker_reads_them_as_the_uploader_would():
    with timezone.override(TOKYO):
        preview = drafts.start(BookResource(), [File(csv_file(DISPUTED[:2]))], None, "mei", {})
    work.call(preview.pk)
    drafts.preview(preview, Options(), ["isbn", "title", "printed"], {})
    work.call(preview.pk)
    preview.refresh_from_db()
    work.call(drafts.confirm(preview, drafts.token(preview))[0].pk)
    assert stored(Book, "printed") == [TEN_IN_TOKYO]


@pytest.mark.parametrize("zone", [TOKYO, timezone.get_fixed_timezone(9 * 60)])
def test_an_answer_from_another_zone_does_not_move_them(zone):
    with timezone.override(zone):
        load(BookResource, *DISPUTED)
    with timezone.override("America/Lima"):
        answer()
        assert timezone.get_current_timezone_name() == "America/Lima"
    assert stored(Book, "printed") == [TEN_IN_TOKYO]


def test_nor_does_a_change_of_the_setting(settings):
    settings.TIME_ZONE = TOKYO
    load(BookResource, *DISPUTED)
    settings.TIME_ZONE = "UTC"
    answer()
    assert stored(Book, "printed") == [TEN_IN_TOKYO]


def test_a_run_that_noted_no_zone_takes_the_active_one():
    load(BookResource, *DISPUTED)
    Run.objects.update(access={})
    with timezone.override(TOKYO):
        answer()
    assert stored(Book, "printed") == [TEN_IN_TOKYO]


def test_its_held_rows_still_pass_to_a_later_run():
    load(BookResource, *DISPUTED)
    Run.objects.update(access={})
    later = load(BookResource, *DISPUTED)
    assert answer().rows == {"created": 1, "duplicate": 1}
    later.refresh_from_db()
    assert outcomes(later) == {"created": 1, "duplicate": 1}

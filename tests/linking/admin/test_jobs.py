"""Background work whose worker dies is noticed and resumed."""

from contextvars import ContextVar
from datetime import timedelta

import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission, User
from django.db import transaction
from django.utils import timezone
from django_tasks_db.models import DBTaskResult

from importer import tasks as import_tasks
from importer.crm.models import Company
from importer.undo import undo_import
from linking import jobs, review, suggestions, tasks
from linking.entities import entity_for
from linking.models import BackgroundJob, Question
from tests.factories import CompanyFactory
from tests.faults.support import until, waiting
from tests.importer.admin.clerk import Clerk
from tests.importer.admin.clerk import url as run_url
from tests.imports import load
from tests.linking.admin.support import missing, text_of, url
from tests.processes import manage
from tests.tenantapp.factories import ShopFactory
from tests.tenantapp.models import Customer, Order

QUEUE = url("question_changelist")


def die():
    """As if a worker had claimed every job, and been silent for an hour."""
    BackgroundJob.objects.update(state="running", heartbeat_at=timezone.now() - timedelta(hours=1))


@pytest.fixture
def half_answered(staff, shop, work):
    missing(shop, *(f"Name {n}" for n in range(12)))
    staff.post(url("question_together"), {"action": "create", "all": "on", "confirm": ""})
    for question in review.open_questions()[:6]:
        review.answer(question.pk, "create")
    BackgroundJob.objects.update(state="running", heartbeat_at=timezone.now(), progress=0.5)


def test_a_live_job_shows_its_progress_and_is_left_to_its_worker(half_answered, staff, work):
    assert "50% done" in text_of(staff.get(QUEUE))
    assert (work(), Order.objects.count(), DBTaskResult.objects.count()) == (1, 6, 1)


def test_a_stalled_answer_says_so_and_resumes(half_answered, staff, work):
    die()
    assert "has stalled" in text_of(staff.get(QUEUE))
    work()
    assert (Order.objects.count(), Customer.objects.count(), BackgroundJob.objects.count()) == (12, 12, 0)


def test_a_newer_answer_takes_its_question_from_a_stalled_job(half_answered, staff, settings):
    die()
    stalled, question = BackgroundJob.objects.get(), review.open_questions().first()
    settings.LINKING_ROWS_IN_REQUEST = 0
    staff.post(url("question_answer", question.pk), {"action": "discard"})
    tasks.answer.call(stalled.pk)
    assert list(review.open_questions()) == [question]
    tasks.answer.call(BackgroundJob.objects.get(kind="answer").pk)
    assert (Order.objects.count(), review.open_questions().count()) == (11, 0)


@pytest.mark.parametrize(
    ("loss", "why"),
    [
        ({"is_active": False}, "can no longer use the admin"),
        ({"is_staff": False}, "can no longer use the admin"),
        ("add_customer", "no longer has permission to add customers."),
        ("change_order", "no longer has permission to change orders."),
    ],
)
def test_a_queued_answer_is_refused_once_its_user_may_not_give_it(
    half_answered, staff, work, admin_client, loss, why
):
    die()
    if isinstance(loss, dict):
        User.objects.filter(pk=staff.user.pk).update(**loss)
    else:
        Permission.objects.filter(codename=loss).delete()
    work()
    assert review.open_questions().count() == 6
    assert why in text_of(admin_client.get(QUEUE))


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("shops", [0, 1], ids=["none", "another"])
def test_a_queued_answer_is_refused_once_its_user_has_left_the_tenant(
    half_answered, staff, work, admin_client, shops
):
    die()
    staff.user.shops.set(ShopFactory.create_batch(shops))
    work()
    assert review.open_questions().count() == 6
    assert "no longer works for the same tenant" in text_of(admin_client.get(QUEUE))


@pytest.mark.django_db(transaction=True)
def test_a_queued_answer_is_refused_once_its_user_no_longer_reaches_all_tenants(staff, shop, work, settings):
    settings.LINKING_ROWS_IN_REQUEST = 0
    staff.user.shops.clear()
    User.objects.update(is_superuser=True)
    staff.post(url("question_answer", missing(shop, "Ann").pk), {"action": "create"})
    User.objects.update(is_superuser=False)
    work()
    assert "no longer works for the same tenant" in BackgroundJob.objects.get().error
    assert not Order.objects.exists()


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("source", ["request", "thread"])
def test_a_tenant_that_only_a_request_knows_does_not_stop_an_answer(
    staff, shop, work, settings, monkeypatch, source
):
    settings.LINKING_ROWS_IN_REQUEST, current = 0, ContextVar("shop", default=None)
    hooks = {
        "request": lambda request: request.session and shop,
        "thread": lambda request: request.user.shops.filter(pk=current.get()).first(),
    }
    current.set(shop.pk)
    question = missing(shop, "Ann")
    for model in (Customer, Order):
        monkeypatch.setattr(admin.site.get_model_admin(model), "get_linking_scope", hooks[source])
    staff.post(url("question_answer", question.pk), {"action": "create"})
    current.set(None)
    work()
    assert Order.objects.count() == 1


def test_a_queued_answer_that_names_no_user_is_carried_out(half_answered, work):
    die()
    job = BackgroundJob.objects.get()
    BackgroundJob.objects.update(arguments={name: job.arguments[name] for name in ("questions", "how")})
    work()
    assert Order.objects.count() == 12


def test_a_job_that_kills_its_workers_is_given_up(work, monkeypatch):
    claims = []
    monkeypatch.setattr(jobs, "claim", lambda job: claims.append(die()))
    tasks.request_sweep(always=True)
    for _ in range(10):
        work()
    assert (len(claims), DBTaskResult.objects.count()) == (1 + tasks.MOST_REVIVALS, 0)


def test_a_stalled_scan_resumes(work):
    CompanyFactory()
    tasks.request_scan(entity_for(Company))
    die()
    work()
    assert suggestions.last_scan(Company)
    assert not BackgroundJob.objects.exists()


@pytest.mark.parametrize("had_committed", [False, True])
def test_a_stalled_undo_finishes(admin_user, work, had_committed):
    run = load("companies", "name", "Acme")
    clerk = Clerk(admin_user).do("undo", run)
    die()
    if had_committed:
        undo_import(run)
    import_tasks.undo_run.call(BackgroundJob.objects.get().pk)
    assert "was undone" in clerk.open(run_url("change", run)).text
    assert (Company.objects.count(), BackgroundJob.objects.count()) == (0, 0)


def test_a_bug_is_logged_and_its_details_are_not_shown(db, monkeypatch, caplog):
    monkeypatch.setattr(review, "sweep", lambda: {}["a secret"])
    tasks.request_sweep(always=True)
    assert BackgroundJob.objects.get().error.startswith("Something unexpected")
    assert "a secret" in caplog.text


def test_another_worker_finishes_the_answers_of_one_that_was_killed(transactional_db, settings):
    def work_until(condition):
        words = "db_worker --no-reload --no-startup-delay --interval 0.1 --settings tests.browser.impatient"
        with manage(*words.split(), env={"TEST_TASKS": backend}) as worker:
            try:
                until(condition)
            finally:
                worker.kill()

    backend = "django_tasks_db.DatabaseBackend"
    settings.TASKS = {"default": {"BACKEND": backend}}
    load("products", "sku,qty", *(f"S{n // 2},{n}" for n in range(80)))
    left = review.open_questions()
    questions = list(left.order_by("pk").values_list("pk", flat=True))
    tasks.request_answers(questions, action="separate")
    with transaction.atomic():
        Question.objects.select_for_update().get(pk=questions[10])
        work_until(waiting)
    assert left.count() == 30
    work_until(lambda: not BackgroundJob.objects.exists())
    assert (left.count(), Question.objects.count()) == (0, 40)
    assert load("products", "sku,qty", *(f"S{n // 2},{n}" for n in range(80))).unchanged == 80

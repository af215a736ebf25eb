import pytest
from django_tasks_db.models import DBTaskResult

from tests.tenantapp.factories import ShopFactory, tenant_staff


@pytest.fixture
def shop(db):
    return ShopFactory()


@pytest.fixture
def staff(client, shop):
    """A client of the shop's staff, with every permission."""
    client.user = tenant_staff(shop)
    client.force_login(client.user)
    return client


@pytest.fixture
def work(settings, db):
    """Tasks wait in the database. ``work()`` does them, and returns how many were due at once."""
    settings.TASKS = {"default": {"BACKEND": "django_tasks_db.DatabaseBackend"}}

    def do():
        waiting = list(DBTaskResult.objects.order_by("enqueued_at"))
        for one in waiting:
            one.task.call(*one.args_kwargs["args"], **one.args_kwargs["kwargs"])
            one.delete()
        return sum(one.task.run_after is None for one in waiting)

    return do

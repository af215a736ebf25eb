import shutil
from contextlib import ExitStack

import pytest
from django.db import connection

from tests.dropin import shop
from tests.dropin.sites import Site, database


@pytest.fixture(scope="session")
def running(django_db_blocker):
    """The server, without a test database of ours."""
    with django_db_blocker.unblock(), connection._nodb_cursor():
        pass


@pytest.fixture
def new_database(running):
    with ExitStack() as stack:
        yield lambda *template: stack.enter_context(database(*template))


@pytest.fixture(scope="package")
def original(running, tmp_path_factory):
    with database() as name:
        site = Site(tmp_path_factory.mktemp("shop"), name)
        shop.lay_out(site)
        site.manage("makemigrations", "shop")
        site.shell(shop.PRELUDE, "call_command('migrate')", shop.HISTORY)
        yield site


@pytest.fixture
def site(original, new_database, tmp_path):
    """A copy of the shop, with its history."""
    return Site(shutil.copytree(original.folder, tmp_path / "site"), new_database(original.database))

"""These tests share a database of their own: ``format1.sql`` after today's ``migrate``."""

from pathlib import Path

import pytest
from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.db import connection

from importer.models import Source
from importer.models.uploads import DatabaseStorage
from tests.importer.admin.clerk import Clerk


def use(name):
    connection.close()
    connection.settings_dict["NAME"] = name
    ContentType.objects.clear_cache()


@pytest.fixture(scope="module")
def upgraded(request, django_db_setup, django_db_blocker):
    usual = connection.settings_dict["NAME"]
    name = f"{usual}_format1"
    with django_db_blocker.unblock():
        connection.cursor().execute(f"CREATE DATABASE {name}")
    try:
        with django_db_blocker.unblock():
            use(name)
            connection.cursor().execute(Path(__file__).with_name("format1.sql").read_text())
            connection.cursor().execute(getattr(request.module, "MORE_ROWS", "SELECT"))
            connection.close()  # the dump has emptied its search path
            call_command("migrate", run_syncdb=True, verbosity=0)
        yield
    finally:
        with django_db_blocker.unblock():
            use(usual)
            connection.cursor().execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def format1(upgraded, db, monkeypatch):
    """What a test does to it is rolled back. Its uploads are in the database, as by default."""
    monkeypatch.setattr(Source._meta.get_field("upload"), "storage", DatabaseStorage())


@pytest.fixture
def clerk(format1):
    return Clerk(User.objects.get(username="mei"))

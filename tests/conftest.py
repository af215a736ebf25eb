"""Property tests are seeded, and a busy machine cannot fail them."""

import gc
import os

import pytest
from django.conf import settings as site
from django.contrib.contenttypes.models import ContentType
from django.test import TestCase, TransactionTestCase
from django.utils import translation
from factory.django import DjangoModelFactory
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests import seeded
from tests.database import Snapshot

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
# Hypothesis would mix in the constants of whichever modules the earlier tests happened to load.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="session", autouse=True)
def shared_with_child_processes(django_db_modify_db_settings):
    """Each parallel worker has a database and an upload folder of its own."""
    os.environ["TEST_DATABASE"] = site.DATABASES["default"]["TEST"]["NAME"]
    os.environ["TEST_UPLOADS"] = str(site.MEDIA_ROOT)


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock():
        snapshot = Snapshot()
    roll_back = TestCase._fixture_teardown
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransactionTestCase, "_fixture_teardown", lambda case: snapshot.restore())
        patch.setattr(TestCase, "_fixture_teardown", lambda case: (roll_back(case), snapshot.tidy()))
        yield


def pytest_runtest_setup():
    """A test's language, made-up values and queries do not depend on the tests before it."""
    seeded.reset()
    ContentType.objects.clear_cache()
    translation.deactivate()  # the middleware leaves the last request's language active
    for factory in DjangoModelFactory.__subclasses__():
        factory.reset_sequence(force=True)


def pytest_collection_finish():
    """The modules and the tests live to the end, so the cycle collector need not walk them."""
    gc.freeze()


def pytest_make_parametrize_id(val, argname):
    """Bytes stay out of a test's name. An archive holds the time, and the workers must agree on the names."""
    return argname if isinstance(val, bytes) else None

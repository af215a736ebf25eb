"""Property tests are seeded, and a busy machine cannot fail them."""

import gc
import os

import pytest
from django.conf import settings as site
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def shared_with_child_processes(django_db_modify_db_settings):
    """Each parallel worker has a database and an upload folder of its own."""
    os.environ["TEST_DATABASE"] = site.DATABASES["default"]["TEST"]["NAME"]
    os.environ["TEST_UPLOADS"] = str(site.MEDIA_ROOT)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of them compiles the whole package again


def pytest_collection_finish():
    """The modules and the tests live to the end, so the cycle collector need not walk them."""
    gc.freeze()


def pytest_make_parametrize_id(val, argname):
    """Bytes stay out of a test's name. An archive holds the time, and the workers must agree on the names."""
    return argname if isinstance(val, bytes) else None

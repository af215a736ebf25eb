"""The site's settings plus every ``tests/*app``. Child processes inherit the database and the uploads."""

import atexit
import gc
import os
import shutil
import sys
import tempfile
from pathlib import Path

import django

from config.settings import *  # noqa: F403
from config.settings import DATABASES, INSTALLED_APPS

# Or each run compiles the package and all of the tests again.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
gc.set_threshold(20_000)  # at the usual 700, the cycle collector takes a tenth of the time

INSTALLED_APPS = [
    *INSTALLED_APPS,
    "django.contrib.postgres",
    "auditlog",
    "simple_history",
    *sorted(f"tests.{path.parent.name}" for path in Path(__file__).parent.glob("*app/__init__.py")),
]
# The test apps have no migrations, so a table that they point to must be made along with theirs.
MIGRATION_MODULES = {"auth": None, "contenttypes": None, "auditlog": None}
SALT_KEY = "for the encrypted fields"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

_tasks = "django_tasks" if django.VERSION < (6, 0) else "django.tasks"
TASKS = {
    "default": {"BACKEND": os.environ.get("TEST_TASKS") or f"{_tasks}.backends.immediate.ImmediateBackend"}
}

_database = DATABASES["default"]
_database.setdefault("OPTIONS", {}).setdefault("options", "-c synchronous_commit=off")
if "TEST_DATABASE" in os.environ:
    _database["NAME"] = os.environ["TEST_DATABASE"]

if "TEST_UPLOADS" in os.environ:
    MEDIA_ROOT = Path(os.environ["TEST_UPLOADS"])
else:
    MEDIA_ROOT = Path(tempfile.mkdtemp(prefix="test-uploads-"))
    atexit.register(shutil.rmtree, MEDIA_ROOT, ignore_errors=True)

"""Small calls, and the admin: ``python -m tests.benchmarks.calls NAME [FILE]``. Each prints what it took."""

import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import django

django.setup()

from django.contrib.auth.models import User  # noqa: E402
from django.db import connection  # noqa: E402
from django.test.utils import CaptureQueriesContext, setup_test_environment  # noqa: E402
from tablib import Dataset  # noqa: E402

import linking  # noqa: E402
from importer.crm.models import Company, Contact  # noqa: E402
from importer.crm.resources import ContactResource  # noqa: E402
from tests.importer.admin.clerk import Clerk  # noqa: E402


def repeated(call):
    """The median of its seconds, and its queries."""
    times = []
    for n in range(1, 201):
        start = time.perf_counter()
        call(n)
        times.append(time.perf_counter() - start)
    with CaptureQueriesContext(connection) as queries:
        call(0)
    return json.dumps([median(times), len(queries)])


def one_row():
    def call(n):
        row = {"email": f"one{n}@mail.example", "company": "Firm 1 Corp", "tags": "tag 1"}
        assert ContactResource().import_data(Dataset(row.values(), headers=list(row))).totals["new"] == 1

    return repeated(call)


def resolve():
    with linking.Resolver() as resolver:
        return repeated(lambda n: resolver.resolve(Company, name=f"Newcomer {n}"))


def admin(path):
    """The worker's start-up is left out, since it runs all day."""
    setup_test_environment()
    clerk = Clerk(User.objects.create_superuser("clerk"))

    def wait(is_ready):
        """As the page does, it asks until the worker is done."""
        while not is_ready(clerk.page.context):
            time.sleep(0.5)
            clerk.open(clerk.page.request["PATH_INFO"])
        return clerk

    command = [sys.executable, "manage.py", "db_worker", "--no-reload", "--verbosity=0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as worker:
        try:
            time.sleep(3)
            start = time.perf_counter()
            clerk.upload(Contact, content=Path(path).read_bytes())
            wait(lambda page: "columns" in page).preview()
            wait(lambda page: "token" in page).confirm()
            wait(lambda page: page["run"].state == "done")
            return time.perf_counter() - start
        finally:
            worker.terminate()


if __name__ == "__main__":
    print({"one_row": one_row, "resolve": resolve, "admin": admin}[sys.argv[1]](*sys.argv[2:]))

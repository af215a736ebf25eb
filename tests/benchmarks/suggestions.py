"""The duplicates list's quality on labelled lists, and how its time and memory grow.

python -m tests.benchmarks.suggestions [quality] [scale]
"""

import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import django
from django.apps import apps
from django.core.paginator import Paginator
from django.db import connection

from tests.benchmarks import labelled

MANY = (1, 1, 2, 3, 5, 8)


def labelled_lists():
    if labelled.DATA.exists():
        yield "restaurants", labelled.restaurants()
        yield "breweries, years apart", labelled.breweries_years_apart()
        sample = labelled.breweries()[-3000:]
        yield "breweries, retyped", labelled.copied(sample, copies=MANY, missing=0.2, seed=11)
    invented = labelled.invented(3000, seed=11)
    yield "invented, with chains", labelled.copied(invented, copies=MANY, missing=0.2, seed=11)
    yield "invented, half blank", labelled.copied(invented, copies=(1, 1, 1, 2), missing=0.5, seed=11)


def load(rows):
    """Makes ``rows`` the only companies, and returns each id's position."""
    company = apps.get_model("crm.Company")
    with connection.cursor() as cursor:
        cursor.execute("TRUNCATE crm_company CASCADE")
        records = (company(**{field: row.get(field, "")[:255] for field in labelled.FIELDS}) for row in rows)
        made = company.objects.bulk_create(records, batch_size=5000)
        cursor.execute("ANALYZE crm_company")
    return {record.pk: n for n, record in enumerate(made)}


def quality():
    from linking.suggestions import find_duplicates

    print(f"{'list':24} records precision recall     F1")
    for name, rows in labelled_lists():
        at = load(rows)
        found = [
            tuple(at[pk] for pk in one.records) for one in find_duplicates(apps.get_model("crm.Company"))
        ]
        print("{:24} {:7,} {:9.3f} {:6.3f} {:6.3f}".format(name, len(rows), *labelled.quality(rows, found)))


def scale():
    rows = labelled.copied(labelled.invented(90_000), copies=(1, 1, 1, 1, 1, 2), missing=0.1)
    rows.sort(key=lambda row: row["entity"])
    for n, row in enumerate(rows):  # values that thousands share
        row.update(
            {"phone": "212-555-0143"} if n % 20 == 0 else {"name": "Unnamed Ltd"} if n % 50 == 1 else {}
        )
    seconds = []
    for size in (10_000, 100_000):
        load(rows[:size])
        with ProcessPoolExecutor(1, get_context("spawn"), initializer=django.setup) as fresh:
            measuring = fresh.submit(measure, connection.settings_dict["NAME"])
            scan, cpu, megabytes, pairs, page = measuring.result()
        seconds.append((scan, cpu))
        print(
            f"{size:7,} companies: {scan:5.1f} s ({cpu:.1f} s of CPU), {megabytes} MB, {pairs:,} pairs;"
            f" a page in {page:.2f} s"
        )
    clock, cpu = (large / small for small, large in zip(*seconds, strict=True))
    print(f"Ten times the companies took {clock:.1f} times as long, and {cpu:.1f} times the CPU.")


def measure(database):
    from linking.suggestions import refresh, stored_duplicates

    connection.settings_dict["NAME"] = database
    company, start, cpu = apps.get_model("crm.Company"), time.perf_counter(), time.process_time()
    refresh(company)
    scanned, cpu = time.perf_counter(), time.process_time() - cpu
    pages = Paginator(stored_duplicates(company), 50)
    list(pages.page(1))
    return scanned - start, cpu, peak_megabytes(), pages.count, time.perf_counter() - scanned


def peak_megabytes():
    # Linux's getrusage() would count the parent's peak too.
    if sys.platform == "linux":
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 2**20


def main(parts):
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
    django.setup()
    site_database = connection.settings_dict["NAME"]
    connection.settings_dict["TEST"]["NAME"] = f"bench_suggestions_{os.getpid()}"
    connection.creation.create_test_db(verbosity=0, serialize=False)
    try:
        for part in (quality, scale):
            if not parts or part.__name__ in parts:
                part()
    finally:
        connection.creation.destroy_test_db(site_database, verbosity=0)


if __name__ == "__main__":
    main(sys.argv[1:])

"""The duplicates list's quality on labelled lists, and how its time and memory grow.

python -m tests.benchmarks.suggestions [quality] [scale] [new_rows]
"""

import os
import resource
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from unittest import mock

import django
from django.apps import apps
from django.core.paginator import Paginator
from django.db import connection

from tests.benchmarks import labelled
from tests.benchmarks.databases import Database

MANY = (1, 1, 2, 3, 5, 8)
NAME = {"name": "name"}
PREVIEW = """
import sys, django
django.setup()
from django.core.management import execute_from_command_line
from importer.runs import lookalikes
lookalikes.MOST_PREVIEWED = int(sys.argv[2])
execute_from_command_line(["manage.py", "import_file", "companies", sys.argv[1], "--dry-run"])
"""


def labelled_lists():
    """Each has a name, its rows, and their kinds if they are no companies. Nothing was tuned on a *."""
    people, variants = labelled.sparse_people, labelled.name_variants
    if labelled.DATA.exists():
        yield "restaurants", labelled.restaurants(), None
        yield "breweries, years apart", labelled.breweries_years_apart(), None
        sample = labelled.breweries()[-3000:]
        yield "breweries, retyped", labelled.copied(sample, copies=MANY, missing=0.2, seed=11), None
        for name in ("splink-fake", "febrl2"):
            yield name, labelled.published_people(name), labelled.PERSON
        yield "S&P 500 variants", variants(labelled.listed_companies(), most=200, slips=0.2, seed=31), NAME
    invented = labelled.invented(3000, seed=11)
    yield "invented, with chains", labelled.copied(invented, copies=MANY, missing=0.2, seed=11), None
    yield "invented, half blank", labelled.copied(invented, copies=(1, 1, 1, 2), missing=0.5, seed=11), None
    lists_of_people = {
        "sparse people": people(1000, seed=1),
        "sparse people, German": people(500, blank=0.3, family=0.2, locale="de_DE", seed=22),
        "sparse people, French": people(500, blank=0.3, family=0.2, locale="fr_FR", seed=31),
        "* sparse people, British": people(5000, wrong=0.15, locale="en_GB", seed=21),
        "people in registers": labelled.register_people(5000, seed=31),
    }
    yield from ((name, rows, labelled.PERSON) for name, rows in lists_of_people.items())
    yield "name variants", variants(labelled.organisation_names(120, 1), seed=1), NAME
    yield (
        "name variants, divisions",
        variants(labelled.organisation_names(400, 31), divisions=0.5, seed=32),
        NAME,
    )
    yield "applicants' names", labelled.applicant_names(110, seed=31), NAME
    yield "subsidiaries", labelled.subsidiaries(100, seed=31), NAME
    yield "large and small firms", labelled.mixed_register(100, 2000, seed=31), NAME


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
    print(f"{'list':26} records  of groups: precision recall     F1   F1 of pairs")
    for name, rows, kinds in labelled_lists():
        groups, pairs = (
            labelled.quality(rows, one) for one in (found_in(rows, kinds) if kinds else stored(rows))
        )
        print("{:26} {:7,} {:21.3f} {:6.3f} {:6.3f} {:13.3f}".format(name, len(rows), *groups, pairs[2]))


def stored(rows):
    """The groups and the pairs of positions that ``find_duplicates`` gives for these companies."""
    from linking.suggestions import find_duplicates

    at = load(rows)
    for groups in (True, False):
        found = find_duplicates(apps.get_model("crm.Company"), groups=groups)
        yield [[at[pk] for pk in one.records] for one in found]


def found_in(rows, kinds):
    """The same for rows that no model of the site has the fields of."""
    from linking.suggestions.scoring.search import Search
    from linking.suggestions.scoring.table import Record

    records = (Record(tuple(row.get(field, "") for field in kinds)) for row in rows)
    search = Search(dict(enumerate(records)), kinds)
    return ([one.records for one in found] for found in (search.groups(), search.pairs()))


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


def new_rows():
    """What looking for look-alikes adds to the preview of 1,000 new companies among 100,000."""
    from importer.runs import lookalikes
    from linking import suggestions
    from linking.entities import entity_for
    from tests import imports

    originals, company = labelled.invented(103_000), apps.get_model("crm.Company")
    known = labelled.copied(originals[:100_000], copies=(1,), missing=0.1)
    load(known)
    taken = [(key, {key.value(row) for row in known} - {None}) for key in entity_for(company).keys]

    def unmatched(some):
        for row in labelled.copied(some, copies=(1,), missing=0.1, seed=1):
            if not any(key.value(row) in values for key, values in taken):
                for key, values in taken:
                    values.add(key.value(row) or "")
                yield row

    copies = list(islice(unmatched(originals[:3000]), 50))
    rows = [*copies, *islice(unmatched(originals[100_000:]), 950)]
    lines = [",".join(f'"{row.get(field, "")}"' for field in labelled.FIELDS) for row in rows]
    lines.insert(0, ",".join(labelled.FIELDS))
    imports.load("companies", "name", "Warm-up")  # builds the key index
    found = suggestions.resembling(entity_for(company), "", rows)
    print(f"Of {len(copies)} retyped companies, {len(found.keys() & range(len(copies)))} are found.")

    def once(work, timer=cpu_time):
        return timeit.timeit(work, number=1, timer=timer)

    def best(work):
        return min(once(work) for _ in range(5))

    def in_this_process(most):
        with mock.patch.object(lookalikes, "MOST_PREVIEWED", most):
            assert imports.load("companies", *lines, dry_run=True).created == 1000

    with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
        print(*lines, sep="\n", file=file, flush=True)
        database = Database(connection.settings_dict["NAME"])
        for title, preview in (
            ("import_file --dry-run", lambda most: database.run("-c", PREVIEW, file.name, most)),
            ("A preview without start-up", in_this_process),
        ):
            both = [partial(preview, most) for most in (0, lookalikes.MOST_PREVIEWED)]
            rounds = [[once(work, time.perf_counter) for work in both] for _ in range(9)]
            plain, full = map(median, zip(*rounds, strict=True))
            print(f"{title} takes {plain:.2f} s, and look-alikes add {full / plain - 1:.2f} times that.")
    form = best(lambda: suggestions.resembling(entity_for(company), "", rows[:1], same_key=True))
    print(f"The add form's warning takes {form:.2f} s.")
    suggestions.refresh(company)
    check = best(lambda: suggestions.is_current(company))
    company.objects.bulk_create(company(name=row["name"]) for row in rows[:10])
    follow = once(lambda: suggestions.catch_up(company))
    print(f"Checking the stored list takes {check:.2f} s, and following ten changes {follow:.2f} s.")


def cpu_time():
    """Of this process and, with a local server on Linux, of its PostgreSQL backend."""
    stat = Path(f"/proc/{connection.connection.info.backend_pid}/stat")
    ticks = sum(map(int, stat.read_text().split()[13:15])) if stat.exists() else 0
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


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
        for part in (quality, scale, new_rows):
            if not parts or part.__name__ in parts:
                part()
    finally:
        connection.creation.destroy_test_db(site_database, verbosity=0)


if __name__ == "__main__":
    main(sys.argv[1:])

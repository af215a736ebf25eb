"""Import speed, as ratios from one run: ``python -m tests.benchmarks [PART...]``.

``PARTS`` lists the parts. The product is timed as a whole process, with its defaults.
What each loader stored is checked.
"""

import compileall
import csv
import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

import django
from openpyxl import Workbook

from config.state import CHECKOUT
from tests.benchmarks import files
from tests.benchmarks.databases import SETTINGS, Stored, database

PARTS = (
    "speed",
    "feed",
    "orders",
    "python",
    "admin",
    "refused",
    "small",
    "shapes",
    "workbook",
    "export",
    "others",
    "scale",
)
FEED = ("--feed", "crm", "--id", "email", "--snapshot")
LINES = "tests.orderapp.imports.Lines"
ROWS = 100_000
REPEATS = 3


def right(rows):
    return Stored(contacts=rows, companies=rows // 20, tags=50, taggings=2 * rows)


def show(what, figure, note=""):
    print(f"{what:<52}{figure:>16}   {note}", flush=True)


class Bench:
    def __init__(self, folder, empty):
        self.folder, self.empty = folder, empty

    def file(self, rows, name="", **options):
        path = self.folder / f"{rows}{name}.csv"
        return path if path.exists() else files.write(path, files.contacts(rows, **options))

    def product(self, db, path, outcome, *options, resource="contacts", but=0):
        measured = db.run("manage.py", "import_file", resource, path, "--json", *options, statuses=(0, 3))
        summary = json.loads(measured.out)
        assert summary[outcome] == summary["rows"] - but, summary
        return measured

    def loader(self, name, rows):
        with database(self.empty) as db:
            return float(db.run("-m", "tests.benchmarks.loaders", name, self.file(rows)).out), db.stored()

    def beside_sql(self, round_):
        """``round_`` gives each measurement by its title, and the SQL's seconds first."""
        rounds = [dict(round_()) for _ in range(REPEATS)]
        title, *titles = rounds[0]
        sql = median(one[title] for one in rounds)
        show(f"{title}, {ROWS:,} rows", f"{sql:.1f} s", f"{ROWS / sql:,.0f} rows/s")
        for title in titles:
            seconds, megabytes, _ = sorted(one[title] for one in rounds)[REPEATS // 2]
            show(title, f"{seconds / sql:.2f} × SQL", f"{seconds:.1f} s, {megabytes:.0f} MB")

    def contacts_by_sql(self):
        seconds, stored = self.loader("sql", ROWS)
        assert stored == right(ROWS)
        return "hand-written SQL", seconds

    def speed(self):
        self.beside_sql(self.contacts_round)

    def contacts_round(self):
        yield self.contacts_by_sql()
        same, changed = self.file(ROWS), self.file(ROWS, "rome", city=lambda n: "Rome")
        with database(self.empty) as db:
            yield "import_file --dry-run", self.product(db, same, "created", "--dry-run")
            for title, path, outcome in (
                ("import_file, new rows", same, "created"),
                ("import_file, the same file again", same, "unchanged"),
                ("import_file, every row changed", changed, "updated"),
            ):
                yield title, self.product(db, path, outcome)
                assert db.stored() == right(ROWS)
                db.settle()

    def python(self):
        self.beside_sql(self.python_round)

    def python_round(self):
        yield self.contacts_by_sql()
        for name in ("import_data", "import_rows"):
            with database(self.empty) as db:
                yield f"{name}()", db.run("-m", "tests.benchmarks.loaders", name, self.file(ROWS))
                assert db.stored() == right(ROWS)

    def admin(self):
        with database(self.empty) as db:
            parts = [self.product(db, self.file(ROWS), "created", *more) for more in (["--dry-run"], [])]
        with database(self.empty) as db:
            seconds = float(db.run("-m", "tests.benchmarks.calls", "admin", self.file(ROWS)).out)
            assert db.stored() == right(ROWS)
        ratio = seconds / sum(part.seconds for part in parts)
        show("the admin, from upload to result, with a worker", f"{ratio:.2f} × both", f"{seconds:.1f} s")

    def refused(self):
        """Every second row breaks a check constraint."""
        times = []
        for path in (self.file(ROWS), self.file(ROWS, "half", city=lambda n: "Rome" if n % 2 else "Oslo")):
            with database(self.empty) as db:
                db.execute("ALTER TABLE crm_contact ADD CHECK (city <> 'Rome')")
                times.append(self.product(db, path, "created", but=len(times) * ROWS // 2).seconds)
        show("half of the rows break a constraint", f"{times[1] / times[0]:.2f} × clean", f"{times[1]:.1f} s")

    def small(self):
        with database(self.empty) as db:
            self.product(db, self.file(ROWS), "created")
            db.settle()
            for title, name in (
                ("import_data(), one row", "one_row"),
                ("resolve(), a new record", "resolve"),
            ):
                seconds, queries = json.loads(db.run("-m", "tests.benchmarks.calls", name).out)
                show(title, f"{seconds * 1000:.1f} ms", f"{queries} queries")

    def feed(self):
        self.beside_sql(lambda: [self.contacts_by_sql(), *self.two_nights(ROWS)])

    def two_nights(self, rows):
        changed = self.file(rows, "few", city=lambda n: "Oslo" if n % 100 else "Rome")
        with database(self.empty) as db:
            yield "a feed's first snapshot", self.product(db, self.file(rows), "created", *FEED)
            assert db.stored() == right(rows)
            db.settle()
            measured = self.product(db, changed, "unchanged", *FEED, but=rows // 100)
            yield "its next, with one row in a hundred changed", measured

    def orders(self):
        self.beside_sql(self.orders_round)

    def orders_round(self):
        path = files.write(self.folder / "orders.csv", files.orders(ROWS))
        tables = list(django.apps.apps.get_app_config("orderapp").get_models())
        with database(self.empty) as db:
            yield (
                "hand-written SQL for orders",
                float(db.run("-m", "tests.benchmarks.loaders", "orders", path).out),
            )
            sizes = db.sizes(tables)
        with database(self.empty) as db:
            for title, outcome in (("into seven tables", "created"), ("the same file again", "unchanged")):
                yield f"import_file, {title}", self.product(db, path, outcome, resource=LINES)
                assert db.sizes(tables) == sizes
                db.settle()

    def shapes(self):
        from tests.benchmarks.shapes import SHAPES

        for name, (title, size, _) in SHAPES.items():
            runs = []
            for rows in (size, 10 * size):
                with database(self.empty) as db:
                    runs.append(db.run("-m", "tests.benchmarks.shapes", name, rows))
            small, large = (float(run.out) for run in runs)
            note = f"{small:.1f} s, {runs[0].megabytes:.0f} MB; {large:.1f} s, {runs[1].megabytes:.0f} MB"
            show(title, f"{large / small:.1f} × {size:,}", note)

    def workbook(self):
        for resource, rows in (("contacts", files.contacts), ("products", files.products)):
            text, sheet = files.write(self.folder / "sheet.csv", rows(ROWS)), self.folder / "sheet.xlsx"
            book = Workbook(write_only=True)
            append = book.create_sheet().append
            for row in rows(ROWS):
                append(row)
            book.save(sheet)
            times = {text: [], sheet: []}
            for path in [text, sheet] * REPEATS:
                with database(self.empty) as db:
                    times[path].append(self.product(db, path, "created", resource=resource).seconds)
                    assert resource != "contacts" or db.stored() == right(ROWS)
            from_text, from_sheet = map(median, times.values())
            title = f"import_file, {ROWS:,} {resource} from XLSX"
            show(title, f"{from_sheet / from_text:.2f} × CSV", f"{from_sheet:.1f} s")

    def export(self):
        with database(self.empty) as db:
            self.product(db, self.file(ROWS), "created")
            db.settle()
            self.beside_sql(lambda: self.export_round(db))
            db.run("-m", "tests.benchmarks.exports", "multiply", 10)
            db.settle()
            seconds, megabytes, lines = db.run("-m", "tests.benchmarks.exports", "admin")
            assert int(lines) == 10 * ROWS + 1
            show(f"the admin's export, {10 * ROWS:,} rows", f"{megabytes:.0f} MB", f"{seconds:.1f} s")

    def export_round(self, db):
        yield self.contacts_by_sql()
        for title, resource in (
            ("the export command, to CSV", "importer.crm.resources.ContactResource"),
            ("the same with a dehydrate method", "tests.benchmarks.exports.Dehydrated"),
        ):
            measured = db.run("manage.py", "export", "CSV", resource)
            rows = csv.DictReader(measured.out.splitlines())  # no list: a child inherits our peak memory
            assert sum(bool(row["company"]) and "," in row["tags"] for row in rows) == ROWS
            yield title, measured._replace(out="")
        measured = db.run("-m", "tests.benchmarks.exports", "admin")
        assert int(measured.out) == ROWS + 1
        yield "the admin's export", measured

    def others(self):
        speeds = {}
        for name, rows in (
            ("get_or_create", 5_000),
            ("cached", 5_000),
            ("use_bulk", ROWS),
            ("signals", 20_000),
        ):
            seconds, stored = self.loader(name, rows)
            assert name != "signals" or stored == right(rows)
            speeds[name] = rows / seconds
            pairs = zip(Stored._fields, stored, right(rows), strict=True)
            wrong = ", ".join(
                f"{has:,} {what} for {should:,}" for what, has, should in pairs if has != should
            )
            what = (
                "import_file, with save() and signals"
                if name == "signals"
                else f"django-import-export, {name}"
            )
            ratio = speeds[name] / speeds["get_or_create"]
            show(what, f"{speeds[name]:,.0f} rows/s", f"{ratio:.1f} × the first; {wrong or 'right'}")

    def scale(self):
        few = [self.file(100, f"other{n}", mail=f"other{n}-") for n in range(5)]
        with database(self.empty) as db:
            tenth = self.product(db, self.file(ROWS), "created").seconds
        with database(self.empty) as db:
            into_empty = median(self.product(db, path, "created").seconds for path in few)
        with database(self.empty) as db:
            whole = self.product(db, self.file(10 * ROWS), "created")
            assert db.stored() == right(10 * ROWS)
            into_full = median(self.product(db, path, "created").seconds for path in few)
            undone = db.run("manage.py", "undo_import", json.loads(whole.out)["run"], statuses=(0, 3))
            assert db.stored().contacts == 100 * len(few)
        note = f"{whole.seconds:.1f} s, {whole.megabytes:.0f} MB"
        show(f"import_file, {10 * ROWS:,} rows", f"{whole.seconds / tenth:.1f} × {ROWS:,}", note)
        show(f"100 rows into {10 * ROWS:,}", f"{into_full / into_empty:.2f} × empty", f"{into_full:.2f} s")
        note = f"{undone.seconds:.1f} s, {undone.megabytes:.0f} MB"
        show(f"undo_import, {10 * ROWS:,} rows", f"{undone.seconds / whole.seconds:.2f} × import", note)
        for title, night in self.two_nights(10 * ROWS):
            note = f"{night.seconds:.1f} s, {night.megabytes:.0f} MB"
            show(title, f"{night.seconds / whole.seconds:.2f} × import", note)


def main(parts):
    os.environ["DJANGO_SETTINGS_MODULE"] = SETTINGS
    django.setup()
    for package in ("config", "importer", "linking"):  # as pip does when it installs them
        compileall.compile_dir(CHECKOUT / package, quiet=1)
    with tempfile.TemporaryDirectory() as folder, database() as empty:
        empty.run("manage.py", "migrate", "--run-syncdb")
        for part in parts or PARTS:
            getattr(Bench(Path(folder), empty), part)()


if __name__ == "__main__":
    main(sys.argv[1:])

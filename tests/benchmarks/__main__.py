"""Import speed, as ratios from one run: ``python -m tests.benchmarks [PART...]``.

The parts are speed, workbook, others and scale. The product is timed as the whole
``import_file contacts`` command, with its defaults. What each loader stored is checked.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import django
from openpyxl import Workbook

from config.state import CHECKOUT
from tests.benchmarks.databases import Stored, database

MAKER = CHECKOUT.parent / "shared" / "data" / "make_contacts.py"
ROWS = 100_000
REPEATS = 3


def right(rows):
    return Stored(contacts=rows, companies=rows // 20, tags=50, taggings=2 * rows)


def show(what, figure, note=""):
    print(f"{what:<52}{figure:>16}   {note}", flush=True)


class Bench:
    def __init__(self, folder, empty):
        self.folder, self.empty = folder, empty

    def file(self, rows, old="", new=""):
        path = self.folder / f"{rows}{new}.csv"
        if not path.exists():
            with path.open("w") as file:
                subprocess.run([sys.executable, MAKER, str(rows)], stdout=file, check=True)
            if old:
                path.write_text(path.read_text().replace(old, new))
        return path

    def product(self, db, path, outcome):
        measured = db.run("manage.py", "import_file", "contacts", path, "--json")
        summary = json.loads(measured.out)
        assert summary[outcome] == summary["rows"], summary
        return measured

    def loader(self, name, rows):
        with database(self.empty) as db:
            return float(db.run("-m", "tests.benchmarks.loaders", name, self.file(rows)).out), db.stored()

    def round(self):
        sql, stored = self.loader("sql", ROWS)
        assert stored == right(ROWS)
        times = [sql]
        with database(self.empty) as db:
            same, changed = self.file(ROWS), self.file(ROWS, "Oslo", "Rome")
            for path, outcome in ((same, "created"), (same, "unchanged"), (changed, "updated")):
                times.append(self.product(db, path, outcome).seconds)
                assert db.stored() == right(ROWS)
                db.settle()
        return times

    def speed(self):
        sql, *ours = map(median, zip(*(self.round() for _ in range(REPEATS)), strict=True))
        show(f"hand-written SQL, {ROWS:,} rows", f"{sql:.1f} s", f"{ROWS / sql:,.0f} rows/s")
        for what, seconds in zip(("new rows", "the same file again", "every row changed"), ours, strict=True):
            show(f"import_file, {what}", f"{seconds / sql:.2f} × SQL", f"{seconds:.1f} s")

    def workbook(self):
        text, sheet = self.file(ROWS), self.folder / "contacts.xlsx"
        book = Workbook(write_only=True)
        append = book.create_sheet().append
        for row in csv.reader(text.read_text().splitlines()):
            append(row)
        book.save(sheet)
        times = {text: [], sheet: []}
        for path in [text, sheet] * REPEATS:
            with database(self.empty) as db:
                times[path].append(self.product(db, path, "created").seconds)
                assert db.stored() == right(ROWS)
        from_text, from_sheet = map(median, times.values())
        show(
            f"import_file, {ROWS:,} rows from XLSX",
            f"{from_sheet / from_text:.2f} × CSV",
            f"{from_sheet:.1f} s",
        )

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
        few = [self.file(100, "@firm", f"@other{n}-") for n in range(5)]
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


def main(parts):
    if not MAKER.exists():
        print(f"Skipped: there is no {MAKER}.")
        return
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
    django.setup()
    with tempfile.TemporaryDirectory() as folder, database() as empty:
        empty.run("manage.py", "migrate")
        for part in parts or ("speed", "workbook", "others", "scale"):
            getattr(Bench(Path(folder), empty), part)()


if __name__ == "__main__":
    main(sys.argv[1:])

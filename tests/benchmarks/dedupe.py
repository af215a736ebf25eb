"""How dedupe_file's time and memory grow: ``python -m tests.benchmarks.dedupe [ROWS]``.

It runs the command on ROWS contacts (1,000,000 by default) and on a tenth as many. In each file a
tenth of the rows repeat another, respelled and far from it.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
MAKER = ROOT.parent / "shared" / "data" / "make_contacts.py"
JOBS = {
    "whole rows": ["--output", "out.csv"],
    "by key": ["--key", "email", "--output", "out.csv"],
    "with reports": ["--key", "email", "--output", "out.csv", "--reports", "reports"],
}


def make(path, rows):
    repeats = rows // 10
    with path.open("wb") as file:
        subprocess.run([sys.executable, MAKER, str(rows - repeats)], stdout=file, check=True)
    with path.open("rb") as file:
        again = [line.upper() for number, line in enumerate(file) if number % 9 == 1][:repeats]
    random.Random(1).shuffle(again)
    with path.open("ab") as file:
        file.writelines(again)


def measure(path, rows, options):
    """Wall seconds, CPU seconds and peak MB of one process."""
    command = [sys.executable, ROOT / "manage.py", "dedupe_file", path, "--json", *options]
    with tempfile.TemporaryFile() as answer:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=path.parent, stdout=answer)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        assert process.returncode == 0
        answer.seek(0)
        counts = json.loads(answer.read(1000).partition(b', "output":')[0] + b"}")  # not the groups
    assert (counts["rows"], counts["duplicate_rows"]) == (rows, rows // 10)
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return wall, usage.ru_utime + usage.ru_stime, megabytes


def main(rows):
    if not MAKER.exists():
        print(f"Skipped: there is no {MAKER}.")
        return
    with tempfile.TemporaryDirectory() as folder:
        files = {count: Path(folder, f"{count}.csv") for count in (rows // 10, rows)}
        for count, path in files.items():
            make(path, count)
        for job, options in JOBS.items():
            small, large = (measure(path, count, options) for count, path in files.items())
            for count, (wall, cpu, megabytes) in zip(files, (small, large), strict=True):
                print(f"{job:<13}{count:>10,} rows {wall:6.1f} s {cpu:6.1f} s CPU {megabytes:5.0f} MB")
            print(
                f"{job:<13}ratio {large[0] / small[0]:.1f}, by CPU time {large[1] / small[1]:.1f}", flush=True
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)

"""Processes that freeze at a known point, and the faults to give them there."""

import os
import signal
import time
from datetime import timedelta

from django.core.files import File
from django.utils import timezone

from importer import runs
from importer.models import Run
from importer.options import Options
from importer.registry import resource_named
from linking import db
from tests.database import OTHERS

PATIENCE = 180  # seconds; only a failing test waits that long
CHUNK_BEGINS = (
    "linking.lock.*pg_try_advisory_xact_lock.*application_name"  # between two chunks: the lock is not held
)
CHECKPOINT = 'INSERT INTO "importer_checkpoint"'
MID_CHUNK = r'"importer_run"\."cancel_requested" AS'  # the lock is held, also by an atomic run
IS_BLOCKED = "wait_event <> 'extend' AND cardinality(pg_blocking_pids(pid)) > 0"
ON_A_JOB = '^(UPDATE|SELECT 1 AS "a" FROM) "(importer_run|linking_backgroundjob)"'

WORK = """
import sys
from importer import runs
from importer.models import Run
from linking import Refused
try:
    print(runs.execute(Run.objects.get(pk={})))
except Refused as error:
    sys.exit(str(error))
"""


def worker(run):
    """The words of a command that works a run off, and prints whether it got it."""
    return "shell", "-v", "0", "-c", WORK.format(run.pk)


def uploaded(resource, path, **options):
    run = runs.create_run(resource_named(resource)(), Options(**options), [path.name])
    with path.open("rb") as file:
        run.sources.get().upload.save(path.name, File(file))
    return run


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return result


def freezes(process):
    """Wait until it has frozen itself. False if it has ended instead."""
    flags = os.WSTOPPED | os.WEXITED | os.WNOWAIT | os.WNOHANG
    return until(lambda: os.waitid(os.P_PID, process.pid, flags)).si_code == os.CLD_STOPPED


def frozen(process):
    assert freezes(process), process.communicate()
    return process


def thaw(process):
    process.send_signal(signal.SIGCONT)
    return process


def finish(process, *statuses):
    out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode in (statuses or (0,)), err
    assert "Traceback" not in (err or ""), err
    return out, err


def one_line(process):
    """The message of a command that failed as it should."""
    out, err = finish(process, 1)
    assert (out, err.count("\n")) == ("", 1), err
    return err.removeprefix("CommandError: ").strip()


def cut_connections():
    """All others to this test's own database."""
    db.execute(f"SELECT pg_terminate_backend(pid, {PATIENCE * 1000}) {OTHERS}")


def gone():
    """Whether the server has noticed that the other processes are no more."""
    return not db.execute(f"SELECT 1 {OTHERS}")


def deadlocks():
    until(gone)  # a connection reports its figures as it ends
    return db.execute("SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()")


def waiting():
    """How many others wait for a lock, except on a job's row, where a worker and its heartbeat take turns."""
    db.execute("SELECT pg_stat_clear_snapshot()")
    return len(db.execute(f"SELECT 1 {OTHERS} AND {IS_BLOCKED} AND query !~ '{ON_A_JOB}'"))


def let_time_pass():
    until(gone)  # a killed worker's last heartbeat may still be on its way
    Run.objects.update(heartbeat_at=timezone.now() - timedelta(hours=1))

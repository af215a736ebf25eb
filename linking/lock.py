"""The one write lock.

``SELECT FOR UPDATE`` on a record locks nothing while the record is missing, and locks for each key
or model deadlock between imports. So every transaction that creates, merges or undoes starts by
locking the same row.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.db import OperationalError, transaction

from linking import db
from linking.conf import setting
from linking.errors import Busy, Refused
from linking.models import Lock

T = TypeVar("T")

logger = logging.getLogger("linking")

DEADLOCK, LOCK_TIMEOUT = "40P01", "55P03"
ATTEMPTS = 5
QUIET_WAIT = 3  # seconds, before saying what we wait for
TAG = "linking: "


def write(purpose: str, work: Callable[[], T]) -> T:
    """Run ``work`` in a transaction that holds the lock. Those who wait for it are told ``purpose``."""

    def attempt() -> T:
        with writing(purpose):
            return work()

    return retrying(attempt)


def retrying(attempt: Callable[[], T]) -> T:
    """Try a transaction again if it loses a deadlock to a writer that ignores the lock.

    Inside a caller's transaction there is one attempt: the caller's own locks may be the cause.
    """
    for _ in range(0 if db.connection().in_atomic_block else ATTEMPTS - 1):
        try:
            return attempt()
        except OperationalError as error:
            if sqlstate(error) != DEADLOCK:
                raise
    return attempt()


@contextmanager
def writing(purpose: str) -> Iterator[None]:
    """A transaction that holds the lock, without the retry."""
    try:
        with read_committed() as timeout:
            _acquire(purpose)
            yield
            if timeout and not db.connection().needs_rollback:
                db.execute("SELECT set_config('lock_timeout', %s, true)", [timeout])
    except OperationalError as error:
        if sqlstate(error) != LOCK_TIMEOUT:
            raise
        raise Busy(f"Gave up after waiting {setting('LOCK_TIMEOUT')} s for {_holder(purpose)}.") from error


@contextmanager
def read_committed() -> Iterator[str | None]:
    """A transaction that sees what the lock's last holder wrote. In a caller's, yields its lock timeout."""
    nested = db.connection().in_atomic_block or not db.connection().get_autocommit()
    with transaction.atomic(db.alias()):
        if not nested:
            db.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            yield None
            return
        [(level, timeout)] = db.execute(
            "SELECT current_setting('transaction_isolation'), current_setting('lock_timeout')"
        )
        if level != "read committed":
            raise Refused(f"Linking needs READ COMMITTED, but this transaction is {level.upper()}.")
        yield timeout


def sqlstate(error: Exception) -> str | None:
    return getattr(error.__cause__, "sqlstate", None)


def _acquire(purpose: str) -> None:
    limit = setting("LOCK_TIMEOUT")
    if not db.rows_of(Lock).select_for_update(skip_locked=True).filter(pk=1).exists():
        try:
            with transaction.atomic(db.alias()):
                _wait(min(QUIET_WAIT, limit))
        except OperationalError as error:
            if sqlstate(error) != LOCK_TIMEOUT or limit <= QUIET_WAIT:
                raise
            logger.warning("Waiting up to %s s for %s.", limit, _holder(purpose))
            _wait(limit - QUIET_WAIT)
    db.execute(
        "SELECT set_config('lock_timeout', %s, true), set_config('application_name', %s, true)",
        [_milliseconds(limit), TAG + purpose],
    )


def _wait(seconds: float) -> None:
    db.execute("SELECT set_config('lock_timeout', %s, true)", [_milliseconds(seconds)])
    db.rows_of(Lock).bulk_create([Lock(pk=1)], ignore_conflicts=True)
    db.rows_of(Lock).select_for_update().get(pk=1)


def _milliseconds(seconds: float) -> str:
    return str(max(1, int(seconds * 1000)))  # PostgreSQL takes 0 for no limit


def _holder(purpose: str) -> str:
    db.execute("SELECT pg_stat_clear_snapshot()")
    holders = db.execute(
        "SELECT application_name FROM pg_stat_activity WHERE datname = current_database()"
        " AND pid <> pg_backend_pid() AND starts_with(application_name, %s)",
        [TAG],
    )
    if holders:
        return f"{holders[0][0].removeprefix(TAG)}, which holds the write lock"
    return f"another transaction, which holds a lock that {purpose} needs"

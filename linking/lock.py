"""The one write lock.

``SELECT FOR UPDATE`` on a record locks nothing while the record is missing, and locks for each key
or model deadlock between imports. So every transaction that creates, merges or undoes starts by
locking the same row.

A row lock is no fair queue: a newcomer can take it before a waiter wakes, and the wait's limit starts
again with each holder. So writers first queue for an advisory lock, which PostgreSQL hands on in order.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.db import OperationalError, transaction

from linking import db
from linking.conf import setting
from linking.errors import Busy, Refused
from linking.messages import msg
from linking.models import Lock

T = TypeVar("T")

logger = logging.getLogger("linking")

DEADLOCK, LOCK_TIMEOUT = "40P01", "55P03"
ATTEMPTS = 5
QUIET_WAIT = 3  # seconds, before saying what we wait for
TAG = "linking: "
QUEUE = "1818848875, 'linking_lock'::regclass::int"  # "link" in ASCII, and this schema's table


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
    for _ in range(0 if db.is_in_transaction() else ATTEMPTS - 1):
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
        raise busy(
            msg(
                "another transaction, which has locked a row or table that %(purpose)s needs", purpose=purpose
            )
        ) from error


@contextmanager
def read_committed() -> Iterator[str | None]:
    """A transaction that sees what the lock's last holder wrote. In a caller's, yields its lock timeout."""
    nested = db.is_in_transaction()
    with transaction.atomic(db.alias()):
        if not nested:
            db.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            yield None
            return
        [(level, timeout)] = db.execute(
            "SELECT current_setting('transaction_isolation'), current_setting('lock_timeout')"
        )
        if level != "read committed":
            raise Refused(
                msg("Linking needs READ COMMITTED, but this transaction is %(level)s.", level=level.upper())
            )
        yield timeout


def sqlstate(error: Exception) -> str | None:
    return getattr(error.__cause__, "sqlstate", None)


def _acquire(purpose: str) -> None:
    limit = setting("LOCK_TIMEOUT")
    [(is_first,)] = db.execute(f"SELECT pg_try_advisory_xact_lock({QUEUE})")
    if not is_first:
        _queue(limit)
    db.execute(
        "SELECT set_config('lock_timeout', %s, true), set_config('application_name', %s, true),"
        " set_config('jit', 'off', true)",  # compiling a batched look-up takes longer than running it
        [_milliseconds(limit), TAG + purpose],
    )
    row = db.rows_of(Lock).select_for_update().filter(pk=1)
    if not row.exists():
        db.rows_of(Lock).bulk_create([Lock(pk=1)], ignore_conflicts=True)
        row.get()


def _queue(limit: float) -> None:
    turn = f"SELECT pg_advisory_xact_lock({QUEUE})"
    if within(min(QUIET_WAIT, limit), turn):
        return
    if limit > QUIET_WAIT:
        logger.warning("Waiting up to %s s for %s.", limit, _holder())
        if within(limit - QUIET_WAIT, turn):
            return
    raise busy(_holder())


def within(seconds: float, *statements: str) -> bool:
    """Run all of the statements, or none if one has to wait for a lock for longer than ``seconds``."""
    [(usual,)] = db.execute("SHOW lock_timeout")
    try:
        with transaction.atomic(db.alias()):
            db.execute("SELECT set_config('lock_timeout', %s, true)", [_milliseconds(seconds)])
            for statement in statements:
                db.execute(statement)
            db.execute("SELECT set_config('lock_timeout', %s, true)", [usual])
    except OperationalError as error:
        if sqlstate(error) != LOCK_TIMEOUT:
            raise
        return False
    return True


def _milliseconds(seconds: float) -> str:
    return str(max(1, int(seconds * 1000)))  # PostgreSQL takes 0 for no limit


def _holder() -> str:
    db.execute("SELECT pg_stat_clear_snapshot()")
    holders = db.execute(
        "SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid)"
        f" WHERE locktype = 'advisory' AND granted AND (classid::int, objid::int) = ({QUEUE})"
        " AND datname = current_database() AND starts_with(application_name, %s)",
        [TAG],
    )
    holder = holders[0][0].removeprefix(TAG) if holders else msg("another writer")
    return msg("%(holder)s, which holds the write lock", holder=holder)


def busy(obstacle: str) -> Busy:
    return Busy(
        msg(
            "Gave up after waiting %(seconds)s s for %(obstacle)s.",
            seconds=setting("LOCK_TIMEOUT"),
            obstacle=obstacle,
        )
    )

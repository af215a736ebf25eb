"""The write lock, which every transaction takes before it creates, merges or undoes.

``SELECT FOR UPDATE`` on a record locks nothing while the record is missing, and locks for each key or model
deadlock between imports. So there are three advisory locks, which are always taken in this order:

1. A tenant's, by its imports.
2. The site's. Tenants' imports hold it together, and all other work holds it alone.
3. That of the shared records, by a tenant's import once it has to write one.

PostgreSQL hands each on in order. The setting ``linking.lock`` says how a transaction holds the site's,
since a savepoint's rollback takes back settings and locks alike.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar
from zlib import crc32

from django.db import DatabaseError, OperationalError, transaction
from psycopg.sql import quote as literal

from linking import db
from linking.conf import setting
from linking.errors import Busy, Refused
from linking.messages import msg, noop

T = TypeVar("T")

logger = logging.getLogger("linking")

DEADLOCK, LOCK_TIMEOUT, NO_TARGET = "40P01", "55P03", "23503"
ATTEMPTS = 5
QUIET_WAIT = 3  # seconds, before saying what we wait for
TAG = "linking: "
SCHEMA = "'linking_keyentry'::regclass::int"  # each schema with this app's tables has its own locks
HELD = "current_setting('linking.lock', true)"
READ_COMMITTED = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"
# JIT is off since compiling a batched look-up takes longer than running it.
TAKE = f"""SELECT current_setting('transaction_isolation'), current_setting('lock_timeout'), {HELD}, \
CASE {HELD} WHEN 'all' THEN true WHEN 'tenant' THEN {{as_tenant}} ELSE {{as_newcomer}} END, \
set_config('lock_timeout', '{{timeout}}', true), set_config('linking.lock', {{held}}, true), \
set_config('application_name', {{name}}, true), set_config('jit', 'off', true)"""

_sites_timeout = ContextVar("sites_timeout", default=0.0)


class Advisory(NamedTuple):
    key: str
    mode: str = ""

    @property
    def attempt(self) -> str:
        return f"pg_try_advisory_xact_lock{self.mode}({self.key})"

    @property
    def wait(self) -> str:
        return f"SELECT pg_advisory_xact_lock{self.mode}({self.key})"


ALONE = Advisory(f"1818848875, {SCHEMA}")  # "link" in ASCII
TOGETHER = ALONE._replace(mode="_shared")
SHARED_RECORDS = Advisory(f"1818848876, {SCHEMA}")


def write(purpose: str, work: Callable[[], T], tenant: str | None = None) -> T:
    """Run ``work`` in a transaction that holds the lock. Those who wait for it are told ``purpose``.

    Without a ``tenant`` it excludes everyone. So does a blank one, for an import of shared records,
    unless this transaction is a tenant's already: it then takes the lock of the shared records.
    """

    def attempt() -> T:
        with writing(purpose, tenant):
            return work()

    return retrying(attempt)


def retrying(attempt: Callable[[], T]) -> T:
    """Try a transaction again if it loses to a writer that ignores the lock.

    That is a deadlock or, once, a linked record that was deleted meanwhile. Inside a caller's transaction
    there is one attempt: the caller's own locks may be the cause.
    """
    passing = {DEADLOCK, NO_TARGET}
    for _ in range(0 if db.is_in_transaction() else ATTEMPTS - 1):
        try:
            return attempt()
        except DatabaseError as error:
            if sqlstate(error) not in passing:
                raise
            passing = {DEADLOCK}
    return attempt()


@contextmanager
def writing(purpose: str, tenant: str | None = None) -> Iterator[None]:
    """A transaction that holds the lock, without the retry."""
    is_nested = db.is_in_transaction()
    try:
        with transaction.atomic(db.alias()), db.reading_primary():
            callers_timeout = take(purpose, tenant, is_first=not is_nested)
            yield
            if is_nested and callers_timeout and not db.connection().needs_rollback:
                db.execute("SELECT set_config('lock_timeout', %s, true)", [callers_timeout])
    except OperationalError as error:
        if sqlstate(error) != LOCK_TIMEOUT:
            raise
        text = noop("another transaction, which has locked a row or table that %(purpose)s needs")
        raise busy(msg(text, purpose=purpose)) from error


def take(purpose: str, tenant: str | None, *, is_first: bool = False) -> str | None:
    """Take the lock in this transaction, in one query if it is free. Returns the timeout that it replaces."""
    locks = [Advisory(f"{SCHEMA}, {crc32(tenant.encode()) >> 1}"), TOGETHER] if tenant else [ALONE]
    as_tenant = [SHARED_RECORDS] if tenant == "" else locks
    held = f"coalesce(nullif({HELD}, ''), '{'tenant' if tenant else 'all'}')"
    query = TAKE.format(
        as_tenant=" AND ".join(one.attempt for one in as_tenant),
        as_newcomer=" AND ".join(one.attempt for one in locks),
        held="'all'" if tenant is None else held,
        timeout=milliseconds(timeout_now()),
        name=literal(TAG + purpose),
    )
    [(level, usual, was_held, is_taken, timeout, *_)] = db.execute(f"{READ_COMMITTED}; " * is_first + query)
    _check_isolation(level)
    if not is_taken:
        _wait_for(*(as_tenant if was_held == "tenant" else locks))
    return None if usual == timeout else str(usual)


@contextmanager
def if_free() -> Iterator[bool]:
    """A transaction that has the whole lock if nobody else has any of it. Yields whether that is so."""
    with read_committed():
        yield db.execute(f"SELECT {ALONE.attempt}") == [(True,)]


def take_shared_records() -> None:
    """For a transaction that holds the lock. What it has read of shared records may be out of date now."""
    if db.execute(f"SELECT {SHARED_RECORDS.attempt}") != [(True,)]:
        _wait_for(SHARED_RECORDS)


def when_alone(work: Callable[[], object]) -> None:
    """Run work that excludes everyone: now, or after the commit if a tenant's transaction would have to wait.

    Two of those would wait for each other.
    """
    if db.execute(f"SELECT {HELD} IS DISTINCT FROM 'tenant' OR {ALONE.attempt}") == [(True,)]:
        work()
    else:
        transaction.on_commit(work, db.alias())


@contextmanager
def read_committed() -> Iterator[None]:
    """A transaction that sees what the lock's last holder wrote."""
    is_nested = db.is_in_transaction()
    with transaction.atomic(db.alias()):
        for (level,) in db.execute("SHOW transaction_isolation" if is_nested else READ_COMMITTED):
            _check_isolation(level)
        yield


def _check_isolation(level: str) -> None:
    if level != "read committed":
        text = noop("Linking needs READ COMMITTED, but this transaction is %(level)s.")
        raise Refused(msg(text, level=level.upper()))


def timeout_now() -> float:
    """The longest wait for a lock, in seconds."""
    return float(min(setting("LOCK_TIMEOUT"), _sites_timeout.get() or float("inf")))


@contextmanager
def heeding_sites_timeout() -> Iterator[None]:
    """In the block, the connection's own ``lock_timeout`` counts if it is the shorter one."""
    [(own,)] = db.execute("SELECT setting::int FROM pg_settings WHERE name = 'lock_timeout'")
    token = _sites_timeout.set(own / 1000)
    try:
        yield
    finally:
        _sites_timeout.reset(token)


def sqlstate(error: Exception) -> str | None:
    return getattr(error.__cause__, "sqlstate", None)


def milliseconds(seconds: float) -> int:
    return max(1, int(seconds * 1000))  # PostgreSQL takes 0 for no limit


def _wait_for(*locks: Advisory) -> None:
    limit, statements = timeout_now(), [one.wait for one in locks]
    if within(min(QUIET_WAIT, limit), *statements):
        return
    if limit > QUIET_WAIT:
        logger.warning("Waiting up to %g s for %s.", limit, _holder(locks))
        if within(limit - QUIET_WAIT, *statements):
            return
    raise busy(_holder(locks))


def within(seconds: float, *statements: str) -> bool:
    """Run all of the statements, or none if one has to wait for a lock for longer than ``seconds``."""
    [(usual,)] = db.execute("SHOW lock_timeout")
    try:
        with transaction.atomic(db.alias()):
            db.execute(f"SET LOCAL lock_timeout = {milliseconds(seconds)}")
            for statement in statements:
                db.execute(statement)
            db.execute("SELECT set_config('lock_timeout', %s, true)", [usual])
    except OperationalError as error:
        if sqlstate(error) != LOCK_TIMEOUT:
            raise
        return False
    return True


def _holder(locks: tuple[Advisory, ...]) -> str:
    db.execute("SELECT pg_stat_clear_snapshot()")
    holders = db.execute(
        "SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid)"
        " WHERE locktype = 'advisory' AND granted AND pid <> pg_backend_pid()"
        f" AND (classid::int, objid::int) IN ({', '.join(f'({one.key})' for one in locks)})"
        " AND datname = current_database() AND starts_with(application_name, %s)"
        " ORDER BY mode = 'ShareLock', xact_start",
        [TAG],
    )
    holder = holders[0][0].removeprefix(TAG) if holders else msg("another writer")
    return msg("%(holder)s, which holds the write lock", holder=holder)


def busy(obstacle: str) -> Busy:
    text = noop("Gave up after waiting %(seconds)s s for %(obstacle)s.")
    return Busy(msg(text, seconds=format(timeout_now(), "g"), obstacle=obstacle))

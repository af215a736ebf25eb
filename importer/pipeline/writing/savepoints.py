"""A savepoint for each attempt, at one round trip instead of the two of ``atomic()``."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction

from linking import db


class Savepoints:
    """For attempts that follow each other directly: one statement ends the last and begins the next."""

    def __init__(self) -> None:
        self.connection = db.connection()
        self._begin = "SAVEPOINT import_attempt"

    @contextmanager
    def chain(self) -> Iterator[None]:
        """The block around them all, whose end releases the last."""
        with transaction.atomic(db.alias()), self.connection.cursor() as self._cursor:
            yield

    @contextmanager
    def next(self) -> Iterator[None]:
        connection = self.connection
        self._cursor.execute(self._begin)
        self._begin = "RELEASE import_attempt; SAVEPOINT import_attempt"
        waiting = len(connection.run_on_commit)
        try:
            yield
            connection.validate_no_broken_transaction()  # the site's code may have swallowed an error
        except Exception:
            if not connection.connection.closed:
                connection.set_rollback(False)
                self._cursor.execute("ROLLBACK TO import_attempt")
                del connection.run_on_commit[waiting:]
            raise

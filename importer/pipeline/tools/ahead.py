"""Work for Python to do while it would otherwise wait for PostgreSQL."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Generic, Self, TypeVar

from linking import db

T = TypeVar("T")


class ReadAhead(Generic[T]):
    """An iterator that can be told to work out its next item in a thread, while the caller waits for I/O.

    The first item is always worked out in the caller's thread, so only that one may use the database.
    """

    def __init__(self, items: Iterator[T]) -> None:
        self._items = items
        self._thread = ThreadPoolExecutor(1)
        self._next: Future[T | None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()

    def __iter__(self) -> Iterator[T]:
        while (item := self._next.result() if self._next else self._take()) is not None:
            self._next = None
            yield item

    def start(self) -> None:
        self._next = self._next or self._thread.submit(self._take)

    def _take(self) -> T | None:
        return next(self._items, None)


@contextmanager
def checking_meanwhile() -> Iterator[None]:
    """Have the deferred constraints checked now, while the block runs. It should make no query."""
    connection = db.connection()
    with ThreadPoolExecutor(1) as thread:
        checked = thread.submit(connection.connection.execute, "SET CONSTRAINTS ALL IMMEDIATE")
        yield
    with connection.wrap_database_errors:
        checked.result().close()

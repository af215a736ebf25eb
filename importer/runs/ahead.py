"""Loads a run's next chunk in a thread, while the run waits for the database."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Self

from importer.rows import Row
from linking import db

LONG_PARAMETER = 100_000  # characters: some thousands of values to look up


class ReadAhead(ExitStack):
    """Gives the chunks. ``start`` loads the next one, and with ``at_look_ups`` so does a long look-up."""

    def __init__(self, chunks: Iterator[list[Row]]) -> None:
        super().__init__()
        self.at_look_ups = True
        self.spent: object = None  # the last chunk's objects, which take a while to free
        self._chunks, self._thread = chunks, self.enter_context(ThreadPoolExecutor(1))
        self._next: Future[list[Row] | None] | None = None

    def __enter__(self) -> Self:
        self.enter_context(db.connection().execute_wrapper(self._watch))
        return self

    def __iter__(self) -> Iterator[list[Row]]:
        while (rows := self._next.result() if self._next else self._load()) is not None:
            self._next = None
            yield rows

    def start(self) -> None:
        self._next = self._next or self._thread.submit(self._load)

    def _load(self) -> list[Row] | None:
        self.spent = None
        return next(self._chunks, None)

    def _watch(self, execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: Any) -> Any:
        is_look_up = self.at_look_ups and type(params) is list and params and type(params[0]) is str
        if is_look_up and len(params[0]) > LONG_PARAMETER:
            self.start()
        return execute(sql, params, many, context)

"""Keeps on disk what is too much for memory."""

import io
import pickle
import tempfile
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

from linking.errors import Refused
from linking.messages import msg


class Spool:
    """Pages of items in named lanes, in one temporary file that no other process can open."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lanes: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
        self._end = 0

    def add(self, lane: Hashable, page: list[Any], *, is_tree: bool = False) -> None:
        """``is_tree`` says that nothing in the page contains itself, which halves the time."""
        pickler = pickle.Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        pickler.fast = is_tree
        pickler.dump(page)
        data = buffer.getbuffer()
        try:
            self._file.seek(self._end)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise Refused(
                msg(
                    "Cannot write to %(folder)s: %(cause)s. Set TMPDIR.",
                    folder=tempfile.gettempdir(),
                    cause=error.strerror,
                )
            ) from error
        self._lanes[lane].append((self._end, len(data)))
        self._end += len(data)

    def pages(self, lane: Hashable) -> Iterator[list[Any]]:
        for start, size in self._lanes[lane]:
            self._file.seek(start)
            yield pickle.loads(self._file.read(size))

    def items(self, lane: Hashable) -> Iterator[Any]:
        for page in self.pages(lane):
            yield from page

    def close(self) -> None:
        with suppress(OSError):  # a write that failed is tried again on closing
            self._file.close()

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


def pickled(value: Any, *, is_tree: bool) -> bytes:
    """``is_tree`` is quicker for text, and safe if nothing contains itself."""
    pickler = pickle.Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.fast = is_tree
    pickler.dump(value)
    return buffer.getvalue()


class Spool:
    """Pages of items in named lanes, in one temporary file that no other process can open."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lanes: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
        self._end = 0

    def add(self, lane: Hashable, page: list[Any], *, is_tree: bool = False) -> None:
        self._lanes[lane].append(self.write(page, is_tree=is_tree))

    def write(self, page: list[Any], *, is_tree: bool = False) -> tuple[int, int]:
        """Gives the place to ``read``."""
        data = pickled(page, is_tree=is_tree)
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
        self._end += len(data)
        return self._end - len(data), len(data)

    def read(self, place: tuple[int, int]) -> list[Any]:
        self._file.seek(place[0])
        return pickle.loads(self._file.read(place[1]))  # type: ignore[no-any-return]

    def pages(self, lane: Hashable) -> Iterator[list[Any]]:
        for place in self._lanes[lane]:
            yield self.read(place)

    def items(self, lane: Hashable) -> Iterator[Any]:
        for page in self.pages(lane):
            yield from page

    def close(self) -> None:
        with suppress(OSError):  # a write that failed is tried again on closing
            self._file.close()

"""Rows kept on disk, so that a format that is slow to parse is parsed once."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Generic, TypeVar

from importer.reading.source import Content

T = TypeVar("T")


class Spool(Generic[T]):
    """Takes all of ``items`` at once, and gives them back as often as asked."""

    def __init__(self, items: Iterable[T], stack: ExitStack) -> None:
        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        for item in items:
            pickle.dump(item, file)
        self.content = Content(file)
        self.progress = self.content.progress

    def __iter__(self) -> Iterator[T]:
        with self.content.open() as file:
            while file.peek(1):
                yield pickle.load(file)

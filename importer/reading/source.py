"""A path, standard input or an open file, as unpacked bytes that can be read again and again."""

import gzip
import io
import os
import sys
import tempfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO, Any

from importer.reading.limits import check_size, check_unpacked_size
from linking.errors import Refused

Source = str | os.PathLike[str] | IO[bytes]
BLOCK = 1 << 16


class Content:
    """A file's bytes. Each ``open()`` has a position of its own."""

    def __init__(self, file: IO[bytes], *, packed: bool = False) -> None:
        self.file, self.packed = file, packed
        file.seek(0, os.SEEK_END)
        self.size = file.tell()
        self.reached = 0

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_Cursor(self), BLOCK)

    def read(self, start: int, length: int) -> bytes:
        self.file.seek(start)
        block = self.file.read(length)
        self.reached = start + len(block)
        return block

    def progress(self) -> float:
        return min(self.reached / self.size, 1.0) if self.size else 1.0


class _Cursor(io.RawIOBase):
    def __init__(self, content: Content) -> None:
        self.content, self.position = content, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self.content.read(self.position, len(buffer))
        buffer[: len(block)] = block
        self.position += len(block)
        return len(block)


def name_of(source: Source) -> str:
    if source == "-":
        return "standard input"
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.path.basename(path) or str(path) if isinstance(path, str | os.PathLike) else "file"


def content_of(source: Source, stack: ExitStack) -> Content:
    """Open ``source``. Closing ``stack`` closes what was opened here, and never the caller's file."""
    file = _open(source, stack)
    content = Content(file if file.seekable() else _spool(file.read, check_size, stack))
    check_size(content.size)
    return _unpack(content, stack) if content.read(0, 2) == b"\x1f\x8b" else content


def _open(source: Source, stack: ExitStack) -> IO[bytes]:
    if source == "-":
        return _spool(sys.stdin.buffer.read, check_size, stack)
    if isinstance(source, str | os.PathLike):
        return stack.enter_context(open(source, "rb"))
    return source


def _unpack(content: Content, stack: ExitStack) -> Content:
    try:
        with gzip.GzipFile(fileobj=content.open()) as packed:
            return Content(_spool(packed.read, check_unpacked_size, stack), packed=True)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Refused("The gzip file is damaged or cut short.") from error


def _spool(read: Callable[[int], bytes], check: Callable[[int], None], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    while block := read(1 << 20):
        check(copy.tell() + len(block))
        copy.write(block)
    return copy

"""A path, standard input or an open file, as unpacked bytes that can be read again and again."""

import gzip
import io
import os
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from typing import IO, Any, Generic, TypeVar
from zipfile import BadZipFile, ZipFile

from importer.reading import limits
from linking.errors import Refused
from linking.messages import msg
from linking.spool import Spool

Source = str | os.PathLike[str] | IO[bytes]
T = TypeVar("T", bound=tuple[Any, ...])  # a row, whose second item is its cells
BLOCK = 1 << 16
ZIP = b"PK\x03\x04"
_TABLES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson")


class Content:
    """A file's bytes. Each ``open()`` has a position of its own. ``packed`` says what they came in."""

    def __init__(self, file: IO[bytes], packed: str = "") -> None:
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


class SpooledRows(Generic[T]):
    """Keeps ``rows`` on disk, so that a format that is slow to parse is parsed once."""

    def __init__(self, rows: Iterable[T], stack: ExitStack) -> None:
        self.spool = stack.enter_context(closing(Spool()))
        self.places = list(map(self.spool.write, _pages(rows)))
        self.done = 0

    def __iter__(self) -> Iterator[T]:
        for done, place in enumerate(self.places, 1):
            self.done = done
            yield from self.spool.read(place)

    def progress(self) -> float:
        return self.done / len(self.places)


def _pages(rows: Iterable[T]) -> Iterator[list[T]]:
    """Many short rows pickle much faster together. Long ones must not fill the memory."""
    page, size = [], 0
    for row in rows:
        page.append(row)
        if (size := size + len(row[1]) + len("".join(row[1]))) > BLOCK // 4:
            yield page
            page, size = [], 0
    yield page


def path_of(source: Source) -> str | None:
    """Where the file is on disk, also if it is given open."""
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(path) if isinstance(path, str | os.PathLike) and path != "-" else None


def name_of(source: Source) -> str:
    path = "standard input" if source == "-" else path_of(source) or "file"
    return os.path.basename(path) or path


def content_of(source: Source, stack: ExitStack) -> Content:
    """Open ``source``. Closing ``stack`` closes what was opened here, and never the caller's file."""
    file = _open(source, stack)
    content = Content(file if file.seekable() else _copy(file.read, "MAX_FILE_SIZE", stack))
    limits.check("MAX_FILE_SIZE", content.size)
    try:
        if content.read(0, 2) == b"\x1f\x8b":
            with gzip.GzipFile(fileobj=content.open()) as packed:
                return Content(_copy(packed.read, "MAX_UNPACKED_SIZE", stack), "gzipped")
        return _unzipped(content, stack) if content.read(0, 4) == ZIP else content
    except (gzip.BadGzipFile, BadZipFile, EOFError, ValueError, zlib.error) as error:
        is_zip = content.read(0, 4) == ZIP
        raise Refused(
            msg("The workbook or ZIP file is damaged or cut short.")
            if is_zip
            else msg("The gzip file is damaged or cut short.")
        ) from error
    except RuntimeError as error:
        raise Refused(
            msg("The ZIP file has a password, or is packed in a rare way. Unpack it first.")
        ) from error


def _open(source: Source, stack: ExitStack) -> IO[bytes]:
    if source == "-":
        return _copy(sys.stdin.buffer.read, "MAX_FILE_SIZE", stack)
    if isinstance(source, str | os.PathLike):
        return stack.enter_context(open(source, "rb"))
    return source


def _unzipped(content: Content, stack: ExitStack) -> Content:
    """The one table in an archive. A workbook, which is an archive too, stays as it is."""
    with ZipFile(content.file) as archive:
        limits.check("MAX_UNPACKED_SIZE", sum(part.file_size for part in archive.infolist()))
        if {"[Content_Types].xml", "content.xml"} & set(archive.namelist()):
            return content
        files = [name for name in archive.namelist() if os.path.basename(name)[:1] not in ("", ".")]
        tables = [name for name in files if name.lower().endswith(_TABLES)] or files
        if len(tables) != 1:
            raise Refused(
                msg("The ZIP file holds %(count)s files. Unpack it, and give the table.", count=len(tables))
            )
        with archive.open(tables[0]) as packed:
            return Content(_copy(packed.read, "MAX_UNPACKED_SIZE", stack), "zipped")


def _copy(read: Callable[[int], bytes], limit: str, stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    while block := read(1 << 20):
        limits.check(limit, copy.tell() + len(block))
        copy.write(block)
    return copy

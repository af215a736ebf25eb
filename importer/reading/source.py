"""A path, standard input or an open file, as unpacked bytes or text that can be read again and again."""

import gzip
import io
import os
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from importer.reading import limits
from importer.reading.cells import quoted
from linking.errors import Refused
from linking.messages import msg, noop
from linking.spool import Spool

Source = str | os.PathLike[str] | IO[bytes]
BLOCK = 1 << 16
ZIP = b"PK\x03\x04"
_TABLES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson")


def path_of(source: Source) -> str | None:
    """Where the file is on disk, also if it is given open."""
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(path) if isinstance(path, str | os.PathLike) and path != "-" else None


def name_of(source: Source) -> str:
    path = "standard input" if source == "-" else path_of(source) or "file"
    return os.path.basename(path) or path


class Content:
    """A file's bytes. ``packed`` says what they came in. Set ``encoding`` before you ask for ``text()``.

    Closing ``stack`` closes what was opened here, and never the caller's file.
    """

    encoding: str

    def __init__(self, source: Source, name: str, stack: ExitStack) -> None:
        self.name, self.stack, self.packed, self.reached = name, stack, "", 0
        if isinstance(source, str | os.PathLike):
            self.file = sys.stdin.buffer if source == "-" else stack.enter_context(open(source, "rb"))  # noqa: SIM115
        else:
            self.file = source
        if source == "-" or not self.file.seekable():
            self._copy(self.file.read, "MAX_FILE_SIZE")
        self.file.seek(0, os.SEEK_END)
        self.size = self.file.tell()
        limits.check("MAX_FILE_SIZE", self.size)
        if self.read(0, 2) == b"\x1f\x8b":
            self._gunzip()
        elif self.read(0, 4) == ZIP:
            self._unzip()

    def _gunzip(self) -> None:
        self.file.seek(0)
        try:
            self._copy(gzip.GzipFile(fileobj=self.file, mode="rb").read, "MAX_UNPACKED_SIZE", "gzipped")
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise Refused(msg("The gzip file is damaged or cut short.")) from error

    def _unzip(self) -> None:
        """Take the one table in an archive. A workbook, which is an archive too, stays as it is."""
        try:
            archive = self.archive()
            if {"[Content_Types].xml", "content.xml"} & set(archive.namelist()):
                return
            files = [name for name in archive.namelist() if os.path.basename(name)[:1] not in ("", ".")]
            tables = [name for name in files if name.lower().endswith(_TABLES)] or files
            if len(tables) != 1:
                text = noop("The ZIP file holds %(count)s files. Unpack it, and give the table.")
                raise Refused(msg(text, count=len(tables)))
            self._copy(archive.open(tables[0]).read, "MAX_UNPACKED_SIZE", "zipped")
        except (BadZipFile, EOFError, ValueError, zlib.error) as error:
            raise Refused(msg("The workbook or ZIP file is damaged or cut short.")) from error
        except RuntimeError as error:
            message = msg("The ZIP file has a password, or is packed in a rare way. Unpack it first.")
            raise Refused(message) from error

    def _copy(self, read: Callable[[int], bytes], limit: str, packed: str = "") -> None:
        copy = self.stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        while block := read(1 << 20):
            limits.check(limit, copy.tell() + len(block))
            copy.write(block)
        self.file, self.size, self.packed = copy, copy.tell(), packed

    def archive(self) -> ZipFile:
        archive = ZipFile(self.file)
        limits.check("MAX_UNPACKED_SIZE", sum(part.file_size for part in archive.infolist()))
        return archive

    def read(self, start: int, length: int) -> bytes:
        self.file.seek(start)
        block = self.file.read(length)
        self.reached = start + len(block)
        return block

    def open(self) -> io.BufferedReader:
        """The bytes from their start, with a position of their own."""
        return io.BufferedReader(_Cursor(self), BLOCK)

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """The text, with its line ends as they are and without a byte order mark."""
        codec = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            yield io.TextIOWrapper(self.open(), codec, newline="")
        except UnicodeError as error:
            around = b""
            if isinstance(error, UnicodeDecodeError):
                around = error.object[max(error.start - 24, 0) : error.end + 12]
            text = noop("The text is not %(encoding)s near %(text)s. Give %(option)s.")
            near = quoted(around.decode(self.encoding, "replace"))
            raise Refused(msg(text, encoding=self.encoding, text=near, option="--encoding")) from error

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


class SpooledRows:
    """Keeps rows, whose second item is their cells, on disk. So a slow format is parsed once."""

    def __init__(self, rows: Iterable[tuple[Any, ...]], stack: ExitStack) -> None:
        self.spool = stack.enter_context(closing(Spool()))
        self.places, self.done = [], 0
        page, size = [], 0
        for row in rows:  # many short rows pickle much faster together; long ones must not fill the memory
            page.append(row)
            if (size := size + len(row[1]) + len("".join(row[1]))) > BLOCK // 4:
                self.places.append(self.spool.write(page))
                page, size = [], 0
        self.places.append(self.spool.write(page))

    def rows(self) -> Iterator[Any]:
        for done, place in enumerate(self.places, 1):
            self.done = done
            yield from self.spool.read(place)

    def progress(self) -> float:
        return self.done / len(self.places)

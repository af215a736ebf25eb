"""Opening a file of any format as a table."""

import errno
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from importer.reading.delimited import read_delimited
from importer.reading.encoding import encoding_of, open_text, undecodable
from importer.reading.objects import read_json
from importer.reading.options import ReadOptions
from importer.reading.source import Content, Source, content_of, name_of
from importer.reading.table import Knows, Row, Table
from linking.errors import Refused

_NO_OPTIONS = ReadOptions()
_JSON = re.compile(r'\s*(?:\[\s*(?:\{|\[|\]\s*$)|\{\s*(?:"|\}))')
_MARKUP = re.compile(r"\s*<(?:\?xml|!doctype|html|table)\b", re.IGNORECASE)
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    b"%PDF-": "a PDF",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
}


@contextmanager
def open_table(
    source: Source,
    options: ReadOptions = _NO_OPTIONS,
    *,
    name: str | None = None,
    knows: Knows | None = None,
) -> Iterator[Table]:
    """Open a path, ``"-"`` (standard input) or a binary file. Its content decides the format.

    ``knows`` says whether a cell names a column that the caller wants, which helps to find the header.
    Opening, and each pass over the rows, may raise ``Refused``.
    """
    name = name or name_of(source)
    with ExitStack() as stack:
        with _naming(name), ExitStack() as on_failure:
            on_failure.callback(stack.close)  # on a full disk, closing a temporary file fails too
            content = content_of(source, stack)
            table = _read(content, name, options, knows, stack)
            on_failure.pop_all()
        if content.packed:
            table.how["format"] += ", gzipped"

        def rows() -> Iterator[Row]:
            with _naming(name):
                yield from table.rows()

        yield replace(table, read=rows)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """One command may read several files, so a refusal says which."""
    try:
        yield
    except Refused as error:
        raise Refused(f"{name}: {error}") from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise Refused(
                f"Cannot write to {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR."
            ) from error
        raise Refused(f"{error.filename or name}: Cannot read it: {error.strerror or error}.") from error


def _read(content: Content, name: str, options: ReadOptions, knows: Knows | None, stack: ExitStack) -> Table:
    head = content.read(0, 8)
    if head.startswith(b"PK\x03\x04"):
        from importer.reading.workbook import read_workbook

        return read_workbook(content, name, options, knows, stack)
    for signature, what in _OTHER_FORMATS.items():
        if head.startswith(signature):
            raise Refused(f"This is {what}. Save the table as CSV, XLSX or JSON.")
    encoding = options.encoding or encoding_of(content)
    try:
        if _is_json(content, encoding, name) and not options.delimiter:
            return read_json(content, encoding, name, knows, stack)
        return read_delimited(content, encoding, name, options, knows)
    except UnicodeError as error:
        raise undecodable(error, encoding) from error


def _is_json(content: Content, encoding: str, name: str) -> bool:
    with open_text(content, encoding) as text:
        start = text.read(1000)
    if _MARKUP.match(start):
        raise Refused("This is an HTML or XML page. Save the table as CSV, XLSX or JSON.")
    is_named_so = name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    return is_named_so or bool(_JSON.match(start))

"""Opening a file of any format as a table."""

import errno
import re
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from importer.reading.delimited import read_delimited
from importer.reading.encoding import describe_text, encoding_of, undecodable
from importer.reading.grid import rejecting_totals
from importer.reading.objects import read_json
from importer.reading.options import ReadOptions, hint, in_file
from importer.reading.source import ZIP, Content, Source, content_of, name_of
from importer.reading.table import Knows, Row, Table, line_of
from importer.reading.workbook import read_workbook
from linking.errors import Refused
from linking.messages import msg, noop, verbatim

_NO_OPTIONS = ReadOptions()
_JSON = re.compile(r'\s*(?:\[\s*(?:\{|\[|\]\s*$)|\{\s*(?:"|\}))')
_MARKUP = re.compile(r"\s*<(?:\?xml|!doctype|html|table)\b", re.IGNORECASE)
_CONTROL = re.compile(r"[\0-\x08\x0e-\x19]")
_XLS = b"\xd0\xcf\x11\xe0"
_OTHER_FORMATS = {b"%PDF-": noop("a PDF"), b"\x89PNG": noop("an image"), b"\xff\xd8\xff": noop("an image")}
_NOT_TEXT = hint(
    "not_text", "This is not a CSV, XLSX or JSON file. If it is text, give %(option)s.", "encoding"
)


@contextmanager
def open_table(
    source: Source,
    options: ReadOptions = _NO_OPTIONS,
    *,
    name: str | None = None,
    knows: Knows | None = None,
    dotted: Knows | None = None,
) -> Iterator[Table]:
    """Open a path, ``"-"`` (standard input) or a binary file. Its content decides the format.

    ``knows`` says whether a cell names a column that the caller wants, which helps to find the header.
    With it, nested JSON objects give columns such as ``org.name``: all, or those that ``dotted`` accepts.
    Opening, and each pass over the rows, may raise ``Refused``.
    """
    name = name or name_of(source)
    with ExitStack() as stack:
        with _naming(name), ExitStack() as on_failure:
            on_failure.callback(stack.close)  # on a full disk, closing a temporary file fails too
            content = content_of(source, stack)
            table = _read(content, name, options, knows, dotted, stack)
            on_failure.pop_all()
        if content.packed:
            table.how["format"] += f", {content.packed}"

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
        raise in_file(name, error) from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise Refused(
                msg(
                    "Cannot write to %(folder)s: %(cause)s. Set TMPDIR.",
                    folder=tempfile.gettempdir(),
                    cause=error.strerror,
                )
            ) from error
        raise Refused(
            msg(
                "%(name)s: Cannot read it: %(cause)s.",
                name=error.filename or name,
                cause=error.strerror or error,
            )
        ) from error


def _read(
    content: Content,
    name: str,
    options: ReadOptions,
    knows: Knows | None,
    dotted: Knows | None,
    stack: ExitStack,
) -> Table:
    head = content.read(0, 8)
    if head.startswith((ZIP, _XLS)):
        return read_workbook(content, name, options, knows, stack)
    for signature, what in _OTHER_FORMATS.items():
        if head.startswith(signature):
            raise Refused(msg("This is %(what)s. Save the table as CSV, XLSX or JSON.", what=verbatim(what)))
    encoding = options.encoding or encoding_of(content)
    try:
        if _is_json(content, encoding, name) and not options.delimiter:
            table = rejecting_totals(read_json(content, encoding, name, knows, dotted, stack))
            table = _without_last(table, options.skip_last) if options.skip_last else table
        else:
            table = read_delimited(content, encoding, name, options, knows)
        table.how = {"format": ""} | describe_text(content, encoding) | table.how
    except UnicodeError as error:
        raise undecodable(error, encoding) from error
    return table


def _without_last(table: Table, count: int) -> Table:
    def rows() -> Iterator[Row]:
        last: deque[Row] = deque()
        for row in table.rows():
            last.append(row)
            if len(last) > count:
                yield last.popleft()
        table.footer[:] = [line_of(cells) for _, cells, _ in last]

    return replace(table, read=rows)


def _is_json(content: Content, encoding: str, name: str) -> bool:
    """Text that is no table at all is refused here."""
    start = content.read(0, 1000).decode(encoding, "replace").lstrip("\ufeff")
    if len(_CONTROL.findall(start)) > 8 + len(start) // 25:
        raise Refused(_NOT_TEXT())
    if _MARKUP.match(start):
        raise Refused(msg("This is an HTML or XML page. Save the table as CSV, XLSX or JSON."))
    is_named_so = name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    return is_named_so or bool(_JSON.match(start))

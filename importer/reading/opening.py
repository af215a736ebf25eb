"""Opening a file as a table: which format it has, and which encoding."""

import codecs
import errno
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice

from chardetng_py import EncodingDetector

from importer.conf import code_page
from importer.reading.cells import quoted
from importer.reading.delimited import read_delimited
from importer.reading.objects import read_json
from importer.reading.options import ReadOptions, in_file
from importer.reading.source import BLOCK, ZIP, Content, Source, name_of
from importer.reading.table import Knows, Row, Table
from importer.reading.workbook import read_workbook
from linking.errors import Refused
from linking.messages import msg, noop, verbatim

_NO_OPTIONS = ReadOptions()
_JSON = re.compile(r'\s*(?:\[\s*(?:\{|\[|\]\s*$)|\{\s*(?:"|\}))')
_MARKUP = re.compile(r"\s*<(?:\?xml|!doctype|html|table)\b", re.IGNORECASE)
_CONTROL = re.compile(r"[\0-\x08\x0e-\x19]")
_XLS = b"\xd0\xcf\x11\xe0"
_OTHER_FORMATS = {b"%PDF-": noop("a PDF"), b"\x89PNG": noop("an image"), b"\xff\xd8\xff": noop("an image")}

_ENOUGH = 200_000  # bytes for the detector, which reads 8 MB a second
_LATIN = {"cp1250", "cp1252", "cp1254", "cp1257", "cp1258", "iso8859-2", "iso8859-4", "iso8859-13"}
# The detector's names are those of the web, which mean these wider Windows encodings.
_WINDOWS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "Big5": "cp950"}
_WORD = re.compile(r"[0-9A-Za-z]{0,20}(?:[^\0-\x7f][0-9A-Za-z]{0,20}){1,20}")
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{3}")
# As Windows-1252 reads Mac Roman: CafŽ, MŸller, Espa–a, JohnÕs, OÕNeil, Bj¿rn and 1914Ð18.
_NOT_IN_A_WORD = re.compile(
    rb"[a-z][\x87-\x8c\x8e\x9f\xd5]|[A-Z][\x87-\x8c\x8e\x9f][a-z]|[aeiou]\x96[aeiou]"
    rb"|[A-Z]\xd5[A-Z][a-z]|[a-z]\xbf[a-z]|\d\xd0\d"
)
_POUNDS = re.compile(r"\W?£\d[!-~]*")  # which is never Ł10
_UTF8_LINE = re.compile(
    rb"^(?:[ -~\t]*+(?:[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]))++[ -~\t\r]*+$", re.MULTILINE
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
    with _naming(name), ExitStack() as opening:  # on a full disk, closing a temporary file fails too
        content = Content(source, name, opening)
        table = _read(content, options, knows, dotted)
        opened = opening.pop_all()
    if content.packed:
        table.how["format"] += f", {content.packed}"

    def rows() -> Iterator[Row]:
        with _naming(name):
            found = table.rows()
            if first := next(found, None):
                yield first
                yield from found
            elif 0 < len(table.footer) < (options.skip_last or 0):  # a quiet night has just its footer
                text = noop("%(option)s leaves out every row. Give a lower number.")
                raise Refused(msg(text, option="--skip-last"))

    with opened:
        yield replace(table, read=rows)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """One command may read several files, so a refusal says which."""
    try:
        yield
    except Refused as error:
        raise in_file(name, error) from error
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        text = noop("%(name)s: Cannot read it: %(cause)s.")
        text = noop("Cannot write to %(folder)s: %(cause)s. Set TMPDIR.") if is_full else text
        places = {"name": error.filename or name, "folder": tempfile.gettempdir()}
        raise Refused(msg(text, cause=error.strerror or error, **places)) from error


def _read(content: Content, options: ReadOptions, knows: Knows | None, dotted: Knows | None) -> Table:
    head = content.read(0, 1000)
    if head.startswith((ZIP, _XLS)):
        return read_workbook(content, options, knows)
    for signature, what in _OTHER_FORMATS.items():
        if head.startswith(signature):
            raise Refused(msg("This is %(what)s. Save the table as CSV, XLSX or JSON.", what=verbatim(what)))
    content.encoding = codecs.lookup(options.encoding or _encoding_of(content)).name
    start = head.decode(content.encoding, "replace").lstrip("\ufeff")
    if len(_CONTROL.findall(start)) > 8 + len(start) // 25:
        text = noop("This is not a CSV, XLSX or JSON file. If it is text, give %(option)s.")
        raise Refused(msg(text, option="--encoding"))
    if _MARKUP.match(start):
        raise Refused(msg("This is an HTML or XML page. Save the table as CSV, XLSX or JSON."))
    is_named_json = content.name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    if (is_named_json or _JSON.match(start)) and not options.delimiter:
        table = read_json(content, options.skip_last or 0, knows, dotted)
    else:
        table = read_delimited(content, options, knows)
    table.how = {"format": ""} | _describe_text(content) | table.how
    return table


def _encoding_of(content: Content) -> str:
    """The codec's name. It is refused if a Latin code page other than the site's may be meant."""
    head = content.read(0, BLOCK)
    if (declared := json.detect_encoding(head)) != "utf-8":  # a byte order mark, or UTF-16's zero bytes
        return declared
    blocks, sample = _beyond_ascii(content), b""
    while len(sample) < _ENOUGH and (block := next(blocks, None)):
        sample += block
    detector = EncodingDetector()
    detector.feed(sample, last=len(sample) < _ENOUGH)
    named = detector.guess(tld=None, allow_utf8=True)
    encoding = codecs.lookup(_WINDOWS.get(named, named)).name
    if encoding == "utf-8":
        return encoding
    if line := _UTF8_LINE.search(sample):
        text = noop(
            "The file mixes encodings: only some lines, such as %(line)s, are UTF-8. Give %(option)s."
        )
        raise Refused(msg(text, line=quoted(line[0].decode().strip()), option="--encoding"))
    has_bare_returns = head.count(b"\r") > 2 * head.count(b"\n")
    if has_bare_returns or (encoding == "cp1252" and _NOT_IN_A_WORD.search(sample)):
        _check_alike(content, encoding, "mac-roman")  # which the detector never names
    if encoding in _LATIN or not _OTHER_SCRIPT.search(sample):  # 5°C alone is no sure sign of Chinese
        _check_alike(content, code_page(), encoding)
        return code_page()
    return encoding


def _beyond_ascii(content: Content) -> Iterator[bytes]:
    """The lines that are not ASCII, some at a time."""
    with content.open() as file:
        for block in iter(partial(file.read, BLOCK), b""):
            if not block.isascii():
                lines = (block + file.readline(BLOCK)).splitlines(keepends=True)
                yield b"".join(line for line in lines if not line.isascii())


def _check_alike(content: Content, one: str, other: str) -> None:
    """Refuse a file that the two encodings read differently."""
    if one == other:
        return
    for block in _beyond_ascii(content):
        if block.decode(one, "replace") == block.decode(other, "replace"):
            continue
        for word in re.split(rb'[\s,;|"]', block):
            first, second = (word.decode(name, "replace") for name in (one, other))
            if first != second and not _POUNDS.fullmatch(first):
                text = noop(
                    "The encoding is in doubt: a word reads %(word)s as %(encoding)s, and %(other_word)s as "
                    "%(other)s. Give %(option)s."
                )
                words = {"word": quoted(first), "other_word": quoted(second)}
                raise Refused(msg(text, encoding=one, other=other, option="--encoding", **words))


def _describe_text(content: Content) -> dict[str, str]:
    """For ``table.how``: the encoding, and the first words by which a person can check it."""
    how = {noop("encoding"): content.encoding.removesuffix("-sig").upper().replace("CP125", "Windows-125")}
    with content.text() as text:
        blocks = (block for block in iter(partial(text.read, BLOCK), "") if not block.isascii())
        words = dict.fromkeys(found[0] for found in islice(_WORD.finditer(next(blocks, "")), 100))
    return how | {noop("non-ASCII words"): ", ".join(islice(words, 3))} if words else how

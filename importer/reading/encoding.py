"""Bytes to text. A file declares its encoding, or chardetng names it."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from chardetng_py import EncodingDetector

from importer.conf import code_page
from importer.reading.cells import quoted
from importer.reading.options import hint
from importer.reading.source import BLOCK, Content
from linking.errors import Refused
from linking.messages import noop

_ENOUGH = 200_000  # bytes for the detector, which reads 8 MB a second
_LATIN = {"cp1250", "cp1252", "cp1254", "cp1257", "cp1258", "iso8859-2", "iso8859-4", "iso8859-13"}
# The detector's names are those of the web, which mean these wider Windows encodings.
_WINDOWS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "Big5": "cp950"}
_WORD = re.compile(r"[0-9A-Za-z]{0,20}(?:[^\0-\x7f][0-9A-Za-z]{0,20}){1,20}")
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{3}")
# As Windows-1252 reads Mac Roman: CafŽ, MŸller and Espa–a.
_NOT_IN_A_WORD = re.compile(rb"[a-z][\x87-\x8c\x8e\x9f]|[A-Z][\x87-\x8c\x8e\x9f][a-z]|[aeiou]\x96[aeiou]")
_POUNDS = re.compile(r"\W?£\d[!-~]*")  # which is never Ł10
_UTF8_LINE = re.compile(
    rb"^(?:[ -~\t]*+(?:[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]))++[ -~\t\r]*+$", re.MULTILINE
)

_TWO_READINGS = hint(
    "two_encodings",
    "The encoding is in doubt: a word reads %(word)s as %(encoding)s, and %(other_word)s as %(other)s. "
    "Give %(option)s.",
    "encoding",
)
_MIXED = hint(
    "mixed_encodings",
    "The file mixes encodings: only some lines, such as %(line)s, are UTF-8. Give %(option)s.",
    "encoding",
)
_UNDECODABLE = hint("undecodable", "The text is not %(encoding)s near %(text)s. Give %(option)s.", "encoding")


def encoding_of(content: Content) -> str:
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
        raise Refused(_MIXED(line=quoted(line[0].decode().strip())))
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
    for block in _beyond_ascii(content) if one != other else ():
        if block.decode(one, "replace") == block.decode(other, "replace"):
            continue
        for word in re.split(rb'[\s,;|"]', block):
            first, second = (word.decode(name, "replace") for name in (one, other))
            if first != second and not _POUNDS.fullmatch(first):
                words = {"word": quoted(first), "other_word": quoted(second)}
                raise Refused(_TWO_READINGS(encoding=one, other=other, **words))


def open_text(content: Content, encoding: str) -> io.TextIOWrapper:
    """The text, with its line ends as they are and without a byte order mark."""
    name = codecs.lookup(encoding).name
    return io.TextIOWrapper(content.open(), "utf-8-sig" if name == "utf-8" else name, newline="")


def describe_text(content: Content, encoding: str) -> dict[str, str]:
    """For ``table.how``: the encoding, and the first words by which a person can check it."""
    how = {"encoding": codecs.lookup(encoding).name.removesuffix("-sig").upper()}
    how[noop("encoding")] = how["encoding"].replace("CP125", "Windows-125")
    with open_text(content, encoding) as text:
        blocks = (block for block in iter(partial(text.read, BLOCK), "") if not block.isascii())
        words = dict.fromkeys(found[0] for found in islice(_WORD.finditer(next(blocks, "")), 100))
    return how | {noop("non-ASCII words"): ", ".join(islice(words, 3))} if words else how


def undecodable(error: UnicodeError, encoding: str) -> Refused:
    around = b""
    if isinstance(error, UnicodeDecodeError):
        around = error.object[max(error.start - 24, 0) : error.end + 12]
    return Refused(_UNDECODABLE(encoding=encoding, text=quoted(around.decode(encoding, "replace"))))

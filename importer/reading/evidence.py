"""What chardet is shown of a file. It weighs pairs of bytes against prose, and a table of names is no prose.

``python -m tests.benchmarks.encodings`` measures the effect of a change here.
"""

import codecs
import re
from functools import partial

from importer.reading.source import BLOCK, Content

_ENOUGH = 200_000
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))
# Such as á, é and ü. Czech and Hungarian have more of them than Spanish, so they count for Windows-1250.
_ALIKE = bytes(
    byte
    for byte in range(128, 256)
    if bytes([byte]).decode("cp1252", "replace") == bytes([byte]).decode("cp1250", "replace")
)
_TELLING = re.compile(rb"[^\0-\x7f%b]" % _ALIKE)

# The second byte of a Chinese or Japanese character may be ASCII. None of these splits it from the first.
_ADDRESS = re.compile(rb"(?<![\w.+\x80-\xff-])[\w.+-]++@[\w.-]+")
_CAPITAL = re.compile(rb"(?<![\x80-\xff])[A-Z]")
_SEPARATOR = re.compile(rb'(?<![\x80-\xff])[,;|"\t\r\n](?![\x80-\xff])')
_ALIKE_WORD = re.compile(
    rb"(?<![0-9@-{}-\xff])(?:[A-Za-z]*+[%b](?![\x80-\xff]))++[A-Za-z]*+(?![0-9@-{}-\xff])" % _ALIKE
)


def sample_of(content: Content) -> tuple[bytes, bytes]:
    """The lines that are not ASCII, from anywhere in the file, and the evidence that they hold."""
    head = content.read(0, BLOCK)
    controls = len(head) - len(head.translate(None, _CONTROLS))
    if controls > 1 + len(head) // 12 or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return head, head  # UTF-16, or no text at all: it has no lines of bytes
    lines = _lines_beyond_ascii(content)
    # Without the line end, a line that starts "BMW" or "MZ" could pass for the start of a binary format.
    start = b"" if head.startswith(codecs.BOM_UTF8) else b"\n"
    return lines, lines and _as_prose(start + lines + b"\n")


def _lines_beyond_ascii(content: Content) -> bytes:
    found = bytearray()
    with content.open() as file:
        for block in iter(partial(file.read, BLOCK), b""):
            if not block.isascii():
                lines = (block + file.readline(BLOCK)).splitlines(keepends=True)
                found += b"".join(line for line in lines if not line.isascii())
            if len(found) > _ENOUGH:
                break
    return bytes(found).translate(None, _CONTROLS)


def _as_prose(text: bytes) -> bytes:
    """Small letters and spaces, without addresses or the words that Windows-1252 and -1250 read alike."""
    text = _ADDRESS.sub(b"", text)
    if _TELLING.search(text):
        text = _ALIKE_WORD.sub(b"", text)
    return _SEPARATOR.sub(b" ", _CAPITAL.sub(lambda found: found[0].lower(), text))

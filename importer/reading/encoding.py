"""Bytes to text."""

import codecs
import io
import re
from functools import partial

from importer.conf import setting
from importer.reading.cells import quoted
from importer.reading.source import BLOCK, Content
from linking.errors import Refused

_EVIDENCE = 200_000
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))
_UTF8_LINE = re.compile(
    rb"^(?:[ -~\t]*+(?:[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]))++[ -~\t\r]*+$", re.MULTILINE
)


def encoding_of(content: Content) -> str:
    import chardet

    evidence = _evidence(content)
    found = chardet.detect(evidence, max_bytes=len(evidence) + 1, include_encodings=setting("ENCODINGS"))
    if not found["encoding"]:
        raise Refused("This is not a CSV, XLSX or JSON file. If it is text, give its --encoding.")
    if found["encoding"].lower().startswith("windows-") and (line := _UTF8_LINE.search(evidence)):
        shown = quoted(line[0].decode(errors="replace"))
        raise Refused(
            f"The file mixes encodings: only some lines, such as {shown}, are UTF-8. Give --encoding."
        )
    return found["encoding"]


def _evidence(content: Content) -> bytes:
    """The lines that tell encodings apart, from the whole file, so that it need not be in memory."""
    head = content.read(0, BLOCK)
    controls = len(head) - len(head.translate(None, _CONTROLS))
    if controls > 1 + len(head) // 12 or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return head  # UTF-16, or no text at all: it has no lines of bytes
    # Without the line end, a line that starts "BMW" or "MZ" could pass for the start of a binary format.
    found = bytearray(b"" if head.startswith(codecs.BOM_UTF8) else b"\n")
    with content.open() as file:
        for block in iter(partial(file.read, BLOCK), b""):
            if not block.isascii():
                lines = (block + file.readline(BLOCK)).splitlines(keepends=True)
                found += b"".join(line for line in lines if not line.isascii())
            if len(found) > _EVIDENCE:
                break
    return bytes(found).translate(None, _CONTROLS) + b"\n" if found.strip() else b""


def open_text(content: Content, encoding: str) -> io.TextIOWrapper:
    """The text, with its line ends as they are and without a byte order mark."""
    name = codecs.lookup(encoding).name
    return io.TextIOWrapper(content.open(), "utf-8-sig" if name == "utf-8" else name, newline="")


def encoding_name(encoding: str) -> str:
    return codecs.lookup(encoding).name.removesuffix("-sig").upper().replace("CP125", "Windows-125")


def undecodable(error: UnicodeError, encoding: str) -> Refused:
    place = ""
    if isinstance(error, UnicodeDecodeError):
        around = error.object[max(error.start - 24, 0) : error.end + 12]
        place = f" near {quoted(around.decode(encoding, 'replace'))}"
    return Refused(f"The text is not {encoding_name(encoding)}{place}. Give its --encoding.")

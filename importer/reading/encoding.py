"""Bytes to text."""

import codecs
import io
import re

from importer.conf import setting
from importer.reading.cells import quoted
from importer.reading.evidence import sample_of
from importer.reading.source import Content
from linking.errors import Refused

_NEAR_TIE = 0.7  # of the best confidence; among such guesses, the order of the setting decides
_UTF8_LINE = re.compile(
    rb"^(?:[ -~\t]*+(?:[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]))++[ -~\t\r]*+$", re.MULTILINE
)


def encoding_of(content: Content) -> str:
    import chardet

    lines, evidence = sample_of(content)
    listed = [codecs.lookup(name).name for name in setting("ENCODINGS")]
    guesses = chardet.detect_all(
        evidence, ignore_threshold=True, max_bytes=len(evidence) + 1, include_encodings=listed
    )
    if not (best := guesses[0]["encoding"]):
        raise Refused("This is not a CSV, XLSX or JSON file. If it is text, give its --encoding.")
    least = _NEAR_TIE * guesses[0]["confidence"]
    near = {codecs.lookup(g["encoding"] or best).name for g in guesses if g["confidence"] >= least}
    encoding = next((name for name in listed if name in near), best)
    if encoding.startswith("cp125") and (line := _UTF8_LINE.search(lines)):
        shown = quoted(line[0].decode(errors="replace"))
        raise Refused(
            f"The file mixes encodings: only some lines, such as {shown}, are UTF-8. Give --encoding."
        )
    return encoding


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

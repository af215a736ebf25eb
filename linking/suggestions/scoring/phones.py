"""Phone numbers, compared by their ends: lists seldom say which country or area they mean."""

import re

from rapidfuzz.distance import OSA

from linking.suggestions.scoring.evidence import NOTHING, Evidence
from linking.suggestions.scoring.words import LONGEST

SAME = Evidence(4.5, "same phone")
SIMILAR = Evidence(1.0, "similar phone")
DIFFERENT = Evidence(-1.8, "different phone")
LOCAL = 7  # digits

_SEPARATOR = re.compile(r"[;,|\n]| or |:::|(?<=\d{4}) / (?=[\d\W]{8})")
# A trunk prefix, a spreadsheet's decimal point, an extension.
_NOISE = re.compile(r"\(0\)|\.0$|(?<=\d)\W*(?:x|ext|#).*", re.IGNORECASE)
_NO_DIGIT = re.compile(r"\D")


def read_phones(value: str) -> list[str]:
    parts = _SEPARATOR.split(value[:LONGEST])
    numbers = (_NO_DIGIT.sub("", _NOISE.sub("", part)).lstrip("0") for part in parts)
    return [number for number in numbers if len(number) >= LOCAL and not _is_placeholder(number)]


def _is_placeholder(number: str) -> bool:
    return number in "1234567890" or len(set(number[1:])) == 1


def compare_phones(a: tuple[str, ...], b: tuple[str, ...]) -> Evidence:
    return max([_compare(one, other) for one in a for other in b], default=NOTHING)


def _compare(a: str, b: str) -> Evidence:
    if a.endswith(b) or b.endswith(a):
        return SAME
    size = min(len(a), len(b))
    slips = min(OSA.distance(a, b), OSA.distance(a[-size:], b[-size:]))
    return SIMILAR if slips == 1 else DIFFERENT

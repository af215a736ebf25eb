"""Street addresses and places."""

import re
from typing import NamedTuple

from linking.suggestions.scoring.evidence import NOTHING, Evidence
from linking.suggestions.scoring.words import fold, is_misspelt, is_shortened, split, words

SAME = Evidence(4.0, "same address")
SIMILAR = Evidence(2.5, "similar address")
SAME_BUILDING = Evidence(1.5, "same building, different unit")
SAME_STREET = Evidence(0.8, "same street")
OTHER_NUMBER = Evidence(-1.2, "same street, different number")
DIFFERENT = Evidence(-2.7, "different address")
SAME_PLACE = Evidence(0.8, "same place")
OTHER_PLACE = Evidence(-1.2, "different place")

_STREET_TYPES = frozenset(
    words(
        "street st str avenue ave av road rd boulevard blvd blv drive dr lane ln way place pl court ct"
        " highway hwy parkway pkwy square sq terrace ter circle cir trail trl route rte strasse weg"
        " platz gasse straat rue chemin chaussee via viale piazza calle avenida rua jalan jln"
        " lorong ul ulica"
    )
)
_FILLERS = frozenset(words("the at of no nr de du des del la le les am an der"))
_COMPASS = {"north": "n", "south": "s", "east": "e", "west": "w"}
_COMPASS |= {a + b: a[0] + b[0] for a in ("north", "south") for b in ("east", "west")}
_COMPASS |= {short: short for short in _COMPASS.values()}
_ORDINALS = words("first second third fourth fifth sixth seventh eighth ninth tenth")
_SPELLINGS = {word: f"{n}th" for n, word in enumerate(_ORDINALS, 1)} | {"saint": "st", "mount": "mt"}
_UNIT = re.compile(
    r"(?:\b(?:suite|ste|unit|apt|room|rm|floor|fl|level|bldg|building)\b[ .#]*|(?<=.)#\s*)"
    r"([\w-]*\d[\w-]*|[a-z]\b)"
    r"|\b(\d+)(?:st|nd|rd|th) (?:floor|fl)\b"
)
_GLUED_TYPE = re.compile(r"(?<=\w{3})(?:strasse|str|straat)\b")
_NUMBER = re.compile(r"(\d+)(?:(st|nd|rd|th)|[a-z])?")
_RANGE = re.compile(r"(?<=\d)[-/]\d+\b")


class Address(NamedTuple):
    number: str
    street: tuple[str, ...]
    words: tuple[str, ...]  # the street's, and whatever else is there: a building, a corner, a town
    compass: str
    unit: str


def read_address(value: str) -> Address | None:
    text = fold(value)
    unit = found[1] or found[2] if (found := _UNIT.search(text)) else ""
    text = _GLUED_TYPE.sub(" str", _RANGE.sub("", _UNIT.sub(",", text)))
    parts = [[_SPELLINGS.get(word, word) for word in split(part)] for part in text.split(",")]
    number, line = _take_number(parts)
    every = [word for part in parts for word in _naming(part)]
    street = _street(line) or every[:1] or line[:1]
    if not street or "".join(every) in ("na", "none", "null", "tbd", "unknown"):
        return None
    compass = next((_COMPASS[word] for word in line if word in _COMPASS), "")
    return Address(number, tuple(street), tuple(every), compass, unit)


def _take_number(parts: list[list[str]]) -> tuple[str, list[str]]:
    """Removes the house number. Returns it, and the part that names the street."""
    for n, part in enumerate(parts):
        for word in part:
            found = _NUMBER.fullmatch(word) if word[0].isdigit() else None
            # Further on, a long number is a postcode.
            if found and not found[2] and (n == 0 or len(found[1]) < 4 or _STREET_TYPES.intersection(part)):
                part.remove(word)
                return found[1].lstrip("0"), next((p for p in (part, *parts) if _naming(p)), part)
    return "", next(filter(None, parts), [])


def _street(line: list[str]) -> list[str]:
    """The words before ``Road``, or else those after ``Rue``."""
    for n, word in enumerate(line):
        if word in _STREET_TYPES and (before := _naming(line[:n])):
            return before
    return _naming(line)[:3]


def _naming(part: list[str]) -> list[str]:
    kept = [w for w in part if w not in _STREET_TYPES and w not in _FILLERS and w not in _COMPASS]
    return [found[1] if w[0].isdigit() and (found := _NUMBER.fullmatch(w)) else w for w in kept]


def compare_addresses(a: Address | None, b: Address | None) -> Evidence:
    if a is None or b is None or ("box" in a.street) != ("box" in b.street):
        return NOTHING
    if not _is_same_street(a, b):
        return DIFFERENT
    if a.number != b.number:
        return OTHER_NUMBER if a.number and b.number else SAME_STREET
    if a.unit and b.unit and a.unit != b.unit:
        return SAME_BUILDING
    if not a.number:
        return SIMILAR if a.words == b.words else SAME_STREET
    return SIMILAR if a.compass and b.compass and a.compass != b.compass else SAME


def _is_same_street(a: Address, b: Address) -> bool:
    one, other = "".join(a.street), "".join(b.street)
    if one == other or is_misspelt(one, other):
        return True
    if a.number != b.number or not a.number:
        return False
    # With one house number, less will do: "King Dr" and "Martin Luther King Jr Dr".
    if len(other) > 4 and (other in one or one in other) and len(one) > 3:
        return True
    return _is_within(a.street, b.words) or _is_within(b.street, a.words)


def _is_within(some: tuple[str, ...], others: tuple[str, ...]) -> bool:
    return all(any(a == b or is_misspelt(a, b) or is_shortened(a, b) for b in others) for a in some)


def compare_places(a: tuple[str, ...], b: tuple[str, ...]) -> Evidence:
    if not a or not b:
        return NOTHING
    return SAME_PLACE if a == b or _is_within(a, b) or _is_within(b, a) else OTHER_PLACE


def read_place(value: str) -> tuple[str, ...]:
    return tuple([_SPELLINGS.get(word, word) for word in words(value)])

"""Reading and comparing addresses, places, phones, websites, e-mail addresses, dates and other text."""

import re
from contextlib import suppress
from string import digits
from typing import NamedTuple

from rapidfuzz import fuzz
from rapidfuzz.distance import OSA, Prefix

from linking import normalise
from linking.suggestions.scoring.names import GENERIC, Name
from linking.suggestions.scoring.words import (
    LONGEST,
    NOTHING,
    Evidence,
    fold,
    is_misspelt,
    is_shortened,
    split,
    words,
)

# Addresses and places

SAME_ADDRESS = Evidence(4.0, "same_address", 0.82, by_value=True)
SIMILAR_ADDRESS = Evidence(2.5, "similar_address", 0.04, by_value=True)
SAME_BUILDING = Evidence(1.5, "same_building", 0.01)
SAME_STREET = Evidence(0.8, "same_street", 0.03)
OTHER_NUMBER = Evidence(-1.2, "other_number", 0.04)
OTHER_ADDRESS = Evidence(-2.7, "different_address", 0.06)
SAME_PLACE = Evidence(0.8, "same_place", 0.88, by_value=True)
SIMILAR_PLACE = Evidence(0.0, "similar_place", 0.02, by_value=True)
OTHER_PLACE = Evidence(-1.2, "different_place", 0.1)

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


def compare_addresses(a: Address, b: Address) -> Evidence:
    if ("box" in a.street) != ("box" in b.street):
        return NOTHING
    if not _is_same_street(a, b):
        alike = a.number and a.number == b.number and fuzz.ratio("".join(a.street), "".join(b.street)) >= 70
        return SIMILAR_ADDRESS if alike and "".join(a.street + b.street).isalpha() else OTHER_ADDRESS
    if a.number != b.number:
        return OTHER_NUMBER if a.number and b.number else SAME_STREET
    if a.unit and b.unit and a.unit != b.unit:
        return SAME_BUILDING
    if not a.number:
        return SIMILAR_ADDRESS if a.words == b.words else SAME_STREET
    return SIMILAR_ADDRESS if a.compass and b.compass and a.compass != b.compass else SAME_ADDRESS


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
    if a == b or _is_within(a, b) or _is_within(b, a):
        return SAME_PLACE
    return SIMILAR_PLACE if fuzz.ratio("".join(a), "".join(b)) >= 75 else OTHER_PLACE


def read_place(value: str) -> tuple[str, ...]:
    return tuple([_SPELLINGS.get(word, word) for word in words(value)])


# Phones are compared by their ends: lists seldom say which country or area they mean.

SAME_PHONE = Evidence(4.5, "same_phone", 0.8, by_value=True)
SIMILAR_PHONE = Evidence(1.0, "similar_phone", 0.06)
OTHER_PHONE = Evidence(-1.8, "different_phone", 0.14)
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


def compare_phones(a: str, b: str) -> Evidence:
    if a.endswith(b) or b.endswith(a):
        return SAME_PHONE
    size = min(len(a), len(b))
    slips = min(OSA.distance(a, b), OSA.distance(a[-size:], b[-size:]))
    return SIMILAR_PHONE if slips == 1 else OTHER_PHONE


# Websites and e-mail addresses

SAME_DOMAIN = Evidence(5.5, "same_domain", 0.88, by_value=True)
SAME_PAGE = Evidence(5.5, "same_page", 0.02, by_value=True)
SIMILAR_DOMAIN = Evidence(2.5, "similar_domain", 0.02)
OTHER_DOMAIN = Evidence(-1.5, "different_domain", 0.08)
NAME_IN_DOMAIN = Evidence(5.5, "name_in_domain")
SAME_EMAIL = Evidence(7.0, "same_email", 0.7, by_value=True)
SIMILAR_EMAIL = Evidence(2.0, "similar_email", 0.06, by_value=True)
SAME_MAILBOX = Evidence(0.0, "same_mailbox", 0.02)
OTHER_EMAIL = Evidence(-1.5, "different_email", 0.22)

# Stricter than a host name, which "St.John" is too.
_WEB_NAME = re.compile(
    r"(?:https?://|www\.)\S+|[\w.-]{2,}\.(?:[a-z]{2}|app|biz|com|dev|example|info|net|org)/?"
)
_SECTIONS = frozenset({"app", "blog", "home", "mail", "shop", "store", "web"})


def domain_as_name(value: str) -> str | None:
    """The domain, where somebody has put one in place of a name."""
    return normalise.domain(value) if "." in value and _WEB_NAME.fullmatch(value.strip().lower()) else None


def read_site(value: str) -> str | None:
    """A domain, or else a page on a shared host."""
    if domain := normalise.domain(value):
        return domain
    page = normalise.url(value)
    return page.lower() if page and "/" in page else None


SITE_READERS = {"website": read_site, "email": normalise.email_domain, "name": domain_as_name}
"""The kinds of field that may give an organisation's site."""


def stem(site: str) -> str:
    """What a domain is called: ``kopicorner`` for ``shop.kopi-corner.example``."""
    if "/" in site:
        return ""
    first, second, *rest = site.split(".")
    label = second if rest and (first in _SECTIONS or (len(first) < 3 and len(second) > 3)) else first
    if label.startswith("xn--"):
        with suppress(UnicodeError):
            return "".join(words(label[4:].encode().decode("punycode")))
    return label.replace("-", "")


def stems_for(name: Name) -> set[str]:
    """What this name's domain would likely be called."""
    plain = "".join([word for word in name.words if word not in GENERIC])
    return {name.joined, name.joined + name.form, f"the{name.joined}", plain or name.joined}


def compare_sites(a: str, b: str) -> Evidence:
    if a == b:
        return SAME_PAGE if "/" in a else SAME_DOMAIN
    if "/" in a or "/" in b:
        return NOTHING
    related = a.endswith(f".{b}") or b.endswith(f".{a}") or stem(a) == stem(b)
    return SIMILAR_DOMAIN if related else OTHER_DOMAIN


def read_email(value: str) -> str | None:
    return normalise.email(value) if "@" in value else None


def compare_emails(a: str, b: str) -> Evidence:
    if a == b:
        return SAME_EMAIL
    (box_a, host_a), (box_b, host_b) = _mailbox(a), _mailbox(b)
    if OSA.distance(host_a, host_b) > len(min(host_a, host_b, key=len)) // 4:
        return SAME_MAILBOX if box_a == box_b and len(box_a) > 5 else OTHER_EMAIL
    if box_a == box_b:
        return SIMILAR_EMAIL
    numbered = box_a.rstrip(digits) == box_b.rstrip(digits) and len(box_a.rstrip(digits)) < 5
    slipped = OSA.distance(box_a, box_b) <= (max(len(box_a), len(box_b)) + 1) // 5
    return SIMILAR_EMAIL if slipped and not numbered else OTHER_EMAIL


def _mailbox(email: str) -> tuple[str, str]:
    box, _, host = email.rpartition("@")
    return box.partition("+")[0].replace(".", ""), host


# Dates, postcodes and other text.

SAME_TEXT = Evidence(5.2, "same_field", 0.7, by_value=True)
SAME_DATE = Evidence(4.0, "same_field", 0.8, by_value=True)
SAME_POSTCODE = Evidence(2.0, "same_field", 0.8, by_value=True)
ONE_SLIP = Evidence(1.5, "nearly_same_field", 0.08, by_value=True)
SIMILAR_TEXT = Evidence(0.5, "similar_field", 0.04)
SAME_START = Evidence(0.0, "partly_same_field", 0.03)
OTHER_TEXT = Evidence(-1.0, "different_field", 0.15)
OTHER_DATE = Evidence(-3.0, "different_field", 0.05)

_MONTHS = words("jan feb mar apr may jun jul aug sep oct nov dec")
_YEAR_FIRST = re.compile(r"([12]\d{3})(?:\W(\d\d?)\W(\d\d?)|(\d\d)(\d\d))(?:[t ].*)?")
_YEAR_LAST = re.compile(r"(\w+?)(?:st|nd|rd|th)?\W+(\w+?)(?:st|nd|rd|th)?\W+([12]\d{3})")


def read_text(value: str) -> str:
    return " ".join(words(value))


def read_postcode(value: str) -> str:
    """Without spaces, and without the four digits that some add to a ZIP code."""
    return "".join(words(re.sub(r"(?<=^\d{5})-\d{4}$", "", value.strip())))


def read_date(value: str) -> str | None:
    """Eight digits, the year first. Which of the others is the month is left open: see ``compare_dates``."""
    text = value[:LONGEST].strip().lower()
    if found := _YEAR_FIRST.fullmatch(text):
        parts = [part for part in found.groups() if part]
    elif found := _YEAR_LAST.fullmatch(text):
        month, day = (found[1], found[2]) if found[1].isalpha() else (found[2], found[1])
        month = str(_MONTHS.index(month[:3]) + 1) if month[:3] in _MONTHS else month
        parts = [found[3], *((day, month) if month.isdecimal() and int(month) > 12 else (month, day))]
    else:
        return None
    date = "".join(part.zfill(2) for part in parts)
    return date if date.isdigit() else None


def compare_dates(a: str, b: str) -> Evidence:
    if a == b:
        return SAME_DATE
    if OSA.distance(a, b) == 1 or a == b[:4] + b[6:] + b[4:6]:
        return ONE_SLIP
    if OSA.distance(a, b) == 2:
        return SIMILAR_TEXT
    return SAME_START if a[:4] == b[:4] else OTHER_DATE


def compare_postcodes(a: str, b: str) -> Evidence:
    return SAME_POSTCODE if a == b else compare_texts(a, b)


def compare_texts(a: str, b: str) -> Evidence:
    one, other = a.replace(" ", ""), b.replace(" ", "")
    slips, size = OSA.distance(one, other, score_cutoff=2), max(len(one), len(other))
    if not slips:
        return SAME_TEXT
    if slips == 1 and size > 3:
        return ONE_SLIP
    if (slips == 2 and size > 5) or (size > 8 and fuzz.token_sort_ratio(a, b) >= 85):
        return SIMILAR_TEXT
    return SAME_START if Prefix.similarity(one, other) >= max(3, size // 2) else OTHER_TEXT

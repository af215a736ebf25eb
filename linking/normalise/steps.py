"""Normalisers of plain text. Each but ``text``, ``organisation`` and ``email`` does a single thing."""

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import TypeAlias

Normaliser: TypeAlias = Callable[[str], str | None]

_INVISIBLE = re.compile("[\u200b\ufeff\u00ad]")
_WHITE_SPACE = re.compile(r"\s+")
# The exponent is short, so that writing a number out stays cheap.
_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,2})?", re.ASCII)
_SIGN = re.compile(r"(?P<of_number>(?<=\d)[.,/:-](?=\d)|(?<!\w)[.-](?=\d))|[^\w\s#%&@]|_")
_WITHIN_WORDS = ".'\u2018\u2019"
# Only this block: the marks of Indic scripts, Thai and kana are parts of their letters.
_ACCENTS = dict.fromkeys(range(0x300, 0x370)) | str.maketrans("øØłŁđĐħĦ\u0131", "oOlLdDhHi")
# Each legal form, with its other spellings as ``punctuation`` leaves them.
_LEGAL_FORMS = {
    "& co": ["and co", "& company", "and company"],
    "ab": ["aktiebolag"],
    "ag": ["aktiengesellschaft", "a g"],
    "as": ["aksjeselskap", "aktieselskab", "a s"],
    "bhd": ["berhad"],
    "bv": ["besloten vennootschap", "b v"],
    "co": ["company"],
    "co ltd": ["coltd"],
    "corp": ["corporation", "corpn"],
    "gmbh": ["gesellschaft mit beschränkter haftung", "g m b h"],
    "inc": ["incorporated"],
    "kg": ["kommanditgesellschaft", "k g"],
    "kk": ["kabushiki kaisha", "k k"],
    "llc": ["limited liability company", "limited liability co", "l l c"],
    "llp": ["limited liability partnership", "l l p"],
    "lp": ["limited partnership", "l p"],
    "ltd": ["limited"],
    "ltda": ["limitada"],
    "nv": ["naamloze vennootschap", "n v"],
    "oy": ["osakeyhtiö"],
    "plc": ["public limited company", "p l c"],
    "pte ltd": ["pte limited", "pteltd"],
    "pty ltd": ["proprietary limited", "proprietary ltd", "pty limited", "ptyltd"],
    "pvt ltd": ["private limited", "private ltd", "pvt limited", "pvtltd"],
    "sa": ["société anonyme", "societe anonyme", "sociedad anónima", "sociedad anonima", "s a"],
    "sarl": ["société à responsabilité limitée", "sàrl", "sà rl", "s a r l"],
    "sas": ["société par actions simplifiée", "s a s"],
    "sdn bhd": ["sendirian berhad", "sdn berhad", "sdnbhd"],
    "sl": ["sociedad limitada", "s l"],
    "sp z oo": ["spółka z ograniczoną odpowiedzialnością", "sp z o o", "sp zoo"],
    "spa": ["società per azioni", "s p a"],
    "srl": ["società a responsabilità limitata", "s r l"],
}
_SHORT_FORMS = {form: short for short, others in _LEGAL_FORMS.items() for form in (short, *others)}
_FORM_ENDS = {form.split()[-1] for form in _SHORT_FORMS}
_LONGEST_FORM = max(len(form.split()) for form in _SHORT_FORMS)


def text(value: str) -> str | None:
    """The default: ``unicode``, ``trim``, ``collapse`` and ``casefold``."""
    if value.isascii():
        return " ".join(value.lower().split()) or None
    folded = " ".join((unicode(value) or "").casefold().split())
    return unicodedata.normalize("NFC", folded) or None  # folding takes some letters apart


def exact(value: str) -> str | None:
    """The value as it is."""
    return value or None


def unicode(value: str) -> str | None:
    """Compose letters (NFC); drop zero-width spaces, byte order marks and soft hyphens."""
    if value.isascii():
        return value or None
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", value)) or None


def trim(value: str) -> str | None:
    """Drop white space at both ends."""
    return value.strip() or None


def collapse(value: str) -> str | None:
    """Make each run of white space one space, at the ends too."""
    return _WHITE_SPACE.sub(" ", value) or None


def casefold(value: str) -> str | None:
    """Ignore case: ``Straße`` equals ``STRASSE``."""
    return value.casefold() or None


def numeric(value: str) -> str | None:
    """Write a number in its shortest exact form, so ``1.50`` equals ``1.5``. Other text stays."""
    if not _NUMBER.fullmatch(value):
        return value or None
    number = Decimal(value)
    written = format(number, "f") if number else "0"
    return written.rstrip("0").rstrip(".") if "." in written else written


def nullish(value: str) -> str | None:
    """Treat ``NULL``, in any case, as blank."""
    return None if value.strip().lower() in ("", "null") else value


def punctuation(value: str) -> str | None:
    """Ignore punctuation, except within numbers and signs that stand for a word (``C#``, ``R&D``)."""
    bare = _SIGN.sub(_without_punctuation, value)
    return (value if bare == value else " ".join(bare.split())) or None


def _without_punctuation(sign: re.Match[str]) -> str:
    if sign["of_number"] or not unicodedata.category(sign[0]).startswith("P"):
        return sign[0]
    return "" if sign[0] in _WITHIN_WORDS else " "


def organisation(value: str) -> str | None:
    """``text`` and ``punctuation``, with the legal form at the end in one spelling. No word is dropped."""
    name = text(value) or ""
    if not name.replace(" ", "").isalnum():
        name = punctuation(name) or ""
    words, form = name.split(), list[str]()
    while len(words) > 1 and words[-1] in _FORM_ENDS:
        sizes = range(min(len(words) - 1, _LONGEST_FORM), 0, -1)
        size = next((n for n in sizes if " ".join(words[-n:]) in _SHORT_FORMS), 0)
        if not size:
            break
        form.insert(0, _SHORT_FORMS[" ".join(words[-size:])])
        del words[-size:]
    return " ".join(words + form) or None


def accents(value: str) -> str | None:
    """Ignore accents: ``Café`` equals ``Cafe``."""
    if value.isascii():
        return value or None
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", value).translate(_ACCENTS)) or None


def email(value: str) -> str | None:
    """Trim and lower the address. Dots and ``+tags`` stay, since they may name another mailbox."""
    if not value.isascii():
        value = unicode(value) or ""
    return value.strip().lower() or None

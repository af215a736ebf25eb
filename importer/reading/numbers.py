"""Numbers as people write them."""

import re
import unicodedata
from decimal import Decimal

_LONGEST = 400
_SIGNS = str.maketrans({"−": "-", "–": "-", "’": "'"})
_CURRENCY = (
    r"(?:US|[ACRS]|AU|CA|NZ|HK)?\$|[£¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CAD|AUD|[SND][EOK]K|PLN|kr\.?|zł"
)
_MONEY = re.compile(rf"([-+(]?) ?({_CURRENCY}) ?(.+)|(.+?) ?({_CURRENCY})(\)?)")


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    western = rf"[1-9]\d{{0,2}}(?P<group>[{group} '])\d{{3}}(?:(?P=group)\d{{3}})*"
    indian = r"[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else western.replace("group", "other")
    whole = rf"(?P<whole>\d*|{western}|{indian})"
    return re.compile(rf"(?P<sign>[-+]?){whole}(?:[{mark}](?P<part>\d*))?(?P<power>[eE][-+]?\d{{1,3}})?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def read_number(text: str, mark: str) -> Decimal | None:
    """The number that ``text`` is with this decimal mark, if any: ``1.234,50 €`` with ``,`` is 1234.5."""
    if len(text) > _LONGEST:
        return None
    found = _NUMBER[mark].fullmatch(text) or _NUMBER[mark].fullmatch(_bare(text))
    if not found or not (found["whole"] or found["part"]):
        return None
    whole, part = "".join(filter(str.isdigit, found["whole"])), (found["part"] or "").rstrip("0")
    return Decimal(f"{found['sign']}{whole or 0}.{part}{found['power'] or ''}")


def plain_number(number: int | float | Decimal) -> str:
    """Text that needs no decimal mark to be settled: ``1.234`` could be a thousand, so it is ``1.2340``."""
    text = f"{number:f}" if isinstance(number, Decimal) else str(number)
    return text + "0" if "." in text and read_number(text, ",") is not None else text


def currency_of(text: str) -> str | None:
    found = _MONEY.fullmatch(_plain(text)) if len(text) <= _LONGEST else None
    return found[2] or found[5] if found else None


def _plain(text: str) -> str:
    """Spaces, signs and full-width forms as ASCII. ``10²`` must not become ``102``."""
    wide = (unicodedata.normalize("NFKC", c) if "\uff00" < c < "\uffef" else c for c in text)
    return " ".join("".join(wide).split()).translate(_SIGNS)


def _bare(text: str) -> str:
    """Without its currency, and with an accountant's ``(5)`` or ``5-`` as ``-5``."""
    text = _plain(text)
    if money := _MONEY.fullmatch(text):
        text = money[1] + money[3] if money[2] else money[4] + money[6]
    if text[:1] == "(" and text[-1:] == ")":
        return "-" + text[1:-1].strip()
    if text.endswith((",-", ".-")):  # a price in whole units
        return text[:-1]
    return "-" + text[:-1] if text[-1:] == "-" else text

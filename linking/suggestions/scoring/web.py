"""Websites and e-mail addresses, and the names that a domain spells."""

import re
from contextlib import suppress

from linking import normalise
from linking.suggestions.scoring.evidence import NOTHING, Evidence
from linking.suggestions.scoring.names import GENERIC, Name
from linking.suggestions.scoring.words import is_misspelt, words

SAME_DOMAIN = Evidence(5.5, "same domain")
SAME_PAGE = Evidence(5.5, "same web page")
SIMILAR_DOMAIN = Evidence(2.5, "similar domain")
OTHER_DOMAIN = Evidence(-1.5, "different domain")
NAME_IN_DOMAIN = Evidence(5.5, "one's name resembles the other's domain")
SAME_EMAIL = Evidence(7.0, "same email")
SIMILAR_EMAIL = Evidence(2.0, "similar email")
OTHER_EMAIL = Evidence(-1.5, "different email")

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


def compare_sites(a: tuple[str, ...], b: tuple[str, ...]) -> Evidence:
    found = [_compare_sites(one, other) for one in a for other in b]
    return max(found, default=NOTHING)


def _compare_sites(a: str, b: str) -> Evidence:
    if a == b:
        return SAME_PAGE if "/" in a else SAME_DOMAIN
    if "/" in a or "/" in b:
        return NOTHING
    related = a.endswith(f".{b}") or b.endswith(f".{a}") or stem(a) == stem(b)
    return SIMILAR_DOMAIN if related else OTHER_DOMAIN


def spells(sites: tuple[str, ...], names: tuple[Name, ...]) -> bool:
    """Whether a domain is made of one of the names."""
    return any(stem(site) in stems_for(name) for site in sites for name in names)


def read_email(value: str) -> str | None:
    return normalise.email(value) if "@" in value else None


def compare_emails(a: tuple[str, ...], b: tuple[str, ...]) -> Evidence:
    return max([_compare_emails(one, other) for one in a for other in b], default=NOTHING)


def _compare_emails(a: str, b: str) -> Evidence:
    if a == b:
        return SAME_EMAIL
    (box_a, host_a), (box_b, host_b) = _mailbox(a), _mailbox(b)
    if box_a == box_b and (host_a == host_b or is_misspelt(host_a, host_b)):
        return SIMILAR_EMAIL
    return OTHER_EMAIL


def _mailbox(email: str) -> tuple[str, str]:
    box, _, host = email.rpartition("@")
    return box.partition("+")[0].replace(".", ""), host

"""Normalisers of web addresses."""

import re

from linking.normalise.hosts import is_ownerless
from linking.normalise.steps import unicode

# Also as people mistype it: "http:/", "http//", or twice.
_SCHEME = r"(?:https?(?::/*+|//)|(?:[a-z]++:)?//)*+"
_PLAIN = re.compile(r"(?:https?://)?+(?:www\.)?+((?:[a-z0-9-]++\.)++[a-z]{2,}+)(?:/|\Z)")
_ADDRESS = re.compile(
    _SCHEME + r"(?P<user>[^/\\?#\s@]*+@)?(?P<host>[^/\\?#\s@:]++)(?::(?P<port>\d*+))?(?P<rest>[/\\?#].*)?",
    re.IGNORECASE | re.DOTALL,
)
_HOST = re.compile(r"(?:[a-z0-9_-]++\.)++(?:[a-z]{2,}|xn--[a-z0-9-]+)")
_IP_ADDRESS = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")
_TRACKING = re.compile(r"utm_|(?:fbclid|gclid)(?:=|\Z)", re.IGNORECASE)


def domain(value: str) -> str | None:
    """The whole host, if it has one owner: ``https://www.Acme.example/about`` gives ``acme.example``."""
    found = host(value)
    return None if found is None or is_ownerless(found) else found


def email_domain(value: str) -> str | None:
    """The ``domain`` of the part after ``@``."""
    _, at, after = value.partition("@")
    return domain(after) if at and "@" not in after else None


def url(value: str) -> str | None:
    """The page, without scheme, ``www.``, final slash or tracking, and with its parameters sorted."""
    address = _address(value)
    if address is None:
        return None
    name = address["host"] if _IP_ADDRESS.fullmatch(address["host"]) else _host_name(address["host"])
    user, page = address["user"] or "", _page(address["rest"] or "")
    if name is None or (not user and not page and is_ownerless(name)):
        return None
    port = "" if address["port"] in (None, "", "80", "443") else f":{address['port']}"
    return user + name + port + page


def host(value: str) -> str | None:
    """The host of a web or e-mail address, whoever owns it."""
    if plain := _PLAIN.match(value.lower()):
        return plain[1]
    address = _address(value)
    return _host_name(address["host"]) if address else None


def _address(value: str) -> re.Match[str] | None:
    return _ADDRESS.fullmatch((unicode(value) or "").strip())


def _host_name(written: str) -> str | None:
    if not written.isascii():
        import idna

        try:
            written = idna.encode(written, uts46=True).decode()
        except UnicodeError:
            return None
    name = written.lower().removesuffix(".").removeprefix("www.")
    return name if _HOST.fullmatch(name) else None


def _page(rest: str) -> str:
    rest, _, fragment = rest.partition("#")
    path, _, query = rest.partition("?")
    query = "&".join(sorted(one for one in query.split("&") if one and not _TRACKING.match(one)))
    return path.rstrip("/") + (query and f"?{query}") + (fragment and f"#{fragment}")

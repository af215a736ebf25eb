"""Normalisers turn a value into key text, or into ``None``, which is no key.

>>> text(" ACME  corp")
'acme corp'
>>> chain(text, punctuation)("Acme Corp.")
'acme corp'
"""

from collections.abc import Iterable

from linking.errors import Refused
from linking.messages import msg
from linking.normalise import configuration
from linking.normalise.chains import NAMES, Chain, chain, named
from linking.normalise.phones import phone, phone_in
from linking.normalise.signatures import signature
from linking.normalise.steps import (
    Normaliser,
    accents,
    casefold,
    collapse,
    email,
    exact,
    nullish,
    numeric,
    organisation,
    punctuation,
    text,
    trim,
    unicode,
)
from linking.normalise.web import domain, email_domain, host, url

__all__ = [
    "NAMES",
    "Chain",
    "Normaliser",
    "accents",
    "casefold",
    "chain",
    "collapse",
    "configure",
    "domain",
    "email",
    "email_domain",
    "exact",
    "named",
    "nullish",
    "numeric",
    "organisation",
    "phone",
    "phone_in",
    "punctuation",
    "signature",
    "text",
    "trim",
    "unicode",
    "url",
]


def configure(
    *,
    phone_region: str | None = None,
    shared_hosts_add: Iterable[str] = (),
    shared_hosts_remove: Iterable[str] = (),
    free_mail_add: Iterable[str] = (),
    free_mail_remove: Iterable[str] = (),
) -> None:
    """Replace the whole configuration of this process. What is left out returns to its default."""
    configuration.current = configuration.Configuration(
        phone_region.strip().upper() if phone_region else None,
        _hosts("shared_hosts_add", shared_hosts_add),
        _hosts("shared_hosts_remove", shared_hosts_remove),
        _hosts("free_mail_add", free_mail_add),
        _hosts("free_mail_remove", free_mail_remove),
    )


def _hosts(option: str, entries: Iterable[str]) -> frozenset[str]:
    if isinstance(entries, str):
        raise Refused(
            msg(
                "%(option)s takes a list of hosts, not the text %(entries)s.",
                option=option,
                entries=repr(entries),
            )
        )
    hosts = set()
    for entry in entries:
        found = host(entry)
        if found is None:
            raise Refused(
                msg("%(option)s holds %(entry)s, which is no host name.", option=option, entry=repr(entry))
            )
        hosts.add(found)
    return frozenset(hosts)

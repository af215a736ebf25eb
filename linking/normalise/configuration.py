"""What a site may change about the built-in normalisers."""

from collections.abc import Iterable
from dataclasses import dataclass

from linking.errors import Refused


@dataclass(frozen=True)
class Configuration:
    phone_region: str | None = None
    shared_hosts_add: frozenset[str] = frozenset()
    shared_hosts_remove: frozenset[str] = frozenset()
    free_mail_add: frozenset[str] = frozenset()
    free_mail_remove: frozenset[str] = frozenset()


current = Configuration()


def configure(
    *,
    phone_region: str | None = None,
    shared_hosts_add: Iterable[str] = (),
    shared_hosts_remove: Iterable[str] = (),
    free_mail_add: Iterable[str] = (),
    free_mail_remove: Iterable[str] = (),
) -> None:
    """Replace the whole configuration of this process. What is left out returns to its default."""
    global current
    current = Configuration(
        phone_region.strip().upper() if phone_region else None,
        _hosts("shared_hosts_add", shared_hosts_add),
        _hosts("shared_hosts_remove", shared_hosts_remove),
        _hosts("free_mail_add", free_mail_add),
        _hosts("free_mail_remove", free_mail_remove),
    )


def _hosts(option: str, entries: Iterable[str]) -> frozenset[str]:
    from linking.normalise.web import host

    if isinstance(entries, str):
        raise Refused(f"{option} takes a list of hosts, not the text {entries!r}.")
    hosts = set()
    for entry in entries:
        found = host(entry)
        if found is None:
            raise Refused(f"{option} holds {entry!r}, which is no host name.")
        hosts.add(found)
    return frozenset(hosts)

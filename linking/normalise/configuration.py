"""What a site may change about the built-in normalisers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Configuration:
    phone_region: str | None = None
    shared_hosts_add: frozenset[str] = frozenset()
    shared_hosts_remove: frozenset[str] = frozenset()
    free_mail_add: frozenset[str] = frozenset()
    free_mail_remove: frozenset[str] = frozenset()


current = Configuration()

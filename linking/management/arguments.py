"""The arguments that several commands share, and what their words mean."""

import getpass
from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from linking.entities import Entity, registry
from linking.errors import Misused, Refused


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="Such as crm.Company.")


def add_dry_run(parser: ArgumentParser, text: str = "Only say what would happen.") -> None:
    parser.add_argument("--dry-run", action="store_true", help=text)


def add_by(parser: ArgumentParser, who: str) -> None:
    parser.add_argument("--by", metavar="NAME", help=f"{who} Default: the system user.")


def author(options: Mapping[str, Any]) -> str:
    """Who runs the command, for the record: ``--by``, or else the system user."""
    try:
        return options.get("by") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""


def entity_named(label: str) -> Entity:
    if label.lower() not in registry:
        known = ", ".join(sorted(entity.model._meta.label for entity in registry.values()))
        raise Refused(f"'{label}' is no entity. Choose from: {known}.")
    return registry[label.lower()]


def pairs(words: list[str], shape: str) -> dict[str, str]:
    """Reads repeated ``NAME=VALUE`` options."""
    for word in words:
        if "=" not in word:
            raise Misused(f"'{word}' must have the form {shape}.")
    return dict(word.rsplit("=", 1) for word in words)

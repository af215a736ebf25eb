"""Turning command-line words into entities and records."""

from typing import Any

from django.core.exceptions import ValidationError

from linking.entities import Entity, registry
from linking.errors import Misused, Refused


def entity_named(label: str) -> Entity:
    if label.lower() not in registry:
        known = ", ".join(sorted(entity.model._meta.label for entity in registry.values()))
        raise Refused(f"'{label}' is no entity. Choose from: {known}.")
    return registry[label.lower()]


def pk_named(entity: Entity, text: str) -> Any:
    try:
        return entity.to_pk(text)
    except (ValueError, ValidationError) as error:
        raise Refused(f"'{text}' is no id of a {entity.model._meta.verbose_name}.") from error


def pairs(words: list[str], shape: str) -> dict[str, str]:
    """Reads repeated ``NAME=VALUE`` options."""
    for word in words:
        if "=" not in word:
            raise Misused(f"'{word}' must have the form {shape}.")
    return dict(word.rsplit("=", 1) for word in words)

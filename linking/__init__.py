"""Find the record that a name, a domain or any other key refers to."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from linking.entities import Entity, register
    from linking.errors import Busy, InDoubt, Refused
    from linking.keys import Key
    from linking.resolver import Resolver, resolve

__all__ = ["Busy", "Entity", "InDoubt", "Key", "Refused", "Resolver", "register", "resolve"]

# An app's __init__ is imported before models may be, so the names load on first use.
_HOMES = {
    "Busy": "errors",
    "Entity": "entities",
    "InDoubt": "errors",
    "Key": "keys",
    "Refused": "errors",
    "Resolver": "resolver",
    "register": "entities",
    "resolve": "resolver",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

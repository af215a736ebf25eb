"""Find the record that a name, a domain or any other key refers to."""

from typing import TYPE_CHECKING

from linking.lazy import lazy_names

if TYPE_CHECKING:
    from linking.entities import Entity, register
    from linking.errors import Busy, InDoubt, Refused
    from linking.keys import Key
    from linking.resolving.resolver import Resolver, resolve

__all__ = ["Busy", "Entity", "InDoubt", "Key", "Refused", "Resolver", "register", "resolve"]

_HOMES = {
    "Busy": "errors",
    "Entity": "entities",
    "InDoubt": "errors",
    "Key": "keys",
    "Refused": "errors",
    "Resolver": "resolving.resolver",
    "register": "entities",
    "resolve": "resolving.resolver",
}
__getattr__ = lazy_names(__name__, _HOMES)

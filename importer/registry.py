"""Resources by name."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import autodiscover_modules, import_string

from linking.errors import Refused
from linking.messages import msg

if TYPE_CHECKING:
    from importer.compat.base import BaseResource

R = TypeVar("R", bound="type[BaseResource]")

_resources: dict[str, "type[BaseResource]"] = {}


def register(name: str) -> Callable[[R], R]:
    """Class decorator that lets ``import_file NAME`` find a resource in an app's ``resources.py``."""

    def add(resource: R) -> R:
        if _resources.setdefault(name, resource) is not resource:
            raise ImproperlyConfigured(f"Two resources are registered as '{name}'.")
        return resource

    return add


@cache
def registered() -> dict[str, "type[BaseResource]"]:
    autodiscover_modules("resources")
    return _resources


def resource_named(name: str) -> "type[BaseResource]":
    """``name`` is a registered name or a dotted path."""
    from importer.compat.base import BaseResource

    try:
        resource = registered().get(name) or import_string(name)
    except (ImportError, ValueError) as error:
        known = ", ".join(sorted(registered())) or msg("none is registered")
        cause = f" ({error})" if "." in name else ""
        raise Refused(
            msg(
                "There is no resource '%(name)s'%(cause)s. Give a dotted path, or one of: %(known)s.",
                name=name,
                cause=cause,
                known=known,
            )
        ) from error
    if not (isinstance(resource, type) and issubclass(resource, BaseResource)):
        raise Refused(msg("'%(name)s' is no LinkedResource.", name=name))
    return resource


def name_of(resource: "type[BaseResource]") -> str:
    names = (name for name, other in registered().items() if other is resource)
    return next(names, f"{resource.__module__}.{resource.__qualname__}")

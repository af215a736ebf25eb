"""System checks: mistakes in resource declarations."""

from typing import TYPE_CHECKING, Any

from django.core.checks import CheckMessage, Error, Warning
from django.db import router

from importer.models import Run
from importer.registry import registered
from linking import db
from linking.messages import msg

if TYPE_CHECKING:
    from importer.compat.base import BaseResource


def check_resources(**_: Any) -> list[CheckMessage]:
    if router.db_for_write(Run) != db.alias():
        text = msg("The importer and linking apps must be routed to the same database.")
        return [Error(text, id="importer.E001")]
    return [error for resource in registered().values() for error in check_resource(resource)]


def check_resource(kind: "type[BaseResource]") -> list[CheckMessage]:
    from importer.declarations import faults, warnings

    try:
        resource = kind()
    except (TypeError, KeyError):  # it needs arguments, so its first import checks it
        return []
    errors: list[CheckMessage] = [
        Error(text, obj=kind, id=f"importer.E{n:03}") for n, text in faults(resource)
    ]
    return errors or [Warning(text, obj=kind, id=f"importer.W{n:03}") for n, text in warnings(resource)]

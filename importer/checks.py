"""System checks: mistakes in resource declarations."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from django.core.checks import CheckMessage, Error
from django.db import router

from importer.models import Run
from importer.registry import registered
from linking import db

if TYPE_CHECKING:
    from importer.resources import LinkedResource


def check_resources(**_: Any) -> list[CheckMessage]:
    if router.db_for_write(Run) != db.alias():
        return [
            Error("The importer and linking apps must be routed to the same database.", id="importer.E001")
        ]
    return [error for resource in registered().values() for error in check_resource(resource)]


def check_resource(kind: "type[LinkedResource]") -> list[CheckMessage]:
    from importer.pipeline.declarations.faults import faults

    def found() -> Iterator[tuple[int, str]]:
        try:
            resource = kind()
        except (TypeError, KeyError):  # it needs arguments, so its first import checks it
            return
        yield from faults(resource)

    return [Error(message, obj=kind, id=f"importer.E{code:03}") for code, message in found()]

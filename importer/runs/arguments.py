"""Keyword arguments that outlive a request, so that held rows are released with them."""

import json
from collections.abc import Mapping
from typing import Any

from django.apps import apps
from django.db import models

from importer.access import Access
from importer.compat.base import BaseResource
from importer.models import Run
from importer.models.runs import RECORD
from importer.registry import resource_named
from linking.errors import Refused
from linking.messages import msg, noop


def resource_of(run: Run) -> BaseResource:
    """The resource as the run first had it."""
    try:
        kind = resource_named(run.resource)
    except Refused as error:
        text = noop(
            "The resource %(resource)s of run %(run)s is gone. Register it by that name, or undo the run."
        )
        raise Refused(msg(text, resource=run.resource, run=run.pk)) from error
    try:
        return kind(**load(run, run.arguments))
    except TypeError as error:
        raise _unusable(run, error) from error


def _unusable(run: Run, error: Exception) -> Refused:
    text = noop("The resource %(resource)s cannot be made again from what the run stored: %(error)s")
    return Refused(msg(text, resource=run.resource, error=error))


def dump(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Plain values and stored records are kept. The rest, such as a request, is left out."""
    dumped = {name: _dumped(value) for name, value in arguments.items()}
    return {name: value for name, value in dumped.items() if _is_json(value)}


def load(run: Run, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A record that has been deleted since is None. One whose model is gone is refused."""
    try:
        return {name: _loaded(value) for name, value in arguments.items()}
    except LookupError as error:
        raise _unusable(run, error) from error


class Caller(Access):
    """Whoever called ``import_data``. The hooks get their keyword arguments."""

    @classmethod
    def describe(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """For ``Run.access``."""
        return {"class": f"{cls.__module__}.{cls.__name__}", "arguments": dump(arguments)}

    def hook_arguments(self) -> dict[str, Any]:
        return load(self.run, self.run.access["arguments"])


def _dumped(value: Any) -> Any:
    if isinstance(value, models.Model) and value.pk is not None:
        return {RECORD: [value._meta.label, str(value.pk)]}
    return value


def _loaded(value: Any) -> Any:
    if not (isinstance(value, dict) and RECORD in value):
        return value
    label, pk = value[RECORD]
    return apps.get_model(label)._base_manager.filter(pk=pk).first()


def _is_json(value: Any) -> bool:
    try:
        text = json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return "\\u0000" not in text and bool(json.loads(text) == value)

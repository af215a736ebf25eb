"""The exported cell for a field's value.

Stock widgets follow the locale, drop a time's offset and fraction, and do not quote a separator.
Their text would not read back, so ours stands in for it.
"""

import json
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache, partial
from typing import Any

from django.db import models
from django.utils import timezone
from import_export import widgets
from import_export.fields import Field

from importer.fields import is_stock, members
from importer.reading import join_many
from importer.reading.values import plain_number
from linking.tables.behaviour import fields_with_descriptors, overrides
from linking.values import AnyField, as_read, dump

Function = Callable[[Any], Any]


def cell_function(field: Field, model: type, kwargs: Mapping[str, Any]) -> Function:
    """The function from a record to its cell. ``kwargs`` are those of ``export()``."""
    if overrides(type(field), Field, "export"):
        return partial(field.export, **kwargs)
    render = renderer(field, model, kwargs)
    return lambda record: render(field.get_value(record))


def renderer(field: Field, model: type, kwargs: Mapping[str, Any]) -> Function:
    """The function from the value of the field's attribute to its cell."""
    widget = field.widget
    by_widget: Function = partial(widget.render, **kwargs)
    if (source := _unusual_source(model, field.attribute)) and is_stock(field):
        return lambda value: _text(source, as_read(source, value))
    if type(widget) is widgets.CharWidget:
        return lambda value: value if type(value) is str else by_widget(value)
    if type(widget) is widgets.ManyToManyWidget:
        return lambda related: join_many(
            map(partial(member_text, widget), members(related)), widget.separator
        )
    if type(widget) is widgets.JSONWidget:  # which writes 0, false and [] as it does null
        return lambda value: None if value is None else json.dumps(value)
    if not (is_stock(field) and widget.coerce_to_string):
        return by_widget
    return partial(_stock_cell, by_widget, bool(kwargs.get("force_native_type")))


def member_text(widget: widgets.ManyToManyWidget, record: Any) -> str:
    return str(getattr(record, widget.field))


def _stock_cell(by_widget: Function, native: bool, value: Any) -> Any:
    if isinstance(value, datetime):
        moment = timezone.localtime(value) if timezone.is_aware(value) else value
        is_repeated = moment.replace(fold=0).utcoffset() != moment.replace(fold=1).utcoffset()
        # A sheet has no time zones, so only text can tell the two hours apart when the clocks go back.
        return moment.replace(tzinfo=None) if native and not is_repeated else str(moment)
    if isinstance(value, time):
        return value if native else str(value)
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | date) or native:
        return by_widget(value)
    return str(value) if isinstance(value, date) else plain_number(value)


@cache
def _unusual_source(model: type, attribute: str | None) -> AnyField | None:
    """The model's field, if it holds what no stock widget writes well: a list, bytes or an object."""
    if not issubclass(model, models.Model):
        return None
    described = fields_with_descriptors(model)
    for field in model._meta.concrete_fields:
        is_unusual = field.get_internal_type().endswith(
            ("ArrayField", "BinaryField", "HStoreField", "RangeField")
        )
        if field.name == attribute and (is_unusual or field.name in described):
            return field
    return None


def _text(field: AnyField, value: Any) -> str:
    if isinstance(value, list):
        is_flat = not any(item is None or isinstance(item, list | dict) for item in value)
        is_flat &= all(text and text == text.strip() for text in map(str, value))
        is_flat &= bool(value) or not field.null  # where a blank cell stands for null
        return join_many(map(str, value)) if is_flat else json.dumps(value, default=str)
    return "" if value is None else str(dump(field, value))

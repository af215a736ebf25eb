"""Field values: their form when read, when they are blank or the same, and how they are kept in JSON."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from django.core.exceptions import ValidationError
from django.db import models
from django.db.backends.base.operations import BaseDatabaseOperations
from django.utils.functional import Promise

if TYPE_CHECKING:
    AnyField: TypeAlias = models.Field[Any, Any]
else:
    AnyField = models.Field

Values: TypeAlias = dict[str, Any]
"""Field name to value. A foreign key's value is what its column holds."""

PLAIN = frozenset({str, int, bool, type(None)})
INTEGERS: Mapping[str, tuple[int, int]] = BaseDatabaseOperations.integer_field_ranges


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def concrete(model: type[models.Model]) -> type[models.Model]:
    return model._meta.concrete_model or model


def get_field(model: type[models.Model], name: str) -> AnyField:
    return model._meta.pk if name == "pk" else cast("AnyField", model._meta.get_field(name))


def stored_as(field: AnyField) -> AnyField:
    """The field whose values this one holds: itself, or what a foreign key points to."""
    while isinstance(field, models.ForeignKey):
        field = field.target_field
    return field


def translated(value: Any) -> Any:
    """A lazy text as a plain one, which the database driver takes. Other values stay."""
    return str(value) if isinstance(value, Promise) else value


def as_read(field: AnyField, value: Any) -> Any:
    """A value in the form that it has when it is saved and read again.

    A text field turns a UUID into text, and a date field a moment into its day.
    """
    field = stored_as(field)
    if value is None or hasattr(field, "from_db_value") or hasattr(value, "resolve_expression"):
        return value
    if isinstance(value, memoryview):
        return bytes(value)
    prepared = field.get_prep_value(value)
    # It is prepared again on its way in, and a field that hashes its value must not do so twice.
    return prepared if is_djangos(type(field)) or field.get_prep_value(prepared) == prepared else value


def is_djangos(kind: type) -> bool:
    return kind.__module__.startswith("django.")


def is_same(one: Any, other: Any) -> bool:
    """Like ``==``, but as in JSON, ``True`` is not ``1`` at any depth."""
    if one != other:
        return False
    if isinstance(one, dict):
        return all(is_same(value, other[name]) for name, value in one.items())
    if isinstance(one, list):
        return all(map(is_same, one, other))
    return (type(one) is bool) == (type(other) is bool)


def dump(field: AnyField, value: Any) -> Any:
    """A value as JSON can hold it without loss, the way Django's fixtures do."""
    if type(value) in PLAIN or isinstance(field, models.JSONField):
        return value
    field = stored_as(field)
    data: Any = field.value_to_string(cast("Any", SimpleNamespace(**{field.attname: value})))
    return data if data is None or isinstance(data, str | float | int | list | dict) else str(data)  # money's


def verbose_name(model: Any, name: str) -> Any:
    """A field's name as the admin has it, still lazy. It is ``name`` if the model has no such field."""
    fields = model._meta.get_fields() if model else ()
    return next((getattr(field, "verbose_name", name) for field in fields if field.name == name), name)


def load(field: AnyField, data: Any) -> Any:
    """The reverse of ``dump``. Raises ``ValidationError`` if the field's type by now cannot read it."""
    if data is None:
        return None
    field = stored_as(field)
    try:
        value = as_read(field, field.to_python(data))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValidationError(str(error)) from error
    ends = INTEGERS.get(field.get_internal_type()) if type(value) is int else None
    if ends and not ends[0] <= value <= ends[1]:
        raise ValidationError(field.error_messages.get("invalid", "%(value)s"), params={"value": value})
    return value


def load_or(field: AnyField, data: Any, otherwise: Any = None) -> Any:
    try:
        return load(field, data)
    except ValidationError:
        return otherwise


def is_readable(field: AnyField, data: Any) -> bool:
    return load_or(field, data, ...) is not ...


def dump_values(model: type[models.Model], values: Mapping[str, Any]) -> Values:
    return {name: dump(get_field(model, name), value) for name, value in values.items()}


def load_values(model: type[models.Model], data: Mapping[str, Any]) -> Values:
    """Fields that the model has lost since are left out, as are values that their field cannot read now."""
    fields = {field.name: field for field in model._meta.concrete_fields}
    values = {name: load_or(fields[name], value, ...) for name, value in data.items() if name in fields}
    return {name: value for name, value in values.items() if value is not ...}


def is_stamped(field: AnyField) -> bool:
    """Whether ``save()`` gives it the present time."""
    return bool(getattr(field, "auto_now", False) or getattr(field, "auto_now_add", False))

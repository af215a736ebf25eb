"""``Link``: a resource field that finds the related record by its keys."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from django.conf import settings
from django.db.models import Manager
from import_export import widgets
from import_export.fields import Field

from importer.reading import join_many
from importer.reading.values import plain_number
from linking.tables.behaviour import overrides

# These widgets guess ("yes" becomes False, 1.9 becomes 1), so the model's field decides instead.
REPLACED_WIDGETS = (
    widgets.Widget,
    widgets.BooleanWidget,
    widgets.CharWidget,
    widgets.DecimalWidget,
    widgets.DurationWidget,
    widgets.FloatWidget,
    widgets.IntegerWidget,
    widgets.JSONWidget,
)
FORMAT_SETTINGS = {
    widgets.DateWidget: "DATE_INPUT_FORMATS",
    widgets.DateTimeWidget: "DATETIME_INPUT_FORMATS",
    widgets.TimeWidget: "TIME_INPUT_FORMATS",
}


class Link(Field):  # type: ignore[misc]
    """Maps fields of the related model to columns of the file::

        company = Link(name="company", website="company_domain")
        tags = Link(name="tags", separator=";")
        owner = Link(pk="owner_id", email="owner", missing="hold")

    ``missing`` is what happens where no record is found: create, hold, reject or blank.
    ``defaults`` are further values for a record that the link creates. A to-many link adds to what
    is there unless it is to ``replace``. A field that is named like an option goes in a dict:
    ``Link({"missing": "column"})``.
    """

    def __init__(
        self,
        columns: Mapping[str, str] | None = None,
        /,
        *,
        attribute: str | None = None,
        missing: str = "create",
        defaults: Mapping[str, Any] | None = None,
        separator: str | None = None,
        replace: bool = False,
        through_defaults: Mapping[str, Any] | None = None,
        **more: str,
    ) -> None:
        self.columns = {**(columns or {}), **more}
        self.missing = missing
        self.defaults = dict(defaults or {})
        self.separator = separator
        self.replace = replace
        self.through_defaults = dict(through_defaults or {})
        super().__init__(attribute=attribute, column_name=next(iter(self.columns.values()), None))

    def export(self, instance: Any, **kwargs: Any) -> str:
        return self.cell(instance, next(iter(self.columns)))

    def cell(self, instance: Any, field: str) -> str:
        """What the column of one of the related model's fields says for this instance."""
        related = self.get_value(instance)
        if isinstance(related, Manager):
            return join_many((_text(record, field) for record in related.all()), self.separator)
        return "" if related is None else _text(related, field)


class LinkColumn(Field):  # type: ignore[misc]
    """A link's second or later column, so that exports have it too."""

    def __init__(self, link: Link, field: str) -> None:
        super().__init__(column_name=link.columns[field], readonly=True)
        self.link, self.field = link, field

    def export(self, instance: Any, **kwargs: Any) -> str:
        return self.link.cell(instance, self.field)


def is_stock(declared: Field) -> bool:
    """Whether the model's field reads and writes the values, in place of the widget."""
    kind = type(declared.widget)
    if overrides(type(declared), Field, "clean"):
        return False
    if kind in FORMAT_SETTINGS:
        return bool(list(declared.widget.formats) == list(getattr(settings, FORMAT_SETTINGS[kind])))
    return kind in REPLACED_WIDGETS


def _text(record: Any, field: str) -> str:
    value = record.serializable_value(field)
    if isinstance(value, float | Decimal):
        return plain_number(value)
    return "" if value is None else str(value)

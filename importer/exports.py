"""Exports that are safe to open in a spreadsheet, and that import again as they are."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import Any

from django.db import models
from django.utils import timezone
from import_export import widgets
from import_export.fields import Field
from tablib import Dataset

from importer.fields import Link, LinkColumn, is_stock
from importer.reading import Typed, join_many, to_cell
from importer.reading.cells import guard
from importer.reading.values import plain_number
from importer.writing import workbook_bytes
from linking import db
from linking.entities import entity_or_plain
from linking.errors import Refused
from linking.messages import msg
from linking.tables.behaviour import fields_with_descriptors, overrides
from linking.values import AnyField, as_read, dump

ILLEGAL = re.compile("[\0-\b\v\f\x0e-\x1f]")


class Export(Dataset):  # type: ignore[misc]
    """Holds the values as they are stored. Each format protects them in its own way."""

    _popped: Sequence[Any] = ()

    def export(self, format: str, **kwargs: Any) -> Any:
        if format == "xlsx":
            rows = ([_sheet_cell(value) for value in row] for row in self._values())
            return workbook_bytes(self.headers or [], rows)
        if format not in ("csv", "tsv"):
            return super().export(format, **kwargs)
        guarded = Dataset(*map(_guarded, self._values()), headers=_guarded(self.headers or []))
        return guarded.export(format, **kwargs)

    def _values(self) -> list[list[Any]]:
        return list(self._package(dicts=False)[1 if self.headers else 0 :])

    def get_csv(self, **kwargs: Any) -> Any:
        return self.export("csv", **kwargs)

    def get_tsv(self, **kwargs: Any) -> Any:
        return self.export("tsv", **kwargs)

    def get_xlsx(self, **kwargs: Any) -> Any:
        return self.export("xlsx", **kwargs)

    csv, tsv, xlsx = property(get_csv), property(get_tsv), property(get_xlsx)

    def lpop(self) -> Any:
        self._popped = super().lpop()
        return self._popped

    def append(self, row: Sequence[Any], tags: Iterable[str] = ()) -> None:
        """``IMPORT_EXPORT_ESCAPE_FORMULAE_ON_EXPORT`` pops each row, and appends it as text with no ``=``.

        That would lose data, and turn None into "None", so the row goes back as it was.
        """
        popped, self._popped = self._popped, ()
        is_escaped = popped and list(row) == [str(value).removeprefix("=") for value in popped]
        super().append(popped if is_escaped else row, tags)


def _guarded(values: Iterable[Any]) -> list[str]:
    return ["" if value is None else guard(str(value), keep_digits=True) for value in values]


def _sheet_cell(value: Any) -> str:
    if isinstance(value, bool):
        return Typed(str(value).upper(), value)
    if isinstance(value, float | Decimal) and (number := Decimal(str(value))).is_finite():
        return Typed(re.sub(r"\.0*$|(\.\d*?)0+$", r"\1", f"{number:f}"), number)
    if isinstance(value, str) and ILLEGAL.search(value):
        from openpyxl.utils.exceptions import IllegalCharacterError

        raise IllegalCharacterError  # django-import-export replaces them, or refuses, as its setting says
    return to_cell(value)


def cell(field: Field, instance: Any, *, native: bool) -> str | datetime | time | None:
    """What stands in for a stock widget's text, where that would not read back. Else None.

    Those widgets follow the locale, drop a time's offset and fraction, and do not quote a separator.
    """
    widget = field.widget
    if overrides(type(field), Field, "export"):
        return None
    if (source := _unusual_source(instance.__class__, field.attribute)) and is_stock(field):
        return _text(source, as_read(source, field.get_value(instance)))
    if type(widget) is widgets.CharWidget:
        return None
    if type(widget) is widgets.ManyToManyWidget:
        related = field.get_value(instance)
        records = related.all() if related is not None else ()
        return join_many((str(getattr(record, widget.field)) for record in records), widget.separator)
    if not (is_stock(field) and widget.coerce_to_string) or type(widget) is widgets.JSONWidget:
        return None
    value = field.get_value(instance)
    if isinstance(value, datetime):
        moment = timezone.localtime(value) if timezone.is_aware(value) else value
        is_repeated = moment.replace(fold=0).utcoffset() != moment.replace(fold=1).utcoffset()
        # A sheet has no time zones, so only text can tell the two hours apart when the clocks go back.
        return moment.replace(tzinfo=None) if native and not is_repeated else str(moment)
    if isinstance(value, time):
        return value if native else str(value)
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | date) or native:
        return None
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
        return join_many(map(str, value)) if is_flat else json.dumps(value, default=str)
    return "" if value is None else str(dump(field, value))


def in_scope(records: Any, model: type[models.Model], scope: Any) -> Any:
    entity = entity_or_plain(model)
    if not entity.scope:
        if scope is None:
            return records
        raise Refused(msg("%(model)s has no scope to export by.", model=model._meta.label))
    condition = entity.in_scope(entity.scope_text(scope))
    if _can_be_narrowed(records):
        return records.filter(condition)
    records = list(records)
    stored = db.having(db.rows_of(model).filter(condition), "pk", (record.pk for record in records))
    ids = set(stored.values_list("pk", flat=True))
    return [record for record in records if record.pk in ids]


def in_order(records: Any) -> Any:
    """The same records give the same file."""
    return records.order_by("pk") if _can_be_narrowed(records) and not records.ordered else records


def _can_be_narrowed(records: Any) -> bool:
    if not isinstance(records, models.QuerySet):
        return False
    query = records.query
    return not (query.is_sliced or query.combinator or query.values_select or query.distinct_fields)


def with_related(records: Iterable[Any], fields: Sequence[Field], size: int) -> Iterator[Any]:
    """The records, with what ``fields`` follow from them read in one query for each batch and relation."""
    remaining = iter(records)
    while batch := list(islice(remaining, size)):
        if isinstance(batch[0], models.Model):
            paths = {path for field in fields for path in _relations(type(batch[0]), field) if path}
            models.prefetch_related_objects(batch, *sorted(paths))
        yield from batch


def _relations(model: type[models.Model], field: Field) -> list[str]:
    """The part of a field's attribute that follows relations, ``company`` of ``company__name``, and on."""
    field = field.link if isinstance(field, LinkColumn) else field
    path = []
    for name in f"{field.attribute}__{getattr(field.widget, 'field', '')}".split("__"):
        related = {
            other.get_accessor_name() if isinstance(other, models.ForeignObjectRel) else other.name: target
            for other in model._meta.get_fields()
            if isinstance(target := other.related_model, type)
        }
        if name not in related:
            break
        path.append(name)
        model = related[name]
    onward = field.followed(model) if isinstance(field, Link) and path else ()
    return ["__".join(path), *("__".join([*path, rest]) for rest in onward)]

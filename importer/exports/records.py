"""Which records an export has, and their rows.

Making a model instance for each record, and a queryset for each of its to-many fields, is most of
the cost of an export. So a column that depends on one stored value is made from that value, and the
cells of a linked record are made once.
"""

import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache, partial
from itertools import islice
from types import SimpleNamespace
from typing import Any, NamedTuple

from django.db import models
from django.db.models import QuerySet, signals
from django.db.models.fields import related_descriptors as descriptors
from django.db.models.query import ModelIterable
from django.db.models.query_utils import DeferredAttribute
from django.utils import timezone
from import_export import widgets
from import_export.fields import Field

from importer.fields import Link, LinkColumn, is_stock, linked_records, members
from importer.reading.cells import join_many, member_of_many
from importer.reading.values import plain_number
from linking import db
from linking.entities import entity_or_plain
from linking.errors import Refused
from linking.messages import msg
from linking.tables.behaviour import fields_with_descriptors, overrides
from linking.values import AnyField, as_read, dump

MOST_REMEMBERED = 50_000  # linked records of one relation
_ON_LOADING = ("from_db", "__init__", "__setattr__", "__getattribute__")
_UNUSUAL = ("ArrayField", "BinaryField", "HStoreField", "RangeField")
_STORED = (DeferredAttribute, descriptors.ForeignKeyDeferredAttribute)
_TO_ONE = (descriptors.ForwardManyToOneDescriptor, descriptors.ForwardOneToOneDescriptor)

Function = Callable[[Any], Any]
Batch = tuple[Sequence[Any], Sequence[Sequence[Any]]]  # primary keys, and their rows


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
    stored = db.filter_in(db.rows_of(model).filter(condition), "pk", (record.pk for record in records))
    ids = set(stored.values_list("pk", flat=True))
    return [record for record in records if record.pk in ids]


def in_order(records: Any) -> Any:
    """The same records give the same file."""
    return records.order_by("pk") if _can_be_narrowed(records) and not records.ordered else records


def _can_be_narrowed(records: Any) -> bool:
    if not isinstance(records, QuerySet):
        return False
    query = records.query
    return not (query.is_sliced or query.combinator or query.values_select or query.distinct_fields)


def is_plain(records: Any) -> bool:
    """Whether it is a queryset whose records, and those that they link to, are just what is stored."""
    if not isinstance(records, QuerySet):
        return False
    inner: Any = records
    query, static = records.query, inspect.getattr_static
    return not (
        inner._iterable_class is not ModelIterable
        or overrides(type(records), QuerySet, "iterator")
        or any(isinstance(lookup, models.Prefetch) for lookup in inner._prefetch_related_lookups)
        or query.combinator
        or query.extra
        or (query.distinct and query.annotations)
        or any(static(records.model, name) is not static(models.Model, name) for name in _ON_LOADING)
        or signals.post_init.has_listeners(records.model)
    )


def in_batches(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def rows_in_batches(
    records: QuerySet[Any],
    fields: Sequence[Field],
    dehydrate: Sequence[Function | None],
    kwargs: Mapping[str, Any],
    size: int,
) -> Iterator[Batch]:
    """The rows of a queryset that ``is_plain``. ``dehydrate`` has each field's method, if it has one."""
    relations: dict[str, Relation] = {}
    columns = [
        None if method else _column(field, records, kwargs, relations)
        for field, method in zip(fields, dehydrate, strict=True)
    ]
    if columns and all(columns):
        return _from_values(records, list(filter(None, columns)), size)
    functions = [
        column if column and column.is_to_many else method or cell_function(field, records.model, kwargs)
        for field, method, column in zip(fields, dehydrate, columns, strict=True)
    ]
    return _from_instances(records, fields, functions, size)


class Column(NamedTuple):
    """``cells`` takes the values of the attribute ``source`` for a batch of records."""

    source: str
    cells: Callable[[Sequence[Any]], Iterable[Any]]
    is_to_many: bool = False


def _from_values(records: QuerySet[Any], columns: Sequence[Column], size: int) -> Iterator[Batch]:
    sources = list(dict.fromkeys(["pk", *(column.source for column in columns)]))
    for batch in in_batches(records.prefetch_related(None).values_list(*sources).iterator(size), size):
        values = dict(zip(sources, zip(*batch, strict=True), strict=True))
        yield values["pk"], list(zip(*(one.cells(values[one.source]) for one in columns), strict=True))


def _from_instances(
    records: QuerySet[Any], fields: Sequence[Field], makers: Sequence[Column | Function], size: int
) -> Iterator[Batch]:
    """Row by row, since a method may leave something for the next. Only to-many cells are made ahead."""
    followed = [field for field, maker in zip(fields, makers, strict=True) if not isinstance(maker, Column)]
    for batch in in_batches(records.iterator(size), size):
        read_ahead(batch, followed)
        functions = [_in_turn(maker, batch) if isinstance(maker, Column) else maker for maker in makers]
        yield [record.pk for record in batch], [[cell(record) for cell in functions] for record in batch]


def _in_turn(column: Column, records: Sequence[Any]) -> Function:
    cells = iter(column.cells([getattr(record, column.source) for record in records]))
    return lambda _: next(cells)


def _column(
    field: Field, records: QuerySet[Any], kwargs: Mapping[str, Any], relations: dict[str, "Relation"]
) -> Column | None:
    """None if the field needs the whole record."""
    owner, model = _owner(field), records.model
    is_own_export = type(field).export not in (Field.export, Link.export, LinkColumn.export)
    if is_own_export or overrides(type(owner), Field, "get_value"):
        return None
    name, _, rest = (owner.attribute or "").partition("__")
    descriptor: Any = inspect.getattr_static(model, name, None)
    is_annotated = descriptor is None and name in records.query.annotation_select
    if (is_annotated or type(descriptor) in _STORED) and not rest and not isinstance(owner, Link):
        return Column(name, partial(map, _renderer(field, model, kwargs)))
    if type(descriptor) in _TO_ONE and type(field.widget).render.__module__ == widgets.__name__:
        key, cell = descriptor.field, cell_function(field, model, kwargs)
        linked = key.related_model._base_manager.using(records.db)
        relation = relations.setdefault(name, Relation(linked, key.target_field.attname))
        texts = relation.add(owner, lambda record: cell(SimpleNamespace(**{name: record})))
        return Column(key.attname, lambda ids: map(texts(ids).__getitem__, ids))
    if type(descriptor) is descriptors.ManyToManyDescriptor and not rest:
        return _to_many_column(field, descriptor, records.db)
    return None


def _owner(field: Field) -> Field:
    return field.link if isinstance(field, LinkColumn) else field


def _to_many_column(field: Field, descriptor: Any, alias: str) -> Column | None:
    owner, many = _owner(field), descriptor.field
    if isinstance(owner, Link):
        text_of, separator = field.text_of, owner.between_values or ","
    elif type(field.widget) is widgets.ManyToManyWidget:
        text_of, separator = partial(_member, field.widget), field.widget.separator or ","
    else:
        return None
    if descriptor.reverse:
        key, query_name, model = many.m2m_reverse_field_name(), many.name, many.model
    else:
        key, query_name, model = many.m2m_field_name(), many.related_query_name(), many.related_model
    linked = model._default_manager.using(alias)
    relation = Relation(linked, "pk")
    texts = relation.add(owner, lambda one: None if one is None else member_of_many(text_of(one), separator))
    owned = linked.prefetch_related(None).annotate(exported_id=models.F(query_name))
    source = descriptor.through._meta.get_field(key).target_field.attname
    return Column(source, partial(_joined, owned, texts, separator), is_to_many=True)


def _joined(owned: QuerySet[Any], texts: Function, separator: str, ids: Sequence[Any]) -> Iterator[str]:
    """A to-many cell for each of ``ids``, in the order of ``fields.members``."""
    prepare = owned.query.annotations["exported_id"].output_field.get_db_prep_value
    wanted = db.array(one if type(one) is int else prepare(one, db.connection()) for one in ids)
    pairs = list(owned.filter(db.AnyOf(models.F("exported_id"), wanted)).values_list("pk", "exported_id"))
    text_of, found = texts([pk for pk, _ in pairs]), {one: list[str]() for one in ids}
    for pk, one in pairs if owned.ordered else sorted(pairs):
        if text_of[pk] is not None:  # or it was deleted just now
            found[one].append(text_of[pk])
    return map(separator.join, map(found.__getitem__, ids))


class Relation:
    """The cells of the records at the other end of one relation, remembered from batch to batch."""

    def __init__(self, records: QuerySet[Any], key: str) -> None:
        self.records, self.key = records, key
        self.fields: set[Field] = set()
        self.columns: list[tuple[Function, dict[Any, Any]]] = []

    def add(self, field: Field, cell: Function) -> Callable[[Iterable[Any]], dict[Any, Any]]:
        """Takes the function from a linked record, or None, to a cell. Gives one from ids to cells by id."""
        known: dict[Any, Any] = {}
        self.columns.append((cell, known))
        self.fields.add(field)
        return partial(self._cells, known)

    def _cells(self, known: dict[Any, Any], ids: Iterable[Any]) -> dict[Any, Any]:
        wanted = set(ids)
        if missing := wanted.difference(known):
            if len(known) > MOST_REMEMBERED:
                missing = wanted
                for _, cells in self.columns:
                    cells.clear()
            records = list(db.filter_in(self.records, self.key, missing - {None}))
            found = {getattr(one, self.key): one for one in records}
            for field in self.fields:
                _follow(records, _path(field)[1:], field)
            for cell, cells in self.columns:
                cells.update((one, cell(found.get(one))) for one in missing)
        return known


def read_ahead(records: list[Any], fields: Iterable[Field]) -> None:
    """Read what ``fields`` follow from these records, in one query for each relation."""
    if isinstance(records[0], models.Model):
        for field in dict.fromkeys(map(_owner, fields)):
            _follow(records, _path(field), field)


def _path(field: Field) -> list[str]:
    return f"{field.attribute}__{getattr(field.widget, 'field', '')}".split("__")


def _follow(records: list[Any], path: Sequence[str], field: Field) -> None:
    """Along ``path`` as far as it names relations, and from there along the links of a ``Link``."""
    for name in filter(None, path):
        if not records or name not in _relation_names(type(records[0])):
            return
        records = linked_records(records, name)
    if isinstance(field, Link):
        field.read_ahead(records)


def _relation_names(model: type[models.Model]) -> set[str | None]:
    return {
        other.get_accessor_name() if isinstance(other, models.ForeignObjectRel) else other.name
        for other in model._meta.get_fields()
        if isinstance(other.related_model, type)
    }


def cell_function(field: Field, model: type, kwargs: Mapping[str, Any]) -> Function:
    """The function from a record to its cell. ``kwargs`` are those of ``export()``."""
    if overrides(type(field), Field, "export"):
        return partial(field.export, **kwargs)
    render = _renderer(field, model, kwargs)
    return lambda record: render(field.get_value(record))


def _renderer(field: Field, model: type, kwargs: Mapping[str, Any]) -> Function:
    """The function from the value of the field's attribute to its cell.

    Stock widgets follow the locale, drop a time's offset and fraction, and do not quote a separator.
    Their text would not read back, so ours stands in for it.
    """
    widget = field.widget
    by_widget: Function = partial(widget.render, **kwargs)
    if (source := _unusual_source(model, field.attribute)) and is_stock(field):
        return lambda value: _text(source, as_read(source, value))
    if type(widget) is widgets.CharWidget:
        return lambda value: value if type(value) is str else by_widget(value)
    if type(widget) is widgets.ManyToManyWidget:
        return lambda related: join_many((_member(widget, one) for one in members(related)), widget.separator)
    if type(widget) is widgets.JSONWidget:  # which writes 0, false and [] as it does null
        return lambda value: None if value is None else json.dumps(value)
    if not (is_stock(field) and widget.coerce_to_string):
        return by_widget
    return partial(_stock_cell, by_widget, bool(kwargs.get("force_native_type")))


def _member(widget: widgets.ManyToManyWidget, record: Any) -> str:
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
    field = next((one for one in model._meta.concrete_fields if one.name == attribute), None)
    is_unusual = field and field.get_internal_type().endswith(_UNUSUAL)
    return field if is_unusual or attribute in fields_with_descriptors(model) else None


def _text(field: AnyField, value: Any) -> str:
    if isinstance(value, list):
        is_flat = not any(item is None or isinstance(item, list | dict) for item in value)
        is_flat &= all(text and text == text.strip() for text in map(str, value))
        is_flat &= bool(value) or not field.null  # where a blank cell stands for null
        return join_many(map(str, value)) if is_flat else json.dumps(value, default=str)
    return "" if value is None else str(dump(field, value))

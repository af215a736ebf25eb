"""Writes with ``COPY`` and set-based updates, and stores what ``save()`` would."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from types import SimpleNamespace
from typing import Any, cast

from django.db import models, transaction
from django.db.models.sql import Query
from psycopg import ClientCursor

from linking import db
from linking.tables.behaviour import has_own_sql, is_expression
from linking.tables.text import Table, listed
from linking.values import AnyField, Values, as_read, get_field, is_djangos, is_stamped, stored_as

# Never backwards: another writer may have taken ids that it has not committed yet.
ADVANCE = """
SELECT setval(name, %s) FROM (SELECT pg_get_serial_sequence(%s, %s)::regclass AS name) AS sequence
WHERE coalesce(pg_sequence_last_value(name), 0) < %s
"""

# Fields whose Python values the driver takes as they are.
NATIVE = frozenset(
    {
        models.AutoField,
        models.BigAutoField,
        models.BigIntegerField,
        models.BooleanField,
        models.CharField,
        models.DateField,
        models.EmailField,
        models.IntegerField,
        models.SlugField,
        models.TextField,
        models.URLField,
    }
)

RESERVE = """
SELECT array_agg(nextval((SELECT pg_get_serial_sequence(%s, %s)::regclass))) FROM generate_series(1, %s)
"""


class BulkTable:
    def __init__(self, model: type[models.Model]) -> None:
        meta = model._meta
        self.model = model
        self.pk = meta.pk
        self.fields = [field for field in meta.concrete_fields if not field.generated]
        self.auto_now = [field for field in self.fields if getattr(field, "auto_now", False)]
        self.stamped = list(filter(is_stamped, self.fields))
        self.is_serial = isinstance(self.pk, models.AutoField)

    @property
    def knows_result(self) -> bool:
        """Whether the values that it writes are all that the record then has."""
        fields = self.model._meta.concrete_fields
        converted = not all(is_djangos(type(field)) for field in fields)
        return not (converted or any(field.generated or field.has_db_default() for field in fields))

    def reserve(self, count: int) -> list[Any]:
        """Primary keys for new records, so that they can point at each other before they are written."""
        if not self.is_serial:
            return [_default(self.pk) for _ in range(count)]
        params = [db.quote(self.model._meta.db_table), self.pk.column, count]
        return db.execute(RESERVE, params)[0][0] if count else []

    def insert(self, records: Sequence[Values]) -> list[Values]:
        """Returns the records with their defaults. A serial id that one lacks is left to the database."""
        records = self._completed(records)
        optional = [f.name for f in self.fields if f.has_db_default() or (f.primary_key and self.is_serial)]
        shapes = defaultdict(list)
        for values in records:
            shapes[tuple([name for name in optional if name not in values])].append(values)
        for left_out, group in shapes.items():
            fields = [field for field in self.fields if field.name not in left_out]
            columns = [prepared(field, [values[field.name] for values in group]) for field in fields]
            db.copy(
                self.model._meta.db_table, [str(field.column) for field in fields], zip(*columns, strict=True)
            )
        return records

    def update(self, changes: Mapping[Any, Values]) -> None:
        """Adds the ``auto_now`` values to ``changes``, as ``save()`` adds them to an instance."""
        stamps = _stamps(self.auto_now)
        shapes: dict[tuple[str, ...], dict[Any, Values]] = defaultdict(dict)
        for pk, values in changes.items():
            values.update(stamps)
            shapes[tuple(values)][pk] = values
        for names, group in shapes.items():
            self._update([get_field(self.model, name) for name in names], group)

    def statements(self, writes: Iterable[tuple[Any, Values]]) -> Iterator[str]:
        """The SQL of each write by itself: a record's id, or None to insert one, and its values."""
        table, cursor = db.quote(self.model._meta.db_table), ClientCursor(db.connection().connection)
        writes = list(writes)
        inserts = iter(self._completed([values for pk, values in writes if pk is None]))

        @cache
        def template(is_new: bool, *names: str) -> tuple[str, list[AnyField]]:
            fields = [get_field(self.model, name) for name in names]
            columns, marks = listed(f.column for f in fields), ", ".join(["%s"] * len(fields))
            if is_new:
                return f"INSERT INTO {table} ({columns}) VALUES ({marks})", fields
            where = f"{db.quote(str(self.pk.column))} = %s"
            return f"UPDATE {table} SET ({columns}) = ROW({marks}) WHERE {where}", [*fields, self.pk]

        for pk, given in writes:
            values = next(inserts) if pk is None else given | _stamps(self.auto_now)
            sql, fields = template(pk is None, *values)
            row = zip(fields, [*values.values(), pk], strict=False)
            yield cursor.mogrify(sql, [prepared(field, [value])[0] for field, value in row])

    @cached_property
    def _types(self) -> dict[str, str]:
        """Without sizes: a cast to ``varchar(20)`` cuts a longer text, where an assignment refuses it."""
        return Table(self.model).types

    def _update(self, fields: list[AnyField], changes: dict[Any, Values]) -> None:
        types = [self._types[str(field.column)] for field in (self.pk, *fields)]
        is_array = any(name.endswith("]") for name in types)  # unnest would flatten an array of arrays
        if is_array or any(map(has_own_sql, fields)):
            for pk, values in changes.items():
                db.rows_of(self.model).filter(pk=pk).update(**values)
            return
        columns = [prepared(field, [values[field.name] for values in changes.values()]) for field in fields]
        settings = ", ".join(f"{db.quote(str(field.column))} = new.c{n}" for n, field in enumerate(fields))
        db.execute(
            f"UPDATE {db.quote(self.model._meta.db_table)} AS old SET {settings}"
            f" FROM unnest({', '.join(f'%s::{name}[]' for name in types)})"
            f" AS new (id, {', '.join(f'c{n}' for n in range(len(fields)))})"
            f" WHERE old.{db.quote(str(self.pk.column))} = new.id",
            [prepared(self.pk, list(changes)), *columns],
        )

    def _completed(self, records: Sequence[Values]) -> list[Values]:
        constants: Values = {}
        makers: dict[str, Callable[[], Any]] = {}
        for field in self.fields:
            by_database = field.has_db_default() or (field.primary_key and self.is_serial)
            if field.has_default() and (callable(field.default) or is_expression(field.default)):
                makers[field.name] = partial(_default, field)
            elif field.has_default() or not by_database:
                constants[field.name] = _default(field)
        stamps = _stamps(self.stamped)
        records = [{**constants, **values, **stamps} for values in records]
        for name, make in makers.items():
            for values in records:
                if name not in values:
                    values[name] = make()
        return records


def evaluate(field: AnyField, value: Any) -> Any:
    """What the database makes of an expression, or of a value in the field's own SQL."""
    expression = value if is_expression(value) else models.Value(value, field)
    query = Query(None)
    resolved = expression.resolve_expression(query, for_save=True)
    query.add_annotation(models.ExpressionWrapper(resolved, field), "value")
    with transaction.atomic(db.alias()):
        return next(query.get_compiler(db.alias()).results_iter())[0]


def _default(field: AnyField) -> Any:
    value = field.get_default()
    return as_read(field, evaluate(field, value) if is_expression(value) else value)


def _stamps(fields: list[AnyField]) -> Values:
    return {field.name: field.pre_save(cast("Any", SimpleNamespace()), True) for field in fields}


def prepared(field: AnyField, values: list[Any]) -> list[Any]:
    if type(stored_as(field)) in NATIVE:
        return values
    connection = db.connection()
    return [field.get_db_prep_save(value, connection) for value in values]


def keep_ahead(model: type[models.Model], ids: Collection[Any]) -> None:
    """After inserting these ids by hand, make sure that the sequence does not hand them out."""
    pk = model._meta.pk
    if ids and isinstance(pk, models.AutoField):
        db.execute(ADVANCE, [max(ids), db.quote(model._meta.db_table), pk.column, max(ids)])

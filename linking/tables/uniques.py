"""A model's unique indexes, and which stored records have the values that others are to get."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from django.db import DataError, models, transaction

from linking import db
from linking.relations import lineage
from linking.tables.behaviour import has_clean, has_own_sql, has_saving_code, is_expression
from linking.tables.bulk import prepared
from linking.tables.text import Table, UniqueRule, listed
from linking.values import AnyField, Values, is_stamped

HOLDERS = """
SELECT place, key, nulls, id FROM (
    SELECT linking_place AS place, ROW({parts})::text AS key, num_nulls({parts}) AS nulls, {named}
    FROM unnest({arrays}) WITH ORDINALITY AS wanted ({columns}, linking_place) WHERE {condition}
) AS wanted
LEFT JOIN (SELECT {pk}::text AS id, {named} FROM {table} WHERE {condition}) AS stored USING ({names})
"""


class UniqueIndex:
    """``fields`` are those that its parts or its condition use. ``is_plain``: no code fills in a field."""

    def __init__(self, table: Table, rule: UniqueRule, is_plain: bool) -> None:
        self.table, self.rule = table, rule
        own = table.model._meta.local_concrete_fields
        self.fields = [field for field in own if _uses(field, *rule.parts, rule.condition)]
        self.names = tuple(field.name for field in self.fields)
        self.types = [table.types[str(field.column)] for field in self.fields]
        self.defaults = {
            f.name: constant_default(f) for f in self.fields if is_plain or not _uses(f, *rule.parts)
        }

    @property
    def is_foreseeable(self) -> bool:
        is_array = any(name.endswith("]") for name in self.types)  # unnest would flatten an array of arrays
        return bool(self.fields) and not (is_array or any(f.generated or has_own_sql(f) for f in self.fields))

    @property
    def has_default(self) -> bool:
        """Whether a new record may take a value in it that nobody has given."""
        return any(value not in (None, ...) for value in self.defaults.values())

    def is_conditional_on(self, names: Collection[str]) -> bool:
        return any(_uses(field, self.rule.condition) for field in self.fields if field.name in names)

    def look_up(self, records: Sequence[Values]) -> dict[int, tuple[str, int, str | None]]:
        """By position, for the records that it would cover: their key, its nulls, and the id that has it."""
        parts, condition = [part.replace("%", "%%") for part in self.rule.parts], self.rule.condition
        names = [f"linking_{n}" for n in range(len(parts))]
        query = HOLDERS.format(
            parts=", ".join(parts),
            names=", ".join(names),
            named=", ".join(f"{part} AS {name}" for part, name in zip(parts, names, strict=True)),
            arrays=", ".join(f"%s::{name}[]" for name in self.types),
            columns=listed(field.column for field in self.fields),
            condition=condition.replace("%", "%%"),
            pk=db.quote(self.table.key[0]),
            table=self.table.name,
        )
        columns = [prepared(field, [values.get(field.name) for values in records]) for field in self.fields]
        try:
            with transaction.atomic(db.alias()):
                return {place - 1: (key, nulls, pk) for place, key, nulls, pk in db.execute(query, columns)}
        except DataError:  # writing will find the record to blame
            return {}


def unique_indexes(model: type[models.Model], *, hooked: bool = False) -> list[UniqueIndex]:
    """Those of its own table and its parents', but for any whose values only the database can work out."""
    tables = map(Table, reversed(lineage(model)))  # in the order in which they are written
    is_plain = not (hooked or has_saving_code(model) or has_clean(model))
    found = (UniqueIndex(table, rule, is_plain) for table in tables for rule in table.unique_rules)
    return [index for index in found if index.is_foreseeable]


def _uses(field: AnyField, *sql: str) -> bool:
    """Text in quotes, and the name of a function or a type, is no column."""
    words = re.sub(r"'[^']*'|::\w+|\w+\(", " ", " ".join(sql))
    return bool(re.search(rf"(?<!\w){re.escape(str(field.column))}(?!\w)", words))


def constant_default(field: AnyField) -> Any:
    """The field's default, or ``...`` if it is only known when a record is written."""
    value = field.default if field.has_default() else field.db_default
    if value is models.NOT_PROVIDED:
        return ... if is_stamped(field) else field.get_default()
    return ... if callable(value) or is_expression(value) else value

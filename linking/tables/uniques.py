"""A model's unique indexes, and which stored records have the values that others are to get."""

from collections.abc import Collection, Sequence
from typing import Any

from django.db import DataError, models, transaction

from linking import db
from linking.relations import lineage
from linking.tables.behaviour import has_clean, has_saving_code, is_expression
from linking.tables.supposing import as_rows, can_ask, fields_in, uses
from linking.tables.text import Table, UniqueRule
from linking.values import AnyField, Values, is_stamped, translated

HOLDERS = """
SELECT place, key, nulls, id FROM (
    SELECT linking_place AS place, ROW({parts})::text AS key, num_nulls({parts}) AS nulls, {named}
    FROM {wanted} WHERE {condition}
) AS wanted
LEFT JOIN (SELECT {pk}::text AS id, {named} FROM {table} WHERE {condition}) AS stored USING ({names})
"""

Holders = dict[int, tuple[str, int, str | None]]


class UniqueIndex:
    """``fields`` are those that its parts or its condition use. ``is_plain``: no code fills in a field."""

    def __init__(self, table: Table, rule: UniqueRule, is_plain: bool) -> None:
        self.table, self.rule = table, rule
        self.fields = fields_in(table, *rule.parts, rule.condition)
        self.names = tuple(field.name for field in self.fields)
        self.defaults = {
            f.name: constant_default(f) for f in self.fields if is_plain or not uses(f, *rule.parts)
        }
        self.nulls_clash = rule.nulls_equal and is_plain and not any(f.primary_key for f in self.fields)

    @property
    def has_default(self) -> bool:
        """Whether a new record may take a value in it that nobody has given."""
        return self.nulls_clash or any(value not in (None, ...) for value in self.defaults.values())

    def is_conditional_on(self, names: Collection[str]) -> bool:
        return any(uses(field, self.rule.condition) for field in self.fields if field.name in names)

    def look_up(self, records: Sequence[Values], *, with_nulls: bool) -> Holders:
        """By position, for the records that it would cover: their key, its nulls, and the id that has it.

        ``with_nulls`` takes a null for a value like any other.
        """
        parts, condition = self.rule.parts, self.rule.condition
        found = self._holders(records, parts, condition)
        if with_nulls and any(nulls for _, nulls, _ in found.values()):
            # In arrays, nulls are equal. No index serves that, so only the keys with a null are compared so.
            has_null = " OR ".join(f"({part}) IS NULL" for part in parts)
            found |= self._holders(records, [f"ARRAY[{p}]" for p in parts], f"({condition}) AND ({has_null})")
        return found

    def _holders(self, records: Sequence[Values], parts: list[str], condition: str) -> Holders:
        parts, names = (
            [part.replace("%", "%%") for part in parts],
            [f"linking_{n}" for n in range(len(parts))],
        )
        wanted, columns = as_rows(self.table, self.fields, records)
        query = HOLDERS.format(
            parts=", ".join(parts),
            names=", ".join(names),
            named=", ".join(f"{part} AS {name}" for part, name in zip(parts, names, strict=True)),
            wanted=wanted,
            condition=condition.replace("%", "%%"),
            pk=db.quote(self.table.key[0]),
            table=self.table.name,
        )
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
    return [index for index in found if can_ask(index.table, index.fields)]


def constant_default(field: AnyField) -> Any:
    """The field's default, or ``...`` if it is only known when a record is written."""
    value = field.default if field.has_default() else field.db_default
    if value is models.NOT_PROVIDED:
        return ... if is_stamped(field) else field.get_default()
    return ... if callable(value) or is_expression(value) else translated(value)

"""Putting many records to a table's rules in one query, without writing them."""

import re
from collections.abc import Sequence
from typing import Any

from django.db import transaction

from linking import db
from linking.tables.behaviour import has_own_sql
from linking.tables.bulk import prepared
from linking.tables.text import Table, listed
from linking.values import AnyField, Values

CHECK = """
SELECT pg_get_expr(conbin, conrelid) FROM pg_constraint
WHERE conrelid = %s::regclass AND contype = 'c' AND conname = %s
"""
FOREIGN_KEYS = """
SELECT conname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND ARRAY[attnum] = conkey
WHERE conrelid = %s::regclass AND contype = 'f' AND attname = %s AND conparentid = 0
"""


def uses(field: AnyField, *sql: str) -> bool:
    """Text in quotes, and the name of a function or a type, is no column."""
    words = re.sub(r"'[^']*'|::\w+|\w+\(", " ", " ".join(sql))
    return bool(re.search(rf"(?<!\w){re.escape(str(field.column))}(?!\w)", words))


def fields_in(table: Table, *sql: str) -> list[AnyField]:
    return [field for field in table.model._meta.local_concrete_fields if uses(field, *sql)]


def can_ask(table: Table, fields: Sequence[AnyField]) -> bool:
    """Whether ``as_rows`` can give these fields the values that they would be stored with."""
    is_array = any(table.types[str(f.column)].endswith("]") for f in fields)  # unnest would flatten it
    return bool(fields) and not (is_array or any(f.generated or has_own_sql(f) for f in fields))


def as_rows(table: Table, fields: Sequence[AnyField], records: Sequence[Values]) -> tuple[str, list[Any]]:
    """SQL to select the records from, and its parameters. ``linking_place`` numbers them from 1."""
    arrays = ", ".join(f"%s::{table.types[str(field.column)]}[]" for field in fields)
    sql = f"unnest({arrays}) WITH ORDINALITY AS wanted ({listed(f.column for f in fields)}, linking_place)"
    return sql, [prepared(field, [values.get(field.name) for values in records]) for field in fields]


def check_condition(table: Table, name: str) -> str:
    """The SQL of the table's check constraint, or "" if it has none of that name."""
    return next((condition for (condition,) in db.execute(CHECK, [table.name, name])), "")


def foreign_keys(field: AnyField) -> list[str]:
    """The names of the constraints by which the database enforces the field's link."""
    return [
        name for (name,) in db.execute(FOREIGN_KEYS, [db.quote(field.model._meta.db_table), field.column])
    ]


def failing(table: Table, condition: str, records: Sequence[Values]) -> list[int]:
    """The positions of the records for which the condition is false."""
    wanted, columns = as_rows(table, fields_in(table, condition), records)
    query = f"SELECT linking_place - 1 FROM {wanted} WHERE NOT ({condition.replace('%', '%%')})"
    with transaction.atomic(db.alias()):
        return [place for (place,) in db.execute(query, columns)]

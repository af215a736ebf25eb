"""Why the database has refused a row, in words that quote no stored value."""

from collections.abc import Sequence
from typing import Any

from django.apps import apps
from django.db import DatabaseError, DataError

from linking import db
from linking.failures import first_line
from linking.lock import sqlstate
from linking.messages import Message, all_of, define, message_of, msg, verbatim

NOT_UNIQUE = define("not_unique", "Another %(noun)s has this %(fields)s already; it must be unique.")
NOT_NULL = define("not_null", "A %(noun)s needs a value for %(field)s.")
BROKEN_RULE = define("broken_rule", "It breaks the database rule %(rule)s.")

CONSTRAINED = """
SELECT attname FROM pg_attribute JOIN pg_depend ON refobjid = attrelid AND refobjsubid = attnum
WHERE attrelid = to_regclass(%s) AND objid IN (
    SELECT oid FROM pg_constraint WHERE conname = %s UNION SELECT oid FROM pg_class WHERE relname = %s
) GROUP BY attname, attnum ORDER BY attnum
"""


def objection(error: DatabaseError) -> Message:
    """For a row of any model. Call it once the failed statement is rolled back."""
    diag = getattr(error.__cause__, "diag", None)
    if diag is None:
        return message_of(error)
    if isinstance(error, DataError):
        return msg("A value no longer fits its field.")
    if not diag.table_name:  # a trigger's own words
        return verbatim(first_line(error))
    columns = columns_of(diag)
    for model in apps.get_models(include_auto_created=True):
        if names := fields_of(model, diag.table_name, columns):
            return in_words(error, model._meta.get_field(names[0]).model, names)
    return BROKEN_RULE(rule=diag.constraint_name or diag.table_name)


def columns_of(diag: Any) -> list[str]:
    """The column that an error names, or those that its constraint or unique index uses."""
    if diag.column_name:
        return [diag.column_name]
    found = db.execute(CONSTRAINED, [db.quote(diag.table_name), diag.constraint_name, diag.constraint_name])
    return [name for (name,) in found]


def fields_of(model: Any, table: str, columns: Sequence[str]) -> list[str]:
    """The names of the model's fields that are stored in these columns of the table."""
    fields = model._meta.concrete_fields
    return [f.name for f in fields if f.column in columns and f.model._meta.db_table.strip('"') == table]


def in_words(error: Any, model: Any, names: Sequence[str]) -> Message:
    """For a broken constraint on these fields of the model."""
    if sqlstate(error) == "23505" and names:
        return not_unique(model, names)
    if sqlstate(error) == "23502":
        return NOT_NULL(noun=model._meta.verbose_name, field=error.__cause__.diag.column_name)
    return BROKEN_RULE(rule=error.__cause__.diag.constraint_name)


def not_unique(model: Any, names: Sequence[str]) -> Message:
    words = all_of(model._meta.get_field(name).verbose_name for name in names)
    return NOT_UNIQUE(noun=model._meta.verbose_name, fields=words)

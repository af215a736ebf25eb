"""Why the database has refused a row, in words that quote no stored value."""

from collections.abc import Sequence
from typing import Any

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import DatabaseError, DataError

from linking import db
from linking.failures import first_line
from linking.languages import validation_message
from linking.lock import sqlstate
from linking.messages import Message, all_of, define, message_of, msg, verbatim
from linking.relations import lineage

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
    return [diag.column_name] if diag.column_name else constrained(diag.table_name, diag.constraint_name)


def constrained(table: str, constraint: str) -> list[str]:
    return [name for (name,) in db.execute(CONSTRAINED, [db.quote(table), constraint, constraint])]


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
    return broken(model, error.__cause__.diag.constraint_name)


def broken(model: Any, name: str) -> Message:
    """In the constraint's own words, if it has any."""
    for rule in (rule for part in lineage(model) for rule in part._meta.constraints if rule.name == name):
        if (text := rule.violation_error_message) and text is not rule.default_violation_error_message:
            return validation_message([ValidationError(text, params={"name": name})])
    return BROKEN_RULE(rule=name)


def not_unique(model: Any, names: Sequence[str]) -> Message:
    """It names the model that has the fields: the other record may be only a parent's."""
    fields = [model._meta.get_field(name) for name in names]
    return NOT_UNIQUE(noun=fields[0].model._meta.verbose_name, fields=all_of(f.verbose_name for f in fields))

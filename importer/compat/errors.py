"""An exception to the problems of the row that caused it."""

import pickle
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import DatabaseError, InterfaceError, transaction

from importer.schema import Schema
from linking import db, objections
from linking.errors import Busy
from linking.failures import first_line, is_interrupt
from linking.languages import validation_message
from linking.lock import sqlstate
from linking.messages import message_of, verbatim
from linking.resolving.problems import Problem, Rejected
from linking.tables.trial import ROW_STATES
from linking.values import AnyField


def problems_of(error: Exception, schema: Schema, column: str = "") -> list[Problem]:
    """Raises the error again if no row is to blame, as for a lost connection or a full disk."""
    if isinstance(error, Rejected):
        return list(error.problems)
    if isinstance(error, ValidationError):
        by_field = error.error_dict if hasattr(error, "error_dict") else {NON_FIELD_ERRORS: error.error_list}
        return [
            Problem(
                column if name == NON_FIELD_ERRORS else schema.column_of(name), validation_message(errors)
            )
            for name, errors in by_field.items()
        ]
    if isinstance(error, Busy | InterfaceError | MemoryError) or is_interrupt(error):
        raise error
    if isinstance(error, DatabaseError):
        if not (sqlstate(error) or "22").startswith(ROW_STATES) or not db.connection().is_usable():
            raise error
        return [_database_problem(error, schema, column)]
    if isinstance(error, ValueError):
        return [Problem(column, message_of(error))]
    return [Problem(column, verbatim(f"{type(error).__name__}: {error}"), _picklable(error))]


def guarded() -> AbstractContextManager[Any]:
    """Inside a transaction, a savepoint: a query that fails in the site's code must not end it."""
    return transaction.atomic(db.alias()) if db.connection().in_atomic_block else nullcontext()


def _database_problem(error: DatabaseError, schema: Schema, column: str) -> Problem:
    diag = getattr(error.__cause__, "diag", None)
    if diag is None or not diag.table_name:
        return Problem(column, verbatim(first_line(error)))
    model, names = _fields(schema, diag.table_name, objections.columns_of(diag))
    column = ", ".join(dict.fromkeys(names.values())) or column
    return Problem(column, objections.in_words(error, model, list(names)))


def unique_problem(model: Any, names: list[str], column: str) -> Problem:
    return Problem(column, objections.not_unique(model, names))


def link_clash(schema: Schema, fields: list[AnyField]) -> Problem:
    """For a preview: the problem of a row whose new linked record would repeat these unique fields."""
    table = fields[0].model._meta.db_table.strip('"')
    model, names = _fields(schema, table, [str(field.column) for field in fields])
    return unique_problem(model, list(names), ", ".join(dict.fromkeys(names.values())))


def rule_problem(schema: Schema, table: str, name: str) -> Problem:
    """For a preview: the problem of a row that the database would refuse under this constraint."""
    model, names = _fields(schema, table, objections.constrained(table, name))
    return Problem(", ".join(dict.fromkeys(names.values())), objections.broken(model, name))


def _fields(schema: Schema, table: str, columns: list[str]) -> tuple[Any, dict[str, str]]:
    """The model that has these database columns, and their fields with the file's columns that feed them."""
    if own := objections.fields_of(schema.model, table, columns):
        return schema.model, {name: schema.column_of(name) for name in own}
    for relation in schema.links.values():
        if linked := objections.fields_of(relation.entity.model, table, columns):
            first = str(relation.link.column_name)
            return relation.entity.model, {name: relation.level.columns.get(name, first) for name in linked}
    return schema.model, {}


def _picklable(error: Exception) -> Exception:
    """It goes through the spool with its row."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error

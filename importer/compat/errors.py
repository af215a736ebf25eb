"""An exception to the problems of the row that caused it."""

import pickle
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import DatabaseError, InterfaceError, transaction
from django.db.models import Model

from importer.schema import Schema
from linking import db, objections
from linking.errors import Busy
from linking.failures import first_line, is_interrupt
from linking.languages import validation_message
from linking.lock import sqlstate
from linking.messages import message_of, msg, verbatim
from linking.relations import Relation, relations_to
from linking.resolving.claims import Level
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
    broken = objections.columns_of(diag)
    if sqlstate(error) == "23503" and (problem := _value_in_use(schema, diag.table_name, broken)):
        return problem
    model, names, columns = _fields(schema, diag.table_name, broken)
    return Problem(columns or column, objections.in_words(error, model, names))


def _value_in_use(schema: Schema, table: str, columns: list[str]) -> Problem | None:
    """For a broken foreign key on these columns, if it points at a field that the file may have changed."""
    for level in (level for level in schema.level.walk() if level.on_existing == "update"):
        for relation in relations_to(level.model):
            target = relation.target
            is_given = target.name in level.columns and not target.primary_key
            if is_given and _table(relation.model) == table and relation.field.column in columns:
                return in_use_problem(level, relation)
    return None


def in_use_problem(level: Level, relation: Relation) -> Problem:
    """The problem of a row that would change a value which this relation's rows point at."""
    nouns = relation.model._meta.verbose_name_plural
    text = msg("It cannot change while %(nouns)s point at its old value.", nouns=nouns)
    return Problem(level.column_of(relation.target.name), text)


def unique_problem(schema: Schema, fields: Sequence[AnyField]) -> Problem:
    """The problem of a row whose record, or new linked record, would repeat these unique fields."""
    model, names, columns = _fields(schema, _table(fields[0].model), [str(f.column) for f in fields])
    return Problem(columns, objections.not_unique(model, names))


def null_problem(schema: Schema, field: AnyField) -> Problem:
    """The problem of a row whose record would have no value for this field."""
    model, _, columns = _fields(schema, _table(field.model), [str(field.column)])
    return Problem(columns, objections.NOT_NULL(noun=model._meta.verbose_name, field=field.column))


def rule_problem(schema: Schema, owner: type[Model], name: str) -> Problem:
    """The problem of a row that the database would refuse under this constraint."""
    model, _, columns = _fields(schema, _table(owner), objections.constrained(_table(owner), name))
    return Problem(columns, objections.broken(model, name))


def _table(model: type[Model]) -> str:
    return model._meta.db_table.strip('"')


def _fields(schema: Schema, table: str, columns: list[str]) -> tuple[Any, list[str], str]:
    """The model that has these database columns, their fields, and the file's columns that feed them."""
    if own := objections.fields_of(schema.model, table, columns):
        return schema.model, own, ", ".join(dict.fromkeys(map(schema.column_of, own)))
    for relation in schema.links.values():
        if linked := objections.fields_of(relation.entity.model, table, columns):
            feeding = (relation.level.columns.get(name, str(relation.link.column_name)) for name in linked)
            return relation.entity.model, linked, ", ".join(dict.fromkeys(feeding))
    return schema.model, [], ""


def _picklable(error: Exception) -> Exception:
    """It goes through the spool with its row."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error

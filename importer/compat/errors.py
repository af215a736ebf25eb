"""An exception to the problems of the row that caused it."""

import pickle
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import DatabaseError, InterfaceError, transaction

from importer.schema import Schema
from linking import db
from linking.errors import Busy
from linking.failures import first_line, is_interrupt
from linking.languages import validation_message
from linking.lock import sqlstate
from linking.messages import Message, all_of, message_of, verbatim
from linking.relations import lineage
from linking.resolving import problems
from linking.resolving.problems import Problem, Rejected
from linking.tables.trial import ROW_STATES

UNIQUE, NOT_NULL = "23505", "23502"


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
    columns = [diag.column_name] if diag.column_name else _constrained(diag.table_name, diag.constraint_name)
    model, names = _fields(schema, diag.table_name, columns)
    column = ", ".join(dict.fromkeys(names.values())) or column
    if sqlstate(error) == UNIQUE and names:
        return unique_problem(model, list(names), column)
    if sqlstate(error) == NOT_NULL:
        return Problem(column, problems.NOT_NULL(noun=model._meta.verbose_name, field=diag.column_name))
    return Problem(column, _broken(model, diag.constraint_name))


def rule_problem(schema: Schema, table: str, name: str) -> Problem:
    """For a preview: the problem of a row that the database would refuse under this constraint."""
    model, names = _fields(schema, table, _constrained(table, name))
    return Problem(", ".join(dict.fromkeys(names.values())), _broken(model, name))


def _broken(model: Any, name: str) -> Message:
    """In the constraint's own words, if it has any."""
    for rule in (rule for part in lineage(model) for rule in part._meta.constraints if rule.name == name):
        if (text := rule.violation_error_message) and text is not rule.default_violation_error_message:
            return validation_message([ValidationError(text, params={"name": name})])
    return problems.BROKEN_RULE(rule=name)


def unique_problem(model: Any, names: list[str], column: str) -> Problem:
    """It names the model that has the fields: the other record may be only a parent's."""
    fields = [model._meta.get_field(name) for name in names]
    words = all_of(field.verbose_name for field in fields)
    return Problem(column, problems.NOT_UNIQUE(noun=fields[0].model._meta.verbose_name, fields=words))


def _constrained(table: str, constraint: str | None) -> list[str]:
    """The columns that a constraint or unique index is on, or that its expressions use."""
    query = """
        SELECT attname FROM pg_attribute JOIN pg_depend ON refobjid = attrelid AND refobjsubid = attnum
        WHERE attrelid = to_regclass(%s) AND objid IN (
            SELECT oid FROM pg_constraint WHERE conname = %s UNION SELECT oid FROM pg_class WHERE relname = %s
        ) GROUP BY attname, attnum ORDER BY attnum
    """
    return [name for (name,) in db.execute(query, [db.quote(table), constraint, constraint])]


def _fields(schema: Schema, table: str, columns: list[str]) -> tuple[Any, dict[str, str]]:
    """The model that has these database columns, and their fields with the file's columns that feed them."""

    def names(model: Any) -> list[str]:
        fields = model._meta.concrete_fields
        return [f.name for f in fields if f.column in columns and f.model._meta.db_table.strip('"') == table]

    if own := names(schema.model):
        return schema.model, {name: schema.column_of(name) for name in own}
    for relation in schema.links.values():
        if linked := names(relation.entity.model):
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

"""Finding every row that the database would refuse, in one round trip."""

import json
from collections.abc import Iterable
from functools import cache
from types import SimpleNamespace

from django.db import DatabaseError, transaction

from linking import db

# Classes of SQLSTATE that a row's values can cause: bad data, a broken rule, a value too large for
# an index, and an exception that the site's own trigger raises.
ROW_STATES = ("22", "23", "54", "P0")

# A DO block takes no parameter and returns nothing, so both go through a setting.
TRY_EACH = f"""
DO $$ DECLARE
    one text; place int := 0; refused json[] := '{{}}'; message text; tab text; col text; rule text;
BEGIN
    FOR one IN SELECT json_array_elements_text(current_setting('linking.trial')::json) LOOP
        BEGIN
            EXECUTE one;
        EXCEPTION WHEN {" OR ".join(f"SQLSTATE '{state}000'" for state in ROW_STATES)} THEN
            GET STACKED DIAGNOSTICS
                message = MESSAGE_TEXT, tab = TABLE_NAME, col = COLUMN_NAME, rule = CONSTRAINT_NAME;
            refused := refused || json_build_array(place, SQLSTATE, message, tab, col, rule);
        END;
        place := place + 1;
    END LOOP;
    PERFORM set_config('linking.trial', to_json(refused)::text, true);
END $$
"""


def refused(statements: Iterable[str]) -> dict[int, DatabaseError]:
    """The error of each statement that fails after those before it, by position. Nothing is stored.

    Equal errors are one object.
    """
    with transaction.atomic(db.alias()):
        db.execute("SELECT set_config('linking.trial', %s, true) IS NULL", [json.dumps(list(statements))])
        db.execute(TRY_EACH)
        [(found,)] = db.execute("SELECT current_setting('linking.trial')")
        transaction.set_rollback(True, db.alias())
    error = cache(_error)
    return {place: error(*details) for place, *details in json.loads(found)}


def _error(state: str, message: str, table: str, column: str, rule: str) -> DatabaseError:
    """With a cause that has the attributes of the driver's error."""
    cause, error = Exception(message), DatabaseError(message)
    diag = SimpleNamespace(table_name=table, column_name=column, constraint_name=rule)
    vars(cause).update(sqlstate=state, diag=diag)
    error.__cause__ = cause
    return error

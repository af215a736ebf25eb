"""The writes of a merge. Each returns what it did, as the plain JSON of a snapshot.

Later releases must read these, so add to them but change nothing::

    {"do": "delete", "model": "crm.Company", "rows": [{"id": "9", "email": null}], "heirs": [["4"]]}
    {"do": "set", "model": "crm.Company", "row": ["4"], "old": {"phone": ""}, "new": {"phone": "555-0177"}}
    {"do": "move", "model": "crm.Contact", "column": "company_id", "old": "9", "new": "4",
     "only": {}, "rows": [["1"], ["2"]]}

Rows are named by the ids that they have after the step. ``only`` holds a generic key's content types.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

from django.db import DatabaseError, OperationalError

from linking import db
from linking.errors import Refused
from linking.merging.redirects import pointing, type_filter
from linking.merging.rewiring import Rewiring
from linking.tables.text import Row, RowId, Table

Step: TypeAlias = dict[str, Any]


def apply(rewiring: Rewiring) -> Iterator[Step]:
    """In each table, deletions come first: they free the unique values that others take over."""
    for table in rewiring.order():
        heirs = {row_id: rewiring.heir(table, row_id) for row_id in rewiring.heirs[table]}
        yield from delete(table, heirs)
        if table in rewiring.survivor:
            yield from _set(table, rewiring.survivor[table])
        for relation, moves in rewiring.redirects.of(table).items():
            column, others = str(relation.field.column), rewiring.others(table)
            for old in table.distinct(column, pointing(table, relation, moves)):
                new = moves[old]
                if rows := table.update(f"{pointing(table, relation, [old])} AND {others}", {column: new}):
                    yield moved(table, column, old, new, rows) | {"only": type_filter(relation)}


def delete(table: Table, heirs: Mapping[RowId, Row | None]) -> Iterator[Step]:
    """``heirs`` names the rows to delete, each with the row that stands for it from now on."""
    ids = list(heirs)
    if not ids:
        return
    if other := table.cascades_into(ids):
        raise Refused(
            f"Deleting from {table.label} would cascade into the table {other}: move its rows first."
        )
    rows = table.delete(ids)
    if len(rows) < len(ids):
        raise Refused(f"The database did not let a row of {table.label} be deleted: see its triggers.")
    into = [list(table.id_of(heir)) if (heir := heirs[row_id]) else None for row_id in rows]
    yield {"do": "delete", "model": table.label, "rows": list(rows.values()), "heirs": into}


def moved(table: Table, column: str, old: str, new: str, rows: Collection[RowId]) -> Step:
    change = {"column": column, "old": old, "new": new, "only": {}}
    return {"do": "move", "model": table.label, **change, "rows": [list(row) for row in rows]}


def wrote(table: Table, row: RowId, column: str, old: str | None, new: str | None) -> Step:
    return {"do": "set", "model": table.label, "row": list(row), "old": {column: old}, "new": {column: new}}


@contextmanager
def checked(action: str) -> Iterator[None]:
    """Check the deferred constraints at the end, and turn the database's objection into a refusal."""
    try:
        yield
        db.connection().check_constraints()
    except OperationalError:
        raise
    except DatabaseError as error:
        cause = " ".join(str(error).splitlines()[:2]).replace("DETAIL:  ", "- ")
        raise Refused(f"The database refused the {action}, and nothing was changed: {cause}") from error


def _set(table: Table, result: Row) -> Iterator[Step]:
    where = table.having_ids([table.id_of(result)])
    [before] = table.read(where).values()
    if new := {c: text for c, text in result.items() if text != before[c] and c not in table.generated}:
        [row] = table.update(where, new)
        old = {column: before[column] for column in new}
        yield {"do": "set", "model": table.label, "row": list(row), "old": old, "new": new}

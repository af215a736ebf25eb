"""Follows a model into another app: one model leaves the migrations' state, and another has its table.

Names prove nothing, since the table is often renamed on the way. So it is known by its oid, and by its
columns: in a restored dump, another table may have that oid. Both are noted in ``FirstNames`` until the heir
appears, which may be in a later ``migrate``.
"""

from typing import Any

from django.db.backends.utils import truncate_name
from django.db.migrations.operations.base import Operation
from django.db.migrations.state import ProjectState

from linking import db
from linking.index import catalogue
from linking.index.renaming import filed_under, rename_model
from linking.models import FirstNames

NOTE = "table "  # before an oid, in place of a label
OIDS = """
SELECT (
    SELECT attrelid || ' ' || md5(string_agg(attname, ' ' ORDER BY attnum)) FROM pg_attribute
    WHERE attrelid = to_regclass(name) AND attnum > 0 AND NOT attisdropped GROUP BY attrelid
) FROM unnest(%s::text[]) WITH ORDINALITY AS one (name, n) ORDER BY n
"""


class FollowMoves(Operation):
    """Stands between all steps of one ``migrate``, which drops the ``leaving`` labels in state only."""

    reduces_to_sql = False

    def __init__(self, leaving: set[str]) -> None:
        self.leaving = leaving
        self.before: dict[str, str] = {}  # the tables at the last step

    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        pass

    def database_forwards(self, app_label: str, editor: Any, before: Any, state: ProjectState) -> None:
        if not catalogue.columns(FirstNames):
            return
        tables, notes = _tables(state), db.rows_of(FirstNames).filter(entity__startswith=NOTE)
        for table, was in notes.values_list("entity", "label"):
            # While both models are in the state, what is stored goes to the one that has just come.
            heirs = tables.keys() - {was} - (self.before.keys() if was in tables else set())
            heir = next((label for label in heirs if tables[label] == table), None)
            if heir and tables.get(was, table) == table:
                notes.filter(entity=table).delete()
                if not _is_known(heir):  # two histories cannot be made one
                    rename_model(was, heir)
        for label in filter(_is_known, self.leaving & tables.keys()):
            FirstNames(entity=tables[label], label=label).save(using=db.alias())
        self.before = tables

    def database_backwards(self, app_label: str, editor: Any, before: Any, state: ProjectState) -> None:
        self.database_forwards(app_label, editor, before, state)


def _is_known(label: str) -> bool:
    return any(rows.exists() for rows in filed_under(label))


def _tables(state: ProjectState) -> dict[str, str]:
    """By label, the note for each managed model's table, if that exists."""
    names = {
        ".".join(key): db.quote(model.options.get("db_table") or truncate_name("_".join(key), 63))
        for key, model in state.models.items()
        if model.options.get("managed", True) and not model.options.get("proxy")
    }
    # A name of three parts is one in another database, which ``to_regclass`` refuses.
    names = {label: name for label, name in names.items() if name.count('"."') < 2}
    oids = db.execute(OIDS, [db.array(names.values())])
    return {label: f"{NOTE}{oid}" for label, (oid,) in zip(names, oids, strict=True) if oid}

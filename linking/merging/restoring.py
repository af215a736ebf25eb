"""Taking a snapshot's steps back, in a database that may have changed since."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.db import models

from linking import db
from linking.errors import Refused
from linking.merging import later, steps
from linking.merging.steps import Step
from linking.models import Merge
from linking.relations import lineage
from linking.tables.text import RowId, Table, Tables


@dataclass(frozen=True)
class Kept:
    """Rows of a model that an unmerge left as they are, or could not bring back whole."""

    model: str
    rows: list[str]
    field: str
    reason: str


class Restorer:
    """Undoes one merge's steps. ``records`` is the entity's model, whose rows must come back."""

    def __init__(self, merge: Merge, records: type[models.Model]) -> None:
        self.merge = merge
        self.essential = lineage(records)
        self.tables = Tables()
        self.kept: list[Kept] = []
        self.overwritten: list[Step] = []  # writes that something has covered since, the latest first
        self.written: defaultdict[Table, set[RowId]] = defaultdict(set)

    def undo(self, done: list[Step]) -> None:
        actions = {"delete": self._insert, "set": self._reset, "move": self._move_back}
        for step in reversed(done):
            try:
                model = apps.get_model(step["model"])
            except LookupError:
                self.kept.append(Kept(step["model"], [], "", "the model no longer exists"))
            else:
                actions[step["do"]](self.tables[model], step)
        # Only now is it known which targets are really gone.
        for table, ids in self.written.items():
            for key in _foreign_keys(table).values():
                self._mend(table, key, ids)

    def _insert(self, table: Table, step: Step) -> None:
        ids = [table.id_of(row) for row in step["rows"]]
        if taken := table.read(table.having_ids(ids)):
            raise Refused(f"{table.name_of(next(iter(taken)))} cannot come back: another row has its id now.")
        for row in step["rows"]:
            if table.model._meta.auto_created:
                later.restore_link(table, row)
            else:
                table.insert(row)
        for column in sorted({c for row in step["rows"] for c in row if row[c] and c not in table.types}):
            self._keep(table, ids, column, "the field no longer exists")
        self.written[table].update(ids)

    def _reset(self, table: Table, step: Step) -> None:
        row_id, keys = tuple(step["row"]), _foreign_keys(table)
        [now] = table.read(table.having_ids([row_id]), lock=True).values()
        old = {}
        for column in step["new"].keys() & now.keys():
            hops = list(later.trail(keys[column], step["new"][column])) if column in keys else []
            was, given = step["old"][column], [step["new"][column], *(hop.new for hop in hops)]
            if now[column] in (was, *given):
                later.disown(hops, table, row_id, column)
                old[column] = was
            else:
                self._keep(table, [row_id], column, "edited since the merge")
            if now[column] not in given:
                self.overwritten += [steps.wrote(table, row_id, column, was, value) for value in given]
        if old:
            table.update(table.having_ids([row_id]), old)
            self.written[table].add(row_id)

    def _move_back(self, table: Table, step: Step) -> None:
        ids, column = {tuple(row) for row in step["rows"]}, step["column"]
        wanted = {column: [step["new"]], **step["only"]}
        if not wanted.keys() <= table.types.keys():
            self._keep(table, ids, column, "the field no longer exists")
            return
        where = " AND ".join([table.having_ids(ids), *(table.among(*pair) for pair in wanted.items())])
        unchanged = table.ids(where)
        table.update(table.having_ids(unchanged), {column: step["old"]})
        waiting, freed = later.take_back(self.merge, table, step)
        self.written[table].update(freed)
        others = table.read(table.having_ids(ids.difference(unchanged)))
        edited = [row_id for row_id, row in others.items() if row[column] != step["old"]]
        self._keep(table, edited, column, "edited since the merge")
        self.overwritten += [
            steps.wrote(table, row_id, column, step["old"], step["new"]) for row_id in edited
        ]
        self._keep(table, waiting, "", "merged since: it goes back when that merge is undone")
        self._keep(table, ids.difference(unchanged, others, waiting), "", "deleted since the merge")

    def _mend(self, table: Table, key: "models.ForeignKey[Any, Any]", ids: set[RowId]) -> None:
        """Restored rows may point at what has been merged or deleted since."""
        target, column = key.target_field, str(key.column)
        exists = (
            f"SELECT FROM {db.quote(target.model._meta.db_table)} AS linking_target"
            f" WHERE linking_target.{db.quote(str(target.column))} = {table.name}.{db.quote(column)}"
        )
        dangling = f"{table.having_ids(ids)} AND {db.quote(column)} IS NOT NULL AND NOT EXISTS ({exists})"
        for row_id, row in table.read(dangling).items():
            if later.follow(table, row_id, key, str(row[column])):
                continue
            gone = f"its {key.name}, {row[column]}, is gone"
            if key.null:
                table.update(table.having_ids([row_id]), {column: None})
                self._keep(table, [row_id], column, f"left blank: {gone}")
            elif table.model in self.essential:
                raise Refused(f"{table.name_of(row_id)} cannot come back as it was: {gone}.")
            else:
                list(steps.delete(table, {row_id: None}))
                self._keep(table, [row_id], "", f"not restored: {gone}")

    def _keep(self, table: Table, ids: Iterable[RowId], column: str, reason: str) -> None:
        if rows := sorted(",".join(row_id) for row_id in ids):
            self.kept.append(Kept(table.label, rows, table.field_name(column), reason))


def _foreign_keys(table: Table) -> dict[str, "models.ForeignKey[Any, Any]"]:
    """Those that the database enforces: the others may point at nothing, or into another database."""
    fields = table.model._meta.local_concrete_fields
    return {str(f.column): f for f in fields if isinstance(f, models.ForeignKey) and f.db_constraint}  # type: ignore[attr-defined]

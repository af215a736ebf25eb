"""Where each pointing column will point once the merge is done."""

from collections.abc import Collection, Iterator

from django.db import models
from psycopg.sql import quote as literal

from linking import db
from linking.relations import Relation
from linking.tables.text import Row, RowId, Table, UniqueRule
from linking.values import Values


class Redirects(dict[Relation, dict[str, str]]):
    """For each relation, old value to new value. Both are text."""

    def of(self, table: Table) -> dict[Relation, dict[str, str]]:
        return {relation: moves for relation, moves in self.items() if relation.model is table.model}

    def row_after(self, table: Table, row: Row) -> Row:
        after = dict(row)
        for relation, moves in self.of(table).items():
            old = row[str(relation.field.column)]
            if old in moves and all(row[column] in types for column, types in type_filter(relation).items()):
                after[str(relation.field.column)] = moves[old]
        return after

    def values_after(self, model: type[models.Model], values: Values) -> Values:
        after = dict(values)
        for relation, moves in self.items():
            name = relation.field.name
            if issubclass(model, relation.model) and not relation.types and str(values.get(name)) in moves:
                after[name] = relation.field.to_python(moves[str(values[name])])
        return after

    def touched(self, table: Table) -> str:
        """SQL for the rows that move, and those that they move in with."""
        either = (pointing(table, r, {*moves, *moves.values()}) for r, moves in self.of(table).items())
        return f"({' OR '.join(either)})"

    def collisions(self, table: Table, rule: UniqueRule, where: str) -> list[list[RowId]]:
        """The groups of rows that would break ``rule``. The database compares them, and writes nothing."""
        ids = ", ".join(f"{db.quote(column)}::text" for column in table.key)
        columns = ", ".join(self._columns_after(table))
        present = [] if rule.nulls_equal else [f"({part}) IS NOT NULL" for part in rule.parts]
        query = (
            f"SELECT array_agg(linking_id) FROM (SELECT ARRAY[{ids}] AS linking_id, {columns}"
            f" FROM {table.name} WHERE {where}) AS moved WHERE {' AND '.join([rule.condition, *present])}"
            f" GROUP BY {', '.join(f'ROW({part})' for part in rule.parts)} HAVING count(*) > 1"
        )
        return sorted(sorted(map(tuple, group)) for (group,) in db.execute(query))

    def _columns_after(self, table: Table) -> Iterator[str]:
        for column in table.types:
            cases = " ".join(
                f"WHEN {pointing(table, relation, [old])} THEN {literal(new)}"
                for relation, moves in self.of(table).items()
                if relation.field.column == column
                for old, new in moves.items()
            )
            name = db.quote(column)
            yield f"CASE {cases} ELSE {name} END AS {name}" if cases else name


def type_filter(relation: Relation) -> dict[str, list[str]]:
    """What else a row must hold for a generic key to mean this model."""
    return {str(relation.type_field.column): list(map(str, relation.types))} if relation.type_field else {}


def pointing(table: Table, relation: Relation, texts: Collection[str]) -> str:
    """SQL for the rows that point at any of ``texts``."""
    wanted = {str(relation.field.column): texts, **type_filter(relation)}
    return f"({' AND '.join(table.among(column, values) for column, values in wanted.items())})"

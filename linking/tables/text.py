"""One table's rows, read and written as PostgreSQL's own text.

Text holds every column type without loss, also JSON's null and columns that no field describes. And
going round the ORM means that no ``delete()`` override, cascade or ``auto_now`` has a say.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple, TypeAlias

from django.db import models
from psycopg.sql import quote as literal

from linking import db

Row: TypeAlias = dict[str, str | None]
"""Column to text."""

RowId: TypeAlias = tuple[str, ...]

COLUMNS = """
SELECT attname, format_type(atttypid, -1), attgenerated <> '' FROM pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""

# The database's own account covers conditions, expressions and indexes that a migration made in SQL.
UNIQUE_RULES = """
SELECT indexrelid::regclass::text,
       ARRAY(SELECT pg_get_indexdef(indexrelid, n, false) FROM generate_series(1, indnkeyatts) AS n),
       coalesce(pg_get_expr(indpred, indrelid), 'true'), indnullsnotdistinct
FROM pg_index WHERE indrelid = %s::regclass AND indisunique ORDER BY indexrelid
"""

CASCADES = """
SELECT conrelid::regclass::text,
       ARRAY(SELECT attname::text FROM unnest(conkey) WITH ORDINALITY AS k (n, place)
             JOIN pg_attribute ON attrelid = conrelid AND attnum = n ORDER BY place),
       ARRAY(SELECT attname::text FROM unnest(confkey) WITH ORDINALITY AS k (n, place)
             JOIN pg_attribute ON attrelid = confrelid AND attnum = n ORDER BY place),
       conrelid = confrelid
FROM pg_constraint WHERE contype = 'f' AND confrelid = %s::regclass AND confdeltype IN ('c', 'n', 'd')
"""


class UniqueRule(NamedTuple):
    """A unique index. Its parts and its condition are SQL."""

    name: str
    parts: list[str]
    condition: str
    nulls_equal: bool


class Table:
    """The table of one concrete model, without its parents'. Each ``where`` is SQL."""

    def __init__(self, model: type[models.Model]) -> None:
        self.model = model
        self.label = model._meta.label
        self.name = db.quote(model._meta.db_table)
        self.key = [str(field.column) for field in model._meta.pk_fields]
        catalogue = db.execute(COLUMNS, [self.name])
        self.types: dict[str, str] = {column: kind for column, kind, _ in catalogue}
        self.generated = {column for column, _, generated in catalogue if generated}

    @cached_property
    def unique_rules(self) -> list[UniqueRule]:
        return [UniqueRule(*rule) for rule in db.execute(UNIQUE_RULES, [self.name])]

    def id_of(self, row: Row) -> RowId:
        return tuple(str(row[column]) for column in self.key)

    def name_of(self, row_id: Iterable[str]) -> str:
        """How a person names a row: ``shop.Membership:12``."""
        return f"{self.label}:{','.join(row_id)}"

    def field_name(self, column: str) -> str:
        return next((f.name for f in self.model._meta.local_concrete_fields if f.column == column), column)

    def by_column(self, texts: Mapping[str, str | None]) -> Row:
        """A row that is given by ``field_name``."""
        columns = {field.name: field.column for field in self.model._meta.local_concrete_fields}
        return {columns.get(name) or name: text for name, text in texts.items()}

    def among(self, column: str, texts: Iterable[object]) -> str:
        return f"{db.quote(column)} = ANY({self._array(column, texts)})"

    def having_ids(self, ids: Collection[RowId]) -> str:
        if len(self.key) == 1:
            return self.among(self.key[0], (row_id[0] for row_id in ids))
        arrays = (self._array(column, (row_id[n] for row_id in ids)) for n, column in enumerate(self.key))
        return f"({listed(self.key)}) IN (SELECT * FROM unnest({', '.join(arrays)}))"

    def read(self, where: str, *, lock: bool = False) -> dict[RowId, Row]:
        """In key order."""
        order = ", ".join(f"{self.name}.{db.quote(column)}" for column in self.key)
        query = f"SELECT {_as_text(self.types)} FROM {self.name} WHERE {where} ORDER BY {order}"
        return self._rows(query + (" FOR UPDATE" if lock else ""))

    def ids(self, where: str) -> list[RowId]:
        """Locks the rows for an update."""
        return db.execute(f"SELECT {_as_text(self.key)} FROM {self.name} WHERE {where} FOR NO KEY UPDATE")

    def distinct(self, column: str, where: str) -> list[str]:
        query = f"SELECT DISTINCT {_as_text([column])} FROM {self.name} WHERE {where} ORDER BY 1"
        return [text for (text,) in db.execute(query)]

    def count(self, where: str) -> int:
        return int(db.execute(f"SELECT count(*) FROM {self.name} WHERE {where}")[0][0])

    def update(self, where: str, values: Mapping[str, str | None]) -> list[RowId]:
        """Returns the ids that the changed rows have now."""
        changes = ", ".join(f"{db.quote(column)} = {literal(text)}" for column, text in values.items())
        return db.execute(f"UPDATE {self.name} SET {changes} WHERE {where} RETURNING {_as_text(self.key)}")

    def delete(self, ids: Collection[RowId]) -> dict[RowId, Row]:
        where = self.having_ids(ids)
        return self._rows(f"DELETE FROM {self.name} WHERE {where} RETURNING {_as_text(self.types)}")

    def insert(self, row: Row) -> None:
        """Columns that the table has lost are left out, and those that it has gained get their default."""
        values = {**self._defaults(row), **row}
        columns = [column for column in values if column in self.types and column not in self.generated]
        db.execute(
            f"INSERT INTO {self.name} ({listed(columns)}) OVERRIDING SYSTEM VALUE"
            f" VALUES ({', '.join(['%s'] * len(columns))})",
            [values[column] for column in columns],
        )

    def cascades_into(self, ids: Collection[RowId]) -> str | None:
        """A table that the database itself would delete from, or blank, if these rows were deleted."""
        for other, theirs, ours, is_self in db.execute(CASCADES, [self.name]):
            doomed = f"SELECT {listed(ours)} FROM {self.name} WHERE {self.having_ids(ids)}"
            spared = f"NOT {self.having_ids(ids)}" if is_self else "true"
            query = f"SELECT 1 FROM {other} WHERE ({listed(theirs)}) IN ({doomed}) AND {spared} LIMIT 1"
            if db.execute(query):
                return str(other)
        return None

    def collisions(self, ids: Collection[RowId], others: list[Row]) -> set[tuple[RowId, int]]:
        """Which of these rows would share a unique value with which of ``others``, if those were stored."""
        key, found = _as_text(self.key), set()
        nested = [column for column, kind in self.types.items() if kind in ("json", "jsonb")]
        others = [row | {c: json.loads(text) for c in nested if (text := row.get(c))} for row in others]
        unstored = (
            f"json_populate_recordset(NULL::{self.name}, {literal(json.dumps(others))}) WITH ORDINALITY"
        )
        for rule in self.unique_rules:
            parts = ", ".join(f"{part} AS linking_{n}" for n, part in enumerate(rule.parts))
            ours = f"SELECT ARRAY[{key}] AS id, {parts} FROM {self.name} WHERE {self.having_ids(ids)}"
            theirs = f"SELECT ordinality, {parts} FROM {unstored} WHERE {rule.condition}"
            shared = ", ".join(f"linking_{n}" for n in range(len(rule.parts)))
            pairs = f"({ours} AND {rule.condition}) AS ours JOIN ({theirs}) AS theirs USING ({shared})"
            query = f"SELECT id, ordinality FROM {pairs}"
            found |= {(tuple(row_id), place - 1) for row_id, place in db.execute(query)}
        return found

    def _defaults(self, row: Row) -> dict[str, object]:
        fields = self.model._meta.local_concrete_fields
        new = [f for f in fields if f.column not in row and not f.generated and not f.has_db_default()]
        blank = self.model() if new else None
        return {
            str(f.column): f.get_db_prep_save(f.pre_save(blank, True), db.connection()) for f in new if blank
        }

    def _array(self, column: str, texts: Iterable[object]) -> str:
        # A generic key's integer column is also asked for ids that are too big for it.
        kind = "bigint" if self.types[column] in ("smallint", "integer") else self.types[column]
        return f"{literal(db.array(texts))}::{kind}[]"

    def _rows(self, query: str) -> dict[RowId, Row]:
        rows = (dict(zip(self.types, row, strict=True)) for row in db.execute(query))
        return {self.id_of(row): row for row in rows}


class Tables(dict[type[models.Model], Table]):
    """Reads each table's description once."""

    def __missing__(self, model: type[models.Model]) -> Table:
        return self.setdefault(model, Table(model))


def listed(columns: Iterable[object]) -> str:
    return ", ".join(db.quote(str(column)) for column in columns)


def _as_text(columns: Iterable[str]) -> str:
    return ", ".join(f"{db.quote(column)}::text" for column in columns)

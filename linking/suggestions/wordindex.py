"""The words of an entity's records, kept between searches so that a search need not read the whole table.

Nothing that writes records knows of it. Each search takes a checksum of every record, reads those that
the stored words lack, and stores the words again once many have changed. So it is never out of date.
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
import psycopg
from django.db import transaction
from django.db.models import BigIntegerField, Func, QuerySet

from linking import db, sealing
from linking.entities import Entity
from linking.keys import as_text
from linking.models import WordIndex
from linking.suggestions.scoring import neighbours
from linking.suggestions.scoring.table import Array
from linking.suggestions.scoring.words import LONGEST
from linking.values import Values

VERSION = 1  # of how words are read and hashed
MOST_CHANGED = 1000  # records that a search reads without storing their words


def neighbours_of(
    entity: Entity,
    scope: str,
    records: QuerySet[Any],
    fields: Sequence[str],
    new: Sequence[Values],
    wanted: Sequence[tuple[str, str]],
) -> list[set[Any]]:
    """For each ``wanted`` kind and value, the ``pk`` of those that have most of its words in ``fields``.

    They are among the ``new`` rows and the ``records``, which are of one scope.
    """
    every = db.rows_of(entity.model).filter(entity.in_scope(scope)).order_by()
    ids, entries = _current(entity, scope, every, fields)
    if records.query.where != every.query.where:
        seen = set(_checksums(records, [])[0])
        entries = neighbours.without(entries, np.array([pk not in seen for pk in ids], bool))
        ids = [pk for pk in ids if pk in seen]
    added = _entries(entity, fields, [[row.get(name) for name in fields] for row in new], len(ids))
    found = neighbours.Neighbours(neighbours.joined(entries, added), len(ids) + len(new)).of(wanted)
    return [{entity.to_pk(ids[n]) if n < len(ids) else new[n - len(ids)]["pk"] for n in own} for own in found]


def _current(
    entity: Entity, scope: str, every: QuerySet[Any], fields: Sequence[str]
) -> tuple[list[str], Array]:
    """The ids of ``every`` record, and the entries for their words."""
    is_secret = any(sealing.is_encrypted(entity.get_field(name)) for name in fields)
    key = {"entity": entity.label, "scope": scope, "fields": " ".join(fields)}
    ids, now = _checksums(every, fields)
    checksums, entries = _load(key)
    if np.array_equal(checksums, now):
        return ids, entries
    _, kept, at = np.intersect1d(checksums, now, return_indices=True)
    gone, is_new = np.ones(len(checksums), bool), np.ones(len(now), bool)
    gone[kept], is_new[at] = False, False
    changed = [entity.to_pk(ids[n]) for n in np.flatnonzero(is_new).tolist()]
    unread = db.having(every, "pk", changed) if len(at) else every
    rows = list(unread.values_list("pk", _checksum(fields), *fields))
    ids = [*map(ids.__getitem__, at[np.argsort(kept)].tolist()), *(str(row[0]) for row in rows)]
    added = _entries(entity, fields, [row[2:] for row in rows], len(at))
    entries = neighbours.joined(neighbours.without(entries, gone) if gone.any() else entries, added)
    if len(rows) + gone.sum() > MOST_CHANGED and not is_secret:
        checksums = np.concatenate([checksums[~gone], np.array([row[1] for row in rows], np.int64)])
        # Afterwards, so that searches never wait for each other's transactions.
        transaction.on_commit(partial(_store, db.schema(), key, checksums, entries), db.alias(), robust=True)
    return ids, entries


def _entries(entity: Entity, fields: Sequence[str], rows: Sequence[Sequence[Any]], first: int) -> Array:
    phones = [n for n, name in enumerate(fields) if entity.lookalikes.get(name) == "phone"]

    def texts(columns: Collection[int]) -> list[str]:
        values = ([_start(row[n]) for row in rows] for n in columns)
        return list(map(" ; ".join, zip(*values, strict=True))) or [""] * len(rows)

    others = [n for n in range(len(fields)) if n not in phones]
    return neighbours.entries_for(texts(others), texts(phones), first)


def _start(value: Any) -> str:
    return (value if type(value) is str else as_text(value or ""))[:LONGEST]


def _checksum(fields: Sequence[str]) -> Func:
    template = f"hashtextextended(concat_ws('|', %(expressions)s) COLLATE \"C\", {VERSION})"
    return Func("pk", *fields, template=template, output_field=BigIntegerField())


def _checksums(records: QuerySet[Any], fields: Sequence[str]) -> tuple[list[str], Array]:
    """The records' ids and checksums. As two long values, they come many times as fast as rows do."""
    query = records.values_list("pk", _checksum(fields)).query
    sql, params = query.get_compiler(db.alias(), elide_empty=False).as_sql()
    [(ids, checksums)] = db.execute(
        "SELECT string_agg(id::text, chr(1)), string_agg(int8send(checksum), '')"
        f" FROM ({sql}) AS record(id, checksum)",
        params,
    )
    return ids.split(chr(1)) if checksums else [], np.frombuffer(checksums or b"", ">i8").astype(np.int64)


def _load(key: dict[str, str]) -> tuple[Array, Array]:
    """In binary, since an ordinary query would send these megabytes as hexadecimal text."""
    query = db.rows_of(WordIndex).filter(**key).values_list("checksums", "entries").query
    with db.connection().wrap_database_errors, psycopg.Cursor(db.connection().connection) as cursor:
        checksums, entries = cursor.execute(*query.sql_with_params(), binary=True).fetchone() or (b"", b"")
    return np.frombuffer(checksums, "<i8"), np.frombuffer(entries, "<u8")


def _store(schema: str | None, key: dict[str, str], checksums: Array, entries: Array) -> None:
    index = WordIndex(
        **key, checksums=checksums.astype("<i8").tobytes(), entries=entries.astype("<u8").tobytes()
    )
    with db.in_schema(schema):
        db.rows_of(WordIndex).bulk_create(
            [index], update_conflicts=True, update_fields=["checksums", "entries"], unique_fields=list(key)
        )

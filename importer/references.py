"""The column by which an exported row finds its record again, whatever else has been edited."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from django.utils.crypto import constant_time_compare, salted_hmac

from importer.reading import Table
from linking import db
from linking.entities import Entity

COLUMN = "record_reference"
DIGITS = 16


class References:
    """Signs primary keys. A reference holds only under this ``SECRET_KEY``, for this very table."""

    def __init__(self, entity: Entity) -> None:
        table = db.quote(entity.model._meta.db_table)
        [(database, oid)] = db.execute("SELECT current_database(), %s::regclass::oid", [table])
        self.entity = entity
        self._keyed = salted_hmac(f"importer.references:{database}:{oid}", "", algorithm="sha256")

    def of(self, pk: Any) -> str:
        """It begins with a letter, so that no spreadsheet takes it for a number."""
        signature = self._keyed.copy()
        signature.update(str(pk).encode())
        return f"r{signature.hexdigest()[:DIGITS]}-{pk}"

    def pk_in(self, cell: str) -> Any:
        """None unless the cell is one of ours."""
        text = cell.strip().partition("-")[2]
        return (
            self.entity.to_pk(text) if text and constant_time_compare(self.of(text), cell.strip()) else None
        )


def position(header: Sequence[str]) -> int | None:
    return next((at for at, name in enumerate(header) if name.strip() == COLUMN), None)


def without_copies(table: Table, at: int) -> Table:
    """People add a record by copying a row. Nothing tells the copy from the original, so both go by keys."""
    uses = Counter(hash(cells[at].strip()) for _, cells, _ in table.rows())
    copied = {one for one, count in uses.items() if count > 1}

    def read() -> Iterator[Any]:
        for number, cells, problem in table.read():
            is_copy = at < len(cells) and hash(cells[at].strip()) in copied
            yield number, [*cells[:at], "", *cells[at + 1 :]] if is_copy else cells, problem

    return replace(table, read=read) if copied else table

"""What an undo did and what it left."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from django.db.models import QuerySet

from importer.models import Note, Run
from linking import db
from linking.review import Released


@dataclass(frozen=True, slots=True)
class Kept:
    """Something that is not as it was before the run. With no ``field``, it is the whole record."""

    model: str
    record: str
    field: str
    reason: str
    file: int = 0
    number: int = 0  # of the row that wrote it

    def __str__(self) -> str:
        return f"{self.model} {self.record}{', ' if self.field else ''}{self.field}: {self.reason}"


@dataclass
class Undone:
    """``deleted`` and ``restored`` count records by model label, and ``held`` the rows that were discarded.

    ``later_runs`` found rows unchanged after this run. Those rows may have counted on what is now undone.
    ``released`` are other runs' held rows, whose questions were about records that are gone now.
    """

    run: int
    deleted: Counter[str] = field(default_factory=Counter)
    restored: Counter[str] = field(default_factory=Counter)
    kept: list[Kept] = field(default_factory=list)
    held: int = 0
    later_runs: list[int] = field(default_factory=list)
    released: Released = field(default_factory=Released)


Left = dict[tuple[str, str], set[str]]
"""For an entity's label and a record's id, the fields that were kept. A blank one stands for all."""


def left_by(kept: Iterable[Kept]) -> Left:
    left = defaultdict(set)
    for one in kept:
        left[one.model.lower(), one.record].add(one.field)
    return dict(left)


def kept_notes() -> QuerySet[Note]:
    """The notes that undos wrote, without those of released rows."""
    return db.rows_of(Note).filter(kind=Note.Kind.KEPT, data__has_key="record")


def load_kept(run: Run) -> list[Kept]:
    notes = kept_notes().filter(run=run).values_list("data", "file", "number")
    return [Kept(d["model"], d["record"], d["field"], d["reason"], *origin) for d, *origin in notes]


def save_kept(run: Run, kept: Iterable[Kept]) -> None:
    kept_notes().filter(run=run).delete()
    rows = ((run.pk, Note.Kind.KEPT.value, k.file, k.number, "", json.dumps(describe_kept(k))) for k in kept)
    db.copy(Note._meta.db_table, ("run_id", "kind", "file", "number", "cells", "data"), rows)


def describe_kept(kept: Kept) -> dict[str, Any]:
    names = ("model", "record", "field", "reason")
    return {name: getattr(kept, name) for name in names} | {"message": str(kept)}

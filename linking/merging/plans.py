"""What a merge will do, for a person to read first."""

from dataclasses import dataclass, field
from typing import Any

from django.db.models import Model

from linking import db
from linking.entities import Entity
from linking.messages import all_of, in_quotes, joined, msg, noop
from linking.survivorship import Conflict


@dataclass(frozen=True)
class FieldPlan:
    """The value that the survivor ends with, and the records that gave it. An open conflict has neither."""

    name: str
    value: Any
    donors: list[Any]
    reason: str
    changes: bool
    conflict: Conflict | None = None

    @property
    def is_open(self) -> bool:
        return self.conflict is not None and self.conflict.settled_by is None


@dataclass(frozen=True)
class Move:
    """So many rows will point somewhere else."""

    model: type[Model]
    field: str
    rows: int


@dataclass(frozen=True)
class Fold:
    """A related row will be deleted, and what points at it will point at the row ``into``.

    Rows are named ``shop.Membership:12``.
    """

    model: type[Model]
    row: str
    into: str | None
    reason: str


@dataclass(frozen=True)
class Clash:
    """Related rows that cannot all stay, each with the fields in which they differ.

    A person settles it by naming the rows to drop. A clash of one row links the survivor to itself.
    """

    model: type[Model]
    reason: str
    rows: dict[str, dict[str, str | None]]


@dataclass(frozen=True)
class MergePlan:
    """``blockers`` are obstacles that no choice removes. ``notes`` are for a person to read."""

    entity: Entity
    scope: str
    survivor: Any
    losers: list[Any]
    fields: list[FieldPlan]
    moves: list[Move]
    folds: list[Fold]
    clashes: list[Clash]
    blockers: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def obstacles(self) -> list[str]:
        """One line for each thing that stops the merge."""
        lines = list(self.blockers)
        if names := ", ".join(field.name for field in self.fields if field.is_open):
            lines.append(
                msg("The records differ in %(conflicts)s: take each from one (--take).", conflicts=names)
            )
        text = noop("%(rows)s %(reason)s: choose what to drop (--drop).")
        return lines + [msg(text, rows=all_of(clash.rows), reason=clash.reason) for clash in self.clashes]

    @property
    def changes(self) -> set[type[Model]]:
        """The models whose rows it changes. A plain many-to-many row counts as its owner's change."""
        folded = [fold.model for fold in self.folds if fold.model._meta.auto_created]
        models = [self.entity.model, *folded, *(move.model for move in self.moves)]
        return set(map(owner, models))

    @property
    def deletes(self) -> set[type[Model]]:
        """The models that it deletes from, once the clashes are settled."""
        models = [self.entity.model, *(f.model for f in self.folds), *(c.model for c in self.clashes)]
        return {model for model in models if not model._meta.auto_created}


def owner(model: type[Model]) -> type[Model]:
    """The model whose permissions cover this one: a plain many-to-many table has none of its own."""
    return made_by if isinstance(made_by := model._meta.auto_created, type) else model


def record_name(model: type[Model], value: Any, field: str = "pk") -> str:
    """``name_with_id`` of the record that has this value, or else the model's name and the value."""
    record = db.rows_of(model).filter(**{field: value}).first()
    return name_with_id(record) if record else joined(" ", [model._meta.verbose_name, value])


def name_with_id(record: Model) -> str:
    """As the admin names it, with the id that tells it from a namesake: “Acme” #7."""
    return joined(" ", [in_quotes(record), f"#{record.pk}"])

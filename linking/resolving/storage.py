"""Which of a job's tables can be written in bulk."""

from functools import cached_property
from typing import Any

from django.db.models import ManyToOneRel

from linking import index
from linking.resolving import members
from linking.resolving.claims import Level
from linking.resolving.context import Context
from linking.tables import BulkTable, SavingTable, Table, has_clean, saves_plainly
from linking.tables.behaviour import taking_copy
from linking.tables.uniques import UniqueIndex, unique_indexes
from linking.values import concrete


class Storage:
    """How a job's records have to be written. Per-row behaviour is found, and respected."""

    def __init__(self, context: Context, *, hooked: bool = False, by_manager: bool = False) -> None:
        self.context, self.hooked = context, hooked
        root, entities = context.root, [keys.entity for keys in context.keysets.values()]
        throughs = {link: link.relation.remote_field.through for link in context.levels if link.many}
        kinds = {
            *(level.model for level in context.levels),
            *(one.entity.model for one in context.levels if one.path),
        }
        copied = taking_copy([*kinds, *throughs.values()])
        saved = {concrete(model) for model in kinds if not (model in copied and saves_plainly(model))}
        cleaned = {concrete(model) for model in kinds if has_clean(model)}
        self.by_manager = {
            link.relation
            for link, rows in throughs.items()
            if by_manager or rows not in copied or members.needs_manager(link)
        }
        self.tables: dict[str, Table] = {
            one.label: (SavingTable if one.model in saved | cleaned else BulkTable)(one.model)
            for one in entities
        }
        self.row_by_row = not root.path and bool(hooked or self.by_manager or root.entity.model in saved)
        if not root.path:
            self.tables[root.entity.label] = (SavingTable if self.row_by_row else BulkTable)(root.model)
        self.exact = all(_knows_result(table, context.pending[label]) for label, table in self.tables.items())
        """What is written is what is stored, so the journal and the index need not read it back."""
        given = (level.entity.get_field(name) for level in context.levels for name in level.defaults)
        fields = [*given, *(root.entity.model._meta.concrete_fields if hooked else ())]
        self.defers_checks = any(map(_defers_checks, context.levels)) or any(f.is_relation for f in fields)
        """A rule would be checked only at COMMIT, and take the whole chunk with the one bad row."""

    @cached_property
    def unique_indexes(self) -> list[UniqueIndex]:
        """Those of the rows' own records that the job may write to."""
        root = self.context.root
        written = {*root.columns, *root.links, *self.context.retire}
        indexes = unique_indexes(root.model, hooked=self.hooked)
        return [one for one in indexes if not written.isdisjoint(one.names)]

    def go_row_by_row(self) -> None:
        self.row_by_row, self.exact = True, False


def _defers_checks(level: Level) -> bool:
    """For a deferred constraint, and for a field that rows point at by ``to_field``."""
    meta = level.entity.model._meta
    pointers: Any = (one for one in meta.get_fields(include_hidden=True) if isinstance(one, ManyToOneRel))
    targets = {one.field.target_field.name for one in pointers} - level.id_fields
    may_change = level.on_existing == "update" and not targets.isdisjoint({*level.columns, *level.links})
    return may_change or any(getattr(constraint, "deferrable", None) for constraint in meta.constraints)


def _knows_result(table: Table, pending: index.Pending) -> bool:
    return isinstance(table, BulkTable) and table.knows_result and not pending.has_site_triggers

"""Which of a job's tables can be written in bulk."""

from functools import cached_property

from django.db.models import ManyToOneRel, Model

from linking import index
from linking.relations import Relation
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
        # Only the rows' own records can be cleaned ahead of a bulk write, and not those of their links.
        own = saved | cleaned if context.is_self_linked else saved
        self.row_by_row = not root.path and bool(hooked or self.by_manager or root.entity.model in own)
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
        return [one for one in indexes if one.has_default or not written.isdisjoint(one.names)]

    @cached_property
    def linked_indexes(self) -> dict[type[Model], list[UniqueIndex]]:
        """Those of the linked records, by model."""
        return {model: unique_indexes(model) for model in {one.model for one in self.context.levels[1:]}}

    def go_row_by_row(self) -> None:
        self.row_by_row, self.exact = True, False


def _defers_checks(level: Level) -> bool:
    """For a deferred constraint, and for a field that rows point at by ``to_field``."""
    constraints = level.entity.model._meta.constraints
    return bool(pointing_by_value(level)) or any(getattr(one, "deferrable", None) for one in constraints)


def pointing_by_value(level: Level) -> list[Relation]:
    """The foreign keys whose ``to_field`` the level may replace."""
    names = {*level.columns, *level.links} - level.id_fields if level.on_existing == "update" else ()
    fields = level.entity.model._meta.get_fields(include_hidden=True)
    keys = (one.field for one in fields if isinstance(one, ManyToOneRel))
    return [Relation(key, key.target_field) for key in keys if key.target_field.name in names]


def _knows_result(table: Table, pending: index.Pending) -> bool:
    return isinstance(table, BulkTable) and table.knows_result and not pending.has_site_triggers

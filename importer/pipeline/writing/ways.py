"""How a job has to write. The user need not choose: per-row behaviour is found, and respected."""

from django.db.models import signals

from importer.pipeline.declarations.schema import Relation
from importer.pipeline.job import Job
from linking import db
from linking.entities import Entity
from linking.index.triggers import has_other_triggers
from linking.tables import BulkTable, SavingTable, Table, has_clean, saves_plainly, table_for
from linking.tables.behaviour import takes_copy, unique_sets


class Ways:
    def __init__(self, job: Job) -> None:
        schema, hooks = job.schema, job.hooks
        self.job = job
        self.by_manager = {
            n for n, r in schema.relations.items() if r.many and (hooks.has("save_m2m") or _is_special(r))
        }
        """The to-many links that are written through ``add()``, as each row is saved."""
        self.hooked = bool(hooks.builds or hooks.saves or hooks.finds or schema.loose)
        self.row_by_row = bool(self.hooked or self.by_manager or not saves_plainly(schema.model))
        self.cleans = has_clean(schema.model)
        entities = {label: ledger.keys.entity for label, ledger in job.ledgers.items()}
        self.tables: dict[str, Table] = {label: table_for(entity.model) for label, entity in entities.items()}
        own_table = SavingTable if self.row_by_row else BulkTable
        self.tables[schema.entity.label] = own_table(schema.model)
        self.exact = all(_knows_result(self.tables[label], entity) for label, entity in entities.items())
        """What is written is what is stored, so the journal and the index need not read it back."""
        self.defers_checks = any(map(_defers_checks, entities.values())) or self._sets_foreign_keys()
        """A rule would be checked only at COMMIT, and take the whole chunk with the one bad row."""
        self.checks_early = self.exact and not job.reports and not db.is_in_transaction()
        """Only this app's code runs between a chunk's writing and its COMMIT, and it defers no check."""
        self.fields = {label: self._fields(entity) for label, entity in entities.items()}

    def go_row_by_row(self) -> None:
        self.row_by_row, self.exact, self.checks_early = True, False, False

    def _sets_foreign_keys(self) -> bool:
        """Whether anything but a link does."""
        schema = self.job.schema
        given = ((r, name) for r in schema.relations.values() for name in (*r.columns, *r.link.defaults))
        fields = (relation.entity.get_field(name) for relation, name in given)
        by_links = any(field.is_relation and not field.primary_key for field in fields)
        by_hooks = self.hooked and any(field.is_relation for field in schema.model._meta.concrete_fields)
        return by_links or by_hooks

    def _fields(self, entity: Entity) -> list[str]:
        """The fields to read of each record that is found."""
        schema, fields = self.job.schema, entity.model._meta.concrete_fields
        is_own = entity.label == schema.entity.label
        if not self.exact or self.cleans or self.job.preview or (is_own and self.job.reports):
            return [field.name for field in fields]
        names = {field.name for field in fields if getattr(field, "auto_now", False)}
        for relation in schema.relations.values():
            if relation.entity.label == entity.label:
                names.update(relation.columns, [relation.target or ""])
            if is_own:
                names.add(relation.through_fields[0].target_field.name if relation.many else relation.name)
        names.update(schema.columns if is_own else ())
        if is_own:
            names.update(name for unique in unique_sets(schema.model) for name in unique)
        return [field.name for field in fields if field.name in names]


def _is_special(relation: Relation) -> bool:
    remote = relation.field.remote_field
    listened_to = signals.m2m_changed.has_listeners(remote.through)
    is_plain = remote.through._meta.auto_created and takes_copy(remote.through)
    return bool(listened_to or remote.symmetrical or not is_plain)


def _defers_checks(entity: Entity) -> bool:
    return any(getattr(constraint, "deferrable", None) for constraint in entity.model._meta.constraints)


def _knows_result(table: Table, entity: Entity) -> bool:
    return isinstance(table, BulkTable) and table.knows_result and not has_other_triggers(entity)

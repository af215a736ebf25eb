"""What one pass through the pipeline works with."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from importer.access import Access
from importer.models import HeldRow, Run, Source
from importer.options import Options
from importer.pipeline.declarations.faults import schema_of
from importer.pipeline.declarations.hooks import Hooks
from importer.pipeline.declarations.schema import Schema
from importer.pipeline.ledger import Ledger
from importer.pipeline.rows import Row, content_digest
from importer.reading import Table, header_key
from linking import normalise
from linking.entities import Entity
from linking.errors import Refused
from linking.keys import Key
from linking.keyset import KeySet

if TYPE_CHECKING:
    from importer.resources import LinkedResource


@dataclass
class Input:
    """A file's rows, and the stored description of how to read them."""

    source: Source
    table: Table
    natives: Callable[[int], Any] | None = None  # a row's Python values by number, for hooks
    held: dict[int, HeldRow] = field(default_factory=dict)  # by number, where the rows are being released


class Job:
    def __init__(self, run: Run, resource: "LinkedResource", options: Options) -> None:
        self.run = run
        self.options = options
        self.preview = options.dry_run
        self.access = Access.of(run)
        self.schema = schema_of(resource)
        arguments = {"dry_run": options.dry_run, "using_transactions": True, **self.access.hook_arguments()}
        self.hooks = Hooks(resource, arguments)
        self.inputs: dict[int, Input] = {}
        self.ledgers = {label: Ledger(keys) for label, keys in _key_sets(self.schema, options.scope).items()}
        self.own = self.ledgers[self.schema.entity.label]
        self.missing = {name: relation.link.missing for name, relation in self.schema.relations.items()}
        self.missing |= {self._link_named(name): choice for name, choice in options.missing.items()}
        self.policy_fields = {
            self._field_named(name): policy for name, policy in options.policies.by_field.items()
        }
        self.inserts = options.on_existing == "create" or bool(resource._meta.force_init_instance)
        self.comparable = _comparable(self.schema.entity, options.phone_region)
        self.reports = self.hooks.reports  # in django-import-export's Result
        self.foreseen: dict[tuple[str, ...], set[Any]] = {}  # the unique values of a preview's earlier rows
        self._check()

    @property
    def purpose(self) -> str:
        return f"import run {self.run.pk} ({self.run.resource})"

    @property
    def releases(self) -> bool:
        """Whether its rows are held rows of its run."""
        return any(given.held for given in self.inputs.values())

    def ledger_of(self, relation: str) -> Ledger:
        return self.ledgers[self.schema.relations[relation].entity.label]

    def content(self, row: Row) -> str:
        links = {name: [self.ledger_of(name).identity(m) for m in ids] for name, ids in row.links.items()}
        return content_digest(row.values, links)

    def _link_named(self, name: str) -> str:
        return self._named(name, list(self.schema.relations), "link")

    def _field_named(self, name: str) -> str:
        return self._named(name, [*self.schema.columns, *self.schema.relations], "field")

    def _named(self, name: str, names: list[str], what: str) -> str:
        for known in names:
            if header_key(name) in (header_key(known), header_key(self.schema.column_of(known))):
                return known
        raise Refused(f"There is no {what} '{name}'. Choose from: {', '.join(names) or 'none'}.")

    def _check(self) -> None:
        for relation in self.schema.key_links:
            if self.missing[relation.name] == "blank":
                raise Refused(f"'{relation.name}' is part of a key, so a missing one cannot be left blank.")
        keys = (key for ledger in self.ledgers.values() for key in ledger.keys.keys)
        by_phone = any(normalise.phone in parts.values() for key in keys for parts in key.alternatives)
        if by_phone and self.options.phone_region:
            raise Refused(
                "Stored phone keys have one region: set LINKING_PHONE_REGION instead of --phone-region."
            )


def _key_sets(schema: Schema, scope: Any) -> dict[str, KeySet]:
    """One for each entity: all references to it are settled together, whichever field gives them."""
    uses: list[tuple[Entity, list[Key]]] = [(r.entity, r.keys) for r in schema.relations.values()]
    uses.append((schema.entity, schema.keys))
    if scope is not None and not any(entity.scope for entity, _ in uses):
        raise Refused(f"{schema.model._meta.label} has no scope, and neither has anything it links to.")
    sets = {}
    for entity, _ in uses:
        used = (key for other, keys in uses if other.label == entity.label for key in keys)
        extra = {key.name: key for key in used if not key.indexed}
        sets[entity.label] = KeySet(entity, entity.scope_text(scope), list(extra.values()))
    return sets


def _comparable(entity: Entity, region: str | None) -> Callable[[str, Any], Hashable]:
    if not region:
        return entity.comparable
    in_region = normalise.phone_in(region)
    phones = {name for name, normaliser in entity.normalisers.items() if normaliser is normalise.phone}
    return lambda name, value: (name in phones and in_region(value)) or entity.comparable(name, value)

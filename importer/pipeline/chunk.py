"""One chunk of rows, with a desk for each entity that it touches."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from importer.pipeline.declarations.schema import Relation
from importer.pipeline.desk import Desk
from importer.pipeline.job import Job
from importer.pipeline.ledger import Ledger
from importer.pipeline.rows import Row, Unit
from importer.pipeline.surveying.schedule import Portion
from importer.pipeline.writing.ways import Ways
from linking import db
from linking.lookup import Finder
from linking.rules.matching import New, Record


class Chunk:
    def __init__(self, job: Job, ways: Ways, portion: Portion) -> None:
        self.job, self.ways, self.schema = job, ways, job.schema
        self.rows, self.connected = portion
        self.desks = {label: self._desk(ledger) for label, ledger in job.ledgers.items()}
        self.own = self.desks[job.schema.entity.label]
        self.desk_of = {name: self.desks[r.entity.label] for name, r in job.schema.relations.items()}
        self.units: list[Unit] = []
        self.members: dict[str, dict[Any, set[Any]]] = {}  # a to-many link's present values, by record
        self.promised: set[Record] = set()  # the new records that links expected rows of this chunk to create
        self.successors: dict[tuple[Any, Any], Any] = {}  # a model and an id: the record that it is now
        self.kept_links: dict[str, set[Any]] = defaultdict(set)  # present links that stay although in doubt
        self.separated: list[tuple[Any, list[Unit]]] = []  # an answer, and the units that it keeps apart

    def _desk(self, ledger: Ledger) -> Desk:
        access, entity = self.job.access, ledger.keys.entity
        finder = Finder(
            ledger.keys,
            self.ways.fields[entity.label],
            lock=not self.job.preview,
            pending=ledger.pending if self.job.preview else None,
            visible=self.job.hooks.visible(entity, access.visible(entity.model)),
        )
        may_add, may_fill = (access.may(action, entity.model) for action in ("add", "change"))
        return Desk(ledger, finder, self.ways.tables[entity.label], may_add=may_add, may_fill=may_fill)

    def mentions_of(self, desk: Desk, rows: Collection[Row]) -> set[int]:
        names = [name for name, other in self.desk_of.items() if other is desk]
        given = (numbers for name in names for numbers in {row.links.get(name, ()) for row in rows})
        return set().union(*given)

    def pointer(self, relation: Relation, record: Record) -> Any:
        """What a column holds that points at this record. A New stays one until it is written."""
        if relation.target is None or isinstance(record, New):
            return record
        return self.desk_of[relation.name].current(record)[relation.target]

    def load_members(self) -> None:
        for name, relation in self.schema.relations.items():
            if relation.many:
                is_given = any(name in row.links for row in self.rows)
                self.members[name] = self.read_members(relation) if is_given else {}

    def read_members(self, relation: Relation) -> dict[Any, set[Any]]:
        members = defaultdict(set)
        source, target = relation.through_fields
        field = None if source.target_field.primary_key else source.target_field.name
        owners = {values[field] if field else pk: pk for pk, values in self.own.records.items()}
        if owners:
            rows = db.having(db.rows_of(source.model).order_by(), source.name, owners)
            for owner, other in rows.values_list(source.attname, target.attname):
                members[owners[owner]].add(other)
        return members

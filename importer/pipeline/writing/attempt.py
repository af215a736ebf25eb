"""One savepoint's worth of writing. The chunk learns of it only once it has succeeded."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from django.db import models

from importer.pipeline.chunk import Chunk
from importer.pipeline.declarations.schema import Relation, is_required
from importer.pipeline.desk import Desk, Touch
from importer.pipeline.planning.links import not_found
from importer.pipeline.rows import Rejected, Row, Unit
from importer.pipeline.writing import members
from importer.pipeline.writing.instances import Examiner, instance_from
from linking import db, index
from linking.history.journal import member_name
from linking.matching import Match, New, Record
from linking.tables import BulkTable
from linking.tables.sequences import keep_ahead
from linking.values import Values, is_blank

Mentions = dict[int, tuple[Relation, Unit]]
Uses = dict[Record, Mentions]
"""For each record, the mentions that lead to it, each with the first unit that gives it."""


class Attempt:
    def __init__(self, chunk: Chunk, units: list[Unit], coming: Collection[Record]) -> None:
        self.chunk, self.units, self.coming = chunk, units, coming
        self.own = chunk.own
        self.to_one = [relation for relation in chunk.schema.relations.values() if not relation.many]
        self.uses: dict[Desk, Uses] = {}
        self.made: dict[Desk, dict[New, Any]] = defaultdict(dict)
        self.written: dict[Desk, dict[Any, Values]] = defaultdict(dict)
        self.touches: list[tuple[Desk, Any, Touch]] = []
        self.memberships: list[members.Membership] = []
        self.leftovers: list[tuple[Unit, Unit]] = []
        """A unit, and those of its links that wait for a later row, as in a cycle of parents."""

    def write(self, *, through_resource: bool) -> None:
        uses = self.uses = self._uses()
        for desk, records in uses.items():
            self._create_linked(desk, records)
        if through_resource:
            self._save(*self.units)
        else:
            self._write_own()
        for desk, records in uses.items():
            self._fill(desk, records)
        if self.chunk.ways.defers_checks:
            db.connection().check_constraints()

    def accept(self) -> None:
        for desk, made in self.made.items():
            desk.made.update(made)
        for desk, pk, touch in self.touches:
            desk.note(pk, touch)
        for desk, records in self.uses.items():  # these have nothing more to give
            desk.active.difference_update(*(ns for r, ns in records.items() if desk.pk_of(r) is not None))

    def _uses(self) -> dict[Desk, Uses]:
        first = {mention: unit for unit in reversed(self.units) for mention in unit.mentions}
        uses: dict[Desk, Uses] = defaultdict(lambda: defaultdict(dict))
        active = [item for item in first.items() if item[0][1] in self.chunk.desk_of[item[0][0]].active]
        for (name, number), unit in sorted(active, key=lambda item: item[0][1]):
            desk = self.chunk.desk_of[name]
            if isinstance(verdict := desk.verdicts[number], Match):
                uses[desk][verdict.record].setdefault(number, (self.chunk.schema.relations[name], unit))
        return uses

    def _create_linked(self, desk: Desk, uses: Uses) -> None:
        coming = self.coming if desk is self.own else ()
        new = [r for r in uses if isinstance(r, New) and r not in desk.made and r not in coming]
        if not new:
            return
        records = [self._new_values(desk, record, uses[record]) for record in new]
        with self._keying(desk, records):
            created = desk.table.create(records)
        for record, values in zip(new, created, strict=True):
            pk = self.made[desk][record] = values[desk.table.pk.name]
            self._note_linked(desk, pk, values, uses[record], created=True)

    def _new_values(self, desk: Desk, record: New, mentions: Mentions) -> Values:
        number, (relation, _) = next(iter(mentions.items()))
        if not desk.may_create(record) and record in self.chunk.promised:  # its own row has been rejected
            raise Rejected(not_found(relation, desk.ledger.mentions[number]))
        values = dict(relation.link.defaults)
        values |= {name: getattr(value, "pk", value) for name, value in values.items()}
        # A required value may be given only by a row of a later chunk.
        for mention in reversed(desk.pools[record]):
            for name, value in mention.values.items():
                if is_required(desk.entity.get_field(name)):
                    values[name] = value
        return values | desk.offer(record, mentions) | desk.keys.scope_values()

    def _fill(self, desk: Desk, uses: Uses) -> None:
        fills, used = {}, {}
        for record, mentions in uses.items():
            pk = self._pk(desk, record)
            if pk is None:
                continue
            current, offered = self._current(desk, pk), desk.offer(record, mentions)
            if blanks := {name: value for name, value in offered.items() if is_blank(current.get(name))}:
                fills[pk], used[pk] = blanks, mentions
        if fills:
            with self._keying(desk, fills):
                desk.table.update(fills)
        for pk, values in fills.items():
            self._note_linked(desk, pk, values, used[pk], created=False)

    def _note_linked(self, desk: Desk, pk: Any, values: Values, mentions: Mentions, *, created: bool) -> None:
        relation, first = next(iter(mentions.values()))
        givers = {
            n: u.rows[0] for m, (_, u) in reversed(mentions.items()) for n in desk.ledger.mentions[m].values
        }
        donors = {name: row for name, row in givers.items() if name in values and row is not first.rows[0]}
        self.written[desk][pk] = self.written[desk].get(pk, {}) | values
        self.touches.append((desk, pk, Touch(created, values, first.rows[0], relation.name, donors)))

    def _write_own(self) -> None:
        table, name = self.own.table, self.own.table.pk.name
        new = [unit for unit in self.units if isinstance(unit.record, New)]
        if new and isinstance(table, BulkTable):
            ids = iter(table.reserve(sum(name not in unit.values for unit in new)))
            made = self.made[self.own]
            made.update((u.record, u.values[name] if name in u.values else next(ids)) for u in new)
            if self.chunk.schema.self_links:
                self.written[self.own].update((made[unit.record], unit.values) for unit in new)
            records = [self._resolved(unit) for unit in new]
            for unit, values in zip(new, records, strict=True):
                values[name] = made[unit.record]
            with self._keying(self.own, records):
                for unit, values in zip(new, table.insert(records), strict=True):
                    self._note_own(unit, values[name], values)
            keep_ahead(table.model, [unit.values[name] for unit in new if name in unit.values])
        changed = [unit for unit in self.units if unit.outcome == "updated"]
        changes = {unit.record: values for unit in changed if (values := self._resolved(unit))}
        with self._keying(self.own, changes):
            table.update(changes)
        for unit in changed:
            self._note_own(unit, unit.record, changes.get(unit.record, {}))

    def _save(self, unit: Unit) -> None:
        examiner, name = Examiner(self.chunk), self.own.table.pk.name
        if unit.stored is not None:
            unit.stored = self._current(self.own, unit.record)  # a link may have filled it meanwhile
        step = examiner.examine(unit, self._resolved(unit), self._related)
        values = examiner.save(step)
        if unit.stored is None:
            self.made[self.own][unit.record] = unit.instance.pk
            keep_ahead(self.own.entity.model, [unit.values[name]] if name in unit.values else [])
        else:
            stamped = all(getattr(self.own.entity.get_field(field), "auto_now", False) for field in values)
            unit.outcome = "unchanged" if stamped and not (unit.added or unit.removed) else "updated"
        self._note_own(unit, unit.instance.pk, values)
        if self.chunk.job.hooks.saves:
            examiner.resource.save_m2m(unit.instance, step.row, **examiner.hooks.for_row(unit.rows[0].index))

    def _note_own(self, unit: Unit, pk: Any, values: Values) -> None:
        touch = Touch(isinstance(unit.record, New), values, unit.rows[0])
        if unit.donors:
            touch.donors = {name: rows[0] for name, rows in unit.donors.items() if touch.row not in rows}
        if self.chunk.schema.self_links:
            self.written[self.own][pk] = values
        if unit.added or unit.removed:
            self._note_members(unit, pk, touch)
        self.touches.append((self.own, pk, touch))

    def _note_members(self, unit: Unit, pk: Any, touch: Touch) -> None:
        added, removed = unit.added or {}, unit.removed or {}
        for name in added | removed:
            relation = self.chunk.schema.relations[name]
            pointers = [
                self._pointer(unit, relation, p) if type(p) is New else p for p in added.get(name, ())
            ]
            if len(unit.donors.get(name, ())) > 1:
                touch.donors |= self._member_donors(unit, relation, pointers)
            touch.values[name] = pointers = [pointer for pointer in pointers if pointer is not None]
            membership = members.Membership(relation, pk, pointers, removed.get(name, ()))
            if name in self.chunk.ways.by_manager:
                model = self.chunk.schema.model
                instance = unit.instance or instance_from(model, self._current(self.own, pk))
                touch.removed[name] = members.write_by_manager(instance, membership)
            else:
                self.memberships.append(membership)

    def _member_donors(self, unit: Unit, relation: Relation, pointers: list[Any]) -> dict[str, Row]:
        """The first of several rows to name each added record."""
        name, verdicts = relation.name, self.chunk.desk_of[relation.name].verdicts
        first = {
            self.chunk.pointer(relation, verdict.record): row
            for row in reversed(unit.donors[name])
            for number in row.links[name]
            if isinstance(verdict := verdicts[number], Match)
        }
        added = zip((unit.added or {}).get(name, ()), pointers, strict=True)
        return {member_name(name, pointer): first[record] for record, pointer in added if record in first}

    def _resolved(self, unit: Unit) -> Values:
        values = dict(unit.values)
        for relation in self.to_one:
            if type(record := values.get(relation.name)) is New:
                values[relation.name] = self._pointer(unit, relation, record)
        return values

    def _pointer(self, unit: Unit, relation: Relation, record: New) -> Any:
        desk = self.chunk.desk_of[relation.name]
        pk = self._pk(desk, record)
        if pk is None:
            self._leave_over(unit, relation, record)
        return pk if pk is None or relation.target is None else self._current(desk, pk)[relation.target]

    def _leave_over(self, unit: Unit, relation: Relation, record: New) -> None:
        mentions = [mention for mention in unit.mentions if mention[0] == relation.name]
        rest = Unit(unit.rows, unit.record, "updated", mentions=mentions)
        if relation.many:
            rest.added = {relation.name: [record]}
        else:
            rest.values = {relation.name: record}
        self.leftovers.append((unit, rest))

    def _related(self, relation: Relation, pointer: Any) -> models.Model | None:
        desk = self.chunk.desk_of[relation.name]
        values = self._current(desk, pointer) if relation.target is None else None
        return instance_from(relation.field.related_model, values) if values else None

    def _pk(self, desk: Desk, record: Record) -> Any:
        return self.made[desk].get(record, desk.made.get(record)) if type(record) is New else record

    def _current(self, desk: Desk, pk: Any) -> Values:
        return desk.current(pk) | self.written[desk].get(pk, {})

    def _keying(self, desk: Desk, work: Collection[Any]) -> AbstractContextManager[None]:
        return index.keyed_by_caller(desk.entity) if work and self.chunk.ways.exact else nullcontext()

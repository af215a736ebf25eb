"""One savepoint's worth of writing: linked records, the rows' own, and their to-many links."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol, cast

from django.db import DatabaseError, models

from linking import db, index
from linking.entities import Entity
from linking.history.journal import member_name
from linking.resolving import members
from linking.resolving.applied import Applied, Written
from linking.resolving.claims import Claim, Level
from linking.resolving.plans import NOTHING, Action, Draft
from linking.resolving.problems import Rejected
from linking.resolving.storage import Storage
from linking.rules.graphs import needs_first
from linking.rules.matching import New, Record
from linking.tables import BulkTable, trial
from linking.tables.bulk import keep_ahead
from linking.tables.saving import instance_from
from linking.values import Values, as_read, is_blank, translated

Related = Callable[[Level, Any], models.Model | None]
"""Gives the record that a link's value points at."""


class Saver(Protocol):
    """Saves the records of rows one by one, through the caller's own code."""

    sees_unchanged: bool

    def save(self, action: Action, values: Values, related: Related) -> tuple[models.Model, Values]:
        """The instance, and a new record's values or what has changed in a stored one."""

    def saved(self, action: Action) -> None:
        """Its to-many links are written too."""


@dataclass
class Outstanding:
    """What a plan has still to write. Only an attempt that has succeeded changes it."""

    active: set[Claim]  # the claims of links that have something to write
    coming: set[Record] = field(default_factory=set)  # the new records that rows are yet to create
    late_links: list[tuple[Action, Action]] = field(default_factory=list)  # an action, and a link that waits
    memberships: dict[Level, list[members.Membership]] = field(default_factory=lambda: defaultdict(list))


class Attempt:
    """Writes some of a plan's actions. ``applied`` and ``outstanding`` learn of it only by ``accept``."""

    def __init__(
        self, actions: list[Action], applied: Applied, outstanding: Outstanding, storage: Storage
    ) -> None:
        self.actions, self.applied, self.outstanding, self.storage = actions, applied, outstanding, storage
        self.plan, self.level, self.tables = applied.plan, actions[0].level, storage.tables
        self.links: list[Claim] = []
        self.made: dict[str, dict[New, Any]] = defaultdict(dict)
        self.values: dict[str, dict[Any, Values]] = defaultdict(dict)
        self.written: list[tuple[str, Any, Written]] = []
        self.memberships: dict[Level, list[members.Membership]] = defaultdict(list)
        self.late_links: list[tuple[Action, Action]] = []
        self.results: dict[Claim, Action] = {}  # by first claim, where they differ from the plan

    def write(self, saver: Saver | None) -> None:
        """The linked records that are missing, then the rows' own, and then what links have to add."""
        own = [action for action in self.actions if action.values or not action.level.path]
        new = [action for action in own if action.outcome == "created"]
        linked = self._write_links_first([] if saver else new)
        if saver:
            self._save(saver, *own)
        else:
            self._create(self.level, new)
            self._update(self.level, [action for action in own if action.outcome == "updated"])
        for records in linked.values():
            self._fill(records)
        if self.storage.defers_checks:
            db.connection().check_constraints()

    def refused(self) -> dict[Claim, DatabaseError]:
        """In place of a bulk ``write``: the errors of the rows' own records, by their first claims."""
        label, scope = self.level.entity.label, self.level.keyset.scope_values()
        table, own = cast("BulkTable", self.tables[label]), [a for a in self.actions if a.values]
        self._write_links_first([action for action in own if action.outcome == "created"])
        writes = [
            (None, self._resolved(action, scope) | {table.pk.name: self.made[label][action.record]})
            if action.outcome == "created"
            else (action.record, self._resolved(action))
            for action in own
        ]
        with self._without_triggers(self.level):
            return {own[n].claims[0]: error for n, error in trial.refused(table.statements(writes)).items()}

    def _write_links_first(self, new: list[Action]) -> Mapping[str, Mapping[Record, list[Action]]]:
        """Reserve ids for ``new``, and create the linked records. Returns the links' actions by record."""
        linked: dict[str, dict[Record, list[Action]]] = defaultdict(lambda: defaultdict(list))
        if self.outstanding.active:
            self.links = sorted(
                self.plan.used_by(self.actions) & self.outstanding.active, key=lambda c: c.number
            )
        for action in map(self.plan.linked.__getitem__, self.links):
            if action.outcome != "unchanged":
                linked[action.level.entity.label][action.record].append(action)
        has_links_id = self.tables[self.level.entity.label].pk.is_relation
        self._reserve(self.level, [] if has_links_id else new)
        if linked:
            for label in self.plan.context.writing_order:
                self._create_linked(label, linked[label])
        self._reserve(self.level, new if has_links_id else [])
        return linked

    def accept(self) -> None:
        for label, made in self.made.items():
            self.applied.made[label].update(made)
        for label, pk, written in self.written:
            if (first := self.applied.written[label].setdefault(pk, written)) is not written:
                _merge_written(first, written, self.plan.context.keysets[label].entity)
        self.outstanding.active.difference_update(
            c for c in self.links if self._pk(c.level, self.plan.linked[c].record)
        )
        self.outstanding.late_links += self.late_links
        for level, changes in self.memberships.items():
            self.outstanding.memberships[level] += changes

    def _create_linked(self, label: str, records: Mapping[Record, list[Action]]) -> None:
        coming = self.outstanding.coming if label == self.plan.context.root.entity.label else ()
        new = {}
        for record, actions in records.items():
            if record not in coming and self._pk(actions[0].level, record) is None:
                if problem := self.plan.promised.get(actions[0].claims[0]):
                    raise Rejected(problem)  # its own row has been rejected
                if not self._waits_for_a_row(action := _joined(actions, defaults_of(actions[0].level))):
                    new[record] = action
        if not new:
            return
        level = next(iter(new.values())).level
        if isinstance(self.tables[label], BulkTable):
            self._reserve(level, list(new.values()))
            self._create(level, list(new.values()))
            return

        def parents(record: Record) -> list[Record]:
            return [v for v in new[record].values.values() if type(v) is New and v in new]

        seen: set[Record] = set()
        for record in (record for start in new for record, _ in needs_first(start, parents, seen)):
            self._create(level, [new[record]])

    def _waits_for_a_row(self, action: Action) -> bool:
        """Whether it requires a row's record that has no id yet. It is created with that row's late links."""
        links, values = action.level.links, action.values
        needed = ((links[name], values.get(name)) for name in action.level.required if name in links)
        return any(
            type(record) is New and record in self.outstanding.coming and self._pk(level, record) is None
            for level, record in needed
        )

    def _reserve(self, level: Level, actions: Sequence[Action]) -> None:
        """Ids for new records, so that they can point at each other before they are written."""
        label = level.entity.label
        if actions and isinstance(table := self.tables[label], BulkTable):
            name = table.pk.name
            ids = iter(table.reserve(sum(name not in action.values for action in actions)))
            made = self.made[label]
            made.update((a.record, self._own_id(a, name) if name in a.values else next(ids)) for a in actions)
            if any(other.target for other in self.plan.context.levels):
                self.values[label].update((made[action.record], dict(action.values)) for action in actions)

    def _own_id(self, action: Action, name: str) -> Any:
        value = action.values[name]
        return self._pointer(action, name, value) if type(value) is New else value

    def _create(self, level: Level, actions: Sequence[Action]) -> None:
        if not actions:
            return
        label, table = level.entity.label, self.tables[level.entity.label]
        name, made, scope = table.pk.name, self.made[label], level.keyset.scope_values()
        records = [self._resolved(action, scope) for action in actions]
        with self._without_triggers(level):
            if isinstance(table, BulkTable):
                for action, values in zip(actions, records, strict=True):
                    values[name] = made[action.record]
                created = table.insert(records)
            else:
                created = list(map(table.create, (action.level.model for action in actions), records))
        for action, values in zip(actions, created, strict=True):
            made[action.record] = values[name]
            self._note(action, values[name], values)
        keep_ahead(table.model, [made[action.record] for action in actions if name in action.values])

    def _update(self, level: Level, actions: Sequence[Action]) -> None:
        changes = {action.record: values for action in actions if (values := self._resolved(action))}
        if changes:  # the triggers queue a changed key: only who takes it from there may replace entries
            self.tables[level.entity.label].update(changes)
        for action in actions:
            self._note(action, action.record, changes.get(action.record, {}))

    def _fill(self, records: Mapping[Record, list[Action]]) -> None:
        """What links give to records that exist by now. Whatever was written meanwhile stays."""
        fills = []
        for record, actions in records.items():
            action = _joined(actions, {})
            if (pk := self._pk(action.level, record)) is not None:
                now, then = self._current(action.level, pk), action.stored or {}
                is_own = action.level.keyset is self.plan.context.root.keyset
                values = {
                    name: value
                    for name, value in action.values.items()
                    if (is_blank(now.get(name)) or (name in then and now[name] == then[name]))
                    and not (is_own and self.plan.reserves(record, name))
                }
                if values or action.added:
                    fills.append(action._replace(outcome="updated", record=pk, values=values))
        if fills:
            self._update(fills[0].level, fills)

    def _save(self, saver: Saver, action: Action) -> None:
        level, name = action.level, self.tables[action.level.entity.label].pk.name
        if action.stored is not None:  # a link may have filled it meanwhile
            action = action._replace(stored=self._current(level, action.record))
        scope = level.keyset.scope_values() if action.stored is None else {}
        instance, values = saver.save(action, self._resolved(action, scope), self._related)
        pk = as_read(instance._meta.pk, instance.pk)
        if action.stored is None:
            self.made[level.entity.label][action.record] = pk
            keep_ahead(level.entity.model, [pk] if name in action.values else [])
        else:
            is_stamp = all(getattr(level.entity.get_field(one), "auto_now", False) for one in values)
            outcome = "unchanged" if is_stamp and not (action.added or action.removed) else "updated"
            self.results[action.claims[0]] = action._replace(outcome=outcome)
        self._note(action, pk, values, instance)
        saver.saved(action)

    def _note(self, action: Action, pk: Any, values: Values, instance: models.Model | None = None) -> None:
        claim = action.claims[0]
        label = claim.level.entity.label
        written = Written(action.outcome == "created", values, claim.origin, claim.level.path)
        written.planned = action.planned or (None if self.storage.exact else action.values)
        if action.draft:
            donors = action.draft.donors.items()
            written.donors = {name: givers[0].origin for name, givers in donors if claim not in givers}
        is_again = pk in self.values[label] or pk in self.applied.written[label]
        earlier = self._current(claim.level, pk) if is_again else NOTHING
        self.values[label][pk] = self.values[label][pk] | values if pk in self.values[label] else values
        for name in {**action.added, **action.removed} if action.removed else action.added:
            self._note_members(action, name, pk, written, earlier.get(name, ()), instance)
        self.written.append((label, pk, written))

    def _note_members(
        self, action: Action, name: str, pk: Any, written: Written, earlier: Collection[Any], instance: Any
    ) -> None:
        """``earlier`` are the members that another action of the plan has added."""
        owner, added = action.claims[0].level, action.added.get(name, ())
        level = owner.links.get(name) or self.plan.context.links[owner.keyset][name]
        pointers = list(added)
        if New in map(type, added):
            pointers = [self._pointer(action, name, p) if type(p) is New else p for p in added]
        if action.draft and len(givers := action.draft.donors.get(name, ())) > 1:
            ids = self.plan.identities
            named = ((row, one) for row in reversed(givers) for one in row.links[name])
            first = {ids.pointer(level, r): row for row, one in named if (r := ids.record_of(one))}
            pairs = zip(added, pointers, strict=True)
            donors = {member_name(name, pointer): first[was].origin for was, pointer in pairs if was in first}
            written.donors = (written.donors or {}) | donors
        if earlier or None in pointers:
            pointers = [p for p in pointers if p is not None and p not in earlier]
        if not (pointers or name in action.removed):
            return
        written.values[name] = pointers
        membership = members.Membership(pk, pointers, action.removed.get(name, ()))
        if level.relation in self.storage.by_manager:
            instance = instance or instance_from(action.level.model, self._current(action.level, pk))
            written.removed = (written.removed or {}) | {
                name: members.write_by_manager(instance, level, membership)
            }
        else:
            self.memberships[level].append(membership)

    def _resolved(self, action: Action, more: Values | None = None) -> Values:
        values = {**action.values, **more} if more else {**action.values}
        for name in self.plan.context.links[action.claims[0].level.keyset]:
            if type(record := values.get(name)) is New:
                values[name] = self._pointer(action, name, record)
        return values

    def _pointer(self, action: Action, name: str, record: New) -> Any:
        level = self.plan.context.links[action.level.keyset][name]
        pk = self._pk(level, record)
        if pk is not None:
            return pk if level.target is None else self._current(level, pk)[level.target]
        uses = [claim for claim in action.uses if self.plan.identities.record_of(claim) == record]
        link: dict[str, Any] = {"added": {name: [record]}} if level.many else {"values": {name: record}}
        self.late_links.append((action, Action(action.claims, "updated", action.record, uses=uses, **link)))
        return None

    def _related(self, level: Level, pointer: Any) -> models.Model | None:
        values = self._current(level, pointer) if level.target is None else None
        return instance_from(level.relation.related_model, values) if values else None

    def _pk(self, level: Level, record: Record) -> Any:
        if type(record) is not New:
            return record
        label = level.entity.label
        return self.made[label].get(record, self.applied.made[label].get(record))

    def _current(self, level: Level, pk: Any) -> Values:
        return self.applied.current(level, pk) | self.values[level.entity.label].get(pk, {})

    def _without_triggers(self, level: Level) -> AbstractContextManager[None]:
        """Where the written values are known, so are the index entries, and the triggers can rest."""
        return index.keyed_by_caller(level.entity) if self.storage.exact else nullcontext()


def defaults_of(level: Level) -> Values:
    """What a link gives each new record, with ids for instances."""
    return {name: translated(getattr(value, "pk", value)) for name, value in level.defaults.items()}


def _joined(actions: Sequence[Action], defaults: Values) -> Action:
    """One action for all the claims of links that lead to one record. The first to give a field wins."""
    first = actions[0]
    if len(actions) == 1 and not defaults:
        return first
    values, donors, added = dict(defaults), dict[str, Sequence[Claim]](), dict[str, Sequence[Any]]()
    for action in reversed(actions):
        values.update(action.values)
        for name, pointers in action.added.items():
            added[name] = list(dict.fromkeys([*pointers, *added.get(name, ())]))
        given = action.draft.donors if action.draft else {}
        donors.update((name, given.get(name, action.claims)) for name in action.values)
    uses = [claim for action in actions for claim in action.uses]
    return first._replace(
        values=values, added=added, uses=uses, draft=Draft(first.claims, values, {}, donors)
    )


def _merge_written(first: Written, more: Written, entity: Entity) -> None:
    to_many = (
        name for name in more.values.keys() & first.values.keys() if entity.get_field(name).many_to_many
    )
    first.values = (
        first.values | more.values | {name: first.values[name] + more.values[name] for name in to_many}
    )
    first.donors = (first.donors or {}) | dict.fromkeys(more.values, more.origin) | (more.donors or {})
    first.removed = (first.removed or {}) | (more.removed or {})

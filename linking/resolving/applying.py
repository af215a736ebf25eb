"""Applying a plan: in bulk where nothing needs a row to itself, else row by row."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, Protocol, cast

from django.core.exceptions import ValidationError
from django.db import DatabaseError, DataError, IntegrityError, InternalError, models, transaction

from linking import db, index
from linking.entities import Entity
from linking.resolving import members, problems
from linking.resolving.applied import Applied, Written
from linking.resolving.claims import Claim, Level
from linking.resolving.plans import Action, Draft, Plan
from linking.resolving.problems import Problem, Rejected
from linking.resolving.storage import Storage
from linking.rules.graphs import needs_first
from linking.rules.matching import New, Record
from linking.tables import BulkTable, trial
from linking.tables.bulk import keep_ahead
from linking.tables.saving import instance_from
from linking.values import Values, as_read, is_blank

Related = Callable[[Level, Any], models.Model | None]
"""Gives the record that a link's value points at."""

OnError = Callable[[Exception], Sequence[Problem]]

FEW_FAILURES = 30  # halving finds a bad row or two sooner than a trial of each row does


class Skipped(Exception):
    """The caller's own code leaves this row out."""


class Saver(Protocol):
    """Saves the records of rows one by one, through the caller's own code."""

    sees_unchanged: bool

    def save(self, action: Action, values: Values, related: Related) -> tuple[models.Model, Values]:
        """The instance, and a new record's values or what has changed in a stored one."""

    def saved(self, action: Action) -> None:
        """Its to-many links are written too."""


class Writer:
    """``on_error`` gives a failed row its problems, or raises. Without it, any failure is raised."""

    def __init__(
        self,
        plan: Plan,
        storage: Storage,
        saver: Saver | None = None,
        on_error: OnError | None = None,
    ) -> None:
        self.plan, self.storage, self.saver, self.on_error = plan, storage, saver, on_error
        self.applied = Applied(plan)
        self.active = _active(plan)  # the claims of links that still have something to write
        self.coming: set[Record] = set()  # the new records that rows are yet to create
        self.results: dict[Claim, Action] = {}  # by first claim, where they differ from the plan
        self.leftovers: list[tuple[Action, Action]] = []  # an action, and a link of it that had to wait
        self.memberships: dict[Level, list[members.Membership]] = defaultdict(list)
        self._failures = 0
        self.reserved = plan.identities.cache.reserved | reserved_by(plan)

    def write(self) -> Applied:
        """All but the members that ``memberships`` then says to add."""
        plan, row_by_row = self.plan, self.storage.row_by_row
        actions = list(filter(self._has_work, plan.stored))
        if plan.context.is_self_linked and not plan.context.root.path:
            self.coming = {action.record for action in actions if action.outcome == "created"}
        if plan.context.is_self_linked:
            actions = list(self._parents_first(actions))
        with _savepoints() if actions else nullcontext(nullcontext) as self._savepoint:
            for batch in [[action] for action in actions] if row_by_row else [actions] if actions else []:
                self._try(batch, self.saver if row_by_row else None)
            for action, rest in self.leftovers:
                self._finish(action, rest)
        own = self.applied.written[plan.context.root.entity.label]
        for owner, name, row in members.remove_in_bulk(self.memberships):
            removed = own[owner].removed = own[owner].removed or {}
            removed.setdefault(name, []).append(row)
        if self.results:
            self.applied.plan = plan = plan.revised(self.results.get(a.claims[0], a) for a in plan.actions)
        return self.applied

    def _has_work(self, action: Action) -> bool:
        if action.outcome != "unchanged" or (self.saver and self.saver.sees_unchanged):
            return True
        return not self.active.isdisjoint(action.uses)

    def _try(self, actions: list[Action], saver: Saver | None, *, had_trial: bool = False) -> None:
        """A failure is narrowed down until it rejects the one row that causes it."""
        attempt = _Attempt(self, actions)
        try:
            with self._savepoint():
                attempt.write(saver)
        except Skipped:
            self.results[actions[0].claims[0]] = actions[0]._replace(outcome="skipped")
        except Exception as error:
            if self.on_error is None:
                raise
            found, self._failures = self.on_error(error), self._failures + 1
            if len(actions) == 1:
                self.results[actions[0].claims[0]] = actions[0].rejected(found)
            elif self._failures > FEW_FAILURES and not had_trial:
                if rest := self._reject_refused(actions, self.on_error):
                    self._try(rest, saver, had_trial=True)
            else:
                for half in (actions[: len(actions) // 2], actions[len(actions) // 2 :]):
                    self._try(half, saver, had_trial=had_trial)
        else:
            attempt.accept()
        self.coming.difference_update(action.record for action in (actions if self.coming else ()))

    def _reject_refused(self, actions: list[Action], on_error: OnError) -> list[Action]:
        """Let the database try each row. Returns the others, or all if a link is what fails."""
        errors: dict[Claim, DatabaseError] = {}
        with suppress(Rejected, ValidationError, DataError, IntegrityError, InternalError), self._savepoint():
            errors = _Attempt(self, actions).refused()
            raise Rejected  # so that the linked records are rolled back
        found = {error: on_error(error) for error in set(errors.values())}
        for action in (action for action in actions if action.claims[0] in errors):
            self.results[action.claims[0]] = action.rejected(found[errors[action.claims[0]]])
            self.coming.discard(action.record)
        return [action for action in actions if action.claims[0] not in errors]

    def _finish(self, action: Action, rest: Action) -> None:
        """Write a link that pointed at a record which came later, as in a cycle of parents."""
        claim = action.claims[0]
        action = self.results.pop(claim, action)
        self._try([rest._replace(record=self.applied.pk_of(rest.level, rest.record))], None)
        name = next(iter(rest.values or rest.added))
        failed = self.results.pop(claim, rest).problems
        notes = [problems.LEFT_EMPTY(field=name, cause=str(problem.message)) for problem in failed]
        self.results[claim] = action._replace(notes=[*action.notes, *notes])

    def _parents_first(self, actions: list[Action]) -> Iterator[Action]:
        plan, keys = self.plan, self.plan.context.root.keyset
        creators = {action.record: n for n, action in enumerate(actions) if action.outcome == "created"}

        def needs(n: int) -> list[int]:
            linked = (
                plan.linked[claim] for claim in plan.used_by([actions[n]]) if claim.level.keyset is keys
            )
            return [creators[link.record] for link in linked if link.record in creators]

        seen: set[int] = set()
        return (actions[n] for start in range(len(actions)) for n, _ in needs_first(start, needs, seen))


class _Attempt:
    """One savepoint's worth of writing. The writer learns of it only once it has succeeded."""

    def __init__(self, writer: Writer, actions: list[Action]) -> None:
        self.writer, self.actions, self.plan, self.applied = writer, actions, writer.plan, writer.applied
        self.level, self.tables = actions[0].level, writer.storage.tables
        self.links: list[Claim] = []
        self.made: dict[str, dict[New, Any]] = defaultdict(dict)
        self.values: dict[str, dict[Any, Values]] = defaultdict(dict)
        self.written: list[tuple[str, Any, Written]] = []
        self.memberships: dict[Level, list[members.Membership]] = defaultdict(list)
        self.leftovers: list[tuple[Action, Action]] = []
        self.results: dict[Claim, Action] = {}

    def write(self, saver: Saver | None) -> None:
        """The linked records that are missing, then the rows' own, and then what links have to add."""
        own = [action for action in self.actions if action.values or not action.level.path]
        new = [action for action in own if action.outcome == "created"]
        linked = self._make_way([] if saver else new)
        if saver:
            self._save(saver, *own)
        else:
            self._create(self.level, new)
            self._update(self.level, [action for action in own if action.outcome == "updated"])
        for records in linked.values():
            self._fill(records)
        if self.writer.storage.defers_checks:
            db.connection().check_constraints()

    def refused(self) -> dict[Claim, DatabaseError]:
        """In place of a bulk ``write``: the errors of the rows' own records, by their first claims."""
        label, scope = self.level.entity.label, self.level.keyset.scope_values()
        table, own = cast("BulkTable", self.tables[label]), [a for a in self.actions if a.values]
        self._make_way([action for action in own if action.outcome == "created"])
        writes = [
            (None, self._resolved(action, scope) | {table.pk.name: self.made[label][action.record]})
            if action.outcome == "created"
            else (action.record, self._resolved(action))
            for action in own
        ]
        with self._keying(self.level):
            return {own[n].claims[0]: error for n, error in trial.refused(table.statements(writes)).items()}

    def _make_way(self, new: list[Action]) -> Mapping[str, Mapping[Record, list[Action]]]:
        """Reserve ids for ``new``, and create the linked records. Returns the links' actions by record."""
        linked: dict[str, dict[Record, list[Action]]] = defaultdict(lambda: defaultdict(list))
        if self.writer.active:
            self.links = sorted(self.plan.used_by(self.actions) & self.writer.active, key=lambda c: c.number)
        for action in map(self.plan.linked.__getitem__, self.links):
            if action.outcome != "unchanged":
                linked[action.level.entity.label][action.record].append(action)
        self._reserve(self.level, new)
        for label in self.plan.context.writing_order if linked else ():
            self._create_linked(label, linked[label])
        return linked

    def accept(self) -> None:
        writer = self.writer
        for label, made in self.made.items():
            self.applied.made[label].update(made)
        for label, pk, written in self.written:
            if (first := self.applied.written[label].setdefault(pk, written)) is not written:
                _add(first, written, self.plan.context.keysets[label].entity)
        writer.active.difference_update(
            c for c in self.links if self._pk(c.level, self.plan.linked[c].record)
        )
        writer.leftovers += self.leftovers
        for level, changes in self.memberships.items():
            writer.memberships[level] += changes
        writer.results |= self.results

    def _create_linked(self, label: str, records: Mapping[Record, list[Action]]) -> None:
        coming = self.writer.coming if label == self.plan.context.root.entity.label else ()
        new = {}
        for record, actions in records.items():
            if record not in coming and self._pk(actions[0].level, record) is None:
                if problem := self.plan.promised.get(actions[0].claims[0]):
                    raise Rejected(problem)  # its own row has been rejected
                defaults = {name: getattr(v, "pk", v) for name, v in actions[0].level.defaults.items()}
                if not self._needs_a_row(action := _joined(actions, defaults)):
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

    def _needs_a_row(self, action: Action) -> bool:
        """Whether it requires a row's record that has no id yet. It is created with that row's leftovers."""
        links, values = action.level.links, action.values
        needed = ((links[name], values.get(name)) for name in action.level.required if name in links)
        return any(
            type(record) is New and record in self.writer.coming and self._pk(level, record) is None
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
        with self._keying(level):
            if isinstance(table, BulkTable):
                for action, values in zip(actions, records, strict=True):
                    values[name] = made[action.record]
                created = table.insert(records)
            else:
                created = table.create(records)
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
                    and not (is_own and (record, name) in self.writer.reserved)
                }
                fills += [action._replace(outcome="updated", record=pk, values=values)] if values else []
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
        if action.draft:
            donors = action.draft.donors.items()
            written.donors = {name: givers[0].origin for name, givers in donors if claim not in givers}
        self.values[label][pk] = self.values[label][pk] | values if pk in self.values[label] else values
        for name in {**action.added, **action.removed} if action.removed else action.added:
            self._note_members(action, name, pk, written, instance)
        self.written.append((label, pk, written))

    def _note_members(self, action: Action, name: str, pk: Any, written: Written, instance: Any) -> None:
        level, added = action.claims[0].level.links[name], action.added.get(name, ())
        pointers = list(added)
        if New in map(type, added):
            pointers = [self._pointer(action, name, p) if type(p) is New else p for p in added]
        if action.draft and len(givers := action.draft.donors.get(name, ())) > 1:
            ids = self.plan.identities
            named = ((row, one) for row in reversed(givers) for one in row.links[name])
            first = {ids.pointer(level, r): row for row, one in named if (r := ids.record_of(one))}
            pairs = zip(added, pointers, strict=True)
            donors = {f"{name}:{pointer}": first[was].origin for was, pointer in pairs if was in first}
            written.donors = (written.donors or {}) | donors
        written.values[name] = pointers = (
            [p for p in pointers if p is not None] if None in pointers else pointers
        )
        membership = members.Membership(pk, pointers, action.removed.get(name, ()))
        if level in self.writer.storage.by_manager:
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
        self.leftovers.append((action, Action(action.claims, "updated", action.record, uses=uses, **link)))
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

    def _keying(self, level: Level) -> AbstractContextManager[None]:
        return index.keyed_by_caller(level.entity) if self.writer.storage.exact else nullcontext()


def reserved_by(plan: Plan) -> set[tuple[Record, str]]:
    """The fields that rows clear, and where a link could replace values, all that rows give."""
    context, keys = plan.context, plan.context.root.keyset
    updates = any(level.keyset is keys and level.on_existing == "update" for level in context.levels[1:])
    if not context.is_self_linked or not (updates or context.clears):
        return set()
    drafts = ((a.record, a.draft or a.claims[0]) for a in plan.stored)
    given = ((record, item) for record, one in drafts for item in {**one.values, **one.links}.items())
    return {(record, name) for record, (name, value) in given if updates or value is None or value == ()}


def _active(plan: Plan) -> set[Claim]:
    active: set[Claim] = set()
    for claim in sorted(plan.linked, key=lambda claim: claim.number):  # a claim comes after those below it
        action = plan.linked[claim]
        if action.outcome in ("created", "updated") or not active.isdisjoint(action.uses):
            active.add(claim)
    return active


def _joined(actions: Sequence[Action], defaults: Values) -> Action:
    """One action for all the claims of links that lead to one record. The first to give a field wins."""
    first = actions[0]
    if len(actions) == 1 and not defaults:
        return first
    values, donors = dict(defaults), dict[str, Sequence[Claim]]()
    for action in reversed(actions):
        values.update(action.values)
        given = action.draft.donors if action.draft else {}
        donors.update((name, given.get(name, action.claims)) for name in action.values)
    uses = [claim for action in actions for claim in action.uses]
    return first._replace(values=values, uses=uses, draft=Draft(first.claims, values, {}, donors))


def _add(first: Written, more: Written, entity: Entity) -> None:
    to_many = (
        name for name in more.values.keys() & first.values.keys() if entity.get_field(name).many_to_many
    )
    first.values = (
        first.values | more.values | {name: first.values[name] + more.values[name] for name in to_many}
    )
    first.donors = (first.donors or {}) | dict.fromkeys(more.values, more.origin) | (more.donors or {})
    first.removed = (first.removed or {}) | (more.removed or {})


@contextmanager
def _savepoints() -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """Savepoints that follow each other directly: one statement ends the last and begins the next."""
    connection, begin = db.connection(), "SAVEPOINT import_attempt"

    @contextmanager
    def savepoint() -> Iterator[None]:
        nonlocal begin
        cursor.execute(begin)
        begin = "RELEASE import_attempt; SAVEPOINT import_attempt"
        waiting = len(connection.run_on_commit)
        try:
            yield
            connection.validate_no_broken_transaction()  # the site's code may have swallowed an error
        except Exception:
            if not connection.connection.closed:
                connection.set_rollback(False)
                cursor.execute("ROLLBACK TO import_attempt")
                del connection.run_on_commit[waiting:]
            raise

    with transaction.atomic(db.alias()), connection.cursor() as cursor:
        yield savepoint

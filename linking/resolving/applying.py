"""Applying a plan: in bulk where nothing needs a row to itself, else row by row."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from django.core.exceptions import ValidationError
from django.db import DatabaseError, DataError, IntegrityError, InternalError, transaction

from linking import db
from linking.resolving import handovers, members, problems
from linking.resolving.applied import Applied
from linking.resolving.attempts import Attempt, Outstanding, Saver
from linking.resolving.claims import Claim
from linking.resolving.plans import Action, Plan
from linking.resolving.problems import Problem, Rejected
from linking.resolving.storage import Storage
from linking.rules.graphs import needs_first

OnError = Callable[[Exception], Sequence[Problem]]

FEW_FAILURES = 30  # halving finds a bad row or two sooner than a trial of each row does


class Skipped(Exception):
    """The caller's own code leaves this row out."""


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
        self.outstanding = Outstanding(_links_with_work(plan))
        self.results: dict[Claim, Action] = {}  # by first claim, where they differ from the plan
        self._failures = 0

    def write(self) -> Applied:
        """All but the members that ``outstanding`` then says to add."""
        plan = self.plan
        actions = parents_first(plan, list(filter(self._has_work, plan.stored)))
        if plan.context.is_self_linked and not plan.context.root.path:
            self.outstanding.coming = {action.record for action in actions if action.outcome == "created"}
        with _savepoints() if actions else nullcontext(nullcontext) as self._savepoint:
            for batch in self._batches(actions):
                self._try(batch, self.saver if self.storage.row_by_row else None)
            for action, rest in self.outstanding.late_links:
                self._write_late_link(action, rest)
        own = self.applied.written[plan.context.root.entity.label]
        for owner, name, row in members.remove_in_bulk(self.outstanding.memberships):
            removed = own[owner].removed = own[owner].removed or {}
            removed.setdefault(name, []).append(row)
        if self.results:
            self.applied.plan = plan = plan.revised(self.results.get(a.claims[0], a) for a in plan.actions)
        return self.applied

    def _batches(self, actions: list[Action]) -> Iterator[list[Action]]:
        """Those that free a unique value go first, one by one."""
        if first := {action.claims[0]: action for action in handovers.giving_way(actions)}:
            yield from ([action] for action in first.values())
            actions = [action for action in actions if action.claims[0] not in first]
        if self.storage.row_by_row:
            yield from ([action] for action in actions)
        elif actions:
            yield actions

    def _has_work(self, action: Action) -> bool:
        if action.outcome != "unchanged" or (self.saver and self.saver.sees_unchanged):
            return True
        return not self.outstanding.active.isdisjoint(action.uses)

    def _try(self, actions: list[Action], saver: Saver | None, *, had_trial: bool = False) -> None:
        """A failure is narrowed down until it rejects the one row that causes it."""
        attempt = Attempt(actions, self.applied, self.outstanding, self.storage)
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
            self.results |= attempt.results
        if self.outstanding.coming:
            self.outstanding.coming.difference_update(action.record for action in actions)

    def _reject_refused(self, actions: list[Action], on_error: OnError) -> list[Action]:
        """Let the database try each row. Returns the others, or all if a link is what fails."""
        errors: dict[Claim, DatabaseError] = {}
        with suppress(Rejected, ValidationError, DataError, IntegrityError, InternalError), self._savepoint():
            errors = Attempt(actions, self.applied, self.outstanding, self.storage).refused()
            raise Rejected  # so that the linked records are rolled back
        found = {error: on_error(error) for error in set(errors.values())}
        for action in (action for action in actions if action.claims[0] in errors):
            self.results[action.claims[0]] = action.rejected(found[errors[action.claims[0]]])
            self.outstanding.coming.discard(action.record)
        return [action for action in actions if action.claims[0] not in errors]

    def _write_late_link(self, action: Action, rest: Action) -> None:
        """Write a link that pointed at a record which came later, as in a cycle of parents."""
        claim = action.claims[0]
        action = self.results.pop(claim, action)
        self._try([rest._replace(record=self.applied.pk_of(rest.level, rest.record))], None)
        name = next(iter(rest.values or rest.added))
        failed = self.results.pop(claim, rest).problems
        notes = [problems.LEFT_EMPTY(field=name, cause=str(problem.message)) for problem in failed]
        self.results[claim] = action._replace(notes=[*action.notes, *notes])


def parents_first(plan: Plan, actions: list[Action]) -> list[Action]:
    """Each of the actions after those that create the records which it links to."""
    if not plan.context.is_self_linked:
        return actions
    keys, seen = plan.context.root.keyset, set[int]()
    creators = {action.record: n for n, action in enumerate(actions) if action.outcome == "created"}

    def needs(n: int) -> list[int]:
        linked = (plan.linked[claim] for claim in plan.used_by([actions[n]]) if claim.level.keyset is keys)
        return [creators[link.record] for link in linked if link.record in creators]

    return [actions[n] for start in range(len(actions)) for n, _ in needs_first(start, needs, seen)]


def _links_with_work(plan: Plan) -> set[Claim]:
    active: set[Claim] = set()
    for claim in sorted(plan.linked, key=lambda claim: claim.number):  # a claim comes after those below it
        action = plan.linked[claim]
        if action.outcome in ("created", "updated") or not active.isdisjoint(action.uses):
            active.add(claim)
    return active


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

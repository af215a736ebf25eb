"""The one service that finds and creates records: for imports, previews, released rows and any other code."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from types import TracebackType
from typing import Any, Self, TypeVar

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models, transaction

from linking import db, index, lock
from linking.errors import InDoubt
from linking.index import catalogue
from linking.messages import Message, msg, nmsg
from linking.models import FirstNames
from linking.resolving import members, planning, references
from linking.resolving.applied import Applied
from linking.resolving.applying import OnError, Writer
from linking.resolving.attempts import Saver
from linking.resolving.claims import Claim
from linking.resolving.context import Cache, Context
from linking.resolving.decisions import Ask
from linking.resolving.identities import Pin
from linking.resolving.locking import RowLocks
from linking.resolving.plans import NOTHING, Plan
from linking.resolving.recording import Records
from linking.resolving.rulings import Past
from linking.resolving.storage import Storage
from linking.rules.matching import Match, New
from linking.tables.saving import instance_from
from linking.values import Values

M = TypeVar("M", bound=models.Model)
LONE_QUEUE = 200  # with more rows queued, a lone resolve() is quicker to take the lock and index them
CHECK_NOW = "SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED"
HARMLESS = ("SELECT", "INSERT", "SAVEPOINT", "RELEASE", "SET")  # PostgreSQL's own words for what it has done


class Resolver:
    """One transaction, under the write lock, in which references are resolved to records::

        with linking.Resolver() as resolver:
            company = resolver.resolve(Company, name=" ACME corp")

    What it has looked up is cached until the block ends. ``scope`` is the tenant, for scoped entities.
    An import takes the lock for each chunk instead, and calls ``plan``, ``apply`` and ``commit``.
    """

    def __init__(self, scope: Any = None) -> None:
        self.scope = scope
        self._tenant = "" if scope is None else str(getattr(scope, "pk", scope))
        self.cache = Cache()
        self._resolved: dict[Hashable, Values] | None = None  # by model and key values, inside the block
        self._targets: references.Targets = {}  # inside the block
        self._first_names: dict[str, FirstNames] = {}
        self._records: Records | None = None
        self._storages: dict[Hashable, Storage] = {}  # by their models and links, inside the block
        self._synced: dict[str, index.Pending] = {}  # the indexes that were whole, inside the block
        self._is_working = False
        self._stack = ExitStack()

    def plan(
        self,
        context: Context,
        claims: Sequence[Claim],
        pins: Mapping[Claim, Pin] = NOTHING,
        waiting: Collection[Claim] = (),
        past: Past | None = None,
    ) -> Plan:
        """What the claims lead to. Unless it is a preview, the caller holds the lock until it is applied."""
        locks = RowLocks(has_shared=self.scope is None)
        while True:  # what is locked stays so, and cannot outdate a second plan
            if not context.preview:
                context.pending = self._sync(context)
            plan = planning.plan(context, self.cache, claims, pins, waiting, past)
            if late := context.unheeded_links and context.unheeded_links & plan.used:
                # A record has come or gone since it was foreseen that their rows would not be stored.
                context.unheeded_links -= late
                context.unstored_links -= late
            elif context.preview or locks.take(plan):
                return plan

    def _sync(self, context: Context) -> dict[str, index.Pending]:
        """Inside the block, an index that was whole stays so until something is queued."""
        if self._synced.keys() >= context.keysets.keys() and not catalogue.has_queue(context.keysets):
            return self._synced
        pending = index.sync(*context.entities)
        if self._resolved is not None:
            self._synced = {label: one for label, one in (self._synced | pending).items() if not one.records}
        return pending

    def apply(
        self,
        plan: Plan,
        storage: Storage,
        saver: Saver | None = None,
        on_error: OnError | None = None,
        meanwhile: Callable[[Applied], None] | None = None,
    ) -> Applied:
        """Write a plan, with its journal and bindings.

        With ``meanwhile``, the deferred constraints may be checked now, while it is called.
        """
        writer = Writer(plan, storage, saver, on_error)
        applied = writer.write()
        if meanwhile and storage.exact:
            # The database now has more to do than Python has, so they do it at the same time.
            with ThreadPoolExecutor(1) as thread:
                check = _constraint_check()
                added, checked = (
                    thread.submit(members.start_adding(writer.outstanding.memberships)),
                    thread.submit(check),
                )
                records = Records(applied, exact=True)
                added.result()
                del writer
                self._records = records  # freeing the last plan's takes a while too
                meanwhile(applied)
                checked.result()
        else:
            members.start_adding(writer.outstanding.memberships)()
            records = Records(applied, exact=storage.exact)
            if meanwhile:
                meanwhile(applied)
        records.save()
        return applied

    def commit(self, applied: Applied) -> None:
        """The plan's transaction has committed, or it was a preview's. Later plans may rely on it."""
        self._remember_links(applied)
        self._remember_rows(applied)

    def _remember_links(self, applied: Applied) -> None:
        cache, plan, ids = self.cache, applied.plan, applied.plan.identities
        for claim in ids.links:
            match, label = ids.verdicts.get(claim), claim.level.entity.label
            pk = applied.pk_of(claim.level, ids.record_of(claim)) if claim.level.path else None
            if type(match) is not Match or pk is None:
                cache.known.pop(claim, None)
                cache.done.discard(claim)
                continue
            cache.known[claim] = match if pk == match.record else match._replace(record=pk)
            if match.record in applied.made[label]:
                cache.created[label].add(pk)
            if plan.context.preview and (written := applied.written[label].get(pk)):
                cache.foreseen[label, pk] = written.values | cache.foreseen.get((label, pk), {})
            if claim in plan.used and not match.rivals and ids.led_to.get(claim, {}).keys() <= {pk}:
                cache.done.add(claim)

    def _remember_rows(self, applied: Applied) -> None:
        cache, plan, root = self.cache, applied.plan, applied.plan.context.root
        made = applied.made[root.entity.label]
        cache.reserved |= {(made.get(record, record), name) for record, name in plan.reserved}
        cache.taken.update(a.record for a in plan.actions if a.stored and not a.claims[0].reference)
        if plan.context.is_self_linked and not root.path:
            for row in (row for action in plan.actions for row in action.claims):
                # A link that no record has yet may be tied to one by this row alone.
                group = cache.groups.pop(row, None)
                if group and group[0] not in cache.known:
                    group.append(row)

    def __enter__(self) -> Self:
        if self._resolved is not None:
            raise RuntimeError("This resolver is in use already.")
        with ExitStack() as stack:
            stack.enter_context(lock.writing("a resolver", self._tenant))
            stack.enter_context(db.connection().execute_wrapper(self._watch))
            self._resolved, self._storages, self._stack = {}, {}, stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._resolved, self._synced, self._targets, self._first_names = None, {}, {}, {}
        self._stack.__exit__(kind, error, trace)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """An error inside undoes what was created inside, and the resolver forgets it."""
        with transaction.atomic(db.alias()):
            yield

    def resolve(self, model: type[M], /, **values: Any) -> M:
        """The record that ``values`` refer to, created if there is none and with its blanks filled.

        A relation takes a record, an id, or a dict of values. Raises ``InDoubt`` where several fit.
        """
        return self.resolve_many(model, [values])[0]

    def resolve_many(self, model: type[M], given: Iterable[Mapping[str, Any]], /) -> list[M]:
        """Resolve references together, as a file's links are. If any is in doubt, nothing is written."""
        found = self._resolve(model, list(given), writes=True)
        return [instance_from(model, values) for values in found]  # type: ignore[misc, arg-type]

    def find(self, model: type[M], /, **values: Any) -> M | None:
        """Like ``resolve``, but it writes nothing, and gives None where there is no record."""
        [found] = self._resolve(model, [values], writes=False)
        return instance_from(model, found) if found else None  # type: ignore[return-value]

    def _resolve(self, model: type[models.Model], given: list[Any], *, writes: bool) -> list[Values | None]:
        if self._resolved is None:
            raise RuntimeError("Use the resolver in a with statement, or call linking.resolve().")
        context, claims = references.read(model, given, self.scope, self._targets)
        context.read_first_names(self._first_names)
        names = [(context.root.entity.label, claim.wording, *sorted(claim.values)) for claim in claims]
        if all(name in self._resolved for name in names):
            return [self._resolved[name] for name in names]
        self._is_working = True
        try:
            for tenant in {keys.scope for keys in context.keysets.values()} - {"", self._tenant}:
                lock.take("a resolver", tenant)  # the model spells the scope in another way
            plan = _certain(self.plan(context, list(dict.fromkeys(claims))))
            has_work = _has_work(plan)
            found = _records(self._write(plan) if has_work and writes else Applied(plan), claims)
        finally:
            self._is_working = False
        if writes or not has_work:
            self._resolved.update((name, values) for name, values in zip(names, found, strict=True) if values)
        return found

    def _write(self, plan: Plan) -> Applied:
        shape = frozenset((level.model, level.relation) for level in plan.context.levels)
        if shape not in self._storages:
            if self.scope is not None and not isinstance(self.scope, models.Model):
                for keys in plan.context.keysets.values():
                    keys.check_scope()
            self._storages[shape] = Storage(plan.context)
        storage = self._storages[shape]
        with nullcontext() if storage.exact else self.savepoint():
            applied = self.apply(plan, storage)
        if self._resolved and any(not w.created for some in applied.written.values() for w in some.values()):
            self._resolved.clear()
        return applied

    def _watch(self, execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: Any) -> Any:
        """The id of a rolled-back record must not be handed out, nor the values of a changed one."""
        result = execute(sql, params, many, context)
        if not (self._is_working or (context["cursor"].statusmessage or "").startswith(HARMLESS)):
            self._resolved, self._synced, self._targets = {}, {}, {}
        return result


def resolve(model: type[M], /, *, scope: Any = None, **values: Any) -> M:
    """``Resolver.resolve`` for one reference. It takes the lock only if it has to create or fill."""
    context, claims = references.read(model, [values], scope, {})
    context.preview = True
    context.pending = index.pending(context.entities, LONE_QUEUE, context.tenant)
    plan = _certain(Resolver(scope).plan(context, claims))
    if not _has_work(plan) and (found := _records(Applied(plan), claims)[0]):
        return instance_from(model, found)  # type: ignore[return-value]

    def locked() -> M:
        with Resolver(scope) as resolver:
            return resolver.resolve(model, **values)

    return lock.retrying(locked)


def _certain(plan: Plan) -> Plan:
    """Raises what a file's row would be held or rejected for."""
    for action in plan.actions:
        for problem in action.problems:
            raise ValidationError({problem.column or NON_FIELD_ERRORS: problem.message})
        for ask in action.asks:
            stored = (record for record in ask.candidates if type(record) is not New)
            raise InDoubt(_why_in_doubt(ask, action.claims[0].words()), stored)
    return plan


def _why_in_doubt(ask: Ask, name: str) -> Message:
    if fields := ask.detail.get("fields"):
        return msg("The values for '%(name)s' disagree on %(fields)s.", name=name, fields=", ".join(fields))
    match ask.reason:
        case "hidden":
            return msg("'%(name)s' matched only hidden records.", name=name)
        case "contested":
            return msg("'%(name)s' matched a record that another reference claims too.", name=name)
        case "open" | "":
            return msg("'%(name)s' has an open question.", name=name)
    count = len(ask.candidates)
    return nmsg(
        "'%(name)s' matched %(count)s record.", "'%(name)s' matched %(count)s records.", count, name=name
    )


def _has_work(plan: Plan) -> bool:
    return any(plan.linked[claim].values or plan.linked[claim].added for claim in plan.used)


def _records(applied: Applied, claims: Sequence[Claim]) -> list[Values | None]:
    level, ids = applied.plan.context.root, applied.plan.identities
    pks = [applied.pk_of(level, ids.record_of(claim)) for claim in claims]
    return [None if pk is None else applied.current(level, pk) for pk in pks]


def _constraint_check() -> Callable[[], None]:
    """A function that checks the deferred constraints. Any thread may call it."""
    connection = db.connection()

    def check() -> None:
        with connection.wrap_database_errors:
            connection.connection.execute(CHECK_NOW).close()

    return check

"""Find or create records from any code: a view, a script, a webhook."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import TracebackType
from typing import Any, Self, TypeVar, cast

from django.db import models, transaction

from linking import db, index, lock, matching
from linking.cache import Cache
from linking.entities import Entity, entity_for
from linking.errors import InDoubt, Refused
from linking.keyset import KeySet
from linking.lookup import Finder
from linking.rules.matching import Doubt, Match, New, Record, Reference
from linking.pairs import note_pairs
from linking.review.memory import Memory, note_created
from linking.tables import table_for
from linking.values import Values, is_blank, stored_as

M = TypeVar("M", bound=models.Model)

LONE_QUEUE = 200  # with more rows queued, a lone resolve() is quicker to take the lock and index them


class Resolver:
    """One transaction, under the write lock, in which references are resolved to records::

        with linking.Resolver() as resolver:
            company = resolver.resolve(Company, name=" ACME corp")

    What it has looked up is cached until the block ends. ``scope`` is the tenant, for scoped entities.
    """

    def __init__(self, scope: Any = None) -> None:
        self.scope = scope
        self._cache: Cache | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        if self._cache is not None:
            raise RuntimeError("This resolver is in use already.")
        with ExitStack() as stack:
            stack.enter_context(lock.writing("a resolver"))
            self._cache = stack.enter_context(Cache.watching())
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._cache = None
        self._stack.__exit__(kind, error, trace)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """An error inside undoes what was created inside, and the resolver forgets it."""
        with transaction.atomic(db.alias()):
            yield

    def resolve(self, model: type[M], /, **values: Any) -> M:
        """The record that ``values`` refer to, created if there is none and with its blanks filled.

        Raises ``InDoubt`` where several fit.
        """
        return self.resolve_many(model, [values])[0]

    def resolve_many(self, model: type[M], references: Iterable[Mapping[str, Any]]) -> list[M]:
        """Resolve references together, as the rows of a file are. If any is in doubt, nothing is written."""
        lookup = self._lookup(model, references)
        if self._cache and (lookup.creates or lookup.fills):
            self._cache.wrote(lookup.finder.keys)
            with self.savepoint():
                lookup.write()
        return lookup.instances(model)

    def find(self, model: type[M], /, **values: Any) -> M | None:
        """Like ``resolve``, but it writes nothing, and gives None where there is no record."""
        lookup = self._lookup(model, [values])
        return None if lookup.creates else lookup.instances(model)[0]

    def _lookup(self, model: type[models.Model], references: Iterable[Mapping[str, Any]]) -> "_Lookup":
        if self._cache is None:
            raise RuntimeError("Use the resolver in a with statement, or call linking.resolve().")
        entity = entity_for(model)
        finder, memory = self._cache.of(KeySet(entity, entity.scope_text(self.scope)))
        return _Lookup(finder, memory, references)


def resolve(model: type[M], /, *, scope: Any = None, **values: Any) -> M:
    """``Resolver.resolve`` for one reference. It takes the lock only if it has to create or fill."""
    entity = entity_for(model)
    keys, fields = (
        KeySet(entity, entity.scope_text(scope)),
        [f.name for f in entity.model._meta.concrete_fields],
    )
    finder = Finder(keys, fields, pending=index.pending(entity, LONE_QUEUE))
    lookup = _Lookup(finder, lambda references: Memory(finder, references), [values])
    if not lookup.creates and not lookup.fills:
        return lookup.instances(model)[0]

    def locked() -> M:
        with Resolver(scope) as resolver:
            return resolver.resolve(model, **values)

    return lock.retrying(locked)


class _Lookup:
    """Some references, their verdicts, and what they would create and fill."""

    def __init__(
        self, finder: Finder, memory: Callable[[set[Reference]], Memory], given: Iterable[Mapping[str, Any]]
    ) -> None:
        self.finder, self.entity = finder, finder.entity
        values = [_clean(self.entity, one) for one in given]
        references = [self._reference(one) for one in values]
        distinct = set(references)
        self.settlement = matching.settle(distinct, finder.holdings(distinct), memory(distinct).decisions)
        self.records = [self._record(reference) for reference in references]
        self.creates: dict[New, Values] = {}
        self.fills: dict[Any, Values] = {}
        self.made: dict[New, Any] = {}
        for record, one in zip(self.records, values, strict=True):
            self._offer(record, one)

    def _reference(self, values: Values) -> Reference:
        reference = self.finder.keys.reference(values)
        if not any(reference):
            fields = ", ".join(self.finder.keys.fields)
            raise Refused(f"These values give no key of {self.entity.model._meta.label} (from {fields}).")
        return reference

    def _record(self, reference: Reference) -> Record:
        verdict = self.settlement.verdicts[reference]
        if isinstance(verdict, Match):
            return verdict.record
        raise _in_doubt(reference, verdict)

    def _offer(self, record: Record, values: Values) -> None:
        if isinstance(record, New):
            self.creates[record] = values | self.creates.get(record, {})
            return
        stored = self.finder.found.records[record]
        if blanks := {name: value for name, value in values.items() if is_blank(stored[name])}:
            self.fills[record] = blanks | self.fills.get(record, {})

    def write(self) -> None:
        table, scope = table_for(self.entity.model), self.finder.keys.scope_values()
        created = table.create([values | scope for values in self.creates.values()])
        self.made = {token: row[table.pk.name] for token, row in zip(self.creates, created, strict=True)}
        table.update(self.fills)
        note_created(self.made.items())
        note_pairs(self.finder.keys, self.settlement.pairs, self.made)
        self.finder.forget(self.fills)
        self.finder.fetch([*self.made.values(), *self.fills])

    def instances(self, model: type[M]) -> list[M]:
        fields, stored = model._meta.concrete_fields, self.finder.found.records
        names = [field.attname for field in fields]
        rows = (stored[self.made.get(record, record)] for record in self.records)
        return [model.from_db(db.alias(), names, [row[field.name] for field in fields]) for row in rows]


def _clean(entity: Entity, given: Mapping[str, Any]) -> Values:
    """Trimmed and validated, without blanks. A bad value raises Django's ``ValidationError``."""
    values = {}
    for name, value in given.items():
        field = entity.get_field(name)
        if field.name == entity.scope:
            raise Refused(f"'{name}' is the scope: pass it as scope=.")
        if isinstance(value, models.Model):
            value = getattr(value, cast("models.ForeignKey[Any]", field).target_field.attname)
        if not is_blank(value):
            value = value.strip() if isinstance(value, str) else value
            value = stored_as(field).to_python(value) if field.is_relation else field.clean(value, None)
            values[field.name] = value
    return values


def _in_doubt(reference: Reference, doubt: Doubt) -> InDoubt:
    stored = [record for record in doubt.candidates if not isinstance(record, New)]
    problem = {
        "hidden": "matched only hidden records",
        "contested": "matched a record that another reference claims too",
        "open": "has an open question",
    }.get(doubt.reason, f"matched {len(doubt.candidates)} records")
    return InDoubt(f"'{matching.strongest(reference)[1]}' {problem}.", stored)

"""What a resolver has looked up, for as long as its transaction lasts.

The id of a rolled-back record must not be handed out: the deferred foreign key would fail the whole
transaction at its end. Nothing announces a savepoint's rollback, but it is a statement on the
connection. The cache watches for those, and for writes to the tables that it knows.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from linking import db, index
from linking.keyset import KeySet
from linking.lookup import Finder
from linking.rules.matching import Reference
from linking.review.memory import Memory

Recall = Callable[[set[Reference]], Memory]


class Cache:
    def __init__(self) -> None:
        self._shelves: dict[tuple[str, str], _Shelf] = {}

    @classmethod
    @contextmanager
    def watching(cls) -> Iterator["Cache"]:
        cache = cls()
        with db.connection().execute_wrapper(cache._watch):
            yield cache

    def of(self, keys: KeySet) -> tuple[Finder, Recall]:
        """A finder that knows each ``linkKey:value`` asked for so far in this scope, and is up to date."""
        label = keys.entity.label
        if (label, keys.scope) not in self._shelves:
            self._shelves[label, keys.scope] = _Shelf(keys)
        shelf = self._shelves[label, keys.scope]
        if shelf.written:
            changed = index.sync(keys.entity)
            for other in self._shelves.values():
                if other.finder.entity.label == label:
                    other.evict(changed)
        return shelf.finder, shelf.recall

    def _watch(self, execute: Callable[..., Any], sql: Any, *arguments: Any) -> Any:
        statement = str(sql).lstrip().lower()
        if statement.startswith(("rollback", "truncate")):
            self._shelves.clear()
        elif not statement.startswith("select"):
            for shelf in self._shelves.values():
                shelf.written |= any(table in statement for table in shelf.tables)
                if "linking_answer" in statement or "linking_question" in statement:
                    shelf.memories.clear()
        return execute(sql, *arguments)

    def wrote(self, keys: KeySet) -> None:
        """For writes that are no plain statement, as COPY is not."""
        for shelf in self._shelves.values():
            shelf.written |= shelf.finder.entity.label == keys.entity.label


class _Shelf:
    """One entity in one scope."""

    def __init__(self, keys: KeySet) -> None:
        meta = keys.entity.model._meta
        self.finder = Finder(keys, [field.name for field in meta.concrete_fields], lock=True)
        self.tables = {field.model._meta.db_table.strip('"').lower() for field in meta.concrete_fields}
        self.memories: dict[Reference, Memory] = {}
        self.written = True

    def recall(self, references: set[Reference]) -> Memory:
        if len(references) != 1:
            return Memory(self.finder, references)
        [reference] = references
        if reference not in self.memories:
            self.memories[reference] = Memory(self.finder, references)
        return self.memories[reference]

    def evict(self, changed: dict[Any, Any] | None) -> None:
        self.written = False
        self.memories = {r: memory for r, memory in self.memories.items() if not memory.now}
        self.finder.forget(changed)

"""Unique values that change hands within a plan: one record gives up what another is to get."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from linking.resolving.plans import Action
from linking.rules.graphs import needs_first
from linking.tables.behaviour import unique_sets
from linking.values import Values

Unique = tuple[tuple[str, ...], tuple[Any, ...]]
"""The fields of a unique constraint, and values for them."""


def giving_way(actions: Sequence[Action]) -> list[Action]:
    """The actions that free a value for another, in an order that works. A swap has none, and is left out."""
    sets = list(unique_sets(actions[0].level.model)) if actions else []
    frees = {
        old: n
        for n, action in enumerate(actions)
        if action.stored
        for names in sets
        if not action.values.keys().isdisjoint(names) and (old := _unique(names, action.stored))
    }
    if not frees:
        return []

    def needs(n: int) -> list[int]:
        wanted = filter(None, (taken(actions[n], names) for names in sets))
        return [frees[one] for one in wanted if frees.get(one, n) != n]

    return [actions[n] for n in _needed(len(actions), needs)]


def taken(action: Action, names: tuple[str, ...]) -> Unique | None:
    """What the action gives its record, if it writes one of these fields."""
    if action.values.keys().isdisjoint(names):
        return None
    return _unique(names, {**(action.stored or action.level.keyset.scope_values()), **action.values})


def _unique(names: tuple[str, ...], record: Values) -> Unique | None:
    values = tuple(map(record.get, names))
    return (names, values) if all(one is not None and isinstance(one, Hashable) for one in values) else None


def _needed(count: int, needs: Callable[[int], list[int]]) -> Iterator[int]:
    seen, possible = set[int](), set[int]()
    for start in (other for n in range(count) for other in needs(n)):
        for n, _ in needs_first(start, needs, seen):
            if possible.issuperset(needs(n)):
                possible.add(n)
                yield n

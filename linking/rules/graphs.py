"""Grouping and ordering. Pure."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Protocol, TypeVar

T = TypeVar("T", bound=Hashable)

C = TypeVar("C", contravariant=True)
BUCKETS = 64


class Clusters:
    """Finds the numbered nodes that shared tokens connect.

    A token is kept as its hash, in 16 bytes with its node. Two that collide only make a cluster
    larger than it had to be.
    """

    def __init__(self) -> None:
        self._buckets = [array("q") for _ in range(BUCKETS)]

    def add_all(self, tokens: Iterable[tuple[int, Hashable]]) -> None:
        """Pairs of a node and one of its tokens."""
        buckets = self._buckets
        for node, token in tokens:
            code = hash(token)
            buckets[code % BUCKETS].extend((code, node))

    def find(self) -> dict[int, list[int]]:
        """Each node that is connected to another, with the one sorted list of its cluster."""
        clusters: dict[int, list[int]] = {}
        for bucket in self._buckets:
            first: dict[int, int] = {}
            for code, node in zip(bucket[::2], bucket[1::2], strict=True):
                if (other := first.setdefault(code, node)) != node:
                    _join(clusters, node, other)
        for node, cluster in clusters.items():
            if node == cluster[0]:
                cluster.sort()
        return clusters


def _join(clusters: dict[int, list[int]], one: int, other: int) -> None:
    small, large = sorted((clusters.setdefault(one, [one]), clusters.setdefault(other, [other])), key=len)
    if small is not large:
        large += small
        clusters.update(dict.fromkeys(small, large))


class Seen(Protocol[C]):
    def add(self, node: C, /) -> None: ...

    def __contains__(self, node: C, /) -> bool: ...


def needs_first(start: T, needs: Callable[[T], Iterable[T]], seen: Seen[T]) -> Iterator[tuple[T, bool]]:
    """``start`` and all that it needs, each after its own needs as far as cycles allow.

    Nodes in ``seen`` are left out, and those that are given are added to it. Each node comes with whether
    everything needed so far has been given, which is not so in the middle of a cycle.
    """
    if start in seen:
        return
    seen.add(start)
    stack, path, awaited = [(start, iter(needs(start)))], {start}, set[T]()
    while stack:
        node, rest = stack[-1]
        for other in rest:
            if other not in seen:
                seen.add(other)
                stack.append((other, iter(needs(other))))
                path.add(other)
                break
            if other in path:
                awaited.add(other)
        else:
            stack.pop()
            path.discard(node)
            awaited.discard(node)
            yield node, not awaited

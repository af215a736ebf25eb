"""Normalisers applied one after another."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

Normaliser: TypeAlias = Callable[[str], str | None]


@dataclass(frozen=True, slots=True)
class Chain:
    """A normaliser made of ``steps``. The first step that gives no key ends it."""

    steps: tuple[Normaliser, ...]

    def __call__(self, value: str) -> str | None:
        for step in self.steps:
            key = step(value)
            if not key:
                return None
            value = key
        return value or None


def chain(*normalisers: Normaliser) -> Chain:
    """Apply the normalisers in the order given: ``chain(text, accents)("Café")`` is ``"cafe"``."""
    return Chain(
        tuple(step for one in normalisers for step in (one.steps if isinstance(one, Chain) else [one]))
    )

"""A chunk is a few hundred thousand small objects, freed by reference counting. Left at its defaults,
Python's cycle collector walks them again and again, which takes a third of an import's time.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATIONS = 1_000_000

_lock = threading.Lock()
_thresholds: list[tuple[int, ...]] = []  # one for each job under way; the first is the process's own


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Raise the cycle collector's threshold for the process, and restore it afterwards."""
    with _lock:
        _thresholds.append(gc.get_threshold())
        if 0 < gc.get_threshold()[0] < ALLOCATIONS:
            gc.set_threshold(ALLOCATIONS)
    try:
        yield
    finally:
        with _lock:
            gc.set_threshold(*_thresholds.pop())

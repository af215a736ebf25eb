"""The stored key index. Triggers queue the rows that change; the lock's holder works out their keys."""

from linking.index.entries import Pending, drift, entry_rows, pending, rebuild, save_entries, sync, update
from linking.index.triggers import keyed_by_caller

__all__ = [
    "Pending",
    "drift",
    "entry_rows",
    "keyed_by_caller",
    "pending",
    "rebuild",
    "save_entries",
    "sync",
    "update",
]

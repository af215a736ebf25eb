"""Decide which values survive when several versions of one record meet. No Django, no I/O."""

from linking.survivorship.consolidation import Conflict, Survivor, Version, consolidate, pick, ranks
from linking.survivorship.policies import FILE, POLICIES, Policies, Policy, Sort

__all__ = [
    "FILE",
    "POLICIES",
    "Conflict",
    "Policies",
    "Policy",
    "Sort",
    "Survivor",
    "Version",
    "consolidate",
    "pick",
    "ranks",
]

"""Decide which values survive when several versions of one record meet. No Django, no I/O."""

from linking.survivorship.consolidation import consolidate
from linking.survivorship.policies import FILE, POLICIES, Policies, Policy, Sort
from linking.survivorship.ranks import pick
from linking.survivorship.versions import Conflict, Survivor, Version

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
]

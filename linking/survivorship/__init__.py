"""Decide which values survive when several versions of one record meet. No Django, no I/O."""

from linking.survivorship.consolidation import A_PERSON, consolidate
from linking.survivorship.policies import FILE, POLICIES, Policies, Policy, Sort
from linking.survivorship.ranks import pick
from linking.survivorship.versions import Compare, Conflict, Survivor, Version, is_empty

__all__ = [
    "A_PERSON",
    "FILE",
    "POLICIES",
    "Compare",
    "Conflict",
    "Policies",
    "Policy",
    "Sort",
    "Survivor",
    "Version",
    "consolidate",
    "is_empty",
    "pick",
]

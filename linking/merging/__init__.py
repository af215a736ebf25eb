"""Merge stored duplicates into one record, and take it back."""

from linking.merging.applying import merge
from linking.merging.planning import plan_merge
from linking.merging.plans import Clash, FieldPlan, Fold, MergePlan, Move
from linking.merging.unmerging import Kept, Unmerged, prune, unmerge

__all__ = [
    "Clash",
    "FieldPlan",
    "Fold",
    "Kept",
    "MergePlan",
    "Move",
    "Unmerged",
    "merge",
    "plan_merge",
    "prune",
    "unmerge",
]

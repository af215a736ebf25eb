"""Merge stored duplicates into one record, and take it back."""

from linking.merging.applying import merge
from linking.merging.history import FieldSource, MergeSources, field_sources, prune, standing_merges
from linking.merging.planning import plan_merge
from linking.merging.plans import Clash, FieldPlan, Fold, MergePlan, Move
from linking.merging.restoring import Kept
from linking.merging.unmerging import Unmerged, unmerge

__all__ = [
    "Clash",
    "FieldPlan",
    "FieldSource",
    "Fold",
    "Kept",
    "MergePlan",
    "MergeSources",
    "Move",
    "Unmerged",
    "field_sources",
    "merge",
    "plan_merge",
    "prune",
    "standing_merges",
    "unmerge",
]

"""The duplicates list. It only suggests: a person merges records, or says that they are not duplicates."""

from linking.suggestions.decisions import not_duplicates, withdraw_dismissal
from linking.suggestions.nearby import New, Resemblance, resembling, with_lookalikes
from linking.suggestions.scan import KINDS, MIN_SCORE, Suggestion, find_duplicates
from linking.suggestions.stored import catch_up, is_current, last_scan, refresh, stored_duplicates

__all__ = [
    "KINDS",
    "MIN_SCORE",
    "New",
    "Resemblance",
    "Suggestion",
    "catch_up",
    "find_duplicates",
    "is_current",
    "last_scan",
    "not_duplicates",
    "refresh",
    "resembling",
    "stored_duplicates",
    "with_lookalikes",
    "withdraw_dismissal",
]

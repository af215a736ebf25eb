"""The duplicates list. It only suggests: a person merges a pair, or says that they are not duplicates."""

from linking.suggestions.dismissals import not_duplicates, withdraw_dismissal
from linking.suggestions.scan import KINDS, MIN_SCORE, Suggestion, find_duplicates
from linking.suggestions.stored import last_scan, refresh, stored_duplicates

__all__ = [
    "KINDS",
    "MIN_SCORE",
    "Suggestion",
    "find_duplicates",
    "last_scan",
    "not_duplicates",
    "refresh",
    "stored_duplicates",
    "withdraw_dismissal",
]

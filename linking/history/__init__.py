"""The journal of what imports and merges changed, and taking it back."""

from linking.history.reasons import Kept, is_merge
from linking.history.reverting import prune, revert
from linking.history.rows import delete

__all__ = ["Kept", "delete", "is_merge", "prune", "revert"]

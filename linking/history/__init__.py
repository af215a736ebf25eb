"""The journal of what imports and merges changed, and taking it back."""

from linking.history.deleting import delete
from linking.history.reverting import prune, revert
from linking.history.work import Kept, Outcome

__all__ = ["Kept", "Outcome", "delete", "prune", "revert"]

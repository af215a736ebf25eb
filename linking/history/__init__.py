"""The journal of what imports and merges changed, and taking it back."""

from linking.history.deleting import delete

__all__ = ["delete"]

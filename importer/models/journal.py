"""The first migration imports this name from here."""

from linking.models.journal import GinIndex

__all__ = ["GinIndex"]

"""Sent after the transaction has committed, and never by a dry run."""

from django.dispatch import Signal

undone = Signal()
"""With ``run`` and ``kept``. It is sent again whenever the undo of that run is tried again."""

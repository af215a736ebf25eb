"""Sent after the transaction has committed, and never by a dry run. The sender is the records' model."""

from django.dispatch import Signal

merged = Signal()
"""With ``merge``, and ``before``: for each of its records' ids, the values and to-many ids that it had."""

unmerged = Signal()
"""With ``merge``, once for each merge that was undone."""

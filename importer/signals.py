"""What a site can listen to. Each is sent after the transaction has committed, and never by a dry run."""

from django.dispatch import Signal

run_finished = Signal()
"""With ``run``, once it is done, failed or stopped."""

undone = Signal()
"""With ``run`` and ``kept``. It is sent again whenever the undo of that run is tried again."""

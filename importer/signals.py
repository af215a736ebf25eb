"""What a site can listen to."""

from django.dispatch import Signal

run_finished = Signal()
"""Sent with ``run`` once it is done, failed or stopped, and that is committed. A preview sends none."""

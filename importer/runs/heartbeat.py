"""Shows that a run's worker is alive. A killed worker's task looks as if it ran for ever."""

import threading
from contextlib import suppress
from typing import Self

from django.db import Error
from django.db.models.functions import Now

from importer.conf import setting
from importer.models import Run
from importer.runs.control import while_ours
from linking import db


class Heartbeat:
    """Beats from a thread with its own connection, so that it shows while a long transaction is open."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.stage, self.share = "reading", 0.0
        self.cancelled = False
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        # Inside a caller's transaction the run's row is locked or unseen, and nobody could watch it anyway.
        if not db.is_in_transaction():
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        if self._thread.is_alive():
            self._thread.join()

    def _beat(self) -> None:
        while not self._over.wait(min(1, setting("STALLED_AFTER") / 4)):
            try:
                # One bare statement: a host that froze in a transaction would keep the run's row locked.
                while_ours(self.run).update(heartbeat_at=Now(), stage=self.stage, progress=self.share)
                self.cancelled = while_ours(self.run).filter(cancel_requested=True).exists()
            except Error:  # a beat is missed; if the fault lasts, the worker meets it and reports it
                self._disconnect()
        self._disconnect()

    def _disconnect(self) -> None:
        with suppress(Error):
            db.connection().close()

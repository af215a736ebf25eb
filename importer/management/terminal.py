"""What a long command needs on a terminal: a progress bar, and a clean stop."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from linking.messages import msg

STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
ECHO = 1  # seconds in which a second signal is the same request: timeout(1) and sudo send two


@contextmanager
def progress_bar(check: Callable[[], None]) -> Iterator[Callable[[str, float], None]]:
    """On standard error, and only if that is a terminal. Each step calls ``check``, bar or no bar."""
    if not sys.stderr.isatty():
        yield lambda stage, share: check()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    stages = {"reading": msg("Reading"), "checking": msg("Checking"), "writing": msg("Writing")}
    columns = ("{task.description:<8}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(stages["reading"], total=1)

        def show(stage: str, share: float) -> None:
            check()
            share = min(share, 0.99)  # 1 stops the clock
            bar.update(task, description=stages.get(stage, stage), completed=share)

        yield show


class Interrupts:
    """Within it, a scheduler's SIGTERM or a closed terminal stops the command the way Ctrl-C does."""

    def __init__(self) -> None:
        self._asked_at: float | None = None
        self._is_put_off = False

    def __enter__(self) -> Self:
        is_main = threading.current_thread() is threading.main_thread()
        heeded = [number for number in STOPS if is_main and signal.getsignal(number) != signal.SIG_IGN]
        self._previous = {number: signal.signal(number, self._stop) for number in heeded}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def check(self) -> None:
        """A bare ``except`` or a finaliser can swallow the interrupt, so this raises it again."""
        if self._asked_at is not None:
            raise KeyboardInterrupt

    @contextmanager
    def put_off(self) -> Iterator[None]:
        """A first signal waits for the end of the block. A second does not."""
        self._is_put_off = True
        try:
            yield
        finally:
            self._is_put_off = False
        self.check()

    def _stop(self, *_: object) -> None:
        is_first = self._asked_at is None
        if self._asked_at is None or time.monotonic() - self._asked_at > ECHO:
            self._asked_at = time.monotonic()
            if not (is_first and self._is_put_off):
                raise KeyboardInterrupt

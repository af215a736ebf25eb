"""What a long command needs on a terminal: a progress bar, and a clean stop."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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

    columns = ("{task.description:<8}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading", total=1)

        def show(stage: str, share: float) -> None:
            check()
            bar.update(task, description=stage.capitalize(), completed=min(share, 0.99))  # 1 stops the clock

        yield show


@contextmanager
def interruptible() -> Iterator[Callable[[], None]]:
    """A scheduler's SIGTERM, or a closed terminal, stops the command the way Ctrl-C does.

    A bare ``except`` or a finaliser can swallow the interrupt, so what this yields raises it again.
    """
    asked: list[float] = []

    def check() -> None:
        if asked:
            raise KeyboardInterrupt

    def stop(*_: object) -> None:
        if not asked or time.monotonic() - asked[-1] > ECHO:
            asked.append(time.monotonic())
            check()

    is_main = threading.current_thread() is threading.main_thread()
    heeded = [number for number in STOPS if is_main and signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield check
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

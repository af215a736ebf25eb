"""A cause names what has changed records or is remembered: ``run:7``, ``merge:2`` or ``answer:5``."""


def number_of(cause: str, kind: str) -> int | None:
    """``number_of("run:7", "run")`` is 7. None for a cause of another kind."""
    its_kind, _, number = cause.partition(":")
    return int(number) if its_kind == kind else None

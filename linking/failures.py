"""An exception as one line for a person."""

from collections.abc import Iterator

from django.db import Error, OperationalError

from linking.errors import Refused
from linking.messages import Message, message_of, msg, verbatim


def describe_error(error: BaseException) -> Message:
    """Why the work ended, as a sentence for a person."""
    if is_interrupt(error):
        return msg("Interrupted.")
    if isinstance(error, Refused):
        return message_of(error)
    if not isinstance(error, Error):
        return verbatim(f"{type(error).__name__}: {first_line(error)}")
    # On a lost connection the rollback fails too, and says less.
    faults = [error, *(earlier for earlier in _chain(error) if isinstance(earlier, OperationalError))]
    return msg("The database failed: %(cause)s.", cause=first_line(faults[-1]).rstrip("."))


def is_interrupt(error: BaseException) -> bool:
    """Ctrl-C in the middle of a statement can make the rollback fail, and that error then takes its place."""
    return any(isinstance(earlier, KeyboardInterrupt | SystemExit) for earlier in _chain(error))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__context__


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]

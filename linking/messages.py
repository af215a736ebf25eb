"""Messages for people, kept as a code and parameters and put into words only when shown."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.apps import apps
from django.utils.translation import gettext

_TEXTS: dict[str, str] = {"text": "%(text)s"}


@dataclass(frozen=True)
class Message:
    """``str()`` gives its words in the active language. Parameters are JSON values."""

    code: str
    params: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        text = _TEXTS[self.code]
        return (gettext(text) if apps.ready else text) % self.params  # files can be read without Django

    def dump(self) -> dict[str, Any]:
        return {"code": self.code, "params": dict(self.params)}


def define(code: str, text: str) -> Callable[..., Message]:
    """Register a message, and return the function that makes one from its parameters::

        NO_SHEET = define("no_sheet", gettext_noop("There is no sheet %(name)s."))
        problem = NO_SHEET(name="2026")

    A code that is stored must be defined in a module that its app's ``ready()`` imports.
    """
    if _TEXTS.setdefault(code, text) != text:
        raise ValueError(f"Two messages have the code '{code}'.")
    return lambda **params: Message(code, params)


def verbatim(text: str) -> Message:
    """A message for words that others have written, such as a validator's or the database's."""
    return Message("text", {"text": text})


def load(data: str | Mapping[str, Any]) -> Message:
    """The message that ``dump`` gave. Format 1 stored finished sentences, which stay as they are."""
    return verbatim(data) if isinstance(data, str) else Message(data["code"], data["params"])


def message_of(error: BaseException) -> Message:
    """What an error was raised with, whether that is a ``Message`` or text."""
    return error.args[0] if error.args and isinstance(error.args[0], Message) else verbatim(str(error))

"""Text for people that can be stored, and put into the reader's language when it is shown.

This module needs no Django, so the rules and the file readers use it too. They then speak English.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from math import isfinite
from typing import Any, Self

from linking.words import storable

_TEXTS: dict[str, str] = {}
_VERBATIM = "text"


class Language:
    """English. The app's ``ready()`` puts Django's active language in its place."""

    def translate(self, text: str) -> str:
        return text

    def choose(self, singular: str, plural: str, count: int) -> str:
        return singular if count == 1 else plural

    def grouped(self, number: int) -> str:
        return f"{number:,}"

    def source(self, value: Any) -> str | None:
        """The English text of a message or a lazy translation, or None for any other value."""
        return value if isinstance(value, Message) else None


language = Language()


class Message(str):
    """Text in the active language, which remembers the code and parameters that it was made from.

    The code is one that ``define`` has registered, or else the English text itself. The parameters
    ``count`` and ``total`` get thousands separators. Store ``dump()``, and never the text.
    """

    code: str
    params: Mapping[str, Any]
    plural: str

    def __new__(cls, code: str, params: Mapping[str, Any] | None = None, plural: str = "") -> Self:
        message = super().__new__(cls, _words(code, params or {}, plural))
        message.code, message.params, message.plural = code, params or {}, plural
        return message

    def __str__(self) -> str:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, (self.code, self.params, self.plural)

    def dump(self) -> dict[str, Any]:
        """As JSON that PostgreSQL can hold."""
        data = {"code": self.code, "params": {name: dump(value) for name, value in self.params.items()}}
        return data | {"plural": self.plural} if self.plural else data

    def replacing(self, **params: Any) -> "Message":
        """With other values for these parameters, also in the messages that it quotes."""
        own = {n: v.replacing(**params) if isinstance(v, Message) else v for n, v in self.params.items()}
        return Message(self.code, own | {n: params[n] for n in own.keys() & params}, self.plural)


def _words(code: str, params: Mapping[str, Any], plural: str) -> str:
    if code == _VERBATIM:
        return language.translate(params["text"])
    text = (
        language.choose(code, plural, params["count"])
        if plural
        else language.translate(_TEXTS.get(code, code))
    )
    counts = {name: grouped(params[name]) for name in ("count", "total") if type(params.get(name)) is int}
    return text % {**params, **counts} if params else text


def msg(text: str, /, **params: Any) -> Message:
    """Like ``gettext``, with the placeholders filled in: ``msg("There is no run %(run)s.", run=7)``."""
    return Message(text, params)


def nmsg(singular: str, plural: str, count: int, /, **params: Any) -> Message:
    """Like ``ngettext``: ``nmsg("%(count)s row", "%(count)s rows", 1200)`` is "1,200 rows"."""
    return Message(singular, {**params, "count": count}, plural)


def noop(text: str) -> str:
    """Mark English text for the catalogues, as ``gettext_noop`` does. ``verbatim`` translates it."""
    return text


def define(code: str, text: str) -> Callable[..., Message]:
    """Register a message that code tells by its ``code``, and return the function that makes one::

        NO_SHEET = define("no_sheet", "There is no sheet %(name)s.")
        problem = NO_SHEET(name="2026")

    A code that is stored must be defined in a module that its app's ``ready()`` imports.
    """
    if _TEXTS.setdefault(code, text) != text:
        raise ValueError(f"Two messages have the code '{code}'.")
    return lambda **params: Message(code, params)


def verbatim(text: str) -> Message:
    """A message for finished words, such as the database's. They stay, unless a catalogue has them."""
    return text if isinstance(text, Message) else Message(_VERBATIM, {"text": text})


def joined(separator: str, parts: Iterable[Any]) -> Message:
    """Like ``str.join``, but the parts stay messages."""
    params = {str(place): part for place, part in enumerate(parts)}
    return Message(separator.join(f"%({place})s" for place in params), params)


def all_of(parts: Iterable[Any]) -> Any:
    """ "a and b". There must be at least one part."""
    return reduce(lambda one, other: msg("%(one)s and %(other)s", one=one, other=other), parts)


def one_of(parts: Iterable[Any]) -> Any:
    """ "a or b". There must be at least one part."""
    return reduce(lambda one, other: msg("%(one)s or %(other)s", one=one, other=other), parts)


def in_quotes(text: Any) -> Message:
    return msg("“%(label)s”", label=str(text))


def grouped(number: int) -> str:
    return language.grouped(number)


def english(text: str) -> str:
    """For a file or a stored value that programs read."""
    return str(language.source(text)) if isinstance(text, Message) else text


def dump(value: Any) -> Any:
    """A message or a parameter as JSON. Plain text stays text."""
    if isinstance(value, Message):
        return value.dump()
    if isinstance(value, str):
        return storable(value)
    if (source := language.source(value)) is not None:
        return verbatim(source).dump()
    if isinstance(value, list):
        return list(map(dump, value))
    return (
        value
        if isinstance(value, int | None) or (isinstance(value, float) and isfinite(value))
        else storable(str(value))
    )


def load(data: str | Mapping[str, Any]) -> Message:
    """What ``dump`` was given, in the active language. Format 1 stored finished sentences."""
    if isinstance(data, str):
        return verbatim(data)
    params = {name: load(one) if isinstance(one, dict) else one for name, one in data["params"].items()}
    return Message(data["code"], params, data.get("plural", ""))


def message_of(error: BaseException) -> Message:
    """What an error was raised with, whether that is a ``Message`` or text."""
    return error.args[0] if error.args and isinstance(error.args[0], Message) else verbatim(str(error))

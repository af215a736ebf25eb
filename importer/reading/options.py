"""What a person can say about a file when the file does not say it.

A message that asks for one has its flag as the parameter ``option``, where a form can put its own label.
"""

import codecs
import io
from dataclasses import dataclass

from linking.errors import Misused, Refused
from linking.messages import Message, message_of, msg, noop, one_of

SEPARATOR_NAMES = {
    ",": noop("comma"),
    ";": noop("semicolon"),
    "\t": noop("tab"),
    "|": noop("pipe"),
    " ": noop("space"),
}
CHOICES = {
    "date_order": ("dmy", "mdy", "ymd"),
    "decimal": (".", ","),
    "century": ("past", "future"),
    "duration": ("h:mm", "m:ss"),
    "quotes": ("none", "strict"),
}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is ``None`` is worked out from the file."""

    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    date_order: str | None = None
    decimal: str | None = None
    century: str | None = None
    duration: str | None = None
    quotes: str | None = None
    skip_last: int | None = None
    round: bool | None = None

    def __post_init__(self) -> None:
        if self.encoding and not _is_encoding(self.encoding):
            text = noop("%(option)s %(given)s is unknown. Examples: utf-8, utf-16, cp1252.")
            raise Misused(msg(text, option="--encoding", given=repr(self.encoding)))
        if self.separator and (len(self.separator) != 1 or self.separator in '"\r\n\0'):
            text = noop("%(option)s takes one character or 'tab', not %(given)s.")
            raise Misused(msg(text, option="--delimiter", given=repr(self.delimiter)))
        for name in ("header_row", "skip_last"):
            if (getattr(self, name) or 0) < 0:
                raise Misused(msg("%(option)s takes 0 or more.", option=flag(name)))
        for name, choices in CHOICES.items():
            if (given := getattr(self, name)) and given not in choices:
                text = noop("%(option)s takes %(choices)s, not %(given)s.")
                listed = one_of(map(repr, choices))
                raise Misused(msg(text, option=flag(name), choices=listed, given=repr(given)))

    @property
    def separator(self) -> str | None:
        """The character that ``delimiter`` is or names."""
        named = {name: mark for mark, name in SEPARATOR_NAMES.items()} | {"\\t": "\t"}
        return named.get(self.delimiter.lower(), self.delimiter) if self.delimiter else None


def flag(name: str) -> str:
    """``date_order`` gives ``--date-order``."""
    return "--" + name.replace("_", "-")


def in_file(name: str, error: Refused) -> Refused:
    """The same refusal, with the file's name in front."""
    message = message_of(error)
    return Refused(Message("%(file)s: %(message)s", {**message.params, "file": name, "message": message}))


def _is_encoding(name: str) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=codecs.lookup(name).name)
    except (LookupError, ValueError):
        return False
    return True
